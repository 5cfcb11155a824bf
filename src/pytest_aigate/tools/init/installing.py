"""The commands that install a project in CI as its own team does: with uv, Poetry or pip."""

import json
import os.path
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from pytest_aigate.config.locate import parse_toml
from pytest_aigate.releases.git.dependency_files import table_at

_OURSELVES = re.compile(r"(?i)pytest[-_]aigate")
_USUAL_NAME = re.compile(r"([-_]?(requirements|base|common|main|prod|production|dev|tests?))+")


def install_commands(root: Path, top: Path, settings: str) -> tuple[list[str], str | None]:
    """The commands, to run in `root`, and advice if they would not install the gate itself.

    They cover each folder from the repository's top down to that of gate.toml, and each folder
    just below it that the settings name. Failing those, they cover the first that has any.
    A command or a service also gets the Node packages that are installed there today.
    """
    commands, advice = _for_python(root, top, settings)
    runs_a_program = re.search(r"\b(start|argv) *=|cmd:", settings)
    for folder in (root, *sorted(root.glob("[!.]*"))) if runs_a_program else ():
        if all(os.path.exists(folder / name) for name in ("package-lock.json", "node_modules")):
            commands.append(f"npm ci --prefix {_relative(folder, root)}")
    return commands, advice


def _for_python(root: Path, top: Path, settings: str) -> tuple[list[str], str | None]:
    above = [folder for folder in (*reversed(root.parents), root) if folder.is_relative_to(top)]
    below = [folder for folder in sorted(root.glob("[!.]*")) if any(_commands_in(folder, top))]
    named = [
        folder for folder in below if re.search(rf"\b{re.escape(folder.name)}[./\"]", settings)
    ]
    folders = [folder for folder in above if any(_commands_in(folder, top))] + named or below[:1]
    commands = [
        command if folder == root else f"(cd {_relative(folder, root)} && {command})"
        for folder in folders
        for command in _commands_in(folder, top)
    ]

    lists = (path for folder in folders for path in (folder / "pyproject.toml", *_lists_in(folder)))
    if any(_OURSELVES.search(_text(path)) for path in lists):
        return commands, None
    if address := _own_address():
        requirement = shlex.quote(f"pytest-aigate @ {address}")
        return [*commands, f"python -m pip install {requirement}"], None
    advice = (
        "The workflow installs the gate with your project. Add `pytest-aigate @ git+URL`, with its "
        f"repository's URL, to {'your dependencies' if commands else 'requirements.txt'}."
    )
    return commands or ["pip install -r requirements.txt"], advice


def _relative(folder: Path, root: Path) -> str:
    return shlex.quote(Path(os.path.relpath(folder, root)).as_posix())


def _commands_in(folder: Path, top: Path) -> Iterator[str]:
    """They all install into the active environment, and remove nothing from it."""
    pyproject: dict[str, Any] = {}
    with suppress(ValueError):  # the installer will say what is wrong with it
        pyproject = parse_toml(_text(folder / "pyproject.toml"))
    extras = _for_tests(table_at(pyproject, "project", "optional-dependencies"))
    groups = [f"--group={name}" for name in _for_tests(pyproject.get("dependency-groups"))]
    if os.path.isfile(folder / "uv.lock"):
        options = shlex.join([*groups, *(f"--extra={name}" for name in extras)])
        yield "command -v uv || pipx install uv"
        yield f"uv sync --locked --active --inexact --all-packages {options}".strip()
        return
    if os.path.isfile(folder / "poetry.lock") or table_at(pyproject, "tool", "poetry"):
        install = shlex.join(
            ["poetry", "install", "--all-groups", *(f"--extras={name}" for name in extras)]
        )
        yield "command -v poetry || pipx install poetry"
        yield f"{{ {install} || {install} --no-root; }}"  # an application need not be a package
        return

    lists = [
        path.relative_to(folder).as_posix()
        for path in _lists_in(folder)
        if _USUAL_NAME.fullmatch(path.stem) or _OURSELVES.search(_text(path))
    ]
    arguments = [word for name in lists for word in ("-r", name)]
    above = (parent for parent in folder.parents if parent.is_relative_to(top))
    is_in_a_workspace = any(os.path.isfile(parent / "uv.lock") for parent in above)
    is_a_package = "build-system" in pyproject or os.path.isfile(folder / "setup.py")
    if not is_in_a_workspace and (is_a_package or ("project" in pyproject and not lists)):
        arguments += ["-e", f".[{','.join(extras)}]" if extras else "."]
    if groups and not is_in_a_workspace:
        arguments += groups
        yield "pip install --upgrade pip"  # --group is new in pip 25.1
    if arguments:
        yield shlex.join(["pip", "install", *arguments])


def _for_tests(packages: dict[str, Any] | None) -> list[str]:
    """The names of the extras or groups that hold the gate, or that usually hold pytest."""
    return [
        name
        for name, listed in (packages or {}).items()
        if _USUAL_NAME.fullmatch(name) or _OURSELVES.search(str(listed))
    ]


def _lists_in(folder: Path) -> list[Path]:
    return sorted([*folder.glob("*requirements*.txt"), *folder.glob("requirements/*.txt")])


def _text(path: Path) -> str:
    return path.read_text("utf-8", "replace") if os.path.isfile(path) else ""


def _own_address() -> str | None:
    """The repository and commit that this copy of the gate was installed from, if CI can use it."""
    origin = json.loads(distribution("pytest-aigate").read_text("direct_url.json") or "{}")
    commit, url = table_at(origin, "vcs_info", "commit_id"), origin.get("url", "")
    return f"git+{url}@{commit}" if commit and re.fullmatch(r"https://[^@]+", url) else None
