"""Turns pydantic's errors into one sentence for each place in the user's data."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from pytest_aigate.util.text import clip, quoted

KeyPath = tuple[str | int, ...]

_WORDING = {
    "string_type": "should be text",
    "string_too_short": "is empty; write the text or remove the key",
    "list_type": "should be a list",
    "dict_type": "should be a mapping",
    "model_type": "should be a mapping",
    "model_attributes_type": "should be a mapping",
    "int_parsing": "should be a whole number",
    "int_from_float": "should be a whole number",
    "float_parsing": "should be a number, such as 0.5",
    "bool_parsing": "should be true or false",
    "date_from_datetime_parsing": "should be a date written as YYYY-MM-DD",
}


class Flaw(NamedTuple):
    path: KeyPath
    message: str
    names_its_key: bool = False
    """The message already holds the last step of `path`."""

    def __str__(self) -> str:
        return f"{dotted(self.path)}: {self.message}".removeprefix(": ")


def dotted(path: Iterable[str | int]) -> str:
    return "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in path).removeprefix(".")


def pasting_slip(text: str) -> str | None:
    """The likely cause of a syntax error in a file that was copied from a page or a chat."""
    if text.lstrip().startswith("```"):
        return "remove the ``` lines around it"
    if found := re.search(r"(?m)(^|[:=]) *\xa0|\xa0=", text):
        line = text.count("\n", 0, found.start()) + 1
        return f"line {line} has a no-break space; type a plain one"
    return None


def path_in(data: Any, location: KeyPath) -> KeyPath:
    """The steps of an error's location that exist in `data`, without those that pydantic adds."""
    path: list[str | int] = []
    for step in location:
        in_list = isinstance(data, list) and isinstance(step, int) and step < len(data)
        if in_list or (isinstance(data, dict) and step in data):
            path.append(step)
            data = data[step]
    return tuple(path)


def flaws(error: ValidationError, data: Any) -> list[Flaw]:
    found = [(path_in(data, details["loc"]), details) for details in error.errors()]
    # A union complains once for each member. The member that got furthest is the one meant.
    specific = {path for path, details in found if not _is_wrong_type(details)}
    ancestors = {path[:length] for path, _ in found for length in range(len(path))}
    by_path: dict[KeyPath, list[str]] = {}
    result = []
    for path, details in found:
        if not _is_wrong_type(details):
            is_unknown_key = details["type"] in ("unknown_key", "extra_forbidden")
            result.append(Flaw(path, _sentence(details), is_unknown_key))
        elif path not in specific and path not in ancestors:
            by_path.setdefault(path, []).append(_sentence(details))
    for path, (first, *others) in by_path.items():
        rest = [other.rpartition(" should be ")[2] for other in others if other != first]
        result.append(Flaw(path, " or ".join([first, *dict.fromkeys(rest)])))
    return list(dict.fromkeys(result))


def _is_wrong_type(details: ErrorDetails) -> bool:
    return details["type"].endswith("_type")


def _sentence(details: ErrorDetails) -> str:
    kind, value = details["type"], details["input"]
    message = details["msg"].removeprefix("Value error, ")
    if kind == "unknown_key":
        return message
    if kind == "extra_forbidden":
        return f"unknown key '{details['loc'][-1]}'; remove it"
    if kind == "missing":
        return f"'{details['loc'][-1]}' is missing; add it"
    if kind == "too_short" and not value:
        return "the list is empty; add an entry or remove the key"
    shown = "an empty value" if value is None else clip(quoted(value), 80)
    if kind == "value_error":
        return message if isinstance(value, dict) else f"{shown}: {message}"
    return f"{shown} {_WORDING.get(kind) or message.removeprefix('Input ')}"
