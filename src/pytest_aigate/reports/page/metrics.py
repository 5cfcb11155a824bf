"""Every metric with a bar for each release, the rubric's radar, and the spread of each score."""

import math
from collections.abc import Iterable, Iterator

from pytest_aigate.gate.formatting import figure
from pytest_aigate.records.case_info import ALL
from pytest_aigate.records.metrics import CALL_METRICS, CORE_METRICS, PASS_METRICS, Metric
from pytest_aigate.records.report import Report
from pytest_aigate.records.scores import Distribution, ScoreReport
from pytest_aigate.reports import tables
from pytest_aigate.reports.html import Content, Html, section, tag
from pytest_aigate.util.text import counted

_MOST_METRICS_UNFOLDED = 7
_LEAD = (
    "Over all cases. A trial is one release answering one case once. Screening trials are those "
    "that every case gets, before any is repeated to confirm a change."
)


def render(report: Report) -> Html | None:
    groups: dict[str, list[Metric]] = {
        title: [] for title in ("Rubric, 1 to 5", "Checks", "Latency and cost", "Reliability")
    }
    rubric, checks, spend, reliability = groups.values()
    for metric in tables.measured(report) if report.releases else ():
        if (metric.low, metric.high) == RUBRIC_SCALE:
            rubric.append(metric)
        elif metric.name == "turns":
            spend += [metric] if set(tables.overall(report, "turns")) != {1} else []
        elif metric.relative:
            spend.append(metric)
        else:
            (reliability if metric in (*PASS_METRICS, *CALL_METRICS) else checks).append(metric)
    cards = [_metric_card(report, title, group) for title, group in groups.items() if group]
    return section("metrics", "Metrics", _LEAD, tag("div.cards", cards)) if cards else None


def _metric_card(report: Report, title: str, group: list[Metric]) -> Html:
    sides = tables.sides(report)
    keys = (tag("th.number", tag(f"i.key.{side}"), side) for side in sides)
    head = tag("tr", tag("th.title", title, colspan=2), keys)

    def row(metric: Metric) -> Html:
        # A longer bar reads as a gain, unless the name, like latency or cost, says otherwise.
        against = not metric.higher_is_better and metric.name not in CORE_METRICS
        about = metric.description + " Lower is better." * against
        return tag(
            "tr",
            tag("th", metric.name, tag("small", about), scope="row"),
            tag("td.bars", _bars(metric, sides, tables.overall(report, metric.name))),
            (tag("td.number", each) for each in tables.figures(report, metric)),
        )

    same = [m for m in group if len(set(tables.figures(report, m))) < len(sides)]
    folded = same if len(group) > _MOST_METRICS_UNFOLDED and 1 < len(same) < len(group) else []
    shown = (row(metric) for metric in group if metric not in folded)
    rest = tag("table.metrics", tag("tbody", map(row, folded)))
    return tag(
        "div.card",
        tag("table.metrics", tag("thead", head), tag("tbody", shown)),
        tag("details", tag("summary", f"{len(folded)} unchanged"), rest) if folded else None,
    )


def _bars(metric: Metric, sides: list[str], values: list[float | None]) -> Iterator[Html]:
    low = metric.low if metric.bounded else 0
    high = metric.high if metric.bounded else max(each or 0 for each in values)
    for side, value in zip(sides, values, strict=True):
        share = (value - low) / (high - low) if value is not None and high > low else 0
        yield tag("div", tag(f"i.{side}", style=f"width:{max(share, 0):.1%}"))


RUBRIC_SCALE = (1, 5)
_DIMENSION_PREFIX = "rubric_"
_SPOKES = range(3, 13)
"""Fewer make no shape, and more leave no room for their names. The metrics list them all."""
_LONGEST_LABEL = 15
_MOST_CHARTS_UNFOLDED = 6
_CENTRE_X, _CENTRE_Y, _RADIUS = 180, 124, 82
_LEFT, _WIDTH, _BOTTOM, _HEIGHT = 8, 300, 100, 86
_LARGEST_COUNT_ON_A_BAR = 999


def score_charts(report: Report) -> Html | None:
    cards = list(filter(None, [_radar(report), *_distributions(report)]))
    if not cards:
        return None
    first, rest = cards[:_MOST_CHARTS_UNFOLDED], cards[_MOST_CHARTS_UNFOLDED:]
    more = tag("summary", counted(len(rest), "more score")), tag("div.charts", rest)
    return section(
        "scores",
        "Scores",
        "Each bar counts the cases whose mean score is in that part of the scale. "
        "A change is followed by its likely range (95%).",
        tag("div.charts", first),
        tag("details.more-charts", more) if rest else None,
    )


def _legend(lines: Iterable[tuple[str, str]]) -> Html:
    """A line for each release, after its colour."""
    keys = (tag("p", tag(f"i.key.{side}"), side, text) for side, text in lines)
    return tag("div.chart-key", keys)


def _radar(report: Report) -> Html | None:
    everything = report.slices[ALL]
    by_side = {"baseline": everything.baseline, "candidate": everything.candidate}
    sides = {side: values for side, values in by_side.items() if values}
    dimensions = [
        metric
        for metric in report.metrics
        if metric.name.startswith(_DIMENSION_PREFIX)
        and (metric.low, metric.high) == RUBRIC_SCALE
        and all(metric.name in values for values in sides.values())
    ]
    if not sides or len(dimensions) not in _SPOKES:
        return None
    low, high = RUBRIC_SCALE

    def place(spoke: int, score: float) -> tuple[float, float]:
        angle, reach = math.tau * spoke / len(dimensions), _RADIUS * (score - low) / (high - low)
        x, y = _CENTRE_X + reach * math.sin(angle), _CENTRE_Y - reach * math.cos(angle)
        return round(x, 1), round(y, 1)

    def shape(name: str, values: Iterable[float]) -> Html:
        corners = (place(spoke, value) for spoke, value in enumerate(values))
        return tag(name, points=" ".join(f"{x},{y}" for x, y in corners))

    marks: list[Content] = [
        shape("polygon.rule", [score] * len(dimensions)) for score in range(low + 1, high + 1)
    ]
    said = []
    for spoke, metric in enumerate(dimensions):
        name = metric.name.removeprefix(_DIMENSION_PREFIX).replace("_", " ")
        figures = " → ".join(figure(metric, values[metric.name]) for values in sides.values())
        said.append(f"{name} {figures}")
        x, y = place(spoke, high)
        marks.append(tag("path.rule", d=f"M{_CENTRE_X} {_CENTRE_Y}L{x} {y}"))
        marks.append(_spoke_label(name, figures, *place(spoke, high + 0.4)))
    for side, values in sides.items():
        marks.append(shape(f"polygon.{side}", (values[metric.name] for metric in dimensions)))
    return tag(
        "div.card.padded.radar",
        tag("h3", "Rubric dimensions"),
        tag("svg", marks, viewBox="0 0 360 248", role="img", aria_label=", ".join(said)),
        _legend((side, "") for side in sides),
        tag("p.chart-note", f"Mean scores, from {low} at the centre to {high} at the edge."),
    )


def _spoke_label(name: str, figures: str, x: float, y: float) -> Html:
    """Two lines, which extend away from the chart."""
    anchor = "middle" if x == _CENTRE_X else "start" if x > _CENTRE_X else "end"
    shift = round(13 * (y - _CENTRE_Y) / _RADIUS) - 3
    short = name if len(name) <= _LONGEST_LABEL else f"{name[: _LONGEST_LABEL - 1]}…"
    first = tag("tspan.name", short, x=x, y=round(y + shift, 1))
    return tag("text", first, tag("tspan", figures, x=x, dy=13), text_anchor=anchor)


def _distributions(report: Report) -> Iterator[Html]:
    """One chart serves the metrics that are the same score under two names."""
    metrics = tables.known_metrics(report)
    alike: list[tuple[ScoreReport, list[str]]] = []
    for name, score in report.slices[ALL].scores.items():
        if name in metrics and metrics[name].bounded and not score.pass_or_fail:
            if names := next((names for other, names in alike if other == score), None):
                names.append(name)
            else:
                alike.append((score, [name]))
    alike.sort(key=lambda each: "mean_score" not in each[1])
    return (_distribution(metrics[names[0]], names, score) for score, names in alike)


def _distribution(metric: Metric, names: list[str], score: ScoreReport) -> Html:
    by_side = {"baseline": score.baseline, "candidate": score.candidate}
    sides = {side: spread for side, spread in by_side.items() if spread}
    marks = [*_histogram(sides), tag("path.rule", d=f"M{_LEFT} {_BOTTOM}h{_WIDTH}")]
    for share in (0, 0.25, 0.5, 0.75, 1):
        tick = figure(metric, metric.low + share * (metric.high - metric.low))
        anchor = "start" if share == 0 else "end" if share == 1 else "middle"
        x = _LEFT + share * _WIDTH
        marks.append(tag("text", tick, x=x, y=_BOTTOM + 14, text_anchor=anchor))
    said = "; ".join(f"{side} {spread.histogram}" for side, spread in sides.items())
    change = score.change and tables.change_with_interval(metric, score.change)
    return tag(
        "div.card.padded.distribution",
        tag("h3", ", ".join(names), None if metric.higher_is_better else " (lower is better)"),
        tag("svg", marks, viewBox="0 0 316 118", role="img", aria_label=f"Lowest first: {said}"),
        _legend((side, _middle(metric, spread)) for side, spread in sides.items()),
        change and tag("p.chart-note", f"Change in mean: {change}"),
    )


def _middle(metric: Metric, spread: Distribution) -> str:
    lower, upper = figure(metric, spread.lower_quartile), figure(metric, spread.upper_quartile)
    return f": median {figure(metric, spread.median)}, middle half {lower} to {upper}"


def _histogram(sides: dict[str, Distribution]) -> Iterator[Html]:
    tallest = max((max(spread.histogram) for spread in sides.values()), default=1)
    for index, (side, spread) in enumerate(sides.items()):
        step = _WIDTH / len(spread.histogram)
        width = (step - 3) / len(sides)
        for number, cases in enumerate(spread.histogram):
            if not cases:
                continue
            x = round(_LEFT + 1.5 + number * step + index * width, 1)
            height = round(max(_HEIGHT * cases / tallest, 1), 1)
            top = round(_BOTTOM - height, 1)
            yield tag(f"rect.{side}", x=x, y=top, width=width - 0.5, height=height)
            count = str(cases) if cases <= _LARGEST_COUNT_ON_A_BAR else f"{cases / 1000:.0f}k"
            yield tag("text.count", count, x=x + width / 2, y=top - 3, text_anchor="middle")
