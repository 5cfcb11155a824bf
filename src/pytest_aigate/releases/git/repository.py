"""Reads a git repository. Nothing here writes to it, not even to its index."""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pytest_aigate.util.environment import is_ci
from pytest_aigate.util.errors import ConfigError

# Without these settings, git could write under .git, run the user's hooks, or overlook files.
_SETTINGS = (
    "core.splitIndex=false",
    "core.sparseCheckout=false",
    "core.fsmonitor=false",
    "core.ignoreStat=false",
    "core.checkStat=default",
    "core.trustCtime=true",
    "diff.autoRefreshIndex=false",
    f"core.hooksPath={os.devnull}",
)
# git sets these when it runs a hook, and pytest may have been started from one.
_OF_ANOTHER_COMMAND = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
_SOURCES = (
    *(f"*.{suffix}" for suffix in ("py", "js", "mjs", "ts", "rb", "sh", "prompt", "j2", "jinja*")),
    *(f"*{word}*.{suffix}" for word in ("prompt", "system") for suffix in ("txt", "md")),
)
_LARGEST_FILE_TO_COMPARE = 2**24
_SUBMODULE, _LINK = "160000", "120000"
NEVER_SOURCES = (
    *("__pycache__", "*.pyc", "*.egg-info", "site-packages", "node_modules", ".venv", ".DS_Store"),
    *(".aigate", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".coverage"),
    *("aigate-cases.json", "aigate-gate.json"),
)
"""Patterns for the names of files and folders that tools leave in a working tree."""


def _git(folder: Path, *arguments: str, given: bytes = b"", **variables: str) -> bytes:
    inherited = {k: v for k, v in os.environ.items() if k not in _OF_ANOTHER_COMMAND}
    settings = [part for each in _SETTINGS for part in ("-c", each)]
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", *settings, *arguments],
            cwd=folder,
            env=inherited | variables,
            input=given,
            capture_output=True,
        )
    except (OSError, ValueError) as error:
        raise ConfigError(f"git cannot be run ({error}); install it") from None
    if done.returncode:
        raise ConfigError(" ".join(os.fsdecode(done.stderr).split()).removeprefix("fatal: "))
    return done.stdout


def _names(listing: bytes) -> list[str]:
    return os.fsdecode(listing).split("\0")[:-1]


def _line(folder: Path, *arguments: str) -> str:
    return os.fsdecode(_git(folder, *arguments)).rstrip("\r\n")


def _is_shallow(top: Path) -> bool:
    return _line(top, "rev-parse", "--is-shallow-repository") == "true"


def _edits(folder: Path, commit: str, *paths: str) -> bytes:
    plain = ("--no-ext-diff", "--no-textconv", "--no-color", "--full-index")
    return _git(folder, "diff-index", "--patch", *plain, commit, "--", ":/", *paths)


def is_tracked(folder: Path, name: str) -> bool | None:
    """Whether git has this entry of the folder, or a file in it. None outside a repository."""
    if not any(os.path.exists(each / ".git") for each in (folder, *folder.parents)):
        return None
    with suppress(ConfigError):
        return bool(_git(folder, "ls-files", "--", f":(icase,literal){name}"))
    return True


def default_branch(top: Path) -> str:
    for name in ("refs/remotes/origin/HEAD", "refs/heads/main", "refs/heads/master"):
        with suppress(ConfigError):
            found = _line(top, "rev-parse", "--verify", "--abbrev-ref", name)
            return found.removeprefix("origin/")
    return "main"


def state_of(config: Path) -> tuple[str | None, str | None, str | None]:
    """The current commit, a hash of uncommitted edits, and a hash of untracked code and prompts.

    gate.toml is left out, so that a run can be resumed with a larger budget. So are the decisions
    beside it, which a review of any other run adds to.
    """
    if any(os.path.exists(each / ".git") for each in config.parents):
        with suppress(ConfigError):
            commit = _line(config.parent, "rev-parse", "--verify", "HEAD")
            own = (config.name, f"{config.stem}.decisions.json")
            edits = _edits(config.parent, commit, *(f":(exclude,literal){name}" for name in own))
            edited = hashlib.sha256(edits).hexdigest()[:16] if edits else None
            return commit, edited, _untracked_sources(config.parent)
    return None, None, None


def _untracked_sources(folder: Path) -> str:
    """A hash of untracked code and prompts. The run itself may write other untracked files."""
    wanted = [f":(top){pattern}" for pattern in _SOURCES]
    installed = [f"--exclude={name}/" for name in ("site-packages", "node_modules")]
    listing = _git(folder, "ls-files", "-z", "--others", "--exclude-standard", *installed, *wanted)
    hashed = hashlib.sha256(listing)
    for name in filter(None, listing.split(b"\0")):
        with suppress(OSError), (folder / os.fsdecode(name)).open("rb") as file:
            hashed.update(hashlib.file_digest(file, "sha256").digest())
    return hashed.hexdigest()[:16]


@dataclass(frozen=True)
class Revision:
    top: Path
    """The root of the working tree."""
    commit: str

    @classmethod
    def find(cls, folder: Path, ref: str) -> Revision:
        """`REF...` is the merge base of HEAD and REF: the commit that this branch started from."""
        top = Path(_line(folder, "rev-parse", "--show-toplevel")).resolve()
        name = ref.removesuffix("...")
        problem, fix = f"the repository has no commit '{name}'", "correct it, or fetch it"
        try:
            commit = _line(top, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
            problem, fix = f"HEAD shares no commit with '{name}'", "name another revision"
            return cls(top, commit if name == ref else _line(top, "merge-base", "HEAD", commit))
        except ConfigError:
            if _is_shallow(top):
                fix = "the clone is shallow, so fetch it with its history"
            raise ConfigError(f"{problem}; {fix}") from None

    def is_under_test(self) -> bool:
        """Whether CI has checked out this very commit. Untracked files are the job's own there."""
        if not is_ci() or self.commit != _line(self.top, "rev-parse", "HEAD"):
            return False
        return not self.differing_paths().keys() & {*self.files, *self.tracked_today()}

    def commits_that_head_lacks(self) -> int:
        """0 in a shallow clone, whose history is too short to tell."""
        if _is_shallow(self.top):
            return 0
        return int(_line(self.top, "rev-list", "--count", f"HEAD..{self.commit}", "--"))

    def holds(self, path: Path) -> bool:
        return path.is_relative_to(self.top)

    def path_of(self, file: Path) -> str:
        """The file's path from the top of the repository, after following links."""
        return Path(os.path.relpath(os.path.realpath(file), self.top)).as_posix()

    @cached_property
    def files(self) -> dict[str, str]:
        """git's id for each file's content, by its path. A submodule is listed as one file."""
        entries = _names(_git(self.top, "ls-tree", "-r", "-z", "--full-tree", self.commit))
        return {path: about.split()[2] for about, _, path in (e.partition("\t") for e in entries)}

    def read_bytes(self, path: str) -> bytes:
        """The file as it was at this revision. Empty if it did not exist, or is a submodule."""
        with suppress(KeyError, ConfigError):
            return _git(self.top, "cat-file", "blob", self.files[path])
        return b""

    def read(self, path: str) -> str:
        return self.read_bytes(path).decode("utf-8-sig", "replace")

    def read_today(self, path: str) -> str:
        """The file as it is in the working tree. Empty if it does not exist."""
        file = self.top / path
        return file.read_bytes().decode("utf-8-sig", "replace") if os.path.isfile(file) else ""

    def before_and_now(self, path: str) -> tuple[str, str]:
        """The two texts of a file, or none if it is too large to compare."""
        file = self.top / path
        with suppress(OSError):
            if not file.exists() or file.stat().st_size <= _LARGEST_FILE_TO_COMPARE:
                return self.read(path), self.read_today(path)
        return "", ""

    def files_with(self, word: str) -> list[str]:
        """The text files that have this word today, but for those that git ignores."""
        try:
            return _names(_git(self.top, "grep", "-lzIwF", "--untracked", "-e", word))
        except ConfigError as error:
            if str(error):  # git also fails when it finds none, but then says nothing
                raise
            return []

    def tracked_today(self) -> set[str]:
        return set(_names(_git(self.top, "ls-files", "-z", "--recurse-submodules")))

    def newly_tracked_though_ignored(self) -> list[str]:
        listing = _git(self.top, "ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
        return [path for path in _names(listing) if path not in self.files]

    def ignored_paths(self) -> list[str]:
        """What git ignores in the working tree. A folder stands for all that is in it."""
        options = ("-z", "--others", "--ignored", "--exclude-standard", "--directory")
        return _names(_git(self.top, "ls-files", *options))

    def differing_paths(self) -> dict[str, bool]:
        """The paths that were added, edited or deleted since, and whether each is a plain file.

        A link is not one, nor is a submodule that cannot be looked into. Untracked files count,
        unless git ignores them. A renamed file is listed under both names.
        """
        with tempfile.TemporaryDirectory() as scratch:
            own: dict[str, Any] = {"GIT_INDEX_FILE": os.path.join(scratch, "index")}
            self._copy_the_index(own)
            options = ("--raw", "-z", "--no-renames", "--no-abbrev", "--ignore-submodules=none")
            fields = _names(_git(self.top, "diff-index", *options, self.commit, **own))
        found: dict[str, bool] = {}
        for about, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, old_id, *_ = about.lstrip(":").split()
            found[path] = not {old_mode, new_mode} & {_LINK, _SUBMODULE}
            if old_mode == new_mode == _SUBMODULE and (self.top / path / ".git").exists():
                with suppress(ConfigError):  # a shallow submodule lacks the earlier commit
                    inner = Revision(self.top / path, old_id).differing_paths()
                    del found[path]
                    found |= {f"{path}/{name}": is_plain for name, is_plain in inner.items()}
        left_out = [f"--exclude={name}" for name in NEVER_SOURCES]
        untracked = _git(self.top, "ls-files", "-z", "--others", "--exclude-standard", *left_out)
        for path in _names(untracked):
            found[path.rstrip("/")] = not (path.endswith("/") or os.path.islink(self.top / path))
        return dict(sorted(found.items()))

    def _copy_the_index(self, own: dict[str, Any]) -> None:
        """Make a fresh copy of git's index, without the flags that make git skip a file."""
        with suppress(FileNotFoundError):
            index = self.top / _line(self.top, "rev-parse", "--git-path", "index")
            shutil.copy2(index, own["GIT_INDEX_FILE"])
        entries = _names(_git(self.top, "ls-files", "-v", "-z", **own))
        marked = [e[2:] for e in entries if e[0] in "hsS" and os.path.lexists(self.top / e[2:])]
        for option in ("--no-assume-unchanged", "--no-skip-worktree") if marked else ():
            names = os.fsencode("\0".join(marked))
            _git(self.top, "update-index", option, "-z", "--stdin", given=names, **own)
        _git(self.top, "update-index", "-q", "--unmerged", "--refresh", **own)

    def export(self, destination: Path, index: Path) -> None:
        """Write the revision's files, submodules included. `index` is a scratch file.

        `git archive` would leave out whatever is marked export-ignore.
        """
        destination.mkdir(exist_ok=True)
        index.unlink(missing_ok=True)
        own: dict[str, Any] = {"GIT_INDEX_FILE": str(index), "GIT_WORK_TREE": str(destination)}
        _git(self.top, "read-tree", "--no-recurse-submodules", self.commit, **own)
        _git(self.top, "checkout-index", "--all", **own)
        for entry in _names(_git(self.top, "ls-files", "--stage", "-z", **own)):
            about, _, name = entry.partition("\t")
            if entry.startswith(_SUBMODULE) and (self.top / name / ".git").exists():
                Revision(self.top / name, about.split()[1]).export(destination / name, index)
            elif entry.startswith(_LINK) and (destination / name).is_symlink():
                self._keep_inside(destination / name, destination)

    def _keep_inside(self, link: Path, destination: Path) -> None:
        """Point an absolute link at the copy, or it would lead the revision to today's files."""
        target = link.readlink()
        if target.is_absolute() and self.holds(target := target.parent.resolve() / target.name):
            link.unlink()
            link.symlink_to(destination / target.relative_to(self.top))
