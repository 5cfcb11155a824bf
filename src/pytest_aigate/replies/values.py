"""Helps the readers look into snapshots, and into the JSON that the same objects give."""

import json
import sys
from contextlib import suppress
from functools import cache
from typing import Any

from pydantic.alias_generators import to_camel

from pytest_aigate.guest.snapshot import CLASS, DATA, OPAQUE, STREAM
from pytest_aigate.records.stops import RunStopped, StopReason
from pytest_aigate.util.text import clip, encodable

Json = dict[str, Any]

_camel_case = cache(to_camel)
_HOW_TO_MAP = (
    'return {"output": ANSWER}; or, for an http or command release, set '
    'reply = { output = "$.path.to.answer" }; or read it in a pytest_aigate_read_reply hook. '
    "If all of it is the answer, put it under structured_output"
)


class UnreadableReply(RunStopped):
    """No reader knows the reply. That is no fault of the release, and would recur on every call."""

    def __init__(self, what: str, detail: str = "", fix: str = _HOW_TO_MAP) -> None:
        message = f"the reply {what}. To say where the answer is, {fix}"
        super().__init__(StopReason.REPLY_UNREADABLE, message, clip(encodable(detail), 500))


def parse_json(text: str) -> object:
    """A JSON object, list or string; anything else, such as `1.10`, is the text itself."""
    if text.lstrip()[:1] in ("{", "[", '"'):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return text


def as_object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def objects(value: object) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def all_objects(value: object) -> list[Json]:
    """`objects` for a list that may hold a tool call, where no item may be passed over.

    Raises ValueError.
    """
    if value is None:
        return []
    if not isinstance(value, list) or not all(isinstance(each, dict) for each in value):
        raise ValueError("a list of objects holds something else")
    return value


def kind_of(value: object, key: str = "type") -> str:
    kind = value.get(key) if isinstance(value, dict) else None
    return kind if isinstance(kind, str) else ""


def event_name(event: object) -> str:
    return kind_of(event) or kind_of(event, "event")


def first_given(fields: Json, *keys: str) -> Any:
    for key in keys:
        if (value := fields.get(key)) is not None:
            return value
    return None


def either_case(value: object, key: str) -> Any:
    """A field that is `snake_case` on a Python object, and `camelCase` in its JSON."""
    fields = as_object(value)
    found = fields.get(key)
    return fields.get(_camel_case(key)) if found is None else found


def plain(value: Any) -> Any:
    """A snapshot as data, without its class names."""
    if isinstance(value, list):
        return [plain(each) for each in value]
    if not isinstance(value, dict):
        return value
    if DATA in value:
        return value[DATA]
    if STREAM in value:
        return plain(value[STREAM])
    if OPAQUE in value:
        return f"<{str(value.get(CLASS)).partition(' ')[0]}>"
    return {key: plain(each) for key, each in value.items() if key != CLASS}


def stand_in(value: Any) -> Any:
    """A snapshot from another process as objects again, for a hook that expects the real ones.

    They have the attributes of the originals and pass `isinstance`, but have no methods.
    """
    if isinstance(value, list):
        return [stand_in(each) for each in value]
    if not isinstance(value, dict):
        return value
    if STREAM in value:
        return stand_in(value[STREAM])
    fields = {
        key: stand_in(each) for key, each in value.items() if key not in (CLASS, DATA, OPAQUE)
    }
    if CLASS not in value:
        return fields
    module, _, name = value[CLASS].partition(" ")[0].rpartition(".")
    members: Json = {"__module__": module, "__snapshot__": value}
    if isinstance(real := getattr(sys.modules.get(module), name, None), type):
        members["__class__"] = property(lambda _: real)
    made = type(name, (), members)()
    vars(made).update(fields)
    return made
