"""Takes in a run's records one at a time, and keeps only what the verdict needs."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from itertools import chain
from typing import TypeVar

from pytest_aigate.gate import failed_calls, rulings
from pytest_aigate.gate.case_evidence import CaseEvidence, summarise, without_baseline
from pytest_aigate.gate.check_errors import CheckErrors
from pytest_aigate.gate.lone_trials import LONE_TRIALS, has_lone_trials, with_pairs
from pytest_aigate.gate.measurements import CaseReducer
from pytest_aigate.records.acceptance import OUTLAST_A_MERGE, Acceptance
from pytest_aigate.records.confirmation import thresholds_for
from pytest_aigate.records.conversation import Conversation
from pytest_aigate.records.journal_entries import (
    Decision,
    Entry,
    Note,
    ReleaseInfo,
    Resumed,
    RunEnd,
    RunStart,
    Spent,
    Stop,
)
from pytest_aigate.records.metrics import CORE_METRICS
from pytest_aigate.records.outages import FailedCalls, StrayHardFailure
from pytest_aigate.records.results import CaseResult, Fault
from pytest_aigate.records.reuse import Reused
from pytest_aigate.records.sides import SIDES, Side
from pytest_aigate.records.spending import AMOUNTS, Spending
from pytest_aigate.records.stops import StopReason
from pytest_aigate.records.transcripts import conversations_in, is_simulated

T = TypeVar("T")

MOST_ECHOED_VALUES = 5
_NOT_RUN = Fault(kind="stopped", side="candidate", message="it did not run")
_UNPAIRED = Fault(kind="infrastructure", side="baseline", message="it ran without the baseline")
_UNKNOWN_BASELINE = Fault(kind="stopped", side="baseline", message="its baseline is not on record")
_DAMAGED = Stop(
    reason=StopReason.JOURNAL_DAMAGED,
    message="the journal holds a case or a check that its first line lacks; run the gate again",
)


def shard_of(cases: list[T], shard: tuple[int, int] | None) -> list[T]:
    return cases if shard is None else cases[shard[0] - 1 :: shard[1]]


class Ledger:
    def __init__(self, start: RunStart, entries: Iterable[Entry] = ()) -> None:
        self.start = start
        metrics = [*(start.base.metrics if start.base else ()), *start.metrics]
        self.metrics = CORE_METRICS | {metric.name: metric for metric in metrics}
        thresholds = thresholds_for(start.cases)._replace(losses=start.setup.losses_to_confirm)
        self.reducer = CaseReducer(self.metrics, thresholds)
        self.cases = {case.id: case for case in shard_of(start.cases, start.shard)}
        self.summaries: dict[str, CaseEvidence] = {}
        self.conversations: dict[str, tuple[Conversation, ...]] = {}
        """The transcripts of the cases with a simulated user. The ledger keeps no other text."""
        self.releases: dict[Side, list[ReleaseInfo]] = {side: [] for side in SIDES}
        self.echoed: dict[Side, dict[str, set[str]]] = {side: {} for side in SIDES}
        self.likeness = Counter[object]()
        """The finished cases with the `same` or `different` answers, and by (side, repeats)."""
        self.stops: list[Stop] = []
        self.notes = dict.fromkeys(start.notes)
        self.spending = Spending(currency=start.setup.currency)
        self.check_errors = CheckErrors()
        self.reused: dict[str, Reused] = {}
        self._failed_calls: list[FailedCalls] = []
        self.stray_hard_failures: dict[str, set[str]] = {}
        """For each case, the hard checks that a reply to a probe or a retry failed."""
        self._resumed_at: datetime | None = None
        self._with_passing_errors: dict[str, CaseResult] = {}
        """The cases whose errors an outage, reported later, may yet excuse."""
        self.ended_at: datetime | None = None
        self.paused_s = 0.0
        """The time between a stop and its resume. A killed run does not record when it stopped."""
        self.decisions: dict[str | None, dict[str, Decision]] = {}
        """Reviewers' decisions, by case and then by subject. Those on rules are under None."""
        self._acceptances = {(each.case, each.hash): each for each in start.acceptances}
        self._old_infos = {info.id: info for info in start.base.old_forms} if start.base else {}
        self._old_forms: dict[str, CaseResult] = {}
        self.called_as_before: dict[str, CaseEvidence] = {}
        self._open: dict[str, CaseResult] = {}
        """The cases that a judge left undecided, for the decisions that may follow."""
        self._failed_hard: dict[str, CaseEvidence] = {}
        """Unfinished attempts with a hard failure, which a resume must not clear."""
        self._baseline_crashed: set[bool] = set()
        """What the baseline's trials have shown: a crash before any reply, or anything else."""
        for entry in chain(start.decisions, entries):
            self.add(entry)

    @property
    def has_baseline(self) -> bool:
        return bool(self.releases["baseline"]) and not self.revision_is_broken

    @property
    def revision_is_broken(self) -> bool:
        """Whether a `git:` baseline crashed on every call. The change may be what mends it."""
        kinds = {release.kind for release in self.releases["baseline"]}
        return kinds == {"git"} and self._baseline_crashed == {True}

    def add(self, entry: Entry) -> None:
        match entry:
            case Spent():
                self.spending.add(entry)
            case FailedCalls():
                self._failed_calls.append(entry)
            case StrayHardFailure():
                failed = self.stray_hard_failures.setdefault(entry.case, set())
                failed.update(check.check for check in entry.trial.checks)
            case CaseResult():
                self._add_case(entry)
            case ReleaseInfo():
                known = [(each.name, each.fingerprint) for each in self.releases[entry.side]]
                if (entry.name, entry.fingerprint) not in known:
                    self.releases[entry.side].append(entry)
            case Note():
                self.notes[entry.message] = None
            case Stop():
                self.stops.append(entry)
            case Resumed():
                self.stops = [_DAMAGED] if _DAMAGED in self.stops else []
                self.paused_s += (entry.at - (self.ended_at or entry.at)).total_seconds()
                self.ended_at, self._resumed_at = None, entry.at
            case Decision():
                self._add_decision(entry)
            case RunEnd():
                self.ended_at = entry.at

    def finished(self, case_id: str) -> bool:
        return case_id in self.summaries and self.summaries[case_id].missing is None

    def _add_case(self, result: CaseResult) -> None:
        self.spending.add(result.spending, ["counts"] if result.calls_are_journalled else AMOUNTS)
        if result.id not in self.cases:
            self._found_damage()
            return
        if self.finished(result.id):
            return  # the first finished result stands: running again must not clear a failure
        if has_lone_trials(result):
            result = with_pairs(result)
            self.notes[LONE_TRIALS] = None
        for old in result.old_forms:
            self._old_forms[old.id] = old
            self.spending.add(old.spending, ["counts"])
        for form in result.called_as_before:
            self._add_called_as_before(form, result)
        self.check_errors.add(result)
        if result.reused:
            self.reused[result.id] = result.reused
        self._baseline_crashed.update(
            trial.error is not None and not trial.replies for trial in result.trials("baseline")
        )
        if is_simulated(result):
            self.conversations[result.id] = tuple(conversations_in(result))
        if not result.missing:
            self.likeness["same" if result.same_answers else "different"] += 1
            for side_and_repeats in result.repeats.items():
                self.likeness[side_and_repeats] += 1
        if (earlier := self.summaries.get(result.id)) and earlier.hard:
            self._failed_hard[result.id] = earlier
        summary = self.summaries[result.id] = self._summarise(result)
        if any(key not in summary.info.checks for key in summary.failed_checks):
            self._found_damage()
        self._with_passing_errors.pop(result.id, None)
        if failed_calls.has_passing_errors(result):
            self._with_passing_errors[result.id] = rulings.without_trace(result)
        if summary.doubts or summary.decisions:
            self._open[result.id] = rulings.without_trace(result)
        for pair in result.pairs:
            for side, trial in zip(SIDES, (pair.baseline, pair.candidate), strict=True):
                for reply in trial.replies if trial else ():
                    if reply.manifest:
                        self._echo(side, reply.manifest)

    def _add_called_as_before(self, form: CaseResult, today: CaseResult) -> None:
        self.spending.add(form.spending, ["counts"])
        if (base := self.start.base) and base.policy:
            info = self._old_infos.get(form.id) or self.cases[form.id]
            if today.intended and (form.id, form.expect_hash) == (today.id, today.expect_hash):
                info = replace(self.cases[form.id], id=f"{form.id}, as edited")
            self.called_as_before[info.id] = summarise(form, info, self.reducer, base.policy, {})

    def _found_damage(self) -> None:
        """A failure that the run does not list would count for nothing."""
        if _DAMAGED not in self.stops:
            self.stops.append(_DAMAGED)

    def _add_decision(self, decision: Decision) -> None:
        known = self.decisions.setdefault(decision.case, {})
        if decision.at >= known.get(decision.subject, decision).at:
            known[decision.subject] = decision
        if decision.case in self._open:
            self.summaries[decision.case] = self._summarise(self._open[decision.case])

    def _echo(self, side: Side, manifest: dict[str, str]) -> None:
        """Keeps the first few in sorted order, so that the order of cases does not matter."""
        for key, value in manifest.items():
            values = self.echoed[side].setdefault(key, set())
            values.add(value)
            if len(values) > MOST_ECHOED_VALUES:
                values.remove(max(values))

    def all_summaries(self) -> list[CaseEvidence]:
        """The evidence on each case, in order of id. One without a whole result is missing."""
        excused = failed_calls.excused_cases(self._failed_calls)
        return [self._summary(name, excused.get(name)) for name in sorted(self.cases)]

    def old_forms(self) -> list[CaseEvidence]:
        """The evidence on the base's form of each case that the change edits or takes out."""
        base, found = self.start.base, []
        for info in base.old_forms if base else ():
            result = self._old_forms.get(info.id) or CaseResult(id=info.id, missing=_NOT_RUN)
            policy, decisions = self.start.policy, self.decisions.get(info.id, {})
            form = summarise(
                result, info, self.reducer, (base and base.policy) or policy, decisions
            )
            strays = self.stray_hard_failures.get(info.id, set()).intersection(info.hard)
            acceptance = self._acceptances.get((info.id, info.hash))
            is_spent = acceptance and base and acceptance.key in base.acceptances
            hard = tuple(sorted({*form.hard, *strays}))
            form = replace(form, hard=hard, acceptance=None if is_spent else acceptance)
            found.append(without_baseline(form) if self.revision_is_broken else form)
        return found

    def baseline_contains(self, acceptance: Acceptance) -> bool:
        """Then the baseline has the accepted break too, and any further one is new."""
        return bool(self.start.changes and acceptance.key in self.start.changes.acceptances)

    @property
    def failed_calls(self) -> list[FailedCalls]:
        return failed_calls.joined(self._failed_calls)

    def was_resumed_after(self, record: FailedCalls) -> bool:
        return self._resumed_at is not None and self._resumed_at > record.ended_at

    def _summary(self, name: str, excused: list[Side] | None) -> CaseEvidence:
        summary = self.summaries.get(name)
        if excused and (result := self._with_passing_errors.get(name)):
            summary = self._summarise(failed_calls.without_passing_errors(result, excused))
        if summary is None:
            return self._summarise(CaseResult(id=name, missing=_NOT_RUN))
        if self.revision_is_broken:
            return replace(without_baseline(summary), acceptance=None)
        if summary.missing or (summary.reported.baseline is not None) == self.has_baseline:
            return summary
        fault = _UNPAIRED if self.has_baseline else _UNKNOWN_BASELINE
        return replace(self._summarise(CaseResult(id=name, missing=fault)), hard=summary.hard)

    def _summarise(self, result: CaseResult) -> CaseEvidence:
        if not result.missing and not next(result.trials("candidate", "screening"), None):
            result = result.model_copy(update={"missing": _NOT_RUN})
        info, decisions = self.cases[result.id], self.decisions.get(result.id, {})
        # A hard failure and a high-risk case need a waiver.
        acceptance = None if info.risk == "high" else self._acceptances.get((info.id, info.hash))
        if acceptance and self.baseline_contains(acceptance):
            lasting = [name for name in acceptance.covers or () if name in OUTLAST_A_MERGE]
            acceptance = acceptance.model_copy(update={"covers": lasting})
        summary = summarise(result, info, self.reducer, self.start.policy, decisions, acceptance)
        if (earlier := self._failed_hard.get(result.id)) and not summary.hard:
            return replace(summary, hard=earlier.hard, diagnosis=earlier.diagnosis)
        return summary if summary.reported.baseline else replace(summary, acceptance=None)
