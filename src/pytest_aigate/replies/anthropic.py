"""Reads Anthropic's Messages API: a message, and its stream of events."""

from typing import Any

from pytest_aigate.replies.content import read_content
from pytest_aigate.replies.failures import ENDED_EARLY
from pytest_aigate.replies.transcript import Transcript
from pytest_aigate.replies.usage import read_usage
from pytest_aigate.replies.values import Json, as_object, kind_of, objects

_FIELD_OF_DELTA = {"text": "text", "thinking": "thinking", "partial_json": "input"}


def read(value: Json) -> Transcript | None:
    is_counted = "stop_reason" in value or (kind_of(value) == "message" and "usage" in value)
    if not is_counted or value.get("role") != "assistant" or "content" not in value:
        return None
    message = read_content(value["content"])
    message.finish, message.model = value.get("stop_reason"), value.get("model")
    message.usage = read_usage(value.get("usage"))
    return Transcript([message], is_a_response=True)


def read_stream(events: list[Any]) -> Transcript | None:
    if not any(kind_of(each) in ("message_start", "content_block_delta") for each in events):
        return None
    streams: list[list[Json]] = [[]]
    for event in objects(events):  # an agent streams one message after another
        if kind_of(event) == "message_start" and streams[-1]:
            streams.append([])
        if kind_of(event).startswith(("message_", "content_block_")):
            streams[-1].append(event)
    read_ones = [read(_joined(each)) for each in streams]
    messages = [message for each in read_ones if each for message in each.messages]
    is_whole = messages[-1].finish or kind_of(streams[-1][-1]) == "message_stop"
    return Transcript(messages, is_a_response=True, failure=None if is_whole else ENDED_EARLY)


def _joined(events: list[Json]) -> Json:
    message: Json = {"role": "assistant", "stop_reason": None}
    blocks: dict[object, Json] = {}
    pieces: dict[tuple[object, str], list[str]] = {}
    for event in events:
        kind, index = event["type"], event.get("index")
        if kind == "message_start":
            message |= event["message"]
        elif kind == "content_block_start":
            blocks[index] = dict(event["content_block"])
        elif kind == "content_block_delta":
            for key, field in _FIELD_OF_DELTA.items():
                if piece := event["delta"].get(key):
                    blocks.setdefault(index, {"type": "tool_use" if field == "input" else field})
                    pieces.setdefault((index, field), []).append(piece)
        elif kind == "message_delta":
            counts = {key: n for key, n in as_object(event.get("usage")).items() if n is not None}
            message["usage"] = (as_object(message.get("usage")) | counts) or None
            message["stop_reason"] = event["delta"].get("stop_reason")
    for (index, field), texts in pieces.items():
        blocks[index][field] = "".join(texts)
    return message | {"content": list(blocks.values())}
