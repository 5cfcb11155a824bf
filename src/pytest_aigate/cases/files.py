"""Finds, checks and hashes the files that cases name under `files`.

It also reports the cases whose files a release or a judge cannot be given.
"""

import codecs
import hashlib
import os
import re
import stat
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote

from pytest_aigate.calls.files import media_types
from pytest_aigate.calls.files.attachment import Attachment, FileRefused
from pytest_aigate.cases.case import Case
from pytest_aigate.checks.judge.question import require_seen
from pytest_aigate.checks.judge.settings import JUDGE, JudgeModel
from pytest_aigate.config.settings import Settings
from pytest_aigate.privacy.filter import Privacy
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.text import counted, did_you_mean, encodable

MAX_FILE_MIB = 50

_FILE_URL = re.compile(r"\s*file://", re.IGNORECASE)
_OTHER_URL = re.compile(r"data:|[a-z][a-z0-9+.-]+://", re.IGNORECASE)
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_HEAD_BYTES = 1024
_MOST_NAMES_TO_COMPARE, _MOST_SUGGESTIONS = 2000, 20


class FileFinder:
    """Make one for each load of the cases, so that a file which many cases name is read once."""

    def __init__(self, root: Path) -> None:
        self._given_root = root
        self._read: dict[Path, Attachment] = {}
        self._suggestions_left = _MOST_SUGGESTIONS

    @cached_property
    def _root(self) -> Path:
        return Path(os.path.realpath(self._given_root))

    def find(self, written: str, folder: Path, turn: int = 0) -> Attachment:
        """`written` is a path from `folder`. Raises ValueError with what is wrong, and the fix."""
        name = _FILE_URL.sub("", written, 1) if _FILE_URL.match(written) else written
        name = name.strip().replace("\\", "/")
        if _OTHER_URL.match(name):
            raise ValueError("is a URL; save the file in the project, and give its path")
        if "\0" in name or encodable(name) != name:
            raise ValueError("is not a path; correct it")
        if os.path.isabs(name) or re.match(r"~/|[A-Za-z]:/", name):
            raise ValueError(
                "is an absolute path, and a path cannot leave the project; "
                "give it from the folder of the file that names it"
            )
        given = folder / name
        # The last part may be a link, whose own name is the one that a release should see.
        path = Path(os.path.realpath(given.parent), given.name)
        if not self._is_inside(path):
            how = "is a link that leads" if self._is_inside(path.parent) else "leads"
            raise ValueError(f"{how} outside the project; copy the file into the project")
        if path not in self._read:
            try:
                self._read[path] = self._attachment(path)
            except (FileNotFoundError, NotADirectoryError):
                raise ValueError(f"does not exist; {self._how_to_find(name, path)}") from None
            except OSError as error:
                raise ValueError(f"cannot be read ({error.strerror}); check it") from None
        return replace(self._read[path], turn=turn) if turn else self._read[path]

    def _is_inside(self, path: Path) -> bool:
        parent = path if path == self._root else path.parent
        return all(Path(os.path.realpath(p)).is_relative_to(self._root) for p in (path, parent))

    def _attachment(self, path: Path) -> Attachment:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise ValueError("is not a file; list each file by itself")
        if not status.st_size:
            raise ValueError("is empty; save it again")
        if status.st_size > MAX_FILE_MIB * 2**20:
            size = f"{status.st_size / 2**20:,.1f} MiB"
            raise ValueError(f"is too large: {size}, over the limit of {MAX_FILE_MIB}; shrink it")
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
            if head.startswith(_LFS_POINTER):
                raise ValueError("is only a Git LFS pointer; run `git lfs pull`")
            by_content = media_types.by_content(head)
            known = by_content or media_types.by_name(path.name)
            is_text = not (known and media_types.is_media(known)) and _is_utf8_text(file)
            file.seek(0)
            return Attachment(
                path=path,
                path_in_project=path.relative_to(self._root).as_posix(),
                media_type=known or ("text/plain" if is_text else "application/octet-stream"),
                size=status.st_size,
                sha256=hashlib.file_digest(file, "sha256").hexdigest(),
                is_recognised=by_content is not None,
                is_text=is_text,
                modified_ns=status.st_mtime_ns,
            )

    def _how_to_find(self, name: str, path: Path) -> str:
        if os.path.isfile(self._root / name) or not os.path.isdir(path.parent):
            return "give its path from the folder of the file that names it"
        if re.search(r"[*?]|[,;] ?\S+\.\w+$", name):
            return "list each file by itself, such as [front.png, back.png]"
        self._suggestions_left -= 1
        with suppress(OSError):
            names = os.listdir(path.parent) if self._suggestions_left >= 0 else []
            if len(names) <= _MOST_NAMES_TO_COMPARE and (close := did_you_mean(path.name, names)):
                return encodable(close)
        return "add it, or correct its path"

    def named_as_text(self, given: object, folder: Path) -> str | None:
        """The first value in an input that is only a `file://` path to a file of the project."""
        if isinstance(given, dict | list):
            values = given.values() if isinstance(given, dict) else given
            return next(filter(None, (self.named_as_text(each, folder) for each in values)), None)
        if not isinstance(given, str) or not (scheme := _FILE_URL.match(given)):
            return None
        name = given[scheme.end() :].strip().replace("\\", "/")
        places = (base / each for base in (folder, self._root) for each in (name, unquote(name)))
        is_a_file = any(os.path.isfile(path) and self._is_inside(path) for path in places)
        return given.strip() if is_a_file else None


class NoFiles(FileFinder):
    """Refuses every file. Whoever serves a dataset from a url must not read the project's files."""

    def find(self, written: str, folder: Path, turn: int = 0) -> Attachment:
        raise ValueError(
            "is refused, since a dataset from a url cannot name local files; "
            "move the case into the project"
        )


def with_paths_from(folder: Path, case: Mapping[str, Any]) -> dict[str, Any]:
    """A case that is to be written into `folder`, whose `files` are absolute until then."""
    written, start = dict(case), os.path.realpath(folder)
    if "files" in case:
        written["files"] = [Path(os.path.relpath(each, start)).as_posix() for each in case["files"]]
    if "turns" in case:
        written["turns"] = [with_paths_from(folder, turn) for turn in case["turns"]]
    return written


def _is_utf8_text(file: BinaryIO) -> bool:
    file.seek(0)
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        while piece := file.read(2**20):
            if "\0" in decoder.decode(piece):
                return False
        decoder.decode(b"", final=True)
    except UnicodeDecodeError:
        return False
    return True


_MOST_ERRORS = 20


def require_taken(
    receiver: str, cases: Iterable[Case], require: Callable[[Case], None], privacy: Privacy
) -> None:
    """Raise ConfigError if `require` refuses any case. Those with one reason share one error."""
    first: dict[str, tuple[Case, Attachment | None]] = {}
    times: Counter[str] = Counter()
    for case in cases:
        try:
            require(case)
        except FileRefused as refused:
            first.setdefault(str(refused), (case, refused.file))
            times[str(refused)] += 1
    problems = []
    for reason, (case, file) in first.items():
        what = f"'{file.name}'" if file else "the files"
        if file and privacy.hides(hidden_dataset=case.hidden):
            what = f"file {case.files.index(file) + 1}"
        more = f" (and {counted(times[reason] - 1, 'more case')})" if times[reason] > 1 else ""
        problem = f"{receiver} cannot be given {what} of case '{case.id}'{more}: {reason}"
        problems.append(f"{case.path.name}:{case.line}: {problem}")
    if len(problems) > _MOST_ERRORS:
        problems[_MOST_ERRORS:] = [f"and {len(problems) - _MOST_ERRORS:,} more like these"]
    if problems:
        raise ConfigError(*problems)


def require_judges_to_take_files(
    cases: Sequence[Case], settings: Settings, privacy: Privacy
) -> None:
    """Raises ConfigError."""
    shown = [
        case
        for case in cases
        if case.files and any(each.judged and each.evaluator.shows_files for each in case.checks)
    ]
    table = settings[JUDGE] if shown else None
    for judge in table.members if table else ():
        require = partial(_require_seen_by, judge)
        require_taken(f"the judge '{judge.model}'", shown, require, privacy)


def _require_seen_by(judge: JudgeModel, case: Case) -> None:
    require_seen(judge, case.files)
