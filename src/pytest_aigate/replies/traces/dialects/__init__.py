"""Each library names its attributes in its own way. A dialect reads one such way."""

import re

from pytest_aigate.guest.span import Span
from pytest_aigate.replies.traces.dialects import genai, openinference, vercel
from pytest_aigate.replies.traces.dialects.attributes import Attributes, as_tool_name
from pytest_aigate.replies.traces.step import Step

# The GenAI conventions come last, since most of the others add a few of their attributes.
_DIALECTS = (openinference.read, vercel.read, genai.read_spring, genai.read_openllmetry, genai.read)


def read_step(span: Span) -> Step:
    attributes = Attributes(span.attributes)
    step = next(filter(None, (read(span, attributes) for read in _DIALECTS)), None) or Step(span)
    if step.role in ("other", "unknown") and step.tool is None:
        step.possible_tool = _possible_tool(span, attributes)
    return step


_NAME_KEYS = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name")
_KIND_KEYS = ("langfuse.observation.type", "langsmith.span.kind", "mlflow.spanType")
_KEYS = frozenset({*_NAME_KEYS, *_KIND_KEYS})
_SPAN_NAME = re.compile(r"(?:execute_tool|tool_call) (.+)|(.+)\.tool$|ai\.toolCall$")


def _possible_tool(span: Span, attributes: Attributes) -> str | None:
    """The name of the tool that a span seems to be of, although no dialect reads it as a tool's.

    The name is empty if it is hidden, and None if nothing points to a tool. Such a span comes from
    a library whose dialect is not read, or a redaction rule has taken the attribute that told its
    role. It can fail a check on tools, and can never help one to pass.
    """
    in_the_name = _SPAN_NAME.match(span.name)
    if not in_the_name and _KEYS.isdisjoint(attributes):
        return None
    if name := attributes.tool_name(*_NAME_KEYS):
        return name
    if in_the_name:
        return as_tool_name(in_the_name[1] or in_the_name[2]) or ""
    if any(key in attributes for key in _NAME_KEYS):
        return ""
    is_a_tool = any(str(attributes.get(key)).strip('"').lower() == "tool" for key in _KIND_KEYS)
    return (as_tool_name(span.name) or "") if is_a_tool else None
