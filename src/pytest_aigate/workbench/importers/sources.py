"""Tells which tool a file comes from, and reads it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.text import listed
from pytest_aigate.workbench import spreadsheets
from pytest_aigate.workbench.importers import adk, benchmarks, nested, records
from pytest_aigate.workbench.importers.found import Found
from pytest_aigate.workbench.importers.promptfoo import cells
from pytest_aigate.workbench.importers.promptfoo.suite import CONFIG_KEYS, TEST_KEYS, Suite
from pytest_aigate.workbench.reading import documents
from pytest_aigate.workbench.reading.decoding import Decoder, suffix_of
from pytest_aigate.workbench.reading.documents import Entry, rows_in, shown, table_rows
from pytest_aigate.workbench.reading.names import plain_name
from pytest_aigate.workbench.spreadsheets import column_name

_PROMPTFOO_COLUMNS = ("__expected", "__description", "__metadata", "__provideroutput")


@dataclass(frozen=True)
class ImportOptions:
    source: str | None
    columns: Sequence[tuple[str, str]]
    """A field, and the heading of the column that feeds it."""
    check: str | None
    sheet: str | None
    decoder: Decoder


def read_source(path: Path, options: ImportOptions, checks: Collection[str]) -> Found:
    """`checks` are the keys of `expect`."""
    suffixes = (*spreadsheets.SUFFIXES, *documents.SUFFIXES)
    if suffix_of(path) not in suffixes:
        raise ConfigError(f"{path}: save it as one of {listed(suffixes, 9)}; code is never run")
    if options.sheet and not path.suffix.lower().startswith(".xls"):
        raise ConfigError(f"--sheet: {path} is not a workbook; remove the option")
    if suffix_of(path) in spreadsheets.SUFFIXES:
        return _read_table(path, options, checks)
    read = documents.read_documents(path, options.decoder)
    conversations = [each for document in read for each in adk.conversations_in(document)]
    if options.source == adk.SOURCE or (conversations and not options.source):
        if options.columns:
            raise ConfigError("an ADK file has no columns; remove --column")
        return adk.read(conversations, path, options.check, options.decoder)
    named = [plain_name(heading.partition(".")[0]) for _, heading in options.columns]
    entries = [_flat(entry) for document in read for entry in rows_in(document, named)]
    keys = [key for each in entries if isinstance(each.value, dict) for key in each.value]
    if _is_promptfoo(options, not (CONFIG_KEYS | TEST_KEYS).isdisjoint(keys)):
        return Suite(path, options.decoder).read(read)
    if "cases" in keys or "expect" in keys:
        raise ConfigError(f"{path}: these are golden cases already; copy the file as it is")
    rows: list[records.Record] = []
    for entry in entries:
        if not isinstance(entry.value, dict):
            raise ConfigError(f'{entry.place}: should be an object, such as {{"input": ...}}')
        rows.append((entry.place, {column_name(k): v for k, v in entry.value.items()}))
    return _read_records(rows, shown(path), options, checks)


def _flat(entry: Entry) -> Entry:
    """OpenAI's Evals API keeps a row under `item`, and the model's answer under `sample`."""
    match entry.value:
        case {"item": dict(item), **rest} if rest.keys() <= {"sample"}:
            sample = rest.get("sample")
            return entry._replace(value=(sample if isinstance(sample, dict) else {}) | item)
    return entry


def _is_promptfoo(options: ImportOptions, looks_like_it: bool) -> bool:
    is_promptfoo = options.source == "promptfoo" or (looks_like_it and not options.source)
    if is_promptfoo and (options.columns or options.check):
        raise ConfigError("a promptfoo file names its own checks; remove --column and --check")
    return is_promptfoo


def _read_table(path: Path, options: ImportOptions, checks: Collection[str]) -> Found:
    known = [alias for aliases in records.FIELDS.values() for alias in aliases]
    known += [*cells.HEADINGS, *checks, *(heading for _, heading in options.columns)]
    table = spreadsheets.read_table(
        path, known, sheet=options.sheet, as_typed=True, decoder=options.decoder
    )
    table, trimmed = spreadsheets.without_trimmings(table)
    name = shown(path)
    if _is_promptfoo(options, any(each.startswith(_PROMPTFOO_COLUMNS) for each in table.headings)):
        found = Suite(path, options.decoder).read_table(table, path)
    else:
        rows = [(each.place, each.value) for each in table_rows(table, path, name)]
        found = _read_records(rows, f"{name}:{table.line}", options, checks)
    for line, why in trimmed.items():
        found.remark("note", "row", f"left out, since {why}", f"{name}:{line}")
    for sheet in table.other_sheets:
        found.remark("not_imported", "sheet", f"'{sheet}' was not read; see --sheet", name)
    return found


def _read_records(
    rows: Sequence[records.Record], place: str, options: ImportOptions, checks: Collection[str]
) -> Found:
    source = options.source or records.source_of(records.columns_of(rows))
    if not rows:
        return Found(place, source)
    asked = [(column_name(name), column_name(heading)) for name, heading in options.columns]
    named, check = [column for _, column in asked], options.check
    if any("." in column for column in named):
        rows = [(at, nested.with_paths_taken_out(values, named)) for at, values in rows]
    if source in (nested.LANGSMITH, nested.LANGFUSE):
        rows = [(at, nested.as_flat_row(values, source, named)) for at, values in rows]
    layout = benchmarks.layout_of(rows, asked) if source == "table" and not options.source else None
    if layout:
        source, rows, check = layout.name, layout.rows, check or layout.check
    columns = records.Columns.choose(rows, asked, checks)
    if options.check and "expected" not in columns.of:
        raise ConfigError("--check: no column holds the answer; add --column expected=NAME")
    found = records.Records(Found(place, source), columns, checks).read(rows, check)
    if layout and layout.note:
        found.remark("note", "expected", layout.note)
    return found
