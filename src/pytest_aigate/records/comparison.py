"""What `aigate compare` found: several candidates, each gated against one baseline."""

from datetime import datetime

from pydantic import Field

from pytest_aigate.privacy.filter import Private
from pytest_aigate.records.coverage import Coverage
from pytest_aigate.records.journal_entries import Verdict
from pytest_aigate.records.scores import Interval
from pytest_aigate.records.spending import Spending

COMPARISON_FORMAT = 1
SHARED_TRIALS = "shared_baseline_trials"
"""Among a run's `spending.counts`: the trials that it took over from an earlier candidate's run."""


class ReleaseFigures(Private):
    """One release over all cases. A figure that is not known is None."""

    label_fields = frozenset({"name"})

    name: str
    pass_rate: float | None = None
    mean_score: float | None = None
    cost: float | None = None
    """The mean cost of answering one case once, without the judge."""
    p95_latency: float | None = None
    """In ms."""


class CandidateResult(ReleaseFigures):
    label_fields = frozenset({"name", "why"})

    verdict: Verdict
    why: str = ""
    """The most serious thing that kept it from passing."""
    change: float | None = None
    """Its pass rate less the baseline's."""
    change_interval: Interval | None = None
    """95%, for this golden set."""
    possible_drop: float | None = None
    """The largest drop in pass rate that the run does not rule out, on cases like these."""
    win_rate: float | None = None
    win_rate_interval: Interval | None = None
    run_id: str | None = None
    report: str | None = None
    """The path of its page, from the comparison's folder."""


class Comparison(Private):
    label_fields = frozenset({"recommendation", "cautions"})

    format: int = COMPARISON_FORMAT
    id: str
    started_at: datetime
    coverage: Coverage
    baseline: ReleaseFigures
    candidates: list[CandidateResult]
    """In the order in which they were named."""
    recommended: str | None
    """The cheapest that passed. None if none passed, or if that cannot be told."""
    recommendation: str
    """The same in words, with the reason."""
    cautions: list[str] = Field(default_factory=list)
    spending: Spending
    """What all the candidates' runs spent together."""
    exit_status: int
