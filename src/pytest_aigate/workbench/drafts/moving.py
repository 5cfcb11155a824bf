"""Moves what a person has approved to where git sees it, and nothing else.

A case moves from `golden/unapproved/` to `golden/approved/`, and its logged reply to the recording
that its provenance names. A file that git ignores by name (see `cases/unapproved.py`) keeps its
place and its approved cases, and the rest of it moves to `golden/unapproved/`.
"""

from collections.abc import Container
from pathlib import Path

import yaml

from pytest_aigate.cases import unapproved
from pytest_aigate.cases.case import Case
from pytest_aigate.cases.golden_set import case_files, read_files, shown_path
from pytest_aigate.releases.recorded.recording import add_to_recording, parse_row
from pytest_aigate.run.loading import Project
from pytest_aigate.tools.yaml_edit import without_cases, written_cases
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.files import numbered_lines, read_bytes
from pytest_aigate.workbench.drafts import writing

_APPROVED_FOLDER = "approved"


def move_approved(project: Project) -> tuple[dict[str, Path], list[str]]:
    """Returns the file that now holds each case that moved, and what the user has to do by hand.

    It reads the files afresh, so it also finds a draft that was approved in an editor.
    """
    moved: dict[str, Path] = {}
    problems = []
    approved_so_far = {case.id for case in project.golden if case.active}
    files = case_files(writing.drafts_folder(project).parent)
    for path, content in read_files(filter(unapproved.is_hidden_from_git, files)):
        cases = writing.cases_in(project, {path: content})
        approved = {case.id for case in cases if case.active}
        if not approved:
            continue
        approved_so_far |= approved
        # The replies go first: once the cases have moved, a second try would not look for them.
        for recording in _recordings_of(content, approved):
            _move_replies(project, project.root / recording, approved_so_far)
        try:
            moved |= dict.fromkeys(approved, _move_cases(project, path, content, cases))
        except (ValueError, yaml.YAMLError):
            problems.append(
                f"Git still ignores {shown_path(path, project.root)}, whose approved cases could "
                "not be moved unchanged. Move them yourself, to a file that git does not ignore."
            )
    return moved, problems


def _move_cases(project: Project, path: Path, content: bytes, cases: list[Case]) -> Path:
    """Returns the file of the approved cases. Raises ValueError if any case would change."""
    approved = {case.id for case in cases if case.active}
    others = {case.id for case in cases} - approved
    folder = writing.drafts_folder(project)
    if unapproved.is_in_the_folder(path):
        public, hidden = writing.unused_path(folder.with_name(_APPROVED_FOLDER), path.stem), path
    else:
        public, hidden = path, writing.unused_path(folder, path.stem)
    parts = {public: without_cases(content, others) if others else content}
    if others:
        parts[hidden] = without_cases(content, approved)
    try:
        after = writing.cases_in(project, parts)
    except ConfigError as error:  # an alias, or a path under `files`, no longer leads anywhere
        raise ValueError from error
    if _essence(after) != _essence(cases):
        raise ValueError
    if others:
        unapproved.make_folder(folder)
    # The new file is written first, so that an error on the way loses no case.
    writing.save(dict(sorted(parts.items(), key=lambda part: part[0] == path)))
    if path not in parts:
        path.unlink()
    unapproved.show_to_git(path)
    return public


def _essence(cases: list[Case]) -> dict[str, tuple[str, str]]:
    return {case.id: (case.hash, case.status) for case in cases}


def _recordings_of(content: bytes, case_ids: Container[str]) -> set[str]:
    chosen = (case for name, case in written_cases(content).items() if name in case_ids)
    named = ((case.get("provenance") or {}).get("recording") for case in chosen)
    return {name for name in named if isinstance(name, str)}


def _move_replies(project: Project, recording: Path, approved: Container[str]) -> None:
    waiting = writing.waiting_replies(project, recording)
    # Version 0.2.0 kept the replies of drafts in the recording itself, or in a file beside it.
    for source in (recording, recording.with_stem(f"{recording.stem}.drafts"), waiting):
        if not (source.exists() and unapproved.is_hidden_from_git(source)):
            continue
        public, hidden = _divided(source, approved)
        if hidden and source != waiting:
            unapproved.make_folder(waiting.parent)
            add_to_recording(waiting, hidden)
        if source != recording:
            add_to_recording(recording, public)
        if staying := {recording: public, waiting: hidden}.get(source):
            writing.save({source: b"".join(staying.values())})
        else:
            source.unlink()
        unapproved.show_to_git(source)


def _divided(
    recording: Path, approved: Container[str]
) -> tuple[dict[str, bytes], dict[str, bytes]]:
    """By case: the lines of approved cases, and the others."""
    public: dict[str, bytes] = {}
    hidden: dict[str, bytes] = {}
    for number, _, line in numbered_lines(read_bytes(recording).splitlines()):
        try:
            case_id = parse_row(line)[0].case_id
        except ValueError as error:
            fix = "mend or delete that line, and run `aigate approve` again"
            raise ConfigError(f"{recording}:{number}: {error}; {fix}") from None
        part = public if case_id in approved else hidden
        part[case_id] = part.get(case_id, b"") + line + b"\n"
    return public, hidden
