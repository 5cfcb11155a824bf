"""Writing files safely."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

STATE_FOLDER = ".aigate"


def self_ignoring_folder(folder: Path) -> None:
    """Make a folder that git ignores. One that holds other files is the user's, and is left be."""
    folder.mkdir(parents=True, exist_ok=True)
    if next(folder.iterdir(), None) is None:
        (folder / ".gitignore").write_text("*\n")


def write_whole(path: Path, content: str | bytes | Iterable[bytes]) -> None:
    """A reader sees the old file or the new one, never a part."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        content = content.encode() if isinstance(content, str) else content
        with partial.open("wb") as file:
            file.writelines([content] if isinstance(content, bytes) else content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
