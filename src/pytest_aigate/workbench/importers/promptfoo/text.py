"""promptfoo's assertions on text, as checks that pass and fail on the same outputs."""

import re
from dataclasses import dataclass
from typing import Any

from pytest_aigate.checks import patterns
from pytest_aigate.workbench.importers.found import CannotImport, escaped
from pytest_aigate.workbench.importers.promptfoo.cells import comma_separated
from pytest_aigate.workbench.importers.promptfoo.javascript.patterns import translate
from pytest_aigate.workbench.importers.promptfoo.values import js_text, number

TYPES = re.compile(r"i?contains(-all|-any)?|equals|starts-with|regex|word-count")
_SPACE_AT_AN_END = r"\A\s|\s\Z"


@dataclass(frozen=True, slots=True)
class TextCondition:
    """A condition as a pattern. If `key` is set, that check says the same more plainly."""

    pattern: str
    negated: bool
    key: str = ""
    texts: tuple[str, ...] = ()
    any_case: bool = False


def conditions(kind: str, value: Any, negated: bool) -> list[TextCondition]:
    if "contains" in kind:
        return _contains(kind, value, negated)
    if kind == "word-count":
        return [TextCondition(valid_pattern(_word_count(value)), negated)]
    text = js_text(value)
    if kind == "equals":
        whole = TextCondition(rf"\A{escaped(text)}\Z", negated)
        if negated or text != text.strip():
            return [whole]
        # `exact` trims the output, and `equals` does not.
        return [
            TextCondition(whole.pattern, False, "exact", (text,)),
            TextCondition(_SPACE_AT_AN_END, True),
        ]
    if not text:
        raise CannotImport("its value is empty")
    pattern = valid_pattern(translate(text)) if kind == "regex" else rf"\A{escaped(text)}"
    return [TextCondition(pattern, negated)]


def valid_pattern(pattern: str) -> str:
    try:
        return patterns.valid(pattern)
    except ValueError as error:
        raise CannotImport(str(error)) from None


def _contains(kind: str, value: Any, negated: bool) -> list[TextCondition]:
    if "-" not in kind:
        value = [value]
    elif isinstance(value, str):
        value = comma_separated(value)
    texts = tuple(map(js_text, value)) if isinstance(value, list) else ()
    if not texts or not all(texts):
        raise CannotImport("it needs text to look for, and none of it empty")
    any_case = kind.startswith("i")
    flag = "(?i)" * any_case
    if len(texts) > 1 and kind.endswith("-all") and negated:
        every = "".join(f"(?=.*{escaped(text)})" for text in texts)
        return [TextCondition(rf"{flag}(?s)\A{every}", True)]
    if len(texts) > 1 and kind.endswith("-any") and not negated:
        pattern = flag + "|".join(map(escaped, texts))
        return [TextCondition(pattern, False, "contains_any", texts, any_case)]
    key = "not_contains" if negated else "contains"
    return [TextCondition(flag + escaped(text), negated, key, (text,), any_case) for text in texts]


def _word_count(value: Any) -> str:
    limits = value if isinstance(value, dict) else {"min": value, "max": value}
    given = {key: number(limits[key]) for key in ("min", "max") if key in limits}
    if not given or not all(each.is_integer() and 0 <= each < 10**5 for each in given.values()):
        raise CannotImport("it needs a whole number under 100,000, or min and max")
    least, most = (f"{given[key]:.0f}" if key in given else "" for key in ("min", "max"))
    return rf"\A\s*+(?:\S++\s*+){{{least or 0},{most}}}\Z"


def checks(all_of: list[TextCondition]) -> dict[str, Any]:
    """These conditions as checks.

    `ignore_case` is used only if all want it, since it applies to a whole case, and none holds
    "ss", since it also matches ß.
    """
    folded = [text.casefold() for each in all_of for text in each.texts]
    ignore_case = all(each.any_case for each in all_of) and not any("ss" in t for t in folded)
    expect: dict[str, Any] = {}
    for each in all_of:
        is_taken = each.key in ("exact", "contains_any") and each.key in expect
        if not each.key or is_taken or each.any_case != ignore_case:
            listed = expect.setdefault("not_regex" if each.negated else "regex", [])
            listed += [each.pattern] if each.pattern not in listed else []
        elif each.key == "exact":
            expect["exact"] = each.texts[0]
        else:
            expect.setdefault(each.key, []).extend(each.texts)
    return expect | {"ignore_case": True} if expect and ignore_case else expect
