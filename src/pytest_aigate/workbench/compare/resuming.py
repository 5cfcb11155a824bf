"""Finds the comparison to resume, and makes sure that its results still hold.

A finished candidate is not called again, so what it ran with is compared here. A candidate that was
cut off is resumed by pytest like any other run, which also asks some of its kept cases again.
"""

import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from pytest_aigate.calls.supervisor import STOPPED
from pytest_aigate.records.journal_entries import ReleaseInfo, Setup
from pytest_aigate.records.sides import Side
from pytest_aigate.releases.git.repository import state_of
from pytest_aigate.run.loading import Project
from pytest_aigate.run.resuming import changes_between, is_over
from pytest_aigate.store.journal import EmptyJournal, open_journal
from pytest_aigate.store.runs import ending, is_going, journal_set_apart, journals_set_apart
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.files import write_whole
from pytest_aigate.util.models import Record
from pytest_aigate.util.text import digest

_TURN_FILE = "turn.json"


class Turn(Record):
    """One candidate's turn in a comparison. It is stored beside the journal of its run."""

    format: Literal[1] = 1
    comparison: str
    started_at: datetime
    """When the comparison began."""
    key: str
    """The same for comparisons of the same candidates under the same profile."""
    failure_status: int | None = None
    """Set once there is a verdict: pytest's exit status, or 0 if the verdict accounts for it."""

    def journal(self, root: Path, number: int) -> Path:
        return journal_set_apart(root, "comparisons", f"{self.comparison}-{number}")

    def save(self, journal: Path) -> None:
        write_whole(journal.with_name(_TURN_FILE), self.model_dump_json())


def _turn_of(journal: Path) -> Turn | None:
    with suppress(OSError, ValidationError):  # an earlier version's comparisons have none
        return Turn.model_validate_json(journal.with_name(_TURN_FILE).read_bytes())
    return None


def unfinished_comparison(root: Path, key: str, candidates: int) -> Turn | None:
    """A turn of the last comparison with this key, unless all its candidates are finished."""
    turns = map(_turn_of, reversed(journals_set_apart(root, "comparisons")))
    last = next((turn for turn in turns if turn and turn.key == key), None)
    if last is None:
        return None
    statuses = [finished_with(last.journal(root, number + 1)) for number in range(candidates)]
    return last.model_copy(update={"failure_status": None}) if None in statuses else None


def finished_with(journal: Path) -> int | None:
    """The `failure_status` of a candidate that needs no more calls. None for any other."""
    turn, end = _turn_of(journal), ending(journal)
    if turn is None or end is None:
        return None
    if turn.failure_status is not None:
        return turn.failure_status
    # If pytest was cut off just after a PASS, a fixture may yet have failed.
    return STOPPED if end.verdict != "PASS" and is_over(journal) else None


def changes_since(
    journal: Path, project: Project, fingerprints: Mapping[Side, str]
) -> Iterator[str]:
    """What has changed since a candidate's run began. Only the releases given are compared."""
    if is_going(journal):
        raise ConfigError(f"run {journal.stem} is still going; wait for it, or stop it first")
    try:
        earlier, lines = open_journal(journal)
    except EmptyJournal:
        return
    now = project.run_start()
    now.commit, now.edits, now.untracked = state_of(project.settings.source.path)
    now = project.privacy.masked(now)
    yield from changes_between(earlier, now)
    if settings_hash(earlier.setup) != settings_hash(now.setup):
        yield "gate.toml, outside [budget]"
    entries = (line.entry() for line in lines if line.case_id is None)
    for release in (entry for entry in entries if isinstance(entry, ReleaseInfo)):
        if release.side in fingerprints and release.fingerprint != fingerprints[release.side]:
            yield f"the {release.side} {release.name}"


def settings_hash(setup: Setup) -> str:
    """A hash of gate.toml without its budgets, which may be raised before a resume."""
    try:
        tables = tomllib.loads(setup.config)
    except ValueError:  # masking a secret may have spoiled it
        return setup.config_hash
    for table in (tables, *tables.get("profiles", {}).values()):
        table.pop("budget", None)
    return digest(repr(tables))
