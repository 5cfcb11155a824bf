"""Reads the command lines that users write, and writes ones that they can paste."""

import os.path
import re
import shlex
import sys
from pathlib import Path

_QUOTED_OR_ESCAPED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|(\\[\w.])|\\.""", re.DOTALL)
_NEEDS_NO_QUOTES_ON_WINDOWS = re.compile(r"[\w./\\:-]+")


def split_command(text: str) -> list[str]:
    """Into words, as a shell would, but keeping the backslashes of a Windows path.

    Raises ValueError for a quotation mark that is not closed.
    """
    if sys.platform == "win32":
        words = shlex.shlex(text, posix=True)
        words.whitespace_split, words.commenters, words.escape = True, "", ""
        return list(words)
    # Before a letter, a digit or a dot, a backslash has nothing to escape.
    return shlex.split(_QUOTED_OR_ESCAPED.sub(lambda m: f"\\{m[0]}" if m[1] else m[0], text))


def shell_word(text: str) -> str:
    """Quoted for the user's shell, if it has to be. cmd.exe does not know single quotes."""
    if sys.platform == "win32":
        return text if _NEEDS_NO_QUOTES_ON_WINDOWS.fullmatch(text) else f'"{text}"'
    return shlex.quote(text)


def typed_path(path: Path, start: Path | str = os.curdir) -> str:
    """As it would be typed in `start`. A path on another drive has no relative form."""
    try:
        return os.path.relpath(path, start)
    except ValueError:
        return os.path.abspath(path)
