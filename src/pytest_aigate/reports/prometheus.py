"""metrics.prom. Every series is a gauge: the file describes one run, and the next replaces it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, get_args

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily

from pytest_aigate.records.journal_entries import Verdict
from pytest_aigate.records.report import Report, SliceReport
from pytest_aigate.records.sides import SIDES
from pytest_aigate.reports import case_phrases, tables

Samples = Iterable[tuple[dict[str, str], float]]

_OF_THE_RUN = {
    "evaluator_error_rate": "Share of cases lost to evaluators.",
    "candidate_win_rate": "Share of compared cases that the candidate won.",
}


def render(report: Report) -> bytes:
    return generate_latest(_Run(report))


@dataclass(frozen=True, eq=False)
class _Run:
    report: Report

    def collect(self) -> Iterator[GaugeMetricFamily]:
        for name, description, samples in _gauges(self.report):
            family = GaugeMetricFamily(f"ai_eval_{name}", description)
            for labels, value in samples:
                family.add_sample(family.name, labels, value)
            if family.samples:
                yield family


def _by(label: str, values: Mapping[Any, float], names: Sequence[str] = ()) -> Samples:
    """A sample for each of these names, or else for each value."""
    return [({label: name}, values[name]) for name in names or values]


def _gauges(report: Report) -> Iterator[tuple[str, str, Samples]]:
    verdicts = _by("verdict", Counter([report.verdict or "none"]), (*get_args(Verdict), "none"))
    yield "runs", "1 for this run's verdict, 0 for the others.", verdicts
    names = {str(side): release.name for side, release in report.releases.items()}
    about = names | {"run_id": report.run_id, "profile": report.setup.profile or ""}
    yield "run_info", "Names the run and its releases.", [(about, 1)]
    yield "run_timestamp_seconds", "When the run started.", [({}, report.started_at.timestamp())]
    if report.duration_s is not None:
        yield "run_duration_seconds", "How long the run took.", [({}, report.duration_s)]
    standings = Counter(map(case_phrases.standing, report.cases))
    yield "cases", "Cases by outcome.", _by("outcome", standings, case_phrases.STANDINGS)
    yield "stale_cases", "Cases past max_case_age_days.", [({}, report.stale_cases)]
    counts = Counter(str(each.verdict) for each in report.violations)
    levels = ("FAIL", "ERROR", "NEEDS_REVIEW", "WARNING")
    yield "gate_violations", "Breached rules.", _by("verdict", counts, levels)
    breached: dict[tuple[str, str], bool] = {}
    for each in (*report.rules, *report.violations):  # one rule can have several results
        breached[each.rule, each.slice] = each.verdict != "PASS"
    rules = (({"rule": rule, "slice": name}, value) for (rule, name), value in breached.items())
    yield "rule_breached", "1 for a rule that is breached, 0 for one that held.", rules
    yield from _of_groups(report, report.slices, "slice")
    for name, description, samples in _of_groups(report, report.task_types, "task_type"):
        yield f"task_{name}", description, samples
    spent = report.spending
    yield "calls", "Calls made.", _by("role", spent.calls)
    yield "run_cost", "Cost of the priced calls.", _by("role", spent.cost)
    yield "currency_info", "The currency of every cost.", [({"currency": spent.currency}, 1)]
    errors = _by("evaluator", report.check_error_rates)
    yield "check_error_rate", "Share of a check's attempts that reached no result.", errors
    costs = _by("evaluator", spent.check_cost)
    yield "check_cost", "Cost of a check's priced calls to the judge.", costs


def _of_groups(
    report: Report, groups: dict[str, SliceReport], label: str
) -> Iterator[tuple[str, str, Samples]]:
    def series(metric: str, factor: float = 1, /, **labels: str) -> Samples:
        return [
            ({label: name, "release": side, **labels}, values[metric] * factor)
            for name, each in groups.items()
            for side in SIDES
            if metric in (values := getattr(each, side) or {})
        ]

    yield "pass_rate", "Share of screening trials that pass.", series("pass_rate")
    for metric, description in _OF_THE_RUN.items():
        yield metric, description, (({label: at[label]}, n) for at, n in series(metric))
    measured = tables.measured(report)
    scores = [m.name for m in measured if m in report.metrics or m.name == "composite"]
    samples = [sample for name in scores for sample in series(name, metric=name)]
    yield "score", "Each evaluator's metrics, on its own scale.", samples
    percentiles = {m.name: f"{100 * m.quantile:g}" for m in measured if m.source == "latency"}
    latencies = (series(name, 0.001, percentile=each) for name, each in percentiles.items())
    yield "latency_seconds", "Latency of a run.", chain.from_iterable(latencies)
    yield "cost", "Mean cost of a run.", series("cost")
    cached = series("cache_hit_rate")
    yield "cache_hit_rate", "Mean share of input tokens read from a cache.", cached
