"""Reduces a log of any size to a few thousand masked questions, each standing for similar ones."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from sys import intern

import numpy as np
from rapidfuzz import fuzz, process

from pytest_aigate.privacy.filter import Privacy
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.workbench.feedback.events import Event, EventReader
from pytest_aigate.workbench.feedback.masking import Masker
from pytest_aigate.workbench.traffic.words import question_text, word_vectors, words_in

MOST_DISTINCT_QUESTIONS = 1_000_000
MOST_QUESTIONS = 3_000
"""Every pair of questions is compared, so time and memory grow with the square of this."""
_SAME_BUT_FOR_TYPOS = 93  # a similarity, out of 100
_COPIES_OF_A_TEMPLATE, _WORDS_OF_A_TEMPLATE = 10, 4
_DIMENSIONS, _ROUNDS, _ROWS_AT_ONCE = 192, 6, 20_000
_COMPLAINT = re.compile(
    r"(?:^|_)(?:down(?:vote)?|dislike|negative|bad|low|alert|incident|error)(?:_|$)"
    r"|fail|correct|complain"
)

Words = tuple[str, ...]


@dataclass(slots=True)
class _Line:
    place: str
    has_a_good_answer: bool
    copies: int = 1


@dataclass(frozen=True)
class Question:
    event: Event
    """The logged event, not masked."""
    text: str
    """The question's text, masked."""
    lines: int
    """How many lines of the log it stands for."""


def has_a_good_answer(event: Event) -> bool:
    """Whether a reply was logged, and nothing says that it was wrong."""
    status = event.trace.get("status")
    failed = event.correction or (type(status) is int and status >= 400)
    is_answered = event.output is not None or bool(event.trace)
    return is_answered and not failed and not _COMPLAINT.search(event.kind or "")


def read_questions(files: Sequence[Path], reader: EventReader, privacy: Privacy) -> list[Question]:
    """The files are read twice, so that the replies of a large log are never all in memory."""
    for path in files:
        if not path.is_file():
            raise ConfigError(f"{path}: a log is read twice, so save it as a file first")
    lines = _distinct_lines(files, reader)
    reader.raise_problems()
    if not lines:
        raise ConfigError(f"{files[0]} holds no line")
    lines = _folded(lines, _templates(lines))
    if len(lines) > MOST_QUESTIONS:
        lines = _folded(lines, _nearest_of_a_spread(list(lines)))
    lines = _folded(lines, _without_typos(lines))

    questions = []
    chosen = {line.place: line for line in lines.values()}
    again = EventReader(reader.paths, True, reader.settings, reader.decoder)
    for event in again.events_of(*files, only=chosen):
        try:
            text = question_text(Masker(privacy, event.logged).mask(event.input))
        except ValueError as error:
            reader.reject(event.place, error)
        else:
            questions.append(Question(event, text, chosen[event.place].copies))
    reader.raise_problems()
    return questions


def spread_of_texts(texts: Sequence[str]) -> list[str]:
    """At most `MOST_QUESTIONS` of them, such that each of the others is near one of these."""
    distinct = {tuple(words_in(text)): text for text in texts}
    if len(distinct) <= MOST_QUESTIONS:
        return list(distinct.values())
    leaders = map(_nearest_of_a_spread(list(distinct)), distinct)
    return [distinct[words] for words in dict.fromkeys(leaders)]


def _distinct_lines(files: Sequence[Path], reader: EventReader) -> dict[Words, _Line]:
    lines: dict[Words, _Line] = {}
    for event in reader.events_of(*files):
        words = tuple(map(intern, words_in(question_text(event.input))))
        _add(lines, words, _Line(event.place, has_a_good_answer(event)))
        if len(lines) > MOST_DISTINCT_QUESTIONS:
            limit = f"over {MOST_DISTINCT_QUESTIONS:,} different questions"
            raise ConfigError(f"{event.place}: the log holds {limit}; give a part of it")
    return lines


def _add(lines: dict[Words, _Line], words: Words, line: _Line) -> None:
    """Count a line. The first of its kind is kept, unless only a later one has a good answer."""
    if (known := lines.setdefault(words, line)) is not line:
        kept = line if line.has_a_good_answer and not known.has_a_good_answer else known
        kept.copies = known.copies + line.copies
        lines[words] = kept


def _folded(lines: dict[Words, _Line], leader_of: Callable[[Words], Words]) -> dict[Words, _Line]:
    folded: dict[Words, _Line] = {}
    for words in sorted(lines, key=lambda words: leader_of(words) != words):
        _add(folded, leader_of(words), lines[words])
    return folded


def _templates(lines: Iterable[Words]) -> Callable[[Words], Words]:
    """Groups lines that differ only in rare words, such as one form filled in with many names."""
    counts = Counter(word for words in lines for word in set(words))
    rare = max(2, counts.total() // 20_000)
    groups: dict[Words, list[Words]] = {}
    for words in lines:
        fixed = tuple(word for word in words if counts[word] > rare)
        if len(fixed) >= max(_WORDS_OF_A_TEMPLATE, len(words) * 0.6):
            groups.setdefault(fixed, []).append(words)
    large = (group for group in groups.values() if len(group) >= _COPIES_OF_A_TEMPLATE)
    leaders = {words: group[0] for group in large for words in group}
    return lambda words: leaders.get(words, words)


def _nearest_of_a_spread(lines: list[Words]) -> Callable[[Words], Words]:
    """Maps each line to its nearest in a sample. The sample favours lines unlike those so far."""
    vectors, random = word_vectors(lines), np.random.default_rng(0)
    # A random projection keeps cosines nearly as they are, and makes the products dense and quick.
    rows = vectors @ random.standard_normal((vectors.shape[1], _DIMENSIONS), np.float32)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    nearest, closeness = np.zeros(len(lines), int), np.zeros(len(lines), np.float32)
    for _ in range(_ROUNDS):
        chances = np.maximum(1 - closeness.astype(float), 1e-3) ** 4
        size = MOST_QUESTIONS // _ROUNDS
        drawn = random.choice(len(lines), size, replace=False, p=chances / chances.sum())
        for start in range(0, len(lines), _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            cosines = rows[part] @ rows[drawn].T
            best = cosines.max(axis=1)
            is_closer = best > closeness[part]
            nearest[part] = np.where(is_closer, drawn[cosines.argmax(axis=1)], nearest[part])
            closeness[part] = np.maximum(best, closeness[part])
    return dict(zip(lines, (lines[index] for index in nearest), strict=True)).__getitem__


def _without_typos(lines: dict[Words, _Line]) -> Callable[[Words], Words]:
    """The commonest spelling of a question stands for the others."""
    ordered = sorted(lines, key=lambda words: -lines[words].copies)
    # Only the starts, since comparing two long texts takes the square of their length.
    starts = [" ".join(words)[:128] for words in ordered]
    close = process.cdist(starts, starts, score_cutoff=_SAME_BUT_FOR_TYPOS, dtype=np.uint8)
    leaders: dict[Words, Words] = {}
    for index, words in enumerate(ordered):
        if leaders.setdefault(words, words) is words:
            for other in np.flatnonzero(close[index]):
                if ordered[other] not in leaders and _are_typos(words, ordered[other]):
                    leaders[ordered[other]] = words
    return leaders.__getitem__


def _are_typos(one: Words, other: Words) -> bool:
    """Whether two questions differ only by typos. `lock` for `unlock` is not one."""
    left, right = set(one) - set(other), set(other) - set(one)
    return len(left) == len(right) <= 2 and all(
        any(a[:1] == b[:1] and fuzz.ratio(a, b) >= 70 for b in right) for a in left
    )
