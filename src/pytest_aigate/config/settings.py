"""The tables of gate.toml."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, cast

from pydantic import Field

from pytest_aigate.config.source import Source
from pytest_aigate.models import (
    AnyCase,
    Count,
    Key,
    NonNegative,
    Positive,
    PositiveCount,
    Strict,
    Text,
    Texts,
)
from pytest_aigate.privacy import TextPolicy

T = TypeVar("T")
Repetitions = Annotated[PositiveCount, Field(le=5)]
CaseSource = Annotated[Literal["golden", "synthetic", "production", "incident"], AnyCase]


class RunSettings(Strict):
    golden: Text = "golden"
    """The folder of case files."""
    baseline: Text | None = None
    """The release in production: a name under [releases], or a short form."""
    candidate: Text | None = None
    """The release that wants to ship."""
    repetitions: Repetitions = 2
    """Screening pairs for each case."""
    high_risk_repetitions: Repetitions = 5
    """Screening pairs for each high-risk case."""
    confirm: bool = True
    """Run more pairs of a case that did not pass every time."""
    concurrency: Annotated[PositiveCount, Field(le=1024)] = 16
    """Calls in flight, over all workers."""
    fail_fast: bool = False
    """Stop at the first hard failure."""
    review_exit_code: Annotated[PositiveCount, Field(le=255)] = 2
    """The exit status of NEEDS_REVIEW."""
    concurrent_fixtures: Texts = []
    """Fixtures and conftest hooks that do not affect the releases, so cases may overlap."""
    tags: Texts = []
    """Gate only the cases with one of these tags."""
    datasets: Texts = []
    """Gate only these datasets, each as ID or ID@VERSION."""
    sources: list[CaseSource] = []
    """Gate only the cases from these sources."""
    max_case_age_days: PositiveCount | None = None
    """A case whose `reviewed` date is older than this is stale."""

    def repetitions_for(self, risk: str) -> int:
        return max(self.repetitions, self.high_risk_repetitions if risk == "high" else 1)


class BudgetSettings(Strict):
    max_run_cost: NonNegative | None = None
    """The most that releases and judges together may cost."""
    max_case_cost: NonNegative | None = None
    """The most that one case may cost, over all its runs."""
    max_calls: Count | None = None
    """The most calls to releases and judges, retries included."""
    max_judge_calls: Count | None = None
    """The most calls to judges and embedding models."""
    max_duration_s: Positive | None = None
    """No call starts after this many seconds."""


class ReportSettings(Strict):
    text: Annotated[TextPolicy, AnyCase] = "auto"
    """Users' text in shared output. `auto` hides it when CI is set."""
    junit_properties: bool = True
    """Write evaluator results into JUnit XML, which strict schemas refuse."""


class Price(Strict):
    input: NonNegative
    """Cost of a million input tokens."""
    output: NonNegative = 0.0
    """Cost of a million output tokens."""
    cached_input: NonNegative | None = None
    """Cost of a million cached input tokens, if that differs."""


class Waiver(Strict):
    case: Text
    """The id of the case with the known fault."""
    check: Text | None = None
    """The one check that is waived. Without it, the whole case is."""
    reason: Text
    """Shown in every report."""
    until: date
    """The last day on which the waiver holds."""


class Tables(Strict):
    """gate.toml after the profile is laid over it, less the tables that evaluators add."""

    run: RunSettings = Field(default_factory=RunSettings)
    releases: dict[str, dict[str, Any]] = {}
    gate: dict[str, Any] = {}
    budget: BudgetSettings = Field(default_factory=BudgetSettings)
    report: ReportSettings = Field(default_factory=ReportSettings)
    prices: dict[str, Price] = {}
    waivers: list[Waiver] = []


@dataclass(frozen=True)
class Settings:
    source: Source
    tables: Tables
    added: dict[str, Any]
    """The validated tables that evaluators declare, by name."""
    profile: str | None = None

    @property
    def root(self) -> Path:
        """The folder that paths in gate.toml are relative to."""
        return self.source.path.parent

    @property
    def run(self) -> RunSettings:
        return self.tables.run

    def __getitem__(self, table: Key[T]) -> T | None:
        """An evaluator's table, or None when gate.toml lacks it."""
        self.source.require_environment(table.name)
        return cast("T | None", self.added.get(table.name))
