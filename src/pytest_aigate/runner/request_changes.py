"""Finds the first request to a model in which the candidate differs from the baseline.

A request is read as lines, sorted into parts. What the model itself said earlier is left out, and
so is any word that a release does not send in every trial, such as the time.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from os.path import commonprefix
from typing import Any, get_args

from pytest_aigate.guest.model_calls import Exchange
from pytest_aigate.records.request_change import RequestChange, RequestPart
from pytest_aigate.records.results import Trial
from pytest_aigate.records.stored_json import decoded
from pytest_aigate.releases.base import Answer
from pytest_aigate.replies.observed import HISTORY_KEYS, body_of, messages_in
from pytest_aigate.replies.values import Json, as_object
from pytest_aigate.util.models import as_list
from pytest_aigate.util.text import clip, digest, encodable, quoted

Request = dict[RequestPart, list[str]]
Line = tuple[str, str]
"""`-` or `+`, and the text."""

_PARTS: tuple[RequestPart, ...] = get_args(RequestPart)
_PART_OF_A_KEY: dict[str, RequestPart] = {
    **dict.fromkeys(("instructions", "system", "systemInstruction"), "instructions"),
    **dict.fromkeys(("tools", "functions"), "tools"),
}
_WORD = re.compile(r"[!#-+\--Z^-z|~]+|\S")
"""ASCII between spaces and the marks of JSON, or any one other character."""
_GAPS = re.compile("…(?: …)+")
_MOST_LINES = 3
_LONGEST_LINE = 160
_SHOWN_BEFORE_A_CHANGE = 40


def exchanges_of(trial: Trial | Answer) -> list[Exchange]:
    return [exchange for turn in trial.observations for exchange in turn.exchanges]


def as_lines(body: Json) -> Request:
    request: Request = {part: [] for part in _PARTS}
    for key, value in body.items():
        part = _PART_OF_A_KEY.get(key, "messages" if key in HISTORY_KEYS else "parameters")
        items: Any = as_list(value)
        if part == "parameters":
            request[part] += _lines(value, key)
        elif part == "tools":
            for tool in (t for item in items for t in _declared(as_object(item))):
                request[part] += _lines(tool, str(tool.get("name", "")))
        else:
            for item in items:
                for of_the_item, content in _contents(item, part):
                    request[of_the_item] += _lines(content)
    request["parameters"].sort(key=lambda line: re.split("[.:]", line)[0])
    return request


def _declared(tool: Json) -> Iterator[Json]:
    for each in tool.get("functionDeclarations") or [tool.get("function") or tool]:
        fields = as_object(each)
        yield {"name": fields["name"]} | fields if "name" in fields else fields


def _contents(item: object, part: RequestPart) -> Iterator[tuple[RequestPart, object]]:
    messages = messages_in(item)
    if not messages:
        yield part, item
    for message in (message for message in messages if message.role != "assistant"):
        for _, outcome in message.results:
            yield "tool results", outcome.get("error", outcome.get("result"))
        if not message.results:
            is_system = message.role in ("system", "developer")
            yield "instructions" if is_system else part, message.text


def _lines(value: object, path: str = "") -> Iterator[str]:
    value = decoded(value)
    if isinstance(value, dict) and value:
        for key, each in value.items():
            yield from _lines(each, f"{path}.{key}".lstrip("."))
    elif isinstance(value, list) and value:
        for each in value:
            yield from _lines(each, path)
    else:
        text = value if isinstance(value, str) and value.strip() else quoted(value)
        for line in filter(str.strip, encodable(text).splitlines()):
            yield f"{path}: {line.strip()}" if path else line.strip()


def _words(lines: Iterable[str]) -> set[str]:
    return set(_WORD.findall("\n".join(lines)))


def _plain_lines(*releases: Sequence[list[Request]]) -> dict[str, str]:
    """Each line without the words that neither release sends in every trial.

    Most of a long prompt is in every trial of both. It is split into words only if need be.
    """
    sides = [
        [
            {line for request in trial for part in request.values() for line in part}
            for trial in side
        ]
        for side in releases
    ]
    trials = [trial for side in sides for trial in side]
    shared = set.intersection(*trials)
    others = set.union(*trials) - shared
    noise = _words(others)
    for side in sides:
        noise -= set.intersection(*(_words(trial - shared) for trial in side))
    noise -= _words(shared if noise else ())

    def plain(line: str) -> str:
        return _GAPS.sub("…", " ".join("…" if w in noise else w for w in _WORD.findall(line)))

    return {line: line for line in shared} | {line: plain(line) for line in others}


def _likeness(one: Request, other: Request) -> float:
    """Parallel requests come in any order, so each is set beside the one that is most like it."""
    both = [(set(one[part]), set(other[part])) for part in _PARTS]
    return sum((bool(a) == bool(b)) + (len(a & b) / len(a | b) if a or b else 1.0) for a, b in both)


def _edits(old: list[str], new: list[str]) -> list[Line]:
    found: list[Line] = []
    for kind, *ends in SequenceMatcher(None, old, new).get_opcodes() if old != new else ():
        if kind != "equal":
            found += [("-", line) for line in old[ends[0] : ends[1]]]
            found += [("+", line) for line in new[ends[2] : ends[3]]]
    return found


def _by_sign(lines: list[Line]) -> list[list[str]]:
    return [[text for sign, text in lines if sign == wanted] for wanted in "-+"]


def first_change(
    old: Sequence[list[Request]], new: Sequence[list[Request]]
) -> tuple[RequestPart, list[Line], set[str]] | None:
    """In the first of the `new` trials: the part, its changed lines, and their changed words."""
    plain = _plain_lines(old, new)

    def without_noise(request: Request) -> Request:
        return {part: [plain[line] for line in lines] for part, lines in request.items()}

    after, before = ([list(map(without_noise, trial)) for trial in side] for side in (new, old))
    for request, as_sent in zip(after[0], new[0], strict=True):
        olds, news = (
            [max(trial, key=lambda other: _likeness(request, other)) for trial in side]
            for side in (before, after)
        )
        for part in _PARTS:
            if any(one[part] == other[part] for one in olds for other in news):
                continue
            first, *others = (_edits(each[part], request[part]) for each in olds)
            is_steady = all(each[part] == olds[0][part] for each in olds)
            kept = [
                (sign, line)
                for sign, line in first
                if all((sign, line) in edits for edits in others)
                if is_steady or all((line in each[part]) == (sign == "+") for each in news)
            ]
            if kept:
                sent = {"-": old[0][before[0].index(olds[0])][part], "+": as_sent[part]}
                lines = [(s, line) for s in sent for line in sent[s] if (s, plain[line]) in kept]
                lost, gained = (set(" ".join(texts).split()) for texts in _by_sign(kept))
                return part, lines, (gained - lost) | {f"- {word}" for word in lost - gained}
    return None


def _shown(sign: str, text: str, same: str) -> str:
    rest = f"… {text.removeprefix(same)}" if same and text.startswith(same) else text
    return f"{sign} {clip(rest, _LONGEST_LINE)}"


def request_reader(mask: Callable[[Any], Any]) -> Callable[[Exchange], Request]:
    """It reads equal requests once. It masks first, as the filter would not know half a secret."""
    known: dict[tuple[str, bytes], Request] = {}

    def read(exchange: Exchange) -> Request:
        key = exchange["address"], exchange["body"]
        if key not in known:
            known[key] = as_lines(mask(body_of(exchange) | {"address": exchange["address"]}))
        return known[key]

    return read


def request_change(
    baseline: Sequence[Trial], candidate: Sequence[Trial], read: Callable[[Exchange], Request]
) -> RequestChange | None:
    old, new = (
        [list(map(read, sent)) for sent in filter(None, map(exchanges_of, side))]
        for side in (baseline, candidate)
    )
    if not (found := old and new and first_change(old, new)):
        return None
    part, lines, words = found
    lost, gained = (texts[:_MOST_LINES] for texts in _by_sign(lines))
    same = commonprefix([lost[0], gained[0]]) if lost and gained else ""  # noqa: RUF071
    same = same[: same.rfind(" ", 0, max(len(same) - _SHOWN_BEFORE_A_CHANGE, 0)) + 1]
    diff = [_shown("-", text, same) for text in lost] + [_shown("+", text, same) for text in gained]
    return RequestChange(part=part, key=digest(sorted(words)), diff=diff)
