"""Parses JSON into values that the journal is sure to write and read back."""

from contextlib import suppress
from typing import Any

from pydantic_core import from_json

_JOURNAL_NESTING = 16  # the levels that the journal puts around a reply


def read_for_the_journal(text: str) -> Any:
    """Raises ValueError, also for JSON that is too deep, or that holds half of a character."""
    value = from_json("[" * _JOURNAL_NESTING + text + "]" * _JOURNAL_NESTING)
    for _ in range(_JOURNAL_NESTING):
        [value] = value
    return value


def decoded(value: Any) -> Any:
    """JSON text as its value. Anything else stays as it is, as does JSON that cannot be read."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "[", '"'):
        with suppress(ValueError):
            return read_for_the_journal(value)
    return value
