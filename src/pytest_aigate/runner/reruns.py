"""Runs again what a fault spoiled: a run's pairs, or a recording's trials."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from pytest_aigate.records.results import Fault
from pytest_aigate.records.sides import Side
from pytest_aigate.records.stops import RunStopped
from pytest_aigate.releases.base import Answer
from pytest_aigate.util.errors import CallError, InfrastructureError
from pytest_aigate.util.text import encodable

T = TypeVar("T")

_MOST_RERUNS = 3


class SimulatorError(InfrastructureError):
    """The simulated user could not go on. `answer` is the conversation up to there."""

    def __init__(self, message: str, answer: Answer, *, retryable: bool) -> None:
        counts = answer.first_attempt_failed
        super().__init__(message, retryable=retryable, counts_in_error_rate=counts)
        self.answer = answer


def fault_of(side: Side, error: CallError | RunStopped) -> Fault:
    message = encodable(str(error))
    if isinstance(error, RunStopped):
        return Fault(kind="stopped", side=side, message=message, retryable=False)
    if isinstance(error, SimulatorError):
        return Fault(kind="simulator", side=side, message=message, retryable=error.retryable)
    return Fault(kind="infrastructure", side=side, message=message, retryable=error.retryable)


class Reruns:
    """One case's allowance."""

    def __init__(self) -> None:
        self._used = 0

    async def complete(
        self, indexes: Iterable[int], run: Callable[[int], Awaitable[T | Fault]]
    ) -> tuple[list[T], Fault | None]:
        """The results in the order of `indexes`, and the fault that keeps any from being had."""
        wanted = list(indexes)
        done: dict[int, T] = {}
        fault = None
        while not fault and (todo := [index for index in wanted if index not in done]):
            outcomes: list[T | Fault] = (
                [await run(todo[0])] if len(todo) == 1 else await asyncio.gather(*map(run, todo))
            )
            faults = [each for each in outcomes if isinstance(each, Fault)]
            by_index = zip(todo, outcomes, strict=True)
            done |= {index: each for index, each in by_index if not isinstance(each, Fault)}
            if faults:
                self._used += 1
                final = next((each for each in faults if not each.retryable), None)
                fault = final or (faults[0] if self._used > _MOST_RERUNS else None)
        return [done[index] for index in wanted if index in done], fault
