"""Finds the run to resume, and makes sure that it is the same run."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pytest_aigate.errors import ConfigError
from pytest_aigate.gate.records import RunStart
from pytest_aigate.runs.journal import EmptyJournal, journal_path, open_journal
from pytest_aigate.runs.sameness import differences
from pytest_aigate.runs.store import heading, journals


def find_resumable(root: Path, now: RunStart, run_id: str | None) -> Path | None:
    """The named run, or else the last one of the same shard and profile. Never a subset."""
    for path in _candidates(root, now, run_id):
        with suppress(EmptyJournal):
            earlier, _ = open_journal(path)
            if run_id or earlier.setup.profile == now.setup.profile:
                if changes := list(_changes(earlier, now)):
                    raise refusal(earlier, "; ".join(changes))
                return path
    return None


def _candidates(root: Path, now: RunStart, run_id: str | None) -> Iterator[Path]:
    if run_id:
        yield from filter(Path.exists, [journal_path(root, run_id)])
        return
    for path in reversed(journals(root)):
        if (found := heading(path)) and (found.scope, found.shard) == (now.scope, now.shard):
            yield path


def _changes(earlier: RunStart, now: RunStart) -> Iterator[str]:
    if (earlier.scope, earlier.shard) != (now.scope, now.shard):
        yield "the part of the cases that is run"
        return
    yield from differences(earlier, now)
    if earlier.commit == now.commit and earlier.edits != now.edits:
        yield "the files that git tracks"


def refusal(earlier: RunStart, changes: str) -> ConfigError:
    return ConfigError(
        f"run {earlier.run_id} cannot be resumed, since this changed: {changes}. "
        "Undo that, or start again without --aigate-resume"
    )
