"""What an importer found in a source, and the checks that compare a reply with its answers."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

import regex

from pytest_aigate.records.case_info import ALL
from pytest_aigate.util.words import with_plain_signs

MAX_TESTS = 200_000
NAMES_AN_ANSWER = re.compile(
    r"(?i)_?expected|ideal|(ground_?)?truth|(correct_?|reference_?)answer|.*答案|期望|预期"
)
_SIGNS = re.compile(r"(?<=\w)[+#]+(?!\w)")

Kind = Literal["not_imported", "approximate", "note"]


class CannotImport(Exception):
    """A part of the source has no equivalent here. The message says why, and what to do."""


@dataclass(frozen=True, slots=True)
class Remark:
    kind: Kind
    type: str
    """What it is about, in the source's own word."""
    place: str
    why: str


@dataclass(slots=True)
class _Remarked:
    """Something in a source, with what the user should know about its import."""

    place: str
    remarks: list[Remark] = field(default_factory=list, kw_only=True)

    def remark(self, kind: Kind, what: str, why: object, place: str = "") -> None:
        self.remarks.append(Remark(kind, what, place or self.place, str(why)))

    @contextmanager
    def trying(self, what: str, place: str = "") -> Iterator[None]:
        """If this block raises CannotImport, list `what` as not imported, and go on."""
        try:
            yield
        except CannotImport as why:
            self.remark("not_imported", what, why, place)


@dataclass(slots=True)
class Test(_Remarked):
    id: str = ""
    """The id that the source gives, which is kept as it is."""
    name: str = ""
    """What an id is made from, when there is none."""
    description: str = ""
    input: Any = ""
    turns: list[Any] = field(default_factory=list)
    """What the user says in a conversation, in place of `input`."""
    turn_expects: list[dict[str, Any]] = field(default_factory=list)
    """The checks on each turn's answer, if the source has them."""
    files: list[str] = field(default_factory=list)
    """Paths from the source's folder."""
    tags: list[str] = field(default_factory=list)
    keys: dict[str, Any] = field(default_factory=dict)
    """Other keys of a case, such as risk."""
    provenance: dict[str, Any] = field(default_factory=dict)
    expect: dict[str, Any] = field(default_factory=dict)
    recorded: dict[str, Any] = field(default_factory=dict)
    """The source's own answer, as a row of a recording."""
    needs_a_person: bool = False
    """Its checks or input would not mean what they did, so it is written as a draft."""

    def hold_back(self, what: str, why: object, place: str = "") -> None:
        self.needs_a_person = True
        self.remark("not_imported", what, f"{why}; the case is a draft", place)


@dataclass
class Found(_Remarked):
    """A whole source. Its own remarks are those that are not about any one test."""

    source: str
    """The name of the format."""
    tests: list[Test] = field(default_factory=list)
    releases: dict[str, dict[str, Any]] = field(default_factory=dict)


def slug(text: str, longest: int = 48) -> str:
    """Whole words, joined so that the result can be typed after -k or -m."""
    start = unicodedata.normalize("NFC", text[: 4 * longest]).lower().replace("'", "")
    words = "-".join(regex.findall(r"\w+", start))  # `re` would split at a Hindi or Thai vowel
    return words if len(words) <= longest else words[: longest + 1].rsplit("-", 1)[0][:longest]


def _spelled(sign: re.Match[str]) -> str:
    """Spell out + and #, so that C, C++ and C# stay three different slices."""
    return sign[0].replace("+", "-plus").replace("#", "-sharp")


def tags_in(value: object) -> list[str]:
    parts = (
        value if isinstance(value, list) else re.split(r"[,;|、\n]", with_plain_signs(str(value)))
    )
    tags = filter(None, (slug(_SIGNS.sub(_spelled, str(part))) for part in parts))
    return [f"tag-{tag}" if tag == ALL else tag for tag in tags]


def answer_checks(answers: list[str], check: str, test: Test) -> dict[str, Any]:
    """The checks that compare a reply with these answers. Matching any one is enough."""
    if not answers:
        return {}
    first, *others = answers
    if check == "starts_with":
        return {"regex": [rf"\A(?:{'|'.join(map(escaped, answers))})"]}
    if check == "exact":
        return {"one_of": answers} if others else {"exact": first}
    if check == "contains":
        return {"contains_any" if others else "contains": answers}
    if others:
        test.provenance["other_answers"] = others
        test.hold_back("expected", f"{check} takes one answer, and the row has several")
    if check == "number":
        return {"number": first}
    scored = {"answer_correctness": True, "similar": True, "overlap": 0.5}
    return {"reference": first} | ({check: scored[check]} if check in scored else {})


def escaped(text: str) -> str:
    """Unlike `re.escape`, it leaves spaces and hyphens readable."""
    text = re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", text)
    return text.replace("\n", r"\n").replace("\r", r"\r")
