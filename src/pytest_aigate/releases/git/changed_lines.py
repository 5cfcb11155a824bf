"""Finds where a text stands in the lines that differ from a revision."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import Path

from pytest_aigate.releases.git.repository import Revision
from pytest_aigate.util.text import encodable

_WORD = re.compile(r"\d+\.\d+|[A-Za-z0-9_]+|[^\W\x00-\x7f]")
_NAME = re.compile(r"\b([^\W\d]\w*)")
_WORDS_OF_A_PARAMETER = 3
_LARGEST_FILE = 2**24
_SHARE_THAT_SAYS_IT = 2 / 3


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.replace("\\n", " ").casefold()))


class ChangedLines:
    def __init__(self, revision: Revision, differing: Collection[str], but: set[Path]) -> None:
        """The lines of the files and folders in `but` are left out."""
        left_out = tuple(f"{revision.path_of(path)}/" for path in but)
        self._revision = revision
        self._paths = [path for path in differing if not f"{path}/".startswith(left_out)]

    @cached_property
    def _lines(self) -> list[tuple[str, str, set[str]]]:
        """The sign, place and words of each. One that is gone has the number that it had."""
        return [line for path in self._paths for line in self._of(path)]

    @cached_property
    def _words_by_sign(self) -> dict[str, set[str]]:
        return {
            sign: {word for each, _, words in self._lines if each == sign for word in words}
            for sign in "-+"
        }

    def _texts(self, path: str) -> tuple[str, str]:
        """As it was, and as it is."""
        file = self._revision.top / path
        with suppress(OSError):
            if not file.exists() or file.stat().st_size <= _LARGEST_FILE:
                return self._revision.read(path), self._revision.read_today(path)
        return "", ""

    def _of(self, path: str) -> Iterator[tuple[str, str, set[str]]]:
        old, new = (text.split("\n") for text in self._texts(path))
        for sign, lines, others in (("+", new, set(old)), ("-", old, set(new))):
            for number, line in enumerate(lines, 1):
                if line not in others:
                    yield sign, f"{encodable(path)}:{number}", _words(line)

    def place_of(self, diff: Sequence[str]) -> str:
        """The changed line that is most like one of these, and has a word that changed there."""
        sides = {sign: [_words(line) for line in diff if line[0] == sign] for sign in "-+"}
        changed = set().union(*sides["-"]) ^ set().union(*sides["+"])
        found = [
            (len(shared) + len(shared & changed), place)
            for sign, place, words in self._lines
            for sent in sides[sign]
            if (shared := words & sent) & changed
            if 2 * len(shared) >= min(len(words), len(sent))
            if len(shared) > 1 or len(sent) <= _WORDS_OF_A_PARAMETER
        ]
        return max(found, key=lambda each: each[0], default=(0, ""))[1]

    def place_only_in(self, sign: str, text: str) -> str:
        """The line with this sign that says `text`, if no line with the other says as much."""
        wanted = _words(text)
        enough = max(_SHARE_THAT_SAYS_IT * len(wanted), 1)
        if len(wanted & self._words_by_sign[sign]) < enough:
            return ""  # as usual, which spares the search
        found = [
            (shared, each != sign, place)
            for each, place, words in self._lines
            if (shared := len(wanted & words)) >= enough
        ]
        _, has_other_sign, place = max(found, default=(0, False, ""))
        return "" if has_other_sign else place

    @cached_property
    def _lost_and_gained(self) -> list[tuple[set[str], set[str]]]:
        """For each file, the names that it no longer has, and those that it did not have."""
        names = ((set(_NAME.findall(text)) for text in self._texts(path)) for path in self._paths)
        return [(old - new, new - old) for old, new in names]

    def with_renames(self, before: str, now: str) -> str:
        """`before`, with each name that `now` replaces, if one of the files replaces it alike."""

        def is_renamed(was: str, name: str) -> bool:
            return any(was in lost and name in gained for lost, gained in self._lost_and_gained)

        old, new = _NAME.split(before), _NAME.split(now)
        for kind, start, end, *span in SequenceMatcher(None, old, new).get_opcodes():
            for index in range(start, end) if kind == "replace" else ():
                names = (name for name in new[slice(*span)] if is_renamed(old[index], name))
                old[index] = next(names, old[index])
        return "".join(old)
