"""Reads raters' spreadsheets back, and writes the file that `aigate calibrate` takes."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_aigate.checks.judge.rubrics import SCORES
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.files import blaming, write_whole
from pytest_aigate.util.models import Record
from pytest_aigate.util.text import clip, counted, listed
from pytest_aigate.workbench import spreadsheets
from pytest_aigate.workbench.calibrate.labels import (
    FORMS,
    KEY_FILE,
    LABEL_HEADINGS,
    Batch,
    Label,
    dimension_heading,
    kind_of,
    plain,
    read_batch,
    read_label,
)
from pytest_aigate.workbench.calibrate.measure import alpha, low_agreement
from pytest_aigate.workbench.calibrate.rows import refuse

LEAST_KNOWN_RIGHT = 0.85


@dataclass(frozen=True)
class _Rating:
    """What one rater gave one item."""

    label: Label
    dimensions: dict[str, float]


class Rater(Record):
    name: str
    labelled: int
    blank: int
    known: int
    """How many items with a known answer they labelled."""
    known_right: int
    flagged: bool
    used: bool


class Gathered(Record):
    format: int = 1
    path: str
    rows: int
    human_alpha: float | None
    raters: list[Rater]
    notes: list[str]


def gather(
    given: Sequence[Path], key: Path | None, out: Path | None, keep_flagged: bool
) -> Gathered:
    key = key or (given[0] if given[0].is_dir() else given[0].parent) / KEY_FILE
    out = out or key.with_name("labels.jsonl")
    batch = read_batch(key)
    if out.suffix.lower() != ".jsonl":
        raise ConfigError(f"--out {out}: the labels are written as JSONL; end the name in .jsonl")
    sheets = _sheets_by_rater(given, batch)
    raters = [_rater(name, ratings, batch, keep_flagged) for name, ratings in sheets.items()]
    used = [sheets[each.name] for each in raters if each.used]
    votes = {
        code: [ratings.get(code) for ratings in used]
        for code, item in batch.items.items()
        if item.known is None and any(code in ratings for ratings in used)
    }
    if not votes:
        flagged = [each.name for each in raters if each.flagged]
        raise ConfigError(
            f"only flagged raters gave labels ({listed(flagged)}); --keep-flagged uses them anyway"
            if flagged
            else "no sheet holds a label; fill in the label column, and save the sheets"
        )
    rows = (
        {"check": batch.check} | batch.items[code].texts | _as_columns(ratings)
        for code, ratings in votes.items()
    )
    with blaming(out, "give another --out"):
        out.parent.mkdir(parents=True, exist_ok=True)
        write_whole(out, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))
    items = [[each.label for each in ratings if each] for ratings in votes.values()]
    human_alpha = alpha(items, batch.kind)
    notes = low_agreement(human_alpha)
    if len(sheets) < len(batch.raters):
        notes.append(f"Read {len(sheets)} of the {counted(len(batch.raters), 'sheet')} exported.")
    return Gathered(
        path=str(out), rows=len(votes), human_alpha=human_alpha, raters=raters, notes=notes
    )


def _as_columns(ratings: Sequence[_Rating | None]) -> dict[str, object]:
    """One item's labels and scores as lists, with a position for every rater."""
    names = dict.fromkeys(name for each in ratings if each for name in each.dimensions)
    human = [each and plain(each.label) for each in ratings]
    dimensions = {name: [e and plain(e.dimensions.get(name)) for e in ratings] for name in names}
    return {"human": human, "dimensions": dimensions} if dimensions else {"human": human}


def _sheets_by_rater(given: Sequence[Path], batch: Batch) -> dict[str, dict[str, _Rating]]:
    """Each rater's labels. A blank sheet is ignored: saving in another format leaves one behind."""
    paths = [
        path
        for each in given
        for path in (sorted(each.iterdir()) if each.is_dir() else [each])
        if path == each
        or (path.suffix.lower() in spreadsheets.SUFFIXES and path.name[0] not in "~.")
    ]
    sheets: dict[str, dict[str, _Rating]] = {}
    sources: dict[str, Path] = {}
    problems: list[str] = []
    for path in dict.fromkeys(paths):
        labels = _read_sheet(path, batch, problems)
        name = _whose(path, batch.raters)
        if labels and sheets.get(name):
            problems.append(f"{path} and {sources[name]} both hold {name}'s labels; keep one")
        elif not sheets.get(name):
            sheets[name], sources[name] = labels, path
    refuse(problems)
    return sheets


def _whose(path: Path, raters: Sequence[str]) -> str:
    """`ana (1).xlsx` and `ana-done.csv` are ana's, so that a copy is not a second rater."""
    stem = path.stem.casefold()
    fitting = (
        name
        for name in raters
        if stem.startswith(name.casefold()) and not stem[len(name) :][:1].isalnum()
    )
    return max(fitting, key=len, default=path.stem)


def _read_sheet(path: Path, batch: Batch, problems: list[str]) -> dict[str, _Rating]:
    table = spreadsheets.read_table(path, ["item", "question", "label", LABEL_HEADINGS[batch.kind]])
    columns = {each: spreadsheets.column_name(dimension_heading(each)) for each in batch.dimensions}
    others = (name for name in table.headings if name not in columns.values())
    column = next((name for name in others if name.startswith("label")), None)
    if column is None or "item" not in table.headings:
        fix = "restore those headings, or move this file away if it is not a rater's sheet"
        raise ConfigError(f"{path}:{table.line}: the columns item and label are needed; {fix}")
    ratings: dict[str, _Rating] = {}
    for row in table.rows:
        code = row.cells["item"].strip().lower()
        try:
            label = _fitting(read_label(row.cells[column]), batch)
            cells = {name: read_label(row.cells.get(each)) for name, each in columns.items()}
            scores = {name: float(s) for name in cells if (s := _fitting(cells[name], batch))}
            if label is None and not scores:
                continue
            if code not in batch.items:
                raise ValueError(f"'{clip(code, 40)}' is not an item of this export; check --key")
            rating = _rating(label, scores, batch.items[code].weights)
            if ratings.setdefault(code, rating) != rating:
                raise ValueError(f"{code} has another label further up; keep one")
        except ValueError as error:
            problems.append(f"{path}:{row.line}: {error}")
    return ratings


def _rating(label: Label | None, scores: dict[str, float], weights: dict[str, float]) -> _Rating:
    """If the whole has no score, it gets the dimensions' weighted mean, as from a judge."""
    scores = {name: score for name, score in scores.items() if name in weights}
    if label is None:
        if not weights or len(scores) < len(weights):
            raise ValueError("score every dimension of this item's rubric, or label the whole")
        total = sum(weights[name] * scores[name] for name in weights)
        label = round(total / sum(weights.values()), 9)
    return _Rating(label, scores)


def _fitting(label: Label | None, batch: Batch) -> Label | None:
    if batch.kind == "pass_fail" and label in (0.0, 1.0):
        return "pass" if label else "fail"
    off_scale = isinstance(label, float) and not min(SCORES) <= label <= max(SCORES)
    if label is not None and (kind_of(label) != batch.kind or off_scale or label == "undecided"):
        wanted = "a score from 1 to 5" if batch.kind == "score" else FORMS[batch.kind]
        raise ValueError(f"the label {plain(label)} should be {wanted}")
    return label


def _rater(name: str, labels: dict[str, _Rating], batch: Batch, keep_flagged: bool) -> Rater:
    tests = [
        _matches(labels[code].label, item.known)
        for code, item in batch.items.items()
        if item.known is not None and code in labels
    ]
    flagged = sum(tests) < LEAST_KNOWN_RIGHT * len(tests) - 1e-9
    return Rater(
        name=name,
        labelled=len(labels),
        blank=len(batch.items) - len(labels),
        known=len(tests),
        known_right=sum(tests),
        flagged=flagged,
        used=bool(labels) and (keep_flagged or not flagged),
    )


def _matches(label: Label, known: Label) -> bool:
    """Whether a label is right. A score may be one point off, as careful people's often are."""
    if isinstance(label, float) and isinstance(known, float):
        return abs(label - known) <= 1
    return label == known
