"""Keeps the garbage collector off the cases and their items, which live to the end anyway."""

from __future__ import annotations

import gc
from collections.abc import Generator, Iterator
from contextlib import contextmanager

import pytest

_ALLOCATIONS_BETWEEN_COLLECTIONS = 20_000


@contextmanager
def paused() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Garbage:
    """Acts only in a session of cases alone: pytest finds some faults of plain tests in garbage."""

    def __init__(self, case_item: type[pytest.Item]) -> None:
        self._case_item = case_item
        self._only_cases = False
        gc.unfreeze()  # what an earlier session in this process left

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self, session: pytest.Session) -> Generator[None, object, object]:
        with paused():
            result = yield
            self._only_cases = all(isinstance(item, self._case_item) for item in session.items)
            self._freeze()
        return result

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        thresholds = gc.get_threshold()
        if self._only_cases and thresholds[0]:
            gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS, *thresholds[1:])
        try:
            return (yield)
        finally:
            gc.set_threshold(*thresholds)
            self._freeze()

    def pytest_unconfigure(self) -> None:
        self._freeze()

    def _freeze(self) -> None:
        if self._only_cases:
            gc.freeze()
