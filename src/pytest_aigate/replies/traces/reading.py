"""Adds what a trace shows to the reply of its call, and says what it could not show."""

from collections.abc import Iterator, Sequence
from typing import Any

from pytest_aigate.config.settings import Settings, trace_settings
from pytest_aigate.records.reply import Evidence, Reply, TimelineSpan, Traced, Usage
from pytest_aigate.records.spending import LIBRARY_CURRENCY
from pytest_aigate.replies.traces import gaps
from pytest_aigate.replies.traces import model_calls as models
from pytest_aigate.replies.traces.model_calls import ModelCall, model_calls
from pytest_aigate.replies.traces.step import ACTIONS, Step
from pytest_aigate.replies.traces.tool_calls import ToolCalls
from pytest_aigate.replies.traces.tree import Tree
from pytest_aigate.replies.values import Json
from pytest_aigate.util.text import clip

_MOST_ON_THE_TIMELINE = 40
_SLOWEST_ON_THE_TIMELINE = 12


def add_trace(
    reply: Reply,
    tree: Tree,
    incomplete: str | None,
    settings: Settings | None,
    *,
    may_lose_spans: bool = False,
) -> Traced:
    """`incomplete` is why spans are known or feared to be lacking.

    `may_lose_spans` says that they came through an exporter, which drops some without a sign.

    Tool calls and evidence become the union of the reply's and the spans'. Where that may not be
    all of them they become None, as for any release that does not report them.
    """
    table = trace_settings(settings)
    # A cost in a span is in dollars.
    trusts_costs = not settings or settings.tables.budget.currency == LIBRARY_CURRENCY
    calls = model_calls(tree)
    usage = models.total_usage(tree, calls)
    if not incomplete and models.lacks_a_model_span(tree, calls, usage):
        incomplete = gaps.MODEL_SPAN_LOST
    tools = ToolCalls(tree, calls, reply.tool_calls or (), table.never_run)
    documents = Documents(tree, reply.evidence)
    hides_evidence = incomplete or documents.gap()
    found: dict[Any, str | None] = {
        "trace": incomplete,
        "answer": gaps.UNFINISHED_ANSWER if models.is_a_fragment(reply.output, calls) else None,
        "tool_calls": incomplete or tools.gap(),
        "evidence": hides_evidence or (None if documents.are_reported else gaps.NO_RETRIEVAL_SPAN),
        **dict(tools.content_gaps()),
        **dict(documents.content_gaps()),
    }
    if may_lose_spans and not table.assume_complete and not _shows_itself_whole(tree, calls):
        lists_every_call = reply.tool_calls is not None and not reply.gap_in("every_call")
        found["every_call"] = None if lists_every_call else gaps.NOT_SHOWN_WHOLE
        found["every_document"] = gaps.NOT_SHOWN_WHOLE if reply.evidence is None else None
    if reply.usage is None or reply.usage.tokens is None:
        found["usage"] = incomplete or _usage_gap(tree, usage, has_model_spans=bool(calls))
        if usage and not found["usage"]:
            own = reply.usage.model_dump(exclude_none=True) if reply.usage else {}
            reply.usage = Usage.model_validate((usage if trusts_costs else _uncosted(usage)) | own)
    if model := next((call.model for call in reversed(calls) if call.model), None):
        reply.manifest = {"resolved_model": model} | (reply.manifest or {})
    traced = Traced(
        gaps={subject: why for subject, why in found.items() if why},
        may_hide_evidence=bool(hides_evidence),
        spans=len(tree.steps),
        timeline=_timeline(tree),
    )
    if found["tool_calls"]:
        reply.tool_calls, traced.seen_tool_calls = None, tools.seen
    else:
        reply.tool_calls = tools.calls
    if found["evidence"]:
        reply.evidence, traced.seen_evidence = None, documents.evidence
    else:
        reply.evidence = documents.evidence
    reply.traced = traced
    return traced


def _shows_itself_whole(tree: Tree, calls: list[ModelCall]) -> bool:
    """An agent's total shows a lost model call, but only a message shows which tools it named."""
    return tree.would_show_a_loss() and all(
        call.has_failed or any(step.answer or step.prompt() for step in call.steps)
        for call in calls
    )


def _usage_gap(tree: Tree, usage: Json | None, *, has_model_spans: bool) -> str | None:
    if tree.has_dropped_attributes(*(() if usage else ("model",))):
        return gaps.DROPPED_ATTRIBUTES
    return None if usage else gaps.TOKENS_LACKING if has_model_spans else gaps.NO_MODEL_SPAN


def _uncosted(usage: Json) -> Json:
    parts = usage.get("by_request")
    return usage | {"cost": None, "by_request": parts and list(map(_uncosted, parts))}


def _timeline(tree: Tree) -> list[TimelineSpan]:
    """In a large trace, the slowest steps and one of each tool; then those that failed, those that
    checks depend on and the services that they ran in, as far as there is room.
    """
    by_time = sorted(tree.steps, key=lambda step: step.span.start_ns - step.span.end_ns)
    actions = [step for step in tree.steps if step.role in (*ACTIONS, "agent")]
    firsts = {(step.role, step.tool): step for step in reversed(actions)}
    shown = {*by_time[:_SLOWEST_ON_THE_TIMELINE], *firsts.values()}
    failed = [step for step in tree.steps if step.error is not None]
    services = [step for step in tree.steps if step.span.kind == "server" and step.children]
    others = [step for step in dict.fromkeys(failed + services + actions) if step not in shown]
    shown.update(others[: max(_MOST_ON_THE_TIMELINE - len(shown), 0)])
    began = min((step.span.start_ns for step in tree.steps), default=0)
    levels: dict[object, int] = {None: 0}
    rows: list[TimelineSpan] = []
    for step in tree.steps:
        span, level = step.span, levels[step.parent]
        levels[step] = level + (step in shown)
        if step in shown:
            name = span.name if (step.tool or "") in span.name else f"{span.name} {step.tool}"
            row = TimelineSpan(
                name=clip(name, 100),
                role="other" if step.role == "unknown" else step.role,
                level=level,
                start_ms=round((span.start_ns - began) / 1e6, 1),
                duration_ms=round(max(span.end_ns - span.start_ns, 0) / 1e6, 1),
                failed=step.error is not None,
            )
            rows.append(row)
    return rows


class Documents:
    """Finds the documents that were retrieved."""

    def __init__(self, tree: Tree, in_reply: Sequence[Evidence] | None) -> None:
        self._tree, self._is_in_reply = tree, in_reply is not None
        self._steps = _final_retrievals(tree)
        # A reranker's order is the one that the model saw, so its documents come first.
        ranked = sorted(self._steps, key=lambda step: step.role != "reranker")
        found = [Evidence.model_validate(d) for step in ranked for d in step.documents or ()]
        self.evidence = _union(in_reply or (), found)

    def gap(self) -> str | None:
        """Why more documents may have been retrieved than `evidence` holds."""
        if self._tree.has_dropped_attributes("retrieval", "reranker"):
            return gaps.DROPPED_ATTRIBUTES
        if self._is_in_reply:
            return None
        for step in self._steps:
            if step.documents is None and step.role == "retrieval" and not step.error:
                return gaps.DOCUMENTS_HIDDEN.format(step.content_setting)
        return None

    @property
    def are_reported(self) -> bool:
        """Without any retrieval span, the retriever may as well not be instrumented."""
        return self._is_in_reply or any(s.documents is not None or s.error for s in self._steps)

    def content_gaps(self) -> Iterator[tuple[str, str]]:
        if self._steps and any(each.text is None for each in self.evidence):
            yield "texts", gaps.TEXTS_HIDDEN.format(self._steps[0].content_setting)


def _final_retrievals(tree: Tree) -> list[Step]:
    """A retriever that wraps others gives what the application got, as after a filter."""
    above = tree.nearest_above("retrieval")
    is_replaced: dict[Step, bool] = {}
    for step in tree.steps:
        if step.role in ("retrieval", "reranker"):
            outer = above[step]
            is_replaced[step] = bool(outer and (outer.documents is not None or is_replaced[outer]))
    return [step for step in tree.with_role("retrieval", "reranker") if not is_replaced[step]]


def _union(in_reply: Sequence[Evidence], in_spans: list[Evidence]) -> list[Evidence]:
    """The reply's stay as they are. A span's is left out if it adds no id and no text."""
    kept: list[Evidence] = []
    known: set[tuple[str | None, str | None]] = set()
    for each in (*in_reply, *in_spans):
        if len(kept) < len(in_reply) or (each.id, each.text) not in known:
            kept.append(each)
        halves = {(each.id, None), (None, each.text)} - {(None, None)}
        known |= {(each.id, each.text), *halves}
    return kept
