"""The table of metrics. Each has a direction, a scale and a method, from which rules follow."""

import math
from dataclasses import dataclass
from typing import Literal

Method = Literal[
    "pass_rate",  # the paired tests of the gate
    "mean",  # mean of case means over screening trials, with a test for noise
    "errors",  # a mean whose regression is a sign test
    "share",  # mean over all trials, compared plainly
    "run_share",  # a share of cases that belongs to the run, not to one release
    "count",  # a number of cases, over all trials
    "size",  # how many cases a slice has
    "lowest",  # the least value of any screening trial
    "percentile",  # regression is relative
    "spend",  # a mean whose regression is relative
]
Unit = Literal["number", "share", "ms", "money"]


@dataclass(frozen=True)
class Metric:
    name: str
    description: str = ""
    higher_is_better: bool = True
    low: float = 0.0
    high: float = 1.0
    method: Method = "mean"
    reads: str = ""
    """The per-run value that it summarises, when that goes by another name."""
    quantile: float = 0.0
    crash_is_worst: bool = True
    """A trial with no reply counts as the bad end of the scale. If not, it is left out."""
    unit: Unit = "number"
    """How reports write it. A `share` of 0.5 is shown as 50%."""

    def __post_init__(self) -> None:
        if not self.low < self.high:
            raise ValueError(f"metric '{self.name}': low must be less than high")
        if self.relative and self.higher_is_better:
            raise ValueError(f"metric '{self.name}': {self.method} needs higher_is_better=False")
        if self.method == "percentile" and not 0 < self.quantile < 1:
            raise ValueError(f"metric '{self.name}': give a quantile between 0 and 1")

    @property
    def source(self) -> str:
        return self.reads or self.name

    @property
    def bounded(self) -> bool:
        return math.isfinite(self.low) and math.isfinite(self.high)

    @property
    def relative(self) -> bool:
        return self.method in ("percentile", "spend")

    def limits(self, *, of_regression: bool) -> tuple[float, float]:
        """The least and the greatest value that a rule on it can have."""
        return (0, self.high - self.low) if of_regression else (self.low, self.high)

    @property
    def scores_a_crash(self) -> bool:
        is_a_score = self.method in ("mean", "lowest") and math.isfinite(self.worst)
        return is_a_score and self.crash_is_worst

    @property
    def worst(self) -> float:
        return self.low if self.higher_is_better else self.high

    @property
    def best(self) -> float:
        return self.high if self.higher_is_better else self.low


def rate_of_trouble(name: str, description: str, method: Method) -> Metric:
    return Metric(name, description, higher_is_better=False, method=method, unit="share")


def _amount(name: str, description: str, method: Method, unit: Unit = "number") -> Metric:
    return Metric(
        name, description, higher_is_better=False, high=math.inf, method=method, unit=unit
    )


def _latency(percent: int) -> Metric:
    return Metric(
        f"p{percent}_latency",
        f"The {percent}th percentile of latency, in ms.",
        higher_is_better=False,
        high=math.inf,
        method="percentile",
        reads="latency",
        quantile=percent / 100,
        unit="ms",
    )


PASS_METRICS = (
    Metric("pass_rate", "Share of screening trials that pass.", method="pass_rate", unit="share"),
    _amount("failures", "Cases with any failed trial.", "count"),
    Metric("consistency", "Share of cases whose screening trials all end alike.", unit="share"),
    Metric("pass_at_k", "Share of cases that pass at least one screening trial.", unit="share"),
    Metric("pass_all_k", "Share of cases that pass every screening trial.", unit="share"),
)
CALL_METRICS = (
    rate_of_trouble("error_rate", "Share of trials in which a call failed.", "errors"),
    rate_of_trouble("baseline_error_rate", "Share of baseline trials that crash.", "run_share"),
    rate_of_trouble("evaluator_error_rate", "Share of cases lost to evaluators.", "run_share"),
    rate_of_trouble("review_rate", "Share of judged cases left undecided.", "run_share"),
    *map(_latency, (50, 95, 99)),
    _amount("cost", "Mean cost of answering one case once.", "spend", "money"),
    _amount("tokens", "Mean tokens used to answer one case once.", "spend"),
    Metric("cache_hit_rate", "Mean share of input tokens read from a cache.", unit="share"),
    _amount("turns", "Mean model turns to answer one case once.", "mean"),
)
WIN_METRICS = (
    Metric("candidate_win_rate", "Share of compared cases won.", method="run_share", unit="share"),
    rate_of_trouble("baseline_win_rate", "Share of compared cases lost.", "run_share"),
)
ABOUT_THE_RUN = frozenset({"baseline_error_rate", "evaluator_error_rate", "review_rate"})
"""These say how far the run can be trusted, and nothing about the candidate."""
ABOUT_REPEATS = frozenset({"consistency", "pass_at_k", "pass_all_k"})
"""These mean nothing when a case runs only once."""
COMPOSITE = Metric("composite", "Weighted mean of the metrics in [gate.weights], scaled to 0-1.")
CASES = Metric("cases", "Cases, less variants and waived ones.", high=math.inf, method="size")
CORE_METRICS = {m.name: m for m in (*PASS_METRICS, *CALL_METRICS, *WIN_METRICS, COMPOSITE, CASES)}
