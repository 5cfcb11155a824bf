"""Reads attributes, which may be redacted, cut short, flattened or spelled as text."""

from __future__ import annotations

import math
import re
from contextlib import suppress
from functools import lru_cache, reduce
from typing import Any

from pytest_aigate.records.stored_json import decoded
from pytest_aigate.replies.transcript import document
from pytest_aigate.replies.values import Json, as_object

_TAKEN_OUT = "redacted|scrubbed|masked|hidden|filtered|removed"
REDACTED = re.compile(
    rf"(?i:[<\[](?:{_TAKEN_OUT})\b|__redacted__|^(?:{_TAKEN_OUT})$)|\bREDACTED\b|\*{{3}}"
)
"""What OpenInference, Logfire and a collector's processors put in the place of a value."""
_NO_TOOLS_NAME = re.compile(
    r"[<>\[\]{}*?█\"]|REDACTED|(?i:^(?:[\W\d_x]{2,}|\W|[0-9a-f]{32,}|null|unknown(?:.tool)?)$)"
)
"""A mask of any style, a hash, or a library's word for a name that it lacks."""

_PROVIDERS = {"az": "azure", "gcp": "google", "gemini": "google", "vertex_ai": "google"}
_PROVIDERS |= {"mistral_ai": "mistral", "mistralai": "mistral", "x_ai": "x-ai", "xai": "x-ai"}


class Attributes(dict[str, Any]):
    """Those of a span, or the fields of something in it.

    Each method reads the first of its keys that has a usable value, and gives None if none has.
    """

    def first(self, *keys: str) -> Any:
        """Any value that is not redacted."""
        for key in keys:
            value = self.get(key)
            if value is not None and not (isinstance(value, str) and REDACTED.match(value)):
                return value
        return None

    def json(self, *keys: str) -> Any:
        """Like `first`, with JSON text read as its value."""
        return decoded(self.first(*keys))

    def arguments(self, *keys: str) -> Any:
        """None for those that a limit on an attribute's length has cut short."""
        value = self.json(*keys)
        return None if isinstance(value, str) and value.lstrip().startswith("{") else value

    def label(self, *keys: str) -> str | None:
        """A name or an id."""
        return next(filter(None, map(_as_label, map(self.get, keys))), None)

    def tool_name(self, *keys: str) -> str | None:
        return next(filter(None, map(as_tool_name, map(self.get, keys))), None)

    def number(self, *keys: str) -> float | None:
        """Spring AI, and Zipkin's protocol, send every number as text."""
        for key in keys:
            if key in self:
                with suppress(ValueError, TypeError, OverflowError):
                    if math.isfinite(value := float(self[key])):
                        return value
        return None

    def usage(self, keys: dict[str, tuple[str, ...]], provider: str | None) -> Json | None:
        """`keys` gives the attributes that may hold each amount of `Usage`, and `total`."""
        found = {name: self.number(*each) for name, each in keys.items()}
        amounts = {name: n for name, n in found.items() if n is not None and n >= 0}
        cost, total = amounts.pop("cost", None), int(amounts.pop("total", 0))
        counts: Json = {name: int(n) for name, n in amounts.items()}
        if counts.keys().isdisjoint(("input_tokens", "output_tokens")):
            return None
        if (sent := counts.get("input_tokens")) is not None:
            cached = counts.get("cached_tokens", 0) + counts.get("cache_write_tokens", 0)
            if cached > sent:  # it follows Anthropic, which counts the cache beside the input
                sent = counts["input_tokens"] = sent + cached
            if total > sent + counts.get("output_tokens", 0):  # only Gemini's total has thinking
                counts["output_tokens"] = total - sent
        seller = provider and provider.lower().partition(".")[0]
        return counts | {"provider": _PROVIDERS.get(seller or "", seller), "cost": cost}

    def numbered(self, prefix: str, *wrappers: str) -> list[Attributes]:
        """The items of a flattened list. `PREFIX.0.a.b` becomes the key `a.b` of the first.

        With the wrapper `a.`, that key is `b`.
        """
        items: dict[int, Attributes] = {}
        prefix += "."
        for key, value in self.items():
            if key.startswith(prefix):
                index, _, rest = key[len(prefix) :].partition(".")
                if index.isdecimal() and len(index) < 10:
                    name = reduce(str.removeprefix, wrappers, rest)
                    items.setdefault(int(index), Attributes())[name] = value
        return [items[index] for index in sorted(items)]


def _as_label(value: object) -> str | None:
    """One that is redacted even in part could hide a forbidden one."""
    return None if value in (None, "", "none") or _matches(REDACTED, str(value)) else str(value)


def as_tool_name(value: object) -> str | None:
    """Each redaction rule has a mask of its own, so only what looks like a name counts."""
    is_a_name = isinstance(value, str) and not _matches(_NO_TOOLS_NAME, value)
    return _as_label(value) if is_a_name else None


@lru_cache(maxsize=256)
def _matches(pattern: re.Pattern[str], name: str) -> bool:
    """The same few names stand in every trace."""
    return pattern.search(name) is not None


def words(value: Any) -> list[str]:
    """A list of finish reasons, which may have been turned into one text on its way."""
    return re.findall(r"[a-z_]+", str(value or "").lower().replace("-", "_"))


def documents(listed: Any) -> list[Json] | None:
    """None unless it is a list in which every item can be read."""
    is_readable = isinstance(listed, list) and all(isinstance(each, dict) for each in listed)
    return [_document(Attributes(each)) for each in listed] if is_readable else None


def _document(fields: Attributes) -> Json:
    """The id is chosen as it is for a framework's own documents."""
    about = Attributes(as_object(decoded(fields.get("metadata"))))
    names = fields.label("id"), about.label("id"), about.label("source", "file_name")
    return document(names, fields.first("content", "page_content", "text"), fields.number("score"))
