"""What two releases did where no check looks: in one case, and as a finding about the run."""

from typing import NamedTuple

from pydantic import Field

from pytest_aigate.privacy.filter import Private
from pytest_aigate.records.request_change import RequestChange
from pytest_aigate.util.text import digest

PAIRS_TO_BLOCK = 12
"""Chance puts so many differences in a row on the candidate's side once in 4,096 times."""
TOOL, REPEATS, GAVE_UP = "tool", "repeats", "gave_up"


def trait_of(prefix: str, tool: str) -> str:
    """A tool's name may have to be hidden, so its hash stands for it."""
    return f"{prefix} {digest(tool)[:10]}"


class Tally(NamedTuple):
    """One trait of a trial, such as its length, over some pairs."""

    baseline: int
    candidate: int
    """These two are totals."""
    higher: int
    lower: int
    """In how many pairs the candidate had more of it, and less."""


class Conduct(Private):
    """Over the pairs of one case in which both releases answered."""

    text_fields = frozenset({"tools"})

    pairs: int
    answers: tuple[str, str, str]
    """Hashes of the input, and of the baseline's and the candidate's first answer."""
    traits: dict[str, Tally]
    tools: tuple[str, ...] = ()
    expected: tuple[str, ...] = ()
    """The traits of those tools that some case expects."""
    forbidden: tuple[str, ...] = ()
    """And of those that some case forbids."""
    fitting: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """For each trait in `forbidden`, the hashes of the patterns that forbid it."""
    forbids: tuple[str, ...] = ()
    """The hashes of the patterns that this case forbids."""
    request_change: RequestChange | None = None
    mirrored_change: str = ""
    """The key of the change that is found when the two releases trade places."""


class Behaviour(Private):
    """Something that the candidate does differently, beyond the baseline's own variation."""

    text_fields = frozenset({"detail", "diff"})
    label_fields = frozenset({"message"})

    kind: str
    cases: list[str]
    message: str
    """Figures and places only."""
    detail: str = ""
    """The name of the tool."""
    diff: list[str] = Field(default_factory=list)
    key: str = ""
    """Tells it from the others of its kind, in any run."""
    needs_review: bool = False
    """It does so unless `[gate] behaviour` is false."""
