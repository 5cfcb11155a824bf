"""Reads CSV, TSV and xlsx as people save them, and writes sheets that hold no formula."""

import csv
import io
import re
import warnings
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, time
from decimal import ROUND_HALF_UP, Decimal
from itertools import chain, islice
from pathlib import Path
from typing import Any

from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.files import MAX_USER_FILE_BYTES, read_bytes, write_whole
from pytest_aigate.util.text import describe, encodable, suggestion
from pytest_aigate.workbench.reading.decoding import Decoder, suffix_of, utf_8_only
from pytest_aigate.workbench.reading.names import plain_name

_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|[0#?][0#?,]*(?:\.[0#?]*)?|\.[0#?]+|General|.')
# Formats that are not handled: conditions, fractions, exponents, text, and scaling by 1,000.
_NOT_COVERED = re.compile(r"\[[<>=].*|[/Ee@,]|[0#?].*,")

SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm")
MAX_BYTES = MAX_USER_FILE_BYTES
MAX_XLSX_CELL = 32_767
_HEADER_WITHIN = 25  # the header is among this many non-empty rows
_SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*(?=[\r\n])', re.IGNORECASE)
# Leading apostrophes match too, so that removing one on reading always undoes adding one.
_FORMULA = re.compile(r"['\s]*[=+\-@＝＋－＠]")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
_XML_ESCAPE = re.compile("_x(?![dD][89a-fA-F])([0-9A-Fa-f]{4})_")
_MERGED = re.compile(rb'mergeCell ref="([A-Z]{1,3})([0-9]{1,7}):[A-Z]{1,3}([0-9]{1,7})"')
# A formula whose result is empty text has t="str".
_NOT_CALCULATED = re.compile(
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>'
)
TOTALS = re.compile(
    r"(?i)(?:grand )?(?:totals?|sum|average|avg|mean|median|overall"
    r"|[合总總共小][计計]|平均值?)[:：]?"
)
_MARKDOWN = re.compile(r"```\w*|:?-{3,}:?(?: :?-{3,}:?)*")
Cell = str | int | float | None
_Line = tuple[int, list[str]]


def as_shown(value: float, number_format: str) -> str:
    """The number as this format shows it. A format that is not handled gives the plain number."""
    plain = str(value) if isinstance(value, int) else f"{value:.15g}"
    if number_format == "General" or not (number := Decimal(plain)).is_finite():
        return plain
    sections: list[list[str]] = [[]]  # for positive numbers, negative numbers and zero
    for token in _TOKEN.findall(number_format):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    index = 1 if number < 0 else 2 if number == 0 else 0
    tokens = sections[index if index < len(sections) else 0]
    slots = [token for token in tokens if re.match(r"\.?[0#?]|General", token)]
    if len(slots) != 1 or any(map(_NOT_COVERED.fullmatch, tokens)) or abs(number) >= 10**15:
        return plain
    digits = _digits(abs(number) * (100 if "%" in tokens else 1), slots[0])
    text = "".join(digits if token == slots[0] else _literal(token) for token in tokens).strip()
    if not re.search(r"[0-9]", digits):  # an accounting format shows zero as a dash
        return plain
    return f"-{text}" if number < 0 and len(sections) == 1 else text


def _digits(number: Decimal, slot: str) -> str:
    if slot == "General":
        return f"{number.normalize():f}"
    whole_slot, point, fraction_slot = slot.partition(".")
    rounded = number.quantize(Decimal(10) ** -min(len(fraction_slot), 10), ROUND_HALF_UP)
    whole, _, fraction = f"{rounded:{',' * (',' in whole_slot)}f}".partition(".")
    whole = whole.lstrip("0").zfill(whole_slot.count("0"))
    return whole + point + fraction.rstrip("0").ljust(fraction_slot.count("0"), "0")


def _literal(token: str) -> str:
    """Colours, padding and fill show no text; `[$€-407]` shows its currency sign."""
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]
    return "" if token[0] in "[_*" else token.strip('"').removeprefix("\\")


def column_name(heading: str) -> str:
    """`Case ID`, ` case-id ` and `case_id` all name the column `case_id`."""
    return re.sub(r"[\s-]+", "_", heading.strip().casefold())


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    cells: dict[str, str]
    """Every column by its `column_name`. An empty cell is ''."""


@dataclass(frozen=True, slots=True)
class Table:
    line: int
    """The line of the header."""
    headings: dict[str, str]
    """Each `column_name`, with its heading as typed. A column with none is `column_3`."""
    rows: list[Row]
    other_sheets: tuple[str, ...] = ()
    """The sheets of a workbook that hold something and were not read."""


def read_table(
    path: Path,
    known: Iterable[str] = (),
    *,
    sheet: str | None = None,
    as_typed: bool = False,
    decoder: Decoder | None = None,
) -> Table:
    """Read a sheet, or raise ConfigError.

    `known` are headings that the caller could use. They tell the header from a title above it, and
    choose the separator and the sheet. The apostrophe that `write_table` puts before a would-be
    formula is taken off, unless `as_typed`.
    """
    names = set(map(plain_name, known))
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        sheets = _sheets(path, read_bytes(path, MAX_BYTES))
        if sheet is not None and sheet not in sheets:
            raise ConfigError(f"{path}: no sheet '{sheet}'; {suggestion(sheet, sheets)}")
        sheet = sheet or max(sheets, key=lambda name: _fit(sheets[name], names)[0], default="")
        lines = sheets.pop(sheet, [])
        return _table(path, lines, names, () if not lines else tuple(sheets))
    lines = _csv_lines(path, (decoder or utf_8_only()).text(path), names)
    if not as_typed:
        lines = [(line, [_unguarded(cell) for cell in cells]) for line, cells in lines]
    return _table(path, lines, names, ())


def without_trimmings(table: Table) -> tuple[Table, dict[int, str]]:
    """Leave out Markdown's fence and rule, and closing totals. Also says why, by the line."""
    why: dict[int, str] = {}
    for count, row in enumerate(reversed(table.rows)):
        first, *others = [cell.strip() for cell in row.cells.values() if cell.strip()]
        are_figures = all(re.fullmatch(r"\W*\d[\W\d]*\w{0,9}", cell) for cell in others)
        if _MARKDOWN.fullmatch(" ".join([first, *others])):
            why[row.line] = "it is Markdown's, and no row"
        elif count == len(why) and TOTALS.fullmatch(first) and are_figures:
            why[row.line] = "it looks like a row of totals"
    return replace(table, rows=[row for row in table.rows if row.line not in why]), why


def _fit(lines: Iterable[_Line], names: set[str]) -> tuple[tuple[int, bool], int]:
    """How much the likeliest row looks like a header, and which row that is."""
    rows = [cells for _, cells in islice(lines, _HEADER_WITHIN)]
    has_columns = 2 * sum(len(cells) > 1 for cells in rows) > len(rows)
    fits, widest = [], 0
    for cells in rows:
        filled = sum(bool(cell.strip()) for cell in cells)
        known = len(names & set(map(plain_name, cells)))
        # A title is narrower than the header. So a row with only one known word is data if an
        # earlier row was as wide.
        could_be_data = known == 1 and filled <= widest > 1
        fits.append((0 if could_be_data else known, filled > 1 and has_columns))
        widest = max(widest, filled)
    return (max(fits), fits.index(max(fits))) if fits else ((-1, False), 0)


def _table(path: Path, lines: list[_Line], names: set[str], others: tuple[str, ...]) -> Table:
    if not lines:
        raise ConfigError(f"{path}: the file is empty; add a header and rows")
    lines = _with_a_header_of_choices(lines) or lines[_fit(lines, names)[1] :]
    (header_line, header), *body = lines
    filled = {index for _, cells in body for index, cell in enumerate(cells) if cell.strip()}
    columns: dict[str, int] = {}
    for index, heading in enumerate(header):
        name = column_name(heading) or f"column_{index + 1}"
        if name in columns:
            raise ConfigError(
                f"{path}:{header_line}: columns {columns[name] + 1} and {index + 1} are both "
                f"named '{heading.strip()}'; rename or remove one"
            )
        if heading.strip() or index in filled:
            columns[name] = index
    header_names, rows = list(map(column_name, header)), []
    for line, cells in body:
        if any(cell.strip() for cell in cells[len(header) :]):
            raise ConfigError(
                f"{path}:{line}: the row has more cells than the header on line {header_line}; "
                "name every column, and put quotes around text that holds the separator"
            )
        cells += [""] * (len(header) - len(cells))
        if all(column_name(cell) == name for cell, name in zip(cells, header_names, strict=False)):
            raise ConfigError(f"{path}:{line}: repeats the header of line {header_line}; remove it")
        rows.append(Row(line, {name: cells[index] for name, index in columns.items()}))
    headings = {name: header[index].strip() or name for name, index in columns.items()}
    return Table(header_line, headings, rows, others)


def _with_a_header_of_choices(lines: list[_Line]) -> list[_Line] | None:
    """MMLU's files have no header. Each row is a question, four choices and the right letter."""
    rows = [(line, cells) for line, cells in lines if any(map(str.strip, cells[2:]))]
    if rows and all(re.fullmatch("[A-D]", "".join(cells[5:]).strip()) for _, cells in rows):
        body = [each for each in lines if each[0] >= rows[0][0]]
        return [(rows[0][0], ["question", *"ABCD", "answer"]), *body]
    return None


def _csv_lines(path: Path, text: str, names: set[str]) -> list[_Line]:
    if not text.strip(f"{_SEPARATORS} \r\n"):
        return []
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    if declared := _SEPARATOR_LINE.match(text):
        separator, text = declared[1], text[declared.end() :]
    else:
        start = text[: 2**16]
        choices = "\t" if suffix_of(path) == ".tsv" and "\t" in start else _SEPARATORS

        def fit(separator: str) -> tuple[tuple[int, bool], int]:
            likeness, index = _fit(_split(path, start, separator, strict=False), names)
            return likeness, -index

        separator = max(choices, key=fit)
    return list(_split(path, text, separator, strict=True))


def _split(path: Path, text: str, separator: str, *, strict: bool) -> Iterator[_Line]:
    line = 1
    try:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=strict)
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, cells
            line = reader.line_num + 1
    except (csv.Error, ValueError) as error:
        fix = 'close the quote, and write a quote inside quoted text as ""'
        raise ConfigError(f"{path}:{line}: {error}; {fix}") from None


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _sheets(path: Path, content: bytes) -> dict[str, list[_Line]]:
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_BYTES:
                raise ConfigError(f"{path}: holds over {MAX_BYTES >> 20} MiB; split it")
        # openpyxl warns of each feature that it would drop on saving, and we only read.
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            return {sheet.title: lines for sheet in visible if (lines := _sheet_lines(path, sheet))}
    except ConfigError:
        raise
    except Exception as error:  # a damaged workbook fails in any of zipfile, zlib, XML or openpyxl
        raise ConfigError(f"{path}: {describe(error)}; save it again as .xlsx") from None


def _sheet_lines(path: Path, sheet: Any) -> list[_Line]:
    with sheet._get_source() as source:  # read-only openpyxl tells of neither merges nor formulas
        xml = source.read()
    if blank := _NOT_CALCULATED.search(xml):
        raise ConfigError(
            f"{path}: the formula in {sheet.title}!{blank[1].decode()} was never calculated; "
            "open the workbook in a spreadsheet program and save it"
        )
    sheet.reset_dimensions()  # some programs record a wrong size
    rows = enumerate(([_shown(cell) for cell in row] for row in sheet.iter_rows()), 1)
    lines = [(line, cells) for line, cells in rows if any(cell.strip() for cell in cells)]
    width = max((len(cells) for _, cells in lines), default=0)
    for _, cells in lines[:_HEADER_WITHIN]:
        cells += [""] * (width - len(cells))
    _fill_merged(_MERGED.findall(xml), lines)
    return lines


def _fill_merged(merged: list[tuple[bytes, bytes, bytes]], lines: list[_Line]) -> None:
    """A cell merged down several rows, such as a category, holds for each of them."""
    from openpyxl.utils import column_index_from_string

    numbers, filled_to = [line for line, _ in lines], dict[int, int]()
    for first, last, letters in sorted((int(a), int(b), name) for name, a, b in merged):
        column = column_index_from_string(letters.decode()) - 1
        if first <= filled_to.get(column, 0):  # only a damaged workbook has overlaps
            continue
        filled_to[column] = last
        rows = lines[bisect_left(numbers, first) : bisect_right(numbers, last)]
        if rows and rows[0][0] == first and column < len(top := rows[0][1]):
            for _, cells in rows[1:]:
                cells += [""] * (column + 1 - len(cells))
                cells[column] = top[column]


def _shown(cell: Any) -> str:
    """What a person sees in this cell. Dates and times are spelled the ISO way."""
    value = cell.value
    if isinstance(value, str):
        return _XML_ESCAPE.sub(lambda found: chr(int(found[1], 16)), value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return as_shown(value, cell.number_format)
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, time) and not value.second:
        return value.isoformat("minutes")
    return "" if value is None else str(value)


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    """Write xlsx or else CSV, by the suffix. Numbers stay numbers, and text stays text."""
    as_bytes = xlsx_bytes if path.suffix.lower() == ".xlsx" else csv_bytes
    write_whole(path, as_bytes(header, rows))


def csv_bytes(header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> bytes:
    """With a byte-order mark, without which Excel misreads UTF-8."""
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(
        [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row]
        for row in chain([header], rows)
    )
    return encodable(text.getvalue()).encode("utf-8-sig")


def xlsx_bytes(header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> bytes:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Alignment, Font
    from openpyxl.utils import get_column_letter

    table = [[_for_xml(cell, line) for cell in row] for line, row in enumerate([header, *rows], 1)]
    book = Workbook(write_only=True)
    sheet = book.create_sheet("Sheet1")
    sheet.freeze_panes = "A2"
    for index, column in enumerate(zip(*table[:200], strict=False), 1):
        longest = max(len(str(cell)) for cell in column)
        sheet.column_dimensions[get_column_letter(index)].width = min(max(longest + 2, 10), 60)
    wrapped, bold = Alignment(wrap_text=True, vertical="top"), Font(bold=True)

    def written(value: Cell, is_heading: bool) -> Any:
        cell: Any = WriteOnlyCell(sheet, value)
        cell.alignment = wrapped
        if is_heading:
            cell.font = bold
        if isinstance(value, str):
            cell.data_type = "s"
            if _FORMULA.match(value):
                cell.quotePrefix = True  # still text after someone edits it
        return cell

    for row in table:
        sheet.append([written(value, row is table[0]) for value in row])
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def _for_xml(cell: Cell, line: int) -> Cell:
    if not isinstance(cell, str):
        return cell
    text = _NOT_IN_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", encodable(cell))
    if len(text) > MAX_XLSX_CELL:
        raise ConfigError(
            f"row {line} has a text of {len(text):,} characters, and a cell of a workbook "
            f"holds {MAX_XLSX_CELL:,}; write a .csv file instead"
        )
    return text or None
