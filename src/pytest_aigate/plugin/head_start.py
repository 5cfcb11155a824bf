"""Gives a large run's HTTP client a process of its own, which loads while this one does."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Any

import pytest

from pytest_aigate.config.locate import CASE_SUFFIXES, release_kinds
from pytest_aigate.releases.host_launch import LIBRARIES, Launched

_BYTES_WORTH_A_HOST = 100_000
ONLY_LOOKING = (
    "collectonly",
    "setuponly",
    "setupplan",
    "showfixtures",
    "show_fixtures_per_test",
    "cacheshow",
    "aigate_estimate",
)
_FEW_CALLS_HERE = (*ONLY_LOOKING, "help", "keyword", "markexpr", "lf", "numprocesses", "tx")


def launch_host(
    config: pytest.Config, path: Path, golden: Path | None, given: Mapping[str, Any]
) -> Launched | None:
    """It goes by a glance at the files. A wrong guess only costs time."""
    if (
        sys.platform == "win32"
        or (os.cpu_count() or 1) < 2
        or hasattr(config, "workerinput")
        or any(config.getoption(name, None) for name in _FEW_CALLS_HERE)
        or any("::" in argument for argument in config.args)
    ):
        return None
    libraries = [name for kind in release_kinds(path, given) for name in LIBRARIES.get(kind, ())]
    with suppress(OSError):
        if libraries and golden and _is_large(golden):
            launched = Launched(libraries, Path.cwd())  # SSL_CERT_FILE may be relative
            config.add_cleanup(launched.socket.close)
            config.add_cleanup(launched.kill)
            return launched
    return None


def _is_large(golden: Path) -> bool:
    files = (each for each in golden.rglob("*") if each.suffix.lower() in CASE_SUFFIXES)
    return any(so_far > _BYTES_WORTH_A_HOST for so_far in accumulate(map(os.path.getsize, files)))
