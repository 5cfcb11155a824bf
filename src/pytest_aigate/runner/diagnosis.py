"""Says which component made the candidate fail a case, and where its trace first differs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import zip_longest
from typing import Any, get_args

from pytest_aigate.cases.case import Case
from pytest_aigate.checks.rules.citations import citations_of
from pytest_aigate.checks.rules.json_values import identity, mismatch
from pytest_aigate.checks.rules.tools import call_text
from pytest_aigate.guest.threads import in_thread
from pytest_aigate.records.check_result import CheckResult, Component
from pytest_aigate.records.reply import Reply
from pytest_aigate.records.results import (
    CaseResult,
    Diagnosis,
    Stage,
    Trial,
)
from pytest_aigate.records.sides import SIDES
from pytest_aigate.records.tracks import clearest_failure, parts_of, tracks_of
from pytest_aigate.releases.base import Release
from pytest_aigate.runner.request_changes import exchanges_of, request_change, request_reader
from pytest_aigate.runner.whole_conversation import whole_conversation
from pytest_aigate.util.text import clip, quoted

Step = tuple[object, str, object]
"""One step of a trace: what was done, its description, and what came back."""

_ORDER: tuple[Component, ...] = get_args(Component)
_MOST_TRIALS = 4
_COMPARED: tuple[Stage, ...] = ("screening", "confirmation", "high_risk", "leak")
_WORD_CHARACTERS = "".join(map(chr, range(0x21, 0x7F)))


def diagnose(result: CaseResult, case: Case) -> Diagnosis | None:
    counted = case.counted_checks
    pair = clearest_failure(result, counted)
    trial = pair.candidate if pair else None
    if result.missing and not (trial and any(check.hard for check in trial.checks)):
        judge = result.missing.kind == "evaluator"
        return Diagnosis(
            component="judge" if judge else "operations", problem=result.missing.message
        )
    if pair is None or trial is None:
        return None
    index = next(index for index, other in enumerate(result.pairs) if other is pair)
    if trial.error is not None:
        return Diagnosis(component="operations", problem=trial.error, pair=index)

    first = _first_failure(trial, pair.baseline)
    component: Component = (first and first.component) or "generation"
    problem = f"{first.check}: {first.message}" if first else "no check applied to the reply"
    if pair.stage == "leak" and result.asked_after != case.id:
        problem = f"when asked right after the case '{result.asked_after}', {problem}"
    if pair.baseline is None or not _is_comparable(pair.baseline) or not _is_comparable(trial):
        return Diagnosis(component=component, problem=problem, pair=index)
    if component == "generation" and pair.baseline.passes(counted):
        component = _earlier_cause(result, case, trial) or component
    differences = dict(_differences(_trace(pair.baseline), _trace(trial)))
    telling = next(iter(differences.values()), None), differences.get(component)
    difference = "; ".join(filter(None, dict.fromkeys(telling)))
    return Diagnosis(component=component, problem=problem, difference=difference, pair=index)


async def find_the_cause(result: CaseResult, case: Case, baseline: Release[Any]) -> None:
    """Add the first request to a model that differs from the baseline's."""
    read = request_reader(baseline.resources.privacy.mask_value)

    async def place_of(diff: list[str]) -> str:
        lines = baseline.changed_lines
        return str(await in_thread(partial(lines.place_of, diff))) if lines else ""

    old, new = (list(result.trials(side, *_COMPARED)) for side in SIDES)
    if (conduct := result.conduct) and _bodies(old[:2]) != _bodies(new[:2]):
        if change := request_change(old[:2], new[:2], read):
            change.place = await place_of(change.diff)
            conduct.request_change = change.model_copy(update={"diff": []} if case.hidden else {})
        if mirrored := request_change(new[:2], old[:2], read):
            conduct.mirrored_change = mirrored.key
    if not (diagnosis := result.diagnosis) or diagnosis.pair is None:
        return
    passed = [trial for trial in old if trial.passes(case.counted_checks)]
    failed = [trial for trial in new if not trial.passes(case.counted_checks)]
    failed.sort(key=lambda trial: -len(exchanges_of(trial)))  # one may have failed early by chance
    # It takes two trials to see what varies.
    old = passed if len(passed) > 1 else old
    new = failed if len(failed) > 1 else [*failed, *new]
    change = diagnosis.request_change = request_change(old[:_MOST_TRIALS], new[:_MOST_TRIALS], read)
    if change:
        change.place = await place_of(change.diff)
        if diagnosis.component == "generation" and change.part in ("tools", "tool results"):
            diagnosis.component = "tool"


async def find_a_shared_cause(result: CaseResult, case: Case, baseline: Release[Any]) -> None:
    """Add the line of the change that would explain why the baseline fails this case too."""
    if not (result.diagnosis and (lines := baseline.changed_lines)):
        return
    pairs = [pair for pair in result.pairs if pair.stage in _COMPARED]
    histories = tracks_of(pairs, case.counted_checks).assertions
    failed = {parts_of(name)[0] for name, each in histories if 2 * each.count("F") >= len(each)}
    for check in (check for check in case.checks if check.key in failed):
        sign = "+" if check.key.startswith(("not_", "forbidden_")) else "-"
        for text in _texts_in(check.shown):
            result.shared_cause = await in_thread(partial(lines.place_only_in, sign, text))
            if result.shared_cause:
                return


def _texts_in(value: object) -> Iterator[str]:
    """Not its numbers, which are mostly pass marks and limits."""
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(each)
    elif isinstance(value, str):
        yield value


def _bodies(trials: list[Trial]) -> set[bytes]:
    return {exchange["body"] for trial in trials for exchange in exchanges_of(trial)}


def _first_failure(trial: Trial, baseline: Trial | None) -> CheckResult | None:
    """A fault that the baseline shares, such as a waived one, is not why the case got worse."""
    checks = baseline.checks if baseline else ()
    old = {(check.check, check.turn): check for check in checks if check.outcome == "failed"}

    def rank(check: CheckResult) -> tuple[bool, int, bool]:
        before = old.get((check.check, check.turn))
        is_old = before is not None and not any(
            passed and not check.assertions.get(name) for name, passed in before.assertions.items()
        )
        return (
            is_old and not check.hard,
            _ORDER.index(check.component or "generation"),
            not check.hard,
        )

    failed = (check for check in trial.checks if check.outcome in ("failed", "undecided"))
    return min(failed, key=rank, default=None)


def _is_comparable(trial: Trial) -> bool:
    return trial.error is None and bool(trial.replies) and not trial.masked


def _earlier_cause(result: CaseResult, case: Case, failed: Trial) -> Component | None:
    """The stage that fed most wrong answers. One trial's odd documents or calls may be chance.

    A check clears retrieval, but sees no tool's result.
    """
    old, new = (list(filter(_is_comparable, result.trials(side))) for side in SIDES)
    good = [_trace(trial) for trial in (*old, *new) if trial.passes(case.counted_checks)]
    bad = [_trace(trial) for trial in new if trial.passes(case.counted_checks) is False]
    passed = {check.check for check in failed.checks if check.outcome == "passed"}
    stages: dict[Component, Callable[[Reply], list[Step] | None]] = {"tool": _tool_calls}
    documents = (check.expected for check in case.checks if check.key == "documents")
    if not ("documents" in passed and any(demand.expected for demand in documents)):
        stages = {"retrieval": _documents, **stages}
    for component, steps_of in stages.items():
        usual = [steps for steps in map(steps_of, good) if steps is not None]
        own = [steps for steps in map(steps_of, bad) if steps is not None]
        if usual and 2 * sum(_is_unusual(steps, usual) for steps in own) > len(own):
            return component
    return None


def _is_unusual(own: list[Step], usual: list[list[Step]]) -> bool:
    """Whether these steps differ from those of the trials that passed.

    Their order does not count, and neither does whatever varies among those trials.
    """
    for part in (slice(1), slice(None, None, 2)):  # what was done; that, and what came back
        mine, *others = (Counter(step[part] for step in steps) for steps in (own, *usual))
        always = set(others[0]).intersection(*others)
        if always - mine.keys() or (mine not in others and others.count(others[0]) == len(others)):
            return True
    return False


def _trace(trial: Trial) -> Reply:
    joined = "\n".join(reply.output for reply in trial.replies)
    return whole_conversation(trial.replies).model_copy(update={"output": joined})


def _documents(reply: Reply) -> list[Step] | None:
    if reply.evidence is None:
        return None
    return [(e.id or e.text, clip(e.id or quoted(e.text), 80), e.text) for e in reply.evidence]


def _citations(reply: Reply) -> list[Step] | None:
    if reply.evidence is None:
        return None
    return [(name, name, None) for name in citations_of(reply, reply.output)]


def _tool_calls(reply: Reply) -> list[Step] | None:
    if reply.tool_calls is None:
        return None
    return [
        (
            (call.name, identity(call.arguments), bool(call.error)),
            call_text(call) + (", which failed" if call.error else ""),
            identity(call.result),
        )
        for call in reply.tool_calls
    ]


def _differences(old: Reply, new: Reply) -> Iterator[tuple[Component, str]]:
    if found := _first_change("document", "text", _documents(old), _documents(new)):
        yield "retrieval", found
    if found := _first_change("citation", "", _citations(old), _citations(new)):
        yield "citation", found
    if found := _first_change("tool call", "result", _tool_calls(old), _tool_calls(new)):
        yield "tool", found
    fields = old.structured_output, new.structured_output
    if None not in fields and (found := mismatch(*fields, "$")):
        yield "generation", f"in the structured output, {found}"
    elif old.output != new.output:
        both = enumerate(zip_longest(old.output, new.output))
        same = old.output[: next(index for index, (was, now) in both if was != now)]
        # From the start of the word, so that no secret is shown in part; or from the character,
        # in a script that has no spaces.
        start = len(same.rstrip(_WORD_CHARACTERS))
        was, now = (quoted(clip(text[start:], 80)) for text in (old.output, new.output))
        yield "generation", f"the text from character {start + 1} was {was}, now {now}"


def _first_change(
    noun: str, outcome: str, old: list[Step] | None, new: list[Step] | None
) -> str | None:
    if old is None or new is None:
        return None
    both = list(enumerate(zip_longest(old, new, fillvalue=(None, "absent", None)), 1))
    for position, (was, now) in both:
        if was[0] != now[0]:
            return f"{noun} {position} was {was[1]}, now {now[1]}"
    for position, (was, now) in both:
        if was[2] != now[2]:
            return f"{noun} {position}, {now[1]}, has another {outcome}"
    return None
