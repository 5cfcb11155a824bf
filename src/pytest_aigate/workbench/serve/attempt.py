"""One pytest process for a job: starting it, following its journal, and saying how it ended."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from pydantic import ValidationError

from pytest_aigate.calls.supervisor import STOPPED
from pytest_aigate.gate.ledger import Ledger
from pytest_aigate.gate.slices import case_report
from pytest_aigate.records.coverage import Coverage
from pytest_aigate.records.journal_entries import Entry, Resumed, RunEnd, RunStart
from pytest_aigate.records.report import CaseReport
from pytest_aigate.records.results import CaseResult
from pytest_aigate.records.sides import SIDES, Side
from pytest_aigate.records.spending import Spending
from pytest_aigate.records.stops import StopReason
from pytest_aigate.run.resuming import is_over
from pytest_aigate.store.journal import journal_path, parse_entry
from pytest_aigate.store.recorded_run import withhold_pass
from pytest_aigate.workbench.child_pytest import CUT_OFF, JournalFollower, PytestOutcome, run_pytest
from pytest_aigate.workbench.history.queries import CaseInRun
from pytest_aigate.workbench.history.summary import (
    DatasetProgress,
    Label,
    labeller,
    outcome_of,
    progress,
)
from pytest_aigate.workbench.serve.catalog import Offer
from pytest_aigate.workbench.serve.jobs import Job, mark_current, report_folder, service_folder
from pytest_aigate.workbench.serve.schemas import Status

MOST_FAILED_CASES = 1000
_FAULTS_OF_THE_PROJECT = {
    *(reason for reason in StopReason if reason.voids_results),
    StopReason.COST_UNKNOWN,
    StopReason.REPLY_UNREADABLE,
}


@dataclass(frozen=True)
class SoFar:
    """What is known of a run while it is going on: a copy that requests can read while the journal
    is followed further.
    """

    datasets: list[DatasetProgress] = field(default_factory=list)
    spending: Spending = field(default_factory=Spending)
    coverage: Coverage | None = None
    failed_cases: list[CaseInRun] = field(default_factory=list)
    """In the order that the history gives them once the run has ended."""


def _named_releases(job: Job, offer: Offer) -> dict[Side, str]:
    """Any other baseline is gate.toml's own short form, in which secrets may be masked."""
    baseline, candidate = job.request.baseline, job.request.candidate
    if baseline and baseline in offer.profile.releases:
        return {"baseline": baseline, "candidate": candidate}
    return {"candidate": candidate}


class Reading:
    """A journal as far as it has been read."""

    def __init__(self, start: RunStart) -> None:
        self.ledger = Ledger(start)
        self.end: RunEnd | None = None
        """None while the run is going on, and when it was interrupted or cut off."""
        self._cases: dict[str, CaseReport] = {}

    def so_far(self, label: Label) -> SoFar:
        ledger, outcomes = self.ledger, {k: outcome_of(case) for k, case in self._cases.items()}
        counts = Counter[tuple[str | None, str]](
            (case.dataset, outcomes.get(name, "waiting")) for name, case in ledger.cases.items()
        )
        failed = [case for case in self._cases.values() if outcomes[case.id] == "failed"]
        failed.sort(
            key=lambda c: (c.candidate.passed - (c.baseline.passed if c.baseline else 0), c.id)
        )
        listed = [
            CaseInRun(case_id=label(case.id), outcome="failed", **vars(case))
            for case in failed[:MOST_FAILED_CASES]
        ]
        datasets = [progress(each, counts, label) for each in ledger.start.datasets]
        return SoFar(datasets, ledger.spending.model_copy(deep=True), ledger.start.coverage, listed)

    def add(self, entry: Entry) -> None:
        self.ledger.add(entry)
        if isinstance(entry, CaseResult) and (evidence := self.ledger.summaries.get(entry.id)):
            self._cases[entry.id] = case_report(evidence, self.ledger, ())
        elif isinstance(entry, Resumed):  # the cases that were left missing are to run again
            self.end = None
            self._cases = {k: case for k, case in self._cases.items() if not case.missing_because}
        elif isinstance(entry, RunEnd):
            reasons = [stop.reason for stop in self.ledger.stops]
            self.end = None if StopReason.RUN_INTERRUPTED in reasons else entry


class Attempt:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.so_far = SoFar()
        self._stop_as: Status | None = None
        self._reading: Reading | None = None

    def stop(self, status: Status) -> None:
        self._stop_as = self._stop_as or status

    @property
    def is_stopping(self) -> bool:
        return self._stop_as is not None

    def run(self, offer: Offer) -> Job:
        """Returns the job as it ended, once no process of it is left."""
        project, run_id = offer.project, self.job.run_id
        journal, folder = journal_path(project.root, run_id), service_folder(project.root) / run_id
        follow = partial(self._follow, JournalFollower(journal), offer)
        follow()
        log = folder / "output.log"
        see_log = f"see {log.relative_to(project.root)} on the server"
        if self._reading and self._reading.end and is_over(journal):
            # It was cut off just after its end, so pytest's own exit status was never seen.
            if self._reading.end.verdict != "PASS":
                return self._concluded(self._reading, offer, PytestOutcome(STOPPED), see_log)
            withhold_pass(journal, CUT_OFF)
            follow()
        earlier_end = self._reading and self._reading.end
        outcome = run_pytest(
            project,
            self._options(offer),
            folder=folder,
            report_dir=report_folder(project.root, run_id),
            log=log,
            on_poll=follow,
            should_stop=lambda: self.is_stopping,
            cwd=project.root,
        )
        follow()
        if self._reading and self._reading.end and self._reading.end is not earlier_end:
            mark_current(project, run_id)
            job = self._concluded(self._reading, offer, outcome, see_log)
            if job.status == "FAILED" and job.error:
                withhold_pass(journal, job.error)
            return job
        if outcome.was_stopped:
            return self.job.ended(self._stop_as or "INTERRUPTED")
        if outcome.refusal:
            return self.job.ended("FAILED", outcome.refusal, misconfigured=True)
        if (report := outcome.report) and report.violations:  # the journal could not be written
            return self.job.ended("FAILED", report.violations[0].message, misconfigured=True)
        return self.job.ended("FAILED", f"{outcome.ending}, so there is no verdict; {see_log}")

    def _options(self, offer: Offer) -> dict[str, object]:
        request = self.job.request
        options = request.model_dump(exclude={"datasets", *SIDES})
        options |= {"dataset": request.datasets, "run-id": self.job.run_id}
        options |= _named_releases(self.job, offer).items()
        return options | {"resume": self.job.resumes}

    def _follow(self, follower: JournalFollower, offer: Offer) -> None:
        before = follower.lines_read
        for line in follower.new_lines():
            with suppress(ValidationError):  # torn by an earlier kill
                entry = parse_entry(line.content)
                if isinstance(entry, RunStart):
                    self._reading = Reading(entry)
                elif self._reading:
                    self._reading.add(entry)
        if self._reading and follower.lines_read > before:
            self.so_far = self._reading.so_far(labeller(offer.project.privacy.mask))

    def _concluded(
        self, reading: Reading, offer: Offer, outcome: PytestOutcome, see_log: str
    ) -> Job:
        """A verdict is passed on only if it is on what was asked for, and pytest agrees with it."""
        ledger, job = reading.ledger, self.job
        assert reading.end is not None
        verdict = "PASS" if reading.end.reason == StopReason.PASS_WITHHELD else reading.end.verdict
        for side, asked in _named_releases(job, offer).items():
            ran = {each.name for each in ledger.releases[side]}
            if ran != {asked} and (ran or verdict == "PASS"):
                error = f"the aigate_{side} fixture replaced '{asked}'; have it return that name"
                return job.ended("FAILED", error, resumable=False)
        if verdict is None:
            error = f"a plugin or conftest.py left out cases, so there is no verdict; {see_log}"
            return job.ended("FAILED", error, resumable=False)
        if verdict == "PASS" and outcome.was_stopped:
            return job.ended(self._stop_as or "INTERRUPTED")
        if verdict == "PASS" and outcome.exit_status != 0:
            # A resume would run nothing, meet no such failure, and so turn this into a PASS.
            error = f"the gate passed, but {outcome.ending}; {see_log}"
            return job.ended("FAILED", error, resumable=False)
        as_usual = outcome.was_stopped or outcome.exit_status == ledger.start.setup.review_exit_code
        if verdict == "NEEDS_REVIEW" and not as_usual:
            # A review would turn this into a PASS, in spite of whatever else made pytest fail.
            error = f"the gate asked for a review, but {outcome.ending}; {see_log}"
            return job.ended("FAILED", error, resumable=False)
        if verdict == "ERROR" and outcome.error:
            return job.ended("FAILED", f"{outcome.ending}; {see_log}")
        unfinished = not all(map(ledger.finished, ledger.cases))
        # Resuming after a budget stop would let requests spend the budget again and again.
        final = any(s.reason.is_a_spent_budget or s.reason.why_not_resumable for s in ledger.stops)
        return job.ended(
            "COMPLETED",
            resumable=verdict == "ERROR" and unfinished and not final,
            misconfigured=any(stop.reason in _FAULTS_OF_THE_PROJECT for stop in ledger.stops),
        )
