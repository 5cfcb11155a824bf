"""Reads reply keys out of an application's own JSON, or out of its server-sent events."""

import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from pytest_aigate.checks import json_paths
from pytest_aigate.checks.json_paths import JsonPath
from pytest_aigate.guest.snapshot import Stream
from pytest_aigate.records.reply import REPLY_KEYS, USAGE_AMOUNTS
from pytest_aigate.releases.over_http import latest_message
from pytest_aigate.replies import failures
from pytest_aigate.replies.bodies import gather
from pytest_aigate.replies.endings import last_finish_reason, why_unfinished
from pytest_aigate.replies.failures import NoAnswer
from pytest_aigate.replies.values import UnreadableReply, as_object, event_name, kind_of, objects
from pytest_aigate.util.errors import ApplicationError
from pytest_aigate.util.text import as_text, clip, suggestion

_LISTS = {
    "evidence": ("id", "text", "score"),
    "tool_calls": ("name", "arguments", "result", "error"),
}
_MAPPABLE = (
    *REPLY_KEYS,
    "reasoning",
    *(f"usage.{field}" for field in USAGE_AMOUNTS),
    *(f"{key}.{field}" for key, fields in _LISTS.items() for field in fields),
)
_NOT_THE_ANSWER = re.compile("reasoning|thinking|arguments")
_SHORTEST_ECHO = 12
_LABELS = ("role", "type", "event", "sender", "author", "from")
_THE_USERS = re.compile("user|human|question|query|prompt|input|request|echo", re.I)
_AN_ANSWER = re.compile("(?:answer|reply|response|output|result)(?![_a-z])", re.I)
_FIRST_MANY = re.compile(r"\[\s*[*?]|\[[^\]]*[:,]|\.[.*]")


def _check_keys(mapping: dict[str, str]) -> dict[str, str]:
    for key in mapping:
        outer, dot, _ = key.partition(".")
        if key not in _MAPPABLE and outer != "manifest":
            raise ValueError(f"unknown reply key '{key}'; {suggestion(key, _MAPPABLE)}")
        if dot and outer in _LISTS and outer not in mapping:
            raise ValueError(f"'{key}' is read from each item of '{outer}'; map '{outer}' too")
    return mapping


def _with_dotted_keys(mapping: object) -> object:
    """Flatten the keys, since TOML reads `usage.cost = ...` as a nested table."""
    if not isinstance(mapping, dict):
        return mapping
    flat: dict[str, object] = {}
    for key, value in mapping.items():
        inner = value.items() if isinstance(value, dict) else [(None, value)]
        flat |= {f"{key}.{name}" if name else key: path for name, path in inner}
    return flat


ReplyMapping = Annotated[
    dict[str, JsonPath],
    AfterValidator(_check_keys),
    BeforeValidator(_with_dotted_keys, json_schema_input_type=dict[str, str | dict[str, str]]),
]


def map_reply(
    mapping: Mapping[str, str], body: object, asked: object = None, *, is_cumulative: bool = False
) -> object:
    """The reply keys that the mapping finds in the body. With no mapping, the body itself."""
    if "output" in mapping:
        _require_no_echo(mapping["output"], body, latest_message(asked))
    if isinstance(body, Stream) and is_cumulative and "output" not in mapping:
        body = Stream(each if isinstance(each, dict) else {"output": each} for each in body)
        mapping = {key: f"$.{key}" for key in (*REPLY_KEYS, "reasoning")} | dict(mapping)
    if not mapping:
        return body
    if isinstance(body, Stream):
        return _map_events(mapping, body, is_cumulative)
    reply = _mapped(mapping, body, with_the_rest=True)
    if isinstance(body, dict) and failures.is_an_error_envelope(body):
        if not (reply.get("output") or reply.get("structured_output") or reply.get("tool_calls")):
            return {"structured_output": body}  # a case may expect this error
        reply["error"] = body.get("error") or as_text(body)
    _require_finished([body])
    return _with_answer(mapping, reply, body)


def _require_no_echo(path: str, body: object, question: object) -> None:
    """The question's words would pass for the answer's. A short one may be an honest piece."""
    if not isinstance(question, str):
        return
    events = body if isinstance(body, Stream) else [body]
    found = [as_text(each).strip() for event in events for each in json_paths.find(path, event)]
    if question.strip() not in found:
        return
    if len(found) > 1 and len(question.strip()) >= _SHORTEST_ECHO:
        fix = "narrow `output` under `reply` with a filter, such as [?@.role=='assistant']"
        raise UnreadableReply(f"has the question too at {path}", fix=fix)
    places = [place for event in events for place in json_paths.places_of(path, event)]
    if len(found) == 1 and any(_is_the_questions(*place) for place in places):
        raise UnreadableReply(f"has only the question at {path}", fix="correct `output` in `reply`")


def _is_the_questions(keys: object, holder: object) -> bool:
    """An honest answer may equal the question, as a corrected text does, so its place decides."""
    labels = [as_text(keys), *(kind_of(holder, key) for key in _LABELS)]
    if _THE_USERS.search(" ".join(labels)):
        return True
    has_an_answer = any(_AN_ANSWER.search(key) for key in as_object(holder))
    return has_an_answer and not _AN_ANSWER.search(labels[0])


def _require_finished(events: list[Any]) -> None:
    if unfinished := why_unfinished(last_finish_reason(events)):
        raise NoAnswer(unfinished)


def _with_answer(mapping: Mapping[str, str], reply: dict[str, Any], body: object) -> dict[str, Any]:
    if "output" in mapping and "output" not in reply and not reply.get("tool_calls"):
        shown = clip(as_text(body), 300)
        raise ApplicationError(f"the reply has nothing at {mapping['output']}: {shown}")
    return reply


def _mapped(mapping: Mapping[str, str], body: object, *, with_the_rest: bool) -> dict[str, Any]:
    reply: dict[str, Any] = {}
    if "output" not in mapping and isinstance(body, dict):
        if "structured_output" in mapping:
            reply = {key: body[key] for key in REPLY_KEYS if key in body}
        elif with_the_rest:
            reply = dict(body)
    for key, path in sorted(mapping.items()):
        outer, _, inner = key.partition(".")
        if inner and outer in _LISTS:
            for item in objects(reply.get(outer)):
                if found := json_paths.find(path, item):
                    # `$` is the item itself, which must not come to hold itself.
                    item[inner] = dict(item) if found[0] is item else found[0]
        elif (value := _value(outer, path, body)) is not None:
            reply[outer] = as_object(reply.get(outer)) | {inner: value} if inner else value
    return reply


def _value(key: str, path: str, body: object) -> Any:
    found = [each for each in json_paths.find(path, body) if each is not None]
    if key in _LISTS:
        # `$.docs[*]` on an empty list means "no documents". With no `docs` it means "not reported".
        holder = _FIRST_MANY.split(path, maxsplit=1)[0].removesuffix(".")
        held = holder != "$" and any(each is not None for each in json_paths.find(holder, body))
        items = [item for each in found for item in (each if isinstance(each, list) else [each])]
        return items if found or held else None
    if key == "output" and len(found) > 1:
        return "".join(map(as_text, found))
    return found[0] if found else None


def _map_events(mapping: Mapping[str, str], events: Stream, is_cumulative: bool) -> object:
    """Map each event, then join the pieces of text and gather the lists."""
    if failures.error_in_stream(events):
        return events  # the reader raises the error, and keeps the usage so far
    parts: list[dict[str, Any]] = []
    for event in events:
        part = _mapped(mapping, event, with_the_rest=False)
        kind = event_name(event)
        if kind in failures.REPLACES_THE_ANSWER:
            parts = [each | {"output": None} for each in parts]
        elif _NOT_THE_ANSWER.search(kind):  # its text is in the same field as the answer's
            part.pop("output", None)
        parts.append(part)
    reply = gather(parts)
    for key in ("output", "reasoning"):
        texts = [as_text(part[key]) for part in parts if part.get(key)]
        if is_cumulative and texts:
            reply[key] = texts[-1]
        elif len(texts) > 2 and all(b.startswith(a) and b != a for a, b in pairwise(texts)):
            fix = 'set stream = "cumulative" in the table of an http release'
            raise UnreadableReply("repeats its text so far in each event", fix=fix)
    if mapping.keys().isdisjoint(("output", "structured_output")):
        return {"output": events} | reply
    _require_finished(events)
    return _with_answer(mapping, reply, events[:3])
