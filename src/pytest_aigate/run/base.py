"""Loads the base: the revision whose cases and rules judge the run, beside today's.

Otherwise a change that breaks a case could pass by deleting that case, weakening its check or
loosening gate.toml. A case that was edited or taken out has an *old form*, which is run too.
"""

import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path

from pytest_aigate.cases.case import Case
from pytest_aigate.records.changes import Base, Changes
from pytest_aigate.records.metrics import CORE_METRICS
from pytest_aigate.releases.git.repository import Revision
from pytest_aigate.run.edited_call import EditedCall
from pytest_aigate.run.edited_settings import edited_rules, edited_settings
from pytest_aigate.run.loading import Project
from pytest_aigate.store.decisions_file import acceptance_keys, decisions_path
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.text import clip, encodable


@dataclass
class LoadedBase:
    revision: Revision
    differing: Mapping[str, bool]
    """The files that differ from it, but for the reports."""
    changes: Changes
    record: Base | None = None
    """None if the gate did not exist at that revision."""
    old_forms: Mapping[str, list[Case]] = field(default_factory=dict)
    """By the id of today's case with which they are run. So they share its shard and its worker."""
    call: EditedCall | None = None
    folder: tempfile.TemporaryDirectory[str] | None = None
    """The copy of the revision, which holds their files."""


def load_base(project: Project, name: str, revision: Revision, report_dir: Path) -> LoadedBase:
    """Raises ConfigError if git fails."""
    differing, reports = revision.differing_paths(), report_dir.resolve()
    if not project.root.resolve().is_relative_to(reports):
        for path in [path for path in differing if (revision.top / path).is_relative_to(reports)]:
            del differing[path]
    changes = Changes(baseline=name, commit=revision.commit)
    changes.name_files(differing)
    base, config = LoadedBase(revision, differing, changes), _config_then(project, revision)
    if config is None:
        changes.added_cases = sorted(case.id for case in project.cases)
        return base
    base.record = record = Base(name=name, commit=revision.commit)
    record.acceptances = acceptance_keys(revision.read(decisions_path(Path(config)).as_posix()))
    record.unguarded = [encodable(path) for path in differing if _steers_the_gate(path, project)]
    if not differing or project.golden_set.unavailable:
        return base

    base.folder = tempfile.TemporaryDirectory(prefix="aigate-base-", ignore_cleanup_errors=True)
    copy = Path(base.folder.name).resolve() / "tree"
    try:
        revision.export(copy, copy.with_name("index"))
        _add_ignored_files(project, base, copy)
        then = project.at(copy / config)
        base.old_forms = _dealt_out(_compare_cases(project, then, record), project, then)
        changes.edited_rules = record.edited_rules = list(edited_rules(project, then))
        record.edited_settings, base.call = edited_settings(
            project, then, revision, copy, differing
        )
        record.edited_call = base.call.edits if base.call else {}
    except (ConfigError, OSError) as error:
        problem = error.problems[0] if isinstance(error, ConfigError) else str(error)
        record.unusable = encodable(clip(problem.replace(f"{copy}/", ""), 300))
        record.old_forms, base.old_forms = [], {}
    today, old = {case.id for case in project.cases}, {form.id for form in record.old_forms}
    changes.added_cases = record.added
    changes.edited_cases, changes.deleted_cases = sorted(old & today), sorted(old - today)
    return base


def _add_ignored_files(project: Project, base: LoadedBase, copy: Path) -> None:
    """Cases and attached files that git ignores have no earlier form, so today's stands for it."""
    attached = (file.path for case in project.golden for file in case.files)
    for file in {*(case.path for case in project.golden), *attached}:
        path = base.revision.path_of(file)
        is_inside = file.resolve().is_relative_to(base.revision.top)
        if is_inside and file.is_file() and not (path in base.differing or (copy / path).exists()):
            (copy / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy / path)


def _config_then(project: Project, revision: Revision) -> str | None:
    """Where gate.toml was, or would have been. Moving it must not leave its rules behind."""
    config = project.settings.source.path
    today = Path(revision.path_of(config.parent), config.name).as_posix()
    namesakes = [path for path in revision.files if path.rpartition("/")[2] == config.name]
    moved = [path for path in namesakes if not (revision.top / path).exists()]
    if today in namesakes:
        return today
    if moved:
        return moved[0]
    # A new one, nearer to the cases, must not take them from the one above.
    above = [path for path in namesakes if Path(today).is_relative_to(Path(path).parent)]
    had_cases = any(revision.path_of(case.path) in revision.files for case in project.golden)
    if above and (had_cases or "golden" in Path(today).parts):
        return max(above, key=len)
    golden = revision.path_of(project.root / "golden")
    return today if any(path.startswith(f"{golden}/") for path in revision.files) else None


def _steers_the_gate(path: str, project: Project) -> bool:
    decisions = decisions_path(project.settings.source.path).name
    return path.startswith(".github/") or Path(path).name in ("conftest.py", decisions)


def _compare_cases(project: Project, then: Project, record: Base) -> list[Case]:
    """Fills in the record's cases and rules, and returns the old forms. Raises ConfigError."""
    if then.golden_set.unavailable:
        raise ConfigError(*then.golden_set.unavailable)
    today = {case.id: case.hash for case in project.cases}
    old_forms = [case for case in then.cases if today.get(case.id) != case.hash]
    project.prepare(old_forms)
    record.added = sorted(today.keys() - {case.id for case in then.cases})
    record.old_forms = [then.infos[case.id] for case in old_forms]
    record.policy = then.policy.model_copy()
    record.policy.waivers = [*then.policy.waivers, *project.policy.waivers]
    known = then.possible_metrics
    record.metrics = [known[name] for name in known.keys() - CORE_METRICS.keys()]
    record.metrics.sort(key=lambda metric: metric.name)
    return old_forms


def _dealt_out(old_forms: list[Case], project: Project, then: Project) -> dict[str, list[Case]]:
    """A deleted case goes with one of its own file if it can, so that it gets the same fixtures."""
    by_file: dict[str, list[str]] = {}
    for case in project.cases:
        by_file.setdefault(project.infos[case.id].file, []).append(case.id)
    today = dict.fromkeys(case.id for case in project.cases)
    turns, anywhere = {file: cycle(ids) for file, ids in by_file.items()}, cycle(today)
    dealt: dict[str, list[Case]] = {}
    for case in old_forms if today else ():
        others = turns.get(then.infos[case.id].file, anywhere)
        dealt.setdefault(case.id if case.id in today else next(others), []).append(case)
    return dealt
