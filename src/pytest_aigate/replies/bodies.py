"""Parses what a service or a command sent: JSON, text, or a stream in any known format.

A stream whose pieces are text, or have our own keys, is put together here too.
"""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from pytest_aigate.guest.snapshot import Stream
from pytest_aigate.records.reply import REPLY_KEYS
from pytest_aigate.replies.endings import stops_short
from pytest_aigate.replies.failures import ENDED_EARLY, NoAnswer, error_in_stream
from pytest_aigate.replies.values import Json, UnreadableReply, event_name, objects, parse_json
from pytest_aigate.util.errors import ApplicationError
from pytest_aigate.util.text import as_text, clip, quoted

WEB_PAGE = re.compile(
    r"\s*(?:<\?xml[^>]*>\s*)?(?:<!--.{0,500}?-->\s*)?<(?:!doctype html|html|head|body)\b",
    re.I | re.S,
)
_EVENT_STREAM = re.compile(r"(?:(?:event|id|retry|):.*\n\s*){0,6}data:.*\n\r?\n")
_NO_FIELD_OF_AN_EVENT = re.compile(r"^(?!(?:data|event|id|retry|):|\r?$)", re.M)
_DATA_STREAM = re.compile(r'[03g]:"|[28]:\[|[9bf]:\{')
_OPENS_LIKE_A_STREAM = re.compile(r'(?:data|event|id|retry|\w|):|\{"')
_START_OF_A_LINE = re.compile(r"\w:|\{|(?:\w|da|dat|data|ev|eve|even|event)$")
_JSON_LINES = ("ndjson", "jsonl", "json-seq", "json-lines", "stream+json")
_SAYS_NOTHING = ("ping", "keepalive", "keep-alive", "heartbeat", "done", "end", "close")


def parse_body(text: str, content_type: str = "") -> object:
    """JSON as its value, a stream as a `Stream` of its events' data, and the rest as text."""
    if content_type.startswith("text/event-stream"):
        return _server_sent(text)
    if any(map(content_type.__contains__, _JSON_LINES)):
        return Stream(map(parse_json, filter(str.strip, text.split("\n"))))
    if "json" in content_type and text.strip():
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            raise ApplicationError(f"the reply is not valid JSON: {clip(text, 300)}") from None
    body = parse_json(text)
    if body is text:
        return stream_in(text) or text
    return text if content_type and isinstance(body, str) else body


def stream_in(text: str) -> Stream | None:
    """The events of a stream that came as plain text, with nothing to say that it is one.

    Raises NoAnswer for one that was cut off inside a line.
    """
    if not _OPENS_LIKE_A_STREAM.match(text):
        return None
    if (events := _whole_stream_in(text)) is None:
        whole_lines, line_break, rest = text.rpartition("\n")
        if _START_OF_A_LINE.match(rest) and _whole_stream_in(whole_lines + line_break):
            raise NoAnswer(ENDED_EARLY)
    return events


def _whole_stream_in(text: str) -> Stream | None:
    if _EVENT_STREAM.match(text) and not _NO_FIELD_OF_AN_EVENT.search(text):
        return _server_sent(text)
    if _DATA_STREAM.match(text) or text.startswith('{"'):
        with suppress(ValueError, RecursionError, TypeError, AttributeError):
            return _one_on_each_line(list(filter(str.strip, text.split("\n"))))
    return None


def _one_on_each_line(lines: list[str]) -> Stream | None:
    from pytest_aigate.replies import unknown, vercel

    if not lines[0].startswith("{"):
        return Stream(vercel.data_stream_events(lines))
    # JSON lines may as well be the answer itself.
    events = Stream(map(json.loads, lines)) if len(lines) > 1 else None
    return events if events and unknown.what_it_resembles(events) else None


def _server_sent(text: str) -> Stream:
    import httpx
    from httpx_sse import EventSource

    whole = httpx.Response(200, headers={"content-type": "text/event-stream"}, text=text + "\n\n")
    sent = [(each.event, each.data) for each in EventSource(whole).iter_sse()]
    named = [(name, data) for name, data in sent if data.strip() != "[DONE]"]
    is_done = len(named) < len(sent)
    parsed = [(name, data, parse_json(data)) for name, data in named if data or name == "error"]
    parsed = [each for each in parsed if each[0] not in _SAYS_NOTHING or type(each[2]) is dict]
    # Among pieces of bare text, one that happens to be JSON is text too.
    is_all_json = all(value is not data for _, data, value in parsed)
    events, names_of_text = Stream(), set()
    for name, data, value in parsed:
        if name == "error":
            events.append({"type": "error", "error": value})
        elif isinstance(value, dict) or (is_all_json and isinstance(value, list)):
            events.append(value)
        else:
            events.append(value if is_all_json else data)
            names_of_text.add(name)
    if len(names_of_text) > 1:
        raise UnreadableReply(
            "is a stream with text in events of several names, any of which may be the answer",
            quoted(sorted(names_of_text)),
            "send the other events as JSON objects",
        )
    is_cut = stops_short(events) or (not text.endswith("\n") and _ends_inside_an_object(events))
    if is_cut and not is_done and not error_in_stream(events):
        raise NoAnswer(ENDED_EARLY)
    if is_done and stops_short(events):  # `[DONE]` stands for the finish reason that is lacking
        for event in objects(events):
            for choice in objects(event.get("choices")):
                if not choice.get("finish_reason"):
                    choice.pop("finish_reason", None)
    return events


def _ends_inside_an_object(events: list[Any]) -> bool:
    pieces_of_text = [each for each in events if isinstance(each, str)]
    return len(pieces_of_text) == 1 and pieces_of_text == events[-1:] and events[-1][:1] == "{"


_JOINED = ("output", "reasoning")


def gather(parts: Iterable[Json]) -> Json:
    """Text is joined, lists are gathered and tables are merged."""
    reply: Json = {}
    pieces: dict[str, list[str]] = {}
    for part in parts:
        for key, value in part.items():
            if value is None:
                continue
            if key in _JOINED:
                pieces.setdefault(key, []).append(as_text(value))
            elif isinstance(value, list) and isinstance(reply.setdefault(key, []), list):
                reply[key] += value
            elif isinstance(value, dict) and isinstance(reply.setdefault(key, {}), dict):
                reply[key] |= value
            else:
                reply[key] = value
    return reply | {key: "".join(texts) for key, texts in pieces.items()}


def read_pieces(events: list[Any]) -> Json:
    """Raises UnreadableReply for the events of a dialect that no reader knows."""
    with_output = [each for each in objects(events) if each.get("output") is not None]
    kinds = {event_name(each) for each in with_output}
    is_about_tools = any("tool" in str(key).lower() for key in kinds) or any(
        each.keys() & {"tool", "tool_name", "toolName", "tool_call_id", "toolCallId"}
        for each in with_output
    )
    are_whole = len(with_output) > 1 and not all(type(e["output"]) is str for e in with_output)
    reply = {}
    if len(kinds) <= 1 and not is_about_tools and not are_whole:
        parts = [each if isinstance(each, dict) else {"output": each} for each in events]
        reply = {k: each for k, each in gather(parts).items() if k in (*REPLY_KEYS, "reasoning")}
    is_text_or_ours = all(isinstance(each, str | dict) for each in events)
    has_answer = reply.keys() & {"output", "structured_output", "tool_calls", "refused"}
    if events and not (has_answer and is_text_or_ours):
        raise UnreadableReply("is a stream of events that no reader knows", quoted(events[:3]))
    return {"output": ""} | reply if "structured_output" not in reply else reply
