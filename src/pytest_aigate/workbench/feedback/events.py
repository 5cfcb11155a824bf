"""Reads production events and traffic logs. Every command that takes a log reads it here."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field, JsonValue, ValidationError, field_validator
from pydantic_core import from_json

from pytest_aigate.cases.case import Input, Tags
from pytest_aigate.checks import json_paths
from pytest_aigate.checks.rules.numbers import parse_number
from pytest_aigate.config.settings import Settings
from pytest_aigate.records.reply import REPLY_KEYS, AsText
from pytest_aigate.records.stored_json import decoded
from pytest_aigate.replies import chat
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.models import Record
from pytest_aigate.util.text import counted, listed, suggestion
from pytest_aigate.util.validation import flaws
from pytest_aigate.workbench import spreadsheets
from pytest_aigate.workbench.reading.cells import as_chat, items_in, structure
from pytest_aigate.workbench.reading.decoding import Decoder, suffix_of
from pytest_aigate.workbench.reading.documents import Entry, documents_in, rows_in, table_rows
from pytest_aigate.workbench.reading.names import assigned, keys_named, names_of, plain_name

if TYPE_CHECKING:
    from pytest_aigate.guest.span import Span


_OUTER_KEYS = frozenset(
    {"resourceSpans", "resource_spans", "resourceLogs", "batches", "traceID"}
    | {"data", "trace", "result"}
)
_MOST_SPANS = 2_000_000

_ALSO_READ_FROM = {
    "input": ["turns"],
    "output": ["answer"],
    "correction": ["expected"],
    "id": ["event_id"],
}
_SHAPES: dict[str, tuple[Any, str]] = {
    "tags": (list | int, "a list"),
    "context": (dict, "a mapping"),
    "latency_ms": (int | float, "a number"),
}
_IN_ATTRIBUTE = """or name the attribute that does: --field 'input=$.attributes["NAME"]'"""
_TRACE = tuple(key for key in (*REPLY_KEYS, "status", "traced") if key != "output")


class _Exports:
    """Gathers exported traces. A trace may be spread over lines and files."""

    def __init__(self) -> None:
        self.traces: dict[str, tuple[str, list[Span]]] = {}
        """Each trace's place and spans, by its id."""
        self._spans = 0
        self.may_lack_a_batch = False
        """Whether a line was left out. It may have held spans of any trace."""

    def take(self, row: object, file_name: str) -> bool:
        """Returns whether the row was a batch of spans. Raises ValueError."""
        if not isinstance(row, dict) or _OUTER_KEYS.isdisjoint(row):
            return False
        from pytest_aigate.replies.traces.json_formats import spans_in

        if (spans := spans_in(row)) is None:
            return False
        self._spans += len(spans)
        if self._spans > _MOST_SPANS:
            raise ValueError(f"the export holds over {_MOST_SPANS:,} spans; give a part of it")
        for span in spans:
            place = f"{file_name}#{span.trace_id}"
            self.traces.setdefault(span.trace_id, (place, []))[1].append(span)
        return True


class Event(Record):
    place: str
    """The file and line."""
    logged: Any
    """The whole line, with the keys that are not copied, and what was unpacked from it."""
    type: AsText | None = None
    input: Input
    context: dict[str, JsonValue] = Field(default_factory=dict)
    output: JsonValue = None
    """The logged reply, in any shape that a release may return."""
    trace: dict[str, JsonValue] = Field(default_factory=dict)
    """The other keys of a reply, if they were logged beside it."""
    correction: AsText | None = None
    comment: AsText | None = None
    score: JsonValue = None
    id: AsText | None = None
    time: AsText | None = None
    tags: Tags = Field(default_factory=list)

    @field_validator("type")
    @classmethod
    def _in_words(cls, value: str | None) -> str | None:
        for kind in ("thumbs_down", "thumbs_up"):
            value = kind if plain_name(value or "") in names_of(kind) else value
        return value and value.replace("👎", "thumbs_down").replace("👍", "thumbs_up")

    @property
    def kind(self) -> str | None:
        return snake_case(self.type) if self.type else None


FIELDS = (
    *(name for name in Event.model_fields if name not in ("place", "logged", "trace")),
    *(key for key in _TRACE if key != "traced"),
)
_NAMES = {key: (plain_name(key),) for key in _TRACE} | {
    name: names_of(name, *_ALSO_READ_FROM.get(name, ())) for name in FIELDS if name not in _TRACE
}


@lru_cache(maxsize=1024)
def snake_case(name: str) -> str:
    return re.sub(r"\W+|(?<=[a-z])(?=[A-Z])", "_", name.strip()).lower().strip("_")


def field_paths(options: Sequence[str]) -> dict[str, str]:
    """The JSONPath of each field, from the options `--field NAME=JSONPATH`."""
    paths = {}
    for option in options:
        name, _, path = option.partition("=")
        if name not in FIELDS or not path:
            fix = "write NAME=JSONPATH" if not path else suggestion(name, FIELDS)
            raise ConfigError(f"--field {option}: {fix}")
        try:
            paths[name] = json_paths.valid(path)
        except ValueError as error:
            raise ConfigError(f"--field {option}: {error}") from None
    return paths


@dataclass
class EventReader:
    paths: Mapping[str, str] = field(default_factory=dict)
    skips_invalid: bool = False
    settings: Settings | None = None
    """The project's settings, for reading exported traces."""
    decoder: Decoder = field(default_factory=Decoder)
    read: int = 0
    """How many lines and traces have been read."""
    traces: int = 0
    traces_without_ai: int = 0
    invalid: int = 0
    problems: list[str] = field(default_factory=list)
    """What was wrong with the first few invalid lines."""
    unused: set[str] = field(default_factory=set)
    """The keys that were left out, since copying an unknown field could leak it."""
    notes: dict[str, str] = field(default_factory=dict)
    """What was left out of the lines that were read, and one place where it was."""

    def events_of(self, *files: Path, only: Container[str] | None = None) -> Iterator[Event]:
        """The events in these files, where `-` is standard input. `only` limits them by place.

        Exported traces come last, since any of the files may hold more of their spans.
        """
        exports = _Exports()
        for path, name in zip(files, _distinct_names(files), strict=True):
            for place, row in self._rows(path, name):
                try:
                    if isinstance(row, ValueError):
                        raise row
                    if exports.take(row, name) or (only is not None and place not in only):
                        continue
                    event = self._event(row, place)
                except ValueError as error:
                    self.read += 1
                    exports.may_lack_a_batch = True
                    self.reject(place, error)
                else:
                    self.read += 1
                    yield event
        if exports.traces:
            yield from self._traces_in(exports, only)

    def _rows(self, path: Path, name: str) -> Iterator[tuple[str, Any]]:
        named = set(map(plain_name, re.findall(r"\w+", " ".join(self.paths.values()))))
        entries = documents_in(path, name, self.decoder)
        if suffix_of(path) in spreadsheets.SUFFIXES:
            entries = self._sheet(path, name)
        for entry in entries:
            rows, place = rows_in(entry, named), entry.place.removesuffix(":$")
            is_a_list = len(rows) > 1 or (isinstance(entry.value, list) and place != entry.place)
            for index, row in enumerate(rows):
                yield f"{place}[{index}]" if is_a_list else place, row.value

    def _sheet(self, path: Path, name: str) -> Iterator[Entry]:
        known = [each for names in _NAMES.values() for each in names]
        table = spreadsheets.read_table(path, known, decoder=self.decoder)
        table, trimmed = spreadsheets.without_trimmings(table)
        self.notes |= {f"Left out a line, since {why}": f"{name}:{n}" for n, why in trimmed.items()}
        self.notes |= {f"Did not read the sheet '{each}'": name for each in table.other_sheets}
        for row in table_rows(table, path, name):
            cells = {table.headings[key]: structure(cell) for key, cell in row.value.items()}
            yield row._replace(value=cells)

    def _traces_in(self, exports: _Exports, only: Container[str] | None) -> Iterator[Event]:
        from pytest_aigate.replies.traces.exported import ExportedTrace

        for place, spans in exports.traces.values():
            trace = ExportedTrace(spans, may_lack_a_batch=exports.may_lack_a_batch)
            if not trace.uses_ai:
                self.traces_without_ai += 1
            elif only is None or place in only:
                self.read, self.traces = self.read + 1, self.traces + 1
                row, fix = trace.as_row(self.settings), f"{trace.content_setting}, {_IN_ATTRIBUTE}"
                try:
                    yield self._event(row, place, f"its spans do not hold the request; {fix}")
                except ValueError as error:
                    self.reject(place, error)
        if self.traces:
            self.unused.discard("attributes")

    @property
    def amount_read(self) -> str:
        amounts = {"line": self.read - self.traces, "trace": self.traces}
        return " and ".join(counted(n, noun) for noun, n in amounts.items() if n) or "0 lines"

    def left_out(self) -> Iterator[str]:
        """What the user should know of the reading, in lines."""
        if self.problems:
            yield f"Skipped {counted(self.invalid, 'invalid line')}:"
            yield from (f"  {problem}" for problem in self.problems)
        if self.traces_without_ai:
            traces = counted(self.traces_without_ai, "trace")
            yield f"Skipped {traces} with no span of a model, a tool or a retriever."
        if self.unused:
            yield f"Keys not copied: {listed(sorted(self.unused), 10)}. To use one, see --field."
        yield from (f"{place}: {note}." for note, place in self.notes.items())
        yield from self.decoder.told()

    def reject(self, place: str, error: Exception) -> None:
        self.invalid += 1
        if len(self.problems) < 10:
            self.problems.append(f"{place}: {error}")
        elif not self.skips_invalid:
            self.raise_problems()

    def raise_problems(self) -> None:
        if self.problems and (not self.skips_invalid or self.invalid == self.read):
            fix = "" if self.invalid == self.read else "; --skip-invalid leaves such lines out"
            raise ConfigError(*self.problems, f"Nothing was written{fix}.")

    def _event(self, row: Any, place: str, no_input: str = "") -> Event:
        if not isinstance(row, dict):
            raise ValueError("not an object; write one JSON object on each line")
        fields = self._fields(row)
        if not str(fields.get("input", "")).strip() or fields["input"] in ([], {}):
            fix = 'add "input", or say where it is: --field input=$.a.b'
            raise ValueError(no_input or f"no input among {listed(list(row), 12)}; {fix}")
        self._tidy(fields, place)
        fields["trace"] = {key: fields.pop(key) for key in _TRACE if key in fields}
        fields |= _exchange(fields["input"], fields.get("output"))
        logged = [row, fields["input"], fields.get("context")]
        try:
            return Event.model_validate(fields | {"place": place, "logged": logged})
        except ValidationError as error:
            raise ValueError("; ".join(map(str, flaws(error, fields)))) from None

    def _tidy(self, fields: dict[str, Any], place: str) -> None:
        """Other tools use some of our names for something else. That spoils no line."""
        if isinstance(tags := fields.get("tags"), str):
            fields["tags"] = items_in(tags, ",;|，；｜、")
        if isinstance(latency := fields.get("latency_ms"), str):
            digits, *unit = re.split(r"(?i)(ms|毫秒)|(s|秒)", latency, maxsplit=1)
            if (number := parse_number(digits)) is not None and not "".join(unit[2:]).strip():
                fields["latency_ms"] = float(number) * (1000 if unit and unit[1] else 1)
                self.notes |= {"Read latency_ms by its unit": place} if unit else {}
        for name, (kind, wanted) in _SHAPES.items():
            if name not in fields:
                continue
            if isinstance(value := structure(fields.pop(name)), kind):
                fields[name] = value
            else:
                self.notes[f"Left out {name} that is not {wanted}"] = place

    def _fields(self, row: dict[str, Any]) -> dict[str, Any]:
        filled = tuple(key for key, value in row.items() if value not in (None, ""))
        keys = _keys_of(filled, tuple(self.paths))
        fields = {name: row[key] for name, key in keys.items()}
        for name, path in self.paths.items():
            if found := [each for each in json_paths.find(path, row) if each is not None]:
                fields[name] = found[0] if json_paths.is_singular(path) else found
        if len(self.unused) < 100:
            # The keys are kept as written, so that a secret among them can still be masked.
            paths = " ".join(self.paths.values())
            self.unused.update(key for key in {*filled} - {*keys.values()} if key not in paths)
        return fields


def _distinct_names(files: Sequence[Path]) -> list[str]:
    """What to call each file in messages: its name, or its whole path if names repeat."""
    names = ["stdin" if str(path) == "-" else path.name for path in files]
    return names if len(set(names)) == len(names) else [path.as_posix() for path in files]


@lru_cache(maxsize=256)
def _keys_of(keys: tuple[str, ...], given: tuple[str, ...]) -> dict[str, str]:
    return assigned(keys, {name: names for name, names in _NAMES.items() if name not in given})


def _unpacked(value: Any) -> Any:
    """Exports hold JSON as text: some of it twice over, and some without its outer quotes."""
    value = decoded(decoded(value))
    if isinstance(value, str) and "\\u" in value and value.isascii():
        with suppress(ValueError):
            return from_json(f'"{value}"')
    return value


def _exchange(given: Any, output: Any) -> dict[str, Any]:
    """The input and the reply. A chat is cut after the user's last message.

    Its system prompt is dropped: a release has its own.
    """
    asked, answer = _unpacked(given), _unpacked(output)
    is_request = isinstance(asked, dict) and "model" in asked
    messages = as_chat(asked.get("messages") if is_request else asked)
    if isinstance(answer, dict | list):
        with suppress(ValueError):  # it may be the application's own data
            alone = as_chat([answer])
            answer = alone[0] if alone else as_chat(answer) or answer
    if messages is None:
        # A user may type quotes or JSON too, and the candidate must then get that very text.
        is_ours = isinstance(asked, dict) and keys_named(asked, _NAMES["input"])
        is_escaped = asked != given and re.search(r"(?:\\u\w{4}){2}|^\W*[\[{\"].*\\u", str(given))
        if not (is_ours or is_escaped or (isinstance(asked, str) and answer != output)):
            asked = given
        # A data frame exports "42" as 42.
        return {"input": str(asked) if type(asked) in (int, float) else asked, "output": answer}
    messages = [each for each in messages if each["role"] not in ("system", "developer")]
    after = chat.since_last_user(messages)
    if len(after) == len(messages):
        raise ValueError("the messages hold none from the user")
    reply = (after or None) if answer is None else answer
    return {"input": messages[: len(messages) - len(after)], "output": reply}
