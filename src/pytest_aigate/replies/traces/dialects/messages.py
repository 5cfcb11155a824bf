"""Reads the messages in a span, in the shapes that the dialects share."""

from typing import Any

from pytest_aigate.records.stored_json import decoded
from pytest_aigate.replies.content import read_call, read_part
from pytest_aigate.replies.traces.dialects.attributes import REDACTED, Attributes
from pytest_aigate.replies.traces.step import Step
from pytest_aigate.replies.transcript import Message, tool_result
from pytest_aigate.replies.values import Json, as_object, kind_of, objects
from pytest_aigate.util.text import as_text

_CONTENT_KEYS = ("text", "content", "response", "result", "output")
_ROLES = {"human": "user", "ai": "assistant", "model": "assistant"}


def from_json(value: Any) -> list[Message] | None:
    """A list of messages with `parts` or `content`. None if it is redacted or cut short."""
    listed = decoded(value)
    if not isinstance(listed, list) or not listed or len(objects(listed)) < len(listed):
        return None
    return list(map(read_message, listed))


def read_message(given: Json) -> Message:
    """A mask in the place of a part, or of a tool's name, counts as a call without a name."""
    role = kind_of(given, "role") or "assistant"
    message = Message(_ROLES.get(role, role))
    content = Attributes(given).first("parts", "content")
    for part in content if isinstance(content, list) else [content]:
        is_masked = REDACTED.match(part if isinstance(part, str) else kind_of(part))
        if is_masked:
            message.has_unread_calls = True
        elif isinstance(part, dict):
            unmasked = {key: Attributes(part).first(key) for key in _CONTENT_KEYS if key in part}
            message.text += as_text(read_part(part | unmasked, message))
        elif isinstance(part, str):
            message.text += part
    for listed in filter(None, (given.get("tool_calls"), given.get("function_call"))):
        for call in listed if isinstance(listed, list) else [listed]:
            read_call(as_object(call), message)
    named = [call for call in map(Attributes, message.calls) if call.tool_name("name")]
    message.has_unread_calls |= len(named) < len(message.calls)
    message.calls = [
        call | {"id": call.label("id"), "arguments": call.arguments("arguments")} for call in named
    ]
    if message.role == "user" and message.results and not message.text:
        message.role = "tool"
    return message


def from_flattened(attributes: Attributes, prefix: str) -> list[Message] | None:
    """Messages such as `PREFIX.0.content`. None if there is no more of them than their roles."""
    items = attributes.numbered(prefix, "message.")
    if not any(key.startswith(("content", "tool_calls", "function")) for i in items for key in i):
        return None
    messages = []
    for fields in items:
        texts = [each.first("message_content.text") for each in fields.numbered("contents")]
        content = fields.first("content") or "".join(map(str, filter(None, texts)))
        legacy = {key[14:]: each for key, each in fields.items() if key[:13] == "function_call"}
        calls = fields.numbered("tool_calls", "tool_call.", "function.")
        said = {"role": fields.get("role"), "content": as_text(content), "tool_calls": calls}
        messages.append(read_message(said | {"function_call": legacy}))
    return messages


def unwrap_langchain_result(tool: Step) -> None:
    """Take a tool's result, error and call id out of the message that LangChain may put them in."""
    outer = as_object(tool.returned)
    inner = Attributes(as_object(outer.get("kwargs") or outer.get("data")) or outer)
    if inner.get("type") == "tool" and "content" in inner:
        outcome = tool_result(inner["content"], inner.get("status") == "error")
        tool.returned, tool.tool_error = outcome.get("result"), outcome.get("error")
        tool.call_id = tool.call_id or inner.label("tool_call_id")
