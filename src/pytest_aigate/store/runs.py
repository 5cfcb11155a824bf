"""Finds a project's stored runs."""

import os
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, get_args

from pydantic import AliasPath, AwareDatetime, Field, ValidationError

from pytest_aigate.records.changes import NOTHING_CHANGED
from pytest_aigate.records.journal_entries import RunEnd, Scope
from pytest_aigate.store.journal import (
    HEAD_BYTES,
    SUFFIX,
    make_runs_folder,
    parse_entry,
    peek,
    runs_folder,
)
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.files import is_claimed
from pytest_aigate.util.models import Record
from pytest_aigate.util.text import listed

SetApart = Literal["replays", "comparisons"]
"""The kinds of run that do not gate a release, and so are stored apart from those that do."""
SET_APART: tuple[SetApart, ...] = get_args(SetApart)
_ID_OF_A_RUN = "[0-9]*"
_TAIL_BYTES = (2**12, 2**22)  # how much to read; more, if there are very many slices


class Heading(Record):
    """The start of a journal's first line. The rest of that line lists every case."""

    run_id: str
    started_at: AwareDatetime
    scope: Scope
    shard: tuple[int, int] | None = None
    profile: str | None = Field(None, validation_alias=AliasPath("setup", "profile"))


def heading(journal: Path) -> Heading | None:
    with suppress(OSError, ValidationError), journal.open("rb") as file:
        return Heading.model_validate(peek(file.readline(HEAD_BYTES)))
    return None


def ending(journal: Path) -> RunEnd | None:
    """The journal's last record, if that ends the run. None if it is running or was cut off."""
    with suppress(OSError, ValidationError), journal.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        for length in _TAIL_BYTES:
            file.seek(max(0, size - length))
            _, whole, line = file.read().rstrip().rpartition(b"\n")
            if whole:
                entry = parse_entry(line)
                return entry if isinstance(entry, RunEnd) and entry.at.tzinfo else None
    return None


def is_going(journal: Path) -> bool:
    """Whether a process is still writing the journal."""
    return is_claimed(journal)


def last_active(journal: Path) -> datetime:
    """When the run ended, or, if it has not, when its journal was last written.

    The file's time alone would not do, since a review or a restored cache changes it.
    """
    end = ending(journal)
    return end.at if end else datetime.fromtimestamp(journal.stat().st_mtime, UTC)


def journals(root: Path) -> list[Path]:
    """The project's journals, from the oldest to the one that ran last."""
    found = []
    for path in runs_folder(root).glob(f"*{SUFFIX}"):
        with suppress(FileNotFoundError):
            # A merged run has the same end as its last shard, so the file's time breaks the tie.
            found.append((last_active(path), path.stat().st_mtime_ns, path))
    return [path for *_, path in sorted(found)]


def journals_set_apart(root: Path, kind: SetApart, id_prefix: str = "") -> list[Path]:
    """The journals of that kind, oldest first.

    Each has a folder of its own outside `runs`, where no baseline or trend can find it.
    """
    folder = runs_folder(root).with_name(kind)
    return sorted(folder.glob(f"{id_prefix}*/{_ID_OF_A_RUN}{SUFFIX}"))


def journal_set_apart(root: Path, kind: SetApart, run_id: str) -> Path:
    return runs_folder(root).with_name(kind) / run_id / f"{run_id}{SUFFIX}"


def new_journal_set_apart(root: Path, kind: SetApart, run_id: str) -> Path:
    make_runs_folder(root)  # for the .gitignore that it writes
    (journal := journal_set_apart(root, kind, run_id)).parent.mkdir(mode=0o700, parents=True)
    return journal


def latest_pass(root: Path) -> Path | None:
    """The journal of the latest complete run that ended in PASS, by the time it started.

    A run that is being resumed is skipped, or it would become its own baseline.
    """
    passed = [
        (start.started_at, path)
        for path in runs_folder(root).glob(f"*{SUFFIX}")
        if (start := heading(path)) and start.scope == "complete"
        if (end := ending(path)) and end.verdict == "PASS" and not is_going(path)
        if end.reason != NOTHING_CHANGED  # such a run has no replies
    ]
    return max(passed)[1] if passed else None


def find_run(root: Path, name: str) -> Path:
    """`name` is what a user typed: a run's id, the start of one, `last`, or a journal's path."""
    if name == "run:latest":
        if passed := latest_pass(root):
            return passed
        raise ConfigError(
            f"run:latest: no complete run in {runs_folder(root)} ended in PASS; gate "
            "against another baseline first, or in CI restore that folder from a cache"
        )
    name = name.removeprefix("run:")
    paths = sorted(runs_folder(root).glob(f"*{SUFFIX}"))
    paths += [path for kind in SET_APART for path in journals_set_apart(root, kind)]
    matches = [path for path in paths if path.stem == name]
    if not matches and name in ("last", "latest"):
        matches = journals(root)[-1:]
    elif not matches and name.endswith(SUFFIX):
        matches = [path for path in (Path(name), root / name) if os.path.isfile(path)][:1]
    matches = matches or [path for path in paths if name and path.stem.startswith(name)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        ids = listed([path.stem for path in matches])
        raise ConfigError(f"'{name}' matches {ids}; give more of the id")
    fix = "`aigate history` lists the runs" if paths else "run the gate first"
    raise ConfigError(f"{runs_folder(root)} holds no run '{name}'; {fix}")
