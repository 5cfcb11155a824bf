"""Keeps a receipt of each batch on disk, so that a later process can collect it."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from pytest_aigate.checks.judge.cache import cache_folder, make_in_the_cache
from pytest_aigate.util.files import write_whole
from pytest_aigate.util.models import Record
from pytest_aigate.util.text import digest


class Receipt(Record):
    """It holds hashes and ids, and no text."""

    format: Literal[1] = 1
    run_id: str | None
    input_file_id: str
    batch_id: str | None = None
    """None from just before the batch is made until its id is known."""
    requests: dict[str, float | None]
    """The requests that nobody has collected yet, each with the cost at which it was booked."""


class Receipts:
    """The receipts of one judge's batches."""

    def __init__(self, root: Path, judge: str) -> None:
        self._root, self._judge = root, judge
        self._folder = cache_folder(root) / "batches"

    def __iter__(self) -> Iterator[Receipt]:
        for path in sorted(self._folder.glob(f"{self._judge}-*.json")):
            with suppress(OSError, ValidationError):
                yield Receipt.model_validate_json(path.read_bytes())

    def keep(self, receipt: Receipt) -> None:
        """Raises OSError."""
        make_in_the_cache(self._root, self._folder)
        write_whole(self._path(receipt), receipt.model_dump_json())

    def remove(self, receipt: Receipt) -> None:
        self._path(receipt).unlink(missing_ok=True)

    def _path(self, receipt: Receipt) -> Path:
        return self._folder / f"{self._judge}-{digest(receipt.input_file_id)}.json"
