"""Small text helpers that several layers share."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches
from typing import Any

_TOKEN_CHARACTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+/=."
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]")
_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=str)
_READABLE = json.JSONEncoder(ensure_ascii=False, default=str)


def as_text(value: object) -> str:
    """Text as it is, and any other value as JSON."""
    return value if isinstance(value, str) else quoted(value)


def quoted(value: object) -> str:
    return _READABLE.encode(value)


def encodable(text: str) -> str:
    """Replace lone surrogates, which neither JSON writers nor xdist can carry."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode()


def printable(text: str) -> str:
    """Spell out control characters, so that text cannot drive a terminal or a CI runner."""
    text = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)
    return re.sub(r"(?m)^([^\S\n]*):(?=:)", r"\1: ", text).replace("##[", "## [")


def clip(text: str, limit: int) -> str:
    """Shorten text, but never inside a word: the privacy filter would not find half a secret."""
    if len(text) <= limit:
        return text
    return text[:limit].rstrip(_TOKEN_CHARACTERS).rstrip() + " …"


def describe(error: BaseException) -> str:
    message = encodable(str(error))
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Sequence[str], limit: int = 5) -> str:
    rest = len(names) - limit
    return ", ".join(names[:limit]) + (f" and {rest:,} more" if rest > 0 else "")


def did_you_mean(word: str, choices: Iterable[str]) -> str | None:
    by_folded = {choice.casefold(): choice for choice in choices}
    close = get_close_matches(word.casefold(), by_folded, n=1)
    return f"did you mean '{by_folded[close[0]]}'?" if close else None


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A "did you mean" for a near miss; otherwise the choices."""
    names = sorted(set(choices))
    fallback = f"use one of: {listed(names, 40)}" if names else "remove it"
    return did_you_mean(word, names) or fallback


def digest(value: object) -> str:
    """A content hash that ignores key order."""
    return hashlib.sha256(_CANONICAL.encode(value).encode()).hexdigest()[:16]


def map_texts(value: Any, change: Callable[[str], Any]) -> Any:
    """A copy of a JSON value with each text changed. Keys stay as they are."""
    if isinstance(value, dict):
        return {key: map_texts(each, change) for key, each in value.items()}
    if isinstance(value, list):
        return [map_texts(each, change) for each in value]
    return change(value) if isinstance(value, str) else value
