"""`aigate lock`: freezes the golden set, and sees that a changed case gets a new version."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_aigate.cases.case import Case
from pytest_aigate.cases.golden_set import load_cases, read_files, shown_path
from pytest_aigate.cases.lock import Drift, Lock, read_lock
from pytest_aigate.run.loading import Project
from pytest_aigate.tools.yaml_edit import edited
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.files import blaming, write_whole
from pytest_aigate.util.text import listed


@dataclass(frozen=True)
class Locked:
    path: Path
    cases: int
    drift: Drift | None
    """How the cases differ from the earlier lock. None if there was none."""
    bumped: dict[str, str]
    """The new versions, by case."""
    notes: list[str]


def lock(project: Project, *, bump: bool) -> Locked:
    """Write the lock, and any raised versions. Either all of it is written, or none."""
    golden = project.golden_set
    if golden.unavailable:
        raise ConfigError(*golden.unavailable)
    before = read_lock(project.lock_file)
    behind = [case for case in golden.cases if before and _needs_a_version(case, before)]
    if refused := [case for case in behind if not bump or _is_remote(case, project)]:
        raise ConfigError(*(_ask_for_version(case, project) for case in refused))

    bumped = {case.id: next_version(case.version) for case in behind}
    files = {path: _bumped_file(path, bumped, project) for path in {case.path for case in behind}}
    now = Lock.of([replace(c, version=bumped[c.id]) if c.id in bumped else c for c in golden.cases])
    if not now.cases:
        raise ConfigError("there is no approved case to lock; add one")
    for path, content in (*files.items(), (project.lock_file, now.as_text().encode())):
        with blaming(path):
            write_whole(path.resolve(), content)
    notes = [*golden.notes, *(_same_version_other_content(before, now) if before else ())]
    drift = Drift.between(before, now) if before else None
    return Locked(project.lock_file, len(now.cases), drift, bumped, notes)


def _needs_a_version(case: Case, before: Lock) -> bool:
    locked = before.cases.get(case.id)
    return bool(
        case.active and locked and locked.hash != case.hash and locked.version == case.version
    )


def _is_remote(case: Case, project: Project) -> bool:
    return case.dataset is not None and case.dataset.id in project.golden_set.remote


def _ask_for_version(case: Case, project: Project) -> str:
    what = f"case '{case.id}' changed, but is still at version {case.version}"
    if case.dataset and _is_remote(case, project):
        return f"datasets.{case.dataset.id}.url: {what}; give it a new `version` there"
    place = f"{shown_path(case.path, project.root)}:{case.line}"
    return f"{place}: {what}; give it a new `version`, or run `aigate lock --bump`"


def _spelled(version: str) -> str:
    return version if re.fullmatch(r"\w[\w.-]*", version) else json.dumps(version)


def _bumped_file(path: Path, versions: dict[str, str], project: Project) -> bytes:
    own = [case for case in project.golden if case.path == path]
    [(_, content)] = read_files([path])
    with suppress(ConfigError, ValueError):
        changes = {name: {"version": _spelled(version)} for name, version in versions.items()}
        bumped = edited(content, changes, {})
        after = load_cases([(path, bumped)], project.root, project.extensions.evaluators)
        wanted = [(case.id, case.hash, versions.get(case.id, case.version)) for case in own]
        if [(case.id, case.hash, case.version) for case in after] == wanted:
            return bumped
    names = listed([case.id for case in own if case.id in versions])
    raise ConfigError(
        f"{shown_path(path, project.root)}: the version of {names} cannot be raised safely, "
        "as happens when other cases share it through an anchor; edit it yourself"
    )


def _same_version_other_content(before: Lock, now: Lock) -> list[str]:
    return [
        f"Dataset '{name}' changed, but is still at version {dataset.version}."
        for name, dataset in now.datasets.items()
        if (old := before.datasets.get(name))
        and dataset.version
        and (old.version == dataset.version and old.hash != dataset.hash)
    ]


def next_version(version: str) -> str:
    """The last number goes up by one: 1 to 2, v9 to v10, 1.09 to 1.10."""
    last = re.search(r"(?<![0-9])[0-9]{1,18}(?=[^0-9]*$)", version)
    if last is None:
        return f"{version}-2"
    number = str(int(last[0]) + 1).zfill(len(last[0]))
    return version[: last.start()] + number + version[last.end() :]
