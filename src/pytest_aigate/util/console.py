"""This process's output streams: what they can show, and where they lead."""

import codecs
import os
from collections.abc import Iterator
from contextlib import contextmanager

_PLAIN_SIGNS = str.maketrans({"→": "->", "…": "...", "±": "+-"})


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    missing = error.object[error.start : error.end].translate(_PLAIN_SIGNS)
    return missing.encode("ascii", "backslashreplace").decode(), error.end


def spell_out_missing_characters(stream: object) -> None:
    """Let a console that is not UTF-8 show any text."""
    codecs.register_error("aigate_spell_out", _spell_out)
    if reconfigure := getattr(stream, "reconfigure", None):
        reconfigure(errors="aigate_spell_out")


@contextmanager
def redirected(descriptor: int, sink: int, back_to: int | None = None) -> Iterator[None]:
    """Send the descriptor's output to `sink`, and then back to where it went before.

    That holds for child processes and C code too.
    With `back_to`, it afterwards goes where that descriptor's output went at the start.
    """
    inheritable = descriptor <= 2
    original = os.dup(descriptor if back_to is None else back_to)
    try:
        os.dup2(sink, descriptor, inheritable)
        yield
    finally:
        os.dup2(original, descriptor, inheritable)
        os.close(original)
