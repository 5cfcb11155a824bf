"""What a text report says, apart from how it looks.

`summary` makes a document from a run's report, and `comparison` from a comparison. `terminal`,
`markdown` and `html` render any document. All text here is plain: each renderer escapes it, and
shortens it to the room that it has.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple, TypeAlias


class Link(str):
    """Text that leads somewhere, in the renderings that can follow it."""

    url: str | None
    """An address that works from anywhere, such as a pull request."""
    on_page: str | None
    """An address that works only from the page, where it takes the place of `url`."""

    def __new__(cls, text: str, *, url: str | None = None, on_page: str | None = None) -> Link:
        link = super().__new__(cls, text)
        link.url, link.on_page = url, on_page
        return link


class Note(NamedTuple):
    """A paragraph. One with no text is left out."""

    text: str | None
    label: str = ""
    verdict: str | None = None
    """Makes the note a finding, with the verdict and the label as its heading."""
    is_caution: bool = False
    is_command: bool = False
    """It is there to be copied, so a terminal keeps it on one line."""
    cases: Sequence[str] = ()
    """The ids of the cases that it is about. The first few are named."""


class Notes(NamedTuple):
    """A list. A terminal runs one that has a label together, as one paragraph."""

    notes: Sequence[Note]
    label: str = ""
    brief: int | None = None
    """How many are shown where room is short. None shows all."""
    noun: str = "note"
    """For "and 3 more notes"."""


class Names(NamedTuple):
    """A list of short items, such as files, of which the first few are shown."""

    label: str
    names: Sequence[str]
    unnamed: int = 0
    """How many more there are, whose names are not known."""

    def first(self, most: int) -> tuple[Sequence[str], str]:
        """Up to `most` names, and the words for the rest, such as " and 3 more"."""
        rest = len(self.names[most:]) + self.unnamed
        return self.names[:most], f" and {rest:,} more" if rest else ""


class Table(NamedTuple):
    """The first column names the rows. A table with no rows is left out."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: Collection[str] = ()
    """The headings of the other columns that hold text. The rest hold figures."""
    verdicts: Sequence[str | None] = ()
    """What colours each row."""
    brief: int | None = None
    """How many rows are shown where room is short. None shows all."""
    noun: str = "row"
    longest_name: int = 300
    """In a terminal, which cannot wrap a cell."""

    @property
    def holds_figures(self) -> list[bool]:
        """For each column."""
        return [False, *(heading not in self.text_columns for heading in self.header[1:])]


class CaseEntry(NamedTuple):
    id: str
    state: str
    evidence: Sequence[str]
    place: str


class Cases(NamedTuple):
    """Cases under a heading, each with what happened in it."""

    heading: str
    cases: Sequence[CaseEntry]


class Diff(NamedTuple):
    lines: Sequence[str]
    """Each starts with `- ` or `+ `."""


Block: TypeAlias = Note | Notes | Names | Table | Cases | Diff


class Section(NamedTuple):
    """One with nothing to show is left out. A terminal shows neither its title nor its lead."""

    title: str
    blocks: Sequence[Block]
    lead: str = ""
    is_detail: bool = False
    """Folded in Markdown, and left out of a terminal."""


class Document(NamedTuple):
    title: str
    conclusion: str
    """What the reader must know, even if they read nothing else."""
    sections: Sequence[Section]
    footer: str = ""
