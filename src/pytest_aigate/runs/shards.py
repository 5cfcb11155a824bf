"""What a shard leaves in its report folder."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import timedelta
from itertools import chain
from pathlib import Path

from pytest_aigate.gate.records import Entry
from pytest_aigate.gate.report import Report
from pytest_aigate.runs.journal import as_line, replacing

SHARD_RESULTS = "results.jsonl"


def write_results(folder: Path, entries: Iterable[Entry], report: Report) -> None:
    """A copy of the shard's journal, from entries that are fit to be shared."""
    ending = report.ending(report.started_at + timedelta(seconds=report.duration_s or 0))
    with replacing(folder / SHARD_RESULTS) as file:
        file.writelines(f"{as_line(entry)}\n".encode() for entry in chain(entries, [ending]))
