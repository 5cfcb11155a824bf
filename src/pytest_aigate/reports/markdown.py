"""The report as Markdown, with the verdict first."""

from __future__ import annotations

import re
from collections.abc import Iterator

from pytest_aigate.gate.report import Report
from pytest_aigate.reports import phrases
from pytest_aigate.text import clip, counted, listed, printable

_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_LINKED = re.compile(r"(@|#(?=\d)|:(?=//)|(?<=www)\.)")


def escape(text: str) -> str:
    """Text that stays text: no markup, HTML, link, mention or new line."""
    text = _LINKED.sub("\\1\N{WORD JOINER}", " ".join(printable(text).split()))
    return _MARKUP.sub(r"\\\g<0>", text).translate(_ENTITIES)


def render(report: Report, most: int = 50) -> str:
    """`most` caps the rows of each list and table, so that a caller can fit a size limit."""
    return "\n\n".join(filter(None, _blocks(report, most))) + "\n"


def _table(table: list[list[str]], most: int, *, numeric: bool = True) -> str:
    header, *rows = table
    rule = ["---", *["---:" if numeric else "---"] * (len(header) - 1)]
    lines = [header, rule, *([escape(clip(cell, 400)) for cell in row] for row in rows[:most])]
    more = f"\n\nAnd {len(rows) - most:,} more." if len(rows) > most else ""
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines) + more


def _list(title: str, items: list[str], most: int) -> str:
    lines = [f"- {escape(clip(item, 1000))}" for item in items[:most]]
    lines += [f"- And {len(items) - most:,} more."] if len(items) > most else []
    return f"### {title}\n\n" + "\n".join(lines) if items else ""


def _blocks(report: Report, most: int) -> Iterator[str]:
    yield f"## AI quality gate: {phrases.title(report)}"
    yield f"Releases: {escape(clip(phrases.comparison(report), 1000))}"
    if changed := phrases.what_changed(report):
        yield f"Changed: {escape(clip(changed, 1000))}"
    if report.violations:
        rows = [
            [each.verdict, phrases.rule_name(each), phrases.rule_detail(each), listed(each.cases)]
            for each in report.violations
        ]
        yield _table([["verdict", "rule", "why", "cases"], *rows], most, numeric=False)
    yield "### Slices"
    yield _table(phrases.slice_table(report), most)
    for component, cases in phrases.regressions(report).items():
        yield f"### {component.capitalize()}: {counted(len(cases), 'case')}"
        rows = [
            [c.id, f"{c.file}:{c.line}", phrases.case_state(c), "; ".join(phrases.case_evidence(c))]
            for c in cases
        ]
        yield _table(
            [["case", "place", "runs passed", "what happened"], *rows], most, numeric=False
        )
    causes = phrases.missing_causes(report)
    yield _list("Missing", [f"{listed(ids)}: {cause}" for cause, ids in causes.items()], most)
    yield _list("Fixed", [case.id for case in report.cases if case.change == "fixed"], most)
    yield "### Metrics"
    yield _table(phrases.metric_table(report), most)
    yield _list("Notes", list(phrases.remarks(report)), most)
    yield _list("Not checked", phrases.not_checked(report), most)
    if sensitivity := phrases.sensitivity(report):
        yield f"PASS means that no breach was shown. This run can detect {sensitivity}."
    yield f"Calls: {phrases.spending(report)}. Run {escape(report.run_id)}."
