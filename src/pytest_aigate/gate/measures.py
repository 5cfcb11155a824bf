"""A metric's value over a slice of cases."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pytest_aigate.gate.statistics import mean, nearest_rank
from pytest_aigate.gate.view import View
from pytest_aigate.metrics import COMPOSITE, Metric
from pytest_aigate.releases.base import Side

Series = dict[str, Sequence[float]]
"""Each case's values, for the cases that have any."""


@dataclass(frozen=True)
class Measures:
    views: Sequence[View]
    metrics: Mapping[str, Metric]
    weights: Mapping[str, float] = field(default_factory=dict)

    def series(self, metric: Metric, side: Side) -> Series:
        if metric == COMPOSITE:
            return self._composite(side)
        source, series = metric.source, {}
        for view in self.views:
            seen = view.baseline if side == "baseline" else view.candidate
            if seen and (values := seen.values.get(source)):
                if None not in values:
                    series[view.info.id] = values
                elif known := tuple(value for value in values if value is not None):
                    series[view.info.id] = known
        return series  # type: ignore[return-value]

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
        """None if nothing measured it, or if a reply lacked its part."""
        series = self.series(metric, side)
        return summarise(metric, list(series.values())) if series else None

    def _composite(self, side: Side) -> Series:
        """Per-case terms whose mean is the weighted mean of the slice's metrics."""
        parts = [
            (self.metrics[name], weight, series)
            for name, weight in self.weights.items()
            if (series := self.series(self.metrics[name], side))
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


def _scaled(metric: Metric, value: float) -> float:
    return (value - metric.worst) / (metric.best - metric.worst)


def summarise(metric: Metric, cases: Sequence[Sequence[float]]) -> float | None:
    if metric.method in ("percentile", "lowest", "count"):
        values = [value for case in cases for value in case]
        total = math.fsum(values)
        if metric.method == "count" or math.isnan(total):
            return None if math.isnan(total) else total
        return min(values) if metric.method == "lowest" else nearest_rank(values, metric.quantile)
    value = mean([case[0] if len(case) == 1 else mean(case) for case in cases])
    return None if math.isnan(value) else value
