"""Lays out a case's two traces in columns, for a terminal."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, zip_longest

from pytest_aigate.gate.formatting import money
from pytest_aigate.records.check_result import CheckResult
from pytest_aigate.records.files import paths_of
from pytest_aigate.records.reply import Evidence, Reply, ToolCall, user_messages
from pytest_aigate.records.results import CaseResult, Pair, Trial
from pytest_aigate.records.sides import SIDES, Side
from pytest_aigate.records.tracks import clearest_failure
from pytest_aigate.records.transcripts import ending_in_words, is_simulated
from pytest_aigate.reports.phrases import HOW_TO_SEE_TEXT
from pytest_aigate.reports.terminal import Line, display_width, padded
from pytest_aigate.store.recorded_run import Trace
from pytest_aigate.util.text import as_text, counted, printable, quoted

_LABEL_WIDTH = 16
_NARROWEST_COLUMN = 16
_LINES_OF_A_CELL = 12
_ALWAYS_DIFFER = ("latency", "usage")
_WHOLE_RUN = sys.maxsize  # in place of a turn, and after them all

Rows = dict[tuple[int, int, str], str]
"""Text by (turn, section, label), which is also the order of the rows."""


@dataclass(frozen=True)
class Layout:
    width: int
    full: bool
    """Whether long texts are shown whole."""

    def row(self, label: str, *cells: str, mark: bool = False) -> Iterator[Line]:
        room = (self.width - _LABEL_WIDTH) // len(cells) - 3
        room = max(room, _NARROWEST_COLUMN)
        columns = [self._cell(cell, room) for cell in cells]
        labels = _wrapped(label, _LABEL_WIDTH - 2)
        for number, (name, *parts) in enumerate(zip_longest(labels, *columns, fillvalue="")):
            start = f"{'*' if mark and not number else ' '} {padded(name, _LABEL_WIDTH - 2)}"
            text = f"{start} {' | '.join(padded(part, room) for part in parts)}".rstrip()
            yield Line(text, "yellow" if mark else None)

    def _cell(self, text: str, room: int) -> list[str]:
        lines = list(islice(_wrapped(text, room), None if self.full else _LINES_OF_A_CELL + 1))
        if not self.full and len(lines) > _LINES_OF_A_CELL:
            lines[-1] = "… (see --full)"
        return lines


def _wrapped(text: str, width: int) -> Iterator[str]:
    """textwrap counts characters, so Chinese or Japanese text would push the columns apart."""
    for paragraph in printable(text.replace("\r\n", "\n").expandtabs(4)).splitlines() or [""]:
        start = used = 0
        for end, character in enumerate(paragraph):
            used += display_width(character)
            if used > width:
                cut = paragraph.rfind(" ", start, end + 1) + 1 or end
                yield paragraph[start:cut].rstrip()
                start, used = cut, display_width(paragraph[cut : end + 1])
        yield paragraph[start:]


def describe_case(trace: Trace, layout: Layout, chosen: list[int] | None) -> Iterator[Line]:
    """`chosen` has the pairs to show, counted from 1. None picks the one that tells the most."""
    result, info = trace.result, trace.info
    yield Line(f"{info.id} ({info.file}:{info.line}) in run {trace.run_id}", bold=True)
    if trace.hidden:
        yield Line("Its dataset is hidden." if info.hidden else HOW_TO_SEE_TEXT)
    else:
        yield from layout.row("input", as_text(result.input))
        if result.files:
            yield from layout.row("files", paths_of(result.files))
        for key, value in (result.user or {}).items():
            if value and key != "opening":
                yield from layout.row(key, _as_lines(value))
        expected = (f"{key}: {quoted(value)}" for key, value in result.expected.items())
        yield from layout.row("expected", "\n".join(expected))
    if result.missing:
        yield from layout.row("missing", f"{result.missing.kind}: {result.missing.message}")
    elif diagnosis := result.diagnosis:
        about = [] if trace.hidden else [diagnosis.problem, diagnosis.difference]
        yield from layout.row("diagnosis", "\n".join(filter(None, [diagnosis.component, *about])))
    if not result.pairs:
        return
    sides = [side for side in SIDES if side in trace.releases] or list(SIDES)
    yield Line("")
    for line in layout.row("", *(f"{side}: {trace.releases.get(side, '')}" for side in sides)):
        yield Line(line.text, bold=True)
    yield from layout.row("trials", *(_history(trace, side) for side in sides))
    if chosen is None:
        telling = clearest_failure(result, info.checks)
        chosen = [next((n for n, pair in enumerate(result.pairs, 1) if pair is telling), 1)]
    for number in chosen:
        pair = result.pairs[number - 1]
        yield Line("")
        stage = pair.stage.replace("_", " ")
        yield Line(f"Pair {number} of {len(result.pairs)} ({stage})", bold=True)
        yield from _pair(result, pair, sides, layout)


def _as_lines(value: object) -> str:
    return "\n".join(map(as_text, value)) if isinstance(value, list) else as_text(value)


def _history(trace: Trace, side: Side) -> str:
    def word(pair: Pair) -> str:
        trial = pair.trial(side)
        if trial is None or pair.stage == "dropped":
            return "-"
        if trial.error is not None:
            return "error"
        return {True: "pass", False: "fail", None: "ran"}[trial.passes(trace.info.checks)]

    return " ".join(map(word, trace.result.pairs))


def _pair(result: CaseResult, pair: Pair, sides: list[Side], layout: Layout) -> Iterator[Line]:
    runs = [pair.trial(side) for side in sides]
    columns = [_rows(result, trial) if trial else {} for trial in runs]
    keys = sorted({key: None for column in columns for key in column}, key=lambda key: key[:2])
    several_turns = any(trial and len(trial.replies) > 1 for trial in runs)
    for key in keys:
        turn, _, label = key
        cells = [column.get(key, "") for column in columns]
        differs = all(runs) and len(set(cells)) > 1 and label not in _ALWAYS_DIFFER
        prefix = f"turn {turn + 1} " if several_turns and turn != _WHOLE_RUN else ""
        yield from layout.row(prefix + label, *cells, mark=differs)
    for comparison in pair.comparisons:
        yield from layout.row(comparison.check, _check(comparison))
    if fault := pair.fault:
        yield from layout.row("dropped", f"{fault.side}, {fault.kind}: {fault.message}")


def _rows(result: CaseResult, trial: Trial) -> Rows:
    rows: Rows = {}
    if is_simulated(result):
        said = user_messages(as_text(result.input), trial.replies)
        rows = {(turn, -1, "user"): message for turn, message in enumerate(said) if message}
        rows[_WHOLE_RUN, -1, "ended"] = ending_in_words(trial)
    for turn, reply in enumerate(trial.replies):
        rows |= {(turn, section, label): text for section, label, text in _reply(reply)}
    if trial.error is not None:
        rows[_WHOLE_RUN, 0, "error"] = trial.traceback or trial.error
    for check in trial.checks:
        rows[_WHOLE_RUN if check.turn is None else check.turn, 4, check.check] = _check(check)
    if trial.latency_ms is not None:
        rows[_WHOLE_RUN, 5, "latency"] = f"{trial.latency_ms:,.0f} ms"
    usage = [] if trial.tokens is None else [counted(trial.tokens, "token")]
    if usage := usage + ([] if trial.cost is None else [f"cost {money(trial.cost)}"]):
        rows[_WHOLE_RUN, 6, "usage"] = ", ".join(usage)
    if trial.replies and (manifest := trial.replies[-1].manifest):
        rows[_WHOLE_RUN, 7, "manifest"] = "\n".join(f"{k}: {v}" for k, v in manifest.items())
    return rows


def _reply(reply: Reply) -> Iterator[tuple[int, str, str]]:
    """A reply's rows, in the order in which things happened."""
    for number, evidence in enumerate(reply.evidence or (), 1):
        yield 0, f"document {number}", _evidence(evidence)
    for number, call in enumerate(reply.tool_calls or (), 1):
        yield 1, f"tool call {number}", _tool_call(call)
    for number, call in enumerate(reply.traced.seen_tool_calls if reply.traced else (), 1):
        yield 1, f"tool call {number}", f"{_tool_call(call)}\nthe spans may not show all calls"
    if reply.reasoning:
        yield 1, "reasoning", reply.reasoning
    yield 2, "output", reply.output
    if reply.structured_output and quoted(reply.structured_output) != reply.output:
        yield 3, "structured", quoted(reply.structured_output)
    if reply.refused is not None:
        yield 3, "refused", quoted(reply.refused)
    if reply.status not in (None, 200):
        yield 3, "HTTP status", str(reply.status)


def _evidence(evidence: Evidence) -> str:
    score = None if evidence.score is None else f"(score {evidence.score:g})"
    heading = " ".join(filter(None, [evidence.id, score]))
    return "\n".join(filter(None, [heading, evidence.text if evidence.text != evidence.id else ""]))


def _tool_call(call: ToolCall) -> str:
    text = f"{call.name}({'' if call.arguments is None else quoted(call.arguments)})"
    if call.error:
        return f"{text}\nfailed: {call.error}"
    return text if call.result is None else f"{text}\ngave {as_text(call.result)}"


def _check(check: CheckResult) -> str:
    heading = f"winner: {check.winner}" if check.winner else check.outcome.replace("_", " ")
    if check.score not in (None, float(check.outcome == "passed")):
        heading += f", score {check.score:.3g}"
    if check.hard:
        heading += " (hard)"
    return f"{heading}: {check.message}" if check.message else heading
