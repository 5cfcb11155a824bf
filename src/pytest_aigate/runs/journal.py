"""The journal: one JSON record on each line, only ever appended to."""

from __future__ import annotations

import json
import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import BinaryIO, TypeVar

from pydantic import TypeAdapter, ValidationError

from pytest_aigate.errors import ConfigError
from pytest_aigate.files import self_ignoring_folder
from pytest_aigate.gate.records import JOURNAL_FORMAT, Entry, RunStart
from pytest_aigate.models import Record
from pytest_aigate.privacy import Privacy
from pytest_aigate.releases.base import SIDES
from pytest_aigate.running.results import CaseResult

STATE_FOLDER = ".aigate"
SUFFIX = ".jsonl"

R = TypeVar("R", bound=Record)


def runs_folder(root: Path) -> Path:
    return root / STATE_FOLDER / "runs"


def journal_path(root: Path, run_id: str) -> Path:
    return runs_folder(root) / f"{run_id}{SUFFIX}"


def new_run_id(now: datetime) -> str:
    """Ids sort by time."""
    return f"{now:%Y%m%d-%H%M%S}-{now.microsecond // 1000:03}{secrets.token_hex(3)}"


@cache
def _entries() -> TypeAdapter[Entry]:
    return TypeAdapter(Entry)


def parse_entry(line: str | bytes) -> Entry:
    return _entries().validate_json(line)


def serialise(entry: Record, privacy: Privacy) -> str:
    """The entry as a journal line, with its secrets masked."""
    line = as_line(entry)
    return as_line(flag_masked(entry, privacy.masked(entry))) if privacy.may_change(line) else line


def flag_masked(entry: Record, filtered: R) -> R:
    """`filtered`, with a mark on each run whose replies the privacy filter changed."""
    if isinstance(entry, CaseResult) and isinstance(filtered, CaseResult) and filtered is not entry:
        for side in SIDES:
            for was, now in zip(entry.runs(side), filtered.runs(side), strict=True):
                now.masked |= was.replies != now.replies
    return filtered


def as_line(entry: Record) -> str:
    """For an entry that the privacy filter has passed."""
    if isinstance(entry, RunStart):  # its defaults may change in a later release
        return entry.model_dump_json()
    fields = entry.model_dump_json(exclude_defaults=True)
    return f'{{"type":"{vars(entry)["type"]}",{fields[1:]}'


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file to write piece by piece, which takes the place of `path` only once it is whole."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with draft.open("wb") as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


class JournalWriter:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = open(path, "a+b", buffering=0, opener=_private)  # noqa: SIM115
        if not _claim(self._file.fileno()):
            self._file.close()
            raise ConfigError(f"run {path.stem} is still going; wait for it, or stop it first")
        if self._file.seek(0, os.SEEK_END):
            self._file.seek(-1, os.SEEK_END)
            if self._file.read(1) != b"\n":  # a torn line must not take the next one with it
                self._file.write(b"\n")

    @classmethod
    def for_run(cls, root: Path, run_id: str) -> JournalWriter:
        self_ignoring_folder(root / STATE_FOLDER)
        runs_folder(root).mkdir(exist_ok=True)
        return cls(journal_path(root, run_id))

    def append(self, line: str) -> None:
        """Unbuffered, so that a killed process loses at most the line that it was writing."""
        rest = memoryview(line.encode() + b"\n")
        while rest:
            rest = rest[self._file.write(rest) :]

    def close(self) -> None:
        self._file.close()


def _claim(descriptor: int) -> bool:
    """One writer at a time. The lock ends with its process, however that ends."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:  # some network file systems cannot lock at all
            return not isinstance(error, BlockingIOError)
    return True


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def read_journal(path: Path) -> tuple[RunStart, Iterator[Entry]]:
    """The first record, and the rest one at a time. A torn line is passed over."""
    entries = _read(path)
    start = next(entries, None)
    if not isinstance(start, RunStart):
        raise ConfigError(f"{path}: not a journal; its first line should start a run")
    return start, entries


def _read(path: Path) -> Iterator[Entry]:
    try:
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if number == 1:
                    _require_known_format(path, line)
                try:
                    yield parse_entry(line)
                except ValidationError as error:
                    first = error.errors()[0]
                    if first["type"] != "json_invalid":
                        where = ".".join(map(str, first["loc"]))
                        raise ConfigError(
                            f"{path}:{number}: damaged: {where}: {first['msg']}"
                        ) from None
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None


def _require_known_format(path: Path, line: bytes) -> None:
    try:
        found = json.loads(line)["format"]
    except (ValueError, LookupError, TypeError, RecursionError):
        return
    if found != JOURNAL_FORMAT:
        raise ConfigError(f"{path}: journal format {found} is not known; upgrade pytest-aigate")
