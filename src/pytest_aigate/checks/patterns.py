"""Users' regular expressions: checked at collection, and run under a time limit."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated

from pydantic import AfterValidator

from pytest_aigate.records.stops import RunStopped, StopReason
from pytest_aigate.util.models import Text

if TYPE_CHECKING:
    import regex

TIME_LIMIT_S = 2.0
MAX_REPEATS = 100_000

_TOKEN = r"(?s)\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]|\{\s*(?P<least>\d++)[\s,\d]*+\}|."


def _unrolled_length(pattern: str) -> int:
    """The pattern's length once the engine has written out each repeat its minimum number of times.

    The counts of nested repeats multiply.
    """
    groups, last = [0], 0
    for token in re.finditer(_TOKEN, pattern):
        if token[0] == "(":
            groups.append(0)
        elif token["least"]:
            groups[-1] += last * max(int(token["least"][:20]) - 1, 0)
        else:
            last = groups.pop() if token[0] == ")" and len(groups) > 1 else 1
            groups[-1] += last
    return sum(groups)


@lru_cache(maxsize=4096)
def _compiled(pattern: str, ignore_case: bool) -> regex.Pattern[str]:
    import regex

    if "{" in pattern and _unrolled_length(pattern) > MAX_REPEATS + len(pattern):
        raise ValueError(f"the repeat counts multiply to over {MAX_REPEATS:,}; use + or *")
    try:
        return regex.compile(pattern, regex.IGNORECASE | regex.FULLCASE if ignore_case else 0)
    except (regex.error, ValueError, LookupError, RecursionError) as error:
        raise ValueError(f"not a regular expression ({error}); escape symbols with \\") from None


def valid(pattern: str) -> str:
    if "\b" in pattern:
        raise ValueError("in double quotes \\b is a backspace; use single quotes, or write \\\\b")
    _compiled(pattern, False)
    return pattern


def without_block_end(text: str) -> str:
    """Remove the line break that YAML adds to the end of a block (`|` or `>`)."""
    return text.removesuffix("\n") if text.strip() else text


Pattern = Annotated[Text, AfterValidator(without_block_end), AfterValidator(valid)]


@contextmanager
def _time_limit(pattern: str, text: str) -> Iterator[float]:
    """The limit grows by a second for every million characters, which a sound pattern needs."""
    try:
        yield TIME_LIMIT_S + len(text) / 1e6
    except (TimeoutError, MemoryError):
        raise RunStopped(
            StopReason.BAD_CONFIGURATION,
            f"a pattern did not finish within {TIME_LIMIT_S:g} s on one reply; "
            "remove nested repeats such as (a+)+",
            pattern,
        ) from None


def search(pattern: str, text: str, ignore_case: bool = False) -> str | None:
    """The first text that matches."""
    with _time_limit(pattern, text) as seconds:
        # Releasing the GIL for so short a time would cost more than the search.
        found = _compiled(pattern, ignore_case).search(text, concurrent=False, timeout=seconds)
    return found[0] if found else None


def matches_whole(pattern: str, text: str) -> bool:
    with _time_limit(pattern, text) as seconds:
        return _compiled(pattern, False).fullmatch(text, timeout=seconds) is not None


def matches(pattern: str, text: str, ignore_case: bool = False) -> list[regex.Match[str]]:
    """Every match that is not empty, as the second one of `(.*)$` is."""
    with _time_limit(pattern, text) as seconds:
        found = _compiled(pattern, ignore_case).finditer(text, timeout=seconds)
        return [match for match in found if match[0]]


def groups(pattern: str, text: str, ignore_case: bool = False) -> list[str]:
    """Group 1 of every match, or the whole match if the pattern has no group."""
    captured = map(_captured, matches(pattern, text, ignore_case))
    return [group for group in captured if group is not None]


def _captured(match: regex.Match[str]) -> str | None:
    """In `(a)|(b)`, each alternative has its own first group."""
    return next((each for each in match.groups() or (match[0],) if each is not None), None)


def without(pattern: str, text: str) -> str:
    with _time_limit(pattern, text) as seconds:
        return _compiled(pattern, False).sub(" ", text, timeout=seconds)


def fits(name: str, wildcard: str) -> bool:
    """In the wildcard, `*` stands for any text, and no other sign is special."""
    if "*" not in wildcard:
        return name == wildcard
    return fnmatchcase(name, wildcard.replace("[", "[[]").replace("?", "[?]"))
