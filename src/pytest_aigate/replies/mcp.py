"""Reads the result of an MCP tool, from a client or in its JSON-RPC response."""

from typing import Any

from pytest_aigate.replies.transcript import Message, Transcript
from pytest_aigate.replies.values import Json, as_object, either_case, kind_of, objects

_BLOCKS = ("text", "image", "audio", "resource", "resource_link")
_KEYS = {"content", "isError", "structuredContent", "_meta", "resultType"}
_FLAGS = {"isError", "is_error", "structuredContent", "structured_content"}


def read(value: Json) -> Transcript | None:
    if value.get("jsonrpc") == "2.0" and "result" in value:
        value = as_object(value["result"])
    blocks = value.get("content")
    if not isinstance(blocks, list) or not all(kind_of(each) in _BLOCKS for each in blocks):
        return None
    if not (value.keys() & _FLAGS or (blocks and value.keys() <= _KEYS)):
        return None
    text = "\n".join(each["text"] for each in blocks if each["type"] == "text")
    resources = [as_object(each.get("resource") or each) for each in blocks]
    documents = [{"id": r["uri"], "text": r.get("text")} for r in resources if r.get("uri")]
    fields = {}
    if (structured := either_case(value, "structured_content")) is not None:
        fields = {"structured_output": structured, "output": text or structured}
    failure = either_case(value, "is_error") and f"the tool failed: {text}"
    message = Message(text=text, evidence=documents or None)
    return Transcript([message], fields, shows_every_call=False, failure=failure)


def read_stream(events: list[Any]) -> Transcript | None:
    answers = [each for each in objects(events) if each.get("jsonrpc") and "result" in each]
    return read(answers[-1]) if answers else None
