"""Builds HTML in which all text is escaped, and renders the blocks of a document with it.

A template engine would take longer to import and compile than a small run takes in all.
"""

import base64
import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from itertools import zip_longest
from pathlib import Path
from typing import TypeAlias
from urllib.parse import urlencode

from pytest_aigate.reports import document as doc
from pytest_aigate.util.text import clip, counted, digest, printable

ASSETS = Path(__file__).parent / "page"
_MOST_ROWS = 25
_MOST_CASES_NAMED = 2


class Html(str):
    """Text that is markup already."""


Content: TypeAlias = "str | Iterable[Content] | None"


def tag(name: str, *content: Content, **attributes: object) -> Html:
    """`tag("p.note", text, data_id=7)`. An attribute that is None is left out."""
    name, *classes = name.split(".")
    pairs = {"class": " ".join(classes) or None, **attributes}.items()
    written = "".join(
        f' {key.replace("_", "-")}="{escape(str(value))}"'
        for key, value in pairs
        if value is not None
    )
    return Html(f"<{name}{written}>{joined(content)}</{name}>")


def joined(content: Content) -> Html:
    if isinstance(content, Html):
        return content
    if isinstance(content, doc.Link) and (address := content.on_page or content.url):
        return tag("a", str(content), href=address)
    if isinstance(content, str):
        return Html(escape(printable(content)))
    return Html("".join(map(joined, content or ())))


def section(name: str | None, title: str, lead: str | None, *content: Content) -> Html:
    return tag("section", tag("h2", title), lead and tag("p.lead", lead), content, id=name)


def address_of_cases(**filters: str) -> str:
    """The page's list of cases, with these filters set."""
    return f"#cases?{urlencode(filters)}"


def to_cases(content: Content, name: str = "a", **filters: str) -> Html:
    return tag(name, content, href=address_of_cases(**filters))


def to_group(content: Content, ids: Sequence[str]) -> Html:
    """A link that lists just these cases. It holds their ids, so no filter has to guess them."""
    key = digest(sorted(ids))[:8]
    address = address_of_cases(group=key)
    return tag("a", content, href=address, data_group=key, data_cases=json.dumps(ids))


def tone(verdict: str | None) -> str:
    """The class that colours a verdict."""
    return {"PASS": "good", "FAIL": "bad", "ERROR": "bad", None: "plain"}.get(verdict, "warn")


def badge(verdict: str) -> Html:
    return tag(f"span.badge.{tone(verdict)}", verdict.replace("_", " "))


def definitions(facts: Mapping[str, str]) -> Html:
    """A name with no text is left out."""
    rows = ([tag("dt", name), tag("dd", text)] for name, text in facts.items() if text)
    return tag("dl.facts", rows)


def assets(*names: str) -> str:
    """These files of the folder page/, as one text."""
    return "\n".join((ASSETS / name).read_text("utf-8") for name in names)


def opening(title: str, style: str, script: str = "") -> str:
    """A page up to its body. It can load nothing, and run no script but this one."""
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    if script:
        digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
        policy += f"; script-src 'sha256-{digest}'"
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        f'<link rel="icon" href="data:,">{tag("title", title)}<style>{style}</style></head><body>'
    )


def banner(*content: Content) -> Html:
    return tag("header.banner", tag("strong", "AI quality gate"), content)


def render(part: doc.Section, name: str | None = None) -> Html | None:
    """A section of a document, as a card. `name` is for links to it."""
    if not (content := blocks(part.blocks)):
        return None
    return section(name, part.title, part.lead, tag("div.card.blocks", content))


def blocks(content: Iterable[doc.Block]) -> Html:
    return joined(map(_block, content))


def _block(block: doc.Block) -> Content:
    match block:
        case doc.Note():
            return _note(block)
        case doc.Notes():
            return _notes(block) if block.notes else None
        case doc.Names():
            names, rest = block.first(_MOST_ROWS)
            items = [tag("dd", name) for name in (*names, rest) if name]
            return items and tag("dl.changes", tag("dt", block.label), items)
        case doc.Table():
            return _table(block) if block.rows else None
        case doc.Cases():
            return _cases(block) if block.cases else None
        case doc.Diff():
            lines = [tag("del" if line[0] == "-" else "ins", line) for line in block.lines]
            return lines and tag("pre.diff", lines)


def _cases(block: doc.Cases) -> Html:
    """The first case stands for the others, which are a click away."""
    first, ids = block.cases[0], [case.id for case in block.cases]
    evidence = (tag("p", clip(text, 300)) for text in first.evidence)
    return tag("div.cause", tag("strong", block.heading), evidence, _chips(ids))


def _chips(ids: Sequence[str]) -> Html | None:
    first = map(str, ids[:_MOST_CASES_NAMED])  # an id may be a link already
    named = [to_cases(clip(case, 80), "a.chip", case=case) for case in first]
    if len(ids) > len(named):
        named.append(to_group(f"All {len(ids):,} cases", ids))
    return tag("p.chips", named) if named else None


def _note(note: doc.Note) -> Content:
    if not note.text:
        return None
    chips = _chips(note.cases)
    if note.verdict:
        details = tag("div", tag("strong", note.label), tag("p", note.text), chips)
        return tag("div.rule", badge(note.verdict), details)
    label = note.label and tag("strong", note.label, ": ")
    return tag("p.caution" if note.is_caution else "p", label, note.text), chips


def _notes(block: doc.Notes) -> Content:
    def as_list(notes: Iterable[doc.Note]) -> Html:
        name = "ul.rules" if block.notes[0].verdict else "ul.bullets"
        return tag(name, (tag("li", _note(note)) for note in notes))

    shown = block.notes[: block.brief]
    rest = block.notes[len(shown) :]
    folded = tag("details", tag("summary", counted(len(rest), f"more {block.noun}")), as_list(rest))
    return block.label and tag("h3", block.label), as_list(shown), folded if rest else None


def _table(table: doc.Table) -> Html:
    """On a phone, a cell shows its `data-label` in place of the table's header."""
    kinds = [".number" if holds_figures else "" for holds_figures in table.holds_figures]
    head = (tag(f"th{kind}", heading) for kind, heading in zip(kinds, table.header, strict=True))
    body = []
    for (name, *cells), verdict in zip_longest(table.rows, table.verdicts):
        row = [tag("th", name, scope="row")]
        for cell, kind, heading in zip(cells, kinds[1:], table.header[1:], strict=True):
            element = f"td{kind}.blank" if cell == "-" else f"td{kind}"
            row.append(tag(element, badge(cell) if cell == verdict else cell, data_label=heading))
        body.append(tag("tr", row))
    return tag("div.wide", tag("table", tag("thead", tag("tr", head)), tag("tbody", body)))
