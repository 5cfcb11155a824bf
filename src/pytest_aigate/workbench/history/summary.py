"""What the history keeps of a journal: names and figures, never an input, a reply or a reason."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from pytest_aigate.privacy.filter import Privacy, version_only
from pytest_aigate.records.case_info import ALL
from pytest_aigate.records.changes import NOTHING_CHANGED
from pytest_aigate.records.coverage import Coverage
from pytest_aigate.records.journal_entries import DatasetInfo, Verdict
from pytest_aigate.records.report import CaseReport, Counts, ReleaseReport
from pytest_aigate.records.spending import Spending
from pytest_aigate.records.stops import StopReason
from pytest_aigate.store.recorded_run import RecordedRun, read_run
from pytest_aigate.util.models import Record
from pytest_aigate.util.text import clip, digest, encodable, printable

_LONGEST_LABEL = 400
"""So many characters fit PostgreSQL's limit on an index entry, even in UTF-8."""
_MOST_VIOLATIONS = 20

Label = Callable[[str], str]
Outcome = Literal["passed", "failed", "undecided", "missing"]
"""How the candidate did on a case. One failed trial makes it `failed`."""


def in_utc(at: datetime) -> datetime:
    """SQLite returns times without their zone."""
    return at.astimezone(UTC) if at.tzinfo else at.replace(tzinfo=UTC)


Moment = Annotated[datetime, AfterValidator(in_utc)]


class DatasetProgress(Record):
    dataset: str | None
    """None stands for the cases whose files name no dataset."""
    version: str | None
    hash: str
    source: str
    """local or remote."""
    total: int
    done: int
    """Cases with a result: passed, failed and undecided."""
    passed: int
    failed: int
    """Cases that the candidate failed at least once."""
    undecided: int
    skipped: int
    """Cases that will have no result: drafts, retired ones, and those that could not be run."""


class Violation(Record):
    rule: str
    slice: str
    verdict: str
    message: str


class RunFacts(BaseModel):
    """What the history and the service both say of a run, from its start."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    run_id: str
    scope: str = "complete"
    """A subset or a shard, which only a command line can run, has no verdict."""
    coverage: Coverage | None = None
    """Whether the run is on the whole golden set. A PASS on a part says nothing of the rest."""
    profile: str | None = None
    baseline: str | None = None
    candidate: str | None = None
    spending: Spending = Field(default_factory=Spending)


class RunResults(BaseModel):
    """What they say of a run once it has ended."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    verdict: Verdict | None = None
    """Only a COMPLETED run has one. Ship on PASS alone."""
    reason: str | None = None
    """A code for the verdict ERROR."""
    duration_s: float | None = None
    baseline_pass_rate: float | None = None
    candidate_pass_rate: float | None = None
    violations: list[Violation] = []
    cautions: list[str] = []
    """Signs that the run compared less than it seems to."""
    decisions: int = 0
    """How many decisions from reviews apply to it."""


class RunSummary(RunResults, RunFacts, Record):
    started_at: Moment
    finished: bool
    """False for a run that is going on, was interrupted or was cut off."""
    in_trends: bool
    """Whether it finished its cases, so that its figures can be compared with other runs'."""
    cases: int
    datasets: list[DatasetProgress]
    manifests: dict[str, dict[str, str]]


@dataclass(frozen=True)
class Rows:
    run: RunSummary
    slices: list[dict[str, Any]]
    cases: list[dict[str, Any]]
    records: int
    """How many records of the journal these rows stand for."""


def labeller(mask: Label) -> Label:
    """Makes a name fit to store. Names that differed still differ afterwards."""

    @cache
    def label(name: str) -> str:
        fit = clip(printable(encodable(mask(name))), _LONGEST_LABEL).replace("\n", " ")
        return name if fit == name else f"{fit} ({digest(name)[:6]})"

    return label


def stored_id(run_id: str, privacy: Privacy) -> str:
    """The id with only secrets masked. A hook that redacts long numbers would erase every id."""
    return labeller(privacy.mask_secrets)(run_id)


def summarise(journal: Path, privacy: Privacy) -> Rows:
    recorded = read_run(journal)
    report, label = recorded.report, labeller(privacy.mask)
    run = _run(recorded, privacy, label)
    slices = [
        {
            "name": label(name),
            "cases": each.cases,
            "missing": each.missing,
            "baseline": _finite(each.baseline or {}),
            "candidate": _finite(each.candidate),
        }
        for name, each in report.slices.items()
    ]
    # A shard's cases come back in the merged run, and must not count twice.
    cases = [] if report.scope == "shard" else [_case(case, label) for case in report.cases]
    return Rows(run, slices, cases, recorded.records)


def _run(recorded: RecordedRun, privacy: Privacy, label: Label) -> RunSummary:
    report = recorded.report
    was_interrupted = any(stop.reason == StopReason.RUN_INTERRUPTED for stop in recorded.stops)
    is_finished = recorded.end is not None and not was_interrupted
    is_whole = not recorded.stops and report.reason != NOTHING_CHANGED
    outcomes = Counter[tuple[str | None, str]](
        (case.dataset, "waiting" if _is_waiting(case) and not is_finished else outcome_of(case))
        for case in report.cases
    )
    names = {side: label(release.name) for side, release in report.releases.items()}
    overall, coverage = report.slices[ALL], report.coverage
    return RunSummary(
        run_id=stored_id(report.run_id, privacy),
        started_at=report.started_at,
        duration_s=report.duration_s,
        finished=is_finished,
        scope=report.scope,
        in_trends=is_whole and report.verdict not in (None, "ERROR"),
        coverage=coverage and coverage.model_copy(update={"selection": label(coverage.selection)}),
        profile=report.setup.profile and label(report.setup.profile),
        baseline=names.get("baseline"),
        candidate=names.get("candidate"),
        verdict=report.verdict,
        reason=report.reason if recorded.end else None,
        cases=len(report.cases),
        baseline_pass_rate=(overall.baseline or {}).get("pass_rate"),
        candidate_pass_rate=overall.candidate.get("pass_rate"),
        datasets=[progress(each, outcomes, label) for each in report.datasets],
        spending=report.spending,
        violations=[
            Violation(
                rule=each.rule,
                slice=label(each.slice),
                verdict=each.verdict,
                message=clip(printable(privacy.mask(each.message)), _LONGEST_LABEL),
            )
            for each in report.violations[: _MOST_VIOLATIONS if is_finished else 0]
        ],
        cautions=[printable(privacy.mask(each)) for each in report.cautions],
        decisions=len(report.decisions),
        manifests={side: _manifest(release, label) for side, release in report.releases.items()},
    )


def _manifest(release: ReleaseReport, label: Label) -> dict[str, str]:
    shown = release.declared | {key: ", ".join(values) for key, values in release.echoed.items()}
    return {label(version_only(key)): label(version_only(value)) for key, value in shown.items()}


def _finite(figures: Mapping[str, float]) -> dict[str, float]:
    return {name: value for name, value in figures.items() if math.isfinite(value)}


def _case(case: CaseReport, label: Label) -> dict[str, Any]:
    baseline, candidate = case.baseline or Counts(0, 0), case.candidate
    return {
        "case_id": label(case.id),
        "hash": case.hash,
        "change": case.change,
        "component": case.component,
        "baseline_runs": baseline.runs,
        "baseline_passed": baseline.passed,
        "candidate_runs": candidate.runs,
        "candidate_passed": candidate.passed,
        "failed_checks": ", ".join(case.failed_checks),
        "flaked": 0 < baseline.passed < baseline.runs or 0 < candidate.passed < candidate.runs,
        "outcome": outcome_of(case),
    }


def progress(
    dataset: DatasetInfo, outcomes: Counter[tuple[str | None, str]], label: Label
) -> DatasetProgress:
    """`outcomes` counts the cases by dataset and outcome, which is `waiting` until one has run."""
    done = {state: outcomes[dataset.id, state] for state in ("passed", "failed", "undecided")}
    skipped = outcomes[dataset.id, "missing"] + dataset.skipped
    return DatasetProgress(
        dataset=dataset.id and label(dataset.id),
        version=dataset.version and label(dataset.version),
        hash=dataset.hash,
        source=dataset.origin,
        total=sum(done.values()) + skipped + outcomes[dataset.id, "waiting"],
        done=sum(done.values()),
        skipped=skipped,
        **done,
    )


def _is_waiting(case: CaseReport) -> bool:
    return case.missing_because == "stopped" and not case.hard_failures


def outcome_of(case: CaseReport) -> Outcome:
    if case.missing_because:
        return "failed" if case.hard_failures else "missing"
    if case.failed_checks or case.hard_failures:
        return "failed"
    if case.undecided:
        return "undecided"
    return "passed" if case.candidate.passed == case.candidate.runs else "failed"
