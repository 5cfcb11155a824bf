"""Users' regular expressions: checked at collection, and run under a time limit."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Annotated

import regex
from pydantic import AfterValidator

from pytest_aigate.errors import RunStopped
from pytest_aigate.models import Text

TIME_LIMIT_S = 2.0


@lru_cache(maxsize=4096)
def _compiled(pattern: str, ignore_case: bool = False) -> regex.Pattern[str]:
    return regex.compile(pattern, regex.IGNORECASE | regex.FULLCASE if ignore_case else 0)


def valid(pattern: str) -> str:
    if regex.search(r"(?<!\\)\{\d{6,}", pattern):  # the engine unrolls repeats when it compiles
        raise ValueError("a repeat count must be under 100,000")
    try:
        _compiled(pattern)
    except (regex.error, RecursionError) as error:
        raise ValueError(f"not a regular expression ({error}); escape symbols with \\") from None
    return pattern


Pattern = Annotated[Text, AfterValidator(valid)]


@contextmanager
def _time_limit(pattern: str) -> Iterator[float]:
    try:
        yield TIME_LIMIT_S
    except TimeoutError:
        raise RunStopped(
            "BAD_CONFIGURATION",
            f"a pattern ran for over {TIME_LIMIT_S:g} s on one reply; "
            "remove nested repeats such as (a+)+",
            pattern,
        ) from None


def search(pattern: str, text: str, ignore_case: bool = False) -> str | None:
    """The first text that matches."""
    with _time_limit(pattern) as seconds:
        found = _compiled(pattern, ignore_case).search(text, timeout=seconds)
    return found[0] if found else None


def last_group(pattern: str, text: str, ignore_case: bool = False) -> str | None:
    """Group 1 of the last match, or all of that match when the pattern has no group."""
    compiled = _compiled(pattern, ignore_case)
    with _time_limit(pattern) as seconds:
        matches = list(compiled.finditer(text, timeout=seconds))
    return _captured(matches[-1]) if matches else None


def groups(pattern: str, text: str) -> list[str]:
    """Group 1 of every match, or all of each when the pattern has no group."""
    compiled = _compiled(pattern)
    with _time_limit(pattern) as seconds:
        matches = compiled.finditer(text, timeout=seconds)
        return [each for match in matches if (each := _captured(match))]


def _captured(match: regex.Match[str]) -> str | None:
    """In `(a)|(b)`, each alternative has its own first group."""
    return next((each for each in match.groups() or (match[0],) if each is not None), None)


def without(pattern: str, text: str) -> str:
    with _time_limit(pattern) as seconds:
        return _compiled(pattern).sub(" ", text, timeout=seconds)


def fits(name: str, wildcard: str) -> bool:
    """In the wildcard, `*` stands for any text, and no other sign is special."""
    if "*" not in wildcard:
        return name == wildcard
    return fnmatchcase(name, wildcard.replace("[", "[[]").replace("?", "[?]"))
