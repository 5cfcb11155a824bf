"""`aigate record`: calls one release on every case, and stores its replies as a recording."""

from __future__ import annotations

import os
import shutil
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from pydantic import Field

from pytest_aigate.calls.spending import CaseSpend
from pytest_aigate.cases.case import Case
from pytest_aigate.gate.failed_calls import describe, joined
from pytest_aigate.records.check_result import CheckResult
from pytest_aigate.records.journal_entries import Spent
from pytest_aigate.records.outages import FailedCalls
from pytest_aigate.records.results import Fault
from pytest_aigate.records.spending import Spending
from pytest_aigate.records.stops import RunStopped, StopReason
from pytest_aigate.releases.base import Answer, StoredRelease
from pytest_aigate.releases.recorded.index import expect_hash
from pytest_aigate.releases.recorded.recording import is_for, parse_row, recording_line
from pytest_aigate.releases.resolve import NamedRelease
from pytest_aigate.reports.phrases import cost_of
from pytest_aigate.run.engine import Run
from pytest_aigate.run.hosting import host_alike
from pytest_aigate.run.loading import Project
from pytest_aigate.run.spec import Channel, RunSpec
from pytest_aigate.runner.reruns import Reruns, fault_of
from pytest_aigate.runner.scoring import Scorer
from pytest_aigate.store.journal import JournalWriter, parse_entry
from pytest_aigate.util.command_lines import shell_word, typed_path
from pytest_aigate.util.errors import CallError, ConfigError, InfrastructureError
from pytest_aigate.util.files import numbered_lines, write_whole
from pytest_aigate.util.models import Record
from pytest_aigate.util.text import clip, counted, encodable, listed

INTERRUPTED = RunStopped(StopReason.RUN_INTERRUPTED, "it was interrupted")
DEFAULT_RUNS = 5
"""With one stored trial, noise sends up to a quarter of unchanged releases to review."""


class RecordingOutcome(Record):
    release: str
    path: Path
    """The recording if it is complete, and otherwise its draft."""
    cases: int
    complete: bool = False
    added: int = 0
    """How many trials were recorded this time."""
    failed: int = 0
    """How many of those trials crashed or timed out."""
    masked: int = 0
    lacking: list[str] = Field(default_factory=list)
    reason: str | None = None
    """A code for why it stopped, such as RUN_ABORTED_BUDGET."""
    cause: str | None = None
    spending: Spending = Field(default_factory=Spending)
    outages: list[FailedCalls] = Field(default_factory=list)

    def lines(self, root: Path) -> Iterator[str]:
        spent = self.spending
        calls = counted(sum(spent.calls.values()), "call")
        cost = f", cost {amount}" if (amount := cost_of(spent)) else ""
        yield f"Recorded {counted(self.added, 'run')} of {self.release} ({calls}{cost})."
        yield from describe(self.outages)
        if self.failed:
            yield f"It crashed or timed out in {self.failed:,}; those are stored as failed."
        if self.masked:
            how = "those are stored with today's check results"
            yield f"Text was masked in {self.masked:,}; {how}."
        if self.complete:
            yield f"{typed_path(self.path)} covers {counted(self.cases, 'case')}:"
            baseline = shell_word(f"recorded:{typed_path(self.path, root)}")
            yield f"  pytest --aigate-baseline={baseline}"
            return
        lacking = self.lacking
        yield f"Answers are missing for {counted(len(lacking), 'case')}: {listed(lacking)}"
        if self.cause:
            yield f"Cause: {self.cause}"
        if self.path.exists():
            yield f"The answers so far are in {typed_path(self.path)}."
        yield "Continue with --resume."


def release_to_record(project: Project, name: str) -> NamedRelease:
    project.prepare([])
    if stop := project.dataset_stop():
        raise ConfigError(stop.message)
    if not project.cases:
        raise ConfigError("there is no approved case to record; add one to the golden folder")
    named = project.resolver.resolve(name, "aigate record")
    if named.release.follows_the_candidate:
        if not (configured := project.settings.run.candidate):
            raise ConfigError(
                f"{name} is an earlier version of the candidate; set candidate under [run]"
            )
        place = project.settings.source.place(("run", "candidate"))
        candidate = project.resolver.resolve(configured, place)
        named.release.follow(candidate.release, candidate.name, project.settings)
    return named


class RecordingSession:
    def __init__(
        self, project: Project, named: NamedRelease, file: RecordingFile, runs: int | None
    ) -> None:
        self._project, self._named, self._file, self._runs = project, named, file, runs
        # The recording takes the place of a journal.
        spec = RunSpec(channel=Channel(self._count), resume_option="--resume")
        self.run = Run.open(project, spec)
        self._caller = self.run.calls.caller
        self._outcome = RecordingOutcome(
            release=named.name, path=file.draft, cases=len(project.cases)
        )
        self._outcome.spending.currency = project.settings.tables.budget.currency
        self._faults: dict[str, str] = {}
        self._stop: RunStopped | None = INTERRUPTED

    def _count(self, line: str) -> None:
        entry = parse_entry(line)
        if isinstance(entry, Spent):
            self._outcome.spending.add(entry)
        elif isinstance(entry, FailedCalls) and entry.pattern != "scattered":
            self._outcome.outages = joined([*self._outcome.outages, entry])

    def record(self, on_case: Callable[[], object]) -> None:
        project, release = self._project, self._named.release
        with ExitStack() as closing, self.run as run:
            host_alike({"baseline": self._named}, project)
            answerers = run.calls.open_releases({"baseline": self._named}, project.cases)
            self._answerer = answerers["baseline"]
            self._release_hash = self._named.fingerprint(project.privacy)
            self._file.open(self._release_hash)
            closing.callback(self._file.close)
            self._manifest = release.settings.manifest | release.manifest()
            self._manifest.pop("content_hash", None)
            # A case's trials are stored together, so few cases should be half done at a time.
            run.run_all(on_case, self._record_case, cases_per_slot=1)
            self._stop = run.stopped
            run.end_calls()  # which reports the last outages
            if not any(map(self._lacks, project.cases)):
                self._file.finish()
                self._outcome.complete, self._outcome.path = True, self._file.path

    def outcome(self) -> RecordingOutcome:
        outcome, privacy, stop = self._outcome, self._project.privacy, self._stop
        if outcome.complete:
            return outcome
        lacking = [case for case in self._project.cases if self._lacks(case)]
        outcome.lacking = [case.id for case in lacking]
        # A fault's message can quote a reply.
        faults = (self._faults.get(case.id) for case in lacking if not case.hidden)
        fault = next(filter(None, faults), None)
        if stop and not any(case.hidden for case in self._project.cases):
            fault = fault or stop.detail
        fault = None if privacy.hides_text else fault
        causes = [str(stop) if stop else None, fault]
        outcome.reason = stop.reason if stop else None
        cause = encodable(": ".join(filter(None, causes)))
        outcome.cause = clip(privacy.mask_log(cause), 1000) or None
        return outcome

    def _lacks(self, case: Case) -> int:
        """How many more trials the case needs. A deterministic release needs one that has a
        reply.
        """
        release, have = self._named.release, self._file.runs_of(case)
        wanted = self._runs or DEFAULT_RUNS
        if isinstance(release, StoredRelease):
            wanted = min(wanted, release.stored_runs(case) or 1)
        if release.repeats_itself(case):
            return int(have < wanted and case.id not in self._file.replied)
        return max(wanted - have, 0)

    async def _record_case(self, case: Case, priority: int) -> None:
        spend = CaseSpend(case.id, priority)
        try:
            await self._record_trials(case, spend)
        finally:
            self._outcome.spending.add(spend.spending(), ["counts"])

    async def _record_trials(self, case: Case, spend: CaseSpend) -> None:
        if not self._answerer.runs_available(case):
            self._faults[case.id] = "no reply is stored for this input"
            return
        answer, reruns = self._answerer.for_case(case, spend), Reruns()

        async def run(index: int) -> Answer | Fault:
            try:
                return await self._masked(case, spend, answer(index))
            except (CallError, RunStopped) as error:
                if isinstance(error, RunStopped):
                    self._caller.stop(error)
                return fault_of("baseline", error)

        while (lacking := self._lacks(case)) and not self._caller.stopped:
            have = self._file.runs_of(case)
            # They are stored in the order of asking. If the quickest came first, a gate would use
            # only those.
            answers, fault = await reruns.complete(range(have, have + lacking), run)
            try:
                for each in answers:
                    self._store(case, each)
            except RunStopped as stop:
                self._caller.stop(stop)
            if fault:
                if fault.kind != "stopped":
                    self._faults[case.id] = fault.message
                return

    async def _masked(
        self, case: Case, spend: CaseSpend, answering: Awaitable[tuple[Answer, bool]]
    ) -> Answer:
        answer, _ = await answering
        for reply in answer.replies if answer.error is None else ():
            if (reply.status or 200) < 400 and (why := reply.gap_in("trace")):
                raise InfrastructureError(why, retryable=False)  # no later run could mend that
        privacy = self._project.privacy
        for reply in answer.replies if self._manifest else ():
            reply.manifest = self._manifest | (reply.manifest or {})
        replies = [
            privacy.masked(each) if privacy.may_change(each.model_dump_json()) else each
            for each in answer.replies
        ]
        checks = answer.stored_checks
        if checks is None and replies != answer.replies:
            checks = await self._checks_before_masking(case, spend, answer)
        return replace(
            answer,
            replies=replies,
            error=answer.error and privacy.mask_log(answer.error),
            stored_checks=checks and [privacy.masked(each) for each in checks],
        )

    async def _checks_before_masking(
        self, case: Case, spend: CaseSpend, answer: Answer
    ) -> list[CheckResult]:
        """Check the reply before it is masked, or one that leaked a key would pass later."""
        try:
            self._project.prepare([case])
        except ConfigError as error:
            raise RunStopped(StopReason.BAD_CONFIGURATION, "; ".join(error.problems)) from None
        scorer = Scorer(case, (), self.run.calls.resources, spend)
        checks = (await scorer.score(answer, 0)).checks
        for check in checks:
            if check.outcome == "error":
                message = f"{check.check}: {check.message}"
                raise InfrastructureError(message, retryable=not scorer.errors_are_final)
        return checks

    def _store(self, case: Case, answer: Answer) -> None:
        failed, masked = answer.error is not None, answer.stored_checks is not None
        release, now = self._named.release, datetime.now(UTC).replace(microsecond=0)
        line = recording_line(
            case,
            answer.replies,
            recorded_at=release.stored_at() if isinstance(release, StoredRelease) else now,
            release_hash=self._release_hash,
            deterministic=release.settings.deterministic,
            error=(answer.error or "it failed") if failed else None,
            first_attempt_failed=answer.first_attempt_failed,
            timeout_ms=answer.timeout_ms,
            checks=answer.stored_checks,
            expect_hash=expect_hash(case) if masked else None,
        )
        try:
            self._file.add(case, line, failed=failed)
        except OSError as error:
            message = f"{self._file.draft} cannot be written: {error.strerror}"
            raise RunStopped(StopReason.RECORDING_UNWRITABLE, message) from None
        self._outcome.added += 1
        self._outcome.failed += failed
        self._outcome.masked += masked


class RecordingFile:
    """A recording while it is being made. Until it is whole, rows go to a draft beside it."""

    def __init__(self, path: Path, cases: Sequence[Case], *, resume: bool, replace: bool) -> None:
        self.path, self.draft = path, path.with_name(f"{path.stem}.partial{path.suffix}")
        self._cases = {case.id: case for case in cases}
        self._resume = resume
        self._offsets: defaultdict[str, list[int]] = defaultdict(list)
        self.replied: set[str] = set()
        existing = next((each for each in (self.draft, path) if each.exists()), None)
        if existing and not (resume or replace):
            raise ConfigError(
                f"{existing} exists; pass --resume to record only what it lacks, "
                "or --replace to record everything again"
            )

    def open(self, release_hash: str) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._writer = JournalWriter(self.draft)
        try:
            if not self._resume:
                os.truncate(self.draft, 0)
            elif self.path.exists() and not self.draft.stat().st_size:
                self._start_from_the_recording(release_hash)
            else:
                self._read(self.draft, release_hash)
        except BaseException:
            self.close()
            raise
        self._size = self.draft.stat().st_size

    def _start_from_the_recording(self, release_hash: str) -> None:
        self._read(self.path, release_hash)
        try:
            shutil.copyfile(self.path, self.draft)
            self._writer.append("")  # its last line may lack a line break
        except BaseException:
            os.truncate(self.draft, 0)  # or half a copy would later replace the recording
            raise

    def _read(self, path: Path, release_hash: str) -> None:
        with path.open("rb") as file:
            for number, offset, line in numbered_lines(file):
                try:
                    row, fields = parse_row(line)
                except ValueError as error:
                    if path == self.draft:
                        continue  # a half-written line
                    raise ConfigError(f"{path}:{number}: {error}") from None
                if row.release_hash != release_hash:
                    raise ConfigError(
                        f"{path}:{number}: recorded from another release, or before this one "
                        "changed; pass --replace to record everything again"
                    )
                case = self._cases.get(row.case_id)
                if case is None or is_for(case, row, fields):
                    self._note(row.case_id, offset, failed=bool(row.error))

    def _note(self, case_id: str, offset: int, *, failed: bool) -> None:
        self._offsets[case_id].append(offset)
        if not failed:
            self.replied.add(case_id)

    def runs_of(self, case: Case) -> int:
        return len(self._offsets.get(case.id, ()))

    def add(self, case: Case, line: bytes, *, failed: bool) -> None:
        try:
            self._writer.write(line)
        except OSError:
            os.truncate(self.draft, self._size)  # so that the draft stays a valid recording
            raise
        self._note(case.id, self._size, failed=failed)
        self._size += len(line)

    def finish(self) -> None:
        """Write the recording in the cases' order, for small diffs, and without outdated rows."""

        def lines() -> Iterator[bytes]:
            with self.draft.open("rb") as file:
                for name in dict.fromkeys([*self._cases, *self._offsets]):
                    for offset in self._offsets.get(name, ()):
                        file.seek(offset)
                        yield file.readline().rstrip() + b"\n"

        write_whole(self.path, lines())
        os.truncate(self.draft, 0)

    def close(self) -> None:
        self._writer.close()
        if self.draft.exists() and not self.draft.stat().st_size:
            self.draft.unlink()
