"""The words of a question, and vectors made of them for when there is no embedding model."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from pytest_aigate.checks.rules.json_values import leaves
from pytest_aigate.replies import chat
from pytest_aigate.util.words import words as all_words

Matrix = np.ndarray[Any, np.dtype[np.float32]]
_MOST_WORDS = 60

_LONGEST_QUESTION = 2000
_STEM_LETTERS = 5
# What differs between two askings of one question: numbers, ids, addresses and placeholders.
_PARTICULAR = re.compile(r"(?<![!-')-~])[!-?A-~]++@[!-~]+|https?://[!-~]+|<[\w-]+>|\[masked\]")
_DIGIT = re.compile(r"\d")
COMMON_WORDS = frozenset(
    """
    0 a about after again ago all also am an and any are as at be because been before being but by
    can could d did didn do does doesn don for from get got had has hasn have haven he hello help
    her hey hi him his how i if in into is isn it its just know like ll m may me more much my need
    no not now of on one only or our out over please re s she should so some something still t
    tell than thank thanks that the their them then there these they this those to too up us ve
    want was wasn we were what when where which who why will with won would yes yet you your
    """.split()  # noqa: SIM905
)
"""In any language, common words also get a low weight for being common."""
CHINESE_FILLERS = re.compile(
    "怎么样?|什么|如何|可以|能否|请问|一下|时候|多少|多久|需要|已经|没有|这个|那个|[谢感]谢"
    "|[的了吗呢吧啊呀么哪我你您们是在和或与及就都也还很把被想]|(?<![申邀])请(?![求假])"
)
"""Words that name no subject. They also show where the words beside them begin and end."""


def word_vectors(texts: Iterable[Sequence[str]]) -> Any:
    """A sparse row of length 1 for each list of words. A rare word weighs more."""
    columns: dict[str, int] = {}
    indices, ends = list[int](), [0]
    for words in texts:
        indices += [columns.setdefault(word, len(columns)) for word in dict.fromkeys(words or [""])]
        ends.append(len(indices))
    weights = (1 + np.log((len(ends) - 1) / np.bincount(indices)))[indices]
    weights /= np.repeat(np.sqrt(np.add.reduceat(weights**2, ends[:-1])), np.diff(ends))
    return sparse.csr_matrix((weights.astype(np.float32), indices, ends))


def likeness(vectors: Any) -> Matrix:
    """The cosine of every pair of rows of `word_vectors`."""
    products: Matrix = (vectors @ vectors.T).toarray()
    return products


def by_spelling(texts: Sequence[Sequence[str]]) -> Matrix:
    """The similarity of every pair of texts, in a way that word endings and typos hardly change."""
    starts = [words[:_MOST_WORDS] for words in texts]
    stems = ([word[:5] for word in words] for words in starts)
    pieces = (
        [f" {word} "[i : i + 4] for word in words for i in range(max(len(word) - 1, 1))]
        for words in starts
    )
    return (likeness(word_vectors(stems)) + likeness(word_vectors(pieces))) / np.float32(2)


def question_text(given: Any) -> str:
    """What the user said: in a chat their messages, and in a mapping all of its values."""
    if isinstance(given, list) and chat.is_message_list(given):
        said = (each.get("content") for each in reversed(given) if each["role"] == "user")
        parts = (part for each in said for part in (each if isinstance(each, list) else [each]))
        given = [part.get("text") if isinstance(part, dict) else part for part in parts]
    return (given if isinstance(given, str) else "\n".join(leaves(given)))[:_LONGEST_QUESTION]


def words_in(text: str) -> list[str]:
    """The words in lower case, with `0` for a number or id. A script without spaces gives pairs."""
    text = _PARTICULAR.sub(" 0 ", text)
    words = all_words(text)
    if not _DIGIT.search(text):
        return words
    words = ["0" if _DIGIT.search(word) else word for word in words]
    return [word for i, word in enumerate(words) if word != "0" or words[i - 1 : i] != ["0"]]


def telling_words(text: str, *, overlapping: bool = True) -> list[str]:
    """The words that may say what a text is about."""
    found = all_words(CHINESE_FILLERS.sub(" ", _PARTICULAR.sub(" ", text)), overlapping=overlapping)
    return [w for w in found if len(w) > 1 and w not in COMMON_WORDS and not _DIGIT.search(w)]


def stems(words: Sequence[str]) -> list[str]:
    """The start of each word that says something about the subject."""
    return [word[:_STEM_LETTERS] for word in words if not _is_common(word)] or list(words)


def _is_common(word: str) -> bool:
    return word in COMMON_WORDS or (not word.isascii() and bool(CHINESE_FILLERS.search(word)))
