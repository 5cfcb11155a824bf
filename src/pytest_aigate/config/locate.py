"""Finds gate.toml. This runs on every pytest start, so it imports next to nothing."""

from __future__ import annotations

import os.path
from collections.abc import Iterable
from pathlib import Path

CONFIG_NAME = "gate.toml"


def nearest_config(starts: Iterable[Path]) -> Path | None:
    for start in starts:
        for folder in (start, *start.parents):
            if (folder / CONFIG_NAME).is_file():
                return folder / CONFIG_NAME
    return None


def golden_folder(config: Path, profile: str | None = None) -> Path | None:
    """Where the cases are, known early enough to load the conftest files among them.

    A broken file gives None here, and a proper error when it is read in full.
    """
    import tomllib

    try:
        written = tomllib.loads(config.read_text("utf-8-sig") if config.exists() else "")
        overlaid = written.get("profiles", {}).get(profile, {}).get("run", {})
        name = os.path.expandvars((written.get("run", {}) | overlaid).get("golden", "golden"))
    except (OSError, ValueError, TypeError, AttributeError, RecursionError):
        return None
    return Path(os.path.normpath(config.parent / name))
