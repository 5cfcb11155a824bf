"""Keeps drafts out of git until a person has approved them.

Masking cannot recognise a name or a street in free text. So drafts wait in one folder of the golden
set, which git ignores, and `aigate approve` moves each case out of it. A file of users' text that
someone puts elsewhere with `--out` gets a line in the .gitignore beside it. Version 0.2.0 gave such
a line to every file of drafts from production.
"""

import re
from pathlib import Path

from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.files import read_text, write_whole

FOLDER = "unapproved"

_WHOLE_FOLDER = ["# Drafts wait here, until `aigate approve` moves them out.", "*"]
_COMMENT = "# From production, and not yet approved. `aigate approve` takes the next line out."
_OWN_FILE = ["# Written by aigate, for this copy of the project alone.", "/.gitignore"]


def require_no_other_files(folder: Path) -> None:
    """A folder of that name may be the user's own, whose files git must go on seeing."""
    if _rules_of(folder) != _WHOLE_FOLDER and folder.is_dir() and any(folder.iterdir()):
        raise ConfigError(f"{folder} is where drafts go, but it holds other files; rename it")


def make_folder(folder: Path) -> None:
    require_no_other_files(folder)
    _write_rules(folder, _WHOLE_FOLDER)


def is_in_the_folder(path: Path) -> bool:
    return any(up.name == FOLDER and _rules_of(up) == _WHOLE_FOLDER for up in path.parents)


def is_hidden_from_git(path: Path) -> bool:
    return is_in_the_folder(path) or _position_in(_rules_of(path.parent), path) is not None


def hide_from_git(path: Path) -> None:
    """Call it before the file is written."""
    if not is_hidden_from_git(path):
        _write_rules(path.parent, [*(_rules_of(path.parent) or _OWN_FILE), *_rules_for(path)])


def show_to_git(path: Path) -> None:
    rules = _rules_of(path.parent)
    if (position := _position_in(rules, path)) is not None:
        _write_rules(path.parent, rules[:position] + rules[position + 2 :])


def _rules_for(path: Path) -> list[str]:
    return [_COMMENT, "/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", path.name)]


def _position_in(rules: list[str], path: Path) -> int | None:
    """A line that the user wrote has no comment of ours above it, and is never touched."""
    ours = _rules_for(path)
    return next((index for index in range(len(rules)) if rules[index : index + 2] == ours), None)


def _rules_of(folder: Path) -> list[str]:
    ignore = folder / ".gitignore"
    return read_text(ignore).splitlines() if ignore.is_file() else []


def _write_rules(folder: Path, rules: list[str]) -> None:
    if rules in ([], _OWN_FILE):
        (folder / ".gitignore").unlink()
    else:
        folder.mkdir(parents=True, exist_ok=True)
        write_whole(folder / ".gitignore", "".join(f"{rule}\n" for rule in rules))
