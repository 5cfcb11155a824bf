"""Notices when a revision is not run as it was: it reads today's files, or misses an ignored one.

Either would make the baseline look like the candidate, or worse than it is, and so hide a break.
The revision's Python processes log what they look at; see `site/sitecustomize.py`.
"""

import os
import re
from collections.abc import Collection, Iterable
from fnmatch import translate
from pathlib import Path

from pytest_aigate.config.locate import DEFAULT_REPORT_DIR
from pytest_aigate.releases.git.checkout import Checkout, is_installed
from pytest_aigate.releases.git.repository import NEVER_SOURCES, Revision
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.text import listed

_OF_NO_EFFECT = re.compile(
    "|".join(map(translate, (*NEVER_SOURCES, DEFAULT_REPORT_DIR, "*.log", "logs")))
)
_PROGRAMS = (".js", ".mjs", ".cjs", ".jar", ".class", ".dll")
_THE_GATE = Path(__file__).resolve().parents[2]


class StrayFiles:
    def __init__(
        self, revision: Revision, checkout: Checkout, differing: Iterable[str], started: float
    ) -> None:
        """What was written after the run `started` is the candidate's own output."""
        self._top, self._checkout = revision.top, checkout
        ignored = map(self._top.joinpath, revision.ignored_paths())
        self._ignored = {
            path
            for path in ignored
            if self._matters(path) and path.exists() and path.lstat().st_mtime < started
        }
        self._todays = self._ignored | set(map(self._top.joinpath, differing))
        self._shared = {_THE_GATE}
        """The files and folders of the working tree that the revision may read."""
        self._log = checkout.top.with_name("looked-at")
        self._log.touch()
        self._position = 0
        self._is_watched = self._is_cleared = False

    @property
    def variables(self) -> dict[str, str]:
        lacks = {"AIGATE_LACKS_FILES": "1"} if self.left_behind() else {}
        return {"AIGATE_LOOKED_AT": str(self._log), **lacks}

    def share(self, paths: Iterable[Path]) -> None:
        real = (Path(os.path.realpath(path)) for path in paths)
        self._shared |= {path for path in real if not self._top.is_relative_to(path)}

    def left_behind(self) -> list[Path]:
        """The files and folders that git ignores, and that the revision was not given."""
        return sorted(p for p in self._ignored if not os.path.exists(self._counterpart(p)))

    def lacking(self) -> list[str]:
        """The names of what is left behind, less hidden files, which are mostly an editor's."""
        names = (self._name_of(path) for path in self.left_behind())
        return [name for name in names if not re.match(r"(.*/)?\.(?!env|\./)", name)]

    def require_none_unseen(self, links: Collection[Path], *, has_been_told: bool) -> None:
        """Only Python is seen to look at a file. Another program may quietly do without one, or run
        the candidate's build. It `has_been_told` what it needs by a `link` or an `install`.
        """
        if self._is_watched or self._is_cleared:
            return
        if not has_been_told and (lacking := self.lacking()):
            raise ConfigError(
                f"only the candidate has {listed(lacking)}, which git ignores, and it cannot be "
                "seen whether the revision needs that. In a [releases] table of the kind git, "
                "share data with `link`, or give the command that builds code as `install`. "
                "If it needs none of it, write `link = []`"
            )
        for link in filter(self._matters, links):
            if any(self._matters(p) for p in (link, *link.rglob("*")) if p.suffix in _PROGRAMS):
                raise ConfigError(
                    f"link: {self._name_of(link)} holds program code, so the revision could run "
                    "the candidate's build; remove it from `link`, and build it with `install`"
                )
        self._is_cleared = True

    def require_none(self) -> None:
        """Raises ConfigError, and does so again on every later call."""
        with self._log.open("rb") as log:
            log.seek(self._position)
            *entries, _ = log.read().split(b"\0")
        for entry in entries:
            action, _, path = os.fsdecode(entry).partition(" ")
            self._judge(action, self._top / path)
            self._position += len(entry) + 1

    def _judge(self, action: str, path: Path) -> None:
        self._is_watched = True
        if action == "listed":
            for each in self.left_behind():
                if each.parent == path:
                    self._judge("missed", each)
            return
        around = {path, *path.parents}
        if not (os.path.exists(path) and self._matters(path)) or around & self._shared:
            return
        name = self._name_of(path)
        if action == "missed" and around & self._ignored:
            raise ConfigError(
                f"the revision looked for {name}, which git ignores, so only the candidate has it; "
                "in a [releases] table of the kind git, share it with `link`, or give the command "
                "that builds it as `install`. If neither release needs it, delete it"
            )
        if action == "read" and around & self._todays:
            raise ConfigError(
                f"the revision read the working tree's {name}, which is the candidate's; have the "
                "application find it by a relative path or a variable, or, in a [releases] table "
                "of the kind git, share it with `link` or build it with `install`"
            )

    def _name_of(self, path: Path) -> str:
        return os.path.relpath(self._counterpart(path), self._checkout.root)

    def _counterpart(self, path: Path) -> Path:
        return self._checkout.top / path.relative_to(self._top)

    def _matters(self, path: Path) -> bool:
        parts = path.relative_to(self._top).parts
        return not (any(map(_OF_NO_EFFECT.match, parts)) or is_installed(path, self._top))
