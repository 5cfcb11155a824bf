"""Checks on the structured output: `json` and `paths`."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Self, TypeGuard, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    model_serializer,
    model_validator,
)
from pydantic_core import from_json

from pytest_aigate.checks import json_paths, patterns
from pytest_aigate.checks.base import Evaluator, Sample, numbered
from pytest_aigate.checks.json_paths import JsonPath
from pytest_aigate.checks.patterns import Pattern
from pytest_aigate.checks.rules.json_values import mismatch, same, shown
from pytest_aigate.checks.rules.shorthand import NO_OFF_SWITCH, by_shape, short_for
from pytest_aigate.checks.rules.visible_text import fenced_blocks
from pytest_aigate.records.check_result import CheckResult
from pytest_aigate.util.models import Key, Number, Strict
from pytest_aigate.util.text import as_text
from pytest_aigate.util.words import as_read

E = TypeVar("E")

ALLOW_FENCE: Key[bool] = Key("allow_fence", bool, "Read JSON from inside a Markdown code fence.")


class StructureCheck(Evaluator[E]):
    modifiers = (ALLOW_FENCE,)
    version = "2"

    def problems(self, expected: E, data: Any) -> Iterator[tuple[str, str]]:
        """Each after the name of its assertion."""
        raise NotImplementedError

    def evaluate(self, expected: E, sample: Sample) -> CheckResult:
        data, text = sample.reply.structured_output, sample.reply.output
        if data is None:
            # A program that reads the output would fail on a code fence, so by default this check
            # does too.
            blocks = fenced_blocks(text, ("json",))
            allowed = sample.expect[ALLOW_FENCE]
            if blocks and allowed:
                text, blocks = blocks[-1], []
            try:
                data = from_json(text, allow_inf_nan=False)
            except ValueError as error:
                why = "it holds a code fence; see allow_fence" if blocks else error
                return CheckResult.of(f"the output is not JSON ({why})")
        return CheckResult.of_assertions(self.problems(expected, data))


def _expects_something(value: JsonValue) -> JsonValue:
    if value is False:
        raise ValueError(NO_OFF_SWITCH)
    if value is not True and not isinstance(value, dict | list):
        raise ValueError("write true, a mapping of fields to their values, or a list of fields")
    return value


class Json(StructureCheck[JsonValue]):
    key = "json"
    expects = Annotated[JsonValue, AfterValidator(_expects_something)]
    description = "The structured output has these fields; true asks for any valid JSON."

    def assertions(self, expected: JsonValue) -> Sequence[str]:
        return list(numbered(expected if _is_names(expected) else _each_field(expected)))

    def problems(self, expected: JsonValue, data: Any) -> Iterator[tuple[str, str]]:
        if _is_names(expected) and isinstance(data, dict):
            for name, key in numbered(expected).items():
                if key not in data:
                    yield name, f"$.{key} is absent"
        elif expected is not True and (found := mismatch(expected, data, "$", subset=True)):
            if _is_names(expected):
                yield from ((name, found) for name in numbered(expected))
            for name, field in numbered(_each_field(expected)).items():
                if not same(field, data, subset=True):
                    yield name, found


def _each_field(expected: JsonValue) -> Iterator[JsonValue]:
    """The expectation once for each of its innermost fields, with that field alone."""
    if not (isinstance(expected, dict) and expected):
        yield expected
        return
    for key, value in expected.items():
        yield from ({key: field} for field in _each_field(value))


def _is_names(value: JsonValue) -> TypeGuard[list[str]]:
    return isinstance(value, list) and bool(value) and all(isinstance(v, str) for v in value)


def _as_bounds(value: object) -> object:
    if isinstance(value, dict) and value.keys() == {"min", "max"}:
        return [value["min"], value["max"]]
    if not isinstance(value, list) or len(value) != 2:
        raise ValueError("write it as [lowest, highest]")
    return value


class Condition(Strict):
    equals: JsonValue = None
    """The value, compared as JSON."""
    one_of: Annotated[list[JsonValue], Field(min_length=1)] | None = None
    """It equals one of these."""
    contains: JsonValue = None
    """Part of a text, an item of a list, or a key of an object. A list asks for each."""
    regex: Pattern | None = None
    """This pattern is found in it."""
    min: Number | None = None
    """It is a number, and at least this."""
    max: Number | None = None
    """It is a number, and at most this."""
    range: Annotated[tuple[Number, Number], BeforeValidator(_as_bounds)] | None = None
    """`min` and `max` together."""
    exists: bool | None = None
    """The path matches something, even null; or, if false, nothing."""

    @model_validator(mode="after")
    def _can_pass_and_fail(self) -> Self:
        asked = self.model_fields_set - {"path"}
        blank = [name for name in asked - {"equals"} if getattr(self, name) in (None, "", [])]
        if not asked or blank:
            raise ValueError(f"{blank[0] if blank else 'the condition'} is empty; give a value")
        if self.exists is False and len(asked) > 1:
            raise ValueError("exists: false goes with no other condition; remove them")
        if self.range and asked & {"min", "max"}:
            raise ValueError("write either range, or min and max")
        low, high = self.bounds
        if low is not None and high is not None and low > high:
            raise ValueError("the lower bound is above the upper; swap them")
        return self

    @model_serializer
    def _as_written(self) -> dict[str, Any]:
        """Keep the keys that were written. `equals: null` is a condition, although None is the
        default.
        """
        return {name: value for name, value in self if name in self.model_fields_set}

    @property
    def bounds(self) -> tuple[float | None, float | None]:
        return self.range or (self.min, self.max)

    def problems(self, path: str, data: Any) -> Iterator[str]:
        matches = json_paths.find(path, data)
        if self.exists is False:
            yield from (f"{path} is {shown(each)}, not absent" for each in matches[:1])
            return
        if not matches:
            yield f"{path} is absent"
            return
        # `$.items[*].id` reads as a list, so equals and contains may also hold of that list.
        as_list = not json_paths.is_singular(path)
        equals = "equals" in self.model_fields_set and not (as_list and same(self.equals, matches))
        contains = self.contains is not None and not (as_list and _holds(matches, self.contains))
        asks_of_each = contains or self.model_fields_set - {"path", "contains"}
        if as_list and asks_of_each and (gap := json_paths.first_gap(path, data)):
            yield f"{gap} is absent"
        for value in matches:
            if equals and (found := mismatch(self.equals, value, path)):
                yield found
            elif contains and not _holds(value, self.contains):
                yield f"{path} is {shown(value)}, which lacks {shown(self.contains)}"
            elif wanted := self._unmet(value):
                yield f"{path} is {shown(value)}, not {wanted}"

    def _unmet(self, value: Any) -> str | None:
        if self.one_of and not any(same(each, value) for each in self.one_of):
            return f"one of {shown(self.one_of)}"
        if self.regex and (value is None or patterns.search(self.regex, as_text(value)) is None):
            return f"a match for {self.regex}"
        low, high = self.bounds
        if (low, high) != (None, None) and type(value) not in (int, float):
            return "a number"
        if low is not None and not value >= low:
            return f"at least {low:.15g}"
        if high is not None and not value <= high:
            return f"at most {high:.15g}"
        return None


def _holds(whole: Any, part: Any) -> bool:
    if isinstance(whole, list) and any(same(part, each, subset=True) for each in whole):
        return True
    if isinstance(part, list):
        return bool(part) and all(_holds(whole, each) for each in part)
    if isinstance(whole, dict):
        return part in whole if isinstance(part, str) else same(part, whole, subset=True)
    wanted = as_text(part)
    readings = (str, as_read) if any(map(str.isalnum, wanted)) else (str,)
    return isinstance(whole, str) and any(read(wanted) in read(whole) for read in readings)


class ConditionAt(Condition):
    path: JsonPath


_Condition = short_for(Condition, "equals", str | float | bool | list[Any] | None)
Conditions = dict[str, Condition] | list[ConditionAt]


class Paths(StructureCheck[Conditions]):
    key = "paths"
    version = "3"
    expects = by_shape(
        list,
        Annotated[list[ConditionAt], Field(min_length=1)],
        Annotated[dict[JsonPath, _Condition], Field(min_length=1)],  # type: ignore[valid-type]
    )
    description = "The structured output matches at each JSONPath."

    def assertions(self, expected: Conditions) -> Sequence[str]:
        return list(numbered(expected))

    def problems(self, expected: Conditions, data: Any) -> Iterator[tuple[str, str]]:
        pairs = expected.items() if isinstance(expected, dict) else ((c.path, c) for c in expected)
        for name, (path, condition) in numbered(pairs).items():
            yield from ((name, problem) for problem in condition.problems(path, data))
