"""The page of a comparison, with its plot of quality against cost. It needs no script or network.

The plot's positions are percentages, so its text keeps its size on a phone.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from pytest_aigate.gate.formatting import money, percent
from pytest_aigate.records.comparison import CandidateResult, Comparison, ReleaseFigures
from pytest_aigate.records.scores import Interval
from pytest_aigate.reports import html
from pytest_aigate.reports.comparison import latency, subject, summarise
from pytest_aigate.reports.html import Html, section, tag, tone
from pytest_aigate.util.text import listed


def render(comparison: Comparison) -> str:
    document = summarise(comparison)
    banner = html.banner(tag("span.muted", f"{comparison.started_at:%Y-%m-%d %H:%M} UTC"))
    choice = tag(
        f"section.card.verdict.choice.{'good' if comparison.recommended else 'warn'}",
        tag("header", tag("h1", document.title), tag("p", subject(comparison))),
        tag("p", document.conclusion),
    )
    sections = map(html.render, document.sections)
    footer = tag("p.muted.calls", document.footer)
    main = tag("main", choice, quality_against_cost(comparison), sections, footer)
    style = html.assets("theme.css", "styles/page.css", "styles/comparison.css")
    opening = html.opening(f"{document.title} · {subject(comparison)}", style)
    return f"{opening}{banner}{main}</body></html>"


_Place = tuple[float, float]
_MOST_STEPS = 5
_RANGE_FOR_A_LOG_SCALE = 30
_KEY_WIDTH, _KEY_HEIGHT = 8, 10
"""The room that a point's key needs on a phone, in percent of the plot."""


@dataclass(frozen=True)
class _Axis:
    ticks: list[float]
    written: Callable[[float], str]
    is_logarithmic: bool = False

    def place(self, value: float) -> float:
        """In percent of the axis."""
        scale: Callable[[float], float] = math.log10 if self.is_logarithmic else float
        first, last = scale(self.ticks[0]), scale(self.ticks[-1])
        return round(100 * (scale(value) - first) / (last - first), 2)


@dataclass(frozen=True)
class _Point:
    key: str
    release: ReleaseFigures
    across: float
    quality: float
    interval: Interval | None


def quality_against_cost(comparison: Comparison) -> Html | None:
    """Against latency if no cost is known. None if there is nothing to plot."""
    releases = [comparison.baseline, *comparison.candidates]
    has_costs = any(each.cost is not None for each in comparison.candidates)
    has_pass_rates = any(each.pass_rate is not None for each in releases)
    points = list(_points(releases, has_costs=has_costs, has_pass_rates=has_pass_rates))
    if not points:
        return None
    quality = "Pass rate" if has_pass_rates else "Wins against the baseline"
    across = f"Cost per case, {comparison.spending.currency}" if has_costs else "p95 latency"
    horizontal = _horizontal_axis([each.across for each in points], money if has_costs else latency)
    shares = [share for each in points for share in (each.quality, *(each.interval or ()))]
    vertical = _vertical_axis(shares)
    plotted = [each.release for each in points]
    absent = [each.name for each in comparison.candidates if each not in plotted]
    lead = "Higher and further left is better. Each bar is a 95% interval."
    lead += "" if has_costs else " No cost is known, so latency takes its place."
    lead += f" Not shown, for lack of a figure: {listed(absent)}." if absent else ""
    area: list[Html] = []
    for axis, name, edge in ((vertical, "div.level", "bottom"), (horizontal, "div.step", "left")):
        for tick in axis.ticks:
            label = tag("span", axis.written(tick))
            area.append(tag(name, label, style=f"{edge}:{axis.place(tick)}%"))
    area += _marks(points, horizontal, vertical, comparison.recommended)
    scale = " (logarithmic)" if horizontal.is_logarithmic else ""
    names = tag("p.legend", (tag("span", tag("b", p.key), " ", p.release.name) for p in points))
    plot = [tag("h3", quality), tag("div.area", area), tag("h3.across", across + scale), names]
    title = f"Quality against {'cost' if has_costs else 'latency'}"
    return section("plot", title, lead, tag("figure.card", plot))


def _points(
    releases: Sequence[ReleaseFigures], *, has_costs: bool, has_pass_rates: bool
) -> Iterator[_Point]:
    for number, release in enumerate(releases):
        across = release.cost if has_costs else release.p95_latency
        quality, interval = release.pass_rate, None
        if isinstance(release, CandidateResult):
            if not has_pass_rates:
                quality, interval = release.win_rate, release.win_rate_interval
            elif quality is not None and release.change is not None and release.change_interval:
                low, high = (quality - release.change + edge for edge in release.change_interval)
                interval = max(low, 0), min(high, 1)
        if across is not None and quality is not None:
            yield _Point(str(number or "B"), release, across, quality, interval)


def _round_step(length: float) -> float:
    unit = 10.0 ** math.floor(math.log10(length / _MOST_STEPS))
    return next(unit * n for n in (1, 2, 5, 10, 20) if unit * n * _MOST_STEPS >= length)


def _horizontal_axis(values: Sequence[float], written: Callable[[float], str]) -> _Axis:
    least, most = min(values), max(values)
    if least > 0 and most / least > _RANGE_FOR_A_LOG_SCALE:
        powers = range(math.floor(math.log10(least)), math.ceil(math.log10(most)) + 1)
        return _Axis([10.0**power for power in powers], written, is_logarithmic=True)
    step = _round_step(most or 1)
    return _Axis([step * n for n in range(max(math.ceil(round(most / step, 9)), 1) + 1)], written)


def _vertical_axis(shares: Sequence[float]) -> _Axis:
    low, high = max(min(shares) - 0.01, 0), min(max(shares) + 0.01, 1)
    step = _round_step(max(high - low, 0.05))
    steps = range(math.floor(round(low / step, 9)), math.ceil(round(high / step, 9)) + 1)
    return _Axis([round(step * n, 9) for n in steps], lambda share: f"{100 * share:g}%")


def _marks(
    points: Sequence[_Point], horizontal: _Axis, vertical: _Axis, recommended: str | None
) -> Iterator[Html]:
    places = [(horizontal.place(each.across), vertical.place(each.quality)) for each in points]
    for point, (left, bottom), (x, y) in zip(points, places, _key_places(places), strict=True):
        release, link, verdict, colour = point.release, None, "baseline", "plain"
        if isinstance(release, CandidateResult):
            link, verdict, colour = release.report, release.verdict, tone(release.verdict)
        else:
            yield tag("div.baseline", style=f"bottom:{bottom}%")
        if point.interval:
            low, high = map(vertical.place, point.interval)
            bar = f"left:{left}%;bottom:{low}%;top:{100 - high:.2f}%"
            yield tag(f"div.bar.{colour}", style=bar)
        line = tag("line", x1=f"{left}%", y1=f"{100 - bottom}%", x2=f"{x}%", y2=f"{100 - y}%")
        spot = tag("circle", cx=f"{left}%", cy=f"{100 - bottom}%", r=4)
        yield tag(f"svg.{colour}", line, spot)
        figures = f"{percent(point.quality)} at {horizontal.written(point.across)}"
        said = f"{release.name}: {verdict}, {figures}"
        name = f"a.point.{colour}{'.recommended' if release.name == recommended else ''}"
        place = f"left:{x}%;bottom:{y}%"
        yield tag(name, tag("i", point.key), style=place, href=link, title=said, aria_label=said)


def _key_places(places: Sequence[_Place]) -> Iterator[_Place]:
    """The nearest place to each point where its key hides no other point and no other key."""
    taken = list(places)
    steps = sorted(product(range(-12, 13), repeat=2), key=lambda s: math.hypot(1.5 * s[0], s[1]))

    def is_free(x: float, y: float) -> bool:
        is_clear = all(abs(x - a) >= _KEY_WIDTH or abs(y - b) >= _KEY_HEIGHT for a, b in taken)
        return is_clear and 0 <= x <= 100 and 0 <= y <= 100

    for left, bottom in places:
        taken.remove((left, bottom))  # a key may cover its own point
        near = ((left + x * (_KEY_WIDTH + 1), bottom - y * (_KEY_HEIGHT + 1)) for x, y in steps)
        key = next((place for place in near if is_free(*place)), (left, bottom))
        taken += [(left, bottom), key]
        yield key
