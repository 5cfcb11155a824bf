"""Reading users' files, writing files safely, and marking a file as in use."""

import codecs
import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from pytest_aigate.util.errors import ConfigError

STATE_FOLDER = ".aigate"
MAX_USER_FILE_BYTES = 256 * 2**20


def read_bytes(path: Path, limit: int = MAX_USER_FILE_BYTES) -> bytes:
    try:
        if path.stat().st_size > limit:
            raise ConfigError(f"{path}: holds over {limit >> 20} MiB; split it")
        return path.read_bytes()
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}; check the path") from None


def read_text(path: Path, limit: int = MAX_USER_FILE_BYTES) -> str:
    """The text of a file that a user wrote or may have saved again. Raises ConfigError."""
    content = read_bytes(path, limit)
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}:{line}: not UTF-8; save the file as UTF-8") from None


def self_ignoring_folder(folder: Path) -> None:
    """Make a folder that git ignores. One that already holds files is the user's, and is not
    changed.
    """
    folder.mkdir(parents=True, exist_ok=True)
    if next(folder.iterdir(), None) is None:
        (folder / ".gitignore").write_text("*\n")


def make_state_folder(root: Path) -> Path:
    """Make `.aigate`, ignored by git. A CI cache may have restored it without its `.gitignore`."""
    (folder := root / STATE_FOLDER).mkdir(parents=True, exist_ok=True)
    if not (ignore := folder / ".gitignore").exists():
        ignore.write_text("*\n")
    return folder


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


def numbered_lines(file: Iterable[bytes]) -> Iterator[tuple[int, int, bytes]]:
    """The number, offset and content of each line that is not blank."""
    offset = 0
    for number, line in enumerate(file, 1):
        if content := line.removeprefix(codecs.BOM_UTF8).strip():
            yield number, offset, content
        offset += len(line)


_ATTEMPTS = 10
_PAUSE_S = 0.02


def claim(file: IO[bytes] | int) -> bool:
    """Lock the file until it is closed. Returns False if another process has it.

    A lock ends with its process, however that ends.
    It tries several times, since `is_claimed` in another process holds a lock for a moment.
    """
    for _ in range(_ATTEMPTS):
        if _lock(file, exclusive=True):
            return True
        time.sleep(_PAUSE_S)
    return False


def is_claimed(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return not _lock(file, exclusive=False)
    except OSError:
        return False


def _lock(file: IO[bytes] | int, *, exclusive: bool) -> bool:
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(file, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
        except OSError as error:  # some network file systems cannot lock at all
            return not isinstance(error, BlockingIOError)
    return True


@contextmanager
def claiming_folder(folder: Path, rounds: int = 1) -> Iterator[bool]:
    """Lock the folder during the block. Gives False if another process kept it for all rounds."""
    if sys.platform == "win32":
        yield True
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield any(claim(descriptor) for _ in range(rounds))
    finally:
        os.close(descriptor)


@contextmanager
def blaming(place: object, fix: str = "") -> Iterator[None]:
    """Turn an OSError into a ConfigError about `place`."""
    try:
        yield
    except OSError as error:
        raise ConfigError(f"{place}: {error.strerror}{fix and f'; {fix}'}") from None
