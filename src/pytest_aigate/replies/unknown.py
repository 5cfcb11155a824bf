"""Tells plain data from a conversation, a stream or an SDK's object that no reader knows.

Those are refused. Read as JSON, a tool's result or the user's own words would pass for the answer.
"""

import re
from typing import Any

from pytest_aigate.guest.snapshot import CLASS, DATA, OPAQUE, STREAM, library_name
from pytest_aigate.replies.values import Json, UnreadableReply, event_name, kind_of, objects
from pytest_aigate.util.text import quoted

_SPEAKER_KEYS = ("role", "sender", "speaker", "author", "from")
_MACHINES = frozenset({"assistant", "ai", "bot", "chatbot", "model", "gpt"})
_WORDS = {"content", "text", "parts", "message", "value", "blocks", "tool_calls"}
_EVENT_NAME = re.compile(r"delta|\w[._-]?chunk|tool[._-]?(?:call|use|result|start)", re.I)
_NAMES_OF_PIECES = ("token", "chunk")
"""Inside other data, these are as likely to name a coin or a part of a document."""
_COUNTS = {"usage", "usageMetadata", "usage_metadata"}


def refuse_unless_plain(value: object) -> None:
    if what := what_it_resembles(value):
        keys = [key for key in value if key != CLASS] if isinstance(value, dict) else None
        detail = f"it has the keys {quoted(keys)}" if keys else ""
        raise UnreadableReply(f"{what} that no reader knows", detail)


def refuse_opaque(value: object) -> None:
    """Refuse any object that is not data. Use it on a value that may otherwise have any shape."""
    for each in _everything_in(value):
        if isinstance(each, dict) and OPAQUE in each:
            raise UnreadableReply(f"holds {_named(each)} that no reader knows")


def what_it_resembles(value: object) -> str | None:
    if any(event_name(each) in _NAMES_OF_PIECES for each in objects(value)):
        return "is a list of events"
    for each in _everything_in(value):
        what = _resembled_by_list(each) if isinstance(each, list) else _resembled_by_object(each)
        if what:
            return f"{'is' if each is value else 'holds'} {what}"
    return None


def _everything_in(value: object) -> Any:
    """Each object and list in it, at any depth."""
    waiting = [value]
    while waiting:
        if isinstance(each := waiting.pop(), dict):
            yield each
            # What a model leaves out of its own JSON, such as a client, is no part of the reply.
            kept = each[DATA] if isinstance(each.get(DATA), dict) else each
            waiting += [each.get(key, inner) for key, inner in kept.items()]
        elif isinstance(each, list):
            yield each
            waiting += each


def _named(value: Json) -> str:
    return f"a {library_name(value) or str(value[CLASS]).partition(' ')[0]} object"


def _resembled_by_object(value: Json) -> str | None:
    if is_an_sdk_object(value):
        return _named(value)
    if STREAM in value:
        return "a stream"
    if value.keys() & _WORDS:
        speakers = {kind_of(value, key).lower() for key in _SPEAKER_KEYS}
        is_typed = "content" in value and {kind_of(value), kind_of(value, "source")} & _MACHINES
        is_asked = "content" in value and kind_of(value, "role") in ("user", "tool")
        if speakers & _MACHINES or is_typed or is_asked or kind_of(value, "kind") == "message":
            return "a conversation"
    if "part_kind" in value or "page_content" in value or value.get("lc") == 1:
        return "a framework's result"
    has_choices = objects(value.get("choices")) or objects(value.get("candidates"))
    if (has_choices and value.keys() & {*_COUNTS, "object"}) or "prompt_eval_count" in value:
        return "a model's response"
    return None


def _resembled_by_list(items: list[Any]) -> str | None:
    entries = objects(items)
    if len(entries) < 2:
        return None
    speakers = {kind_of(each, key).lower() for each in entries for key in _SPEAKER_KEYS}
    has_both_sides = speakers & {"user", "human", "customer"} and speakers & {"agent", *_MACHINES}
    if has_both_sides and all(each.keys() & _WORDS for each in entries):
        return "a conversation"
    is_chunked = all("delta" in each and isinstance(each["delta"], str | dict) for each in entries)
    if is_chunked or any(map(_EVENT_NAME.search, map(event_name, entries))):
        return "a list of events"
    return None


def is_an_sdk_object(value: Json) -> bool:
    """Whether it is a library's object, whose `output` need not mean what ours does."""
    return OPAQUE in value or bool(library_name(value))
