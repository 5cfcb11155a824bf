"""A comparison of several candidates, as a document."""

from collections.abc import Callable
from pathlib import Path

from pytest_aigate.gate.formatting import figure, money, percent, points
from pytest_aigate.records.comparison import (
    SHARED_TRIALS,
    CandidateResult,
    Comparison,
    ReleaseFigures,
)
from pytest_aigate.records.metrics import CORE_METRICS
from pytest_aigate.reports import phrases, terminal
from pytest_aigate.reports.document import Document, Link, Note, Notes, Section, Table
from pytest_aigate.reports.terminal import Line
from pytest_aigate.util.text import counted

_LEGEND = (
    "Change is in points of pass rate, and its interval is for this golden set. The possible drop "
    "is how much worse a candidate could still be on cases like these, with 95% confidence."
)


def summarise(comparison: Comparison) -> Document:
    name = comparison.recommended
    reasons = [
        Note(candidate.why, _name(candidate))
        for candidate in comparison.candidates
        if candidate.why
    ]
    return Document(
        title=f"Recommended: {name}" if name else "No recommendation",
        conclusion=comparison.recommendation,
        sections=[
            Section("Candidates", [Note(subject(comparison)), table(comparison)], lead=_LEGEND),
            Section("Why these did not pass", [Notes(reasons)]),
            Section("Cautions", [Note(each, is_caution=True) for each in comparison.cautions]),
        ],
        footer=_calls(comparison),
    )


def terminal_lines(comparison: Comparison, columns: int, page: Path) -> list[Line]:
    """The recommendation comes last, where the eye lands."""
    document, width = summarise(comparison), min(columns, terminal.WIDEST)
    ending = Section("", [Note(document.footer)])
    return [
        *terminal.render([*document.sections, ending], width),
        Line(""),
        Line(document.title, "green" if comparison.recommended else "red", bold=True),
        *terminal.blocks([Note(document.conclusion)], width),
        terminal.where_to_look(page),
    ]


def _name(candidate: CandidateResult) -> Link:
    return Link(candidate.name, on_page=candidate.report)


def subject(comparison: Comparison) -> str:
    coverage = comparison.coverage
    cases = counted(coverage.cases, "case")
    if coverage.is_partial:
        cases = f"only {phrases.part_of_the_cases(coverage)}"
    candidates = counted(len(comparison.candidates), "candidate")
    return f"{candidates} against {comparison.baseline.name}, on {cases}"


def table(comparison: Comparison) -> Table:
    """The baseline, then each candidate. A column with no figure is left out."""
    rows = [comparison.baseline, *comparison.candidates]

    def column(heading: str, field: str, written: Callable[[float], str]) -> list[str]:
        values = [getattr(row, field, None) for row in rows]
        return [heading, *("-" if each is None else written(each) for each in values)]

    columns = [
        ["release", comparison.baseline.name, *map(_name, comparison.candidates)],
        ["verdict", "baseline", *(each.verdict for each in comparison.candidates)],
        column("pass rate", "pass_rate", percent),
        column("change", "change", lambda change: points(change, signed=True)),
        ["95% interval", "-", *map(_change_interval, comparison.candidates)],
        column("possible drop", "possible_drop", points),
        column("rubric", "mean_score", "{:.2f}".format),
        ["wins (95% interval)", "-", *map(_wins, comparison.candidates)],
        [f"cost per case, {comparison.spending.currency}", *map(_cost, rows)],
        column("p95 latency", "p95_latency", latency),
    ]
    kept = (each for each in columns if set(each[1:]) != {"-"})
    header, *cells = zip(*kept, strict=True)
    verdicts = [None, *(candidate.verdict for candidate in comparison.candidates)]
    return Table(header, cells, verdicts=verdicts, longest_name=60)


def latency(milliseconds: float) -> str:
    return figure(CORE_METRICS["p95_latency"], milliseconds)


def _cost(row: ReleaseFigures) -> str:
    if row.cost is not None:
        return money(row.cost)
    was_measured = row.pass_rate is not None or row.p95_latency is not None
    return "unknown" if was_measured else "-"


def _change_interval(candidate: CandidateResult) -> str:
    if candidate.change_interval is None:
        return "-"
    low, high = (points(edge, signed=True) for edge in candidate.change_interval)
    return "no case varied" if low == high else f"{low} to {high}"


def _wins(candidate: CandidateResult) -> str:
    if candidate.win_rate is None or candidate.win_rate_interval is None:
        return "-"
    low, high = candidate.win_rate_interval
    return f"{candidate.win_rate:.0%} ({low:.0%} to {high:.0%})"


def _calls(comparison: Comparison) -> str:
    spent = comparison.spending
    made = [f"{number:,} {role}" for role, number in sorted(spent.calls.items()) if number]
    cost = phrases.cost_of(spent)
    sentence = f"Calls: {', '.join(made) or 'none'}" + (f" (cost {cost})." if cost else ".")
    if shared := spent.counts.get(SHARED_TRIALS):
        sentence += f" Sharing the baseline's answers saved {counted(shared, 'trial')}."
    return sentence
