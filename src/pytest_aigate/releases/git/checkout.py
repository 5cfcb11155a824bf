"""A revision's files in a temporary folder, and how to run things there."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from pytest_aigate.releases.git.repository import Revision
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.files import claim, is_claimed

_PREFIX = "aigate-git-"
_IN_USE = "in-use"
_START_UP_CODE = Path(__file__).parent / "site"


def write_revision(revision: Revision, top: Path, root: Path, links: Iterable[str]) -> None:
    """Write the revision's files to `top`, and link the untracked files in `links` into it.

    `links` are relative to `root`, the folder of gate.toml in the working tree.
    """
    revision.export(top, top.with_name("index"))
    (top / root.resolve().relative_to(revision.top)).mkdir(parents=True, exist_ok=True)
    for original in map(root.joinpath, links):
        inside = original.parent.resolve() / original.name
        if not inside.exists() or not revision.holds(inside):
            raise ConfigError(
                f"link: {original} is not in the repository; create it, or remove it from `link`"
            )
        link = top / inside.relative_to(revision.top)
        if os.path.lexists(link):
            raise ConfigError(
                f"link: the revision already has {original.name}; remove it from `link`"
            )
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(inside)


class Checkout:
    def __init__(self, revision: Revision, root: Path, name: str) -> None:
        """`root` is the folder of gate.toml in the working tree. Each worker gives one `name`."""
        _remove_abandoned()
        self.working_tree, self.name = revision.top, name
        scratch = Path(tempfile.mkdtemp(prefix=_PREFIX)).resolve()
        self.mark = (scratch / "starting").open("wb")
        """The checkout stays for as long as any process has this open."""
        claim(self.mark)
        with suppress(PermissionError):  # on Windows, where it is then never cleaned up
            (scratch / "starting").rename(scratch / _IN_USE)
        self.top = scratch / "files"
        self.root = self.top / root.resolve().relative_to(revision.top)
        self.has_additions = False

    def add_what_was_built(self, built: Path) -> None:
        """Link in the files that an `install` command added to `built`, a copy of the revision."""
        self.has_additions = True
        for folder, folders, names in os.walk(built):
            here = self.top / Path(folder).relative_to(built)
            for name in (*folders, *names):
                if not os.path.lexists(here / name):
                    (here / name).symlink_to(Path(folder, name))
            folders[:] = [name for name in folders if not (here / name).is_symlink()]

    def counterpart(self, path: str) -> str:
        """For an absolute path into the working tree, the same place in the checkout."""
        if os.path.isabs(path) and not is_installed(Path(path), self.working_tree):
            for spelling in (os.path.normpath(path), os.path.realpath(path)):
                if Path(spelling).is_relative_to(self.working_tree):
                    return str(self.top / Path(spelling).relative_to(self.working_tree))
        return path

    def with_own_paths(self, setting: str) -> str:
        """The setting, in which each path into the working tree leads to the revision's own file.

        A path that the revision lacks is left as it is, since it may be that of a log or a key.
        """
        if "\0" in setting:
            return setting
        places = ((each, self.counterpart(each)) for each in setting.split(os.pathsep))
        return os.pathsep.join(own if os.path.exists(own) else each for each, own in places)

    def environment(
        self, variables: Mapping[str, str], sources: Iterable[Path], *, has_own_packages: bool
    ) -> dict[str, str]:
        """The variables for a process that must import the revision's code.

        The checkout comes first on the path, since an installed copy of the application is the
        candidate's. `sources` are the working tree's folders that the application is imported from.
        """

        def moved(paths: Iterable[object]) -> list[str]:
            return [self.counterpart(str(each)) for each in paths if each]

        usual = [self.root, self.root / "src", self.top / "src"]
        given = moved(variables.get("PYTHONPATH", "").split(os.pathsep))
        own = [*map(str, filter(Path.is_dir, usual)), *moved([*sources, *sys.path]), *given]
        imports = [
            str(_START_UP_CODE),
            *(each for each in own if Path(each).is_relative_to(self.top)),
            # Any other folder may hold today's packages.
            *(each for each in given if not (has_own_packages and os.path.isabs(each))),
        ]
        return {
            **{name: self.with_own_paths(value) for name, value in variables.items()},
            "PATH": os.pathsep.join(moved(os.get_exec_path(variables))),
            "PWD": str(self.root),
            "PYTHONPATH": os.pathsep.join(dict.fromkeys(imports)),
            "AIGATE_WORKING_TREE": str(self.working_tree),
            "AIGATE_CHECKOUT": str(self.top),
        }

    def remove(self) -> None:
        self.mark.close()
        if not is_claimed(self.top.parent / _IN_USE):
            shutil.rmtree(self.top.parent, ignore_errors=True)
        _remove_abandoned()  # such as that of another worker, whose service this one used


def is_installed(path: Path, working_tree: Path) -> bool:
    """Whether the path is in a package folder inside the working tree, such as `.venv`."""
    inner = [each for each in (path, *path.parents) if working_tree in each.parents]
    return any(
        each.name in ("node_modules", "site-packages")
        or any(os.path.exists(each / mark) for mark in ("pyvenv.cfg", "conda-meta"))
        for each in inner
    )


def _remove_abandoned() -> None:
    """Remove the checkouts that killed processes left behind."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        if os.path.exists(folder / _IN_USE) and not is_claimed(folder / _IN_USE):
            shutil.rmtree(folder, ignore_errors=True)
