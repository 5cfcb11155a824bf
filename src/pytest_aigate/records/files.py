"""What is stored of a file that a case sends: where it is and its hash, never its bytes."""

from collections.abc import Iterable

from pytest_aigate.privacy.filter import Private


class SentFile(Private):
    text_fields = frozenset({"path", "sha256"})

    path: str
    """The path, relative to the folder of gate.toml."""
    media_type: str
    size: int
    sha256: str
    turn: int = 0
    """The turn of a conversation that it came with, counted from 0."""


def paths_of(files: Iterable[SentFile]) -> str:
    return ", ".join(file.path for file in files)
