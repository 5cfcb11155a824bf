"""The usual layouts of public benchmarks, rewritten as rows that name their checks."""

import re
from collections.abc import Mapping, Sequence
from string import ascii_uppercase
from typing import Any, NamedTuple

from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.text import as_text, clip
from pytest_aigate.util.words import UNSPACED
from pytest_aigate.workbench.importers.records import Record, columns_of
from pytest_aigate.workbench.reading.cells import is_blank, structure
from pytest_aigate.workbench.reading.names import assigned, names_of, plain_name

_FIELDS = {
    "input": names_of("input", "text"),
    "expected": names_of("expected", "answer", "choice"),
    "choices": names_of("choices"),
    "passage": names_of("passage"),
}
_A_CHOICE = re.compile(r"[a-j]|(?:option|choice|选项)[a-j0-9]")
_WORKED_ANSWER = re.compile(r"(?:####\s*|\\boxed\{)(-?[\d,.]*\d)\W*\Z")
_NUMBER = r"((?:(?<![\w)])-)?\$?\d++(?:,\d{3})*+(?:\.\d+)?+)"
# The number that is called the answer, or else the last one.
_FINAL_NUMBER = (
    r"(?si)\A.*(?:####|boxed\{|answer(?: is|:)|答案[是为]?)[\s*:：]*"
    rf"{_NUMBER}(?! *[-+*×x/=] ).*|{_NUMBER}"
)
# The letter that is called the answer, or else one that opens the reply or is all of its last
# line. `A or B` chooses nothing, and neither does a copy of all the choices.
_LETTER = (
    r"(?:(?i:answer|(?:option|choice) is|boxed|答案|(?<!不)选择?|选项[是为])"
    r"(?i:\W|is|option|[是为应]|选项)*"
    r"|\A\W*(?=[A-Z]+(?! \w))(?![\s\S]*\n\W*[A-Z][.)])|\n\W*(?=[A-Z]+\W*\Z))"
    r"([A-{last}]+)(?![A-Za-z]|\W*(?:or|and|[或和,/、])\W*[A-{last}]\b)"
)
_TEXTS, _FROM_0 = "the choices' texts", "indexes, with 0 for A"
_WAYS = ("letters", _TEXTS, "the choices' labels", _FROM_0, "indexes, with 1 for A")
_ASK_FOR_A_LETTER = {
    (False, False): "Answer with the letter of the right choice.",
    (False, True): "Answer with the letters of all right choices, in order and with no spaces.",
    (True, False): "请回答正确选项的字母。",
    (True, True): "请按顺序连写所有正确选项的字母。",
}


class Layout(NamedTuple):
    name: str
    rows: Sequence[Record]
    check: str | None = None
    """How a reply is compared with the expected answer."""
    note: str = ""


def layout_of(rows: Sequence[Record], asked: Sequence[tuple[str, str]]) -> Layout | None:
    filled = [key for key in columns_of(rows) if not all(is_blank(v.get(key)) for _, v in rows)]
    of = assigned(filled, _FIELDS) | dict(asked)
    question, answer = of.get("input", ""), of.get("expected", "")
    column = dict(asked).get("expected", "expected")
    if question not in filled or sum(name == "input" for name, _ in asked) > 1:
        return None
    if {"test", "entry_point"} <= {*filled} or "test_list" in filled:
        return Layout("functions", [(at, _function(dict(row), question)) for at, row in rows])
    if layout := _multiple_choice(rows, of, column):
        return layout
    ends = [_WORKED_ANSWER.search(str(row.get(answer))) for _, row in rows]
    worked = [
        (at, {**row, answer: end[1], "solution": row[answer], "extract": _FINAL_NUMBER})
        for (at, row), end in zip(rows, ends, strict=True)
        if end
    ]
    return Layout("worked answers", worked, "number") if all(ends) else None


def _function(row: dict[str, Any], question: str) -> dict[str, Any]:
    """HumanEval gives a function's start. MBPP describes one, and only its tests name it."""
    given = row.pop(question, "")
    if "code" in row:
        row["solution"] = row.pop("code")
    if "test_list" in row:
        tests = "\n".join(map(as_text, structure(row.pop("test_list")) or ()))
        setup = [row.get("test_setup_code") or "", *(structure(row.get("test_imports")) or ())]
        code = {"tests": "\n".join([*setup, tests]).strip()}
        return row | {"input": f"{given}\nIt must pass these tests:\n{tests}", "code": code}
    tests = f"{row.pop('test', '')}\ncheck({row.get('entry_point')})\n"
    return row | {"input": given, "code": {"tests": tests, "start": given}}


def _choices(row: Mapping[str, Any], of: Mapping[str, str]) -> dict[str, Any]:
    """Each choice by its key in the row, or by its label in the one column that holds them all."""
    match structure(row.get(of.get("choices", ""))):
        case {"text": list(texts), "label": list(labels)} if len(labels) <= len(ascii_uppercase):
            return dict(zip(map(str, labels), texts, strict=False))
        case dict(labelled) if len(labelled) <= len(ascii_uppercase):
            return labelled
        case list(texts):
            return dict(zip(ascii_uppercase, texts, strict=False))
    keys = sorted((key for key in row if _A_CHOICE.fullmatch(plain_name(key))), key=plain_name)
    return {key: row[key] for key in keys if not is_blank(row[key])}


def _multiple_choice(rows: Sequence[Record], of: Mapping[str, str], column: str) -> Layout | None:
    """The right letters go into `column`. A file gives all of its answers in one way."""
    answer = of.get("expected", "")
    given = [(row.get(answer), _choices(row, of)) for _, row in rows]
    if 2 * sum(len(choices) >= (2 if answer else 4) for _, choices in given) <= len(rows):
        return None
    ways = {way: [_letters(right, _names(each, way)) for right, each in given] for way in _WAYS}
    way = min(ways, key=lambda way: ways[way].count(None))
    if 2 * (letters := ways[way]).count(None) > len(rows):
        return None
    fix = "write its letter, or read the file as it is with --from table"
    if None in letters:
        place, row = rows[letters.index(None)]
        raise ConfigError(
            f"{place}: the answer {clip(as_text(row[answer]), 60)} is no choice; {fix}"
        )
    if way == _TEXTS and None not in ways[_FROM_0] and ways[_FROM_0] != letters:
        raise ConfigError(f"{rows[0][0]}: the answer may be a choice's text or its index; {fix}")
    note = f"the answers were read as {way}" if way != _WAYS[0] else ""
    return Layout("multiple choice", _as_questions(rows, letters, of, column), "exact", note)


def _as_questions(
    rows: Sequence[Record], letters: list[Any], of: Mapping[str, str], column: str
) -> list[Record]:
    question, answer = of["input"], of.get("expected")
    has_several, written = any(len(each) > 1 for each in letters), list[Record]()
    for (place, row), right in zip(rows, letters, strict=True):
        choices = _choices(row, of)
        lines = list(map(_choice_line, ascii_uppercase, choices.values()))
        told = [as_text(row[key]) for key in (of.get("passage"), question) if key and row.get(key)]
        is_chinese = re.search(f"[{UNSPACED}]", "".join(told)) is not None
        parts = [*told, "\n".join(lines), _ASK_FOR_A_LETTER[is_chinese, has_several]]
        taken = (*choices, of.get("choices"), of.get("passage"), answer)
        new = {key: value for key, value in row.items() if key not in taken}
        new[question] = "\n\n".join(parts)
        if right:
            new |= {column: right, "extract": _LETTER.replace("{last}", lines[-1][0])}
        written.append((place, new))
    return written


def _choice_line(letter: str, choice: Any) -> str:
    """Some files have the letter in the text already. `A. thaliana` does not."""
    text = re.sub(rf"\A(?:\({letter}\)|{letter}[.．、] ?+(?![a-z]))", "", as_text(choice))
    return f"{letter}. {text.strip()}"


def _names(choices: dict[str, Any], way: str) -> list[Any]:
    """What an answer would call each choice."""
    indexes = range(len(choices))
    names = (ascii_uppercase[: len(choices)], choices.values(), choices, indexes)
    return list((*names, [i + 1 for i in indexes])[_WAYS.index(way)])


def _letters(answer: Any, names: list[Any]) -> str | None:
    if is_blank(answer):
        return ""
    if answer in names:
        return ascii_uppercase[names.index(answer)]
    if type(answer) is int:  # so it is an index, even if a choice reads the same
        return None
    text = str(answer).upper() if len(str(answer)) == 1 else str(answer)
    parts = answer if isinstance(answer, list) else re.findall(r"-?\d+|[^\W\d]", text)
    parts = [
        int(each) if names[:1] in ([0], [1]) and str(each).isdecimal() else each for each in parts
    ]
    if parts and all(each in names for each in parts):
        return "".join(sorted(ascii_uppercase[names.index(each)] for each in parts))
    return None
