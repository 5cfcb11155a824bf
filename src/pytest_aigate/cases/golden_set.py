"""Finds and reads the whole golden set, and checks that its files agree with each other."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NoReturn

from pytest_aigate.cases.case import Case
from pytest_aigate.cases.case_file import CaseFile
from pytest_aigate.cases.expect import ExpectReader
from pytest_aigate.cases.files import FileFinder, NoFiles
from pytest_aigate.checks.base import Evaluator
from pytest_aigate.config.locate import CASE_SUFFIXES
from pytest_aigate.privacy.filter import HIDDEN
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.yaml_reader import MAX_FILE_BYTES

_LOOKS_LIKE_A_CASE = re.compile(rb"""(?m)^[\s-]*(expect:|cases:)|[{,]\s*"?expect"?:""")


def case_files(folder: Path) -> list[Path]:
    if os.path.isfile(folder):
        return [folder]
    return [path for path in _yaml_files(folder) if not _is_passed_over(path)]


def passed_over_case_files(folder: Path) -> list[Path]:
    """The files that seem to hold cases, and that only their names keep out of the gate."""
    passed_over = filter(_is_passed_over, _yaml_files(folder))
    return holding_cases(path for path in passed_over if path.is_file())


def holding_cases(paths: Iterable[Path]) -> list[Path]:
    return [path for path, content in read_files(paths) if _LOOKS_LIKE_A_CASE.search(content)]


def _is_passed_over(path: Path) -> bool:
    return path.name.startswith(("_", "."))


def _yaml_files(folder: Path) -> list[Path]:
    if not os.path.isdir(folder):
        return []
    found, walked = [], set()
    for parent, folders, names in os.walk(folder, onerror=_refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in walked:  # links lead here a second time
            folders.clear()
            continue
        walked.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        found += [Path(parent, name) for name in names if name.lower().endswith(CASE_SUFFIXES)]
    return sorted(found)


def _refuse(error: OSError) -> NoReturn:
    """Cases that cannot be read must not quietly drop out of the gate."""
    raise ConfigError(f"{error.filename}: {error.strerror}; make it readable, or remove it")


def read_files(paths: Iterable[Path]) -> Iterator[tuple[Path, bytes]]:
    for path in paths:
        try:
            with path.open("rb") as file:
                size = min(os.fstat(file.fileno()).st_size, MAX_FILE_BYTES)
                yield path, file.read(size + 1)
        except OSError as error:
            _refuse(error)


def shown_path(path: Path, root: Path) -> str:
    return Path(os.path.relpath(path, root)).as_posix()


def load_cases(
    files: Iterable[tuple[Path, bytes]],
    root: Path,
    evaluators: Mapping[str, Evaluator[Any]],
    labels: Mapping[Path, str] | None = None,
    hides_text: Callable[[Path], bool] = lambda path: False,
    remote: Collection[Path] = (),
) -> list[Case]:
    """Every case, drafts included. Raises one ConfigError that lists the problems of all files.

    `labels` gives the name that errors use for content that was not read from its path. `remote`
    has the paths whose content came from a url.
    """
    expects, finder = ExpectReader(evaluators), FileFinder(root)
    cases: list[Case] = []
    problems: list[str] = []
    places: dict[str, tuple[str, int]] = {}
    for path, content in files:
        name = (labels or {}).get(path) or shown_path(path, root)
        file = CaseFile(path, content, root, expects, NoFiles(root) if path in remote else finder)
        found = {(error.line, str(error)) for error in file.errors}
        if found and (hides_text(path) or says_it_is_hidden(content)):
            ids = dict(file.ids)
            found = {(line, without_values(message, content, ids)) for line, message in found}
        for case_id, line in file.ids:
            if case_id in places:
                first = "{}:{}".format(*places[case_id])
                found.add((line, f"duplicate id '{case_id}', first at {first}; rename one"))
            places.setdefault(case_id, (name, line))
        problems += [f"{name}:{line}: {message}" for line, message in sorted(found)]
        cases += file.cases
    problems += _conflicts(cases, root)
    if problems:
        raise ConfigError(*problems)
    return cases


def _conflicts(cases: list[Case], root: Path) -> Iterator[str]:
    """One tag or dataset written two ways would quietly split its slice."""
    first_with_tag = {tag: case for case in reversed(cases) for tag in case.tags}
    spellings: dict[str, str] = {}
    for tag, case in reversed(first_with_tag.items()):
        if (other := spellings.setdefault(tag.casefold(), tag)) != tag:
            place = f"{shown_path(case.path, root)}:{case.line}"
            yield f"{place}: the tag '{tag}' is also spelled '{other}'; use one spelling"

    one_for_each_header = {id(case.dataset): case for case in cases}.values()
    headers = {(case.dataset, case.path) for case in one_for_each_header if case.dataset}
    first: dict[str, tuple[object, Path]] = {}
    for dataset, path in sorted(headers, key=lambda header: header[1]):
        other_header, other_path = first.setdefault(dataset.id, (dataset, path))
        if other_header != dataset:
            yield (
                f"{shown_path(path, root)}: dataset '{dataset.id}' has another version or hidden "
                f"flag in {shown_path(other_path, root)}; make them the same"
            )


_SAYS_HIDDEN = re.compile(rb"""\bhidden["']?\s*:\s*true\b""", re.IGNORECASE)
_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*"|(?<!\w)'.*?'(?!\w)""", re.DOTALL)
_ENOUGH_TO_RECOGNISE = 12


def says_it_is_hidden(content: bytes) -> bool:
    """Searches the file's text, since the header of a faulty file may not be readable."""
    return _SAYS_HIDDEN.search(content) is not None


def without_values(message: str, content: bytes, case_ids: Collection[str]) -> str:
    """An error about a file whose text must not be shown, with the file's quoted values hidden.

    Ids and keys stay, and so does anything quoted that is not from the file.
    """

    def shown(found: re.Match[str]) -> str:
        text = found[0][1:-1]
        is_a_name = text in case_ids or (text.isidentifier() and f"{text}:".encode() in content)
        start = text[:_ENOUGH_TO_RECOGNISE].encode(errors="replace")
        is_from_the_file = "\\" in text or (any(map(str.isalnum, text)) and start in content)
        return HIDDEN if is_from_the_file and not is_a_name else found[0]

    return _QUOTED.sub(shown, message)
