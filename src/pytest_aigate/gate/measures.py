"""A metric's value over a slice of cases."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from pytest_aigate.gate.measurements import CaseMeasurements
from pytest_aigate.gate.statistics import mean, nearest_rank
from pytest_aigate.records.metrics import COMPOSITE, Metric
from pytest_aigate.records.sides import Side

Series = dict[str, Sequence[float]]
"""Each case's values, for the cases that have any."""


@dataclass(frozen=True)
class Measures:
    views: Sequence[CaseMeasurements]
    metrics: Mapping[str, Metric]
    weights: Mapping[str, float] = field(default_factory=dict)

    def series(self, metric: Metric, side: Side) -> Series:
        if metric == COMPOSITE:
            return self._composite(side)
        source = metric.source
        series: Series = {}
        for view in self.views:
            seen = view.baseline if side == "baseline" else view.candidate
            if seen and (values := seen.values.get(source)):
                if None not in values:
                    series[view.info.id] = values  # type: ignore[assignment]
                elif known := _known(values):
                    series[view.info.id] = known
        return series

    def paired(self, metric: Metric) -> dict[str, list[tuple[float, float]]]:
        """Each case's (baseline, candidate) values, from the pairs in which both have one."""
        if metric == COMPOSITE:
            old, new = self._composite("baseline"), self._composite("candidate")
            return {
                name: list(zip(old[name], new[name], strict=False)) for name in old if name in new
            }
        paired = {}
        for view in self.views:
            before = view.baseline.values.get(metric.source, ()) if view.baseline else ()
            both = zip(before, view.candidate.values.get(metric.source, ()), strict=False)
            if pairs := [(old, new) for old, new in both if old is not None and new is not None]:
                paired[view.info.id] = pairs
        return paired

    def value(self, metric: Metric, side: Side) -> float | None:
        """The metric's value. None if nothing measured it, or if a reply lacked the figure."""
        return summarise(metric, list(self.series(metric, side).values()))

    def figures(self, side: Side) -> dict[str, float]:
        """The value of every metric that has one, from one pass over the cases."""
        columns: dict[str, list[Any]] = defaultdict(list)
        for view in self.views:
            if seen := view.side(side):
                for source, values in seen.values.items():
                    columns[source].append(values)
        for source, column in columns.items():
            if None in chain.from_iterable(column):
                columns[source] = list(filter(None, map(_known, column)))
        columns[COMPOSITE.name] = list(self._composite(side).values())
        found = ((m.name, summarise(m, columns.get(m.source, ()))) for m in self.metrics.values())
        return {name: value for name, value in found if value is not None}

    def _composite(self, side: Side) -> Series:
        """Per-case terms whose mean is the weighted mean of the slice's metrics."""
        parts = [
            (self.metrics[name], weight, series)
            for name, weight in self.weights.items()
            if name in self.metrics and (series := self.series(self.metrics[name], side))
        ]
        names = dict.fromkeys(name for _, _, series in parts for name in series)
        total = sum(weight for _, weight, _ in parts)
        composite: Series = {}
        for name in names:
            own = [
                (metric, weight / total * len(names) / len(series), series[name])
                for metric, weight, series in parts
                if name in series
            ]
            runs = max(1 if metric.method == "share" else len(values) for metric, _, values in own)
            composite[name] = [
                sum(
                    weight * _scaled(metric, values[run] if len(values) == runs else mean(values))
                    for metric, weight, values in own
                )
                for run in range(runs)
            ]
        return composite


def _known(values: Sequence[float | None]) -> list[float]:
    return [value for value in values if value is not None]


def _scaled(metric: Metric, value: float) -> float:
    return (value - metric.worst) / (metric.best - metric.worst)


def summarise(metric: Metric, cases: Sequence[Sequence[float]]) -> float | None:
    values = list(chain.from_iterable(cases))
    total = math.fsum(values)
    if math.isnan(total) or not values:
        return None
    if metric.method == "count":
        return total
    if metric.method == "lowest":
        return min(values)
    if metric.method == "percentile":
        return nearest_rank(values, metric.quantile)
    if len(set(map(len, cases))) == 1:  # the usual case, and much the quickest
        return total / len(values)
    return mean(list(map(mean, cases)))


def both_figures(
    metric: Metric, cases: Collection[Sequence[tuple[float, float]]]
) -> tuple[float, float]:
    """The baseline's figure and the candidate's, from each case's pairs of values."""
    old = summarise(metric, [[before for before, _ in pairs] for pairs in cases])
    new = summarise(metric, [[after for _, after in pairs] for pairs in cases])
    return old or 0.0, new or 0.0
