"""A run that `aigate regate` or `aigate review` has opened, and writing its reports again."""

from __future__ import annotations

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pytest_aigate.errors import ConfigError
from pytest_aigate.gate.records import Entry, RunStart
from pytest_aigate.gate.report import Report
from pytest_aigate.project import Project
from pytest_aigate.reports import folder


@contextmanager
def writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ConfigError(f"{error.filename or 'the run'}: {error.strerror}") from None


def ran_with_text_hidden(start: RunStart) -> bool:
    """A file that only tries out other rules must not uncover what the run's own settings hid."""
    try:
        tables = tomllib.loads(start.setup.config)
        layers = (tables.get("profiles", {}).get(start.setup.profile, {}), tables)
        written = [each.get("report", {}).get("text") for each in layers]
        return next(filter(None, written), "auto").lower() not in ("auto", "show")
    except (ValueError, AttributeError):
        return True


@dataclass(frozen=True)
class StoredRun:
    journal: Path
    start: RunStart
    entries: Iterator[Entry]
    project: Project
    report_dir: Path

    def write_reports(self, report: Report) -> Report:
        """Returns the report as it may be shown."""
        privacy = self.project.privacy
        report = folder.shareable(report, privacy)
        with writing():
            folder.write(self.report_dir, report, self.journal, privacy)
        return report
