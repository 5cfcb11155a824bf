"""The table of slices, with a plot of each change or pass rate beside its figures."""

import math
from collections.abc import Callable, Sequence

from pytest_aigate.gate.formatting import points
from pytest_aigate.records.report import Report, SliceReport
from pytest_aigate.reports import tables
from pytest_aigate.reports.html import Html, badge, section, tag, to_cases, tone
from pytest_aigate.util.text import counted

_MOST_SLICES = 200

Scale = Callable[[float], float]
"""From a value to its place along a plot, in percent."""


def render(report: Report) -> Html | None:
    if not report.releases:
        return None
    ordered = tables.ordered_slices(report)[:_MOST_SLICES]
    table = tables.slice_table(report)
    header, rows = table.header, table.rows
    paired = "baseline" in report.releases
    ticks = _ticks([each for _, each in ordered]) if paired else [0, 0.25, 0.5, 0.75, 1]

    def scale(value: float) -> float:
        return round(100 * (value - ticks[0]) / (ticks[-1] - ticks[0]), 2)

    def label(tick: float) -> str:
        return f"{100 * tick:+g}" if paired and tick else f"{100 * tick:g}{'' if paired else '%'}"

    axis = tag("div.axis", (tag("span", label(t), style=f"left:{scale(t)}%") for t in ticks))
    body = []
    for (name, each), (_, *cells, verdict) in zip(ordered, rows, strict=False):
        title = tag("th", to_cases(name, slice=name), verdict and badge(verdict), scope="row")
        labelled = zip(header[1:], cells, strict=False)
        figures = (tag("td.number", cell, data_label=heading) for heading, cell in labelled)
        plot = tag("td.plot", _interval(each, verdict, scale, ticks, paired=paired))
        body.append(tag("tr", title, figures, plot))
    headings = (tag("th.number", each) for each in header[1:-1])
    head = tag("tr", tag("th", header[0]), headings, tag("th.plot", axis))
    legend = [tag("span", tag("i.key-interval"), "likely range")]
    if paired:
        legend.append(tag("span", tag("i.key-margin"), "a larger drop than is allowed"))
    if more := len(rows) - len(body):
        legend.append(tag("span", f"{counted(more, 'more slice')} in report.json"))
    lead = f"The pass rate of all cases, and of each tag. {tables.slice_key(report)}"
    drawn = tag("table.slices", tag("thead", head), tag("tbody", body))
    return section("slices", "Slices", lead, tag("div.card", drawn, tag("p.legend", legend)))


def _ticks(shown: Sequence[SliceReport]) -> list[float]:
    """Round steps that take in zero and every interval and margin."""
    changes = [each.change for each in shown if each.change]
    edges = [-edge for each in changes for edge in (*each.interval, min(each.margin or 0, 1))]
    low, high = min([-0.01, *edges]), max([0.01, *edges])
    step = next(each for each in (0.01, 0.02, 0.05, 0.1, 0.25, 0.5) if high - low <= 5 * each)
    return [step * n for n in range(math.floor(low / step), math.ceil(high / step) + 1)]


def _interval(
    each: SliceReport, verdict: str, scale: Scale, ticks: list[float], *, paired: bool
) -> Html:
    marks = [tag("i.grid" if t else "i.zero", style=f"left:{scale(t)}%") for t in ticks]
    if change := each.change:
        middle, low, high = -change.drop, -change.interval[1], -change.interval[0]
        if change.margin is not None:
            allowed = f"allowed drop: {points(change.margin)} points"
            width = max(scale(-change.margin), 0)
            marks.insert(0, tag("i.margin", style=f"width:{width}%", title=allowed))
    elif not paired and (interval := each.pass_rate_intervals.get("candidate")):
        middle, (low, high) = each.candidate.get("pass_rate", 0), interval
    else:
        return tag("div.track", marks)
    colour = tone(verdict) if verdict else "good" if paired and low > 0 else "plain"
    return tag(
        f"div.track.{colour}",
        marks,
        tag("i.interval", style=f"left:{scale(low)}%;right:{100 - scale(high):.2f}%"),
        tag("i.dot", style=f"left:{scale(middle)}%"),
    )
