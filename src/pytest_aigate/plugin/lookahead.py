"""Decides which coming cases may be started while the current one is waited for.

A case started early runs under the current case's fixtures. That is only right when both have
the same fixtures and none of them is set up anew in between; otherwise a case could pass against
the wrong release or the wrong environment.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import takewhile
from typing import Any

import pytest

from pytest_aigate.plugin.collection import CaseItem
from pytest_aigate.plugin.fixtures import OWN_FIXTURES

CASES_PER_SLOT = 8
_PER_TEST_HOOKS = ("pytest_runtest_protocol", "pytest_runtest_setup", "pytest_runtest_call")
_MAY_NOT_RUN = {"skip", "skipif", "xfail"}


class LookAhead:
    def __init__(
        self, items: Sequence[pytest.Item], lanes: int, depth: int, allowed: Collection[str]
    ) -> None:
        self._items = [item for item in items if isinstance(item, CaseItem)]
        self._positions = {id(item): position for position, item in enumerate(self._items)}
        self._lanes, self._depth, self._allowed = lanes, depth, allowed
        self._frontier: dict[int, int] = {}
        self._settings: dict[int, tuple[tuple[int, ...], str | None]] = {}

    def lane_of(self, item: CaseItem) -> int:
        return self._positions[id(item)] % self._lanes

    def rest_of_lane(self, item: CaseItem) -> list[CaseItem]:
        return self._items[self._positions[id(item)] :: self._lanes]

    def upcoming(self, item: CaseItem) -> Iterator[CaseItem]:
        """The cases of this item's lane that may start now and have not been offered before."""
        fixtures, obstacle = self._setting(item)
        if obstacle:
            return
        position, lane = self._positions[id(item)], self.lane_of(item)
        first = max(self._frontier.get(lane, -1), position) + self._lanes
        end = min(position + self._depth * self._lanes + 1, len(self._items))
        coming = range(first, end, self._lanes)
        for index in takewhile(lambda i: self._setting(self._items[i]) == (fixtures, None), coming):
            self._frontier[lane] = index
            if not any(mark.name in _MAY_NOT_RUN for mark in self._items[index].iter_markers()):
                yield self._items[index]

    def obstacle(self, item: CaseItem) -> str | None:
        """The fixture or hook that makes this case run alone."""
        return self._setting(item)[1]

    def _setting(self, item: CaseItem) -> tuple[tuple[int, ...], str | None]:
        if id(item.parent) not in self._settings:  # a file's items share their fixtures
            definitions = [
                each for chain in item._fixtureinfo.name2fixturedefs.values() for each in chain
            ]
            names = (each.argname for each in definitions if self._is_obstacle(each))
            obstacle = next(names, None) or next(self._conftest_hooks(item), None)
            self._settings[id(item.parent)] = tuple(map(id, definitions)), obstacle
        return self._settings[id(item.parent)]

    def _is_obstacle(self, definition: Any) -> bool:
        name = definition.argname
        if definition.scope == "session" or name == "aigate_result":
            return False
        return name in OWN_FIXTURES or name not in self._allowed

    def _conftest_hooks(self, item: CaseItem) -> Iterator[str]:
        for name in _PER_TEST_HOOKS:
            plugins = (each.plugin_name for each in getattr(item.ihook, name).get_hookimpls())
            if name not in self._allowed and any(each.endswith("conftest.py") for each in plugins):
                yield name
