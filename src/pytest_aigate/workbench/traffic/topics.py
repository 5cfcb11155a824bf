"""Groups questions into topics, names them, and picks questions from across all of them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Any

import numpy as np
import regex
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from pytest_aigate.calls.spending import CaseSpend
from pytest_aigate.checks.judge.embeddings import Embedder
from pytest_aigate.checks.judge.settings import EMBEDDINGS
from pytest_aigate.runner.context import RunContext
from pytest_aigate.util.errors import ConfigError, EvaluatorError
from pytest_aigate.workbench.traffic.words import (
    Matrix,
    by_spelling,
    likeness,
    stems,
    telling_words,
    word_vectors,
    words_in,
)

# Measured on logs of real questions; bench/topics.py shows the effect of a change.
_NEIGHBOURS_IN_A_TOPIC, _NEIGHBOURS_IN_A_PICK = 6, 3
_RIVALS, _WEIGHT_OF_RIVALS = 10, 1.25
_ONE_TOPIC_BY_WORDS, _ONE_TOPIC_BY_MEANING = 0.15, 0.4
_NEAR_BY_WORDS, _NEAR_BY_MEANING = 0.35, 0.52
_WORDS_IN_A_NAME = 2
_CAPITALISED = regex.compile(r"\b\p{Lu}\p{Ll}+")


def compared(texts: Sequence[str], run: RunContext, spend: CaseSpend) -> Questions:
    """Compare the texts by meaning if the project has `[embeddings]`, and otherwise by words.

    They may be sent to a model, so they must be masked. Raises RunStopped.
    """
    if run.resources.settings[EMBEDDINGS] is None:
        return Questions(texts, None)
    try:
        work = run.resources.get(Embedder).vectors(texts, spend)
        return Questions(texts, run.start(work).result())
    except EvaluatorError as error:
        raise ConfigError(f"{error}; fix [embeddings], or remove it to compare by words") from None


@dataclass(frozen=True)
class Topic:
    name: str
    """Its most telling words, such as `card-arrive`."""
    members: list[int]
    """The indexes of its questions, the most typical first."""


class Questions:
    """`embeddings` has a row of length 1 for each text. Without them, texts compare by words."""

    def __init__(self, texts: Sequence[str], embeddings: Matrix | None) -> None:
        self._texts, self._words = texts, list(map(words_in, texts))
        self._by_meaning = None
        if embeddings is not None:
            # A model's vectors all share one direction, so their mean is taken out. Less of it is
            # taken out of a few texts, whose mean is a poor estimate.
            rows = embeddings - embeddings.mean(axis=0) * len(texts) / (len(texts) + 1)
            self._by_meaning = _as_cosines(rows @ rows.T)

    @cached_property
    def _by_subject(self) -> Matrix:
        if self._by_meaning is None:
            return likeness(word_vectors(map(stems, self._words)))
        return self._by_meaning

    def are_near_the_rest(self, count: int) -> list[bool]:
        """For each of the first `count` texts, whether a later text asks much the same."""
        least = _NEAR_BY_WORDS if self._by_meaning is None else _NEAR_BY_MEANING
        return [bool((row >= least).any()) for row in self._by_subject[:count, count:]]

    def topics(self) -> list[Topic]:
        least = _ONE_TOPIC_BY_WORDS if self._by_meaning is None else _ONE_TOPIC_BY_MEANING
        cosines = _with_neighbours(self._by_subject, _NEIGHBOURS_IN_A_TOPIC)
        labels = fcluster(_tree(cosines), 1 - least, "distance") if len(cosines) > 1 else [0]
        groups = [
            group[np.argsort(-cosines[np.ix_(group, group)].mean(axis=1), kind="stable")].tolist()
            for group in _groups(labels)
        ]
        return list(map(Topic, self._names(groups), groups))

    def _names(self, groups: list[list[int]]) -> list[str]:
        """A name for each group. A word that is always capitalised may be a person's, so is not
        used.
        """
        plain = {word for text in self._texts for word in words_in(_CAPITALISED.sub(" ", text))}
        told = (dict.fromkeys(telling_words(text, overlapping=False)) for text in self._texts)
        telling = [[word for word in words if word in plain] for words in told]
        counts = [Counter(word for each in group for word in telling[each]) for group in groups]
        overall = Counter(word for words in telling for word in words)
        names: dict[str, None] = {}
        for own in counts:
            # Frequent in this topic, and seldom outside it.
            scores = {word: count * math.sqrt(count / overall[word]) for word, count in own.items()}
            ranked = sorted(scores, key=lambda word: (-scores[word], -len(word)))
            distinct = (w for i, w in enumerate(ranked) if stems([w])[0] not in stems(ranked[:i]))
            best = set(islice(distinct, _WORDS_IN_A_NAME))
            base = "-".join(word[:20] for word in own if word in best) or "other"
            numbered = chain([base], (f"{base}-{number}" for number in range(2, len(names) + 2)))
            names[next(name for name in numbered if name not in names)] = None
        return list(names)

    def spread(self, count: int, among: Sequence[int]) -> list[int]:
        """Pick `count` questions, each typical of a different part of the log, however small."""
        if len(among) <= count:
            return list(among)
        cosines = by_spelling(self._words) if self._by_meaning is None else self._by_meaning
        for _ in range(2):
            cosines = _with_neighbours(cosines, _NEIGHBOURS_IN_A_PICK)
        cosines = cosines[np.ix_(among, among)]
        tree = _tree(cosines)
        tree[:, 2] = np.arange(len(tree))  # tied heights would give too few groups
        picked = []
        for group in _groups(fcluster(tree, count, "maxclust")):
            # Pick the question most like its own group and least like the others.
            outside = cosines[group]
            outside[:, group] = 0
            rivals = np.sort(outside, axis=1)[:, -_RIVALS:].mean(axis=1)
            merit = cosines[np.ix_(group, group)].mean(axis=1) - _WEIGHT_OF_RIVALS * rivals
            picked.append(among[group[merit.argmax()]])
        return picked


def _as_cosines(products: Matrix) -> Matrix:
    lengths = np.sqrt(np.maximum(products.diagonal(), 1e-9))
    return (products / lengths / lengths[:, None]).astype(np.float32, copy=False)


def _with_neighbours(cosines: Matrix, neighbours: int) -> Matrix:
    """Blend each question with its nearest, so that two wordings of one thing come closer."""
    size = len(cosines)
    count = min(neighbours, size)
    columns = np.argpartition(-cosines, count - 1, axis=1)[:, :count]
    weights = np.maximum(np.take_along_axis(cosines, columns, axis=1), 0)
    weights[columns == np.arange(size)[:, None]] *= 2
    starts = np.arange(0, size * count + 1, count)
    blend = sparse.csr_matrix((weights.ravel(), columns.ravel(), starts), (size, size))
    return _as_cosines(blend @ (blend @ cosines).T)


def _tree(cosines: Matrix) -> Any:
    """Average linkage leaves a rare question by itself, where k-means would split a common one."""
    return linkage(squareform(np.clip(1 - cosines, 0, 2), checks=False), "average")


def _groups(labels: Any) -> list[Any]:
    return [np.flatnonzero(np.asarray(labels) == label) for label in dict.fromkeys(labels)]
