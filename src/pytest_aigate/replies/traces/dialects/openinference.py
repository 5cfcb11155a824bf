"""OpenInference, which Arize Phoenix and its instrumentations write."""

import re
from functools import partial

from pytest_aigate.guest.span import Span
from pytest_aigate.replies.traces.dialects import messages
from pytest_aigate.replies.traces.dialects.attributes import Attributes, documents, words
from pytest_aigate.replies.traces.dialects.genai import trusted_finish_reasons
from pytest_aigate.replies.traces.step import Role, Step
from pytest_aigate.replies.values import Json, as_object

_CONTENT_SETTING = "unset the OPENINFERENCE_HIDE_* variables"
_HANDOFF = "handoff to "
_ROLES: dict[str, Role] = {
    "LLM": "model",
    "TOOL": "tool",
    "RETRIEVER": "retrieval",
    "RERANKER": "reranker",
    "EMBEDDING": "embedding",
    "AGENT": "agent",
}
_USAGE_KEYS: dict[str, tuple[str, ...]] = {
    "input_tokens": ("llm.token_count.prompt",),
    "output_tokens": ("llm.token_count.completion",),
    "cached_tokens": ("llm.token_count.prompt_details.cache_read",),
    "cache_write_tokens": ("llm.token_count.prompt_details.cache_write",),
    "total": ("llm.token_count.total",),
    "cost": ("llm.cost.total",),
}


def read(span: Span, attributes: Attributes) -> Step | None:
    if not (kind := attributes.label("openinference.span.kind")):
        return None
    step = Step(span, _ROLES.get(kind.upper(), "other"), _CONTENT_SETTING)
    if step.role == "model":
        provider = attributes.label("llm.provider", "llm.system")
        step.model = attributes.label("llm.model_name")
        step.usage = attributes.usage(_USAGE_KEYS, provider)
        step.prompt = partial(messages.from_flattened, attributes, "llm.input_messages")
        step.answer = messages.from_flattened(attributes, "llm.output_messages")
        reasons = words(attributes.get("llm.finish_reason"))
        step.finish_reasons = trusted_finish_reasons(reasons, provider, step.model)
    elif step.role == "tool" and span.name.startswith(_HANDOFF) and "tool.name" not in attributes:
        # The Agents SDK's tool for a hand-off has this name, unless the application chose another.
        agent = span.name.removeprefix(_HANDOFF)
        step.tool = "transfer_to_" + re.sub(r"\W", "_", agent, flags=re.ASCII).lower()
        step.returned = {"assistant": agent}
    elif step.role == "tool":
        # A span's own name may be that of the method which runs every tool.
        step.tool = Attributes({"tool.name": span.name} | attributes).tool_name("tool.name")
        step.call_id = attributes.label("tool.id", "tool_call.id")
        step.given = attributes.arguments("input.value")
        step.returned = attributes.json("output.value")
        messages.unwrap_langchain_result(step)
    elif step.role in ("retrieval", "reranker"):
        step.documents = _documents(attributes)
    else:
        step.given = attributes.first("input.value")
        step.returned = attributes.first("output.value")
    return step


def _documents(attributes: Attributes) -> list[Json] | None:
    for prefix in ("retrieval.documents", "reranker.output_documents"):
        if listed := attributes.numbered(prefix, "document."):
            return documents(listed)
    # A flattened list with no items leaves no trace, and neither does one that is hidden.
    returned = attributes.json("output.value")
    return [] if [] in (returned, as_object(returned).get("documents")) else None
