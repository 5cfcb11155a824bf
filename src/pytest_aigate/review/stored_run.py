"""How `aigate regate` and `aigate review` begin and end."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pytest_aigate.cli.common import config_path, load_project
from pytest_aigate.config.source import Source
from pytest_aigate.errors import ConfigError
from pytest_aigate.gate.records import Entry, RunStart
from pytest_aigate.gate.report import Report
from pytest_aigate.project import Project
from pytest_aigate.reports import folder
from pytest_aigate.runs.journal import read_journal, runs_folder
from pytest_aigate.runs.store import find_run


@contextmanager
def writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ConfigError(f"{error.filename or 'the run'}: {error.strerror}") from None


@dataclass(frozen=True)
class StoredRun:
    journal: Path
    start: RunStart
    entries: Iterator[Entry]
    project: Project
    report_dir: Path

    @classmethod
    def open(
        cls, name: str, config: Path | None, profile: str | None, report_dir: Path | None
    ) -> StoredRun:
        """With no `profile`, the run's own, if the configuration has one of that name."""
        path = config_path(config)
        # A policy to try out may be kept anywhere, while the runs stay with the project.
        root = path.parent if runs_folder(path.parent).is_dir() else config_path(None).parent
        journal = find_run(root, name)
        start, entries = read_journal(journal)
        if profile is None and start.setup.profile:
            profiles = Source.read(path).parse().get("profiles")
            if isinstance(profiles, dict) and start.setup.profile in profiles:
                profile = start.setup.profile
        project = load_project(config, profile or None)
        return cls(journal, start, entries, project, report_dir or root / "aigate-report")

    def publish(self, report: Report) -> Report:
        """Write the usual reports. Returns the report as it may be shown."""
        privacy = self.project.privacy
        report = folder.shareable(report, privacy)
        with writing():
            folder.write(self.report_dir, report, self.journal, privacy)
        for receive in self.project.extensions.report_receivers:
            receive(report=report)
        return report
