"""Tries a trial's failed call again, and decides what becomes of the trial.

A crash fails the trial only if it comes back on that input, while probes with other inputs are
answered. If a retry is answered, that answer stands, and the error counts in the error rate. If the
call was part of an outage, the trial is dropped.
"""

from collections.abc import Sequence
from contextlib import suppress

from pytest_aigate.calls.caller import Caller, backoff_s
from pytest_aigate.calls.spending import CaseSpend
from pytest_aigate.cases.case import Case
from pytest_aigate.records.reply import Reply
from pytest_aigate.records.stops import RunStopped
from pytest_aigate.releases.base import Answer
from pytest_aigate.runner.circuit_breaker import CircuitBreaker, Failure, Inspect
from pytest_aigate.util import clock
from pytest_aigate.util.errors import ApplicationError, CallError, CallTimeout, InfrastructureError
from pytest_aigate.util.text import encodable

_CRASHES_TO_BLAME_AN_INPUT = 3
_CRASHES_TO_BLAME_AN_INPUT_WHEN_FLAKY = 8


class Retries:
    def __init__(
        self, breaker: CircuitBreaker, caller: Caller, retries: int, inspect: Inspect
    ) -> None:
        self._breaker, self._caller = breaker, caller
        self._retries, self._inspect = retries, inspect
        self._blamed: set[str] = set()
        """The cases whose input has been shown to crash the release."""

    async def answer(self, case: Case, spend: CaseSpend) -> Answer:
        """Raises InfrastructureError if the trial is no evidence either way, or RunStopped."""
        failures: list[Failure] = []
        try:
            while isinstance(outcome := await self._breaker.call(case, spend), Failure):
                failures.append(outcome)
                await self._breaker.check_health(outcome)
                if self._is_to_blame(failures):
                    self._blamed.add(case.id)
                    first_crash = next(filter(_is_crash, failures))
                    others = [failure for failure in failures if failure is not first_crash]
                    return failed_answer(first_crash.replies, first_crash.error, others)
                await self._before_a_retry(failures)
        except (InfrastructureError, RunStopped):
            for failure in failures:
                await self._inspect(case, failure.replies, failure.error)
            raise
        answer = Answer(
            outcome,
            first_attempt_failed=any(failure.counts for failure in failures),
            received_at=clock.now(),
            broken_off=_broken_off(failures),
            observations=outcome[-1].observations,
        )
        if failures:
            self._blamed.discard(case.id)
            with suppress(RunStopped):  # the answer is paid for, and the hard checks must see it
                await self._breaker.count(failures)
        return answer

    def _is_to_blame(self, failures: list[Failure]) -> bool:
        last, crashes = failures[-1], sum(map(_is_crash, failures))
        if last.is_in_an_outage or not _is_crash(last):
            return False
        is_flaky = self._breaker.is_flaky
        needed = _CRASHES_TO_BLAME_AN_INPUT_WHEN_FLAKY if is_flaky else _CRASHES_TO_BLAME_AN_INPUT
        return last.case.id in self._blamed or crashes >= needed

    async def _before_a_retry(self, failures: list[Failure]) -> None:
        """Back off after an infrastructure error. Raises one if there is to be no retry."""
        last, error = failures[-1], failures[-1].error
        faults = len(failures) - sum(map(_is_crash, failures))
        if last.is_in_an_outage:
            message, retryable = f"an outage: {error}", True
        elif _is_crash(last):
            return
        elif faults <= self._retries and error.retryable:
            await self._caller.sleep(backoff_s(error, faults - 1))
            return
        else:
            # Running the pair again would only wait for the same rate limit again.
            is_hopeless = error.rate_limited and not self._breaker.has_answered
            message, retryable = str(error), error.retryable and not is_hopeless
        await self._breaker.count(failures)
        counts = any(failure.counts for failure in failures)
        raise InfrastructureError(message, retryable=retryable, counts_in_error_rate=counts)


def failed_answer(
    replies: list[Reply], error: CallError, other_attempts: Sequence[Failure] = ()
) -> Answer:
    return Answer(
        replies,
        encodable(str(error)),
        first_attempt_failed=True,
        timeout_ms=error.seconds * 1000 if isinstance(error, CallTimeout) else None,
        traceback=error.traceback,
        broken_off=_broken_off(other_attempts),
        observations=error.observations,
    )


def _broken_off(failures: Sequence[Failure]) -> tuple[Answer, ...]:
    return tuple(failed_answer(f.replies, f.error) for f in failures if f.replies)


def _is_crash(failure: Failure) -> bool:
    return isinstance(failure.error, ApplicationError)
