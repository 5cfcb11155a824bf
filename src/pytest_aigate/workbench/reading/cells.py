"""Reads what exports pack into one cell: JSON as text, a list, or a conversation."""

import ast
import math
import re
import warnings
from contextlib import suppress
from typing import Any

from pydantic_core import from_json, to_jsonable_python

from pytest_aigate.workbench.reading.names import ROLE_OF, keys_named, names_of, plain_name

_OF_A_MESSAGE = names_of("role"), names_of("content")


def is_blank(value: object) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or value in ([], {}) or (isinstance(value, float) and math.isnan(value))


def structure(value: Any) -> Any:
    """A list or mapping in a cell, as JSON or as pandas writes it. Other text stays as it is.

    Text in quotes is JSON only if it holds an escape.
    """
    if isinstance(value, str) and re.match(r'\s*(?:[\[{]|".*\\[un"])', value):
        with suppress(ValueError):
            return structure(from_json(value))
        unreadable = (ValueError, SyntaxError, TypeError, MemoryError, RecursionError)
        with suppress(*unreadable), warnings.catch_warnings(action="ignore"):
            return to_jsonable_python(ast.literal_eval(value.strip()))
    return value


def items_in(value: Any, separators: str = "|") -> list[Any]:
    value = structure(value)
    if isinstance(value, str):
        return [each.strip() for each in re.split(f"[{separators}]", value) if each.strip()]
    return value if isinstance(value, list) else [value]


def as_chat(value: Any) -> list[dict[str, Any]] | None:
    """A list of messages, with OpenAI's keys and roles. None for any other value.

    Raises ValueError if only some of the roles are known.
    """
    messages = list(map(_message, value)) if isinstance(value, list) else []
    if not all(messages):
        return None
    unknown = [each["role"] for each in messages if each["role"] not in ROLE_OF.values()]
    if len(unknown) == len(messages):
        return None
    if unknown:
        raise ValueError(f"the role '{unknown[0]}' is not known; write user, assistant or tool")
    return messages


def _message(written: Any) -> dict[str, Any]:
    if not isinstance(written, dict):
        return {}
    roles, contents = (keys_named(written, names)[:1] for names in _OF_A_MESSAGE)
    if not roles or not (contents or written.keys() & {"tool_calls", "refusal"}):
        return {}
    role = str(written[roles[0]])
    message = {"role": ROLE_OF.get(plain_name(role), role)}
    message |= {"content": written[contents[0]]} if contents else {}
    if message["role"] == "function_call":  # ShareGPT's way to write a call
        calls = items_in(structure(message.get("content")))
        return {"role": "assistant", "content": "", "tool_calls": calls}
    return message | {key: each for key, each in written.items() if key not in roles + contents}
