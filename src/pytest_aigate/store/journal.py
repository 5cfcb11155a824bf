"""The journal: one JSON record on each line, only ever appended to."""

from __future__ import annotations

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

from pytest_aigate.privacy.filter import Privacy
from pytest_aigate.records.journal_entries import (
    JOURNAL_FORMAT,
    READABLE_JOURNAL_FORMATS,
    Entry,
    RunEnd,
    RunStart,
)
from pytest_aigate.records.metrics import CORE_METRICS
from pytest_aigate.records.results import CaseResult
from pytest_aigate.records.sides import SIDES
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.files import STATE_FOLDER, blaming, claim, make_state_folder
from pytest_aigate.util.models import Record
from pytest_aigate.util.text import clip
from pytest_aigate.util.validation import dotted

SUFFIX = ".jsonl"
HEAD_BYTES = 1024
OWNER_ONLY = 0o600
_MOST_SHARDS = 999_999
_CASE_LINE = re.compile(rb'\{"type": ?"case", ?"id": ?("(?:[^"\\]|\\.)*+")')
_REPORT_LINE = re.compile(rb'\{"type": ?"report"')

R = TypeVar("R", bound=Record)


def runs_folder(root: Path) -> Path:
    return root / STATE_FOLDER / "runs"


def make_runs_folder(root: Path) -> None:
    make_state_folder(root)
    runs_folder(root).mkdir(exist_ok=True)


def journal_path(root: Path, run_id: str) -> Path:
    return runs_folder(root) / f"{run_id}{SUFFIX}"


def new_run_id(now: datetime, suffix: str | None = None) -> str:
    """An id that starts with the time, so that ids sort in the order in which runs began."""
    return f"{now:%Y%m%d-%H%M%S}-{now.microsecond // 1000:03}{suffix or secrets.token_hex(3)}"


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
    """Return `filtered`, with `masked` set on each trial whose replies the filter changed."""
    if isinstance(entry, CaseResult) and isinstance(filtered, CaseResult) and filtered is not entry:
        for side in SIDES:
            for was, now in zip(entry.trials(side), filtered.trials(side), strict=True):
                now.masked |= was.replies != now.replies
    return filtered


def as_line(entry: Record) -> str:
    """The entry as one line of JSON. It must have been through the privacy filter already."""
    if isinstance(entry, RunStart):  # written in full, since defaults may change
        return entry.model_dump_json()
    fields = entry.model_dump_json(exclude_defaults=True)
    return f'{{"type":"{vars(entry)["type"]}",{fields[1:]}'


def as_bytes(entry: Record) -> bytes:
    return f"{as_line(entry)}\n".encode()


class JournalWriter:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = open(path, "a+b", buffering=0, opener=_private)  # noqa: SIM115
        try:
            if not claim(self._file):
                raise ConfigError(f"run {path.stem} is still going; wait for it, or stop it first")
            if self._file.seek(0, os.SEEK_END):
                self._file.seek(-1, os.SEEK_END)
                if self._file.read(1) != b"\n":  # end a half-written line, or the next is lost too
                    self._file.write(b"\n")
        except BaseException:
            self._file.close()
            raise

    def append(self, line: str) -> None:
        self.write(line.encode() + b"\n")

    def write(self, content: bytes) -> None:
        """Unbuffered, so that a killed process loses at most the line that it was writing."""
        rest = memoryview(content)
        while rest:
            rest = rest[self._file.write(rest) :]

    def close(self) -> None:
        self._file.close()


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, OWNER_ONLY)


def read_journal(path: Path) -> tuple[RunStart, Iterator[Entry]]:
    """The first record, and the rest one at a time. A half-written line is skipped."""
    start, lines = open_journal(path)
    return start, (entry for line in lines if (entry := line.entry()))


def open_journal(path: Path) -> tuple[RunStart, Iterator[JournalLine]]:
    """The first record, and the other lines unparsed, for a reader that needs only some of them."""
    lines = journal_lines(path)
    start = next((entry for line in lines if (entry := line.entry())), None)
    if start is None:
        raise EmptyJournal(f"{path}: not a journal; it holds no whole record")
    if not isinstance(start, RunStart):
        raise ConfigError(f"{path}: not a journal; its first line should start a run")
    return start, lines


class EmptyJournal(ConfigError):
    """The run was killed, or the disk was full, before its first record was written."""


class JournalLine(NamedTuple):
    path: Path
    number: int
    offset: int
    content: bytes

    @property
    def case_id(self) -> str | None:
        """The id of the case on this line, if there is one. The rest of the line is not parsed."""
        if found := _CASE_LINE.match(self.content):
            with suppress(ValueError):
                return str(from_json(found[1]))
        return None

    @property
    def holds_a_report(self) -> bool:
        return _REPORT_LINE.match(self.content) is not None

    def entry(self) -> Entry | None:
        """The record on this line, or None if the line was only half written.

        A stored report is None too. It is large, and `read_run` is the way to it.
        """
        if self.holds_a_report:
            return None
        try:
            entry = parse_entry(self.content)
        except ValidationError as error:
            first = error.errors(include_input=False)[0]
            if first["type"] == "json_invalid":
                return None
            if self.number == 1:
                self._require_format(peek(self.content).get("format", JOURNAL_FORMAT))
            raise self.damaged(f"{dotted(first['loc'])}: {first['msg']}") from None
        if isinstance(entry, RunStart):
            self._require_format(entry.format)
        if problem := _contradiction(entry):
            raise self.damaged(problem)
        return entry

    def damaged(self, problem: str) -> ConfigError:
        problem = clip(problem.removeprefix(": "), 200)
        return ConfigError(f"{self.path}:{self.number}: not a journal record ({problem})")

    def _require_format(self, found: object) -> None:
        if found not in READABLE_JOURNAL_FORMATS:
            fix = "upgrade pytest-aigate"
            raise ConfigError(f"{self.path}: journal format {found} is not known; {fix}")


def peek(line: bytes) -> dict[str, Any]:
    """The first few keys of a record."""
    with suppress(ValueError):
        head = from_json(line[:HEAD_BYTES], allow_partial=True)
        return head if isinstance(head, dict) else {}
    return {}


def _contradiction(entry: Entry) -> str | None:
    """What is impossible about a record, if anything. No run writes such a one."""
    match entry:
        case RunStart(shard=(index, count)) if not 1 <= index <= count <= _MOST_SHARDS:
            return f"there is no shard {index}/{count}"
        case RunStart(started_at=when) | RunEnd(at=when) if when.tzinfo is None:
            return "its time has no zone"
        case RunStart() if entry.setup.losses_to_confirm < 1:
            return "setup.to_break is under 1"
        case RunStart():
            used = set().union(*{case.metrics for case in entry.cases})
            if unknown := used - CORE_METRICS.keys() - {each.name for each in entry.metrics}:
                return f"the metric '{min(unknown)}' is not defined"
        case CaseResult(missing=None) if next(entry.trials("candidate", "screening"), None) is None:
            return "a finished case has no trial"
    return None


def journal_lines(path: Path) -> Iterator[JournalLine]:
    offset = 0
    with blaming(path), path.open("rb") as file:
        for number, content in enumerate(file, 1):
            yield JournalLine(path, number, offset, content)
            offset += len(content)
