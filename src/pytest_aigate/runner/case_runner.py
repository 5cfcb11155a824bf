"""Runs one case: pairs of trials, for as long as the stopping rule asks."""

from __future__ import annotations

import asyncio
import math
import random
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from pytest_aigate.calls.resources import Resources
from pytest_aigate.calls.spending import CaseSpend
from pytest_aigate.cases.case import Case
from pytest_aigate.gate.gross_changes import is_grossly_slower
from pytest_aigate.records.behaviour import Conduct
from pytest_aigate.records.check_result import CheckResult
from pytest_aigate.records.comparison import SHARED_TRIALS
from pytest_aigate.records.confirmation import MOST_PAIRS
from pytest_aigate.records.results import CaseResult, Fault, Pair, Stage, Trial
from pytest_aigate.records.sides import Side
from pytest_aigate.records.stops import RunStopped, StopReason
from pytest_aigate.records.tracks import Tracks, tracks_of
from pytest_aigate.releases.base import Answer
from pytest_aigate.releases.recorded.index import expect_hash, input_hash
from pytest_aigate.runner.answering import Answerer
from pytest_aigate.runner.conduct import Conducts
from pytest_aigate.runner.control import Controls
from pytest_aigate.runner.diagnosis import diagnose, find_a_shared_cause, find_the_cause
from pytest_aigate.runner.kept_answers import KeptAnswers
from pytest_aigate.runner.leaks import Leaks
from pytest_aigate.runner.likeness import note_likeness
from pytest_aigate.runner.no_answer import failed_if_unlike
from pytest_aigate.runner.preflight import NeededFigures
from pytest_aigate.runner.reruns import Reruns, SimulatorError, fault_of
from pytest_aigate.runner.scoring import Scorer
from pytest_aigate.runner.screening import Screening
from pytest_aigate.runner.stopping import Design, Step, steps, steps_after_another_case
from pytest_aigate.util.errors import CallError

Answers = dict[tuple[Side, int], tuple[Answer, bool]]
"""By side and pair: each answer, and whether it is a reused one."""
_UNREADABLE = ("evaluator", "baseline")


class OldForm(NamedTuple):
    """How a case is run in the form that it has in the base."""

    design: Design
    answers: Answers
    """Those that today's form got to the same input. They are used before any call is made."""


@dataclass(frozen=True)
class CaseRunner:
    answerers: Mapping[Side, Answerer]
    resources: Resources
    screening: Screening
    needed_figures: NeededFigures = field(default_factory=NeededFigures)
    keeps_answers: bool = False
    """The judge answers in batches, so the answers must outlast this process."""
    shared_trials: Callable[[Case], Sequence[Trial]] | None = None
    """In a comparison: the baseline's screening trials from an earlier candidate's run."""
    new_cases: Collection[str] = ()
    """Those that the change adds or edits. The baseline may be unable to answer them."""
    old_cases: Sequence[Case] = ()
    """The base's forms. An edit may have left no other case that can serve as a control."""
    earlier_call: Answerer | None = None
    """The candidate, called as the base called it, if the change edits that."""

    @cached_property
    def with_the_earlier_call(self) -> CaseRunner | None:
        """It compares that call with today's, which takes the place of the baseline."""
        if self.earlier_call is None:
            return None
        sides: dict[Side, Answerer]
        sides = {"baseline": self.answerers["candidate"], "candidate": self.earlier_call}
        runner = replace(self, answerers=sides)
        vars(runner)["leaks"] = self.leaks  # both ask today's candidate, so they must take turns
        return runner

    @cached_property
    def leaks(self) -> Leaks:
        testing_for_one = (case for case in self.old_cases if case.restarts)
        return Leaks([*self.answerers["candidate"].cases, *testing_for_one])

    @cached_property
    def conducts(self) -> Conducts:
        return Conducts(self.answerers["candidate"].cases)

    @cached_property
    def controls(self) -> Controls:
        baseline = self.answerers["baseline"]

        async def passes(case: Case) -> bool:
            spend = CaseSpend(case.id, is_urgent=True)
            try:
                async with self.leaks.among_others():
                    answer, _ = await baseline.for_case(case, spend)(0)
            except CallError:
                return False
            trial = await Scorer(case, (), self.resources, spend).score(answer, 0)
            return bool(trial.passes(case.counted_checks))

        cases = [*self.old_cases, *baseline.cases]
        return Controls(cases, passes, baseline.release.settings.outage_wait_s)

    def design(self, case: Case) -> Design:
        baseline, screening = self.answerers.get("baseline"), self.screening
        return Design(
            repetitions=screening.repetitions(case.id, case.risk),
            thresholds=screening.thresholds,
            confirm=screening.run.confirm,
            high_risk=case.risk == "high",
            has_baseline=baseline is not None,
            baseline_runs=baseline.runs_available(case) if baseline else math.inf,
            candidate_runs=self.answerers["candidate"].runs_available(case),
            steady=screening.is_steady(case.id),
            remembered_failures=screening.remembered_failures(case.id),
            steps_are_slow=self.keeps_answers,
        )

    async def run(self, case: Case, waived: Collection[str], priority: int) -> CaseResult:
        return await CaseRun(self, case, waived, CaseSpend(case.id, priority)).finish()


class CaseRun:
    def __init__(
        self,
        runner: CaseRunner,
        case: Case,
        waived: Collection[str],
        spend: CaseSpend,
        old_form: OldForm | None = None,
    ) -> None:
        self._case, self._waived, self._spend = case, waived, spend
        self._runner, self._is_new = runner, case.id in runner.new_cases and not old_form
        self._design = old_form.design if old_form else runner.design(case)
        self._given = dict(old_form.answers) if old_form else {}
        self.answers: Answers = {}
        self._input_hash = input_hash(case)
        self._caller, self._needed_figures = runner.resources.caller, runner.needed_figures
        self._fail_fast = runner.resources.settings.run.fail_fast and not old_form
        self._scorer = Scorer(case, waived, runner.resources, spend)
        is_kept = self._design.steps_are_slow
        self._kept_answers = KeptAnswers(case, runner.resources) if is_kept else None
        self._answer = self._fresh_answers()
        self._failed_controls: list[str] = []
        self._source: Case | None = None
        """The case whose text seems to have leaked into this one's reply."""
        self._shared = runner.shared_trials(case) if runner.shared_trials and not old_form else ()
        self._counted = [key for key in case.counted_checks if key not in waived]
        self._compares = any(check.evaluator.compares for check in case.checks)
        self._pairs: list[Pair] = []
        self._conduct_after: tuple[int, Conduct | None] = 0, None
        self._kept, self._reruns = 0, Reruns()
        self._received_at: dict[tuple[Side, int], float | None] = {}
        self._errors: dict[tuple[Side, int], int] = defaultdict(int)
        """Running a dropped pair again must not take its errors out of the error rate."""

    async def finish(self, least_pairs: int = 1) -> CaseResult:
        case = self._case
        if least_pairs > self._design.repetitions:
            self._design = replace(self._design, repetitions=least_pairs)
        missing = self._unrecorded() or await self._follow(steps(self._design, self._tracks))
        if missing and self._is_new and not self._design.baseline_runs:
            missing = await self._without_the_baseline(missing)
        missing = missing or await self._follow_a_leak() or await self._follow_new_behaviour()
        if self._kept_answers and not missing:
            self._kept_answers.forget()
        expected = case.expect.content()
        if case.turns:
            expected["turns"] = [dict(turn.expect.content()) for turn in case.turns]
        result = CaseResult(
            id=case.id,
            input_hash=self._input_hash,
            expect_hash=expect_hash(case),
            description=case.description,
            input=case.input,
            context=case.context,
            user=case.user.content() if case.user else None,
            files=[file.record() for file in case.files],
            expected=expected,
            pairs=self._pairs,
            steady=self._design.steady,
            adaptive=self._design.is_adaptive,
            failed_controls=self._failed_controls,
            asked_after=self._source.id if self._source else "",
            memory_key=self._runner.screening.memory_keys.get(case.id, ""),
            missing=missing,
            conduct=self._conduct(),
            spending=self._spend.spending(),
            calls_are_journalled=True,
        )
        result.diagnosis = diagnose(result, case)
        if baseline := self._runner.answerers.get("baseline"):
            await find_the_cause(result, case, baseline.release)
            await find_a_shared_cause(result, case, baseline.release)
        note_likeness(result)
        return result

    def _fresh_answers(self) -> dict[Side, Callable[[int], Awaitable[tuple[Answer, bool]]]]:
        """A deterministic release is called once for each of these."""
        answerers, kept = self._runner.answerers, self._kept_answers
        answers = {side: answerers[side].for_case(self._case, self._spend) for side in answerers}
        return {side: kept.of(side, get) for side, get in answers.items()} if kept else answers

    def _unrecorded(self) -> Fault | None:
        if self._design.baseline_runs and self._design.candidate_runs:
            return None
        side: Side = "candidate" if self._design.baseline_runs else "baseline"
        message = "no reply is recorded for this input; record it, or gate a live release"
        return Fault(kind="infrastructure", side=side, message=message)

    async def _without_the_baseline(self, unrecorded: Fault) -> Fault | None:
        """A candidate that passes a new case cannot be worse at it than any recording."""
        self._design = replace(self._design, has_baseline=False, baseline_runs=math.inf)
        fault = self._unrecorded() or await self._follow(steps(self._design, self._tracks))
        pairs = [pair for pair in self._pairs if pair.stage != "dropped"]
        if fault or not all(p.candidate and p.candidate.passes(self._counted) for p in pairs):
            return fault or unrecorded
        for pair in pairs:
            pair.baseline = Trial(error=unrecorded.message)
        return None

    def _tracks(self, *stages: Stage) -> Tracks:
        pairs = [pair for pair in self._pairs if pair.stage in stages]
        first = next(pair for pair in self._pairs if pair.stage == "screening")
        return tracks_of(pairs, self._counted, stored=first, suspicious=True)

    async def _follow(self, plan: Iterator[Step]) -> Fault | None:
        for step in plan:
            if step.needs_control:
                try:
                    self._failed_controls = await self._runner.controls.wait_for_a_pass(self._case)
                except RunStopped as stop:
                    return self._stopped("baseline", stop)
                self._answer, self._given = self._fresh_answers(), {}
            pairs = await self._complete(step)
            if isinstance(pairs, Fault):
                return pairs
            baseline = self._runner.answerers.get("baseline")
            if baseline and baseline.breaker.may_be_broken and not baseline.breaker.has_answered:
                return None  # more pairs would compare nothing
            # Kept replies are not confirmed, and a pass on them does not show that a model answers.
            is_live = step.stage == "screening" and self._design.confirm
            if is_live and all(map(self._baseline_passes, pairs)):
                self._runner.controls.add(self._case)
        return None

    def _baseline_passes(self, pair: Pair) -> bool:
        return bool(pair.baseline and pair.baseline.passes(self._case.counted_checks))

    async def _follow_a_leak(self) -> Fault | None:
        """If a loss did not come back, see whether it does right after the case that it quoted."""
        design, leaks = self._design, self._runner.leaks
        if not (design.has_baseline and design.confirm) or design.candidate_runs < math.inf:
            return None
        planted = leaks.planted.get(self._case.id)
        has_passed = all(p.candidate and p.candidate.passes(self._counted) for p in self._pairs)
        if has_passed and not planted:
            return None
        if self._tracks("screening", "confirmation").has_broken(design.thresholds):
            return None
        pairs = [pair for pair in self._pairs if pair.stage != "dropped"]
        lost = [
            pair.candidate
            for pair in pairs
            if pair.candidate and tracks_of([pair], self._counted, stored=pairs[0]).has_lost
        ]
        trials = (trial for pair in pairs for trial in (pair.baseline, pair.candidate) if trial)
        others = [trial for trial in trials if not any(trial is failed for failed in lost)]
        self._source = (leaks.source(self._case, lost, others) if lost else None) or planted
        if self._source is None:
            return None
        self._spend.is_urgent = True  # every other case waits, so this cannot wait for a batch
        async with leaks.alone():
            return await self._follow(steps_after_another_case(design, self._tracks))

    def _conduct(self) -> Conduct | None:
        """Each step adds pairs, so it is counted again only after one."""
        if self._conduct_after[0] != len(self._pairs):
            conduct = self._runner.conducts.of(self._case, self._input_hash, self._pairs)
            self._conduct_after = len(self._pairs), conduct
        return self._conduct_after[1]

    async def _follow_new_behaviour(self) -> Fault | None:
        async def run(pairs: int) -> Fault | None:
            self._source, self._spend.is_urgent = None, True  # other cases may wait for this one
            return await self._follow(iter([Step("behaviour", pairs)]))

        if not self._design.confirm or (self._waived and not self._counted):
            return None
        room = int(min(self._design.room - self._kept, MOST_PAIRS))
        return await self._runner.conducts.confirm(self._case, self._conduct, run, room)

    async def _ask(self, side: Side, index: int) -> tuple[Answer, bool]:
        if self._source is None:
            async with self._runner.leaks.among_others():
                answer = self._given.pop((side, index), None) or await self._answer[side](index)
            self.answers[side, index] = answer
            return answer
        answerer = self._runner.answerers[side]
        if self._source.id != self._case.id:
            first, _ = await answerer.for_case(self._source, self._spend)(index)
            await answerer.keep_hard_failures(self._source, [first, *first.broken_off])
        return await answerer.for_case(self._case, self._spend)(index)

    async def _complete(self, step: Step) -> list[Pair] | Fault:
        """The step's pairs. One that a fault spoils is dropped and run again."""

        async def run(index: int) -> Pair | Fault:
            pair = await self._pair(step, index)
            if pair.fault:
                self._pairs.append(pair)
            return pair.fault or pair

        kept, fault = await self._reruns.complete(range(self._kept, self._kept + step.pairs), run)
        self._pairs += kept
        self._kept += len(kept)
        return fault or kept

    async def _pair(self, step: Step, index: int) -> Pair:
        draw = 0 if step.stage == "screening" else index
        sides = step.sides[:: random.choice((1, -1))]
        outcomes = await asyncio.gather(*(self._trial(side, index, draw) for side in sides))
        by_side = dict(zip(sides, outcomes, strict=True))
        trials = {side: trial for side, (trial, _) in by_side.items()}
        faults = [fault for side in step.sides if (fault := by_side[side][1])]
        if self._is_new and [(each.kind, each.side) for each in faults] == [_UNREADABLE]:
            faults = faults if self._still_unreadable(trials) else []
        if any(trial and trial.passes(self._counted) is False for trial in trials.values()):
            await self._caller.until_outages_are_known()
        faults += [
            Fault(kind="infrastructure", side=side, message="it was answered during an outage")
            for side in (step.sides if self._caller.outages else ())
            if self._caller.was_during_an_outage(self._received_at.pop((side, index), None))
        ]
        baseline, candidate = trials.get("baseline"), trials.get("candidate")
        if baseline and candidate:
            candidate = failed_if_unlike(baseline, candidate, self._case)
            received_at = self._received_at.get(("candidate", index))
            if received_at and is_grossly_slower(baseline.latency_ms, candidate.latency_ms):
                with suppress(RunStopped):
                    answerer = self._runner.answerers["candidate"]
                    await answerer.time_again_if_cold(self._case, candidate, received_at)
        comparisons: list[CheckResult] = []
        if self._compares and step.stage == "screening" and baseline and candidate and not faults:
            try:
                comparisons = await self._scorer.compare(baseline, candidate)
                fault = self._evaluator_fault("candidate", comparisons)
            except RunStopped as stop:
                fault = self._stopped("candidate", stop)
            faults += [fault] if fault else []
        return Pair(
            stage="dropped" if faults else step.stage,
            baseline=baseline,
            candidate=candidate,
            comparisons=comparisons,
            fault=min(faults, key=lambda each: each.retryable, default=None),
        )

    def _still_unreadable(self, trials: Mapping[Side, Trial | None]) -> bool:
        """A new check may read what only the candidate reports. The baseline then fails it."""
        baseline, candidate = trials.get("baseline"), trials.get("candidate")
        if not (baseline and candidate and candidate.passes(self._counted)):
            return True
        baseline.checks = [
            check.model_copy(update={"outcome": "failed"}) if check.outcome == "error" else check
            for check in baseline.checks
        ]
        return False

    async def _trial(self, side: Side, index: int, draw: int) -> tuple[Trial | None, Fault | None]:
        try:
            if stopped := self._caller.stopped:
                return None, self._stopped(side, stopped)
            if side == "baseline" and index < len(self._shared):
                counts = self._spend.counts
                counts[SHARED_TRIALS] = max(counts[SHARED_TRIALS], index + 1)
                return self._shared[index], None
            try:
                answer, reused = await self._ask(side, index)
            except SimulatorError as error:
                self._errors[side, index] += error.counts_in_error_rate
                return await self._scorer.score_cut_short(error.answer, draw), fault_of(side, error)
            self._received_at[side, index] = answer.received_at
            trial = await self._scorer.score(answer, draw, in_full=side == "baseline")
            self._needed_figures.require(self._case, side, trial)
        except RunStopped as stop:
            return None, self._stopped(side, stop)
        except CallError as error:
            self._errors[side, index] += error.counts_in_error_rate
            return None, fault_of(side, error)
        self._errors[side, index] += trial.first_attempt_failed and not reused
        trial.reused = reused
        trial.first_attempt_failed = self._errors[side, index] > 0 or trial.error is not None
        hard = [each.check for each in trial.checks if each.hard and each.check not in self._waived]
        if self._fail_fast and hard and side == "candidate":
            message = f"fail_fast: case '{self._case.id}' failed the hard check {hard[0]}"
            self._caller.stop(RunStopped(StopReason.FAIL_FAST, message))
        return trial, self._evaluator_fault(side, trial.checks)

    def _stopped(self, side: Side, stop: RunStopped) -> Fault:
        self._caller.stop(stop)
        return fault_of(side, stop)

    def _evaluator_fault(self, side: Side, results: list[CheckResult]) -> Fault | None:
        for result in results:
            if result.outcome == "error" and result.check not in self._waived:
                return Fault(
                    kind="evaluator",
                    side=side,
                    message=f"{result.check}: {result.message}",
                    retryable=not self._scorer.errors_are_final,
                )
        return None
