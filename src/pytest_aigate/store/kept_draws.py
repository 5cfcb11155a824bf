"""The files in which `[reuse]` keeps a model's replies: one for each case.

A run puts its draws aside, and they are kept only if it passes. A file that cannot be read or
written counts as absent, and its case then runs live.
"""

import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import AwareDatetime, ValidationError

from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.files import STATE_FOLDER, make_state_folder, read_bytes, write_whole
from pytest_aigate.util.models import Record

FORMAT = 1
MOST_DRAWS = 4
_LARGEST_FILE = 2 * 2**20
_LARGEST_STORE = 256 * 2**20
_DAY_S = 86_400


class Draw(Record):
    at: AwareDatetime
    turns: list[dict[str, list[tuple[str, str, int]]]]
    """By the hash of a request: each reply that it got, as a `KeptReply`."""
    answer: str
    """A hash of what the release made of them."""
    hosts: list[str]
    """Hashes of the other hosts that it connected to."""
    models: list[str]
    """Hashes of the models that answered, each with its address."""
    latency_ms: float


class KeptCase(Record):
    format: int
    draws: list[Draw]
    verdicts: dict[str, Any]
    """The judges' replies about these draws, by the hash of the question."""


def draws_folder(root: Path) -> Path:
    return root / STATE_FOLDER / "reuse"


def _set_aside(root: Path) -> Path:
    return root / STATE_FOLDER / "reuse-pending"


def read_case(root: Path, name: str, max_age_days: float) -> KeptCase | None:
    with suppress(ConfigError, ValidationError):
        kept = KeptCase.model_validate_json(read_bytes(draws_folder(root) / name, _LARGEST_FILE))
        ages = [time.time() - draw.at.timestamp() for draw in kept.draws]
        is_fresh = [-_DAY_S / 24 < age < max_age_days * _DAY_S for age in ages]
        kept.draws = [draw for draw, fresh in zip(kept.draws, is_fresh, strict=True) if fresh]
        return kept if kept.format == FORMAT and kept.draws else None
    return None


def put_aside(root: Path, run_id: str, name: str, kept: KeptCase) -> None:
    with suppress(OSError, ValueError):
        if len(content := kept.model_dump_json().encode()) <= _LARGEST_FILE:
            make_state_folder(root)
            _set_aside(root).mkdir(0o700, exist_ok=True)
            (_set_aside(root) / run_id).mkdir(exist_ok=True)
            write_whole(_set_aside(root) / run_id / name, content)


def settle(root: Path, run_id: str, max_age_days: float, *, has_passed: bool) -> None:
    """Keep or drop a finished run's draws, and remove the oldest files that are too many."""
    own, folder, room = _set_aside(root) / run_id, draws_folder(root), _LARGEST_STORE
    with suppress(OSError):
        for path in list(own.iterdir()) if has_passed else ():
            folder.mkdir(0o700, exist_ok=True)
            path.replace(folder / path.name)
        for path in sorted(folder.iterdir(), key=lambda each: -each.stat().st_mtime):
            room -= path.stat().st_size
            if room < 0 or time.time() - path.stat().st_mtime > max_age_days * _DAY_S:
                path.unlink()
    with suppress(OSError):  # a run that was killed has left its draws too
        for path in _set_aside(root).iterdir():
            if path == own or time.time() - path.stat().st_mtime > _DAY_S:
                shutil.rmtree(path)
