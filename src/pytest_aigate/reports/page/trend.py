"""The pass rate from run to run: finding the earlier runs, and drawing them."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from pytest_aigate.gate.formatting import percent
from pytest_aigate.records.case_info import ALL
from pytest_aigate.records.report import Report
from pytest_aigate.reports import tables
from pytest_aigate.reports.html import Content, Html, section, tag, tone
from pytest_aigate.store.journal import SUFFIX
from pytest_aigate.store.runs import ending, heading
from pytest_aigate.util.text import counted

RUNS_TO_LOOK_AT = 300


class PassRate(NamedTuple):
    """One slice in one run. What the journal of an earlier version does not say is None."""

    run_id: str
    started_at: datetime
    profile: str | None
    verdict: str | None
    candidate: float
    selection: str | None = None
    release: str | None = None
    cases: int | None = None
    missing: int = 0
    """How many of the cases are not in its pass rate."""


Trends = Mapping[str, Sequence[PassRate]]
"""By slice, in any order."""


def from_journals(folder: Path) -> Trends:
    """Reads only the two ends of each journal, so that no run has to wait for a database."""
    trends = defaultdict(list)
    for _, journal in sorted(_by_age(folder))[-RUNS_TO_LOOK_AT:]:
        start, end = heading(journal), ending(journal)
        if start and end and end.verdict not in (None, "ERROR") and not end.reason:
            run = start.run_id, start.started_at, start.profile, end.verdict
            for name, rate in end.pass_rates.items():
                point = PassRate(*run, rate, end.selection, end.candidate, end.cases.get(name))
                trends[name].append(point)
    return trends


def _by_age(folder: Path) -> Iterator[tuple[float, Path]]:
    for path in folder.glob(f"*{SUFFIX}"):
        with suppress(OSError):  # it was just pruned
            yield path.stat().st_mtime, path


_MOST_SLICES = 3
_MOST_RUNS = 30
_SECTION = re.compile(rb'<section id="trend".*?</section>', re.DOTALL)


def render(report: Report, trends: Trends) -> Html:
    """With nothing to draw it is a hidden section, which `redrawn` can fill."""
    series = {name: _up_to(report, name, trends) for name, _ in tables.ordered_slices(report)}
    drawn = [(name, runs) for name, runs in series.items() if len(runs) > 1][:_MOST_SLICES]
    if not drawn:
        return tag("section", id="trend", hidden="")
    which = f" of the profile {report.setup.profile}" if report.setup.profile else ""
    lead = (
        f"The pass rate of the candidate “{_candidate(report)}” in its latest runs{which}. A cross "
        "marks a blocked run. A gap in the line means that the number of finished cases changed."
    )
    return section("trend", "Trend", lead, tag("div.charts", (_card(*each) for each in drawn)))


def redrawn(page: bytes, report: Report, trends: Trends) -> bytes:
    return _SECTION.sub(lambda _: render(report, trends).encode(), page, count=1)


def _candidate(report: Report) -> str:
    """A damaged journal may have lost the record that names it."""
    return report.releases["candidate"].name if "candidate" in report.releases else ""


def _up_to(report: Report, name: str, trends: Trends) -> list[PassRate]:
    """Oldest first, ending with this run. All have its profile, selection and candidate."""
    rate, profile = report.slices[name].candidate.get("pass_rate"), report.setup.profile
    if rate is None or report.verdict in (None, "ERROR") or report.reason:
        return []
    selection = report.coverage.selection if report.coverage else ""
    release, cases = _candidate(report), report.slices[name].cases - report.slices[name].missing
    before = [
        run
        for run in trends.get(name, ())
        if run.profile == profile
        and run.selection in (selection, None)
        and run.release in (release, None)
        and run.run_id != report.run_id
        and run.started_at <= report.started_at
    ]
    before.sort(key=lambda run: run.started_at)
    now = PassRate(
        report.run_id, report.started_at, profile, report.verdict, rate, selection, release, cases
    )
    return [*before[1 - _MOST_RUNS :], now]


def _card(name: str, runs: list[PassRate]) -> Html:
    rates = [run.candidate for run in runs]
    high = min(math.floor(max(rates) * 10 + 1) / 10, 1)
    low = max(math.ceil(min(rates) * 10 - 1) / 10, 0)
    across = [round(44 + 262 * index / (len(runs) - 1), 1) for index in range(len(runs))]
    down = [round(12 + 80 * (high - rate) / (high - low), 1) for rate in rates]
    places = list(zip(across, down, strict=True))
    marks: list[Content] = [
        [tag("path.rule", d=f"M38 {y}H312"), tag("text", f"{level:.0%}", x=0, y=y + 4)]
        for level, y in ((high, 12), (low, 92))
    ]
    for (earlier, later), (start, end) in zip(pairwise(runs), pairwise(places), strict=True):
        if _finished(earlier) and _finished(earlier) == _finished(later):
            marks.append(tag("path.line", d=f"M{start[0]} {start[1]}L{end[0]} {end[1]}"))
    for run, (x, y) in zip(runs, places, strict=True):
        about = tag("title", ", ".join(_facts(run)))
        if run.verdict == "PASS":
            marks.append(tag("circle.good", about, cx=x, cy=y, r=3.5))
        else:
            cross = f"M{x} {y}m-3 -3l6 6m0 -6l-6 6"
            marks.append(tag(f"path.cross.{tone(run.verdict)}", about, d=cross))
    marks.append(tag("text", f"{runs[0].started_at:%Y-%m-%d}", x=38, y=112))
    marks.append(tag("text", "this run", x=312, y=112, text_anchor="end"))
    now = f"{percent(rates[-1])} of {counted(runs[-1].cases or 0, 'case')}"
    rows = (tag("tr", (tag("td", fact) for fact in _facts(run))) for run in reversed(runs))
    said = ", ".join(map(percent, rates))
    return tag(
        "div.card.padded",
        tag("h3", "all cases" if name == ALL else name, tag("b", now)),
        tag("svg", marks, viewBox="0 0 316 116", role="img", aria_label=f"Oldest first: {said}"),
        tag("details", tag("summary", f"The {len(runs)} runs, newest first"), tag("table", rows)),
    )


def _finished(run: PassRate) -> int | None:
    """How many cases its pass rate is of."""
    return None if run.cases is None else run.cases - run.missing


def _facts(run: PassRate) -> list[str]:
    cases = _finished(run)
    return [
        f"{run.started_at:%Y-%m-%d %H:%M} UTC",
        percent(run.candidate),
        "candidate and size unknown" if cases is None else counted(cases, "case"),
        str(run.verdict).replace("_", " "),
    ]
