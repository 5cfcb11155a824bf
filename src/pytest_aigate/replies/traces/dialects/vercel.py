"""The Vercel AI SDK up to version 6. Version 7 follows the GenAI conventions."""

from functools import partial

from pytest_aigate.guest.span import Span
from pytest_aigate.records.stored_json import decoded
from pytest_aigate.replies.traces.dialects import messages
from pytest_aigate.replies.traces.dialects.attributes import Attributes, words
from pytest_aigate.replies.traces.step import Step
from pytest_aigate.replies.transcript import Message
from pytest_aigate.replies.values import as_object

_CONTENT_SETTING = "leave recordInputs and recordOutputs on in experimental_telemetry"
_USAGE_KEYS: dict[str, tuple[str, ...]] = {
    "input_tokens": ("ai.usage.inputTokens", "ai.usage.promptTokens"),
    "output_tokens": ("ai.usage.outputTokens", "ai.usage.completionTokens"),
    "cached_tokens": ("ai.usage.inputTokenDetails.cacheReadTokens", "ai.usage.cachedInputTokens"),
    "cache_write_tokens": ("ai.usage.inputTokenDetails.cacheWriteTokens",),
    "total": ("ai.usage.totalTokens",),
}


def read(span: Span, attributes: Attributes) -> Step | None:
    operation = attributes.label("ai.operationId") or span.name
    if not operation.startswith("ai.") or not any(key[:3] == "ai." for key in attributes):
        return None
    step = Step(span, "other", _CONTENT_SETTING)
    if operation == "ai.toolCall":
        step.role, step.tool = "tool", attributes.tool_name("ai.toolCall.name")
        step.call_id = attributes.label("ai.toolCall.id")
        step.given = attributes.arguments("ai.toolCall.args", "ai.toolCall.input")
        step.returned = attributes.json("ai.toolCall.result", "ai.toolCall.output")
    elif operation.startswith("ai.embed"):
        step.role = "embedding"
    elif operation.startswith(("ai.generate", "ai.stream")):
        step.role = "model" if operation.endswith((".doGenerate", ".doStream")) else "agent"
        step.model = attributes.label("ai.response.model", "ai.model.id")
        step.response_id = attributes.label("ai.response.id")
        step.usage = attributes.usage(_USAGE_KEYS, attributes.label("ai.model.provider"))
        step.finish_reasons = words(attributes.get("ai.response.finishReason"))
        step.prompt, step.answer = partial(_prompt, attributes), _answer(attributes)
    return step


def _prompt(attributes: Attributes) -> list[Message] | None:
    asked = as_object(attributes.json("ai.prompt"))
    if isinstance(text := asked.get("prompt"), str):
        return [Message("user", text)]
    return messages.from_json(text or asked.get("messages") or attributes.get("ai.prompt.messages"))


def _answer(attributes: Attributes) -> list[Message] | None:
    text = attributes.first("ai.response.text", "ai.response.object")
    if text is None and "ai.response.toolCalls" not in attributes:
        return None
    calls = decoded(attributes.get("ai.response.toolCalls"))
    return [messages.read_message({"content": str(text or ""), "tool_calls": calls})]
