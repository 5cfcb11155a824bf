"""Finds where a text stands in the lines that differ from a revision."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from pytest_aigate.releases.git.repository import Revision
from pytest_aigate.util.text import encodable

_WORD = re.compile(r"\d+\.\d+|[A-Za-z0-9_]+|[^\W\x00-\x7f]")
_WORDS_OF_A_PARAMETER = 3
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

    def _of(self, path: str) -> Iterator[tuple[str, str, set[str]]]:
        old, new = (text.split("\n") for text in self._revision.before_and_now(path))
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
