"""A recording, and the release that replays one.

The file has one JSON object on each line, holding one trial of one case.
"""

import codecs
import hashlib
import io
import json
import os.path
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError

from pytest_aigate.cases.case import Case
from pytest_aigate.records.check_result import CheckResult
from pytest_aigate.records.conversation import UserResponse
from pytest_aigate.records.reply import Reply, Traced, ending_of, simulator_fault_in
from pytest_aigate.releases.base import Answer
from pytest_aigate.releases.recorded.index import (
    StoredInFile,
    StoredSettings,
    input_hash,
    kept_checks,
)
from pytest_aigate.replies.reading import ReplyHooks, read_reply
from pytest_aigate.replies.values import UnreadableReply, as_object
from pytest_aigate.util.errors import CallError, ConfigError
from pytest_aigate.util.files import numbered_lines, read_text, write_whole
from pytest_aigate.util.models import NonNegative, Record
from pytest_aigate.util.text import as_text, counted, encodable, quoted
from pytest_aigate.util.validation import flaws

FORMAT = 1
_DECODER = json.JSONDecoder(parse_constant=lambda name: None if name == "NaN" else float(name))
"""A data frame exports an empty cell as NaN, which under `error` must not read as a crash."""


def _known_format(number: int) -> int:
    if number != FORMAT:
        raise ValueError("this recording format is not known; upgrade pytest-aigate")
    return number


def _id(value: object) -> object:
    """A data frame exports the id 7 as a number, even as 7.0."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return str(value) if type(value) in (int, float) else value


def _in_utc(when: datetime) -> datetime:
    try:
        return when.astimezone(UTC) if when.tzinfo else when.replace(tzinfo=UTC)
    except OverflowError:
        raise ValueError("write a time such as 2026-01-05T12:30:00Z") from None


class RecordingRow(Record):
    """The keys of a row that are not its reply."""

    format: Annotated[int, AfterValidator(_known_format)] = FORMAT
    case_id: Annotated[str, BeforeValidator(_id)]
    input_hash: str | None = None
    recorded_at: Annotated[datetime, AfterValidator(_in_utc)] | None = None
    release_hash: str | None = None
    """The fingerprint of the release that answered."""
    deterministic: bool = False
    turns: list[Any] | None = None
    """A conversation's replies."""
    reply: Any = None
    """The reply, if it is not written beside `case_id`."""
    error: Any = None
    first_attempt_failed: bool = Field(default=False, alias="erred")
    timeout_ms: NonNegative | None = None
    checks: list[CheckResult] | None = None
    """The results of the checks, from before the reply was masked."""
    expect_hash: str | None = None
    """A hash of the `expect` that `checks` are the results of."""


_NOT_OF_THE_REPLY = frozenset({*RecordingRow.model_fields, "erred", "input"})


def parse_row(line: bytes) -> tuple[RecordingRow, dict[str, Any]]:
    """The row, and all its keys as written. Raises ValueError."""
    try:
        fields = _DECODER.decode(line.decode())
    except UnicodeDecodeError:
        raise ValueError("not UTF-8; save the file as UTF-8") from None
    except (ValueError, RecursionError) as error:
        cause = error.msg if isinstance(error, json.JSONDecodeError) else "too large to read"
        raise ValueError(f"not JSON ({cause}); write one whole object on each line") from None
    if not isinstance(fields, dict):
        raise ValueError("not a JSON object; write one on each line, with no list around them")
    for key in ("case_id", "output"):
        if key not in fields and (near := [k for k in fields if k.strip().lower() == key]):
            raise ValueError(f"{quoted(near[0])} should be written {quoted(key)}")
    try:
        return RecordingRow.model_validate(fields), fields
    except ValidationError as error:
        raise ValueError(encodable("; ".join(map(str, flaws(error, fields))))) from None


def is_for(case: Case, row: RecordingRow, fields: dict[str, Any]) -> bool:
    """Whether the row answers the case's input as it is now, as far as the row tells."""
    if row.input_hash is not None:
        return row.input_hash == input_hash(case)
    asked = fields.get("input")
    return asked is None or case.input in (asked, as_text(asked))


def answer_in(
    case: Case, row: RecordingRow, fields: dict[str, Any], hooks: ReplyHooks = ()
) -> Answer:
    """Raises ValueError."""
    error = encodable(as_text(row.error)) if row.error else None
    values: list[Any]
    if row.turns is not None:
        values = row.turns
    elif error and not (row.release_hash and "output" in fields):
        values = []
    elif row.reply is not None:
        values = [row.reply]
    else:
        own = {key: value for key, value in fields.items() if key not in _NOT_OF_THE_REPLY}
        if all(value is None for value in own.values()):
            raise ValueError('the row has no reply; add "output", or "error" if the call failed')
        values = [own]
    replies = []
    questions = [{"role": "user", "content": turn.input} for turn in case.turns]
    for turn, value in enumerate(values):
        asked = questions[case.conversation_start(turn) : turn + 1] if case.turns else case.input
        try:
            # What `aigate record` wrote has been through the hooks already.
            replies.append(_reply(value, asked, () if row.release_hash else hooks))
        except CallError as lost:
            require_every_turn(case, len(values), failed=True)
            replies.append(lost.partial_reply)
            error = error or str(lost)
            break
    if case.user:
        _require_the_users_part(replies, failed=bool(error))
    return Answer(
        replies,
        error=error,
        first_attempt_failed=row.first_attempt_failed or bool(error),
        timeout_ms=row.timeout_ms,
        stored_checks=row.checks,
    )


def _reply(value: Any, asked: object = None, hooks: ReplyHooks = ()) -> Reply:
    """A recording may also hold what a live release cannot claim: its status and earlier turns.

    Raises ValueError, or a CallError with the `partial_reply` of an answer that was lost.
    """
    try:
        reply = read_reply(value, asked, hooks)
    except (CallError, UnreadableReply) as error:
        if isinstance(error, CallError) and error.partial_reply:
            raise
        raise ValueError(str(error)) from None
    given = as_object(value)
    if isinstance(earlier := given.get("earlier_outputs"), list):
        reply.earlier_outputs = [encodable(as_text(each)) for each in earlier]
    if isinstance(inline := given.get("inline_reasoning"), str):
        reply.inline_reasoning = encodable(inline)
    if "output" not in given:
        return reply
    for key in ("status", "model_turns"):
        if type(given.get(key)) is int:
            if not 0 <= given[key] < 2**31:
                raise ValueError(f"{key}: the number is out of range")
            setattr(reply, key, given[key])
    if isinstance(given.get("traced"), dict):
        try:
            reply.traced = Traced.model_validate(given["traced"])
        except ValidationError:
            raise ValueError("traced: it is not as `aigate record` wrote it; remove it") from None
    if given.get("simulated_user") is not None:
        try:
            reply.simulated_user = UserResponse.model_validate(given["simulated_user"])
        except ValidationError:
            raise ValueError("simulated_user: it is not as `aigate record` wrote it") from None
    return reply


def _require_the_users_part(replies: Sequence[Reply], *, failed: bool) -> None:
    goes_on = all(each.simulated_user and not each.simulated_user.ending for each in replies[:-1])
    if not goes_on or simulator_fault_in(replies) or not (failed or ending_of(replies)):
        raise ValueError(
            "the case has a simulated user, but the row lacks that user's part of the "
            "conversation; make the row with `aigate record`"
        )


def require_every_turn(case: Case, given: int, *, failed: bool) -> None:
    if case.user:  # each of its conversations has a length of its own
        return
    turns = len(case.turns) or 1
    if given > turns or (given < turns and not failed):
        raise ValueError(
            f"case '{case.id}' has {counted(turns, 'turn')}, but the row answers {given}; "
            'list a reply for each under "turns"'
        )


def recording_line(case: Case, replies: Sequence[object], **keys: Any) -> bytes:
    """One trial of `case`, as a whole line. Raises ValueError if it could not be read back.

    `replies` has one for each turn, already masked, in any shape that a release may return. `keys`
    are fields of `RecordingRow`, such as `recorded_at`.
    """
    row = RecordingRow(case_id=case.id, input_hash=input_hash(case), **keys)
    require_every_turn(case, len(replies), failed=bool(row.error))
    fields = {"format": FORMAT} | row.model_dump(mode="json", exclude_defaults=True)
    written = [
        {"output": reply.output} | reply.model_dump(mode="json", exclude_defaults=True)
        for reply in (each if isinstance(each, Reply) else _reply(each) for each in replies)
    ]
    fields |= {"turns": written} if case.turns or case.user else next(iter(written), {})
    return f"{quoted(fields)}\n".encode()


def add_to_recording(path: Path, lines: Mapping[str, bytes]) -> int:
    """Add the lines, given by case id, of cases that the recording lacks. Returns how many."""
    try:
        old = list(numbered_lines(path.read_bytes().splitlines())) if path.exists() else []
        new = dict(lines)
        for number, _, line in old:
            try:
                new.pop(parse_row(line)[0].case_id, None)
            except ValueError as error:
                raise ConfigError(f"{path}:{number}: not a recording: {error}") from None
        if new:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path, [*(line + b"\n" for *_, line in old), *new.values()])
    except OSError as error:
        raise ConfigError(f"{path} cannot be written: {error.strerror}") from None
    return len(new)


_MOST_PROBLEMS = 10


class RecordedSettings(StoredSettings):
    path: Path
    """Rows of case_id plus a reply. Several rows with one id are that case's trials, in order."""


class RecordedRelease(StoredInFile[RecordedSettings]):
    kind = "recorded"
    settings_model = RecordedSettings
    short_form = "recorded:FILE.jsonl"
    short_form_key = "path"

    def path(self) -> Path:
        """The path is relative to gate.toml, or, if no file is there, to the current folder."""
        beside, typed = self.root / self.settings.path, self.settings.path
        elsewhere = not os.path.exists(beside) and os.path.exists(typed)
        return Path(os.path.realpath(typed if elsewhere else beside))

    def manifest(self) -> dict[str, str]:
        return {"content_hash": self._hash}

    def _index(self, cases: dict[str, Case]) -> None:
        before_number = ": item " if self._spell_a_list_as_lines() else ":"
        problems, content, deterministic = [], hashlib.sha256(), set()
        for number, offset, line in numbered_lines(self._file):
            content.update(line)
            try:
                row, fields = parse_row(line)
                deterministic.add(row.deterministic)
                if (case := cases.get(row.case_id)) and is_for(case, row, fields):
                    self._add(case, row, answer_in(case, row, fields, self.reply_hooks), offset)
            except ValueError as error:
                problems.append(f"{self.settings.path}{before_number}{number}: {error}")
                if len(problems) == _MOST_PROBLEMS:
                    break
        if problems:
            raise ConfigError(*problems)
        if not deterministic:
            raise ConfigError(f"{self.settings.path} holds no rows; `aigate record` writes them")
        if all(deterministic):
            self._inherit_determinism()
        self._hash = content.hexdigest()[:16]

    def _spell_a_list_as_lines(self) -> bool:
        """If the file is one JSON list, read it as a line for each row. Returns whether it is."""
        is_a_list = self._file.read(1024).removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"[")
        self._file.seek(0)
        if not is_a_list:
            return False
        try:
            rows = json.loads(read_text(self.path()))
        except (ValueError, RecursionError) as error:
            line, cause = getattr(error, "lineno", 1), getattr(error, "msg", "too large to read")
            raise ConfigError(
                f"{self.settings.path}:{line}: not JSON ({cause}); "
                "write one list of rows, or one row on each line"
            ) from None
        self._file.close()
        self._file = io.BytesIO("\n".join(map(json.dumps, rows)).encode())
        return True

    def _add(self, case: Case, row: RecordingRow, answer: Answer, offset: int) -> None:
        require_every_turn(case, len(answer.replies), failed=bool(answer.error))
        self._found(case, offset, failed=answer.error is not None)
        if row.recorded_at:
            self._stored_at = min(self._stored_at or row.recorded_at, row.recorded_at)

    def _answer_on(self, line: bytes, case: Case, position: int) -> Answer:
        row, fields = parse_row(line)
        if row.case_id != case.id:
            raise LookupError(case.id)
        answer = answer_in(case, row, fields, self.reply_hooks)
        if row.checks is None:
            return answer
        return replace(answer, stored_checks=kept_checks(case, row.checks, row.expect_hash))
