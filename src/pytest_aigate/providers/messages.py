"""Writes chat messages as the other APIs take them."""

from collections.abc import Iterator

from pytest_aigate.replies.content import content_text
from pytest_aigate.replies.values import Json, as_object, parse_json
from pytest_aigate.util.text import as_text


def as_response_items(messages: list[Json]) -> list[Json]:
    """Chat messages as the input of OpenAI's Responses API."""
    return [item for message in messages for item in _response_items(message)]


def _response_items(message: Json) -> Iterator[Json]:
    role, content = message["role"], message.get("content")
    if role == "tool":
        call_id = message.get("tool_call_id")
        yield {"type": "function_call_output", "call_id": call_id, "output": content_text(content)}
    elif role == "assistant":
        if text := content_text(content):
            yield {"role": role, "content": text}
        for call in message.get("tool_calls") or ():
            function = as_object(call.get("function"))
            yield {"type": "function_call", "call_id": call.get("id")} | function
    else:
        parts = list(map(_response_part, content)) if isinstance(content, list) else content
        yield {"role": role, "content": parts}


def _response_part(part: Json) -> Json:
    if part.get("type") == "image_url":
        return {"type": "input_image", "image_url": _image_address(part)}
    return part | {"type": "input_text"} if part.get("type") == "text" else part


def _image_address(part: Json) -> str:
    given = part.get("image_url")
    return str(as_object(given).get("url", given))


def as_anthropic_messages(messages: list[Json]) -> list[Json]:
    """Chat messages for Anthropic's Messages API. The system prompt is sent separately."""
    written = []
    for message in messages:
        role, content = message["role"], message.get("content")
        if role == "tool":
            text, call_id = content_text(content), message.get("tool_call_id")
            result = {"type": "tool_result", "tool_use_id": call_id, "content": text}
            failed = {"is_error": True} if text.startswith("Error:") else {}
            role, content = "user", [result | failed]
        elif calls := message.get("tool_calls"):
            said = [{"type": "text", "text": text}] if (text := content_text(content)) else []
            content = [*said, *map(as_tool_use, calls)]
        elif isinstance(content, list):
            content = list(map(_anthropic_part, content))
        if content and role not in ("system", "developer"):
            written.append({"role": role, "content": content})
    return written


def as_tool_use(call: Json) -> Json:
    function = as_object(call.get("function"))
    arguments = as_object(parse_json(as_text(function.get("arguments"))))
    return {
        "type": "tool_use",
        "id": call.get("id"),
        "name": function.get("name"),
        "input": arguments,
    }


def _anthropic_part(part: Json) -> Json:
    if part.get("type") != "image_url":
        return part
    address = _image_address(part)
    media_type, is_inline, data = address.removeprefix("data:").partition(";base64,")
    inline = {"type": "base64", "media_type": media_type, "data": data}
    return {"type": "image", "source": inline if is_inline else {"type": "url", "url": address}}
