"""Finds a change's edits to how the gate calls the application, and the call as it was before.

A value that only the gate passes could hide a default that got worse. So today's application is
also called in the earlier way, and must do as well then.
"""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_aigate.releases.git.renames import Renames
from pytest_aigate.releases.git.repository import Revision
from pytest_aigate.run.loading import Project
from pytest_aigate.util.files import STATE_FOLDER
from pytest_aigate.util.text import digest, encodable

SCRIPTS = (".py", ".sh", ".js", ".mjs", ".cjs", ".ts", ".rb", ".env")
MARKS_AN_ADAPTER = re.compile(r"(?<![a-z])((ai)?gate|golden|evals?|tests?|testing)(?![a-z])")
_NAME_THE_CODE = ("target", "start", "argv")
_CALL_THE_APPLICATION = (
    *(*_NAME_THE_CODE, "env", "params", "url", "headers", "identities"),
    *("body", "first_body", "session", "history", "reply"),
)
_START_NODE = ("package.json", "tsconfig.json", "nodemon.json", ".npmrc")
_GIVES_A_VALUE = re.compile(r"""(?:[A-Z_]{3,}=|(?<![\w-])(?:--\w|-r )|"require"\s*:\s*\[?\s*)\S*""")
_PROSE = re.compile(r"\.(mdx?|rst)$|^\.github/")
_MODEL = re.compile(r"model(.?name|.?id)?$", re.IGNORECASE)

Table = Mapping[str, Any]


@dataclass(frozen=True)
class EditedCall:
    edits: dict[str, str]
    """The name of each edit, with a hash of what it is today."""
    table: Table
    adapters: Mapping[str, str]
    """With `table`, the earlier call: the text of each file, by its path. A new file has none."""


def edited_call(
    old: Table, new: Table, project: Project, revision: Revision, files: Collection[str]
) -> EditedCall | None:
    """`old` and `new` are the candidate's tables, and `files` the application's changed ones."""
    # A local copy of a file can stand in for a default. `[reuse]` has its own guard.
    local = (p for p in revision.newly_tracked_though_ignored() if f"{STATE_FOLDER}/" not in p)
    launchers = _launchers(new, revision, files)
    scripts = _adapters([old, new], project.root, revision, files)
    # If no other file is edited, then the launchers are the application, or else the adapters are.
    choices = ({*scripts, *launchers, *local}, scripts)
    paths = sorted(next((each for each in choices if {*files} - each), ()))
    own = [project.settings.source.path, *{case.path for case in project.golden}]
    of_the_gate = {*paths, *map(revision.path_of, own)}

    def is_code(path: str) -> bool:
        return path not in of_the_gate and not _PROSE.search(path)

    renames = Renames(revision, list(filter(is_code, files)), is_code)
    now = {key: new[key] for key in _CALL_THE_APPLICATION if key in new}
    before = _with_models_of(now, {key: old[key] for key in _CALL_THE_APPLICATION if key in old})
    texts = (json.dumps(each, ensure_ascii=False, indent=0, default=str) for each in (before, now))
    before = json.loads(renames.followed(*texts))
    today = {path: revision.read_today(path) for path in paths}
    adapters = {path: renames.followed(revision.read(path), today[path]) for path in paths}
    edits = {
        f"the candidate's {key}": digest(now.get(key))
        for key in before | now
        if before.get(key) != now.get(key)
    }
    for path in (path for path in paths if adapters[path] != today[path]):
        edits[encodable(path)] = digest(today[path])
    table = {key: new[key] for key in new.keys() - now.keys()} | before | {"kind": old.get("kind")}
    return EditedCall(edits, table, adapters) if edits else None


def _adapters(
    tables: list[Table], root: Path, revision: Revision, files: Collection[str]
) -> set[str]:
    """The changed scripts that their paths mark as the gate's own, and that the candidate names.

    It may name one through another. Users never run them, so they can steer round a fault.
    """
    own_folder = f"{revision.path_of(root)}/"
    marked = [
        path
        for path in {*revision.files, *files}
        if path.endswith(SCRIPTS) and MARKS_AN_ADAPTER.search(path.removeprefix(own_folder))
    ]

    def named_in(text: object) -> set[str]:
        words = set(re.findall(r"[\w-]+", str(text)))
        return {path for path in marked if Path(path.removesuffix("/__init__.py")).stem in words}

    direct = named_in([table.get(key) for table in tables for key in _NAME_THE_CODE])
    named = direct | named_in(" ".join(map(revision.read_today, direct)))
    return named.intersection(files)


def _launchers(table: Table, revision: Revision, files: Collection[str]) -> Iterator[str]:
    """The changed files that may start its command, and now give other variables or options."""
    words = re.findall(r"[\w.-]+", str(table.get("start") or table.get("argv") or ""))
    scripts = [word for word in words if word.endswith(".sh")]
    names = {*_START_NODE, *scripts, *(["Makefile"] if "make" in words else [])} if words else ()
    for path in (path for path in files if Path(path).name in names):
        old, new = map(_GIVES_A_VALUE.findall, revision.before_and_now(path))
        if old != new:
            yield path


def _with_models_of(new: Any, old: Any) -> Any:
    """Another model is a change of the application, and its prompts may be written for that one."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return old
    models = {key: new[key] for key in old if isinstance(new.get(key), str) and _MODEL.search(key)}
    return {key: _with_models_of(new.get(key), was) for key, was in old.items()} | models
