"""Finds a project's stored runs."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from pytest_aigate.errors import ConfigError
from pytest_aigate.gate.records import RunEnd
from pytest_aigate.runs.journal import SUFFIX, parse_entry, runs_folder
from pytest_aigate.text import listed

_LONGEST_ENDING = 2**20


def journals(root: Path) -> list[Path]:
    """From the oldest to the one that was written last."""
    found = []
    for path in runs_folder(root).glob(f"*{SUFFIX}"):
        with suppress(FileNotFoundError):
            found.append((path.stat().st_mtime_ns, path))
    return [path for _, path in sorted(found)]


def find_run(root: Path, name: str) -> Path:
    """`name` is a run's id, the start of one, or `last`."""
    paths = journals(root)
    matches = [path for path in paths if path.stem == name]
    matches = matches or (paths[-1:] if name == "last" else [])
    matches = matches or [path for path in paths if path.stem.startswith(name)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise ConfigError(f"'{name}' fits {listed([p.stem for p in matches])}; give more of the id")
    raise ConfigError(f"{runs_folder(root)} holds no run '{name}'; `aigate history` lists the runs")


def ending(journal: Path) -> RunEnd | None:
    """Read from the last line alone. None for a run that is going on or was cut off."""
    with suppress(OSError, ValidationError), journal.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _LONGEST_ENDING))
        entry = parse_entry(file.read().rstrip().rpartition(b"\n")[2])
        return entry if isinstance(entry, RunEnd) else None
    return None
