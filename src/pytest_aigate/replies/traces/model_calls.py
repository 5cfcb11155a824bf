"""Finds the calls that were made to models. Several spans often report the same one."""

from dataclasses import dataclass, field
from typing import Literal

from pytest_aigate.guest.span import Span
from pytest_aigate.replies import usage as tokens
from pytest_aigate.replies.endings import ending_of
from pytest_aigate.replies.traces.step import Step
from pytest_aigate.replies.traces.tree import Tree
from pytest_aigate.replies.values import Json
from pytest_aigate.util.text import quoted

Requests = Literal["listed", "unnamed", "unknown"]
"""What is known of the tools that a model asked for. A list of them may be empty."""

_ENDS_WITHOUT_TOOLS = frozenset({"finished", "token_limit", "blocked"})
_NEIGHBOURS = 8
"""How many earlier calls are compared with each, to find one that another library reported."""


@dataclass(slots=True, eq=False)
class ModelCall:
    steps: list[Step]
    """All that report it, the one closest to the model first."""
    usage: Json | None = None
    wrappers: list[Step] = field(default_factory=list)
    """Model spans that hold this call and others."""

    @property
    def span(self) -> Span:
        return self.steps[0].span

    @property
    def model(self) -> str | None:
        return next((step.model for step in self.steps if step.model), None)

    @property
    def has_failed(self) -> bool:
        return self.steps[0].error is not None

    @property
    def asked_for(self) -> list[Json]:
        """The tools that the spans name, each with its `id`, `name` and `arguments`."""
        return max((step.asked_for for step in self.steps), key=len)

    @property
    def requests(self) -> Requests:
        if any(step.asked_for and not step.asks_for_unnamed_tools for step in self.steps):
            return "listed"
        if any(step.asks_for_unnamed_tools for step in self.steps):
            return "unnamed"
        return "listed" if any(map(_asks_for_none, self.steps)) else "unknown"


def _asks_for_none(step: Step) -> bool:
    """Whether a step that names no tool shows that there was none to name."""
    # The Responses API says `completed` even when it asks for a tool.
    reasons = (reason for reason in step.finish_reasons if reason != "completed")
    endings = set(map(ending_of, reasons)) - {"unstated"}
    has_ended = bool(endings) and endings <= _ENDS_WITHOUT_TOOLS
    # Of an answer with neither text nor calls, too much may have been taken out.
    return any(each.text for each in step.answer or ()) or has_ended or bool(step.error)


def model_calls(tree: Tree) -> list[ModelCall]:
    """In the order in which they started."""
    above = tree.nearest_above("model", "tool")
    inside: dict[Step, list[ModelCall]] = {}
    calls = []
    for step in reversed(tree.steps):
        if step.role != "model":
            continue
        within = inside.pop(step, [])
        answered = [call for call in within if not call.has_failed] or within[:1]
        if not within:
            calls.append(ModelCall([step]))
            within = calls[-1:]
        elif len(answered) == 1:
            answered[0].steps.append(step)
        else:
            for call in answered:
                call.wrappers = call.wrappers or [step]
        if (outer := above[step]) and outer.role == "model":
            inside.setdefault(outer, []).extend(within)
    calls.sort(key=lambda call: call.span.start_ns)
    for call in calls:
        call.usage = _usage_of(call.steps)
    calls = _without_repeats(calls)
    _undo_running_totals(tree, calls)
    return calls


def _usage_of(steps: list[Step]) -> Json | None:
    usages = [step.usage for step in steps if step.usage]
    if not usages:
        return None
    cost = next((each["cost"] for each in usages if each["cost"] is not None), None)
    return usages[0] | {"cost": cost}


def _without_repeats(calls: list[ModelCall]) -> list[ModelCall]:
    """Two libraries may each report a call, with neither span inside the other."""
    kept: list[ModelCall] = []
    for call in calls:
        if same := next((each for each in kept[-_NEIGHBOURS:] if _is_same(each, call)), None):
            same.steps += call.steps
            same.usage = _usage_of(same.steps)
        else:
            kept.append(call)
    return kept


def _is_same(one: ModelCall, other: ModelCall) -> bool:
    is_another_library = other.span.library not in {step.span.library for step in one.steps}
    if is_another_library and _have_the_same_answer(one, other):
        return True
    if not one.usage or not other.usage or _counts(one.usage) != _counts(other.usage):
        return False
    ids, other_ids = ({step.response_id for step in c.steps} - {None} for c in (one, other))
    if ids and other_ids:
        # A stand-in for a model may give every response the same id and the same counts.
        agrees = "unknown" in (one.requests, other.requests) or (
            (one.requests, one.asked_for) == (other.requests, other.asked_for)
        )
        return bool(ids & other_ids) and (agrees or one.span.overlaps(other.span))
    return is_another_library and one.span.overlaps(other.span)


def _have_the_same_answer(one: ModelCall, other: ModelCall) -> bool:
    """One library may lack the counts, as for a stream, or write its span after the call."""
    if one.usage and other.usage and _counts(one.usage)[1] != _counts(other.usage)[1]:
        return False
    ids, other_ids = ({each["id"] for each in call.asked_for} - {None} for call in (one, other))
    if ids and other_ids:
        return ids == other_ids
    said, other_said = (
        [quoted([each["name"], each["arguments"]]) for each in call.asked_for]
        or [message.text for message in call.steps[0].answer or () if message.text]
        for call in (one, other)
    )
    return bool(said) and said == other_said and one.span.overlaps(other.span)


def _counts(usage: Json) -> tuple[int, int]:
    return usage.get("input_tokens", 0), usage.get("output_tokens", 0)


def _undo_running_totals(tree: Tree, calls: list[ModelCall]) -> None:
    if not any(step.adds_up_usage for step in tree.steps):
        return
    total_so_far: dict[Step | None, Json | None] = {}
    for call in calls:
        parent, reported = call.steps[-1].parent, call.usage
        before = total_so_far.pop(parent, None)
        if before and reported and min(_difference(reported, before)) > 0:
            call.usage = {"provider": reported["provider"], "cost": None}
            call.usage |= tokens.remainder(reported, [before]) or {}
        if call.requests == "unnamed":
            total_so_far[parent] = reported


def _difference(one: Json, other: Json) -> list[int]:
    return [a - b for a, b in zip(_counts(one), _counts(other), strict=True)]


def total_usage(tree: Tree, calls: list[ModelCall]) -> Json | None:
    """None unless every call is counted: a part would pass for the whole in a cost rule."""
    if not calls:  # an agent that runs at its provider has one span
        above = tree.nearest_above("agent")
        agents = [step for step in tree.with_role("agent") if step.usage and not above[step]]
        parts = [(step.usage or {}) | {"model": step.model} for step in agents]
    else:
        uncounted = [call for call in calls if not call.usage and not call.has_failed]
        standing_in = {step for call in uncounted for step in call.wrappers if step.usage}
        if any(standing_in.isdisjoint(call.wrappers) for call in uncounted):
            return None
        counted = [call for call in calls if standing_in.isdisjoint(call.wrappers)]
        parts = [call.usage | {"model": call.model} for call in counted if call.usage]
        parts += [step.usage | {"model": step.model} for step in standing_in if step.usage]
    return tokens.total(parts) if len(parts) > 1 else next(iter(parts), None)


def lacks_a_model_span(tree: Tree, calls: list[ModelCall], usage: Json | None) -> bool:
    """An agent's own total is the one thing that shows a lost model span without any content."""
    totals = (step.usage for step in tree.with_role("agent") if step.usage)
    return bool(calls and usage) and any(min(_difference(each, usage or {})) > 0 for each in totals)


def is_a_fragment(output: str, calls: list[ModelCall]) -> bool:
    """Whether the reply passes on what the last model left unfinished.

    An application that saw the call fail, or that answered in other words, has dealt with it.
    """
    last = max(calls, key=lambda call: call.span.end_ns, default=None)
    if last is None or last.has_failed:
        return False
    step = last.steps[0]
    said = "".join(message.text for message in step.answer or ()).strip()
    is_passed_on = step.answer is None or (bool(said) and said in output)
    endings = set(map(ending_of, step.finish_reasons)) - {"unstated"}
    return is_passed_on and endings == {"unfinished"}
