"""Renders a document as Markdown, with its conclusion first."""

import re

from pytest_aigate.reports import document as doc
from pytest_aigate.util.text import clip, listed, printable

_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_LINKED = re.compile(r"(@|#(?=\d)|:(?=//)|(?<=www)\.)", re.IGNORECASE)
_STARTS_A_BLOCK = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[#+=-]))(.)")
_MOST_CASES_UNFOLDED = 10
_LONGEST_NOTE = 2000


def escape(text: str) -> str:
    """Text that stays text: no markup, HTML, link, mention or new line."""
    text = _LINKED.sub("\\1\N{WORD JOINER}", " ".join(printable(text).split()))
    return _MARKUP.sub(r"\\\g<0>", text).translate(_ENTITIES)


def render(document: doc.Document, most: int = 25) -> str:
    """`most` caps the rows of each list and table."""
    parts = [
        f"## {escape(document.title)}",
        f"**{escape(document.conclusion)}**",
        *(_section(section, most) for section in document.sections),
        document.footer and f"<sub>{escape(document.footer)}</sub>",
    ]
    return _paragraphs(*parts) + "\n"


def fitted(document: doc.Document, limit: int) -> str:
    """At most `limit` bytes. Detail goes first and the title last, which leaves nothing."""
    for most in (25, 10, 3, 1):
        text = render(document, most)
        if len(text.encode()) <= limit:
            return text
    text = f"## {escape(document.title)}\n"
    return text if len(text.encode()) <= limit else ""


def _paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def _text(text: str, limit: int = 300) -> str:
    shown = escape(clip(text, limit))
    return f"[{shown}]({text.url})" if isinstance(text, doc.Link) and text.url else shown


def _titled(title: str, body: str, *, folded: bool, level: int) -> str:
    if body and folded:
        return f"<details><summary>{_text(title)}</summary>\n\n{body}\n\n</details>"
    return body and f"{'#' * level} {_text(title)}\n\n{body}"


def _section(section: doc.Section, most: int) -> str:
    body = _paragraphs(*(_block(block, most) for block in section.blocks))
    body = body and _paragraphs(_note(doc.Note(section.lead)), body)
    return _titled(section.title, body, folded=section.is_detail, level=3)


def _block(block: doc.Block, most: int) -> str:
    match block:
        case doc.Note():
            return _note(block)
        case doc.Notes():
            bullets = "\n".join(f"- {_note(note)}" for note in block.notes[:most])
            label = bullets and block.label and f"**{_text(block.label)}:**"
            return _paragraphs(label, bullets, _more(len(block.notes) - most))
        case doc.Names():
            names, rest = block.first(most)
            return _note(doc.Note(", ".join(names) + rest, block.label))
        case doc.Table():
            # A table that is meant to be read whole, such as that of the metrics, gets more room.
            return _table(block, most if block.brief else 4 * most)
        case doc.Cases():
            return _cases(block, most)
        case doc.Diff():  # no line can end the fence, since each starts with its sign
            lines = "".join(f"{' '.join(printable(line).split())}\n" for line in block.lines)
            return lines and f"```diff\n{lines}```"


def _cases(block: doc.Cases, most: int) -> str:
    header = ["case", "result", "what happened", "place"]
    rows = []
    for case in block.cases:
        evidence = "\n".join(" ".join(text.split()) for text in case.evidence)
        rows.append([case.id, case.state, evidence, case.place])
    body = _table(doc.Table(header, rows, text_columns=header), most)
    return _titled(block.heading, body, folded=len(rows) > _MOST_CASES_UNFOLDED, level=4)


def _more(rest: int) -> str:
    return f"And {rest:,} more." if rest > 0 else ""


def _note(note: doc.Note) -> str:
    if not note.text:
        return ""
    text = _text(note.text, _LONGEST_NOTE)
    if note.verdict:
        text = f"**{escape(note.verdict)}** {_text(note.label)}: {text}"
    elif note.label:
        text = f"**{_text(note.label)}:** {text}"
    if note.cases:
        text += f" ({_text(listed(note.cases, 3))})"
    text = _STARTS_A_BLOCK.sub(r"\1\\\2", text)
    return f"> {text}" if note.is_caution else text


def _cell(cell: str) -> str:
    return "<br>".join(map(_text, cell.split("\n", 3))) if "\n" in cell else _text(cell)


def _table(table: doc.Table, most: int) -> str:
    header, *rows = (map(_cell, row) for row in (table.header, *table.rows[:most]))
    rule = ("---:" if holds_figures else "---" for holds_figures in table.holds_figures)
    text = "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *rows))
    return _paragraphs(text, _more(len(table.rows) - most)) if rows else ""
