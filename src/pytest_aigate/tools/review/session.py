"""One review of a stored run: what is open, and keeping what a person decides."""

import getpass
import subprocess
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, partial

from pytest_aigate.gate.decide import decide
from pytest_aigate.gate.ledger import Ledger
from pytest_aigate.gate.rulings import ReviewQuestion, open_questions
from pytest_aigate.gate.spot_check import SPOT_CHECK, sample
from pytest_aigate.records.case_info import CaseInfo
from pytest_aigate.records.journal_entries import Decision, Note, Ruling, RunEnd, Verdict
from pytest_aigate.records.report import Report, RuleResult
from pytest_aigate.records.results import CaseResult, Trial
from pytest_aigate.reports import folder
from pytest_aigate.run.finishing import FinishedRun, finish_run
from pytest_aigate.store.decisions_file import add_decisions, read_decisions
from pytest_aigate.store.journal import JournalWriter, read_journal, serialise
from pytest_aigate.store.memory import remember
from pytest_aigate.store.recorded_run import amend
from pytest_aigate.tools.review.stored_run import StoredRun, with_current_subjects
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.text import encodable, suggestion

OF_BASELINE = "@baseline"


@dataclass(frozen=True)
class UndecidedAnswer:
    """An answer, or two compared ones, that a judge left undecided."""

    result: CaseResult
    info: CaseInfo
    subject: str
    question: ReviewQuestion

    @property
    def label(self) -> str:
        return self.result.id + (OF_BASELINE if self.question.side == "baseline" else "")


@dataclass(frozen=True)
class SampledAnswer:
    """An answer of the candidate that `[gate] spot_check` asks a person to look at."""

    result: CaseResult
    info: CaseInfo
    subject: str

    @property
    def label(self) -> str:
        return f"{SPOT_CHECK}:{self.result.id}"

    @property
    def trial(self) -> Trial:
        return next(t for t in self.result.trials("candidate", "screening") if t.error is None)


Item = UndecidedAnswer | SampledAnswer | RuleResult


class Review:
    def __init__(self, stored: StoredRun) -> None:
        start, self.config = stored.start, stored.project.settings.source.path
        self._stored, self._privacy = stored, stored.project.privacy
        self._size = stored.journal.stat().st_size
        self.ledger = Ledger(start)
        self.stored_verdict: Verdict | None = None
        answers: dict[str, UndecidedAnswer] = {}
        for entry in with_current_subjects(start, stored.entries):
            is_news = isinstance(entry, CaseResult) and not self.ledger.finished(entry.id)
            self.ledger.add(entry)
            if isinstance(entry, CaseResult) and is_news and entry.id in self.ledger.cases:
                answers |= self._undecided(entry)
            elif isinstance(entry, RunEnd):
                self.stored_verdict = entry.verdict
        if start.scope == "shard":
            raise ConfigError(f"run {start.run_id} is a shard; merge the shards, and review that")
        if self.ledger.ended_at is None:
            raise ConfigError(f"run {start.run_id} has not ended; continue it with --aigate-resume")
        self.ledger.add(Note(message="Decided again in review, by today's rules."))
        self.answers = sorted(answers.values(), key=lambda each: each.label)
        self.unsaved: list[Decision] = []
        for decision in read_decisions(self.config):  # decisions made since, about the same answers
            known = self.ledger.decisions.get(decision.case, {}).get(decision.subject)
            if decision.subject in answers and (known is None or known.at < decision.at):
                self._add(decision)

    def _undecided(self, result: CaseResult) -> dict[str, UndecidedAnswer]:
        info, policy = self.ledger.cases[result.id], self.ledger.start.policy
        if policy.waives_whole(info.id):
            return {}
        found = open_questions(result, info, policy.waived_checks(info))
        found.sort(key=lambda each: each.side != "baseline")  # a shared answer is the candidate's
        answers = (UndecidedAnswer(result, info, each.subject, each) for each in found)
        return {answer.subject: answer for answer in answers if answer.subject}

    @cached_property
    def sampled(self) -> list[SampledAnswer]:
        """The journal is read again, since the sample is known only at its end."""
        if self.ledger.start.scope != "complete" or self.ledger.stops:
            return []
        subjects = sample(self.ledger.start, self.ledger.all_summaries())
        found: dict[str, SampledAnswer] = {}
        for entry in read_journal(self._stored.journal)[1] if subjects else ():
            if isinstance(entry, CaseResult) and entry.id in subjects and not entry.missing:
                info = self.ledger.cases[entry.id]
                found.setdefault(entry.id, SampledAnswer(entry, info, subjects[entry.id]))
        return sorted(found.values(), key=lambda each: each.label)

    @cached_property
    def report(self) -> Report:
        return decide(self.ledger)

    @property
    def violations(self) -> list[RuleResult]:
        """The violations that a person may accept, whether decided or not."""
        return [each for each in self.report.violations if each.subject]

    def is_open(self, item: Item) -> bool:
        if isinstance(item, RuleResult):
            return item.verdict == "NEEDS_REVIEW"
        if isinstance(item, SampledAnswer):
            waiting = filter(self.is_open, self.violations)
            return any(each.rule == SPOT_CHECK and item.result.id in each.cases for each in waiting)
        has_doubts = self.ledger.summaries[item.result.id].doubts is not None
        return has_doubts and self.decision_on(item) is None

    def decision_on(self, item: Item) -> Decision | None:
        case = item.result.id if isinstance(item, UndecidedAnswer) else None
        return self.ledger.decisions.get(case, {}).get(item.subject or "")

    def open_items(self) -> list[Item]:
        items: list[Item] = [*self.answers, *self.sampled, *self.violations]
        return list(filter(self.is_open, items))

    def rule_on(self, item: Item, outcome: Ruling, by: str, reason: str) -> None:
        if isinstance(item, UndecidedAnswer):
            about: dict[str, object] = {"case": item.result.id, "check": item.question.check.check}
        elif isinstance(item, SampledAnswer):
            about = {"rule": SPOT_CHECK, "slice": item.result.id}
        else:
            about = item.model_dump(include={"rule", "slice", "threshold", "cases"})
        fields = about | {
            "outcome": outcome,
            "subject": item.subject,
            "by": encodable(by),
            "reason": encodable(reason),
            "at": datetime.now(UTC),
            "run_id": self.ledger.start.run_id,
        }
        self._add(self._privacy.masked(Decision.model_validate(fields)))

    def rule_on_named(self, rulings: dict[str, Ruling], by: str, reason: str) -> None:
        """Decide on these items. Cases go first, since they may settle or change a violation."""
        items: list[Item] = [*self.answers, *self.sampled]
        answers = {each.label for each in items}
        sampled = {each.result.id: each.label for each in self.sampled}
        rulings = {
            name if name in answers else sampled.get(name, name): outcome
            for name, outcome in rulings.items()
        }
        known = answers | {each.label for each in self.violations}
        if unknown := [name for name in rulings if name not in known]:
            raise ConfigError(*(self._why_not_open(name, known) for name in unknown))

        def rule_on_each(chosen: Iterable[Item]) -> None:
            for item in chosen:
                if asked := rulings.get(item.label):
                    self.rule_on(item, asked if asked in choices(item) else "accept", by, reason)

        rule_on_each(items)
        rule_on_each(each for each in self.violations if each.label not in answers)

    def _why_not_open(self, name: str, known: set[str]) -> str:
        summary = self.ledger.summaries.get(name)
        if name == "hard_failure" or (summary and summary.hard):
            return f"'{name}': review cannot clear a hard failure; fix it, or add a dated waiver"
        for each in self.report.violations:
            if each.label == name:
                return f"'{name}' is {each.verdict}, and review decides only on NEEDS_REVIEW"
        fix = suggestion(name, known) if known else "nothing in this run is"
        return f"'{name}' is not open to review; {fix}"

    def _add(self, decision: Decision) -> None:
        self.ledger.add(decision)
        self.unsaved.append(decision)
        vars(self).pop("report", None)

    def keep_case_decisions(self) -> None:
        if on_cases := [each for each in self.unsaved if each.case]:
            add_decisions(self.config, on_cases)

    def save(self) -> tuple[list[Decision], FinishedRun | None]:
        """Store the new decisions and the new verdict. Returns both; the run is None if nothing
        is new.
        """
        self.keep_case_decisions()
        if not self.unsaved:
            return [], None
        stored = self._stored
        folder.clear(stored.report_dir)  # a wrong --report-dir must not cost the run its verdict
        with closing(JournalWriter(stored.journal)) as writer:
            if stored.journal.stat().st_size != self._size:
                raise ConfigError("the run changed during the review; review it again")
            writer.append("\n".join(serialise(each, self._privacy) for each in self.unsaved))
        keep = partial(amend, stored.journal, self.ledger)
        finished = finish_run(stored.project, self.ledger, stored.journal, stored.report_dir, keep)
        remember(stored.project.root, self.ledger, finished.report)  # a collapse waits for this
        self.report, self.stored_verdict = finished.report, finished.report.verdict
        saved, self.unsaved = self.unsaved, []
        return saved, finished


def reviewer() -> str:
    with suppress(OSError):
        asked = subprocess.run(["git", "config", "user.name"], capture_output=True, check=False)
        if name := asked.stdout.decode(errors="replace").strip():
            return name
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        raise ConfigError("your name could not be found; add --by NAME") from None


def choices(item: Item) -> tuple[Ruling, ...]:
    is_comparison = isinstance(item, UndecidedAnswer) and item.question.side is None
    return ("accept", "reject", "prefer") if is_comparison else ("accept", "reject")
