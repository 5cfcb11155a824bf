"""The one way in which a command writes a file of cases."""

import os.path
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, count
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from pytest_aigate.cases import unapproved
from pytest_aigate.cases.case import Case, Tags
from pytest_aigate.cases.files import with_paths_from
from pytest_aigate.cases.golden_set import load_cases, shown_path
from pytest_aigate.cases.writer import case_file_text
from pytest_aigate.config.locate import CASE_SUFFIXES
from pytest_aigate.records.spending import Spending
from pytest_aigate.releases.recorded.recording import add_to_recording
from pytest_aigate.reports import phrases
from pytest_aigate.run.loading import Project
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.files import blaming, write_whole
from pytest_aigate.util.text import counted, digest
from pytest_aigate.util.validation import flaws


@dataclass
class Generated:
    """What one way of generating made."""

    comment: str
    """For the top of the drafts' file."""
    drafts: list[dict[str, Any]] = field(default_factory=list)
    """Cases as they are to be written, masked."""
    notes: list[str] = field(default_factory=list)
    """What the user should know, in sentences that quote no user."""
    spending: Spending = field(default_factory=Spending)
    stopped: str | None = None
    """Why it ended early. What was made by then is kept."""

    def lines(self, file: str | None) -> Iterator[str]:
        yield from phrases.calls_made(self.spending)
        if not file:
            yield "No new drafts."
            return
        yield f"Wrote {counted(len(self.drafts), 'draft')} to {file}."
        written = [[each.get("expect", {}), *each.get("turns", ())] for each in self.drafts]
        if bare := sum(not any(e.keys() - {"reference"} for e in each) for each in written):
            yield f"Of these, {bare:,} still need a check."
        yield "They gate nothing until you approve them: aigate approve"


_SOURCES_OF_USERS_TEXT = ("production", "incident")


@dataclass(frozen=True)
class DraftFile:
    path: Path
    content: bytes
    cases: list[Case]
    """The drafts as a run would read them."""


class DraftWriter:
    """The constructor checks the options, so that a bad one is refused before any work or
    spending.
    """

    def __init__(self, project: Project, tags: Sequence[str], out: Path | None = None) -> None:
        self._project, self._out = project, out
        try:
            self._tags: list[str] = TypeAdapter(Tags).validate_python(list(tags))
        except ValidationError as error:
            problems = (f"--tag {flaw.message}" for flaw in flaws(error, list(tags)))
            raise ConfigError(*problems) from None
        self._folder = drafts_folder(project)
        golden = self._folder.parent
        if out:
            require_a_case_file(out)
            require_new([out], "it may hold approved cases, so choose another --out")
        elif golden.is_file():
            raise ConfigError(
                f"[run] golden names one file, {golden.name}; make it a folder of cases"
            )
        if out is None or out.resolve().is_relative_to(self._folder.resolve()):
            unapproved.require_no_other_files(self._folder)
        self.golden = project.golden if golden.exists() else []

    def prepare(self, drafts: Sequence[dict[str, Any]], kind: str, comment: str) -> DraftFile:
        """The file that these masked drafts would make. Raises ConfigError if it would be
        invalid.
        """
        project = self._project
        # The golden set allows one spelling of a tag.
        spelling = {tag.casefold(): tag for case in self.golden for tag in case.tags}
        written = []
        for draft in drafts:
            tags = (*draft.get("tags", ()), *self._tags)
            spelled = list(dict.fromkeys(spelling.setdefault(tag.casefold(), tag) for tag in tags))
            first = {"id": draft["id"], "status": "draft"} | ({"tags": spelled} if spelled else {})
            written.append(first | draft | first)
        stem = f"{kind}-{project.today}-{digest([draft['id'] for draft in drafts])[:6]}"
        path = self._out.absolute() if self._out else unused_path(self._folder, stem)
        written = [with_paths_from(path.parent, each) for each in written]
        content = case_file_text(written, comment=comment).encode()
        # A file that cannot be read would stop every run of the gate.
        return DraftFile(path, content, cases_in(project, {path: content}))

    def write(self, file: DraftFile) -> str:
        """Returns the file's path as it is shown."""
        if file.path.resolve().is_relative_to(self._folder.resolve()):
            unapproved.make_folder(self._folder)
        elif any(case.source in _SOURCES_OF_USERS_TEXT for case in file.cases):
            unapproved.hide_from_git(file.path)
        save({file.path: file.content})
        return shown_path(file.path, self._project.root)

    def write_replies(self, recording: Path, lines: Mapping[str, bytes]) -> int:
        """Keep the drafts' replies until approval adds them to `recording`. Returns how many."""
        add_to_recording(recording, {})  # refuses a file that is no recording
        unapproved.make_folder(self._folder)
        return add_to_recording(waiting_replies(self._project, recording), lines)


def drafts_folder(project: Project) -> Path:
    return project.golden_path / unapproved.FOLDER


def waiting_replies(project: Project, recording: Path) -> Path:
    """Two recordings may have one name, so the path's digest is part of the file's name."""
    mark = digest(shown_path(recording, project.root))[:6]
    return drafts_folder(project) / f"{recording.stem}-{mark}.jsonl"


def require_a_case_file(out: Path) -> None:
    if not out.name.lower().endswith(CASE_SUFFIXES) or out.name.startswith(("_", ".")):
        raise ConfigError(f"--out: {out} would not be collected; name it like golden/NAME.yaml")


def require_new(paths: Iterable[Path], fix: str) -> None:
    if present := [path for path in paths if os.path.lexists(path)]:
        raise ConfigError(*(f"{path} exists; {fix}" for path in present))


def cases_in(
    project: Project, contents: Mapping[Path, bytes], labels: Mapping[Path, str] | None = None
) -> list[Case]:
    """The cases that a run would read, if these files had these contents."""
    return load_cases(contents.items(), project.root, project.extensions.evaluators, labels)


def save(contents: Mapping[Path, bytes]) -> None:
    for path, content in contents.items():
        with blaming(f"{path} cannot be written"):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path.resolve(), content)  # a link stays a link


def unused_path(folder: Path, stem: str) -> Path:
    """A path that no file has yet. An earlier file of the same name may hold edited cases."""
    names = chain([stem], (f"{stem}-{number}" for number in count(2)))
    return next(path for name in names if not (path := folder / f"{name}.yaml").exists())
