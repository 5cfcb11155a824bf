"""Sources that are flat records: DeepEval, Ragas, OpenAI Evals, and a team's own sheet."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, get_args

from pydantic_core import from_json

from pytest_aigate.cases.case import Risk, Status
from pytest_aigate.replies.values import as_object
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.text import as_text, listed, suggestion
from pytest_aigate.util.words import words
from pytest_aigate.workbench.importers import nested
from pytest_aigate.workbench.importers.found import (
    NAMES_AN_ANSWER,
    Found,
    Test,
    answer_checks,
    tags_in,
)
from pytest_aigate.workbench.reading.cells import as_chat, is_blank, items_in, structure
from pytest_aigate.workbench.reading.names import assigned, keys_named, names_of

_NAMED = ("id", "name", "description", "input", "turns", "files", "evidence", "tool_calls", "risk")
FIELDS = {
    **{name: names_of(name) for name in (*_NAMED, "status", "contains", "not_contains")},
    **{name: names_of(name) for name in ("rubric", "tools", "documents")},
    "expected": names_of("expected", "answer"),
    "output": names_of("output", "answer"),
    "tags": names_of("tags", "category", "synthesizer_name", "evolution_type"),
}
"""The usual column names for each field. Any other key of `expect` goes by its own name."""
_SIGNS = {
    "openai-evals": {"ideal"},
    "ragas": {"contexts", "reference_contexts", "retrieved_contexts", "reference_tool_calls"},
    "deepeval": {"actual_output", "retrieval_context", "expected_outcome", "source_file"},
}
_LISTS = ("contains", "not_contains", "contains_any", "one_of", "facts", "forbidden_facts")
_TEXTS = ("exact", "number", "regex", "not_regex", "extract", "code")
_CHOICES = {"risk": get_args(get_args(Risk)[0]), "status": get_args(get_args(Status)[0])}
_IN_CHINESE = {"高": "high", "中": "normal", "低": "low", "是": "true", "否": "false"}
_SCORES = (
    *("faithfulness", "answer_relevancy", "answer_correctness"),
    *("context_precision", "context_recall"),
)
"""Ragas and DeepEval give these names to the columns of what they measured."""
_ANSWERS = (*FIELDS["expected"], *FIELDS["output"])
_SHORT_ANSWER_WORDS = 5

Record = tuple[str, Mapping[str, Any]]
"""A row's place in its file, and its values by `column_name`."""


def source_of(columns: Collection[str]) -> str:
    tools = (name for name, signs in _SIGNS.items() if not signs.isdisjoint(columns))
    return nested.platform_of(columns, (*FIELDS["input"], *_ANSWERS)) or next(tools, "table")


def columns_of(records: Sequence[Record]) -> list[str]:
    return list(dict.fromkeys(column for _, values in records for column in values))


def _no_checks(records: Sequence[Record], present: Collection[str]) -> list[str]:
    """The columns that only have a check's name: an earlier run's scores, or tools on offer."""
    is_of_a_run = keys_named(present, FIELDS["output"]) or _SIGNS["ragas"].intersection(present)

    def is_score(value: Any) -> bool:
        return is_blank(value) or re.fullmatch(r"(?i)[-+\d.,e%]+|nan", str(value)) is not None

    scores = [c for c in _SCORES if is_of_a_run and all(is_score(v.get(c)) for _, v in records)]
    offers_tools = any('"parameters":' in as_text(values.get("tools")) for _, values in records)
    return scores + ["tools"] * offers_tools


@dataclass
class Columns:
    """Which columns feed which field."""

    of: dict[str, list[str]]
    unused: list[str]

    @classmethod
    def choose(
        cls, records: Sequence[Record], asked: Sequence[tuple[str, str]], checks: Collection[str]
    ) -> Columns:
        present = columns_of(records)
        names = FIELDS | {key: names_of(key) for key in checks if key not in (*FIELDS, "reference")}
        of: dict[str, list[str]] = {}
        for name, column in asked:
            if name not in names:
                raise ConfigError(f"--column: '{name}' is not a field; {suggestion(name, names)}")
            if column not in present:
                raise ConfigError(f"--column: no column '{column}'; {suggestion(column, present)}")
            if name in of and name not in ("input", "tags"):
                raise ConfigError(f"--column: {name} is given twice; keep one")
            of.setdefault(name, []).append(column)
        free = [column for column in present if all(column != each for _, each in asked)]
        if "contexts" in present:  # then, as in Ragas, `answer` is what the application said
            names["expected"] = names_of("expected")
        elif "instruction" in present:  # Alpaca's `output` is the right answer
            names["expected"] = (*names_of("expected", "answer"), "output")
        closed = _no_checks(records, present)
        open_ones = [column for column in free if column not in closed]
        if tags := keys_named(open_ones, names.pop("tags")):
            of.setdefault("tags", tags)
        found = assigned(open_ones, {name: each for name, each in names.items() if name not in of})
        of |= {name: [column] for name, column in found.items()}
        return cls(of, [each for each in free if all(each not in used for used in of.values())])


class Records:
    def __init__(self, found: Found, columns: Columns, checks: Collection[str]) -> None:
        self.found, self._columns = found, columns
        self._is_nested = found.source in (nested.LANGSMITH, nested.LANGFUSE)
        self._checks = [name for name in columns.of if name in checks and name != "status"]

    @property
    def _used(self) -> list[str]:
        return [column for columns in self._columns.of.values() for column in columns]

    def _guess_input(self, records: Sequence[Record]) -> None:
        """Take the unused columns as the input, unless that could send a release the answer."""
        of, unused = self._columns.of, self._columns.unused
        if not self._checks and "expected" not in of:
            unused += of.pop("name", []) + of.pop("description", [])
        elif len(unused) > 1:
            unused = []
        if not unused or any(self._holds_an_answer(column, records) for column in unused):
            raise ConfigError(
                f"{self.found.place}: no column is named input or question; say which of "
                f"{listed([*self._columns.unused, *self._used], 20)} it is: --column input=NAME"
            )
        of["input"], self._columns.unused = unused, []
        self.found.remark("note", "input", f"taken from {listed(unused, 20)}")

    def _holds_an_answer(self, column: str, records: Sequence[Record]) -> bool:
        cells = (structure(values.get(column)) for _, values in records)
        is_named_so = re.search("answer|output|response|reply|答|回复|结果", column)
        return bool(is_named_so) or any(map(_names_an_answer, [{column: None}, *cells]))

    def read(self, records: Sequence[Record], check: str | None) -> Found:
        has_input = self._columns.of.keys() & {"input", "turns"} or "expected_outcome" in self._used
        if not has_input:
            self._guess_input(records)
        answers = [self._answers(values) for _, values in records]
        if check is None and any(answers):
            check = self._usual_check(answers)
            why = f"the file names no check, so answers are compared by {check}; see --check"
            self.found.remark("note", self._columns.of["expected"][0], why)
        for (place, values), expected in zip(records, answers, strict=True):
            test = self._test(place, values)
            each = structure(self._get(values, "expected"))
            # One answer for each turn, as in MT-Bench.
            if isinstance(each, list) and len(each) == len(test.turns):
                own = ([] if is_blank(one) else [as_text(one)] for one in each)
                test.turn_expects = [answer_checks(one, check or "none", test) for one in own]
                expected = []
            if len(expected) > 1 and isinstance(self._get(values, "expected"), str):
                test.remark("note", "expected", "read as a list of answers, of which any will do")
            if self._is_nested and isinstance(self._answer(values, "expected"), dict):
                test.hold_back("expected", "it has several fields; see --column expected=A.B")
            for key, value in answer_checks(expected, check or "none", test).items():
                if test.expect.setdefault(key, value) != value:
                    test.hold_back(key, "its column and the expected answer both give one")
            self.found.tests.append(test)
        kept = {column for test in self.found.tests for column in test.provenance}
        if unused := [column for column in self._columns.unused if column in kept]:
            why = "kept under provenance, where no release or check reads it; see --column"
            self.found.remark("note", listed(unused, 20), why)
        return self.found

    def _usual_check(self, answers: list[list[str]]) -> str:
        texts = (text for each in answers for text in each)
        is_short = all(len(words(text, overlapping=False)) <= _SHORT_ANSWER_WORDS for text in texts)
        by_rule = {"table": "exact", "openai-evals": "starts_with"}.get(self.found.source)
        return by_rule if by_rule and is_short else "answer_correctness"

    def _get(self, values: Mapping[str, Any], name: str) -> Any:
        value = self._as_written(values, name)
        is_escaped = isinstance(value, str) and "\\u" in value and name not in _TEXTS
        return None if is_blank(value) else structure(value) if is_escaped else value

    def _as_written(self, values: Mapping[str, Any], name: str) -> Any:
        return values.get(self._columns.of[name][0]) if name in self._columns.of else None

    def _answer(self, values: Mapping[str, Any], name: str) -> Any:
        value = self._get(values, name)
        return nested.answer_within(value, _ANSWERS) if self._is_nested else value

    def _answers(self, values: Mapping[str, Any]) -> list[str]:
        value = self._answer(values, "expected")
        match structure(value):  # a list of numbers is likelier to be one answer
            case [[str(), *_] as texts] | ([str(), *_] as texts):
                value = texts
        answers = value if isinstance(value, list) else [value]
        return [as_text(each) for each in answers if not is_blank(each)]

    def _test(self, place: str, values: Mapping[str, Any]) -> Test:
        test = Test(place)
        test.id, test.name, test.description = (
            "" if (value := self._get(values, name)) is None else as_text(value).strip()
            for name in ("id", "name", "description")
        )
        for column in self._columns.of.get("tags", ()):
            test.tags += [] if is_blank(values.get(column)) else tags_in(structure(values[column]))
        kept = (column for column in self._columns.unused if not is_blank(values.get(column)))
        test.provenance = {column: structure(values[column]) for column in kept}
        for name, choices in _CHOICES.items():
            if (value := self._get(values, name)) is None:
                continue
            if (word := _word(value)) in choices:
                test.keys[name] = word
            else:
                test.provenance[name] = value
                test.remark("not_imported", name, f"its value is none of {listed(choices)}")
        for name in self._checks:
            if (value := self._get(values, name)) is not None:
                test.expect[name] = _expectation(name, value, test)
        if (named := self._get(values, "files")) is not None:
            test.files = [as_text(each) for each in items_in(named, "|;｜；\n")]
        self._read_recorded(values, test)
        self._read_input(values, test)
        return test

    def _read_recorded(self, values: Mapping[str, Any], test: Test) -> None:
        reply = {name: self._get(values, name) for name in ("evidence", "tool_calls")}
        reply["output"] = self._answer(values, "output")
        if reply["evidence"] is not None:
            reply["evidence"] = [{"text": as_text(each)} for each in items_in(reply["evidence"])]
        if reply["tool_calls"] is not None:
            reply["tool_calls"] = _calls(reply["tool_calls"])
        elif self._as_written(values, "tool_calls") == []:
            reply["tool_calls"] = []  # it called none, which is not the same as unknown
        reply = {name: value for name, value in reply.items() if value is not None}
        (test.recorded if "output" in reply else test.provenance).update(reply)

    def _read_input(self, values: Mapping[str, Any], test: Test) -> None:
        columns = self._columns.of.get("input", [])
        given = self._get(values, "input")
        if len(columns) > 1:
            given = {column: values.get(column) for column in columns}
        is_of_ragas = columns == ["user_input"]
        try:
            chat = as_chat(_with_roles(given) if is_of_ragas else structure(given))
            turns = as_chat(_with_roles(self._get(values, "turns")))
        except ValueError as error:
            raise ConfigError(f"{test.place}: {error}") from None
        # Sent whole, a chat that ends with the assistant would give the answer away.
        is_over = chat and chat[-1]["role"] == "assistant" and "expected" not in self._columns.of
        if dialogue := chat if chat and (is_over or is_of_ragas) else turns:
            _read_dialogue(dialogue, test)
        elif chat:
            test.input = chat
        elif given is None and test.files:
            test.input = ""
        elif given is None:
            test.input = test.description
            test.hold_back("input", "the row has none; write what the user says")
        else:
            test.input = given if isinstance(given, dict | list) else as_text(given)
            if isinstance(given, dict) and _names_an_answer(given):
                test.hold_back("input", "it seems to hold the answer; see --column expected=A.B")


def _with_roles(cell: Any) -> Any:
    """Ragas calls a role `type`, and MT-Bench lists only what the user says."""
    if not isinstance(turns := structure(cell), list):
        return turns
    said = ({"type": "user", "content": each} if isinstance(each, str) else each for each in turns)
    return [{"role": each["type"]} | each if "type" in as_object(each) else each for each in said]


def _word(value: Any) -> str:
    word = as_text(value).strip().lower()
    return (_IN_CHINESE | {"yes": "true", "no": "false"}).get(word, word)


def _names_an_answer(value: Any) -> bool:
    """Whether a key at any depth says that the expected answer is under it."""
    if not isinstance(value, dict):
        return False
    return any(NAMES_AN_ANSWER.match(key) or _names_an_answer(each) for key, each in value.items())


def _calls(value: Any) -> list[Any]:
    def call(written: dict[str, Any]) -> dict[str, Any]:
        keys = ("inputParameters", "input_parameters", "args", "arguments")
        arguments = next((written[key] for key in keys if written.get(key)), None)
        return {"name": written.get("name")} | ({"arguments": arguments} if arguments else {})

    return [
        call(each) if isinstance(each, dict) else each for each in items_in(value, "|;,｜；，、\n")
    ]


def _expectation(name: str, value: Any, test: Test) -> Any:
    if name in _LISTS or name == "documents":
        items = items_in(value, "|｜、；\n")
        if isinstance(value, str) and items == [value.strip()] and re.search(r"，|[,;]\D", value):
            test.remark("note", name, "taken as one text; put | between several")
        return items
    if name in _TEXTS:
        return value
    if name == "tools":
        return _calls(value)
    value = structure(value)
    if name == "rubric" and isinstance(value, dict) and value.keys() & {"must", "must_not"}:
        must, must_not = (items_in(value.get(key) or []) for key in ("must", "must_not"))
        return {"criteria": must + [f"The answer must not do this: {each}" for each in must_not]}
    if name == "rubric":
        return value if isinstance(value, dict) else {"criteria": value}
    if isinstance(value, str):
        with suppress(ValueError):
            return from_json(_word(value))
    return value


def _read_dialogue(messages: list[dict[str, Any]], test: Test) -> None:
    replies: dict[int, dict[str, Any]] = {}
    for message in messages:
        role, content = message["role"], message.get("content") or ""
        if role == "user":
            test.turns.append(as_text(content))
        elif role == "assistant" and test.turns:
            reply = replies.setdefault(len(test.turns), {})
            reply["output"] = as_text(content)
            if passages := message.get("retrieval_context"):
                reply["evidence"] = [{"text": as_text(each)} for each in items_in(passages)]
            if calls := message.get("tools_called") or message.get("tool_calls"):
                reply["tool_calls"] = reply.get("tool_calls", []) + _calls(calls)
        elif role != "tool":
            test.remark("not_imported", "turns", "a conversation here starts with the user")
    if not test.turns:
        test.hold_back("turns", "the user says nothing in them")
    is_whole = replies and len(replies) == len(test.turns)
    test.recorded = {"turns": list(replies.values())} if is_whole else {}
