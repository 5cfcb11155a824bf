"""Keeps a run's journal and its ledger in step, for a new run or for a resumed one."""

import threading
from collections.abc import Collection
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from pytest_aigate.gate.ledger import Ledger, shard_of
from pytest_aigate.records.journal_entries import (
    JOURNAL_FORMAT,
    Entry,
    Note,
    Resumed,
    RunEnd,
    RunStart,
    Spent,
    Stop,
    StoredReport,
)
from pytest_aigate.records.results import CaseResult
from pytest_aigate.records.stops import StopReason
from pytest_aigate.releases.git.repository import state_of
from pytest_aigate.reports.explanation import as_property, explain
from pytest_aigate.run.compared_run import ComparedRun
from pytest_aigate.run.finishing import FinishedRun, finish_run
from pytest_aigate.run.loading import Project
from pytest_aigate.run.resuming import EarlierRun, changes_between, find_resumable
from pytest_aigate.run.spec import Briefing, RunSpec
from pytest_aigate.store.compatibility import (
    Deployments,
    cases_to_recheck,
    may_have_changed,
    why_no_verdict,
)
from pytest_aigate.store.journal import (
    JournalWriter,
    as_line,
    journal_path,
    make_runs_folder,
    open_journal,
    parse_entry,
    serialise,
)
from pytest_aigate.store.kept_draws import settle
from pytest_aigate.store.memory import recall, remember
from pytest_aigate.store.runs import journal_set_apart, journals, journals_set_apart
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.text import counted


class RunJournal:
    """Nothing is written until `begin`, or until the first record arrives."""

    def __init__(self, project: Project, spec: RunSpec, compared: ComparedRun | None) -> None:
        self._project, self._spec, self._privacy = project, spec, project.privacy
        self._cases = {case.id: case for case in shard_of(project.cases, spec.shard)}
        self._start = start = _first_record(project, spec)
        self._writer: JournalWriter | None = None
        self._held: list[str] | None = None
        """A resumed run's lines, until its releases prove to be the same ones."""
        self._earlier: Deployments | None = None
        """What answered before the run was resumed."""
        self._lock = threading.RLock()
        self._has_begun = self._is_refused = self._is_deciding = False
        self.ledger: Ledger | None = None
        self.must_halt = False
        """Results are no longer kept, so they are not worth paying for."""
        self.briefing = briefing = Briefing(stopped=spec.stop.reason if spec.stop else None)
        if compared:
            self.path, briefing.spent = compared.journal, compared.spent()
            briefing.started = spec.comparison_started or briefing.started
        elif spec.is_a_replay:
            self.path = journal_set_apart(project.root, "replays", start.run_id)
        else:
            self.path = journal_path(project.root, start.run_id)
        if not spec.resume:
            if self.path.exists():
                raise ConfigError(f"run {start.run_id} exists; choose another id, or resume it")
        elif earlier := find_resumable(self._earlier_journals(), start, is_named=bool(spec.run_id)):
            try:
                self._resume(earlier)
            except BaseException:
                self.close()
                raise
        else:
            start.notes.append("There was no run to resume, so this is a new one.")
        briefing.run_id = (self.ledger.start if self.ledger else start).run_id
        briefing.base_is_edited = bool(start.base and start.base.is_edited)
        if project.settings.run.memory:
            briefing.remembered = recall(project.root)
        if spec.changes and not self.ledger:
            briefing.nothing_changed = spec.changes.nothing_watched

    def _earlier_journals(self) -> list[Path]:
        """Those that this run might continue, the latest first."""
        if self._spec.run_id:
            return [self.path] if self.path.exists() else []
        if self._spec.is_a_replay:
            return journals_set_apart(self._project.root, "replays")[::-1]
        return journals(self._project.root)[::-1]

    def _resume(self, path: Path) -> None:
        briefing, self.path = self.briefing, path
        start, _ = open_journal(path)
        if changes := "; ".join(changes_between(start, self._start)):
            raise self._refusal(changes)
        try:
            self._writer = JournalWriter(path)
        except OSError as error:
            raise ConfigError(self._unwritable(error)) from None
        deployments = Deployments()

        def keep(result: CaseResult) -> None:
            if case := self._cases.get(result.id):
                deployments.add(result)
                info = self._project.infos[case.id]
                failure = explain(result, info, case.description, self._privacy)
                briefing.finished.setdefault(case.id, failure)
                briefing.properties.setdefault(case.id, as_property(result, info))

        earlier = EarlierRun(path, keep)
        if earlier.flaw:
            raise ConfigError(
                f"run {start.run_id} cannot be resumed, since {earlier.flaw}; "
                f"start again without {self._spec.resume_option}"
            )
        self.ledger = ledger = earlier.ledger
        if ledger.has_baseline and not self._spec.has_baseline:
            raise self._refusal("it had a baseline")
        # The processes that open the releases compare these. The candidate's is written last.
        if ledger.releases["candidate"]:
            briefing.fingerprints = {
                side: [release.fingerprint for release in used]
                for side, used in ledger.releases.items()
            }
        briefing.spent.add(ledger.spending)
        self._earlier, self._held = deployments, []
        self.add(Resumed(at=datetime.now(UTC), format=JOURNAL_FORMAT))
        message = f"Resumed a run that started at {start.started_at:%Y-%m-%d %H:%M} UTC."
        self.add(Note(message=message + self._plan_rechecks(ledger, deployments)))

    def _refusal(self, changes: str) -> ConfigError:
        return ConfigError(
            f"run {self.path.stem} cannot be resumed, since this changed: {changes}. "
            f"Undo that, or start again without {self._spec.resume_option}"
        )

    def _plan_rechecks(self, ledger: Ledger, earlier: Deployments) -> str:
        """Returns what the report says of them."""
        # An echoed version is compared at the next case, if there is one.
        has_more_cases = len(self.briefing.finished) < len(ledger.cases)
        unverified = [
            side
            for side, used in ledger.releases.items()
            if any(map(may_have_changed, used)) and not (earlier.is_known(side) and has_more_cases)
        ]
        self.briefing.rechecks = rechecks = cases_to_recheck(ledger, unverified)
        if not rechecks:
            return ""
        return (
            f" No echoed version shows that the {' and the '.join(unverified)} stayed the same, so "
            f"it checked {counted(len(rechecks), 'kept case')} again."
        )

    def begin(self, chosen: Collection[str] | None = None) -> Ledger:
        """`chosen` has the ids of the approved cases that will run, if that may not be all."""
        if self.ledger is None:
            self.ledger = Ledger(self._privacy.masked(self._narrowed_start(chosen)))
            try:
                make_runs_folder(self._project.root)
                self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._writer = JournalWriter(self.path)
            except OSError as error:
                self._cannot_write(self._unwritable(error))
            except ConfigError as error:  # another process took the same id meanwhile
                self._cannot_write(str(error))
            self._write(serialise(self._start, self._privacy))
        if self._spec.stop and not self._has_begun:
            self.add(self._spec.stop)
        self._has_begun = True
        return self.ledger

    def _narrowed_start(self, chosen: Collection[str] | None) -> RunStart:
        start = self._start
        if chosen is not None and len(chosen) < len(self._cases):
            start.scope, start.shard, start.base = "subset", None, None
            start.cases = [case for case in start.cases if case.id in chosen]
        if start.changes and start.changes.nothing_watched:
            start.changes.nothing_watched = start.scope != "subset"
            start.cases = start.cases if start.scope == "subset" else []
        return start

    def receive(self, line: str) -> Entry:
        """Take a line from a process that runs cases. Any thread may call it."""
        return parse_entry(line) if self._is_deciding else self._add_line(line)

    def add(self, entry: Entry) -> None:
        if isinstance(entry, StoredReport):  # it is large and masked, and no evidence
            with self._lock:
                self._write_or_hold(as_line(entry), entry)
        else:
            self._add_line(serialise(entry, self._privacy))

    def _add_line(self, line: str) -> Entry:
        entry = parse_entry(line)
        assert not isinstance(entry, RunStart)
        with self._lock:
            ledger = self.ledger or self.begin()
            if isinstance(entry, CaseResult) and not self._may_keep(entry, ledger):
                return entry
            ledger.add(entry)
            self._write_or_hold(line, entry)
            if isinstance(entry, CaseResult) and (stop := why_no_verdict(ledger)):
                self._refuse(stop)
        return entry

    def _write_or_hold(self, line: str, entry: Entry) -> None:
        """A resume that is refused before its first call leaves the journal be."""
        if self._held is None:
            self._write(line)
            return
        self._held.append(line)
        if _moves_on(entry):
            held, self._held = self._held, None
            self._write("\n".join(held))

    def _may_keep(self, result: CaseResult, ledger: Ledger) -> bool:
        """Not a second result of a case, nor any since another deployment has answered."""
        if self._earlier and not self._is_refused:
            now = Deployments()
            now.add(result)
            if changes := "; ".join(self._earlier.differences(now, ledger.releases)):
                message = str(self._refusal(changes))
                self._refuse(Stop(reason=StopReason.BAD_CONFIGURATION, message=message))
        return not self._is_refused and not ledger.finished(result.id)

    def _refuse(self, stop: Stop) -> None:
        """The replies show that another deployment has answered than was meant."""
        self._is_refused = self.must_halt = True
        self.briefing.stopped = stop.reason
        self.add(stop)

    def _write(self, line: str) -> None:
        if self._writer:
            try:
                self._writer.append(line)
            except OSError as error:
                self._cannot_write(self._unwritable(error))

    def _unwritable(self, error: OSError) -> str:
        return (
            f"the journal cannot be written to {self.path.parent}: {error.strerror}; "
            f"put that right, then continue with {self._spec.resume_option}"
        )

    def _cannot_write(self, message: str) -> None:
        assert self.ledger is not None
        self.close()
        self.must_halt, self.briefing.stopped = True, StopReason.JOURNAL_UNWRITABLE
        self.ledger.add(Stop(reason=StopReason.JOURNAL_UNWRITABLE, message=message))

    def finish(self, report_dir: Path, stop: Stop | None) -> FinishedRun:
        self._is_deciding = True
        ledger = self.begin()
        if stop and not ledger.stops:
            self.add(stop)
        ledger.ended_at = datetime.now(UTC)
        with closing(self):
            finished = finish_run(self._project, ledger, self.path, report_dir, self.add)
        remember(self._project.root, ledger, finished.report)
        if reuse := self._project.settings.tables.reuse:
            has_passed = finished.report.verdict == "PASS"
            settle(
                self._project.root, ledger.start.run_id, reuse.max_age_days, has_passed=has_passed
            )
        return finished

    def close(self) -> None:
        with self._lock:
            if self._writer:
                self._writer.close()
                self._writer = None


def _first_record(project: Project, spec: RunSpec) -> RunStart:
    start = project.run_start(spec.options, spec.base.record if spec.base else None)
    start.run_id = spec.run_id or start.run_id
    start.commit, start.edits, start.untracked = state_of(project.settings.source.path)
    start.changes = spec.changes
    start.notes += spec.notes
    if spec.shard:
        start.scope, start.shard = "shard", spec.shard
    return start


def _moves_on(entry: Entry) -> bool:
    if isinstance(entry, RunEnd):
        return entry.reason != StopReason.BAD_CONFIGURATION
    return isinstance(entry, CaseResult | Spent)
