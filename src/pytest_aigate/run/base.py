"""Loads the base: the revision whose cases and rules judge the run, beside today's.

Otherwise a change that breaks a case could pass by deleting that case, weakening its check or
loosening gate.toml. A case that was edited or taken out has an *old form*, which is run too.
"""

from __future__ import annotations

import ast
import re
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path
from typing import Any

from pytest_aigate.cases.case import Case
from pytest_aigate.config.locate import CASE_SUFFIXES
from pytest_aigate.config.source import Source
from pytest_aigate.records.changes import Base, Changes
from pytest_aigate.records.metrics import CORE_METRICS
from pytest_aigate.releases.git.earlier_settings import part, with_profile
from pytest_aigate.releases.git.repository import Revision
from pytest_aigate.run.loading import Project
from pytest_aigate.run.watch import read_exceptions
from pytest_aigate.store.decisions_file import acceptance_keys, decisions_path
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.text import clip, digest, encodable, quoted

_CHOOSE_REPLIES = (
    *("baseline", "candidate", "isolate"),
    *("confirm", "repetitions", "high_risk_repetitions"),
)
"""Keys of [run]. With the tables that evaluators add, they choose or grade the replies."""
_READ_REPLIES = ("reply", "deterministic", "traces", "model_calls")
"""The keys of the candidate's table that do so. Its others are part of the application."""
_PASSED_TO_THE_APPLICATION = ("body.", "first_body.", "env.", "params.", "headers.")
_TAKE_ARGUMENTS = ("start", "argv", "url")
_PYTEST_SETTINGS = (
    *("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml"),
    *("pyproject.toml", "tox.ini", "setup.cfg"),
)
_MARKS_AN_ADAPTER = re.compile(r"(?<![a-z])((ai)?gate|golden|evals?|tests?)(?![a-z])")
_OPTION = re.compile(r"""--aigate-[\w-]+(?:[=\s"',]+(?!--)[^\s"',]+)?""")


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
        changes.edited_rules = record.edited_rules = list(_edited_rules(project, then))
        adapters = _adapters(project, revision, differing)
        others = differing.keys() - adapters
        edits_files = _edits_the_applications_files(project, then, revision, copy, others)
        if edits_files or adapters or _as_application(then) != _as_application(project):
            record.edited_settings = dict(_edited_settings(project, then))
        for path in adapters if edits_files else ():
            if (logic := _logic(revision.read_today(path))) != _logic(revision.read(path)):
                record.edited_settings[f"the adapter {encodable(path)}"] = digest(logic)
        if edits_files or adapters:
            record.edited_settings |= _new_overrides(project, then)
            record.edited_settings |= _edited_options(revision, differing)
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


def _written(project: Project) -> dict[str, Any]:
    settings = project.settings
    return with_profile(Source(settings.source.path, settings.source.text), settings.profile)


def _flat(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """By dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= (
            _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat


def _edited_rules(project: Project, then: Project) -> Iterator[str]:
    old, new = (_flat(part(_written(side), "gate")) for side in (then, project))
    for key in old | new:
        if (was := old.get(key)) != (now := new.get(key)) or type(was) is not type(now):
            was, now = ("not set" if value is None else quoted(value) for value in (was, now))
            yield f"{key} {was} → {now}"


def _edited_settings(project: Project, then: Project) -> Iterator[tuple[str, str]]:
    """Each with a hash of its value today."""

    def choosing_or_grading(side: Project) -> dict[str, object]:
        written, run = _written(side), side.settings.run
        releases = part(written, "releases")
        candidate = _candidates_table(side)
        found: dict[str, object] = {key: getattr(run, key) for key in _CHOOSE_REPLIES}
        found |= {f"the candidate's {key}": candidate.get(key) for key in _READ_REPLIES}
        found["the baseline's table"] = releases.get(run.baseline or "")
        tables = (*side.extensions.tables, "prices", "reuse")
        found |= {f"[{name}]": written.get(name) for name in tables}
        for evaluator in project.evaluators_in_use:  # a rubric may stand in a file of its own
            with suppress(ConfigError):
                found[f"what {evaluator.key} asks"] = evaluator.manifest(side.settings)
        return found

    old, new = choosing_or_grading(then), choosing_or_grading(project)
    edited = [name for name in new if old.get(name) != new[name]]
    of_tables = [name for name in edited if not name.endswith(" asks")]
    return ((name, digest(new[name])) for name in of_tables or edited)


def _candidates_table(project: Project) -> dict[str, Any]:
    return part(part(_written(project), "releases"), project.settings.run.candidate)


def _as_application(project: Project) -> dict[str, Any]:
    table = _candidates_table(project)
    return {key: value for key, value in table.items() if key not in _READ_REPLIES}


def _new_overrides(project: Project, then: Project) -> dict[str, str]:
    """A value that the gate now passes could stand in for a default that the change made worse."""
    old, new = (_flat(_candidates_table(side)) for side in (then, project))
    renamed = [old[key] for key in old.keys() - new.keys()]

    def is_new(key: str) -> bool:
        if key in _TAKE_ARGUMENTS:
            before, now = (re.split(r"[\s?&]+", str(table.get(key))) for table in (old, new))
            return key in old and len(now) > len(before)
        is_passed = key.startswith(_PASSED_TO_THE_APPLICATION)
        return is_passed and key not in old and new[key] not in renamed

    return {f"the candidate's {key}": digest(new[key]) for key in filter(is_new, new)}


def _adapters(project: Project, revision: Revision, differing: Collection[str]) -> list[str]:
    """The changed files that the candidate names, and that their paths mark as the gate's own.

    Users never run them, so an edit there can steer the cases round a fault.
    """
    table = _as_application(project)
    naming = [project.settings.run.candidate, *map(table.get, ("target", "argv", "start"))]
    named = set(re.findall(r"[\w-]+", str(naming)))
    own_folder = f"{revision.path_of(project.root)}/"
    return [
        path
        for path in differing
        if Path(path).stem in named and _MARKS_AN_ADAPTER.search(path.removeprefix(own_folder))
    ]


def _logic(source: str) -> list[str]:
    """Python without its names, imports and layout, which a harmless refactor changes."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):
        return [source]
    return [
        repr(node.value) if isinstance(node, ast.Constant) else type(node).__name__
        for node in nodes
        if not isinstance(node, ast.Import | ast.ImportFrom | ast.alias)
    ]


def _edited_options(revision: Revision, differing: Collection[str]) -> dict[str, str]:
    """In `addopts`, the gate's options can name another profile, baseline or gate.toml."""
    edited = {}
    for path in (path for path in differing if Path(path).name in _PYTEST_SETTINGS):
        old, new = (_OPTION.findall(read(path)) for read in (revision.read, revision.read_today))
        if old != new:
            edited[f"the gate's options in {path}"] = digest(new)
    return edited


def _edits_the_applications_files(
    project: Project, then: Project, revision: Revision, copy: Path, differing: Collection[str]
) -> bool:
    """Any file may be part of it, but for the gate's own and those that `watch` leaves out."""
    config = project.settings.source.path
    golden = project.root.resolve() / project.settings.run.golden
    harmless = read_exceptions(then.settings) if then.settings.run.watch else []

    def is_of_the_gate(path: Path) -> bool:
        is_beside = path.parent == project.root.resolve() and path.name.startswith(
            config.stem + "."
        )
        is_a_case = path.is_relative_to(golden) and path.name.lower().endswith(CASE_SUFFIXES)
        return (is_beside and path.suffix in (".toml", ".json", ".lock")) or is_a_case

    return any(
        not is_of_the_gate(revision.top / path)
        and not any(glob.matches(copy / path) for glob in harmless)
        for path in differing
    )
