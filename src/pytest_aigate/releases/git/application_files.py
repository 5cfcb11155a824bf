"""Finds the files that a Python or command release names, without importing anything."""

import importlib.util
import os.path
import re
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import PathFinder
from itertools import pairwise
from pathlib import Path
from typing import Any

from pytest_aigate.guest.functions import file_of, module_of
from pytest_aigate.releases.base import Release
from pytest_aigate.releases.command import command_of
from pytest_aigate.releases.python import PythonRelease

_SERVED = re.compile(r"([^\W\d][\w.]*):[^\W\d][\w.]*(\(\))?")
"""An application as uvicorn and gunicorn name it."""


def command_words(release: Release[Any]) -> list[str]:
    """Those of its command, and of a shell script that this runs."""
    argv = command_of(release.settings)
    if not argv or not (Path(argv[0]).stem in ("sh", "bash", "env") or argv[0].endswith(".sh")):
        return list(argv)
    scripts = filter(os.path.isfile, (release.root / each for each in argv if each.endswith(".sh")))
    text = "\n".join([*argv, *(script.read_text("utf-8", "replace") for script in scripts)])
    return re.findall(r"""[^\s;&|()"']+""", re.sub(r"(?m)^\s*#.*", "", text))


def modules_named(release: Release[Any]) -> list[str]:
    if isinstance(release, PythonRelease):
        return [module_of(release.settings.target)]
    argv = command_of(release.settings)
    served = [found[1] for found in map(_SERVED.fullmatch, argv) if found]
    return [*served, *(name for option, name in pairwise(argv) if option == "-m")]


def _folders_named(release: Release[Any]) -> list[Path]:
    """The folders that its arguments name, as `--app-dir` does, or that hold its scripts."""
    names = [each.rpartition("=")[2] for each in command_words(release)]
    if isinstance(release, PythonRelease):
        names = [file_of(release.settings.target) or ""]
    paths = (Path(os.path.normpath(release.root.resolve() / each)) for each in names if each)
    return [each.parent if os.path.isfile(each) else each for each in paths if os.path.exists(each)]


def import_folders(release: Release[Any]) -> Iterator[Path]:
    """The folders from which the release's modules would be imported in the working tree."""
    for module in modules_named(release):
        package = module.partition(".")[0]
        with suppress(ImportError, ValueError):
            folders = list(map(str, [release.root, *_folders_named(release)]))
            if spec := PathFinder.find_spec(package, folders) or importlib.util.find_spec(package):
                places = spec.submodule_search_locations or filter(None, [spec.origin])
                yield from (Path(place).resolve().parent for place in places)


def code_folders(release: Release[Any]) -> list[Path]:
    """The folders that hold gate.toml, the release's modules and its scripts."""
    folders = _folders_named(release)
    for folder in import_folders(release):
        folders += [folder.joinpath(*name.split(".")[:-1]) for name in modules_named(release)]
    return [release.root.resolve(), *folders]
