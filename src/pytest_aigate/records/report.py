"""The report: what `report.json` holds and what every other output is rendered from."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pydantic import Field

from pytest_aigate.privacy.filter import Private, Sharing
from pytest_aigate.records.acceptance import Acceptance
from pytest_aigate.records.behaviour import Behaviour
from pytest_aigate.records.changes import EDITED_CASE, Changes
from pytest_aigate.records.check_result import Component
from pytest_aigate.records.conversation import Conversation
from pytest_aigate.records.coverage import Coverage
from pytest_aigate.records.journal_entries import (
    DatasetInfo,
    Decision,
    RunEnd,
    Scope,
    Setup,
    Stop,
    StoredReport,
    Verdict,
    rule_label,
)
from pytest_aigate.records.metrics import Metric
from pytest_aigate.records.outages import FailedCalls
from pytest_aigate.records.policy import Waiver
from pytest_aigate.records.results import Diagnosis, FaultKind
from pytest_aigate.records.reuse import Reused
from pytest_aigate.records.scores import Interval, ScoreReport
from pytest_aigate.records.sides import Side
from pytest_aigate.records.spending import Spending
from pytest_aigate.records.tracks import NO_ERROR
from pytest_aigate.util.models import Record

REPORT_FORMAT = 1
Change = Literal["broken", "worse", "same", "better", "fixed", "missing"]
Excuse = Literal["known", "chance", "outage", "margin", "decision"]
"""Why a failure of the candidate is let through. `gate/excuses.py` says when each holds."""
_ABOUT_TOOLS = ("new_tool", "dropped_tool")


class RuleResult(Private):
    text_fields = frozenset({"detail"})

    rule: str
    slice: str = "all"
    verdict: Verdict | Literal["WARNING"]
    actual: float | None = None
    threshold: float | None = None
    message: str
    """Figures and ids only."""
    detail: str = ""
    cases: list[str] = Field(default_factory=list)
    """The cases behind a breach, worst first."""
    reason: str | None = None
    default: bool = False
    within_noise: bool = False
    subject: str | None = None
    """Names a violation that a person can decide on."""
    covers: list[str] = Field(default_factory=list)
    """What an acceptance of it covers, such as the assertions that broke."""
    acceptance: Acceptance | None = None

    @classmethod
    def of_stop(cls, stop: Stop) -> RuleResult:
        return cls(
            rule="run_stopped",
            verdict="FAIL" if stop.reason.fails_the_candidate else "ERROR",
            reason=stop.reason,
            message=stop.message,
            detail=stop.detail,
        )

    @property
    def label(self) -> str:
        return rule_label(self.rule, self.slice)

    @property
    def excess(self) -> float:
        """How far its figure is from its limit."""
        return abs(self.actual - (self.threshold or 0)) if self.actual is not None else 0.0

    @property
    def blocks(self) -> bool:
        return self.verdict not in ("PASS", "WARNING")


class PassRateChange(Record):
    drop: float
    """Positive when the candidate is worse."""
    interval: Interval
    """95%, for this golden set."""
    similar_cases_interval: Interval
    """95%, for cases like these. It never gates."""
    losses: int
    wins: int
    broken: int
    fixed: int
    partly_broken: int = 0
    margin: float | None
    """The margin of the slice's regression rule, if it has one."""
    detectable_breaks: int | None
    detectable_drop: float | None
    """The smallest thinly spread drop that the rule would find; None for outright breaks only."""


class SliceReport(Record):
    cases: int
    missing: int = 0
    baseline: dict[str, float] | None
    candidate: dict[str, float]
    """The candidate's metrics, and those of the run as a whole, such as win rates."""
    pass_rate_intervals: dict[Side, Interval] = Field(default_factory=dict)
    """95%, for cases like these."""
    change: PassRateChange | None = None
    scores: dict[str, ScoreReport] = Field(default_factory=dict)
    """By metric: the quartiles of each score, and its change with an interval."""
    win_rate_intervals: dict[str, Interval] = Field(default_factory=dict)
    """Each win rate's 95% interval for cases like these, by metric."""


@dataclass(frozen=True, slots=True)
class Counts:
    runs: int
    passed: int


class CaseReport(Record):
    id: str
    change: Change | None
    """None when there is no baseline."""
    suspect: bool = False
    """Broken or fixed on fewer pairs than would make it sure."""
    partly_broken: bool = False
    """It is confirmed as worse, though it still passes at times. Its `change` is `worse`."""
    component: Component | None = None
    baseline: Counts | None
    candidate: Counts
    failed_checks: tuple[str, ...] = ()
    broken_assertions: tuple[str, ...] = ()
    """Those that are confirmed as broken or partly broken, such as `contains (2) in turn 1`."""
    lost_assertions: tuple[str, ...] = ()
    """Those that it lost in any pair."""
    intended: tuple[str, ...] = ()
    """The fixed assertions that this change wrote in place of ones that it breaks."""
    excused: tuple[Excuse, ...] = ()
    """Why the candidate's failures and errors in this case do not block."""
    hard_failures: tuple[str, ...] = ()
    winner: str | None = None
    undecided: bool = False
    waived: bool = False
    accepted: bool = False
    """Some of its assertions were made worse on purpose."""
    untouched: bool = False
    """Both releases repeated all its kept draws."""
    hidden: bool = False
    """Its dataset's text is in no report."""
    missing_because: FaultKind | None = None
    """The kind of fault that left the case unfinished. It shows even when text is hidden."""
    diagnosis: Diagnosis | None = None
    tags: tuple[str, ...] = ()
    risk: str = "normal"
    dataset: str | None = None
    version: str = "1"
    hash: str = ""
    file: str = ""
    line: int = 0
    conversations: tuple[Conversation, ...] = ()
    """With a simulated user: each trial's transcript, and why it ended."""


class ReleaseReport(Record):
    name: str
    kind: str
    fingerprint: str
    deterministic: bool = False
    stored: bool = False
    stored_at: datetime | None = None
    declared: dict[str, str] = Field(default_factory=dict)
    echoed: dict[str, list[str]] = Field(default_factory=dict)
    unverified: list[str] = Field(default_factory=list)
    """Declared keys that no reply echoed."""


class PositionBias(Record):
    """How the pairwise judge is swayed by order. It sees each two answers in both orders."""

    comparisons: int
    orders_agree: float
    """Share of comparisons that ended alike in both orders."""
    first: float
    """Share in which the judge chose whichever answer it was shown first."""
    second: float


class Report(Record):
    format: int = REPORT_FORMAT
    run_id: str
    verdict: Verdict | None
    """None for a subset or a shard."""
    reason: str | None = None
    scope: Scope
    shard: tuple[int, int] | None = None
    coverage: Coverage | None = None
    """None for a run of version 0.1."""
    started_at: datetime
    duration_s: float | None = None
    violations: list[RuleResult]
    """Most serious first. Those with the verdict WARNING do not block."""
    rules: list[RuleResult]
    """Every rule that held."""
    not_checked: list[str]
    notes: list[str]
    waivers: list[Waiver]
    decisions: list[Decision] = Field(default_factory=list)
    """The reviewers' decisions that apply to this run. `notes` has a sentence for them."""
    acceptances: list[Acceptance] = Field(default_factory=list)
    """The acceptances that apply to this run. `notes` has a sentence for them."""
    changes: Changes | None = None
    """The files and cases that differ from a `git:` baseline, or from the base."""
    behaviour: list[Behaviour] = Field(default_factory=list)
    cautions: list[str] = Field(default_factory=list)
    """Signs that the run compared less than it seems to. They stand beside the verdict."""
    releases: dict[Side, ReleaseReport]
    differences: dict[str, tuple[str | None, str | None]]
    """The manifest keys that differ, as (baseline, candidate)."""
    spending: Spending
    outages: list[FailedCalls] = Field(default_factory=list)
    """`notes` has a sentence for each."""
    reuse: Reused | None = None
    check_error_rates: dict[str, float] = Field(default_factory=dict)
    """By check: the share of its attempts that ended in an evaluator error."""
    position_bias: PositionBias | None = None
    sharing: Sharing = Field(default_factory=Sharing)
    """Whether users' text was left out, and where to see it."""
    skipped: dict[str, int]
    stale_cases: int = 0
    datasets: list[DatasetInfo]
    setup: Setup
    metrics: list[Metric]
    """The metrics that evaluators added."""
    slices: dict[str, SliceReport]
    task_types: dict[str, SliceReport] = Field(default_factory=dict)
    """The figures of each `task_type`, for monitoring. No rule reads them."""
    cases: list[CaseReport]
    broken_old_forms: list[CaseReport] = Field(default_factory=list)
    """The base's cases that this change breaks, and also edits or takes out."""

    def why_not_acceptable(self, case: CaseReport) -> str | None:
        """Why `aigate accept` would not take this case, as it is today."""
        waiver = "fix it, or add a dated waiver to gate.toml"
        if "baseline" not in self.releases:
            return "the run compared nothing with a baseline; name another run"
        if case.hard_failures:
            return f"it failed a hard check; {waiver}"
        if case.risk == "high":
            return f"it is a high-risk case; {waiver}"
        if NO_ERROR in case.broken_assertions:
            return f"the candidate crashes on it; {waiver}"
        if case.change == "missing":
            return "it has no result in that run; run the gate again"
        findings = (
            result
            for result in self.violations
            if result.rule != EDITED_CASE
            if result.rule.endswith("_regression") or result.verdict == "NEEDS_REVIEW"
        )
        if case.change in ("broken", "worse") or any(case.id in each.cases for each in findings):
            return None
        return "it did not get worse in that run; leave it out"

    @property
    def blocking_cases(self) -> set[str]:
        """A finding about tools is not about a case's checks, so it blames no failure of theirs."""
        findings = (each for each in self.violations if each.rule not in _ABOUT_TOOLS)
        return {case for each in findings if each.blocks for case in each.cases}

    def for_the_journal(self) -> StoredReport:
        """Most of a case's fields are at their defaults, so those are left out."""
        cases = [case.model_dump(mode="json", exclude_defaults=True) for case in self.cases]
        rest = self.model_dump(mode="json", exclude={"cases"})
        return StoredReport(report=rest | {"cases": cases})

    def ending(self, at: datetime) -> RunEnd:
        """The journal's last record for this report."""
        rates = {name: each.candidate.get("pass_rate") for name, each in self.slices.items()}
        known = {name: rate for name, rate in rates.items() if rate is not None}
        return RunEnd(
            at=at,
            verdict=self.verdict,
            reason=self.reason,
            pass_rates=known,
            selection=self.coverage.selection if self.coverage else None,
            candidate=self.releases["candidate"].name if "candidate" in self.releases else None,
            cases={name: self.slices[name].cases - self.slices[name].missing for name in known},
        )

    @property
    def exit_status(self) -> int:
        if self.verdict == "NEEDS_REVIEW":
            return self.setup.review_exit_code
        return int(any(each.blocks for each in self.violations))
