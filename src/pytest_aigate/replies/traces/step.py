"""What a dialect makes of a span."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from pytest_aigate.guest.span import Span
from pytest_aigate.replies.transcript import Message
from pytest_aigate.replies.values import Json

Role = Literal["model", "tool", "retrieval", "reranker", "embedding", "agent", "other", "unknown"]
"""A span is `other` if its dialect says that it is none of the rest, and `unknown` without one."""

ACTIONS: tuple[Role, ...] = ("model", "tool", "retrieval", "reranker")
"""The roles of the steps that a check could depend on."""


@dataclass(slots=True, eq=False)
class Step:
    """Whatever the span leaves out, or holds only in redacted form, is None."""

    span: Span
    role: Role = "unknown"
    content_setting: str = ""
    """Advice on how to make its library record content."""

    usage: Json | None = None
    """The keys of `Usage`, for a model or an agent."""
    model: str | None = None
    response_id: str | None = None
    finish_reasons: list[str] = field(default_factory=list)
    """Those that can be trusted to tell whether the model asked for tools."""
    prompt: Callable[[], list[Message] | None] = lambda: None
    """The messages that a model or an agent was given. They are long, and not always needed."""
    answer: list[Message] | None = None

    tool: str | None = None
    possible_tool: str | None = None
    """On a span that only seems to be a tool's: the tool's name, or empty if it is hidden."""
    call_id: str | None = None
    given: Any = None
    """A tool's arguments, or the input of an agent or a chain."""
    returned: Any = None
    tool_error: str | None = None
    """For a failure that the tool returned, and its span's status does not show."""
    adds_up_usage: bool = False
    """On a tool: the model call after it reports the usage of the one before it too."""

    documents: list[Json] | None = None

    parent: Step | None = None
    children: list[Step] = field(default_factory=list)
    depth: int = 0

    @property
    def could_change_a_check(self) -> bool:
        return self.role in ACTIONS or self.possible_tool is not None

    @property
    def asked_for(self) -> list[Json]:
        """The tools that a model's answer names."""
        return [call for message in self.answer or () for call in message.calls]

    @property
    def asks_for_unnamed_tools(self) -> bool:
        says_so = any("tool" in each or "function" in each for each in self.finish_reasons)
        has_unread_calls = any(message.has_unread_calls for message in self.answer or ())
        return has_unread_calls or (says_so and not self.asked_for)

    @property
    def error(self) -> str | None:
        span = self.span
        kind = span.attributes.get("error.type")
        if span.error is None and not kind:
            return self.tool_error
        raised = (each.get("exception.message") for _, each in span.events)
        return str(span.error or next(filter(None, raised), None) or kind or "error")
