"""Renders a document as lines for a terminal. No text can drive the terminal or a CI runner."""

import textwrap
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pytest_aigate.reports import document as doc
from pytest_aigate.util.text import clip, counted, listed, printable

Colour = Literal["red", "yellow", "green"]

WIDEST = 120
_MOST_NAMES = 8
_MOST_CASES = 3
_COLOURS: dict[str | None, Colour] = {"PASS": "green", "FAIL": "red", "ERROR": "red"}


@dataclass
class Line:
    text: str
    colour: Colour | None = None
    bold: bool = False

    def __post_init__(self) -> None:
        self.text = printable(self.text.replace("\n", " "))


def colour_of(verdict: str | None) -> Colour:
    return _COLOURS.get(verdict, "yellow")


def render(sections: Iterable[doc.Section], width: int = WIDEST) -> list[Line]:
    """An empty line separates the sections."""
    lines: list[Line] = []
    for section in sections:
        if not section.is_detail and (shown := blocks(section.blocks, width)):
            lines += [Line(""), *shown]
    return lines[1:]


def closing(document: doc.Document, verdict: str | None, folder: Path) -> list[Line]:
    """The page to open, and the verdict once more, where the eye lands."""
    page = folder / "report.html"
    lines = [where_to_look(page)] if page.exists() else []
    if verdict:
        lines.append(Line(f"{verdict}: {document.conclusion}", colour_of(verdict), bold=True))
    return lines


def where_to_look(page: Path) -> Line:
    with suppress(ValueError):
        page = page.absolute().relative_to(Path.cwd())
    return Line(f"Reports: {page}")


def blocks(content: Iterable[doc.Block], width: int = WIDEST) -> list[Line]:
    return [line for block in content for line in _block(block, width)]


def _block(block: doc.Block, width: int) -> Iterable[Line]:
    match block:
        case doc.Note():
            return _note(block, width)
        case doc.Notes():
            return _notes(block, width)
        case doc.Names():
            names, rest = block.first(_MOST_NAMES)
            return _note(doc.Note(", ".join(names) + rest, block.label), width)
        case doc.Table():
            return _table(block)
        case doc.Cases():
            return _cases(block, width)
        case doc.Diff():
            return [Line(f"  {t}", "red" if t[0] == "-" else "green") for t in block.lines]


def _note(note: doc.Note, width: int) -> Iterator[Line]:
    if not note.text:
        return
    start = note.label and f"{note.label}: "
    if note.verdict:
        yield Line(f"{note.verdict} {note.label}", colour_of(note.verdict), bold=True)
        start = "  "
    wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    wrapper.initial_indent, wrapper.subsequent_indent = start, " " * min(len(start), 16)
    for text in [start + note.text] if note.is_command else wrapper.wrap(note.text):
        yield Line(text, "yellow" if note.is_caution else None)
    yield from names_line("  cases", note.cases, width)


def _notes(block: doc.Notes, width: int) -> list[Line]:
    shown = block.notes[: block.brief]
    rest = len(block.notes) - len(shown)
    if block.label:
        text = "; ".join(note.text for note in shown if note.text)
        return blocks([doc.Note(f"{text}; and {rest} more" if rest else text, block.label)], width)
    return blocks(shown, width) + _more(rest, block.noun)


def _more(rest: int, noun: str) -> list[Line]:
    return [Line(f"and {counted(rest, f'more {noun}')}")] if rest else []


def names_line(label: str, names: Sequence[str], width: int) -> list[Line]:
    """As many names as fit on one line."""
    fitting = (f"{label}: {listed(names, most)}" for most in range(5, 0, -1))
    text = next((text for text in fitting if len(text) <= width), f"{label}: {listed(names, 1)}")
    return [Line(text)] if names else []


def _cases(block: doc.Cases, width: int) -> Iterator[Line]:
    if block.cases:
        yield Line(block.heading, bold=True)
    for case in block.cases[:_MOST_CASES]:
        yield Line(f"  {case.id} ({case.state})")
        for evidence in case.evidence:
            text = printable(f"    {' '.join(evidence.split())}")
            yield Line(text if len(text) <= width else f"{text[: width - 1].rstrip()}…")
    yield from names_line("  also", [case.id for case in block.cases[_MOST_CASES:]], width)


def _table(table: doc.Table) -> list[Line]:
    """A column with no value is left out."""
    if not table.rows:
        return []
    shown = table.rows[: table.brief]
    rows = [table.header, *([clip(name, table.longest_name), *cells] for name, *cells in shown)]
    columns = []
    for column, to_the_right in zip(zip(*rows, strict=True), table.holds_figures, strict=True):
        cells = [Line(cell).text for cell in column]  # measured as they will be printed
        width = max(map(display_width, cells))
        if any(cells[1:]):
            columns.append([padded(cell, width, to_the_right=to_the_right) for cell in cells])
    header, *texts = ("  ".join(cells).rstrip() for cells in zip(*columns, strict=True))
    colours = [colour_of(verdict) if verdict else None for verdict in table.verdicts]
    lines = map(Line, texts, colours or [None] * len(texts))
    return [Line(header, bold=True), *lines, *_more(len(table.rows) - len(shown), table.noun)]


def display_width(text: str) -> int:
    """A Chinese character takes two columns of a terminal, and an accent over a letter none."""
    spacing = (each for each in text if unicodedata.category(each) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in spacing)


def padded(text: str, width: int, *, to_the_right: bool = False) -> str:
    padding = " " * (width - display_width(text))
    return padding + text if to_the_right else text + padding
