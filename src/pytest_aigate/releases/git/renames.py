"""Has a text follow the names that a change replaces, and the code that it moves."""

import keyword
import re
from collections.abc import Callable, Collection
from difflib import SequenceMatcher
from functools import cache, cached_property
from pathlib import Path

from pytest_aigate.releases.git.repository import Revision

_NAME = re.compile(r"\b([^\W\d]\w*)")
_PLACE = re.compile(r"([\w./-]+)")


def _names(text: str) -> set[str]:
    return set(_NAME.findall(text)).difference(keyword.kwlist)


def _is_named_by(path: str, names: set[str]) -> bool:
    return set() < _names(Path(path.removesuffix("/__init__.py")).stem) <= names


class Renames:
    def __init__(
        self, revision: Revision, changed: Collection[str], is_code: Callable[[str], bool]
    ) -> None:
        self._revision, self._changed = revision, changed
        self._is_in_code = cache(lambda name: any(map(is_code, revision.files_with(name))))

    def followed(self, before: str, now: str) -> str:
        """`before`, with only those of the edits in `now` that follow the changed files."""
        renamed = _with_edits(_NAME, before, now, self._is_renamed)
        return _with_edits(_PLACE, renamed, now, self._is_moved)

    @cached_property
    def _lost_and_gained(self) -> dict[str, tuple[set[str], set[str]]]:
        """The names that each file no longer has, and those that it did not have."""
        names = (map(_names, self._revision.before_and_now(path)) for path in self._changed)
        changes = ((old - new, new - old) for old, new in names)
        return dict(zip(self._changed, changes, strict=True))

    def _is_renamed(self, was: str, name: str, line: str) -> bool:
        """Code that still has the old name may be a caller, which the change has broken."""
        changes = self._lost_and_gained.values()
        is_lost = any(was in lost for lost, _ in changes)
        is_replaced = is_lost and any(name in gained for _, gained in changes)
        return is_replaced and not self._is_in_code(was)

    def _is_moved(self, was: str, place: str, line: str) -> bool:
        """A copy is no move: the file must be gone, or have lost a name that the line imports."""
        old, new, moved = _names(was), _names(place), set[str]()
        for path, (lost, _) in self._lost_and_gained.items():
            if _is_named_by(path, old):
                moved |= lost & _names(line) if (self._revision.top / path).exists() else lost
        targets = (path for path in self._changed if new - old <= _names(path))
        named = (path for path in targets if _is_named_by(path, new))
        return any(moved & self._lost_and_gained[path][1] for path in named)


def _with_edits(
    word: re.Pattern[str], before: str, now: str, is_followed: Callable[[str, str, str], bool]
) -> str:
    """Takes over each replacement of a word that `is_followed`, given both and the line before."""
    old, new = word.split(before), word.split(now)  # every second part is a word
    fresh = [each for each in dict.fromkeys(new[1::2]) if each not in old]
    replaced: dict[str, str] = {}
    for kind, start, end, first, last in SequenceMatcher(None, old, new).get_opcodes():
        successors = [*new[first | 1 : last : 2], *fresh]  # those in its place come first
        for index in range(start | 1, end, 2) if kind != "equal" else ():
            was, line = old[index], before.split("\n")["".join(old[:index]).count("\n")]
            free = (each for each in successors if replaced.get(each, was) == was)
            old[index] = next((each for each in free if is_followed(was, each, line)), was)
            replaced[old[index]] = was
    return "".join(old)
