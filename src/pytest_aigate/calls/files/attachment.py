"""One file of a case, as releases and evaluators get it."""

import base64
import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from pytest_aigate.records.files import SentFile
from pytest_aigate.records.stops import RunStopped, StopReason


@dataclass(frozen=True, slots=True)
class Attachment:
    path: Path
    path_in_project: str
    media_type: str
    size: int
    sha256: str
    is_recognised: bool
    """Whether its type was told from its content. Otherwise it was told from its name."""
    is_text: bool
    """It is UTF-8 text, and no image, PDF or audio."""
    modified_ns: int = field(compare=False)
    turn: int = 0
    """The turn of a conversation that it comes with, counted from 0."""

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def pixels(self) -> tuple[int, int] | None:
        """An image's width and height, where its header gives them."""
        import imagesize

        width, height = imagesize.get(self.path)
        return (width, height) if width > 0 else None

    def __fspath__(self) -> str:
        return str(self.path)

    def read_bytes(self) -> bytes:
        return self.path.read_bytes()

    def read_text(self) -> str:
        return self.read_bytes().decode("utf-8-sig", "replace")

    def base64(self) -> str:
        return base64.b64encode(self.read_bytes()).decode()

    @property
    def base64_size(self) -> int:
        return (self.size + 2) // 3 * 4

    def marker(self) -> str:
        """Stands for the base64 data in a request's body, until the body is sent."""
        return f"aigate-file-{self.sha256}"

    def as_json(self, data: str) -> dict[str, str]:
        return {"name": self.name, "media_type": self.media_type, "data": data}

    def record(self) -> SentFile:
        return SentFile(
            path=self.path_in_project,
            media_type=self.media_type,
            size=self.size,
            sha256=self.sha256,
            turn=self.turn,
        )

    def has_changed(self) -> bool:
        try:
            status = os.stat(self.path)
            if status.st_size != self.size or status.st_mtime_ns == self.modified_ns:
                return status.st_size != self.size
            with self.path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest() != self.sha256
        except OSError:
            return True


class FileRefused(ValueError):
    """A release or a judge cannot be given a file. The message does not hold the file's name."""

    def __init__(self, message: str, file: Attachment | None = None) -> None:
        """`file` is the one at fault, or None if the problem is with the call's files together."""
        super().__init__(message)
        self.file = file


def identity_of(files: Sequence[Attachment]) -> list[tuple[int, str, str]]:
    """What identifies these files in a hash. Moving one to another folder changes nothing."""
    return [(file.turn, file.name, file.sha256) for file in files]


@contextmanager
def unchanged(files: Sequence[Attachment], case_id: str) -> Iterator[None]:
    """Stops the run if a file differs, before or after the block, from the one that was hashed.

    The two releases might otherwise be compared on different files.
    """
    _require_unchanged(files, case_id)
    try:
        yield
    except Exception:
        _require_unchanged(files, case_id)
        raise
    _require_unchanged(files, case_id)


def _require_unchanged(files: Sequence[Attachment], case_id: str) -> None:
    for file in files:
        if file.has_changed():
            raise RunStopped(
                StopReason.DATASET_CHANGED,
                f"a file of case '{case_id}' was changed or removed during the run; restore it, "
                "and if a release did that, have it work on a copy",
                file.path_in_project,
            )
