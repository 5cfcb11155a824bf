"""Says which component made the candidate fail a case, and where its trace first differs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import get_args

from pytest_aigate.evaluators.citation_marks import cited
from pytest_aigate.evaluators.result import Component
from pytest_aigate.golden.case import Case
from pytest_aigate.releases.reply import Reply, ToolCall
from pytest_aigate.running.results import CaseResult, Diagnosis, Pair, Run
from pytest_aigate.running.scoring import whole_conversation
from pytest_aigate.text import clip, quoted

_ORDER: tuple[Component, ...] = get_args(Component)


def telling_pair(result: CaseResult, counted: Sequence[str]) -> Pair | None:
    """The pair that best shows the candidate's failure: a hard one, else one that it lost."""

    def weight(pair: Pair) -> tuple[bool, bool]:
        hard = any(check.hard for check in pair.candidate.checks) if pair.candidate else False
        return hard, bool(pair.baseline and pair.baseline.passes(counted))

    failed = [
        pair for pair in result.pairs if pair.candidate and _failed(pair, pair.candidate, counted)
    ]
    return max(failed, key=weight, default=None)


def _failed(pair: Pair, run: Run, counted: Sequence[str]) -> bool:
    if pair.stage == "dropped":
        return any(check.hard for check in run.checks)
    return run.error is not None or run.passes(counted) is False


def diagnose(result: CaseResult, case: Case) -> Diagnosis | None:
    counted = case.counted_checks
    pair = telling_pair(result, counted)
    run = pair.candidate if pair else None
    if result.missing and not (run and any(check.hard for check in run.checks)):
        judge = result.missing.kind == "evaluator"
        return Diagnosis(
            component="judge" if judge else "operations", problem=result.missing.message
        )
    if pair is None or run is None:
        return None
    if run.error is not None:
        return Diagnosis(component="operations", problem=run.error)

    failed = [check for check in run.checks if check.outcome in ("failed", "undecided")]
    first = min(
        failed, key=lambda check: _ORDER.index(check.component or "generation"), default=None
    )
    component: Component = (first and first.component) or "generation"
    differences: dict[Component, str] = {}
    if pair.baseline and pair.baseline.error is None and not (pair.baseline.masked or run.masked):
        differences = dict(_differences(*map(_trace, (pair.baseline, run))))
    if component == "generation":
        # A wrong answer is put down to an earlier stage that changed, unless its own check passed.
        passed = {check.check for check in run.checks if check.outcome == "passed"}
        cleared = {check.evaluator.component for check in case.checks if check.key in passed}
        if pair.baseline and pair.baseline.passes(counted):
            component = next((each for each in differences if each not in cleared), component)
    return Diagnosis(
        component=component,
        problem=f"{first.check}: {first.message}" if first else "no check applied to the reply",
        difference=differences.get(component) or next(iter(differences.values()), ""),
    )


def _trace(run: Run) -> Reply:
    joined = "\n".join(reply.output for reply in run.replies)
    return whole_conversation(run.replies).model_copy(update={"output": joined})


def _differences(old: Reply, new: Reply) -> Iterator[tuple[Component, str]]:
    if old.evidence is not None and new.evidence is not None:
        documents = (
            [e.id or clip(e.text or "", 40) for e in side] for side in (old.evidence, new.evidence)
        )
        if found := _first_change("document", *documents):
            yield "retrieval", found
        if found := _first_change("citation", cited(old.output), cited(new.output)):
            yield "citation", found
    if old.tool_calls is not None and new.tool_calls is not None:
        calls = (list(map(_call_text, side)) for side in (old.tool_calls, new.tool_calls))
        if found := _first_change("tool call", *calls):
            yield "tool", found
    if old.output != new.output:
        both = zip_longest(old.output, new.output)
        same = next(index for index, (was, now) in enumerate(both) if was != now)
        start = max(old.output.rfind(space, 0, same) for space in " \n") + 1
        was, now = (quoted(clip(text[start:], 80)) for text in (old.output, new.output))
        yield "generation", f"the text from character {start + 1} was {was}, now {now}"


def _call_text(call: ToolCall) -> str:
    arguments = call.arguments
    if isinstance(arguments, dict):
        arguments = dict(sorted(arguments.items()))
    text = f"{call.name}({'' if arguments is None else quoted(arguments)})"
    return f"{text} (failed)" if call.error else text


def _first_change(noun: str, old: list[str], new: list[str]) -> str | None:
    for position, (was, now) in enumerate(zip_longest(old, new, fillvalue="absent"), 1):
        if was != now:
            return f"{noun} {position} was {clip(was, 150)}, now {clip(now, 150)}"
    return None
