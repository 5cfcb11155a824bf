"""A release that is a JSONL file of earlier replies."""

from __future__ import annotations

import codecs
import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from pytest_aigate.errors import ApplicationError, ConfigError
from pytest_aigate.evaluators.result import CheckResult
from pytest_aigate.golden.case import Case
from pytest_aigate.models import NonNegative, Record
from pytest_aigate.releases.base import Answer, ReleaseSettings, StoredRelease
from pytest_aigate.releases.reading import read_reply
from pytest_aigate.releases.reply import AsText, Reply
from pytest_aigate.text import as_text, digest, encodable
from pytest_aigate.validation import dotted, flaws

FORMAT = 1
_MOST_PROBLEMS = 10


class RecordedSettings(ReleaseSettings):
    path: Path
    """Rows of case_id plus a reply. Several rows with one id are its successive runs."""


class Row(Record):
    """The keys of a row that are not its reply."""

    format: int = Field(default=FORMAT, le=FORMAT)
    case_id: AsText
    input_hash: str | None = None
    recorded_at: datetime | None = None
    turns: list[Any] | None = None
    """A conversation's replies."""
    reply: Any = None
    """The reply, if it is not written beside `case_id`."""
    status: Any = None
    error: Any = None
    erred: bool = False
    timeout_ms: NonNegative | None = None
    checks: list[CheckResult] | None = None


def input_hash(case: Case) -> str:
    return digest([case.input, case.context])


def expect_hash(case: Case) -> str:
    return digest([expect.content() for expect in case.expects])


class RecordedRelease(StoredRelease[RecordedSettings]):
    kind = "recorded"
    settings_model = RecordedSettings
    short_form = "recorded:FILE.jsonl"

    @classmethod
    def parse_short_form(cls, text: str) -> dict[str, Any] | None:
        return {"path": text.removeprefix("recorded:")} if text.startswith("recorded:") else None

    def identity(self) -> dict[str, Any]:
        return {"path": str(self._path)}

    @property
    def _path(self) -> Path:
        """Beside gate.toml, like every path; a short form may also be typed from elsewhere."""
        beside = self.root / self.settings.path
        return (beside if beside.exists() else self.settings.path).resolve()

    def manifest(self) -> dict[str, str]:
        return {"content_hash": self._hash}

    def open(self, cases: Sequence[Case]) -> None:
        # Only offsets are kept, so a recording may be larger than memory.
        self._offsets: defaultdict[str, list[int]] = defaultdict(list)
        self._oldest: datetime | None = None
        try:
            self._file = self._path.open("rb")
        except OSError as error:
            fix = f"give a path relative to {self.root}"
            raise ConfigError(f"{self.settings.path}: {error.strerror}; {fix}") from None
        if problems := self._index({case.id: case for case in cases}):
            self._file.close()
            raise ConfigError(*problems)

    def _index(self, cases: dict[str, Case]) -> list[str]:
        problems, offset, content = [], 0, hashlib.sha256()
        for number, line in enumerate(self._file, 1):
            try:
                if line.removeprefix(codecs.BOM_UTF8).strip():
                    self._add(line, offset, cases)
            except (ValueError, ApplicationError) as error:
                problems.append(f"{self.settings.path}:{number}: {error}")
                if len(problems) == _MOST_PROBLEMS:
                    break
            offset += len(line)
            content.update(line.strip())
        self._hash = content.hexdigest()[:16]
        return problems

    def _add(self, line: bytes, offset: int, cases: dict[str, Case]) -> None:
        row, fields = _parse(line)
        answer = _answer(row, fields)
        case = cases.get(row.case_id)
        if case is None or not _is_for(case, row, fields):
            return
        turns = len(case.turns) or 1
        if len(answer.replies) > turns or (len(answer.replies) < turns and not answer.error):
            raise ValueError(f"case '{case.id}' needs {turns} replies; list them under \"turns\"")
        self._offsets[case.id].append(offset)
        if row.recorded_at:
            when = row.recorded_at.astimezone(UTC)
            self._oldest = min(self._oldest or when, when)

    def stored_runs(self, case: Case) -> int:
        return len(self._offsets.get(case.id, ()))

    def stored_at(self) -> datetime | None:
        return self._oldest

    def replay(self, case: Case, index: int) -> Answer:
        self._file.seek(self._offsets[case.id][index])
        return _answer(*_parse(self._file.readline()))

    async def close(self) -> None:
        self._file.close()


def _is_for(case: Case, row: Row, fields: dict[str, Any]) -> bool:
    """A reply to another input says nothing about this case."""
    if row.input_hash is not None:
        return row.input_hash == input_hash(case)
    return bool(fields.get("input", case.input) == case.input)


def _parse(line: bytes) -> tuple[Row, dict[str, Any]]:
    try:
        fields = json.loads(line.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise ValueError("not UTF-8; save the file as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"not JSON ({error}); write one object on each line") from None
    try:
        return Row.model_validate(fields), fields
    except ValidationError as error:
        problems = (
            f"{dotted(f.path)}: {f.message}".removeprefix(": ") for f in flaws(error, fields)
        )
        raise ValueError("; ".join(problems)) from None


def _answer(row: Row, fields: dict[str, Any]) -> Answer:
    error = encodable(as_text(row.error)) if row.error else None
    if row.turns is not None:
        replies = [_reply(each) for each in row.turns]
    elif error:
        replies = []
    elif row.reply is not None:
        replies = [_reply(row.reply)]
    else:
        own = {k: v for k, v in fields.items() if k not in Row.model_fields and k != "input"}
        if not own:
            raise ValueError('the row has no reply; add "output"')
        replies = [_reply(own | {"status": row.status} if "status" in fields else own)]
    return Answer(replies, error, row.erred or bool(error), row.timeout_ms, row.checks)


def _reply(value: Any) -> Reply:
    """A recording may also hold what a live release cannot claim: its status and turn count."""
    reply = read_reply(value)
    for key in ("status", "model_turns"):
        if isinstance(value, dict) and "output" in value and type(value.get(key)) is int:
            setattr(reply, key, value[key])
    return reply
