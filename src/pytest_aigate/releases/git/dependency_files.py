"""Recognises the files that say which packages an application needs, and reads them."""

import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name, parse_wheel_filename

Read = Callable[[str], str]
"""Reads a file by its path in the repository. A missing file reads as empty."""

REQUIREMENTS = re.compile(
    r"(?i)(^|/)([^/]*(requirements|constraints)[^/]*|requirements/[^/]+)\.(txt|in|lock)$"
)
TOML_LOCKS = ("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml")
BEYOND_UV = ("environment.yml", "environment.yaml", "conda-lock.yml", "pixi.toml", "pixi.lock")
_OF_PYTHON = {
    *("pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "Pipfile.lock", ".python-version"),
    *("uv.toml", *TOML_LOCKS, *BEYOND_UV),
}
_OF_NODE = {
    *("package.json", "package-lock.json", "npm-shrinkwrap.json", "yarn.lock", "pnpm-lock.yaml"),
    *("bun.lock", "bun.lockb"),
}
_OF_OTHERS = re.compile(
    r"go\.(mod|sum)|Cargo\.(toml|lock)|Gemfile(\.lock)?|composer\.(json|lock)|deno\.(json|lock)"
    r"|pom\.xml|.+\.gradle(\.kts)?|.+\.csproj|Dockerfile.*|\.tool-versions|\.nvmrc"
)
_TABLES_OF_PYPROJECT = (
    *(("project", key) for key in ("dependencies", "optional-dependencies", "requires-python")),
    *(("tool", "poetry", key) for key in ("dependencies", "dev-dependencies", "group", "source")),
    *(("dependency-groups",), ("tool", "uv"), ("tool", "pdm", "resolution"), ("tool", "pixi")),
    ("tool", "setuptools", "dynamic", "dependencies"),
)
_PATH_IN_REQUIREMENTS = re.compile(
    r"(?m)^[ \t]*(?:(-e|--editable)[ =]*|(?:-[rcf]|--requirement|--constraint|--find-links)[ =]*"
    r"|[\w.\[\],-]+ *@ *|(?=[^\s#-]\S*/|\./|\S+\.(?:whl|zip|tar\.gz)\b))(?:file:)?([^\s#;\[]+)"
)
_PATH_IN_TOML = re.compile(r'\b(?:(editable)|directory|path|registry|url|file) *= *\[?"([^":]+)"')
_UNREADABLE = (ValueError, TypeError, AttributeError, LookupError, RecursionError)


def is_of_python(path: str) -> bool:
    return posixpath.basename(path) in _OF_PYTHON or bool(REQUIREMENTS.search(path))


def is_of_node(path: str) -> bool:
    return posixpath.basename(path) in _OF_NODE


def is_dependency_file(path: str) -> bool:
    is_of_another = _OF_OTHERS.fullmatch(posixpath.basename(path))
    return is_of_python(path) or is_of_node(path) or bool(is_of_another)


def home_of(path: str) -> str:
    """The folder of the project that a dependency file belongs to. The repository's top is ''."""
    folder = posixpath.dirname(path)
    return posixpath.dirname(folder) if posixpath.basename(folder) == "requirements" else folder


def is_within(path: str, folder: str) -> bool:
    return not folder or path == folder or path.startswith(f"{folder}/")


def table_at(data: Any, *keys: str) -> Any:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def about_packages(path: str, text: str) -> object:
    """The part of a dependency file that decides what is installed, for comparing two versions."""
    name = posixpath.basename(path)
    with suppress(*_UNREADABLE):
        if name == "pyproject.toml":
            data = tomllib.loads(text)
            tables = ((keys, table_at(data, *keys)) for keys in _TABLES_OF_PYPROJECT)
            return [(keys, table) for keys, table in tables if table]
        if name == "package.json":
            wanted = ("ependencies", "overrides", "resolutions")
            return {k: each for k, each in json.loads(text or "{}").items() if k.endswith(wanted)}
    return "" if name == "setup.cfg" and "install_requires" not in text else text.splitlines()


def paths_named(files: Iterable[str], read: Read) -> dict[str, bool]:
    """The files, wheels and folders that these files refer to, and whether each is editable."""
    found: dict[str, bool] = {}
    pending = list(files)
    for path in pending:
        is_toml = posixpath.basename(path) in ("pyproject.toml", *TOML_LOCKS)
        if not (is_toml or path.endswith((".txt", ".in", ".lock"))):
            continue
        text = read(path)
        if path.endswith("pyproject.toml"):  # only the tables about packages count
            tables = str(about_packages(path, text))
            text = re.sub(r"'(\w+)': (\[?)'([^']*)'", r'\1 = \2"\3"', tables)
        for editable, name in (_PATH_IN_TOML if is_toml else _PATH_IN_REQUIREMENTS).findall(text):
            if ":" in name or name.startswith("/") or (is_toml and name == "."):
                continue
            # pip looks for an included file beside this one, and for a package in the project's
            # folder. Both places are tried.
            for folder in {posixpath.dirname(path), home_of(path)}:
                named = posixpath.normpath(posixpath.join(folder, name))
                named = "" if named == "." else named
                if named not in found:
                    found[named] = bool(editable)
                    pending.append(named)
    return found


def versions_asked_for(path: str, text: str) -> dict[str, list[SpecifierSet]]:
    """For each package, the ranges of versions that a file allows. Any one of them will do."""
    found: dict[str, list[SpecifierSet]] = {}
    with suppress(*_UNREADABLE):  # the installer will report a broken file
        for line in _requirement_lines(path, text):
            with suppress(InvalidRequirement):
                asked = Requirement(line)
                if asked.marker is None:
                    found.setdefault(canonicalize_name(asked.name), []).append(asked.specifier)
    return found


def _requirement_lines(path: str, text: str) -> Iterator[str]:
    name = posixpath.basename(path)
    if name == "pyproject.toml":
        yield from table_at(tomllib.loads(text), "project", "dependencies") or ()
    elif name in TOML_LOCKS:
        data = tomllib.loads(text)
        for package in data.get("package") or data.get("packages") or ():
            is_the_project = table_at(package, "source", "editable")
            if "version" in package and not is_the_project:
                yield f"{package['name']}=={package['version']}"
    elif name == "Pipfile.lock":
        for package, entry in json.loads(text)["default"].items():
            yield package + entry.get("version", "")
    else:
        for line in text.splitlines():
            line = re.split(r"(^|\s)(#|--hash|\\$)", line)[0].strip()
            if line.endswith(".whl"):
                package, version, *_ = parse_wheel_filename(line.rpartition("/")[2])
                line = f"{package}=={version}"
            yield line
