"""Finds a change's edits to the rules, and to how the gate calls and grades the application."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pytest_aigate.config.locate import CASE_SUFFIXES
from pytest_aigate.config.source import Source
from pytest_aigate.releases.git.earlier_settings import (
    describes_what_can_run,
    part,
    table_or_short_form,
    with_profile,
)
from pytest_aigate.releases.git.repository import Revision
from pytest_aigate.run.edited_call import MARKS_AN_ADAPTER, SCRIPTS, EditedCall, edited_call
from pytest_aigate.run.loading import Project
from pytest_aigate.run.watch import read_exceptions
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.text import digest, encodable, quoted

_CHOOSE_REPLIES = (
    *("baseline", "candidate", "isolate"),
    *("confirm", "repetitions", "high_risk_repetitions"),
)
"""Keys of [run]. With the tables that evaluators add, they choose or grade the replies."""
_READ_REPLIES = ("reply", "deterministic", "traces", "model_calls")
"""The keys of the candidate's table that do so. Its others are part of the application."""
_PYTEST_SETTINGS = (
    *("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml"),
    *("pyproject.toml", "tox.ini", "setup.cfg"),
)
_ASKS_FOR_CI = re.compile(
    r"""(?<![$\w{-])(?:CI|GITHUB_ACTIONS|GITLAB_CI|PYTEST_\w+)(?![\w/-])"""
    r"""|["']ci["']|\bci *: *bool|["']pytest["'] (?:not )?in sys\.modules"""
)
"""In lower case too, since many libraries fill a setting from the variable of its name."""
_COMMENT = re.compile(r"""(?m)(?<!\S)(?:#|//|/?\* ).*|(?s:"{3}.*?"{3})""")
_OPTION = re.compile(
    r"""--aigate-[\w-]+(?:[=\s"',]+(?!--)[^\s"',]+)?|(?<![\w-])-p[\s"',]+(?!no:)\w[\w.]*"""
    r"|(?m:(?<=^pythonpath).*(?:\n[ \t]+\S.*)*)|log[_-](?:cli[_-]|file[_-])?level.*"
)


def edited_rules(project: Project, then: Project) -> Iterator[str]:
    old, new = (_flat(part(_written(side), "gate")) for side in (then, project))
    for key in old | new:
        if (was := old.get(key)) != (now := new.get(key)) or type(was) is not type(now):
            was, now = ("not set" if value is None else quoted(value) for value in (was, now))
            yield f"{key} {was} → {now}"


def edited_settings(
    project: Project, then: Project, revision: Revision, copy: Path, differing: Collection[str]
) -> tuple[dict[str, str], EditedCall | None]:
    """Those that could hide a break in the change's edits of the application, with a hash of each.

    The edits to how it is called are given apart, since a run can clear those. `then` is the
    project in `copy`, which holds the revision.
    """
    files = _applications_files(project, then, revision, copy, differing)
    old, new = _candidates_table(then), _candidates_table(project)
    if not files:
        is_edited = _as_application(old) != _as_application(new)
        return _edited_grading(project, then) if is_edited else {}, None
    old = table_or_short_form(old, then.settings.run.candidate or "")
    new = table_or_short_form(new, project.settings.run.candidate or "")
    of_the_call = ["the candidate's reply"]
    if describes_what_can_run(old):
        of_the_call.append("candidate")
    edited = _edited_grading(project, then, but=of_the_call)
    edited |= _edited_options(revision, differing) | _new_tests_for_ci(revision, files)
    return edited, edited_call(old, new, project, revision, files)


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


def _edited_grading(project: Project, then: Project, but: Collection[str] = ()) -> dict[str, str]:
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
    edited = [name for name in new if old.get(name) != new[name] and name not in but]
    of_tables = [name for name in edited if not name.endswith(" asks")]
    return {name: digest(new[name]) for name in of_tables or edited}


def _candidates_table(project: Project) -> dict[str, Any]:
    return part(part(_written(project), "releases"), project.settings.run.candidate)


def _as_application(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if key not in _READ_REPLIES}


def _new_tests_for_ci(revision: Revision, files: Iterable[str]) -> dict[str, str]:
    """Code that asks whether it is under test can show the gate what users will not get."""
    edited = {}
    for path in (path for path in files if path.endswith(SCRIPTS)):
        if not (MARKS_AN_ADAPTER.search(path) or ".config." in path):
            code = (_COMMENT.sub("", text) for text in revision.before_and_now(path))
            old, new = map(_ASKS_FOR_CI.findall, code)
            if len(new) > len(old):
                edited[encodable(f"a test for CI in {path}")] = digest(new)
    return edited


def _edited_options(revision: Revision, differing: Collection[str]) -> dict[str, str]:
    """In `addopts`, the gate's options can name another profile, baseline or gate.toml.

    A plugin that `-p` loads there can set what the application reads, and so does the level of
    logging. `pythonpath` can lead to another copy of it.
    """
    edited = {}
    for path in (path for path in differing if Path(path).name in _PYTEST_SETTINGS):
        old, new = (_OPTION.findall(read(path)) for read in (revision.read, revision.read_today))
        if old != new:
            edited[f"the gate's options in {path}"] = digest(new)
    return edited


def _applications_files(
    project: Project, then: Project, revision: Revision, copy: Path, differing: Collection[str]
) -> set[str]:
    """Any file may be part of it, but for the gate's own and those that `watch` leaves out."""
    config = project.settings.source.path
    golden = [project.root.resolve() / side.settings.run.golden for side in (then, project)]
    harmless = read_exceptions(then.settings) if then.settings.run.watch else []

    def is_of_the_gate(path: Path) -> bool:
        is_beside = path.parent == project.root.resolve() and path.name.startswith(
            config.stem + "."
        )
        is_golden = any(map(path.is_relative_to, golden))
        is_a_case = is_golden and path.name.lower().endswith(CASE_SUFFIXES)
        return (is_beside and path.suffix in (".toml", ".json", ".lock")) or is_a_case

    return {
        path
        for path in differing
        if not is_of_the_gate(revision.top / path)
        and not any(glob.matches(copy / path) for glob in harmless)
    }
