"""Keeps a session's journal and ledger in step, from a new run or from a resumed one."""

from __future__ import annotations

from datetime import UTC, datetime
from pathlib import Path

from pytest_aigate.errors import ConfigError
from pytest_aigate.gate.ledger import Ledger
from pytest_aigate.gate.records import Entry, Note, Resumed, RunStart, Stop
from pytest_aigate.plugin.briefing import Briefing
from pytest_aigate.plugin.plan import Plan
from pytest_aigate.reports.explanation import explain
from pytest_aigate.running.results import CaseResult
from pytest_aigate.runs.journal import (
    JournalWriter,
    journal_path,
    parse_entry,
    read_journal,
    serialise,
)
from pytest_aigate.runs.resume import find_resumable, require_unchanged


class Recorder:
    def __init__(self, plan: Plan, briefing: Briefing) -> None:
        project, options = plan.project, plan.options
        self._plan, self._privacy = plan, project.privacy
        self._start = project.run_start(options.as_typed())
        self._start.run_id = options.given.get("run_id", self._start.run_id)
        if options.shard:
            self._start.scope, self._start.shard = "shard", options.shard
        self._writer: JournalWriter | None = None
        self.ledger: Ledger | None = None
        self.path = journal_path(project.root, self._start.run_id)
        if options.has("resume"):
            if earlier := find_resumable(project.root, self._start, options.given.get("run_id")):
                self._resume(earlier, briefing)
            else:
                self._start.notes.append("There was no run to resume, so this is a new one.")
        elif self.path.exists():
            raise ConfigError(f"run {self._start.run_id} exists; choose another id, or resume it")

    def _resume(self, path: Path, briefing: Briefing) -> None:
        start, entries = read_journal(path)
        require_unchanged(start, self._start)
        self.path, self._writer, self.ledger = path, JournalWriter(path), Ledger(start)
        cases = {case.id: case for case in self._plan.cases}
        for entry in entries:
            self.ledger.add(entry)
            if isinstance(entry, CaseResult) and not entry.missing:
                briefing.finished.setdefault(
                    entry.id, explain(entry, cases[entry.id], self._privacy)
                )
        if any(stop.reason == "MANIFEST_MISMATCH" for stop in self.ledger.stops):
            raise ConfigError(f"run {start.run_id} met the wrong release, so it cannot be resumed")
        if briefing.finished:
            releases = self.ledger.releases.items()
            briefing.fingerprints = {
                side: [each.fingerprint for each in used] for side, used in releases
            }
        self.add(Resumed(at=datetime.now(UTC)))
        self.add(
            Note(message=f"Resumed a run that started at {start.started_at:%Y-%m-%d %H:%M} UTC.")
        )

    def begin(self, chosen: set[str]) -> None:
        """`chosen` has the ids of the approved cases that pytest is going to run."""
        if self.ledger is not None:
            return
        start = self._start
        if len(chosen) < len(self._plan.cases):
            start.scope, start.shard = "subset", None
            start.cases = [case for case in start.cases if case.id in chosen]
        line = serialise(start, self._privacy)
        self.ledger = Ledger(self._privacy.masked(start))
        try:
            self._writer = JournalWriter.for_run(self._plan.project.root, start.run_id)
        except OSError as error:
            self._cannot_write(error)
        self._write(line)

    def add(self, entry: Entry) -> None:
        self.add_line(serialise(entry, self._privacy))

    def add_line(self, line: str) -> Entry:
        assert self.ledger is not None
        self._write(line)
        entry = parse_entry(line)
        assert not isinstance(entry, RunStart)
        self.ledger.add(entry)
        return entry

    @property
    def is_writing(self) -> bool:
        return self._writer is not None

    def _write(self, line: str) -> None:
        if self._writer:
            try:
                self._writer.append(line)
            except OSError as error:
                self._cannot_write(error)

    def _cannot_write(self, error: OSError) -> None:
        """Results that cannot be kept are not worth paying for."""
        assert self.ledger is not None
        self.close()
        message = f"the journal cannot be written to {self.path.parent}: {error.strerror}"
        self.ledger.add(Stop(reason="JOURNAL_UNWRITABLE", message=message))

    def close(self) -> None:
        if self._writer:
            self._writer.close()
            self._writer = None
