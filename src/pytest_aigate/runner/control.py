"""Shows that the baseline works, before a failure that both releases share is believed.

An application whose model is down may apologise with status 200. Both releases then fail alike,
and a case that the candidate always gets wrong would pass for a known failure. So such a case is
asked again only after the baseline has passed a control: another case, that no apology can pass.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import cached_property
from itertools import count, islice

from pytest_aigate.cases.case import Case
from pytest_aigate.checks.base import Check
from pytest_aigate.records.stops import RunStopped, StopReason

_CONTROLS_KEPT = 8
_MOST_GUESSES = 20
"""Until the baseline has passed some case, others are tried in the hope that it passes one."""
_MOST_GUESSES_OF_ONE_CASE = 4
"""In a small golden set, the only case that can serve may be a flaky one."""
_FIRST_PAUSE_S, _PAUSE_GROWTH, _LONGEST_PAUSE_S = 0.02, 1.15, 8.0


class Controls:
    """One for each process. `passes` asks the baseline a case once."""

    def __init__(
        self, cases: Sequence[Case], passes: Callable[[Case], Awaitable[bool]], wait_s: float
    ) -> None:
        self._usable = {case.id: case for case in _hardest_for_an_apology(cases)}
        self._passes, self._wait_s = passes, wait_s
        self._known: list[Case] = []
        self._failed_guesses: list[str] = []
        self._one_at_a_time = asyncio.Lock()
        self._asked = self._last_passed = 0

    def add(self, case: Case) -> None:
        """The baseline has passed every screening trial of this case."""
        usable = self._usable.get(case.id)
        if len(self._known) < _CONTROLS_KEPT and usable and usable.hash == case.hash:
            self._known.append(case)
            self._known.sort(key=_is_dear)

    async def wait_for_a_pass(self, failed: Case) -> list[str]:
        """Returns no ids once a control has passed.

        If the baseline has passed nothing so far, it returns the cases that were tried in vain,
        `failed` among them. Raises RunStopped if it has passed some, and stays down.
        """
        asked_before, clock = self._asked, asyncio.get_running_loop().time
        async with self._one_at_a_time:
            deadline = clock() + self._wait_s
            for attempt in count():
                if self._last_passed > asked_before:  # one control serves all who were waiting
                    break
                if self._known:
                    await self._ask(self._known[attempt % len(self._known)])
                    if self._last_passed < self._asked:
                        await self._pause(attempt, has_time=clock() < deadline)
                elif (guess := next(self._guesses, None)) is None:
                    return list(dict.fromkeys([failed.id, *self._failed_guesses]))
                elif guess.id != failed.id:
                    await self._ask(guess)
                    if self._last_passed < self._asked:
                        self._failed_guesses.append(guess.id)
                    else:
                        self.add(guess)
        return []

    async def _ask(self, control: Case) -> None:
        self._asked += 1
        if await self._passes(control):
            self._last_passed = self._asked

    async def _pause(self, attempt: int, *, has_time: bool) -> None:
        if not has_time and attempt >= len(self._known):
            raise RunStopped(
                StopReason.RELEASE_UNAVAILABLE,
                f"for {self._wait_s:g} s the baseline has failed cases that it passed earlier in "
                f"this run, such as '{self._known[0].id}', so something that it needs is probably "
                "down; go on with --aigate-resume when that is back",
            )
        await asyncio.sleep(
            min(_FIRST_PAUSE_S * _PAUSE_GROWTH ** min(attempt, 99), _LONGEST_PAUSE_S)
        )

    @cached_property
    def _guesses(self) -> Iterator[Case]:
        """From all over the golden set, beginning with the case that runs last."""
        usable = list(reversed(self._usable.values()))
        size = min(len(usable), _MOST_GUESSES)
        spread = sorted((usable[n * len(usable) // size] for n in range(size)), key=_is_dear)
        return islice(spread * _MOST_GUESSES_OF_ONE_CASE, _MOST_GUESSES)


def _hardest_for_an_apology(cases: Sequence[Case]) -> Sequence[Case]:
    """Even a case that only forbids can show that the baseline no longer crashes."""
    for is_hard in (_demands_an_answer, _expects_a_refusal_or_documents):
        if found := [case for case in cases if any(map(is_hard, case.checks))]:
            return found
    return cases


def _demands_an_answer(check: Check) -> bool:
    return check.evaluator.demands_an_answer(check.expected)


def _expects_a_refusal_or_documents(check: Check) -> bool:
    """Some apologies pass these: they sound like a refusal, or come with what was retrieved."""
    return check.key in ("refusal", "documents") and bool(check.expected.expected)


def _is_dear(case: Case) -> bool:
    return bool(case.turns or case.user) or any(check.judged for check in case.checks)
