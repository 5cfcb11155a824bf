"""OpenTelemetry's own GenAI conventions, current and older, with what their users add to them.

OpenLLMetry and Spring AI follow them for models, and have attributes of their own for the rest.
"""

import re
from functools import partial
from typing import Any

from pytest_aigate.guest.span import Span
from pytest_aigate.records.stored_json import decoded
from pytest_aigate.replies.traces.dialects import messages
from pytest_aigate.replies.traces.dialects.attributes import Attributes, documents, words
from pytest_aigate.replies.traces.step import Role, Step
from pytest_aigate.replies.transcript import Message
from pytest_aigate.replies.values import as_object, objects

_CONTENT_SETTING = (
    "set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY (true in older libraries) "
    "and OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental"
)
_ROLES: dict[str, Role] = {
    "chat": "model",
    "generate_content": "model",
    "text_completion": "model",
    "execute_tool": "tool",
    "retrieval": "retrieval",
    "embeddings": "embedding",
    "embedding": "embedding",
    "invoke_agent": "agent",
    "invoke_workflow": "agent",
}
_USAGE = {
    "input_tokens": ("input_tokens", "prompt_tokens"),
    "output_tokens": ("output_tokens", "completion_tokens"),
    "cached_tokens": ("cache_read.input_tokens", "cache_read_input_tokens"),
    "cache_write_tokens": (
        "cache_creation.input_tokens",
        "cache_write.input_tokens",
        "cache_creation_input_tokens",
    ),
    "total": ("total_tokens",),
}
_USAGE_KEYS = {
    amount: tuple(
        f"gen_ai.{group}.{name}" for group in ("usage", "aggregated_usage") for name in names
    )
    for amount, names in _USAGE.items()
} | {"cost": ("operation.cost", "gen_ai.usage.cost")}
_ADK = "gcp.vertex.agent"
_ALWAYS_SAYS_STOP = re.compile(r"(?i)gemini|google|vertex|gcp|ollama")
"""These give the finish reason `stop` even when they ask for a tool."""


def read(span: Span, attributes: Attributes, role: Role | None = None) -> Step | None:
    """Another dialect gives the `role` of a span that it knows better."""
    role = role or _role_of(attributes)
    if role is None:
        return None
    step = Step(span, role, _CONTENT_SETTING)
    if role in ("model", "agent"):
        _read_model(step, attributes)
    elif role == "tool":
        _read_tool(step, attributes)
    elif role == "retrieval":
        step.documents = documents(attributes.json("gen_ai.retrieval.documents"))
    return step


def _role_of(attributes: Attributes) -> Role | None:
    operation = attributes.label("gen_ai.operation.name")
    if operation in _ROLES:
        return _ROLES[operation]
    if "gen_ai.tool.name" in attributes:
        return "tool" if operation in (None, "tool", "tool_call") else "other"
    # Before the conventions named operations, and in libraries that make up their own names.
    if "gen_ai.request.model" in attributes and operation != "create_agent":
        return "model"
    return "other" if operation else None


def trusted_finish_reasons(reasons: list[str], *names: str | None) -> list[str]:
    """`names` are those of the model and its provider."""
    is_vague = any(_ALWAYS_SAYS_STOP.search(name) for name in names if name)
    return [each for each in reasons if each != "stop"] if is_vague else reasons


def _read_model(step: Step, attributes: Attributes) -> None:
    for name, content in step.span.events:
        if name.startswith(("gen_ai.client.", "gen_ai.content.")):
            attributes = Attributes(content | attributes)
    provider = attributes.label("gen_ai.provider.name", "gen_ai.system")
    step.model = attributes.label("gen_ai.response.model", "gen_ai.request.model")
    step.response_id = attributes.label("gen_ai.response.id")
    step.usage = attributes.usage(_USAGE_KEYS, provider)
    step.prompt = partial(_prompt, step.span, attributes)
    step.answer, reasons = _answer(step.span, attributes)
    reasons += words(attributes.get("gen_ai.response.finish_reasons"))
    step.finish_reasons = trusted_finish_reasons(reasons, provider, step.model)


def _prompt(span: Span, attributes: Attributes) -> list[Message] | None:
    request = as_object(attributes.json(f"{_ADK}.llm_request"))
    logged = [
        content | {"role": found[1]}
        for name, content in span.events
        if (found := re.fullmatch(r"gen_ai\.(\w+)\.message", name)) and "content" in content
    ]
    listed = attributes.first("gen_ai.input.messages", "gen_ai.prompt")
    return messages.from_json(listed or request.get("contents") or logged) or (
        messages.from_flattened(attributes, "gen_ai.prompt")
    )


def _answer(span: Span, attributes: Attributes) -> tuple[list[Message] | None, list[str]]:
    """With the finish reasons that stand beside the messages."""
    if listed := attributes.json("gen_ai.output.messages", "gen_ai.completion"):
        choices = objects(listed)
        # A library that records no content may still list the messages, with no parts.
        has_content = any(Attributes(c).first("parts", "content", "tool_calls") for c in choices)
        answer = messages.from_json(listed) if has_content else None
    elif choices := [content for name, content in span.events if name == "gen_ai.choice"]:
        answer = messages.from_json([decoded(each.get("message")) for each in choices])
    elif choices := [*attributes.numbered("gen_ai.completion")]:
        answer = messages.from_flattened(attributes, "gen_ai.completion")
    else:
        response = as_object(attributes.json(f"{_ADK}.llm_response"))
        answer = messages.from_json([response.get("content")])
    return answer, words([each.get("finish_reason") or "" for each in choices])


def _read_tool(step: Step, attributes: Attributes) -> None:
    in_the_name = Attributes(name=step.span.name.partition("execute_tool ")[2])
    step.tool = attributes.tool_name("gen_ai.tool.name") or in_the_name.tool_name("name")
    step.call_id = attributes.label("gen_ai.tool.call.id")
    step.given = attributes.arguments("gen_ai.tool.call.arguments", "tool_arguments")
    step.returned = attributes.json("gen_ai.tool.call.result", "tool_response")
    # Google's ADK writes {} for both when it records no content.
    if (response := attributes.first(f"{_ADK}.tool_response")) not in (None, "{}"):
        step.given = attributes.arguments(f"{_ADK}.tool_call_args")
        step.returned = decoded(response)
    if step.tool == "(merged tools)":  # the ADK's summary of parallel calls
        step.role = "other"


_OPENLLMETRY_CONTENT_SETTING = "set TRACELOOP_TRACE_CONTENT=true"
_OPENLLMETRY_MARKS = (
    "traceloop.span.kind",
    "traceloop.workflow.name",
    "llm.request.type",
    "gen_ai.is_streaming",
)
_OPENLLMETRY_ROLES: dict[str | None, Role] = {
    "tool": "tool",
    "agent": "agent",
    "workflow": "agent",
    "task": "other",
    "chat": "model",
    "completion": "model",
    "embedding": "embedding",
    "rerank": "other",
}


def read_openllmetry(span: Span, attributes: Attributes) -> Step | None:
    """OpenLLMetry, by Traceloop. Its model spans follow the conventions, old or new."""
    if attributes.keys().isdisjoint(_OPENLLMETRY_MARKS):
        return None
    role = _OPENLLMETRY_ROLES.get(attributes.label("traceloop.span.kind", "llm.request.type"))
    if attributes.get("gen_ai.operation.name") == "vector_db_retrieve":
        role = "retrieval"
    if step := read(span, attributes, role):
        step.content_setting = _OPENLLMETRY_CONTENT_SETTING
    if step is None or step.role == "model":
        return step
    returned = attributes.json("traceloop.entity.output")
    if step.role == "retrieval":
        if "documents" in as_object(returned):
            step.documents = documents(returned["documents"])
        return step
    if attributes.first("traceloop.entity.input") is not None:
        given = attributes.arguments("traceloop.entity.input")
        step.given = _unwrapped(given, "inputs", "input_str")
    if returned is not None:
        step.returned = _unwrapped(returned, "output", "outputs")
    if step.role == "tool":
        step.tool = step.tool or attributes.tool_name("traceloop.entity.name")
        messages.unwrap_langchain_result(step)
    return step


def _unwrapped(value: Any, *keys: str) -> Any:
    """Its decorators record `args` and `kwargs`, and its LangChain handler adds a run's details."""
    fields = as_object(value)
    if fields.keys() == {"args", "kwargs"}:
        positional = fields["args"]
        if not positional or not isinstance(positional, list):
            return fields["kwargs"]
        # The names of positional arguments are lost, but the model's request may have them.
        is_one_text = len(positional) == 1 and not fields["kwargs"] and "output" not in keys
        return positional[0] if is_one_text else None
    return Attributes(fields).first(*keys) if "kwargs" in fields else value


_SPRING_CONTENT_SETTING = "set spring.ai.tools.observations.include-content=true"
_NO_DOCUMENTS = "Spring AI only logs them, so return them as `evidence` with the reply"


def read_spring(span: Span, attributes: Attributes) -> Step | None:
    """Spring AI. Its model spans follow the older conventions, and hold no messages."""
    kind = attributes.get("spring.ai.kind")
    if "spring.ai.tool.definition.name" in attributes or kind == "tool_call":
        return Step(
            span,
            "tool",
            _SPRING_CONTENT_SETTING,
            tool=attributes.tool_name("spring.ai.tool.definition.name"),
            call_id=attributes.label("spring.ai.tool.call.id"),
            given=attributes.arguments("spring.ai.tool.call.arguments"),
            returned=attributes.json("spring.ai.tool.call.result"),
            # Version 1, which says `framework` here, runs the tools inside its model client.
            adds_up_usage=attributes.get("gen_ai.operation.name") == "framework",
        )
    if kind == "vector_store" and attributes.get("db.operation.name") == "query":
        return Step(span, "retrieval", _NO_DOCUMENTS)
    return Step(span, "other") if kind else None
