"""`[run] watch`: finds which of the changed files could affect the verdict.

If none could, the run passes without a call. So every file of the repository counts, but for the
exceptions that the user lists, and a file that cannot be compared counts as changed.
"""

import os
import posixpath
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from fnmatch import translate
from pathlib import Path

from pytest_aigate.config.locate import DEFAULT_REPORT_DIR
from pytest_aigate.config.settings import Settings
from pytest_aigate.releases.git import application_files, dependency_files
from pytest_aigate.releases.git.earlier_settings import with_profile
from pytest_aigate.releases.git.earlier_variables import DOTENV_FILE, MAY_START_THE_GATE
from pytest_aigate.releases.git.release import GitRelease
from pytest_aigate.releases.git.repository import NEVER_SOURCES, Revision
from pytest_aigate.releases.resolve import NamedRelease
from pytest_aigate.util.errors import ConfigError

_NO_SOURCE = re.compile("|".join(map(translate, (".git", *NEVER_SOURCES))))
_MARKS_OF_NO_SOURCE = ("pyvenv.cfg", "conda-meta")
_SETTINGS = re.compile(r"conftest\.py|\.?pytest\.(ini|toml)|tox\.ini")
_GLOB_TOKEN = re.compile(r"\*\*/|\*\*|\*|\?|\[!?[^\]/]+\]|.", re.DOTALL)
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


class Glob:
    """A pattern that also matches hidden files, and everything inside a folder that it matches."""

    def __init__(self, pattern: str, root: Path) -> None:
        """Raises re.error."""
        parts = Path(pattern).parts
        fixed = next((n for n, part in enumerate(parts) if set(part) & set("*?[")), len(parts))
        base = Path(os.path.normpath(root.joinpath(*parts[:fixed])))
        start = re.escape(base.as_posix().rstrip("/"))
        tokens = _GLOB_TOKEN.findall("".join(f"/{part}" for part in parts[fixed:]))
        self._regex = re.compile(f"{start}{''.join(map(_as_regex, tokens))}(?:/.*)?", re.DOTALL)

    def matches(self, path: Path) -> bool:
        return bool(self._regex.fullmatch(path.as_posix()))


def _as_regex(token: str) -> str:
    if len(token) > 2 and token[0] == "[":
        characters = re.escape(token[1:-1].removeprefix("!")).replace(r"\-", "-")
        # A folder may really have brackets in its name.
        return f"(?:[{'^' * (token[1] == '!')}{characters}]|{re.escape(token)})"
    return _WILDCARDS.get(token) or re.escape(token)


def read_exceptions(settings: Settings) -> list[Glob]:
    """The patterns that `watch` leaves out. Raises ConfigError for any other form of list."""
    place = settings.source.place(("run", "watch"))
    first, *rest = settings.run.watch
    wrong = [first] if first != "**" else [glob for glob in rest if not re.match("!.", glob)]
    if wrong:
        raise ConfigError(
            f"{place}: '{wrong[0]}' cannot stand there, since a list of files to watch could miss "
            'one that matters; begin with "**", and then name only what cannot affect an answer, '
            'as in ["**", "!README.md", "!docs"]'
        )
    try:
        return [Glob(glob.removeprefix("!"), settings.root.resolve()) for glob in rest]
    except re.error as error:
        raise ConfigError(f"{place}: a glob is malformed ({error}); correct it") from None


def _is_no_source(path: Path) -> bool:
    if _NO_SOURCE.match(path.name):
        return True
    return path.is_dir() and any(os.path.exists(path / mark) for mark in _MARKS_OF_NO_SOURCE)


def _with_names_through_links(revision: Revision, paths: Collection[str]) -> dict[str, str]:
    """Each of these paths by its own name, and by the names that symbolic links give it."""
    names = {path: path for path in paths}
    links = [path for path in paths if os.path.islink(os.path.join(revision.top, path))]
    # Links to files go first, since a linked folder can hold one.
    for link in sorted(links, key=lambda each: (os.path.isdir(revision.top / each), each)):
        target = revision.path_of(revision.top / link)
        if target in names:
            names[link] = names[target]
        elif not dependency_files.is_within(link, target):  # else it leads in a circle
            inside = [name for name in names if name.startswith(f"{target}/")]
            names |= {link + name.removeprefix(target): names[name] for name in inside}
    return names


class Watch:
    """Paths of the type `str` are relative to the repository's top folder. A `Path` is absolute."""

    def __init__(
        self,
        settings: Settings,
        revision: Revision,
        baseline: GitRelease,
        candidate: NamedRelease,
        report_dir: Path,
    ) -> None:
        self._settings, self._revision, self._root = settings, revision, settings.root.resolve()
        self._baseline, self._candidate = baseline, candidate
        self._reports = report_dir.resolve()
        self._tracked = revision.tracked_today()
        self._exceptions = read_exceptions(settings)

    def changed(
        self,
        differing: Mapping[str, bool],
        case_files: Iterable[Path],
        sent_files: Collection[Path],
    ) -> list[str]:
        """The watched files that have changed. `differing` is from `Revision.differing_paths`.

        `sent_files` are the cases' `files`.
        """
        settings, top = self._settings, self._revision.top
        cases = [self._root / os.path.relpath(path, settings.root) for path in case_files]
        config = self._root / settings.source.path.name
        # git cannot tell whether an ignored file has changed, or one that a link reaches outside
        # the repository. Those count as changed.
        on_disk = {*cases, config, *sent_files, *self._files_on_disk(), *self._files_named()}
        watched = {self._revision.path_of(path) for path in on_disk}
        watched |= {Path(os.path.relpath(link, top)).as_posix() for link in sent_files}
        found = {path for path in watched - self._tracked if not self._is_a_report(path)}

        watched |= set(self._imported_by_pytest())
        always = list(self._always_watched())
        real_paths = _with_names_through_links(self._revision, self._tracked | differing.keys())
        changed = {name: path for name, path in real_paths.items() if path in differing}
        changed |= {path: path for path in differing}  # a link that was itself changed
        for name, path in changed.items():
            is_plain_file = differing[path]
            is_needed = name in watched or any(glob.matches(top / name) for glob in always)
            is_harmless = self._is_excepted(top / name) and not self._is_a_setting(name)
            if is_needed or not is_harmless or not is_plain_file:
                found.add(path)
        return sorted(found)

    def _is_excepted(self, path: Path) -> bool:
        return any(glob.matches(path) for glob in self._exceptions)

    def _files_on_disk(self) -> Iterator[Path]:
        """The repository's files but for the exceptions, tracked or not. Links are followed."""

        def counts(path: Path) -> bool:
            return not (_is_no_source(path) or self._is_excepted(path))

        walked: set[str] = set()
        for parent, folders, names in os.walk(self._revision.top, followlinks=True):
            real = os.path.realpath(parent)
            if real in walked and os.path.islink(parent):
                folders.clear()
                continue
            walked.add(real)
            folders[:] = [name for name in folders if counts(Path(parent, name))]
            yield from filter(counts, (Path(parent, name) for name in names))

    def _always_watched(self) -> Iterator[Glob]:
        """The folders and modules that the settings or the dependency files name."""
        top = self._revision.top
        links = self._baseline.settings.link
        for folder in (self._settings.run.golden, *links, *self._folders_named()):
            yield from (Glob(".", path) for path in self._spellings(folder))
        declared = filter(dependency_files.is_of_python, self._tracked)
        for package in dependency_files.paths_named(declared, self._revision.read_today):
            if not self._root.is_relative_to(top / package):
                yield Glob(".", top / package)
        for module in application_files.modules_named(self._candidate.release):
            path = module.replace(".", "/")
            yield from (Glob(f"**/{path}{end}", top) for end in (".py", "/__*__.py"))

    def _is_a_report(self, path: str) -> bool:
        folder = (self._revision.top / path).parent
        return folder.name == DEFAULT_REPORT_DIR or (folder == self._reports != self._root)

    def _spellings(self, name: str) -> set[Path]:
        path = self._root / name
        return {Path(os.path.normpath(path)), Path(os.path.realpath(path))}

    def _is_a_setting(self, path: str) -> bool:
        name, config = posixpath.basename(path), self._settings.source.path
        is_for_the_tests = _SETTINGS.fullmatch(name) or DOTENV_FILE.fullmatch(name)
        if is_for_the_tests or dependency_files.is_dependency_file(path):
            return True
        is_beside_it = (self._revision.top / path).parent == self._root
        if is_beside_it and name.startswith(f"{config.stem}."):  # the lock and the decisions too
            return True
        # A workflow or script that starts the gate can set its options and variables.
        return bool(MAY_START_THE_GATE.fullmatch(path))

    def _imported_by_pytest(self) -> Iterator[str]:
        """The repository's modules that are loaded: plugins, and what a conftest.py imports."""
        top = f"{self._revision.top}{os.sep}"
        for module in sys.modules.copy().values():
            file = str(getattr(module, "__dict__", {}).get("__file__"))
            if (
                os.path.isabs(file)
                and "site-packages" not in file
                and os.path.realpath(file).startswith(top)
            ):
                yield self._revision.path_of(Path(file))

    def _values(self) -> Iterator[str]:
        """Every string among this run's settings. Any of them could name a file or a folder."""
        tables = self._settings.tables.model_dump(include={"datasets", "gate"})
        releases = (self._baseline, self._candidate.release)
        keys = [each.settings.model_dump(exclude={"link", "ref", "python"}) for each in releases]
        written = with_profile(self._settings.source, self._settings.profile)
        pending: list[object] = [tables, keys, [written.get(name) for name in self._settings.added]]
        for value in pending:
            if isinstance(value, dict | list):
                pending += value.values() if isinstance(value, dict) else value
            elif isinstance(value, str):
                yield value

    def _names(self) -> Iterator[str]:
        for value in self._values():
            yield value.rpartition("=")[2] if value.startswith("-") else value

    def _files_named(self) -> Iterator[Path]:
        """Without installed programs, and without what `link` gives to both releases alike."""
        links = self._baseline.settings.link
        shared = [Glob(".", each) for name in links for each in self._spellings(name)]
        for name in self._names():
            path = Path(os.path.normpath(self._root / name))
            if os.path.isfile(path) and self._revision.holds(path):
                inside = filter(self._revision.holds, (path, *path.parents))
                if not any(map(_is_no_source, inside)) and not any(g.matches(path) for g in shared):
                    yield path

    def _folders_named(self) -> Iterator[str]:
        for name in self._names():
            is_a_folder = os.path.isdir(self._root / name)
            if is_a_folder and not self._root.is_relative_to((self._root / name).resolve()):
                yield name
