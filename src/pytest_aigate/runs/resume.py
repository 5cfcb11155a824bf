"""Finds the run to resume, and makes sure that it is the same run."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pytest_aigate.errors import ConfigError
from pytest_aigate.gate.records import RunStart
from pytest_aigate.runs.journal import SUFFIX, journal_path, read_journal, runs_folder
from pytest_aigate.text import listed


def find_resumable(root: Path, now: RunStart, run_id: str | None) -> Path | None:
    """The named run, or else the latest that is not a subset and is the same shard."""
    if run_id:
        paths = [journal_path(root, run_id)]
    else:
        paths = sorted(runs_folder(root).glob(f"*{SUFFIX}"), key=_last_written, reverse=True)
    for path in paths:
        with suppress(ConfigError):  # killed before its first line was whole
            start, _ = read_journal(path)
            if (start.scope, start.shard) == (now.scope, now.shard):
                return path
    return None


def _last_written(path: Path) -> tuple[int, str]:
    return path.stat().st_mtime_ns, path.name


def require_unchanged(earlier: RunStart, now: RunStart) -> None:
    if changes := list(_changes(earlier, now)):
        raise ConfigError(
            f"run {earlier.run_id} cannot be resumed: {'; '.join(changes)}. "
            "Undo that, or start again without --aigate-resume"
        )


def _changes(earlier: RunStart, now: RunStart) -> Iterator[str]:
    old, new = ({case.id: case.hash for case in each.cases} for each in (earlier, now))
    if differing := sorted(name for name in old | new if old.get(name) != new.get(name)):
        yield f"the cases changed ({listed(differing)})"
    if earlier.setup.evaluators_hash != now.setup.evaluators_hash:
        yield "the evaluators changed"
    for key in ("repetitions", "high_risk_repetitions", "confirm"):
        if getattr(earlier.setup, key) != getattr(now.setup, key):
            yield f"{key} changed"
    if earlier.policy != now.policy:
        yield "the rules or waivers changed"
