"""The frame of the list of cases, and the rows and traces from which scripts/list.js fills it.

Only some of the journal's lines become traces, so that the page stays quick to write and to open.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from pytest_aigate.privacy.filter import Privacy
from pytest_aigate.records.report import CaseReport, Report
from pytest_aigate.records.results import CaseResult
from pytest_aigate.records.tracks import clearest_failure
from pytest_aigate.reports import case_phrases, phrases
from pytest_aigate.reports.html import Html, definitions, section, tag
from pytest_aigate.store.journal import as_line, journal_lines, parse_entry
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.text import clip

_CHANGES = {
    "broken, fixed": "One release passes the case and the other fails it, trial after trial.",
    "worse, better": "The releases differed in some trials only, which may be chance.",
    "partly broken": "The candidate still passes it at times, but is confirmed to be worse.",
    "suspect": "It looks broken or fixed, but on too few trials to be sure.",
}
_OTHER_WORDS = {
    "failing": "The candidate failed at least one trial. The filter lists every such case.",
    "missing": "The case could not be finished, for example because of an outage.",
    "blocks": "A rule that blocks the release names this case.",
    "hard": "It failed a check that blocks the release by itself.",
    "undecided": "A judge could not decide on it.",
    "trials passed": "A trial is one release answering the case once. The baseline is first.",
    "component": "The part of the application that most likely caused the failure.",
}

_FILTERS = ("slice", "change", "component")


def row(case: CaseReport, blocks: bool) -> list[object]:
    """A case's fields, in the order in which list.js names them."""
    marks = {
        "blocks": blocks,
        "hard": case.hard_failures,
        "suspect": case.suspect,
        "partly broken": case.partly_broken,
        "undecided": case.undecided,
        "high risk": case.risk == "high",
    }
    return [
        case.id,
        case_phrases.standing(case),
        [name for name, applies in marks.items() if applies] + case_phrases.case_notes(case),
        case_phrases.trials_passed(case),
        case.component,
        case.tags,
        f"{case.file}:{case.line}",
        case_phrases.case_evidence(case),
        int(case.hidden),
        int(case_phrases.fails(case)),
    ]


def render(report: Report) -> Html:
    headings = ("", "change", "case", "trials passed", "component", "what happened")
    search = Html('<input id="search" type="search" placeholder="Ids, inputs, answers, reasons">')
    choices = (tag("label", name.capitalize(), tag("select", id=name)) for name in _FILTERS)
    footer = [
        tag("span.muted", id="count", role="status"),
        tag("span.muted", id="unsearched"),
        tag("button", "Show more", id="more", type="button"),
    ]
    browser = [
        tag("div.filters", tag("label", "Search", search), choices, role="search"),
        tag("p.notice", id="group", hidden=""),
        tag("p.notice", id="unknown", role="alert", hidden=""),
        tag("div.headings", (tag("span", each) for each in headings), aria_hidden="true"),
        tag("div", id="list"),
        tag("footer", footer),
    ]
    return section(
        "cases",
        "Cases",
        phrases.hidden_text(report),
        _key_to_the_list(report),
        tag("noscript", tag("p", "The list of cases needs JavaScript; report.md has the worst.")),
        tag("div.card", browser, id="browser", hidden=""),
    )


def _key_to_the_list(report: Report) -> Html:
    words = (_CHANGES if "baseline" in report.releases else {}) | _OTHER_WORDS
    return tag("details.word-key", tag("summary", "What the words mean"), definitions(words))


ALWAYS_TRACED = 1000
"""This many of the most urgent cases are on the page, shortened if they have to be."""
BYTES_FOR_THE_URGENT = 16 * 2**20
BYTES_FOR_THE_REST = 32 * 2**20


def traces(journal: Path, cases: list[CaseReport], privacy: Privacy) -> Iterator[bytes]:
    """`cases` are in order of urgency. Most lines are copied as they are, which is far quicker."""
    urgent = {case.id for case in cases[:ALWAYS_TRACED]}
    hidden = {case.id: privacy.hides(hidden_dataset=case.hidden) for case in cases}
    allowance, room = BYTES_FOR_THE_URGENT // max(len(urgent), 1), BYTES_FOR_THE_REST
    for case_id, line in _case_lines(journal):
        if case_id not in hidden:
            continue
        if case_id in urgent and (hidden[case_id] or len(line) > allowance):
            with suppress(ValidationError):  # a line that a crash tore
                result = privacy.shared(parse_entry(line), hide=hidden[case_id])
                assert isinstance(result, CaseResult)
                yield _within(allowance, result) + b"\n"
        elif case_id in urgent:
            yield line
        elif not hidden[case_id] and len(line) <= min(room, allowance):
            room -= len(line)
            yield line


def _case_lines(journal: Path) -> Iterator[tuple[str, bytes]]:
    """A journal that could not be written yields no lines, as the page is still worth having."""
    with suppress(ConfigError):
        for line in journal_lines(journal):
            if case_id := line.case_id:
                yield case_id, line.content


def _within(allowance: int, result: CaseResult) -> bytes:
    line = as_line(result).encode()
    if len(line) <= allowance:
        return line
    if result.context:  # it can be a whole database, and tells the least about a failure
        note = {"left out": "It is too large for this page; see the case's file."}
        result = result.model_copy(update={"context": note})
        if len(line := as_line(result).encode()) <= allowance:
            return line
    checks = [check.check for run in result.trials("candidate") for check in run.checks]
    pair = clearest_failure(result, checks)
    diagnosis = result.diagnosis and result.diagnosis.model_copy(update={"pair": 0})
    pairs = [pair] if pair else result.pairs[:1]
    one_pair = result.model_copy(update={"pairs": pairs, "diagnosis": diagnosis})
    whole = json.loads(as_line(one_pair))
    for longest in (allowance // 4, allowance // 16, allowance // 64, 100):
        short = _shortened(whole, longest) | {"id": result.id, "shortened": True}
        line = json.dumps(short, ensure_ascii=False, separators=(",", ":")).encode()
        if len(line) <= allowance:
            return line
    return b""


def _shortened(value: Any, longest: int) -> Any:
    if isinstance(value, list):
        return [_shortened(each, longest) for each in value[: max(longest // 4, 10)]]
    if isinstance(value, dict):
        return {key: _shortened(each, longest) for key, each in value.items()}
    return clip(value, longest) if isinstance(value, str) else value
