"""Brings a database up to date with journals. It is safe to repeat, and to run twice at once."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from pytest_aigate.store.journal import HEAD_BYTES
from pytest_aigate.store.runs import heading
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.text import describe
from pytest_aigate.workbench.history.database import Database, cases, runs, slices
from pytest_aigate.workbench.history.summary import Rows, summarise

_IDENTIFYING_BYTES = 1000
"""A journal's first record opens with the run's id, its start to the microsecond and its shard."""


@dataclass(frozen=True)
class Journal:
    path: Path
    origin: str
    size: int


def identify(paths: Iterable[Path]) -> Iterator[Journal]:
    """Identify journals by their first bytes. One that is empty, or was just pruned, is skipped."""
    for path in paths:
        try:
            with path.open("rb") as file:
                opening, size = file.readline(HEAD_BYTES), file.seek(0, os.SEEK_END)
        except FileNotFoundError:
            continue
        except OSError:  # `fill` says why, and the other runs still show
            opening, size = bytes(path), 1
        if opening := opening[:_IDENTIFYING_BYTES].strip():
            yield Journal(path, hashlib.sha256(opening).hexdigest()[:32], size)


def outstanding(database: Database, journals: Iterable[Journal]) -> list[Journal]:
    """The journals that the database lacks, or that have grown since it read them."""
    query = sa.select(runs.c.origin, runs.c.journal_bytes).filter_by(project=database.project)
    with database.transaction() as connection:
        known = {row.origin: row.journal_bytes for row in connection.execute(query)}
    return [each for each in journals if known.get(each.origin, 0) < each.size]


def forget_others(database: Database, journals: Iterable[Journal]) -> None:
    """Drop the runs whose journals are gone. Never for a team's database."""
    assert database.is_local
    present = {each.origin for each in journals}
    with database.transaction() as connection:
        for origin in set(connection.scalars(sa.select(runs.c.origin))) - present:
            connection.execute(sa.delete(runs).filter_by(origin=origin))


def fill(database: Database, journals: Iterable[Journal]) -> list[str]:
    """Store these journals. Returns what is wrong with each one that cannot be read."""
    problems = []
    for journal in journals:
        try:
            rows = summarise(journal.path, database.privacy)
        except Exception as error:  # whatever is in one journal, it must not hide the others
            unforeseen = f"{journal.path}: it cannot be read ({describe(error)})"
            problem = str(error) if isinstance(error, ConfigError) else unforeseen
            problems.append(database.privacy.mask_secrets(problem))
        else:
            store(database, journal, rows)
    return problems


def store(database: Database, journal: Journal, rows: Rows) -> None:
    """Store one run in one transaction. Of two versions of a journal, the longer is kept."""
    values = rows.run.model_dump(mode="json") | {
        "started_at": rows.run.started_at,
        "journal_records": rows.records,
        "journal_bytes": journal.size,
    }
    length = sa.tuple_(runs.c.journal_records, runs.c.journal_bytes)
    with database.transaction() as connection:
        dialect = sqlite if connection.dialect.name == "sqlite" else postgresql
        # This locks the run's row, so a second publisher waits here until the first has finished.
        run = connection.scalar(
            dialect.insert(runs)
            .values(project=database.project, origin=journal.origin, **values)
            .on_conflict_do_update(
                index_elements=["project", "origin"],
                set_=values,
                where=length < (rows.records, journal.size),
            )
            .returning(runs.c.id)
        )
        if run is None:
            return
        for table, found in ((slices, rows.slices), (cases, rows.cases)):
            connection.execute(sa.delete(table).filter_by(run=run))
            if found:
                connection.execute(sa.insert(table), [{"run": run, **row} for row in found])


def is_for_the_team(journal: Path) -> bool:
    """Whether to publish it. A subset is an experiment, and a shard comes with its merged run."""
    start = heading(journal)  # None if it is damaged, which `fill` will report
    return start is None or start.scope == "complete"
