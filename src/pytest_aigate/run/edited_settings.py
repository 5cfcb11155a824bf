"""Finds a change's edits to the rules, and to how the gate calls and grades the application."""

import ast
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from pytest_aigate.config.locate import CASE_SUFFIXES
from pytest_aigate.config.source import Source
from pytest_aigate.releases.git.changed_lines import ChangedLines
from pytest_aigate.releases.git.earlier_settings import part, with_profile
from pytest_aigate.releases.git.repository import Revision
from pytest_aigate.run.loading import Project
from pytest_aigate.run.watch import read_exceptions
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.files import STATE_FOLDER
from pytest_aigate.util.text import digest, encodable, listed, quoted

_CHOOSE_REPLIES = (
    *("baseline", "candidate", "isolate"),
    *("confirm", "repetitions", "high_risk_repetitions"),
)
"""Keys of [run]. With the tables that evaluators add, they choose or grade the replies."""
_READ_REPLIES = ("reply", "deterministic", "traces", "model_calls")
"""The keys of the candidate's table that do so. Its others are part of the application."""
_NAME_THE_CODE = ("target", "start", "argv")
_CALL_THE_APPLICATION = (
    *("env", "params", "url", "headers", "identities"),
    *("body", "first_body", "session", "reply"),
)
_FOLDERS = re.compile(r"[\w.-]+/|\w+\.(?!py:)(?=[\w.]+:\w)")
"""Those in a path, and the packages in `package.module:function`. To move a file hides nothing."""
_SCRIPTS = (".py", ".sh", ".js", ".mjs", ".cjs", ".ts", ".rb", ".env")
_PYTEST_SETTINGS = (
    *("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml"),
    *("pyproject.toml", "tox.ini", "setup.cfg"),
)
_MARKS_AN_ADAPTER = re.compile(r"(?<![a-z])((ai)?gate|golden|evals?|tests?|testing)(?![a-z])")
_ASKS_FOR_CI = re.compile(
    r"""(?:env(?:iron)?(?:\.get)?[.(\[]["']?)(?:CI|GITHUB_ACTIONS|GITLAB_CI|PYTEST_\w+)\b"""
    r"""|["'](?:CI|GITHUB_ACTIONS|PYTEST_\w+|pytest)["'] (?:not )?in (?:os\.environ|sys\.modules)"""
)
_OPTION = re.compile(
    r"""--aigate-[\w-]+(?:[=\s"',]+(?!--)[^\s"',]+)?|(?<![\w-])-p[\s"',]+(?!no:)\w[\w.]*"""
)


def edited_rules(project: Project, then: Project) -> Iterator[str]:
    old, new = (_flat(part(_written(side), "gate")) for side in (then, project))
    for key in old | new:
        if (was := old.get(key)) != (now := new.get(key)) or type(was) is not type(now):
            was, now = ("not set" if value is None else quoted(value) for value in (was, now))
            yield f"{key} {was} → {now}"


def edited_settings(
    project: Project, then: Project, revision: Revision, copy: Path, differing: Collection[str]
) -> dict[str, str]:
    """Those that could hide a break in the change's edits of the application, with a hash of each.

    `then` is the project in `copy`, which holds the revision.
    """
    files = _applications_files(project, then, revision, copy, differing)
    edits_the_table = _as_application(then) != _as_application(project)
    edited = dict(_edited_grading(project, then)) if files or edits_the_table else {}
    if not files:
        return edited
    # If no file is gone, then one of the same name in another folder is a copy, and no move.
    has_moves = not all((revision.top / path).exists() for path in files)
    unmoved: Callable[[str], str] = partial(_FOLDERS.sub, "") if has_moves else str
    calls, adapters = _calls(project, then, unmoved), _adapters(project, then, revision, files)
    if files.difference(adapters):
        readers = revision.read, revision.read_today
        before, now = (_logic(map(read, adapters), unmoved) for read in readers)
        calls[encodable(f"the adapter {listed(adapters)}")] = before, now
    lines = ChangedLines(revision, sorted(files), {revision.top / path for path in adapters})
    for name, (before, now) in calls.items():
        edited[name] = digest(now)
        if lines.has_renamed(before, now):
            del edited[name]
    for path in revision.newly_tracked_though_ignored():  # a local copy can stand in for a default
        if STATE_FOLDER not in Path(path).parts:  # `[reuse]` has its own guard
            edited[encodable(f"{path}, which git ignores")] = digest(revision.read_today(path))
    return edited | _edited_options(revision, differing) | _new_tests_for_ci(revision, files)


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


def _edited_grading(project: Project, then: Project) -> Iterator[tuple[str, str]]:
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


def _calls(
    project: Project, then: Project, unmoved: Callable[[str], str]
) -> dict[str, tuple[str, str]]:
    """The earlier and the present text of each setting that says how the candidate is called."""
    old, new = (_flat(_candidates_table(side)) for side in (then, project))
    models = {key for key in old.keys() & new.keys() if "model" in key.lower()}

    def text_of(table: dict[str, Any], name: str) -> str:
        keys = (key for key in sorted(table.keys() - models) if key.partition(".")[0] == name)
        text = " ".join(f"{key.removeprefix(name)} {table[key]}" for key in keys)
        return unmoved(text) if name in _NAME_THE_CODE else text

    before, now = (unmoved(str(side.settings.run.candidate)) for side in (then, project))
    return {"candidate": (before, now)} | {
        f"the candidate's {name}": (text_of(old, name), text_of(new, name))
        for name in (*filter(old.get, _NAME_THE_CODE), *_CALL_THE_APPLICATION)
    }


def _adapters(project: Project, then: Project, revision: Revision, files: set[str]) -> list[str]:
    """The changed scripts that their paths mark as the gate's own, and that the candidate names.

    It may name one through another. Users never run them, so they can steer round a fault.
    """
    own_folder = f"{revision.path_of(project.root)}/"
    marked = [
        path
        for path in {*revision.files, *files}
        if path.endswith(_SCRIPTS) and _MARKS_AN_ADAPTER.search(path.removeprefix(own_folder))
    ]

    def named_in(text: object) -> set[str]:
        words = set(re.findall(r"[\w-]+", str(text)))
        return {path for path in marked if Path(path.removesuffix("/__init__.py")).stem in words}

    tables = [_candidates_table(side) for side in (then, project)]
    direct = named_in([table.get(key) for table in tables for key in _NAME_THE_CODE])
    direct |= named_in([side.settings.run.candidate for side in (then, project)])
    return sorted(files & (direct | named_in(" ".join(map(revision.read_today, direct)))))


def _logic(sources: Iterable[str], unmoved: Callable[[str], str]) -> str:
    tidied = (_without_what_tidying_changes(source, unmoved) for source in sources if source)
    return " ".join(sorted(tidied))


def _without_what_tidying_changes(source: str, unmoved: Callable[[str], str]) -> str:
    """That is Python's layout, prose, types, local names, and where its imports come from."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # it is in another language
        return unmoved(re.sub(r"(?m)^\s*(#|//).*", "", source))
    aliases = (node for node in ast.walk(tree) if isinstance(node, ast.alias))
    imported = {alias.asname or alias.name: alias.name for alias in aliases}

    def parts(node: ast.AST) -> Iterator[str]:
        match node:
            case ast.Expr(ast.Constant()) | ast.Import() | ast.ImportFrom() | ast.Load():
                return
            case ast.Attribute(ast.Name(module), name) if module in imported:
                yield name
                return
            case ast.Constant(value):
                yield repr(value)
            case ast.Name(name):
                yield imported.get(name, "local")
            case ast.Attribute(attr=name) | ast.keyword(arg=str(name)):
                yield name
            case _:
                yield type(node).__name__.removeprefix("Ann")
        types = [getattr(node, field, None) for field in ("annotation", "returns")]
        for child in ast.iter_child_nodes(node):
            yield from () if child in types else parts(child)

    return " ".join(parts(tree))


def _new_tests_for_ci(revision: Revision, files: Iterable[str]) -> dict[str, str]:
    """Code that asks whether it is under test can show the gate what users will not get."""
    edited = {}
    for path in (path for path in files if path.endswith(_SCRIPTS)):
        if not (_MARKS_AN_ADAPTER.search(path) or ".config." in path):
            new = _ASKS_FOR_CI.findall(revision.read_today(path))
            if new and len(new) > len(_ASKS_FOR_CI.findall(revision.read(path))):
                edited[encodable(f"a test for CI in {path}")] = digest(new)
    return edited


def _edited_options(revision: Revision, differing: Collection[str]) -> dict[str, str]:
    """In `addopts`, the gate's options can name another profile, baseline or gate.toml.

    A plugin that `-p` loads there can set what the application reads.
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
    golden = project.root.resolve() / project.settings.run.golden
    harmless = read_exceptions(then.settings) if then.settings.run.watch else []

    def is_of_the_gate(path: Path) -> bool:
        is_beside = path.parent == project.root.resolve() and path.name.startswith(
            config.stem + "."
        )
        is_a_case = path.is_relative_to(golden) and path.name.lower().endswith(CASE_SUFFIXES)
        return (is_beside and path.suffix in (".toml", ".json", ".lock")) or is_a_case

    return {
        path
        for path in differing
        if not is_of_the_gate(revision.top / path)
        and not any(glob.matches(copy / path) for glob in harmless)
    }
