"""Proposes checks that a good reply would pass. The caller tries each before keeping it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any

from pytest_aigate.checks.rules.citation_marks import cited, without_marks
from pytest_aigate.checks.rules.json_values import leaves
from pytest_aigate.checks.rules.numbers import CURRENCY, UNIT, amounts
from pytest_aigate.records.reply import Reply
from pytest_aigate.util.text import quoted
from pytest_aigate.util.words import UNSPACED, words
from pytest_aigate.workbench.probing.damage import (
    MOST_FIGURES,
    data_in,
    figures_in,
    is_all_data,
    is_refusal,
)
from pytest_aigate.workbench.traffic.words import CHINESE_FILLERS, COMMON_WORDS, telling_words

Checks = dict[str, Any]
"""One check, with any modifier that it needs."""

_FIGURES_IN_A_CHECK, _MOST_FIELDS, _KEY_WORDS, _MOST_CALLS = 3, 6, 2, 4
_PLACEHOLDER = re.compile(r"<[a-z_]+(?:-\d+)?>|\[masked\]|\[hidden")
_UNIT = re.compile(
    rf"(?i) ?(?:business |working |calendar |个(?=[工自小星]))?(?P<unit>{UNIT})"
    r"| ?(?P<clock>[ap]\.?m\b|[点时])| (?P<noun>[a-zà-ž]{2,15})\b|[个件次张位]"
)
_LABEL = re.compile(r"[^\W\d]+(?:[ -][^\W\d]+){0,2}")
_ASKS_FOR = {
    "money": r"how much|\b(?:cost|price|fee|charge)|多少钱|[费价]",
    "time": r"how (?:long|soon|many (?:days|weeks|months|years))|\bwhen\b|多久|多长时间|几天|时候",
    "clock": r"what time|\b(?:hours|open|clos|depart|check.?(?:in|out))|几点|营业|[上下]班",
    "measure": r"how (?:big|large|heavy|tall|wide|far|many|long is|much (?!is|are|do))"
    r"|\b(?:weigh|size|capacity|limit|dos[ae]|hold)|多[大重高远]|多少(?!钱)|尺寸|[重容剂]量",
}
_ASIDES = ("clock", "measure")
"""Unless they are asked for, these are details that the next answer may leave out."""
_COURTESY = re.compile(
    r"ly$|^(?:confirm|assist|further|anything|question|sorry|apolog|happy|glad|certain|receiv|free)"
    r"|成功|确认|抱歉|其他|问题|帮助|随时|联系"
)
_PROSE = re.compile(r"(?:\s+\S+){5}|[，。！？]")
_VARIES = re.compile(r"(?i)(?:^|_)id$|Id$|time|date|_at$|confidence|score|latency|token|reason")
_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array"}


class Proposer:
    """`replies` answer many questions. What most of them have in common makes no useful check."""

    def __init__(self, replies: Iterable[Reply]) -> None:
        self._counts, self._total = Counter[str](), 0
        for reply in replies:
            self._total += 1
            figures = (each["digits"] for each in figures_in(reply.output, ""))
            self._counts.update({*words(reply.output), *figures})

    def _is_in_most(self, text: str) -> bool:
        return self._counts[text] > max(self._total / 2, 2)

    def proposals(self, reply: Reply, question: str) -> list[Checks]:
        """Checks for this reply. `question` is all the text that the release was sent."""
        if is_refusal(reply):
            return [{"refusal": True}]
        of_the_text = [] if is_all_data(reply) else self._text(reply, question)
        found = [*of_the_text, *_data(reply), *_documents(reply), *_tools(reply, question)]
        return [each for each in found if not _PLACEHOLDER.search(quoted(each))]

    def _text(self, reply: Reply, question: str) -> list[Checks]:
        text = reply.output.strip()
        if _is_a_label(text):
            return [{"exact": text, "ignore_case": True}]
        asked = [kind for kind, sign in _ASKS_FOR.items() if re.search(sign, question.casefold())]
        found = (f for f in figures_in(text, question) if not self._is_in_most(f["digits"]))
        kinds = dict(map(_with_its_kind, found))
        figures = (
            [figure for figure, kind in kinds.items() if kind in asked]
            or [figure for figure, kind in kinds.items() if kind and kind not in _ASIDES]
            or [figure for figure, kind in kinds.items() if not kind and len(kinds) <= MOST_FIGURES]
        )
        # A digit by itself is part of too many other numbers.
        if figures := [each for each in figures if len(each) > 1 or each == text]:
            return [{"contains": figures[:_FIGURES_IN_A_CHECK]}]
        return self._key_words(reply, question)

    def _key_words(self, reply: Reply, question: str) -> list[Checks]:
        """The new words of the sentence that is nearest to the question.

        Those that come from a tool or a document go first. Any one will do, since wording varies.
        """
        asked = {word[:5] for word in words(question)}
        looked_up = [
            [e.text for e in reply.evidence or ()],
            [c.result for c in reply.tool_calls or ()],
        ]
        facts = set(words("\n".join(leaves(looked_up))))
        sentences = re.split(r"[.!?]\s|[。！？\n]", without_marks(reply.output))
        nearest = max(sentences, key=lambda each: _nearness(each, asked))
        # A longer stretch without spaces would be cut in the middle of its words.
        nearest = re.sub(
            f"[{UNSPACED}]+",
            lambda run: run[0] if len(run[0]) in (2, 4, 6) else "",
            CHINESE_FILLERS.sub(" ", nearest),
        )
        new = [
            word
            for word in dict.fromkeys(telling_words(nearest, overlapping=False))
            if (len(word) > 3 or not word.isascii())
            and not (word[:5] in asked or self._is_in_most(word) or _COURTESY.search(word))
        ]
        new.sort(key=lambda word: (word not in facts, self._counts[word], -len(word)))
        new = [word for word in new if word in facts] or new
        return [{"contains_any": new[:_KEY_WORDS], "ignore_case": True}] if new else []


def _nearness(sentence: str, asked: set[str]) -> tuple[int, bool]:
    told = telling_words(sentence)
    return sum(word[:5] in asked for word in told), bool(told)


def _is_a_label(text: str) -> bool:
    return bool(_LABEL.fullmatch(text)) and len(words(text, overlapping=False)) <= 3


def _with_its_kind(figure: re.Match[str]) -> tuple[str, str]:
    """The figure with its unit, and what it measures. A bare number has no kind."""
    after = _UNIT.match(figure.string, figure.end())
    if figure["sign"]:
        return figure[0], "money"
    if ":" in figure[0] or (after and after["clock"]):
        return figure[0], "clock"
    if not after or (after["noun"] or "").casefold() in COMMON_WORDS:
        return figure[0], ""
    unit = after["unit"] or ""
    kinds = {kind for _, kind in amounts(Decimal(1), unit)}
    if re.fullmatch(CURRENCY, unit.lower()):
        kind = "money"
    elif kinds & {"time", "months"}:
        kind = "time"
    else:
        kind = "measure" if kinds - {"share", "share to pay"} else "count"
    return figure[0] + after[0], kind


def _data(reply: Reply) -> Iterator[Checks]:
    """The shape, and the values that another run should give too: labels, switches and figures."""
    data = data_in(reply)
    if isinstance(data, list):
        yield {"json_schema": {"type": "array"} | ({"minItems": 1} if data else {})}
    if not isinstance(data, dict) or not data:
        return
    typed = {
        key: {"type": _TYPES.get(type(v), "object")} for key, v in data.items() if v is not None
    }
    yield {"json_schema": {"type": "object", "required": list(data), "properties": typed}}
    steady = {
        key: value
        for key, value in data.items()
        if not _VARIES.search(key)
        and (isinstance(value, int | float) or (isinstance(value, str) and _is_a_label(value)))
    }
    if steady:
        yield {"json": dict(list(steady.items())[:_MOST_FIELDS])}


def _documents(reply: Reply) -> Iterator[Checks]:
    """Expect the documents that the answer cites, or else only the first: the rest may vary."""
    # Evidence that was logged as bare text has all of that text for its id.
    ids = [each.id for each in reply.evidence or () if each.id and not _PROSE.search(each.id)]
    marks = cited(reply.output, ids)
    if ids:
        yield {"documents": [each for each in dict.fromkeys(marks) if each in ids] or ids[:1]}
    if reply.evidence and marks:
        yield {"citations": True}


def _tools(reply: Reply, question: str) -> Iterator[Checks]:
    """Expect these tool calls, with only the arguments whose value is a word of the question."""
    asked, calls = set(words(question)), list[Any]()
    succeeded = [call for call in reply.tool_calls or () if call.error is None]
    if len(succeeded) > _MOST_CALLS:  # the steps would vary, so expect only the last tool
        succeeded = [call for call in succeeded if call.name == succeeded[-1].name]
    for call in succeeded:
        given = call.arguments if isinstance(call.arguments, dict) else {}
        kept = {
            key: value
            for key, value in given.items()
            if re.fullmatch(r"[\w-]+", text := str(value).casefold())
            and text in question.casefold()
            and len(words(text, overlapping=False)) <= 3
            and set(words(text)) <= asked
        }
        calls.append({"name": call.name, "arguments": kept} if kept else call.name)
    if calls:
        yield {"tools": {"calls": calls, "only": list(dict.fromkeys(c.name for c in succeeded))}}


def sent_text(given: Any, context: Any) -> str:
    """All that a release is sent, for telling what an answer only repeats."""
    return "\n".join(leaves([given, context]))
