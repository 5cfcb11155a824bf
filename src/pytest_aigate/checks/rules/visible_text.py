"""Markdown as its reader sees it: inline marks are applied, and code is told from prose."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from functools import cache
from textwrap import dedent
from typing import TYPE_CHECKING

from pytest_aigate.util.words import JOINING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token


_SPACED_LETTER = rf"[^\W_{JOINING}]"
_MARK = rf"[*`]|\]\(|_(?:(?<!{_SPACED_LETTER}_)|(?!{_SPACED_LETTER}))"
_STARS_IN_A_WORD = rf"\*(?<={_SPACED_LETTER}\*)\**(?={_SPACED_LETTER})"
# CommonMark wants a space beside emphasis that ends in punctuation, so it would miss the emphasis
# in `**状态：**已批准` and `**期限：**30天`.
_MARK_WITH_NO_SPACE = (
    rf"(?<=[{JOINING}])(?=[*_])|(?<=[*_])(?=[{JOINING}])"
    r"|(?<=[:：。，；！？）】」”]\*\*)(?=[^\W_])|(?<=[^\W_])(?=\*\*[（【「“])"
)
_HIDDEN_STAR = "\ufdd0"  # Unicode keeps this one for a program's own use
_WORD_BREAK = "\u2e3d"  # punctuation that no living script uses
# Up to 2,000 characters: all that is left, or else as far as the last line, sentence or word.
_PIECE = r"(?s).{1,2000}\Z|.{0,1999}\n|.{0,1998}\.(?= )|.{0,1999} |.{2000}"


def may_hold_markdown(text: str) -> bool:
    """A quick test, so that the parser is neither imported nor run for plain text."""
    has_sign = "*" in text or "_" in text or "`" in text or "](" in text
    return has_sign and re.search(_MARK, text) is not None


def without_markdown(text: str) -> str:
    """The text without the marks of emphasis, inline code and links.

    All else stays as typed: code blocks, bullets, headings, HTML, and marks inside a word, as in
    `2*3*4`.
    """
    if not may_hold_markdown(text):
        return text
    parts: list[str] = []
    for part, is_code in split_at_fences(text):
        parts += [part] if is_code else map(_rendered, _pieces(part))
    return "".join(parts)


def _pieces(prose: str) -> list[str]:
    """Split the text into paragraphs, since no mark reaches from one into the next.

    The parser's time grows faster than its input, so a very long paragraph is also cut after a line
    or a sentence.
    """
    return [piece for each in re.split(r"(\n\s*\n)", prose) for piece in re.findall(_PIECE, each)]


def _rendered(piece: str) -> str:
    if not may_hold_markdown(piece):
        return piece
    piece = re.sub(_STARS_IN_A_WORD, lambda stars: _HIDDEN_STAR * len(stars[0]), piece)
    if not piece.isascii() or ":**" in piece:
        piece = re.sub(_MARK_WITH_NO_SPACE, _WORD_BREAK, piece)
    parser = _parser()
    shown = "".join(map(_shown, parser.inline.parse(piece, parser, {}, [])))
    return shown.replace(_WORD_BREAK, "").replace(_HIDDEN_STAR, "*")


def _shown(token: Token) -> str:
    """A backslash before anything but a mark is likelier to be part of a path or a pattern."""
    if token.type == "text_special" and token.content not in ("*", "_"):
        return token.markup
    return "\\\n" if token.type == "hardbreak" else token.content


@cache
def _parser() -> MarkdownIt:
    from markdown_it import MarkdownIt

    return MarkdownIt("zero").enable(["emphasis", "backticks", "escape", "link"])


_FENCE = re.compile(
    r"(?<!`)(`{3,}+)[ \t]*+([\w+#-]*+)[^`\n]{0,200}\n(.*?)(?:^[ \t]*+\1|\1[ \t\r]*+$|\Z)",
    re.DOTALL | re.MULTILINE,
)


def fenced_blocks(text: str, languages: Collection[str]) -> list[str]:
    """The blocks marked as one of these languages, else the unmarked ones."""
    blocks = [(found[2].lower(), found[3]) for found in _FENCE.finditer(text)]
    marked = [body for language, body in blocks if language in languages]
    return list(map(dedent, marked or [body for language, body in blocks if not language]))


def split_at_fences(text: str) -> Iterator[tuple[str, bool]]:
    """Every part of the text in order, and whether it is a fenced block."""
    done = 0
    for block in _FENCE.finditer(text):
        yield text[done : block.start()], False
        yield block[0], True
        done = block.end()
    yield text[done:], False


def without_code(text: str) -> str:
    return re.sub(r"`[^`\n]+`", " ", _FENCE.sub(" ", text)) if "`" in text else text
