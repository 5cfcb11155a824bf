"""Remembers models' replies: on disk between runs, and in memory while they are on their way."""

import asyncio
import json
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pytest_aigate.calls.resources import Resources
from pytest_aigate.calls.spending import CaseSpend
from pytest_aigate.util.files import STATE_FOLDER, make_state_folder, write_whole

_FORMAT = "v1"


def cache_folder(root: Path) -> Path:
    """One file for each reply, whose modification time is when it was last used."""
    return root / STATE_FOLDER / "cache"


def make_in_the_cache(root: Path, folder: Path) -> None:
    make_state_folder(root)
    cache_folder(root).mkdir(0o700, exist_ok=True)  # reasons quote users' text
    folder.mkdir(parents=True, exist_ok=True)


class Cache:
    """Workers need no lock: a file appears whole, and either of two values for one key will do."""

    def __init__(self, resources: Resources) -> None:
        self._root = resources.settings.root
        self._folder = cache_folder(self._root) / _FORMAT
        self._in_memory: dict[str, asyncio.Future[Any]] = {}

    async def get(
        self,
        key: str,
        spend: CaseSpend,
        fetch: Callable[[], Awaitable[Any]],
        *,
        on_disk: bool,
        check: Callable[[Any], Any],
        storable: Callable[[Any], Any] = lambda value: value,
        counted_as: str = "cache",
    ) -> Any:
        """The value for this key, from memory, from disk or from `fetch`.

        `check` raises ValueError for a damaged entry. `storable` returns None for a value that must
        not be written to disk. An error reaches all who wait for that key, and is not cached.
        """
        value = None
        with suppress(KeyError, ValueError):
            value = check(spend.kept_verdicts[key])
        if value is None and key in self._in_memory:
            value = await asyncio.shield(self._in_memory[key])
        elif value is None and on_disk:
            value = self._read(key, check)
        spend.counts[f"{counted_as}_{'misses' if value is None else 'hits'}"] += 1
        if value is None:
            value = await self._fetch(key, fetch, storable if on_disk else lambda _: None)
        if spend.verdicts is not None and (stored := storable(value)) is not None:
            spend.verdicts[key] = stored
        return value

    async def _fetch(
        self, key: str, fetch: Callable[[], Awaitable[Any]], storable: Callable[[Any], Any]
    ) -> Any:
        pending = self._in_memory[key] = asyncio.ensure_future(fetch())
        try:
            value = await pending
        except BaseException:
            del self._in_memory[key]
            raise
        if (stored := storable(value)) is not None and self._write(key, stored):
            del self._in_memory[key]
        return value

    def is_on_disk(self, key: str) -> bool:
        return self._path(key).exists()

    def forget(self, key: str) -> None:
        self._in_memory.pop(key, None)
        with suppress(OSError):
            self._path(key).unlink()

    def _path(self, key: str) -> Path:
        return self._folder / key[:2] / f"{key[2:]}.json"

    def _read(self, key: str, check: Callable[[Any], Any]) -> Any:
        path = self._path(key)
        try:
            value = check(json.loads(path.read_bytes()))
        except (OSError, ValueError, RecursionError):
            return None
        with suppress(OSError):
            os.utime(path)
        return value

    def _write(self, key: str, value: Any) -> bool:
        """Returns False if the disk is full or read-only. That must not stop this run."""
        path = self._path(key)
        try:
            if not path.parent.is_dir():
                make_in_the_cache(self._root, path.parent)
            write_whole(path, json.dumps(value))
        except OSError:
            return False
        return True
