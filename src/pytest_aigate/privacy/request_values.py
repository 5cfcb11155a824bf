"""Masks the values in a URL's query and in headers, whatever they are called.

Any of them may be a key, and most are ordinary words. So each is masked where it stands beside its
name, and one that looks like a token is masked everywhere.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from urllib.parse import quote, unquote, unquote_plus

from pytest_aigate.util.text import digest

_QUERY = re.compile(r"""(\b[A-Za-z][\w+]{1,30}://[^\s"'<>?#]*+\?)([^\s"'<>#\\]++)""")
_HEADER_OPTION = re.compile(r"""(?:^|(?:-H|--header)[ =]?["']?)([A-Za-z][\w-]*): ?([^"'\n]+)""")
_ON_A_DRIVE = re.compile(r"[A-Za-z]:[\\/]")
_PLACEHOLDER = re.compile(r"\{\{.*?\}\}|\$\{\w+\}")
_MEDIA_TYPE = re.compile(r"(application|text)/[\w.+-]+(; ?charset=[\w-]+)?")
_ORDINARY = re.compile(
    r".{,5}|[A-Za-z]{,11}|\d{,7}|\d{4}-\d\d-\d\d(-preview)?|[a-z]+[-_ ][a-z]{,4}"
)
"""Values such as plain words and dates. Masking them everywhere would mask parts of answers."""
_START_OF_A_NAME = r"(?:(?<![\w-])|(?<=\\[nrt]))"  # JSON spells the new line before it as \n
_BETWEEN_A_HEADER_AND_ITS_VALUE = r"""\\*["']? ?[:=,] ?b?\\*["']?"""


class RequestValue(NamedTuple):
    name: str
    value: str
    is_header: bool


def in_urls(text: str) -> Iterator[RequestValue]:
    for url in _QUERY.finditer(text):
        for field in url[2].split("&"):
            yield RequestValue(*_name_and_value(field), is_header=False)


def _name_and_value(field: str) -> tuple[str, str]:
    """The name keeps its `=`. A field that has none is all value."""
    name, equals, value = field.partition("=")
    return (name + equals, value) if equals else ("", field)


def in_command(argument: str) -> Iterator[RequestValue]:
    """The headers that a command such as curl is given."""
    for found in _HEADER_OPTION.finditer(argument):
        if not found[2].startswith("//") and not _ON_A_DRIVE.match(found[0]):
            yield RequestValue(found[1], found[2].strip(), True)


def mask_for(value: str) -> str:
    """Values that differ still differ when masked, so two releases never look the same."""
    return f"[masked:{digest(value)[:4]}]"


def without_queries(text: str) -> str:
    """Mask the query values of every URL. Errors and logs quote URLs that no setting names."""

    def field(written: str) -> str:
        name, value = _name_and_value(written)
        is_safe = not value or value.startswith(("[masked", "{", "${"))
        return written if is_safe else name + mask_for(value)

    if "?" not in text or "://" not in text:
        return text
    return _QUERY.sub(lambda url: url[1] + "&".join(map(field, url[2].split("&"))), text)


class RequestValueMasker:
    def __init__(self) -> None:
        self.tokens: dict[str, str] = {}
        """The values to mask wherever they stand, each with its mask."""
        self._beside_a_name: dict[tuple[str, str], tuple[re.Pattern[str], str]] = {}
        self._headers: set[tuple[str, str]] = set()

    def add(self, values: Iterable[RequestValue], public: Iterable[str] = ()) -> None:
        """`public` has the names of releases, models and versions, which reports have to show."""
        shown = set(public)
        for name, value, is_header in values:
            if not value or _MEDIA_TYPE.fullmatch(value):
                continue
            spellings = {value} if is_header else {value, unquote(value), unquote_plus(value)}
            for spelling in spellings:
                pieces = {spelling, *re.split(r"[\s;,=]", spelling)}
                for piece in (part for each in pieces for part in _PLACEHOLDER.split(each)):
                    if not (_ORDINARY.fullmatch(piece) or piece in shown):
                        mask = mask_for(value if piece == spelling else piece)
                        self.tokens.setdefault(piece, mask)
            if _PLACEHOLDER.fullmatch(value):
                continue
            before = rf"(?:[?&;]|\\u0026){re.escape(name)}"
            if is_header:
                self._headers.add((name.lower(), value))
                header = f"(?i:{re.escape(name)})"
                before = _START_OF_A_NAME + header + _BETWEEN_A_HEADER_AND_ITS_VALUE
            for spelling in spellings | {quote(value, errors="replace")}:
                pattern = re.compile(rf"({before}){re.escape(spelling)}(?![\w%-]|\.\w)")
                self._beside_a_name[name, spelling] = pattern, rf"\1{mask_for(value)}"

    def mask_beside_names(self, text: str) -> str:
        for (_, value), (pattern, masked) in self._beside_a_name.items():
            if value in text:
                text = pattern.sub(masked, text)
        return text

    def mask_field(self, name: str, value: object) -> str | None:
        """The mask for an entry of a mapping, if that is one of the headers."""
        is_header = isinstance(value, str) and (name.lower(), value) in self._headers
        return mask_for(str(value)) if is_header else None
