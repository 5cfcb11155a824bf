"""How a score is spread over the cases of a slice, and how far it moved."""

from pytest_aigate.util.models import Record

Interval = tuple[float, float]


class Distribution(Record):
    """One release's scores. Each case counts once, with the mean of its screening trials."""

    cases: int
    lowest: float
    lower_quartile: float
    median: float
    upper_quartile: float
    highest: float
    histogram: list[int]
    """The cases in each of ten equal steps of the metric's scale. Empty if the scale has no end."""


class ScoreChange(Record):
    """It comes only from pairs in which both releases were scored."""

    cases: int
    change: float
    """The candidate's mean less the baseline's."""
    interval: Interval | None
    """95%, for this golden set. None when there are too few pairs to tell."""
    similar_cases_interval: Interval | None
    """95%, for cases like these. None when there are too few cases to tell."""


class ScoreReport(Record):
    baseline: Distribution | None
    candidate: Distribution | None
    change: ScoreChange | None
    pass_or_fail: bool
    """Every trial scored 0 or 1, so the quartiles say little."""
