"""Finds the case whose text turned up in another case's failed reply.

Such a failure does not come back when its case is asked alone, so it would pass for chance.
"""

import asyncio
import re
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import cached_property
from typing import Any

from pytest_aigate.cases.case import Case
from pytest_aigate.checks.rules.json_values import leaves
from pytest_aigate.records.results import Trial
from pytest_aigate.util.words import UNSPACED, words

_LONG_ENOUGH = rf"...|[{UNSPACED}]{{2}}"
_NAME_OR_NUMBER = r"(?<=[\w,:] )[A-Z]\w+|\w*\d\w*"
_MOST_SUPPLIERS = 3
"""A word that more cases supply is common talk."""
_ORDINARY_WORDS_THAT_TELL = 4
_MOST_PLANTED = 5
"""All other cases wait while each of these is asked."""


class Leaks:
    """One for each process."""

    def __init__(self, cases: Sequence[Case]) -> None:
        self._cases = cases
        self._lock, self._idle, self._under_way = asyncio.Lock(), asyncio.Event(), 0

    def source(self, case: Case, failed: Iterable[Trial], others: Iterable[Trial]) -> Case | None:
        """The case that most of the foreign words in the `failed` trials come from.

        One name, number or word of the case's own checks is enough. `others` are the case's other
        trials, whose words are not foreign.
        """
        said = _said(failed)
        foreign = _words(said) - _words(_supplied(case)) - _words(_said(others))
        expected = [expect.content() for expect in case.expects]
        telling = _words(re.findall(_NAME_OR_NUMBER, "\n".join(leaves(said)))) | _words(expected)
        weights = Counter[int]()
        for word in sorted(foreign):
            if len(suppliers := self._suppliers.get(word, ())) <= _MOST_SUPPLIERS:
                weight = _ORDINARY_WORDS_THAT_TELL if word in telling else 1
                weights.update(dict.fromkeys(suppliers, weight))
        for position, weight in weights.most_common(1):
            if weight >= _ORDINARY_WORDS_THAT_TELL:
                return self._cases[position]
        return None

    @cached_property
    def planted(self) -> dict[str, Case]:
        """By the id of a case: the case that supplies what it forbids. One of several conversations
        may do so itself.

        Its author is testing for a leak, so whether the two meet must not be left to chance.
        """
        found: dict[str, Case] = {}
        for case in self._cases:
            lists = (check.expected for check in case.checks if check.key == "not_contains")
            for text in (text for texts in lists for text in texts):
                suppliers = [set(self._suppliers.get(word, ())) for word in _words(text)]
                common = [self._cases[n] for n in sorted(set.intersection(*suppliers or [set()]))]
                if any(other.id == case.id for other in common):
                    common = [case] if case.restarts else []
                if 0 < len(common) <= _MOST_SUPPLIERS:
                    found.setdefault(case.id, common[0])
            if len(found) == _MOST_PLANTED:
                break
        return found

    @cached_property
    def _suppliers(self) -> dict[str, list[int]]:
        positions = defaultdict(list)
        for position, case in enumerate(self._cases):
            for word in _words(_supplied(case)):
                positions[word].append(position)
        return positions

    def among_others(self) -> AbstractAsyncContextManager[None]:
        """Surrounds every ordinary trial, so that none comes between two cases that are `alone`."""
        return self

    async def __aenter__(self) -> None:
        if self._lock.locked():
            async with self._lock:
                pass
        self._under_way += 1

    async def __aexit__(self, *_: object) -> None:
        self._under_way -= 1
        if not self._under_way:
            self._idle.set()

    @asynccontextmanager
    async def alone(self) -> AsyncIterator[None]:
        async with self._lock:
            while self._under_way:
                self._idle.clear()
                await self._idle.wait()
            yield


def _supplied(case: Case) -> list[Any]:
    return [case.input, case.context, case.user.content() if case.user else None]


def _said(trials: Iterable[Trial]) -> list[Any]:
    return [
        [reply.output, reply.structured_output, [call.arguments for call in reply.tool_calls or ()]]
        for trial in trials
        for reply in trial.replies
    ]


def _words(value: object) -> set[str]:
    return {word for word in words("\n".join(leaves(value))) if re.match(_LONG_ENOUGH, word)}
