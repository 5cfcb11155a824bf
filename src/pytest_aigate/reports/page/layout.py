"""Puts the page together. The summary is plain HTML; a script lists the cases from their data."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic_core import to_json

from pytest_aigate.gate.formatting import points
from pytest_aigate.privacy.filter import Privacy
from pytest_aigate.records.case_info import ALL
from pytest_aigate.records.changes import NOTHING_CHANGED
from pytest_aigate.records.report import Report
from pytest_aigate.reports import case_phrases, html, phrases, summary, tables
from pytest_aigate.reports.document import Document, Notes, Section
from pytest_aigate.reports.html import Content, Html, tag, to_group, tone
from pytest_aigate.reports.page import case_list, metrics, slices, trend
from pytest_aigate.reports.page.thumbnails import Thumbnails
from pytest_aigate.reports.page.trend import Trends
from pytest_aigate.util.text import clip, counted

_SCRIPTS = (
    "make elements diff answer steps timeline chat files checks trials case search list address"
)
"""The files of scripts/, in the order in which they run. They share one scope."""
_STYLES = "page charts list case chat files timeline"
_ROWS_IN_A_LINE = 200
"""The rows of a large run are never all in memory."""
_DRAWN = (summary.SLICES, summary.OUTCOMES, summary.OTHER_CASES, summary.METRICS)
"""The sections of the summary that the page shows as charts, or in its list of cases."""


def render(
    report: Report, document: Document, journal: Path, privacy: Privacy, trends: Trends, root: Path
) -> Iterator[bytes]:
    """`document` is the report's summary."""
    script = html.assets(*(f"scripts/{name}.js" for name in _SCRIPTS.split()))
    style = html.assets("theme.css", *(f"styles/{name}.css" for name in _STYLES.split()))
    title = f"{phrases.title(report)} · {phrases.comparison(report)}"
    yield (html.opening(title, style, script) + _body(report, document, trends)).encode()
    blocking = report.blocking_cases
    cases = case_phrases.by_urgency(report.cases, blocking)
    data = {
        "run": report.run_id,
        "paired": "baseline" in report.releases,
        "link": report.sharing.link,
        "hidden": report.sharing.hidden,
        "currency": report.spending.currency,
        "standings": case_phrases.STANDINGS,
    }
    yield b'<script type="application/json" id="data">' + _inert(to_json(data))
    yield b'</script><script type="application/x-ndjson" id="rows">'
    for start in range(0, len(cases), _ROWS_IN_A_LINE):
        batch = cases[start : start + _ROWS_IN_A_LINE]
        yield _inert(to_json([case_list.row(case, case.id in blocking) for case in batch])) + b"\n"
    yield b'</script><script type="application/x-ndjson" id="traces">'
    thumbnails = Thumbnails(root, privacy)
    yield from map(_inert, thumbnails.noting(case_list.traces(journal, cases, privacy)))
    yield b'</script><script type="application/json" id="thumbnails">'
    yield _inert(thumbnails.as_json([case.id for case in cases]))
    yield f"</script><script>{script}</script></body></html>".encode()


def _body(report: Report, document: Document, trends: Trends) -> str:
    """Any section of the summary that has no place of its own follows the first screen."""
    sections = {section.title: section for section in document.sections}
    opening = document.sections[: list(sections).index(summary.NEXT_STEP) + 1]
    placed = (summary.CAUTIONS, summary.LIMITS, *_DRAWN)
    later = document.sections[len(opening) :]
    others = [html.render(section) for section in later if section.title not in placed]
    parts = {
        "Slices": slices.render(report),
        "Scores": metrics.score_charts(report),
        "Metrics": metrics.render(report),
        "Trend": trend.render(report, trends),
        "Cases": case_list.render(report),
        "About": _about(report),
        "Limits": html.render(sections[summary.LIMITS], "limits"),
    }
    profile = f" · profile {report.setup.profile}" if report.setup.profile else ""
    banner = html.banner(
        tag("span.muted", f"{report.started_at:%Y-%m-%d %H:%M} UTC{profile}"),
        tag("nav", (tag("a", name, href=f"#{name.lower()}") for name in parts if parts[name])),
    )
    columns = [section for section in opening if section.title not in placed]
    first = _first_screen(report, document.conclusion, columns, sections[summary.CAUTIONS])
    return banner + tag("main", first, others, parts.values())


def _inert(data: bytes) -> bytes:
    """JSON that cannot end the element that holds it."""
    return data.replace(b"<", rb"\u003c")


def _about(report: Report) -> Html:
    facts = {
        side.capitalize(): f"{each.name} ({each.kind}, {each.fingerprint})"
        for side, each in report.releases.items()
    }
    facts["Datasets"] = "; ".join(
        f"{each.id or 'unnamed'}{f' {each.version}' if each.version else ''}, "
        f"{counted(each.cases, 'case')} ({each.hash})"
        for each in report.datasets
    )
    if report.duration_s is not None:
        facts["Took"] = phrases.duration(report.duration_s)
    facts["Options"] = " ".join(report.setup.options)
    facts["Run"] = f"{report.run_id}, pytest-aigate {report.setup.version}"
    rules = html.blocks([Notes([summary.finding(rule) for rule in report.rules])])
    caption = tag("summary", f"{counted(len(report.rules), 'rule')} held")
    held = rules and tag("details", caption, rules)
    card = tag("div.card.padded", html.definitions(facts), held)
    return html.section("about", "About this run", None, card)


_MOST_NOTES = 2


def _first_screen(
    report: Report, meaning: str, opening: Sequence[Section], cautions: Section
) -> Html:
    """The verdict and its cause; what changed and the next step; and then the counts."""
    heading = (report.verdict or "No verdict").replace("_", " ")
    detail = report.reason if report.verdict else phrases.why_no_verdict(report)
    conclusion = tag("p", meaning, detail and tag("span.muted", f" ({detail})"))

    def part(section: Section) -> Content:
        content: Content = html.blocks(section.blocks)
        if section.title == summary.REASONS:
            content = content or _what_held(report)
        return content and tag("div.blocks", tag("h3", section.title), content)

    has_run = report.reason != NOTHING_CHANGED
    card = tag(
        f"div.card.verdict.{tone(report.verdict)}",
        tag("header", tag("h1", heading), conclusion),
        html.blocks(cautions.blocks),
        tag("div.columns", map(part, opening)),
        tag("div.outcomes", _outcomes(report)) if has_run else None,
    )
    return tag("section", card, tag("div.tiles", _tiles(report)) if has_run else None, id="verdict")


def _what_held(report: Report) -> Content:
    if report.verdict is None:
        return tag("p", "Rules apply only to a run of the whole golden set.")
    if report.reason == NOTHING_CHANGED:
        return tag("p", "No call was made.")
    held = f"{counted(len(report.rules), 'rule')} held over {counted(len(report.cases), 'case')}."
    can_detect = phrases.sensitivity(report)
    notes = list(phrases.remarks(report))[:_MOST_NOTES]
    notes += [f"This run can detect {can_detect}. A smaller one can pass."] if can_detect else []
    return [
        tag("p", tag("strong", held), " ", tag("a", "What was not checked", href="#limits")),
        (tag("p.muted", note) for note in notes),
    ]


def _outcomes(report: Report) -> Iterator[Html]:
    """What got worse, what improved, what fails and what was not run."""
    groups = summary.compared(report) | {"Not run": list(summary.not_run(report))}
    is_lost = report.verdict == "FAIL" or any(case.change == "broken" for case in report.cases)
    colours = {"Got worse": "bad" if is_lost else "warn", "Improved": "good", "Failing": "warn"}
    for heading, statements in groups.items():
        colour = colours.get(heading, "plain") if statements else "plain"
        yield _outcome(heading, statements, colour)


def _outcome(heading: str, statements: list[summary.Statement], colour: str) -> Html:
    total = sum(statement.count or 0 for statement in statements)
    is_known = all(statement.count is not None for statement in statements)
    count = f"{total:,}" if is_known else "Some"
    lines = []
    for statement in statements:
        text = statement.with_names if statement.change == "missing" else statement.text
        text = f"{text[0].upper()}{clip(text[1:], 300)}."
        lines.append(tag("p", to_group(text, statement.cases) if statement.cases else text))
    return tag("div.outcome", tag("h2", tag(f"b.{colour}", count), " ", heading.lower()), lines)


def _tiles(report: Report) -> Iterator[Html]:
    metrics, change = tables.known_metrics(report), report.slices[ALL].change
    if "pass_rate" in report.slices[ALL].candidate:
        *before, now = tables.figures(report, metrics["pass_rate"])
        moved = f", {points(-change.drop, signed=True)} points" if change else ""
        note = f"from {before[0]}{moved}" if before else "of all trials"
        if missing := report.slices[ALL].missing:
            note += f", on only {len(report.cases) - missing:,} of {len(report.cases):,} cases"
        yield _tile("Pass rate", now, note)
    for name, shown in tables.headline_metrics(report).items():
        before_it, _, now = shown.rpartition(" → ")
        likely = tables.win_rate_interval(report, name)
        note = f"likely range {likely}" if likely else before_it and f"from {before_it}"
        yield _tile(tables.HEADLINE_LABELS[name], now, note)


def _tile(label: str, value: str, note: str) -> Html:
    return tag("div.card.tile", tag("h3", label), tag("b", value), tag("p", note))
