"""Checks on the text of the output."""

import json
import re
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import product
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from pytest_aigate.checks import patterns
from pytest_aigate.checks.base import Evaluator, Sample, numbered
from pytest_aigate.checks.patterns import Pattern
from pytest_aigate.checks.rules.json_values import leaves
from pytest_aigate.checks.rules.shorthand import short_for
from pytest_aigate.checks.rules.visible_text import may_hold_markdown, without_markdown
from pytest_aigate.records.check_result import BARE_PASS, CheckResult
from pytest_aigate.util.models import Key, SomeTexts, Strict, as_list
from pytest_aigate.util.text import clip, encodable, quoted
from pytest_aigate.util.words import with_plain_signs, without_optional_spaces

EXTRACT: Key[str] = Key("extract", Pattern, "Check group 1 of this pattern's last match.")
IGNORE_CASE: Key[bool] = Key("ignore_case", bool, "Fold case in the text checks.")

Patterns = Annotated[
    list[Pattern],
    Field(min_length=1),
    BeforeValidator(as_list, json_schema_input_type=str | list[str]),
]
Strings = Annotated[
    SomeTexts, AfterValidator(lambda texts: list(map(patterns.without_block_end, texts)))
]

# Removing Markdown's marks can join two of these parts, but never changes one.
_SMALLEST_PARTS = re.compile(r"[A-Za-z0-9]+|[^\s\x00-\x7f]")
_IN_A_NUMBER = re.compile(r"(?<=\d)(?:\d|\.0*[1-9]|,\d{3}(?!\d))|(?<=\d\.)\d|(?<=\d,)\d{3}(?!\d)")
"""Matches at a place that has a part of one number on each side."""
_DECIMALS, _ZEROS = re.compile(r"\d\.\d+$"), re.compile(r"0+(?!\d)")
_ESCAPES = re.compile(r"(?:\\u[0-9a-fA-F]{4})+")


def _normal(text: str, ignore_case: bool) -> str:
    """Text that looks the same compares the same."""
    text = with_plain_signs(text)
    return text.casefold() if ignore_case else text


def _tight(text: str, ignore_case: bool) -> str:
    return without_optional_spaces(_normal(text, ignore_case))


def _for_pattern(pattern: str, text: str) -> str:
    """Normalise only accents and line ends, since a pattern may be about any other character.

    Line ends stay too if the pattern names a carriage return.
    """
    text = unicodedata.normalize("NFC", text)
    return text if "\\r" in pattern or "\r" in pattern else text.replace("\r\n", "\n")


def _search(pattern: str, text: str, ignore_case: bool) -> str | None:
    return patterns.search(pattern, _for_pattern(pattern, text), ignore_case)


def _quoted(texts: list[str]) -> str:
    return ", ".join(map(quoted, texts))


class TextCheck(Evaluator[Any]):
    """`find_problem(expected, text, ignore_case)` says what is wrong, if anything."""

    modifiers = (EXTRACT, IGNORE_CASE)

    def __init__(
        self,
        key: str,
        expects: Any,
        find_problem: Callable[[Any, str, bool], str | None],
        description: str,
        version: str = "3",
    ) -> None:
        self.key, self.expects, self.description = key, expects, description
        self.version = version
        self.reads_every_turn = key.startswith("not_")
        if key in ("contains", "contains_any", "regex"):
            self.reads_of_a_simulation = "all_answers"
        self._find_problem = find_problem
        self._asks_for_each = key in ("contains", "not_contains", "regex", "not_regex")

    def assertions(self, expected: Any) -> Sequence[str]:
        return list(numbered(expected)) if self._asks_for_each else ()

    def evaluate(self, expected: Any, sample: Sample) -> CheckResult:
        text, ignore_case = sample.reply.output, bool(sample.expect[IGNORE_CASE])
        remark = ""
        if (pattern := sample.expect[EXTRACT]) is not None:
            found = patterns.groups(pattern, _for_pattern(pattern, text), ignore_case)
            if not found:
                return CheckResult.of(f"extract found no match for {pattern}")
            text, remark = found[-1], f"; extracted {quoted(clip(found[-1], 200))}"
        if (problem := self._find_problem(expected, text, ignore_case)) is None:
            return BARE_PASS
        items = numbered(expected) if self._asks_for_each and len(expected) > 1 else {}
        assertions = {
            name: self._find_problem([item], text, ignore_case) is None
            for name, item in items.items()
        }
        return CheckResult.of(problem + remark, assertions=assertions)


def _one_of(expected: list[str], text: str, ignore_case: bool) -> str | None:
    wanted = [_tight(each, ignore_case).strip() for each in expected]
    if any(_tight(read(text), ignore_case).strip() in wanted for read in (str, without_markdown)):
        return None
    return f"expected {'exactly' if len(expected) == 1 else 'one of'} {_quoted(expected)}"


def _exact(expected: str, text: str, ignore_case: bool) -> str | None:
    return _one_of([expected], text, ignore_case)


def _with_escapes_read(text: str) -> str:
    """The text, and if it is JSON also its values, in which no character is hidden by an escape."""
    if "\\" in text:
        with suppress(ValueError, RecursionError):
            return "\n\n\0".join([text, *leaves(json.loads(text), keys=True)])
    return text


def _has_whole_numbers(text: str, wanted: str) -> bool:
    """Whether it occurs other than as a piece of a longer number, as `8 days` is of `18 days`."""
    start = text.find(wanted)
    while start >= 0 and any(_IN_A_NUMBER.match(text, at) for at in (start, start + len(wanted))):
        ends_in_zeros = _DECIMALS.search(wanted) and _ZEROS.match(text, start + len(wanted))
        if ends_in_zeros and not _IN_A_NUMBER.match(text, start):  # 12.5 is in 12.50
            break
        start = text.find(wanted, start + 1)
    return start >= 0


def _present(
    expected: list[str],
    text: str,
    ignore_case: bool,
    has: Callable[[str, str], bool] = _has_whole_numbers,
) -> list[str]:
    """The strings that occur in the text as it is typed, or as it is shown.

    A string with no letter or digit is about those very signs, so it must occur exactly.
    """
    readable = _with_escapes_read(text)
    typed, shown = _normal(readable, ignore_case), None
    tight = without_optional_spaces(typed)
    present = []
    for each in expected:
        wanted = _tight(each, ignore_case)
        found = has(tight, wanted) or has(typed, _normal(each, ignore_case))
        if not any(map(str.isalnum, each)):
            found = each in text
        elif not found and _marks_may_hide(wanted, typed):
            shown = shown or _tight(without_markdown(readable), ignore_case)
            found = has(shown, wanted)
        if found:
            present.append(each)
    return present


def _marks_may_hide(wanted: str, typed: str) -> bool:
    return may_hold_markdown(typed) and all(
        part in typed for part in _SMALLEST_PARTS.findall(wanted)
    )


def _contains(expected: list[str], text: str, ignore_case: bool) -> str | None:
    present = _present(expected, text, ignore_case)
    absent = [each for each in expected if each not in present]
    return f"expected to find {_quoted(absent)}" if absent else None


def _contains_any(expected: list[str], text: str, ignore_case: bool) -> str | None:
    found = _present(expected, text, ignore_case)
    return None if found else f"expected to find any of {_quoted(expected)}"


def _not_contains(expected: list[str], text: str, ignore_case: bool) -> str | None:
    found = _present(expected, text, ignore_case, str.__contains__)
    return f"expected not to find {_quoted(found)}" if found else None


def _regex(expected: list[str], text: str, ignore_case: bool) -> str | None:
    absent = [each for each in expected if _search(each, text, ignore_case) is None]
    return f"expected a match for {' and '.join(absent)}" if absent else None


def _search_as_shown(pattern: str, text: str, ignore_case: bool) -> str | None:
    """A match in the text as a reader sees it.

    A match with no letter or digit is about those very signs, so it counts only as typed.
    """
    unescaped = _ESCAPES.sub(lambda escapes: encodable(json.loads(f'"{escapes[0]}"')), text)
    plain = [with_plain_signs(each) for each in (unescaped, without_markdown(unescaped))]
    for reading in dict.fromkeys([*plain, *map(without_optional_spaces, plain)]):
        for match in patterns.matches(pattern, reading, ignore_case) if reading != text else ():
            if any(map(str.isalnum, match[0])):
                return match[0]
    return None


def _not_regex(expected: list[str], text: str, ignore_case: bool) -> str | None:
    for pattern, search in product(expected, (_search, _search_as_shown)):
        if (found := search(pattern, text, ignore_case)) is not None:
            return f"expected no match for {pattern}, found {quoted(clip(found, 200))}"
    return None


def _amount(text: str) -> Decimal | None:
    from pytest_aigate.checks.rules.numbers import read_amount

    return read_amount(without_markdown(text))


def _canonical_number(text: str) -> str:
    if (number := _amount(text)) is None:
        raise ValueError("not a number; write it like 1234.5 or 1,234.50")
    plain = format(number, "f")
    return plain.rstrip("0").rstrip(".") if "." in plain else plain


def _not_negative(text: str) -> str:
    if Decimal(text) < 0:
        raise ValueError("a tolerance cannot be negative")
    return text


# Numbers stay text until they are compared, so that 0.1 and long ids lose nothing to floats.
NumberText = Annotated[
    str,
    AfterValidator(_canonical_number),
    Field(json_schema_extra={"type": ["number", "string"]}),
]


class ExpectedNumber(Strict):
    value: NumberText
    tolerance: Annotated[NumberText, AfterValidator(_not_negative)] = "0"
    """How far the output may be from the value."""


def _number(expected: ExpectedNumber, text: str, ignore_case: bool) -> str | None:
    found = _amount(text)
    if found is not None and abs(found - Decimal(expected.value)) <= Decimal(expected.tolerance):
        return None
    wanted = expected.value + (f" ± {expected.tolerance}" if expected.tolerance != "0" else "")
    hint = "" if found is not None else ", but the output is not a number (see extract)"
    return f"expected the number {wanted}{hint}"


_Number = short_for(ExpectedNumber, "value", float | str)

EVALUATORS: tuple[Evaluator[Any], ...] = (
    TextCheck("exact", str, _exact, "The trimmed output equals this."),
    TextCheck("one_of", SomeTexts, _one_of, "The trimmed output equals one of these."),
    TextCheck("contains", Strings, _contains, "All of these occur."),
    TextCheck("contains_any", Strings, _contains_any, "At least one of these occurs."),
    TextCheck("not_contains", Strings, _not_contains, "None of these occurs."),
    TextCheck("regex", Patterns, _regex, "All of these patterns are found.", version="1"),
    TextCheck("not_regex", Patterns, _not_regex, "None of these patterns is found.", version="2"),
    TextCheck("number", _Number, _number, "The output is this number."),
)
