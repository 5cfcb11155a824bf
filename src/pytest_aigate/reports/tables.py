"""The tables and figures of slices, metrics and scores that every rendering of a report shares."""

from pytest_aigate.gate.formatting import figure, percent, points
from pytest_aigate.records.case_info import ALL
from pytest_aigate.records.metrics import CORE_METRICS, Metric
from pytest_aigate.records.report import Report, SliceReport
from pytest_aigate.records.scores import Distribution, ScoreChange
from pytest_aigate.reports.case_phrases import improved_by_their_edit
from pytest_aigate.reports.document import Table
from pytest_aigate.util.text import listed

HEADLINE_LABELS = {
    "mean_score": "Mean rubric score",
    "candidate_win_rate": "Cases won by the candidate",
    "p95_latency": "Latency, 95th percentile",
    "cost": "Mean cost of answering one case",
}
_NOTICEABLE_MS = 100


def ordered_slices(report: Report) -> list[tuple[str, SliceReport]]:
    """All cases first, then breached slices, then the rest from worst to best."""
    breached = {each.slice for each in report.violations}

    def rank(entry: tuple[str, SliceReport]) -> tuple[bool, bool, float]:
        name, each = entry
        trouble = each.change.drop if each.change else 1 - each.candidate.get("pass_rate", 1)
        return name != ALL, name not in breached, -round(trouble, 9)

    return sorted(report.slices.items(), key=rank)


def slice_table(report: Report) -> Table:
    paired = "baseline" in report.releases
    has_ranges = any(map(_has_range, report.slices.values()))
    middle = ["baseline", "candidate", "change"] if paired else ["pass rate"]
    middle += ["likely range"] * has_ranges
    rows = []
    # A hard failure or a stopped run is filed under all cases, but says nothing of their rate.
    limits = [each for each in report.violations if each.rule.startswith(("min_", "max_"))]
    verdicts = {each.slice: each.verdict for each in reversed(limits)}
    for name, each in ordered_slices(report):
        sides = [each.baseline or {}, each.candidate] if paired else [each.candidate]
        cells = [percent(side["pass_rate"]) if "pass_rate" in side else "-" for side in sides]
        change = each.change
        if paired:
            cells.append(points(-change.drop, signed=True) if change else "-")
        if change and _has_range(each):
            cells.append(" to ".join(points(-edge, signed=True) for edge in change.interval[::-1]))
        elif has_ranges:
            cells.append("-")
        cases = f"{each.cases:,}" + (f" ({each.missing:,} missing)" if each.missing else "")
        rows.append([name, cases, *cells, verdicts.get(name, "")])
    header, marked = ["slice", "cases", *middle, ""], [row[-1] for row in rows]
    return Table(header, rows, verdicts=marked, brief=10, noun="slice", longest_name=40)


def _has_range(figures: SliceReport) -> bool:
    return bool(figures.change and figures.change.interval[0] != figures.change.interval[1])


def slice_key(report: Report) -> str:
    """How to read `slice_table`."""
    if "baseline" not in report.releases:
        return "The likely range is a 95% interval for cases like these."
    ranges = {_has_range(each) for each in report.slices.values() if each.change}
    key = "Changes are in percentage points."
    if True in ranges:
        key += " The likely range (95%) allows for cases that pass in some trials only."
    if ranges == {True, False}:
        key += " A slice with no such case has none."
    falls = (r.actual for r in report.violations if r.rule == "max_pass_rate_regression")
    if any(fall is not None and fall <= 0 for fall in falls):
        key += " A case that got worse counts against its slice, even where the rate did not fall."
    if edited := sorted(improved_by_their_edit(report)):
        key += (
            f" The baseline is graded on the edited expectations of {listed(edited, 3)}, so the "
            "gain there comes from the edit, and shows no improvement."
        )
    return key


def known_metrics(report: Report) -> dict[str, Metric]:
    return CORE_METRICS | {metric.name: metric for metric in report.metrics}


def overall(report: Report, name: str) -> list[float | None]:
    """A metric over all cases: the baseline's value, if there is one, and the candidate's."""
    everything = report.slices[ALL]
    sides = (everything.baseline, everything.candidate)
    return [side.get(name) for side in sides if side is not None]


def measured(report: Report) -> list[Metric]:
    everything = report.slices[ALL]
    names = {*everything.candidate, *(everything.baseline or ())}
    return [metric for name, metric in known_metrics(report).items() if name in names]


def figures(report: Report, metric: Metric) -> list[str]:
    currency = f" {report.spending.currency}" if metric.unit == "money" else ""
    values = overall(report, metric.name)
    return ["-" if value is None else figure(metric, value) + currency for value in values]


def sides(report: Report) -> list[str]:
    """Whose values `overall` and `figures` give."""
    return ["candidate"] if report.slices[ALL].baseline is None else ["baseline", "candidate"]


def metric_table(report: Report) -> Table:
    """Each metric over all cases."""
    rows = [[metric.name, *figures(report, metric)] for metric in measured(report)]
    return Table(["metric", *sides(report)], rows)


def headline_metrics(report: Report) -> dict[str, str]:
    """The few figures that belong beside the pass rate, each as `baseline → candidate`."""
    found = {}
    for metric in measured(report):
        peak = max(each or 0 for each in overall(report, metric.name))
        if metric.name in HEADLINE_LABELS and (
            metric.source != "latency" or peak >= _NOTICEABLE_MS
        ):
            found[metric.name] = " → ".join(each for each in figures(report, metric) if each != "-")
    return found


def signed(metric: Metric, change: float) -> str:
    """A change in a score. One in a share is in points."""
    return points(change, signed=True) if metric.unit == "share" else f"{round(change, 2) + 0:+.2f}"


def change_with_interval(metric: Metric, change: ScoreChange) -> str:
    """Such as "-0.20 (-0.31 to -0.09)"."""
    amount = signed(metric, change.change) + (" points" if metric.unit == "share" else "")
    if change.interval is None:
        return f"{amount} (too few pairs for an interval)"
    low, high = (signed(metric, edge) for edge in change.interval)
    return f"{amount} (no case varied)" if low == high else f"{amount} ({low} to {high})"


def median_with_quartiles(metric: Metric, scores: Distribution) -> str:
    """Such as "4 (3.5 to 4.5)"."""
    lower, upper = figure(metric, scores.lower_quartile), figure(metric, scores.upper_quartile)
    return f"{figure(metric, scores.median)} ({lower} to {upper})"


def win_rate_interval(report: Report, name: str) -> str | None:
    """Such as "31.0% to 49.5%", over all cases."""
    interval = report.slices[ALL].win_rate_intervals.get(name)
    return " to ".join(map(percent, interval)) if interval else None


def score_table(report: Report) -> Table:
    """A row for each score over all cases that is more than a pass or a failure."""
    metrics, paired = known_metrics(report), "baseline" in report.releases
    header, rows = ["score", "median (quartiles)"], []
    if paired:
        sides = ["baseline median (quartiles)", "candidate median (quartiles)"]
        header = ["score", *sides, "change in the mean (95% interval)"]
    for name, score in report.slices[ALL].scores.items():
        if (metric := metrics.get(name)) and not score.pass_or_fail:
            shown = [score.baseline, score.candidate] if paired else [score.candidate]
            cells = [median_with_quartiles(metric, each) if each else "-" for each in shown]
            if paired:
                cells.append(change_with_interval(metric, score.change) if score.change else "-")
            rows.append([name, *cells])
    return Table(header, rows)


def win_rate_table(report: Report) -> Table:
    """A row for each win rate over all cases."""
    rows = [
        [name, percent(rate), interval]
        for name, rate in report.slices[ALL].candidate.items()
        if (interval := win_rate_interval(report, name))
    ]
    return Table(["win rate", "share of compared cases", "95% interval"], rows)


def headline_details(report: Report, name: str) -> str:
    """What follows a headline figure in the summary. Empty if it is no score or win rate."""
    if interval := win_rate_interval(report, name):
        return f", 95% interval {interval}"
    score, metric = report.slices[ALL].scores.get(name), known_metrics(report)[name]
    details = ""
    if score and score.change:
        details += f", change {change_with_interval(metric, score.change)}"
    if score and (scores := score.candidate):
        details += f", median and quartiles {median_with_quartiles(metric, scores)}"
    return details
