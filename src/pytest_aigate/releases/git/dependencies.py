"""Tells whether a revision needs other packages than those that are installed today."""

import json
import os
import posixpath
import subprocess
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from pytest_aigate.releases.git import dependency_files as files
from pytest_aigate.releases.git.checkout import is_installed
from pytest_aigate.releases.git.repository import Revision
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.text import listed

_LIST_PACKAGES = (
    "import importlib.metadata as m, json; print(); "
    "print(json.dumps([(d.metadata['Name'], d.version) for d in m.distributions()]))"
)
_TIME_TO_LIST_S = 60


def installed_in(python: str, environment: Mapping[str, str]) -> dict[str, str]:
    """The version of each package that this interpreter would import."""
    try:
        done = subprocess.run(
            [python, "-c", _LIST_PACKAGES],
            env=environment,
            cwd=Path(python).parent,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
            timeout=_TIME_TO_LIST_S,
        )
        found = json.loads(done.stdout.splitlines()[-1])
    except (OSError, subprocess.SubprocessError, ValueError, IndexError):
        raise ConfigError(f"{python} cannot list its packages; check that it runs") from None
    return {canonicalize_name(name): version for name, version in reversed(found) if name}


class Dependencies:
    """Paths of the type `str` are relative to the repository's top folder."""

    def __init__(
        self,
        revision: Revision,
        differing: Collection[str],
        application: Iterable[Path],
        python: str,
        environment: Mapping[str, str],
    ) -> None:
        """`application` lists the code's folders. `python` and `environment` are the
        candidate's.
        """
        self.revision, self._candidate = revision, (python, environment)
        self._differing = differing
        folders = (each for folder in application for each in (folder, *folder.parents))
        inside = (each.relative_to(revision.top) for each in folders if revision.holds(each))
        self.homes = sorted({"/".join(each.parts) for each in inside}, key=len, reverse=True)
        """The folders whose dependency files are the application's, the nearest first."""

    @cached_property
    def installed_today(self) -> dict[str, str]:
        return installed_in(*self._candidate)

    def _differs(self, path: str) -> bool:
        then, now = self.revision.read(path), self.revision.read_today(path)
        return files.about_packages(path, then) != files.about_packages(path, now)

    @cached_property
    def changed_for_node(self) -> list[str]:
        own = (path for path in self._differing if files.home_of(path) in self.homes)
        return [path for path in own if files.is_of_node(path) and self._differs(path)]

    @cached_property
    def changed_for_python(self) -> list[str]:
        named = files.paths_named(self._own_files_today(), self.revision.read_today)

        def counts(path: str) -> bool:
            around = [name for name in named if files.is_within(path, name)]
            if files.is_of_python(path):
                is_own = files.home_of(path) in self.homes or set(around) - set(self.homes)
                return self._differs(path) and (bool(is_own) or self._was_installed_from(path))
            # An editable package needs no rebuild: it is imported from the revision's own files.
            return any(not named[name] and name not in self.homes for name in around)

        return list(filter(counts, self._differing))

    def _own_files_today(self) -> list[str]:
        found = []
        for home in self.homes:
            for folder in (home, posixpath.join(home, "requirements")):
                with suppress(OSError):
                    names = (each.name for each in (self.revision.top / folder).iterdir())
                    found += [posixpath.join(folder, name) for name in names]
        return list(filter(files.is_of_python, found))

    def _was_installed_from(self, path: str) -> bool:
        """Whether today's environment was installed from this file.

        The sign is an installed package that the file allows now, and did not allow at the
        revision.
        """
        then, now = self._versions_asked_for(path)
        return any(
            self._is_installed(name, now[name]) and self._is_installed(name, then[name]) is False
            for name in then.keys() & now.keys()
        )

    def _versions_asked_for(self, path: str) -> list[dict[str, list[SpecifierSet]]]:
        texts = self.revision.read(path), self.revision.read_today(path)
        return [files.versions_asked_for(path, text) for text in texts]

    def _is_installed(self, name: str, allowed: list[SpecifierSet]) -> bool | None:
        """Whether the installed version is an allowed one. None if the package is not installed."""
        version = self.installed_today.get(name)
        return any(each.contains(version, True) for each in allowed) if version else None

    def changed_packages(self) -> dict[str, tuple[str, list[SpecifierSet]]]:
        """The packages whose allowed versions changed, each with its file and today's versions."""
        found: dict[str, tuple[str, list[SpecifierSet]]] = {}
        for path in self.changed_for_python:
            if files.is_of_python(path) or path.endswith(".txt"):
                then, now = self._versions_asked_for(path)
                found |= {name: (path, now[name]) for name in now if now[name] != then.get(name)}
        return found

    def require_the_candidate_to_have_them(self) -> None:
        """Raise ConfigError if a changed requirement has not been installed.

        The candidate would otherwise be tested on the old packages, and pass for the new ones.
        """
        stale = [
            f"{path} asks for {name}{allowed[0]}, but {self.installed_today[name]} is installed"
            for name, (path, allowed) in self.changed_packages().items()
            if self._is_installed(name, allowed) is False
        ]
        if stale:
            raise ConfigError(
                f"the candidate would not run on its own packages: {listed(stale, 3)}; "
                "install its dependencies again"
            )

    def how_to_get_node_modules(self, root: Path, links: list[str]) -> dict[str, list[str]]:
        """A `link` to today's, if the revision's would be the same, or else an `install`."""
        revision, top = self.revision, self.revision.top
        committed = (path.partition("node_modules/") for path in revision.files)
        tracked = {home.rstrip("/") for home, is_a_package, _ in committed if is_a_package}
        homes = [home for home in self.homes if home not in tracked]
        today = [folder for home in homes if (folder := top / home / "node_modules").is_dir()]
        # A workspace's packages are links to the working tree, and so hold the candidate's code.
        own = [
            f"{package.name} is a link into the working tree"
            for folder in today
            for package in (*folder.glob("*"), *folder.glob("@*/*"))
            if revision.holds(package.resolve()) and not is_installed(package.resolve(), top)
        ]
        reasons = [*(f"{path} changed" for path in self.changed_for_node), *own]
        locked = (h for h in homes if posixpath.join(h, "package-lock.json") in revision.files)
        if reasons and (home := next(locked, None)) is not None:
            return {"install": ["npm", "ci", "--prefix", os.path.relpath(top / home, root)]}
        if reasons and today:
            raise ConfigError(
                f"{listed(reasons, 3)}, so today's node_modules is not the revision's; "
                'give the baseline\'s table a command such as install = "npm ci"'
            )
        named = {os.path.normpath(root / each) for each in links}
        return {"link": [*links, *(os.path.relpath(e, root) for e in today if str(e) not in named)]}
