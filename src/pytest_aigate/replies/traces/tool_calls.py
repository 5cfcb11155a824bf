"""Finds the tools that ran, and whether the trace can be trusted to show them all.

A lost span that has no children leaves no hole in the tree. So the tools' spans are checked
against the models': whatever a model asked for, or was told the result of, needs a span.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import chain, pairwise

from pytest_aigate.records.reply import ToolCall
from pytest_aigate.replies.traces import gaps
from pytest_aigate.replies.traces.dialects.attributes import REDACTED
from pytest_aigate.replies.traces.model_calls import ModelCall
from pytest_aigate.replies.traces.step import Step
from pytest_aigate.replies.traces.tree import Tree
from pytest_aigate.replies.transcript import tool_result
from pytest_aigate.replies.values import Json
from pytest_aigate.util.grouping import grouped
from pytest_aigate.util.text import as_text


@dataclass(slots=True, eq=False)
class _Ran:
    step: Step
    call: ToolCall
    is_explained: bool = False
    """A model's request for it has been found."""


class ToolCalls:
    def __init__(
        self, tree: Tree, calls: list[ModelCall], in_reply: Sequence[ToolCall], never_run: list[str]
    ) -> None:
        def never_runs(name: str) -> bool:
            return any(fnmatchcase(name, pattern) for pattern in never_run)

        self._tree, self._model_calls, self._in_reply = tree, calls, in_reply
        self._ran = _tools_that_ran(tree)
        requested = [*self._requests_without_a_span(), *self._results_without_a_span()]
        self._unconfirmed = [each for each in requested if not never_runs(each.name)]
        self.calls = _union([each.call for each in self._ran], in_reply)
        """Those that the spans or the reply show to have run."""
        possible = {step.possible_tool for step in tree.steps} - {each.name for each in self.calls}
        names = sorted(name for name in possible if name is not None and not never_runs(name))
        self._possible = [_as_call({"name": name}) for name in names]

    @property
    def seen(self) -> list[ToolCall]:
        """With those that may have run. A forbidden one among them is a failure."""
        return self.calls + self._unconfirmed + [each for each in self._possible if each.name]

    def gap(self) -> str | None:
        """Why there may have been more calls than `calls`."""
        if self._tree.has_dropped_attributes("model", "tool"):
            return gaps.DROPPED_ATTRIBUTES
        if any(step.tool is None for step in self._tree.with_role("tool")):
            return gaps.NAME_HIDDEN
        if self._possible:
            return gaps.TOOL_SPAN_UNREAD
        if self._unconfirmed or self._has_an_unnamed_request_left():
            return gaps.TOOL_SPAN_LACKING
        if self.calls:
            return None
        for call in self._model_calls:
            if call.requests == "unknown":
                return gaps.REQUESTS_HIDDEN.format(call.steps[0].content_setting)
        return None if self._model_calls else gaps.NO_MODEL_SPAN

    def content_gaps(self) -> Iterator[tuple[str, str]]:
        settings = {each.call.name: each.step.content_setting for each in self._ran}
        of_the_model = [call.steps[0].content_setting for call in self._model_calls[:1]]
        for call in (each for each in self.calls if each.name in settings):
            if call.arguments is None:  # the model's request would show them too
                either = "; or ".join(dict.fromkeys([settings[call.name], *of_the_model]))
                yield "arguments", gaps.ARGUMENTS_HIDDEN.format(either)
            if call.result is None and call.error is None:
                yield "results", gaps.RESULTS_HIDDEN.format(settings[call.name])

    def _requests_without_a_span(self) -> Iterator[ToolCall]:
        """It also gives each tool's span the arguments that only the model's request holds."""
        by_name = grouped((each.call.name, each) for each in self._ran)
        in_reply = [each.name for each in self._in_reply]
        for model_call in self._model_calls:
            results = dict(r for s in model_call.steps for m in s.answer or () for r in m.results)
            for request in model_call.asked_for:
                name, asked = request["name"], _as_call(request)
                if ran := _take(by_name.get(name, []), request):
                    if not isinstance(ran.call.arguments, dict) and asked.arguments is not None:
                        ran.call.arguments = asked.arguments
                elif request["id"] in results:  # the provider ran it, as it does a web search
                    call = _as_call(request | results[request["id"]])
                    self._ran.append(_Ran(model_call.steps[0], call, is_explained=True))
                elif name in in_reply:
                    in_reply.remove(name)
                else:
                    yield asked
        self._ran.sort(key=lambda each: each.step.span.start_ns)

    def _results_without_a_span(self) -> Iterator[ToolCall]:
        """The calls of this turn that a later prompt, or an agent's summary, tells of."""
        known = {each.name for each in (*self._in_reply, *(ran.call for ran in self._ran))}
        known |= {each["name"] for call in self._model_calls for each in call.asked_for}
        by_id = {ran.step.call_id: ran.call for ran in self._ran if ran.step.call_id}
        for step in self._tree.with_role("model", "agent"):
            prompt = step.prompt() or []
            users = [index for index, each in enumerate(prompt) if each.role == "user"]
            for message in (*prompt[max(users, default=-1) + 1 :], *(step.answer or ())):
                for request in (each for each in message.calls if each["name"] not in known):
                    known.add(request["name"])
                    yield _as_call(request)
                for call_id, outcome in message.results:
                    if (call := by_id.get(str(call_id))) and call.result is call.error is None:
                        call.result, call.error = outcome.get("result"), outcome.get("error")

    def _has_an_unnamed_request_left(self) -> bool:
        """Each call that asked for tools needs at least one of them, before its loop goes on."""
        starts = [ran.step.span.start_ns for ran in self._ran if not ran.is_explained]
        only_in_reply = len(self.calls) - len(self._ran)
        following = _next_in_its_loop(self._model_calls)
        for call in reversed(self._model_calls):
            if call.requests == "unnamed":
                index = bisect_left(starts, call.span.start_ns)
                if index < len(starts) and starts[index] <= following.get(call, starts[index]):
                    del starts[index]
                elif (only_in_reply := only_in_reply - 1) < 0:
                    return True
        return False


def _as_call(fields: Json) -> ToolCall:
    """Not validated, since that would take text in the arguments for JSON once more."""
    return ToolCall.model_construct(
        name=fields["name"],
        arguments=fields.get("arguments"),
        result=fields.get("result"),
        error=fields.get("error"),
    )


def _tools_that_ran(tree: Tree) -> list[_Ran]:
    """A client and a server, or two libraries, may each have a span for one call."""
    above = tree.nearest_above("tool")
    by_step: dict[Step | None, _Ran] = {}
    by_id: dict[str | None, _Ran] = {}
    for step in tree.steps:
        if step.role != "tool" or step.tool is None:
            continue
        outcome = {"error": step.error} if step.error else tool_result(step.returned)
        call = _as_call({"name": step.tool, "arguments": step.given} | outcome)
        others = by_step.get(above[step]), by_id.get(step.call_id)
        if ran := next((each for each in others if each and _is_the_same_call(each, step)), None):
            ran.call = _filled(ran.call, call)
        by_step[step] = ran = ran or _Ran(step, call)
        if step.call_id:
            by_id[step.call_id] = ran
    return sorted(dict.fromkeys(by_step.values()), key=lambda each: each.step.span.start_ns)


def _is_the_same_call(ran: _Ran, step: Step) -> bool:
    first = ran.step
    if first.tool != step.tool or not first.span.overlaps(step.span):
        return False
    if first.call_id and step.call_id and first.call_id != step.call_id:
        return False
    # Within one library, a tool that calls itself has run twice.
    is_another_view = (first.span.library, first.span.kind) != (step.span.library, step.span.kind)
    return _may_be_equal(first.given, step.given) and (is_another_view or bool(step.call_id))


def _take(candidates: list[_Ran], request: Json) -> _Ran | None:
    """Removes the span that answers the request best: by its id, by its arguments, or the first."""
    call_id, arguments = request["id"], request["arguments"]
    with_its_id = (ran for ran in candidates if ran.step.call_id == call_id) if call_id else ()
    alike = (ran for ran in candidates if ran.call.arguments in (None, arguments))
    if best := next(chain(with_its_id, alike, candidates), None):
        candidates.remove(best)
        best.is_explained = True
    return best


def _next_in_its_loop(calls: list[ModelCall]) -> dict[ModelCall, int]:
    """When the next call under the same parent started, where those calls take turns."""
    by_parent = grouped((call.steps[-1].parent, call) for call in calls)
    return {
        call: following.span.start_ns
        for group in by_parent.values()
        if not any(one.span.overlaps(other.span) for one, other in pairwise(group))
        for call, following in pairwise(group)
    }


def _union(in_spans: list[ToolCall], in_reply: Sequence[ToolCall]) -> list[ToolCall]:
    """In the order of the spans. A call that both report counts once."""
    calls, unmatched = list(in_spans), list(in_spans)
    position = 0
    for own in in_reply:
        alike = [each for each in unmatched if each.name == own.name]
        alike.sort(key=lambda each: each.arguments != own.arguments)
        same = next((each for each in alike if _may_be_equal(each.arguments, own.arguments)), None)
        if same is None:
            calls.insert(position, own)
        else:
            unmatched = [each for each in unmatched if each is not same]
            position = next(index for index, each in enumerate(calls) if each is same)
            calls[position] = _filled(own, same)
        position += 1
    return calls


def _may_be_equal(one: object, other: object) -> bool:
    """One of two views of the same arguments may lack the defaults, or be redacted."""
    if one is None or other is None or REDACTED.search(as_text([one, other])):
        return True
    if isinstance(one, dict) and isinstance(other, dict):
        return all(one[key] == other[key] for key in one.keys() & other.keys())
    return one == other or type(one) is not type(other)


def _filled(call: ToolCall, other: ToolCall) -> ToolCall:
    known = {key: value for key, value in vars(call).items() if value is not None}
    return _as_call(vars(other) | known)
