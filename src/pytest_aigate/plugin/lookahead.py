"""Decides which coming cases may be started while the current one is waited for.

A case started early runs under the current case's fixtures. That is only right when both have
the same fixtures and none of them is set up anew in between; otherwise a case could pass against
the wrong release or the wrong environment.
"""

import inspect
from collections.abc import Collection, Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

import pytest

from pytest_aigate.plugin import internals
from pytest_aigate.plugin.collection import CaseItem

CASES_PER_SLOT = 8
_BATCHES = 16
_PER_TEST_HOOKS = [f"pytest_runtest_{name}" for name in ("protocol", "setup", "call", "teardown")]
_RELEASE_FIXTURES = ("aigate_baseline", "aigate_candidate")
_MAY_NOT_RUN = {"skip", "skipif", "xfail"}


class LookAhead:
    def __init__(
        self, items: Sequence[pytest.Item], lanes: int, depth: int, allowed: Collection[str]
    ) -> None:
        self._items = [item for item in items if isinstance(item, CaseItem)]
        self._positions = {id(item): position for position, item in enumerate(self._items)}
        self._lanes, self._depth, self._allowed = lanes, depth, allowed
        self._frontier: dict[int, int] = {}
        self._settings: dict[object, tuple[tuple[int, ...], str | None]] = {}

    def deepen(self, depth: int) -> None:
        self._depth = max(self._depth, depth)

    def lane_of(self, item: CaseItem) -> int:
        return self._positions[id(item)] % self._lanes

    def rest_of_lane(self, item: CaseItem) -> list[CaseItem]:
        return self._items[self._positions[id(item)] :: self._lanes]

    def sharing_releases(self, item: CaseItem) -> list[CaseItem]:
        """The session's cases that are sure to get the same releases as this one."""

        def definitions(each: CaseItem) -> list[Any]:
            known = internals.fixture_info(each).name2fixturedefs
            return [known[name][-1] for name in _RELEASE_FIXTURES]

        own = definitions(item)
        if any(each.scope != "session" for each in own):
            return [item]
        return [each for each in self._items if each.case.active and definitions(each) == own]

    def upcoming(self, item: CaseItem) -> Iterator[CaseItem]:
        """The cases of this item's lane that may start now and have not been offered before."""
        fixtures, obstacle = self._setting(item)
        if obstacle:
            return
        position, lane = self._positions[id(item)], self.lane_of(item)
        first = max(self._frontier.get(lane, -1), position) + self._lanes
        end = min(position + self._depth * self._lanes + 1, len(self._items))
        coming = range(first, end, self._lanes)
        if len(coming) < self._depth // _BATCHES and end < len(self._items):
            return  # waking the engine for each single case would cost more than the case
        for index in takewhile(lambda i: self._setting(self._items[i]) == (fixtures, None), coming):
            self._frontier[lane] = index
            if not any(mark.name in _MAY_NOT_RUN for mark in self._items[index].iter_markers()):
                yield self._items[index]

    def obstacle(self, item: CaseItem) -> str | None:
        """The fixture or hook that makes this case run alone."""
        return self._setting(item)[1]

    def _setting(self, item: CaseItem) -> tuple[tuple[int, ...], str | None]:
        """The definitions of a case's fixtures, and what makes it run alone."""
        known = internals.fixture_info(item).name2fixturedefs
        key = (id(item.parent), *item.fixturenames)  # a hook can add names to an item
        if key not in self._settings:
            names = (name for name in item.fixturenames if self._is_obstacle(name, known.get(name)))
            obstacle = next(names, None) or next(self._own_hooks(item), None)
            definitions = tuple(id(each) for chain in known.values() for each in chain)
            self._settings[key] = definitions, obstacle
        return self._settings[key]

    def _is_obstacle(self, name: str, definitions: Sequence[Any] | None) -> bool:
        if name in ("request", "aigate_result"):
            return False
        if definitions and all(each.scope == "session" for each in in_use(name, definitions)):
            return False
        return name in _RELEASE_FIXTURES or name not in self._allowed

    def _own_hooks(self, item: CaseItem) -> Iterator[str]:
        """The project's own per-test hooks. Those of installed plugins only time and capture."""
        for name in _PER_TEST_HOOKS:
            hooks = getattr(item.ihook, name).get_hookimpls()
            if name not in self._allowed and any(is_the_projects(h.function) for h in hooks):
                yield name


def project_fixtures(items: Sequence[CaseItem], harmless: Collection[str]) -> list[str]:
    """The names of the project's own fixtures that these cases use, but for the harmless ones."""
    infos = {id(info): info for info in map(internals.fixture_info, items)}
    names = {
        name
        for info in infos.values()
        for name, definitions in info.name2fixturedefs.items()
        if any(is_the_projects(definition.func) for definition in in_use(name, definitions))
    }
    return sorted(names.difference(harmless))


def in_use(name: str, definitions: Sequence[Any]) -> Iterator[Any]:
    """A fixture that has been overridden runs only if the one that overrides it asks for it."""
    for definition in reversed(definitions):
        yield definition
        if name not in definition.argnames:
            return


def is_the_projects(function: Any) -> bool:
    package = str(getattr(function, "__module__", "")).partition(".")[0]
    folders = Path(inspect.getfile(inspect.unwrap(function))).parts
    is_installed = "site-packages" in folders or "dist-packages" in folders
    return not is_installed and package not in ("_pytest", "pytest_aigate")


def depth_for(config: pytest.Config, slots: int) -> int:
    """How many cases to start early. A session that stops early wastes them, so it gets fewer."""
    if config.getoption("usepdb", False) or config.getoption("trace", False):
        return 0
    return slots // 2 if stops_early(config) else slots * CASES_PER_SLOT


def stops_early(config: pytest.Config) -> bool:
    return any(config.getoption(name, False) for name in ("usepdb", "trace", "maxfail", "stepwise"))
