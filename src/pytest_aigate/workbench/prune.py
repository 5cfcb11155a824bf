"""Removes old runs. Nothing else in the product ever does."""

import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from pydantic import Field

from pytest_aigate.checks.judge.cache import cache_folder
from pytest_aigate.config.source import Source
from pytest_aigate.store import runs
from pytest_aigate.store.journal import runs_folder
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.models import Record
from pytest_aigate.workbench.serve.jobs import JOB_FILE, saved_jobs, service_folder

_RUN_IN_CONFIG = re.compile(r"""(?:\brun:|\bid\s*=\s*["'])([\w./-]+)""")


class Pruned(Record):
    removed: list[str] = Field(default_factory=list)
    kept: int = 0
    spared: dict[str, str] = Field(default_factory=dict)
    """Runs that are old enough, with why they stay."""
    cache_entries: int = 0
    bytes: int = 0


def prune(config: Path, keep: int | None, before: datetime | None, *, dry_run: bool) -> Pruned:
    """Remove each run that is not among the last `keep`, and that ended before `before`."""
    root, result = config.parent, Pruned()

    def remove(path: Path) -> None:
        result.bytes += path.stat().st_size
        if not dry_run:
            path.unlink()

    found, needed = runs.journals(root), dict(_needed(config))
    needed |= {job.run_id: "the service is to run it" for job in saved_jobs(root) if job.is_active}
    for folder, is_past_the_limits in _jobs_without_journal(root, found, keep, before):
        if is_past_the_limits and folder.name not in needed:
            result.removed.append(folder.name)
            if not dry_run:
                shutil.rmtree(folder, ignore_errors=True)
        else:
            result.kept += 1
    # Each kind has its own `keep`, so that a day of experiments cannot push out the real gates.
    kinds = [found, *(runs.journals_set_apart(root, kind) for kind in runs.SET_APART)]
    result.kept += sum(map(len, kinds))
    for path in (path for each in kinds for path in each[: max(len(each) - (keep or 0), 0)]):
        with suppress(FileNotFoundError):  # another prune was quicker
            if before and runs.last_active(path) >= before:
                continue
            if why := "it is still going" if runs.is_going(path) else needed.get(path.stem):
                result.spared[path.stem] = why
                continue
            remove(path)
            result.removed.append(path.stem)
            result.kept -= 1
            if not dry_run:
                shutil.rmtree(service_folder(root) / path.stem, ignore_errors=True)
                if path.parent != runs_folder(root):  # a run that is set apart has its own folder
                    shutil.rmtree(path.parent, ignore_errors=True)
    for path in cache_folder(root).rglob("*.json"):
        with suppress(FileNotFoundError):
            if before and path.stat().st_mtime < before.timestamp():
                remove(path)
                result.cache_entries += 1
    return result


def _jobs_without_journal(
    root: Path, found: list[Path], keep: int | None, before: datetime | None
) -> Iterator[tuple[Path, bool]]:
    """The service's runs that ended with no journal, and whether each is to be removed.

    For `keep` they are ranked among all runs, but they never push out one that has results.
    """
    with_journal = {path.stem for path in found}
    ended, all_times = {}, []
    for path in [*found, *sorted(service_folder(root).glob(f"*/{JOB_FILE}"))]:
        with suppress(FileNotFoundError):
            if path.name != JOB_FILE:
                all_times.append(runs.last_active(path))
            elif path.parent.name not in with_journal:
                ended[path.parent] = datetime.fromtimestamp(path.stat().st_mtime, UTC)
    newest = set(sorted([*all_times, *ended.values()], reverse=True)[: keep or 0])
    for folder, moment in ended.items():
        yield folder, moment not in newest and not (before and moment >= before)


def _needed(config: Path) -> Iterator[tuple[str, str]]:
    """The runs that must stay, and why. gate.toml is searched as text, to cover every profile."""
    for name in set(_RUN_IN_CONFIG.findall(Source.read(config).text)) - {"latest", "last"}:
        with suppress(ConfigError):
            yield runs.find_run(config.parent, name).stem, f"{config.name} names it"
    if latest := runs.latest_pass(config.parent):
        yield latest.stem, "it is run:latest"
