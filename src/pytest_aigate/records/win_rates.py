"""The win rates of one dimension of a comparison, such as `candidate_win_rate_tone`."""

from collections.abc import Iterable, Iterator

from pytest_aigate.records.metrics import Metric
from pytest_aigate.records.sides import SIDES, Side


def win_rates_in(dimension: str) -> list[Metric]:
    return [
        Metric(
            f"{side}_win_rate_{dimension}",
            f"Share of compared cases that the {side} won in {dimension}.",
            higher_is_better=side == "candidate",
            method="run_share",
            unit="share",
        )
        for side in SIDES
    ]


def win_rates_among(metrics: Iterable[str]) -> Iterator[tuple[str, Side, str]]:
    """Each of these names that is such a win rate, with its side and its dimension."""
    for name in metrics:
        for side in SIDES:
            if name.startswith(prefix := f"{side}_win_rate_"):
                yield name, side, name.removeprefix(prefix)
