"""Finds gate.toml. This runs on every pytest start, so it imports next to nothing."""

import os.path
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.files import read_text

CONFIG_NAME = "gate.toml"
DEFAULT_REPORT_DIR = "aigate-report"
MAX_CONFIG_BYTES = 2**20
CASE_SUFFIXES = (".yaml", ".yml")
_FILE_ERRORS = (ConfigError, OSError, ValueError, TypeError, AttributeError, RecursionError)
_MOST_DOTS = 100
_KEY_AND_DOT = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\."""
_KEY_WITH_TOO_MANY_DOTS = rf"(?m)(?:^|[\[{{,])(?:{_KEY_AND_DOT}){{{_MOST_DOTS}}}"


def nearest_config(starts: Iterable[Path]) -> Path | None:
    seen: set[Path] = set()
    for start in starts:
        for folder in (start, *start.parents):
            if folder in seen:
                break
            seen.add(folder)
            if os.path.isfile(folder / CONFIG_NAME):
                return folder / CONFIG_NAME
    return None


def stray_settings(config: Path) -> str | None:
    """An error message if the nearest pyproject.toml has a table for us, which is never read."""
    for folder in config.parents:
        if os.path.isfile(path := folder / "pyproject.toml"):
            with suppress(*_FILE_ERRORS):  # a broken one is for other tools to report
                text = read_text(path)
                tools = parse_toml(text).get("tool", {}) if "aigate" in text else {}
                for name in tools.keys() & {"aigate", "pytest-aigate", "pytest_aigate"}:
                    return (
                        f"{path}: [tool.{name}] is not read; move its settings to {CONFIG_NAME}, "
                        f"where [tool.{name}.run] becomes [run]"
                    )
            break
    return None


def golden_folder(config: Path, profile: str | None = None) -> Path | None:
    """Where the cases are, known early enough to load the conftest files among them.

    A broken file gives None here, and a proper error when it is read in full.
    """
    try:
        name = _table(_peek(config), "run", profile).get("golden", "golden")
        return Path(os.path.normpath(config.parent / os.path.expandvars(name)))
    except _FILE_ERRORS:
        return None


def _table(written: dict[str, Any], name: str, profile: str | None) -> dict[str, Any]:
    return {**written.get(name, {}), **written.get("profiles", {}).get(profile, {}).get(name, {})}


def expects_cases(config: Path) -> bool:
    """False for another tool's gate.toml, and for one that only sets up checks in plain tests."""
    return bool(_peek(config).keys() & {"run", "gate", "releases", "datasets"})


def holds(folder: Path, path: Path) -> bool:
    """Whether `path` is `folder` or lies in it, as written or once links are followed."""
    real = os.path.realpath
    return path.is_relative_to(folder) or Path(real(path)).is_relative_to(real(folder))


def parse_toml(text: str) -> dict[str, Any]:
    """tomllib's memory grows with the square of a dotted key's length, so that is checked first."""
    import tomllib

    if text.count(".") >= _MOST_DOTS and re.search(_KEY_WITH_TOO_MANY_DOTS, text):
        raise RecursionError
    return tomllib.loads(text)


def _peek(config: Path) -> dict[str, Any]:
    return parse_toml(read_text(config, MAX_CONFIG_BYTES)) if config.exists() else {}
