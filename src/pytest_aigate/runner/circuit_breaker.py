"""A circuit breaker for one release. It tells an outage from the release's own errors.

Each failed call joins one shared health check, which has two kinds of probe:

1. Inputs that have always been answered. If these fail too, the breaker opens: the run pauses, and
   the probes go on with back-off, for up to `outage_wait_s`.
2. The inputs that failed. Failures belong to their time only if those very inputs are then answered
   many times in a row. If the candidate's errors keep coming back, the baseline is asked the same
   inputs, to see whether it is any better.

Failures that were not shown to be an outage count against the release.
"""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import cycle, islice

from pytest_aigate.calls import silence
from pytest_aigate.calls.caller import PROBE_PRIORITY, Caller, together
from pytest_aigate.calls.endpoint import Endpoint
from pytest_aigate.calls.spending import CaseSpend
from pytest_aigate.cases.case import Case
from pytest_aigate.records.outages import FailedCalls, Pattern
from pytest_aigate.records.reply import Reply
from pytest_aigate.records.sides import Side
from pytest_aigate.records.stops import RunStopped, StopReason
from pytest_aigate.util import clock
from pytest_aigate.util.errors import CallError
from pytest_aigate.util.text import counted, encodable

Converse = Callable[[Case, CaseSpend, list[Reply]], Awaitable[None]]
"""Makes one attempt at a case, and adds the reply of each turn to the list."""
Inspect = Callable[[Case, list[Reply], CallError | None], Awaitable[None]]
"""Shows the hard checks an attempt that no trial will hold."""

_SEVERAL = 3
_FAILURES_IN_A_ROW_WHEN_DOWN = 6
_INPUTS_TO_TRY = 8
_ANSWERS_TO_CLOSE = (8, 24, 40, 48)
"""In a row, after one failure, two, three, and more. A release that fails one call in seven answers
48 in a row once in 1,600 tries.
"""
_LEAST_FAILURE_RATE_OF_AN_OUTAGE = 1 / 8
_LEAD_TO_CONFIRM, _LEAD_TO_GIVE_UP, _WEIGHT_OF_A_WIN = 9, -6, 3
"""Two releases that fail equally often reach that lead about once in 250 tries."""
_MOST_RELAPSES = 60
_SHORTEST_BACK_OFF, _LONGEST_BACK_OFF = 1 / 120, 1 / 12
"""As shares of `outage_wait_s`: 0.5 s, doubling to 5 s, by default."""
_SHORT_WAIT = 1 / 12
"""The share of `outage_wait_s` for a release that has never answered, and may be set up wrong."""


@dataclass(eq=False)
class Failure:
    case: Case
    error: CallError
    replies: list[Reply]
    """The replies to the turns before the one that failed."""
    is_probe: bool
    started: float
    ended: float
    number: int
    """How many of the release's calls had ended before it."""
    is_in_an_outage: bool = False

    @property
    def counts(self) -> bool:
        """Whether it counts in the error rate. A rate limit is cured, or leaves a case missing."""
        is_excused = self.is_in_an_outage or self.error.rate_limited
        return self.error.counts_in_error_rate and not is_excused


@dataclass
class _HealthCheck:
    began: float = field(default_factory=clock.now)
    failures: list[Failure] = field(default_factory=list)
    pause: ExitStack | None = None
    back_off_s: float = 0.0
    is_open: bool = False
    """Inputs that had always been answered have failed too."""
    was_down: bool = False
    """For a time, nothing at all was answered."""
    is_out_of_time: bool = False
    failing_inputs: set[str] = field(default_factory=set)
    """Those that have never been answered, and failed again while others were."""
    relapses: int = 0
    lead: int = 0
    """The probes that only this release failed, less a multiple of those that only the baseline
    failed.
    """


class CircuitBreaker:
    def __init__(
        self,
        side: Side,
        caller: Caller,
        endpoint: Endpoint,
        cases: Sequence[Case],
        *,
        converse: Converse,
        inspect: Inspect,
    ) -> None:
        self._side, self._caller, self._endpoint, self._cases = side, caller, endpoint, cases
        self._converse, self._inspect = converse, inspect
        self.baseline: CircuitBreaker | None = None
        """Set on the candidate's breaker, if the baseline is live."""
        self.may_be_broken = False
        """Set for a `git:` baseline, which the change may mend. Its crashes do not stop the run."""
        self.is_flaky = False
        """Its errors have kept coming back, so only a total failure is still looked into."""
        self.first_answered_at = 0.0
        self._answered: dict[str, Case] = {}
        self._failed = Counter[str]()
        """How often each case's calls have failed, outside an outage."""
        self._errors: list[Failure] = []
        """The failures that count, of trials that were not blamed on their input."""
        self._errors_looked_into = self._calls = self._failures_in_a_row = 0
        self._outage_ended_at = -1.0
        self._crashes_on_every_input = False
        self._check: _HealthCheck | None = None
        self._checking: asyncio.Task[None] | None = None

    @property
    def has_answered(self) -> bool:
        return bool(self._answered)

    async def call(
        self, case: Case, spend: CaseSpend, *, is_probe: bool = False
    ) -> list[Reply] | Failure:
        """One attempt. Raises RunStopped."""
        attempts: list[tuple[float, list[Reply]]] = []

        async def attempt() -> None:  # after a rate limit, the conversation starts again
            attempts.append((clock.now(), []))
            await self._converse(case, spend, attempts[-1][1])

        outcome: list[Reply] | Failure
        try:
            await self._caller.attempt(self._endpoint, spend, attempt)
            outcome = attempts.pop()[1]
            self._answered[case.id] = case
            self.first_answered_at = self.first_answered_at or clock.now()
            self._failures_in_a_row = 0
        except CallError as error:
            started, replies = attempts.pop()
            outcome = Failure(case, error, replies, is_probe, started, clock.now(), self._calls)
            if error.restarted_its_service:
                self._report("scattered", [outcome], restarts=1)
            self._failed[case.id] += 1
            self._failures_in_a_row += 1
        finally:
            self._calls += 1
            for _, abandoned in attempts:  # for a rate limit, or because the run stopped
                await self._inspect(case, abandoned, CallError("the conversation was broken off"))
        return outcome

    async def warm_up(self, case: Case) -> list[Reply]:
        """A call that is not compared. No replies if it failed."""
        outcome = await self.probe_with(case)
        return [] if isinstance(outcome, Failure) else outcome

    async def check_health(self, failure: Failure) -> None:
        """Find out whether the failure is part of an outage, and wait until that is over.

        Raises RunStopped if the release does not come back.
        """
        if failure.started < self._outage_ended_at:  # a call that hung through it
            failure.is_in_an_outage = True
            self._report("outage", [failure])
            return
        is_usual = self.is_flaky and self._failures_in_a_row < _FAILURES_IN_A_ROW_WHEN_DOWN
        is_pointless = self._crashes_on_every_input and not self._answered
        if self._check or not (is_usual or is_pointless or len(self._cases) < _SEVERAL):
            await self._join_the_check([failure], retests=False)

    async def count(self, failures: list[Failure]) -> None:
        """Put a trial's passing errors on record. Each time that the candidate's have doubled, see
        whether they come back: a run has too few calls of its own to show that.
        """
        errors = [failure for failure in failures if failure.counts]
        self._errors += errors
        self._report("scattered", errors)
        if not errors or self._side == "baseline" or len(self._cases) < _SEVERAL:
            return
        while self._checking:
            await asyncio.shield(self._checking)
        if len(self._errors) >= 2 * self._errors_looked_into and not self.is_flaky:
            self._errors_looked_into = len(self._errors)
            await self._join_the_check([], retests=True)

    async def _join_the_check(self, failures: list[Failure], *, retests: bool) -> None:
        if not (self._check and self._checking):
            self._check = _HealthCheck()
            self._checking = asyncio.create_task(self._run_check(self._check, retests=retests))
            self._caller.watch_health_check(self._checking)
        self._check.failures += failures
        if len(self._unexplained(self._check)) >= _SEVERAL:
            self._pause_the_run(self._check)
        await asyncio.shield(self._checking)

    def _unexplained(self, check: _HealthCheck) -> list[Failure]:
        """Its failures, less those of inputs that often failed and were never answered."""
        return [
            failure
            for failure in check.failures
            if failure.case.id in self._answered or self._failed[failure.case.id] <= _SEVERAL
        ]

    def _pause_the_run(self, check: _HealthCheck) -> None:
        """The other release waits too: its answers would be paid for, and then dropped."""
        if check.pause is None:
            check.pause = ExitStack()
            check.pause.enter_context(self._caller.paused())

    async def _run_check(self, check: _HealthCheck, *, retests: bool) -> None:
        try:
            if not self._answered:
                await self._await_a_first_answer(check)
            if self._answered:
                await self._probe_until_sure(check, retests=retests)
        except RunStopped as stop:
            self._caller.stop(stop)
            raise
        finally:
            self._check = self._checking = None
            if check.pause:
                check.pause.close()

    async def _probe_until_sure(self, check: _HealthCheck, *, retests: bool) -> None:
        is_outage = is_worse = False
        while True:
            await self._await_answers(check)
            is_suspect = len(self._unexplained(check)) >= _SEVERAL or (
                check.is_open and self._side == "candidate"
            )
            if self.is_flaky or not (retests or is_suspect):
                is_outage = check.was_down
                break
            relapse = await self._retest(check)
            if relapse is None:
                is_outage = check.was_down or _is_dense(check)
                break
            check.relapses += 1
            if check.is_open and await self._back_off(check, relapse.error):
                continue
            is_worse = check.lead >= _LEAD_TO_CONFIRM
            if is_worse or check.lead <= _LEAD_TO_GIVE_UP or check.relapses >= _MOST_RELAPSES:
                self.is_flaky = True
                break
        if is_outage:
            self._declare_outage(check)
        # A probe of an input that is never answered says nothing of the release's other calls.
        probes = [f for f in check.failures if f.is_probe and f.case.id in self._answered]
        self._report("scattered", [probe for probe in probes if probe.counts], is_worse=is_worse)

    async def _await_answers(self, check: _HealthCheck) -> None:
        """Probe with the soundest inputs, with back-off for as long as they fail."""
        in_a_row = 0
        while True:
            sound = (case for case in self._answered.values() if case.id not in self._failed)
            inputs = list(islice(sound, _INPUTS_TO_TRY)) or list(self._answered.values())
            is_down = in_a_row >= _FAILURES_IN_A_ROW_WHEN_DOWN
            is_routine = not check.is_open and not self._unexplained(check)
            count = 1 if is_down or is_routine else _SEVERAL
            failures = await self._probe(check, _taking_turns(inputs, self._calls, count))
            if not failures:
                return
            check.is_open = True
            in_a_row = in_a_row + count if len(failures) == count else 0
            is_down = in_a_row >= _FAILURES_IN_A_ROW_WHEN_DOWN
            check.was_down |= is_down
            if self.is_flaky and not in_a_row:
                return
            if not await self._back_off(check, failures[-1].error):
                if is_down:
                    self._report("unended outage", check.failures)
                    raise self._unavailable(failures[-1].error, "stopped answering")
                if not in_a_row:
                    return

    async def _retest(self, check: _HealthCheck) -> Failure | None:
        """Ask the inputs that failed until one fails again, or so many are answered that their
        failures were of that time alone.
        """
        answered = 0
        while answered < self._answers_to_close(check) and (inputs := self._to_retest(check)):
            known = len(check.failures)
            cases = _taking_turns(inputs, self._calls, min(max(answered, 2), _INPUTS_TO_TRY))
            is_comparing = check.relapses and (check.is_out_of_time or not check.is_open)
            failures, on_the_baseline = await asyncio.gather(
                self._probe(check, cases), self._probe_the_baseline(cases if is_comparing else [])
            )
            own = [failure for failure in failures if failure.case.id not in self._answered]
            check.failing_inputs |= {failure.case.id for failure in own}
            relapses = [failure for failure in failures if failure not in own]
            if is_comparing:
                ours = Counter(failure.case.id for failure in relapses if failure.counts)
                theirs = Counter(case for case in on_the_baseline if case in self._answered)
                check.lead += (ours - theirs).total() - _WEIGHT_OF_A_WIN * (theirs - ours).total()
            if relapses:
                return relapses[-1]
            has_news = len(check.failures) > known + len(own)  # a trial's call failed meanwhile
            answered = 0 if has_news else answered + len(cases) - len(own)
        return None

    def _answers_to_close(self, check: _HealthCheck) -> int:
        if check.was_down and not check.relapses:
            return _ANSWERS_TO_CLOSE[0]
        failures = len(check.failures) + len(self._errors)
        return _ANSWERS_TO_CLOSE[min(failures, len(_ANSWERS_TO_CLOSE)) - 1]

    def _to_retest(self, check: _HealthCheck) -> list[Case]:
        """A probe plays only a simulated user's opening, so it cannot clear such a case."""
        failed = {failure.case.id: failure.case for failure in (*check.failures, *self._errors)}
        check.failing_inputs |= {case.id for case in failed.values() if case.user}
        inputs = [case for case in failed.values() if case.id not in check.failing_inputs]
        return inputs or (list(self._answered.values()) if check.is_open else [])

    async def probe_with(self, case: Case) -> list[Reply] | Failure:
        outcome = await self.call(case, CaseSpend("", PROBE_PRIORITY), is_probe=True)
        if isinstance(outcome, Failure):
            await self._inspect(case, outcome.replies, outcome.error)
        else:
            await self._inspect(case, outcome, None)
        return outcome

    async def _probe(self, check: _HealthCheck, cases: Sequence[Case]) -> list[Failure]:
        outcomes = await together(map(self.probe_with, cases))
        failures = [outcome for outcome in outcomes if isinstance(outcome, Failure)]
        check.failures += failures
        return failures

    async def _probe_the_baseline(self, cases: Sequence[Case]) -> list[str]:
        """The ids of the cases that it failed, outside an outage of its own."""
        if self.baseline is None or not cases:
            return []
        failures = await self.baseline._probe(_HealthCheck(), cases)
        await together(map(self.baseline.check_health, failures))
        return [failure.case.id for failure in failures if failure.counts]

    async def _back_off(self, check: _HealthCheck, error: CallError, share: float = 1.0) -> bool:
        """Pause until the next probe. Returns False once this share of the wait is used up."""
        wait_s, asked_s = self._endpoint.outage_wait_s, error.retry_after or 0.0
        left_s = check.began + share * wait_s - clock.now()
        may_not_wait = error.rate_limited and not self._endpoint.settings.retries
        check.is_out_of_time = left_s <= asked_s or may_not_wait
        if not check.is_out_of_time:
            longer_s = max(2 * check.back_off_s, _SHORTEST_BACK_OFF * wait_s)
            check.back_off_s = min(longer_s, _LONGEST_BACK_OFF * wait_s)
            self._pause_the_run(check)
            await self._caller.sleep(min(max(check.back_off_s, asked_s), left_s))
        return not check.is_out_of_time

    def _declare_outage(self, check: _HealthCheck) -> None:
        failures = [
            failure
            for failure in check.failures
            if check.is_open or failure.case.id not in check.failing_inputs
        ]
        for failure in failures:
            failure.is_in_an_outage = True
        self._failed -= Counter(failure.case.id for failure in failures)
        self._outage_ended_at = max(failure.ended for failure in failures)
        self._caller.outages.append((min(failure.started for failure in failures), clock.now()))
        self._report("outage", failures)

    async def _await_a_first_answer(self, check: _HealthCheck) -> None:
        """Other inputs are tried, since the first cases may all crash for reasons of their own."""
        self._pause_the_run(check)
        inputs, count = _spread_out(self._cases), _SEVERAL
        while True:
            failures = await self._probe(check, list(islice(inputs, count)))
            if self._answered:
                return
            check.is_open, error = True, failures[-1].error
            check.was_down = len(check.failures) >= _FAILURES_IN_A_ROW_WHEN_DOWN
            share, count = (1, 1) if silence.may_be_starting(error) else (_SHORT_WAIT, _SEVERAL)
            has_time = await self._back_off(check, error, share)
            if not has_time and len(self._failed) >= min(len(self._cases), _INPUTS_TO_TRY):
                await self._give_up_on_a_first_answer(error)
                return

    async def _give_up_on_a_first_answer(self, error: CallError) -> None:
        if self.may_be_broken and silence.is_a_bug(error):
            self._crashes_on_every_input = True
            return
        is_to_blame = self._side == "candidate" and silence.is_a_bug(error)
        if is_to_blame and self.baseline and not self.baseline.has_answered:
            inputs = list(islice(_spread_out(self._cases), _SEVERAL))
            await self.baseline._probe(_HealthCheck(), inputs)
            is_to_blame = self.baseline.has_answered
        if not is_to_blame:
            raise self._unavailable(error, "has answered no call")
        self._crashes_on_every_input = True
        if len(self._cases) > _INPUTS_TO_TRY:  # a few cases are better run to their end
            tried = counted(len(self._failed), "input")
            message = f"{self._endpoint.name} crashed on all of the {tried} that it was given"
            raise RunStopped(StopReason.CANDIDATE_CRASHES, message, silence.with_its_place(error))

    def _unavailable(self, error: CallError, what: str) -> RunStopped:
        advice = None if self._answered else silence.wrong_setting(error)
        next_step = self._caller.budget.next_step
        advice = advice or f"wait until it is back, or raise its outage_wait_s{next_step}"
        message = f"{self._endpoint.name} {what} ({silence.symptom(error)}); {advice}"
        return RunStopped(StopReason.RELEASE_UNAVAILABLE, message, encodable(str(error)))

    def _report(
        self,
        pattern: Pattern,
        failures: list[Failure],
        *,
        is_worse: bool = False,
        restarts: int = 0,
    ) -> None:
        # A restart is on record from the moment that it is known, and no outage excuses it.
        failures = [each for each in failures if restarts or not each.error.restarted_its_service]
        if not failures:
            return
        symptoms = Counter(silence.symptom(failure.error) for failure in failures)
        cases = {f.case.id for f in failures if pattern == "scattered" or not f.is_probe}
        errors = (f.error for f in failures if not f.error.rate_limited)
        record = FailedCalls(
            side=self._side,
            pattern=pattern,
            started_at=clock.as_datetime(min(failure.started for failure in failures)),
            ended_at=clock.as_datetime(max(failure.ended for failure in failures)),
            symptom=symptoms.most_common(1)[0][0],
            cases=sorted(cases),
            failed=len(failures),
            errors=sum(error.counts_in_error_rate for error in errors),
            restarts=restarts,
            is_worse_than_the_baseline=is_worse,
            trials_are_marked=True,
        )
        self._caller.keep(record)


def _is_dense(check: _HealthCheck) -> bool:
    """Whether several calls failed close together, and not for their inputs' sake."""
    numbers = [f.number for f in check.failures if f.case.id not in check.failing_inputs]
    if len(numbers) < _SEVERAL:
        return False
    return len(numbers) >= _LEAST_FAILURE_RATE_OF_AN_OUTAGE * (max(numbers) - min(numbers))


def _taking_turns(inputs: Sequence[Case], first: int, count: int) -> list[Case]:
    return [inputs[(first + index) % len(inputs)] for index in range(count)]


def _spread_out(cases: Sequence[Case]) -> Iterator[Case]:
    """Yield the cases without end, each far from those before it."""
    bits = len(cases).bit_length()
    order = sorted(range(len(cases)), key=lambda index: f"{index:0{bits}b}"[::-1])
    return cycle(cases[-1 - index] for index in order)
