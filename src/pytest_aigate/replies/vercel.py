"""Reads the streams of the Vercel AI SDK: the message stream, and version 4's data stream."""

import json
from collections.abc import Callable
from typing import Any

from pytest_aigate.replies.failures import ENDED_EARLY
from pytest_aigate.replies.transcript import Message, Transcript, tool_result
from pytest_aigate.replies.usage import read_usage
from pytest_aigate.replies.values import Json, as_object, kind_of, objects

_SIGNS = ("text-start", "text-delta", "start-step", "tool-input-available", "tool-output-available")
_EVENTS_BY_CODE: dict[str, Callable[[Any], Json]] = {
    "0": lambda value: {"type": "text-delta", "delta": value},
    "g": lambda value: {"type": "reasoning-delta", "delta": value},
    "3": lambda value: {"type": "error", "errorText": value},
    "9": lambda value: value | {"type": "tool-input-available", "input": value.get("args")},
    "a": lambda value: value | {"type": "tool-output-available", "output": value.get("result")},
    "h": lambda value: value | {"type": "source-url"},
    "f": lambda value: {"type": "start-step"},
    "e": lambda value: value | {"type": "finish-step"},
    "d": lambda value: value | {"type": "finish"},
}


def data_stream_events(lines: list[str]) -> list[Json]:
    """Version 4's lines, as the events of later versions. Raises ValueError."""
    coded = [(line[0], json.loads(line[2:])) for line in lines]
    return [_EVENTS_BY_CODE[code](value) for code, value in coded if code in _EVENTS_BY_CODE]


def read_stream(events: list[Any]) -> Transcript | None:
    kinds = [kind_of(each) for each in events]
    if not any(kind in _SIGNS for kind in kinds):
        return None
    steps: list[list[Json]] = [[]]
    for event in objects(events):
        if kind_of(event) == "start-step" and any(kind_of(e) == "start-step" for e in steps[-1]):
            steps.append([])
        steps[-1].append(event)
    transcript = Transcript(list(map(_step, steps)))
    for event in objects(events):
        about = as_object(event.get("messageMetadata"))  # where the SDK's guide puts the usage
        last = transcript.messages[-1]
        last.model = kind_of(about, "model") or last.model
        if kind_of(event) in ("finish", "message-metadata"):
            counts = about.get("totalUsage") or about.get("usage") or event.get("usage")
            transcript.fields |= {"usage": read_usage(counts)} if counts else {}
    progress = [kind for kind in kinds if kind in ("start", "start-step", "finish", "finish-step")]
    if progress[-1:] in (["start"], ["start-step"]):
        transcript.failure = ENDED_EARLY
    return transcript


def _step(events: list[Json]) -> Message:
    message = Message()
    pieces: dict[str, list[str]] = {"text-delta": [], "reasoning-delta": []}
    calls: dict[object, Json] = {}
    for event in events:
        kind, call_id = kind_of(event), event.get("toolCallId")
        if kind in pieces:
            piece = event.get("delta") or event.get("textDelta") or event.get("text")
            pieces[kind].append(piece or "")
        elif kind.startswith("tool-") and "toolName" in event:
            call = calls.setdefault(call_id, {"id": call_id, "name": event["toolName"]})
            call |= {"arguments": event["input"]} if "input" in event else {}
        if kind in ("tool-output-available", "tool-result") and not event.get("preliminary"):
            message.results.append((call_id, tool_result(event.get("output"))))
        elif kind in ("tool-input-error", "tool-output-error", "tool-output-denied", "tool-error"):
            message.results.append((call_id, tool_result(event.get("errorText", "denied"), True)))
        elif kind in ("source-url", "source-document"):
            name = event.get("url") or event.get("filename") or event.get("sourceId")
            message.evidence = [*(message.evidence or ()), {"id": name}]
        message.finish = kind_of(event, "finishReason") or message.finish
    message.text, message.reasoning = map("".join, pieces.values())
    message.calls = list(calls.values())
    return message
