"""Reads the file that `aigate calibrate` takes."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from pytest_aigate.checks.judge.rubrics import SCORES
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.text import as_text, counted, listed
from pytest_aigate.workbench import spreadsheets
from pytest_aigate.workbench.calibrate.labels import Label, plain, read_label
from pytest_aigate.workbench.reading.cells import structure
from pytest_aigate.workbench.reading.decoding import utf_8_only
from pytest_aigate.workbench.reading.documents import read_documents
from pytest_aigate.workbench.reading.names import assigned, names_of, plain_name

_NAMES = {
    "id": names_of("id", "item"),
    "human": names_of("human"),
    "judge": names_of("judge"),
    "input": names_of("input"),
    "output": names_of("output", "answer"),
    "output_a": names_of("output_a"),
    "output_b": names_of("output_b"),
    "reference": names_of("reference", "expected"),
    "evidence": ("evidence", *names_of("context", "evidence")),
    "pairwise": names_of("pairwise", "criterion"),
}
_TEXTS = [
    name for key in ("id", "output", "output_a", "output_b", "reference") for name in _NAMES[key]
]
_RATER = re.compile(r"(?:human|rater|annotator)(?:_?\d+|_[^\W_]+)")
_NOT_A_RATER = re.compile(r"_(?:id|name|notes?|comments?|reason|mean|avg|average|count|alpha)$")
_ORDERS = ("judge_ab", "judge_ba")
_MOST_PROBLEMS = 10


@dataclass(slots=True)
class LabelledRow:
    id: str
    place: str
    human: list[Label]
    judge: list[Label | None] | None
    """One verdict, or one for each order of a comparison. None when the row records none."""
    texts: dict[str, Any]
    """Its other columns."""
    judge_passes: bool | None = None
    """Whether the check passed it, if it was judged now and not read from the file."""
    pass_mark: float | None = None
    """The lowest score that passes that check."""
    reason: str = ""
    dimensions: dict[str, LabelledRow] = field(default_factory=dict)
    """For each dimension of a rubric that raters scored: a row with just those scores."""


class _NoHumanColumn(ValueError):
    pass


def read_rows(path: Path) -> list[LabelledRow]:
    rows: dict[str, LabelledRow] = {}
    problems = []
    is_table = path.suffix.lower() in spreadsheets.SUFFIXES
    for line, written in _records(path):
        place = f"{path}:{line}"
        try:
            row = _row(_by_column(written), place, str(line))
            if (first := rows.setdefault(row.id, row)) is not row:
                raise ValueError(
                    f"the id '{row.id}' is also at {first.place}; "
                    "change one, or put all raters' labels in one row"
                )
        except ValueError as error:
            problems.append(f"{place}: {error}")
            if is_table and isinstance(error, _NoHumanColumn):
                break
    refuse(problems)
    if not rows:
        raise ConfigError(f"{path}: there are no rows; each needs id, human, and judge or texts")
    *_, last = rows.values()
    # A row of totals would distort the correlation.
    if is_table and last.human and spreadsheets.TOTALS.fullmatch(last.id):
        fix = "delete it or, if it is an answer, give it another id"
        raise ConfigError(f"{last.place}: '{last.id}' looks like a row of totals; {fix}")
    return list(rows.values())


def refuse(found: Iterable[str]) -> None:
    problems = list(found)
    if rest := problems[_MOST_PROBLEMS:]:
        problems[_MOST_PROBLEMS:] = [f"and {counted(len(rest), 'more problem')}"]
    if problems:
        raise ConfigError(*problems)


def _records(path: Path) -> Iterator[tuple[int, object]]:
    """Each row after its line. The rows of one array are numbered as if each had a line."""
    if path.suffix.lower() in spreadsheets.SUFFIXES:
        known = [*chain(*_NAMES.values()), "human_1", "rater_1"]
        for row in spreadsheets.read_table(path, known).rows:
            cells = row.cells.items()  # a cell may hold JSON where a list or a mapping is meant
            yield row.line, {k: v if plain_name(k) in _TEXTS else structure(v) for k, v in cells}
        return
    for document in read_documents(path, utf_8_only()):
        line = document.place.rpartition(":")[2]
        rows = document.value if isinstance(document.value, list) else [document.value]
        yield from enumerate(rows, int(line) if line.isdecimal() else 1)


def _by_column(written: object) -> dict[str, Any]:
    if not isinstance(written, dict):
        raise ValueError('not an object; write {"id": ..., "human": ..., "judge": ...}')
    found = {spreadsheets.column_name(key): value for key, value in written.items()}
    if isinstance(found.get("context"), dict):  # a case's own context, which no judge may see
        del found["context"]
    # `label (pass or fail)` heads a rater's blind sheet, which is not to be read here.
    plain_ones = [column for column in found if "(" not in column]
    renamed = {column: name for name, column in assigned(plain_ones, _NAMES).items()}
    return {renamed.get(column, column): value for column, value in found.items()}


def _row(fields: dict[str, Any], place: str, line: str) -> LabelledRow:
    raters = [name for name in fields if _RATER.fullmatch(name) and not _NOT_A_RATER.search(name)]
    raters = ["human"] if "human" in fields else raters
    if not raters:
        is_sheet = any(name.startswith("label_(") for name in fields)
        fix = "read a rater's sheet with `aigate label import`" if is_sheet else "add it"
        raise _NoHumanColumn(f"there is no `human` among {listed(list(fields), 10)}; {fix}")
    human = [each for name in raters for each in _given(fields.pop(name), name)]
    if "undecided" in human:
        raise ValueError("human: only a judge can be undecided; write tie, or leave it empty")
    judge = None
    if all(name in fields for name in _ORDERS):
        judge = [each for name in _ORDERS for each in _labels(fields.pop(name), name)]
    elif "judge" in fields:
        judge = _labels(fields.pop("judge"), "judge") or [None]
    given = fields.pop("id", None)
    name = "" if given is None else as_text(given).strip()
    name = name or f"line {line}"
    dimensions = {
        dimension: LabelledRow(name, place, scores, None, {})
        for dimension, scores in _dimension_scores(fields).items()
    }
    return LabelledRow(name, place, human, judge, fields, dimensions=dimensions)


def _dimension_scores(fields: dict[str, Any]) -> dict[str, list[Label]]:
    """Remove and return the dimensions' scores, written as one mapping or as a column each."""
    written = fields.pop("dimensions", None) or {}
    if not isinstance(written, dict):
        raise ValueError('dimensions: write the scores by name, as in {"tone": [4, 5]}')
    for column in [each for each in fields if each.startswith("dimension_")]:
        written[column.removeprefix("dimension_")] = fields.pop(column)
    found = {}
    for name, value in written.items():
        scores = _given(value, "dimension")
        for each in scores:
            if not (isinstance(each, float) and min(SCORES) <= each <= max(SCORES)):
                raise ValueError(f"{name}: {plain(each)} should be a score from 1 to 5")
        if scores:
            found[name] = scores
    return found


def _given(value: object, column: str) -> list[Label]:
    return [each for each in _labels(value, column) if each is not None]


def _labels(value: object, column: str) -> list[Label | None]:
    if isinstance(value, dict):
        value = list(value.values())
    elif isinstance(value, str):
        text = value.strip().strip("[]")
        if column in ("human", "dimension") and re.fullmatch(r"[1-9],\d", value.strip()):
            raise ValueError(
                f'{column}: "{text}" may be one score or two; '
                f"write {text.replace(',', '.')}, or {text.replace(',', ';')}"
            )
        is_decimal = re.fullmatch(r"-?\d+,\d+", value.strip())
        parts = [text] if is_decimal else re.split(r"[,;|]", text)
        value = [each.strip().strip("'\"") for each in parts]
    try:
        return [read_label(each) for each in (value if isinstance(value, list) else [value])]
    except ValueError as error:
        raise ValueError(f"{column}: {error}") from None
