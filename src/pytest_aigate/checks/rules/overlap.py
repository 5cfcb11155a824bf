"""The `overlap` check: words shared with the reference."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from itertools import pairwise
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from pytest_aigate.checks.base import REFERENCE, Evaluator, Expect, Sample
from pytest_aigate.records.check_result import CheckResult
from pytest_aigate.util.models import PASS_MARK_NAMES, Share, Strict
from pytest_aigate.util.words import UNSPACED, with_plain_signs, words


def _words(text: str) -> list[str]:
    """Scripts without spaces are compared character by character, as ROUGE's users do."""
    return words(text, letters=1)


def _f1(output: Sequence[Hashable], reference: Sequence[Hashable]) -> float:
    shared = (Counter(output) & Counter(reference)).total()
    return 2 * shared / (len(output) + len(reference)) if shared else 0.0


def _word_f1(output: str, reference: str) -> float:
    return _f1(_words(output), _words(reference))


def _pair_f1(output: str, reference: str) -> float:
    return _f1(list(pairwise(_words(output))), list(pairwise(_words(reference))))


def _subsequence_f1(output: str, reference: str) -> float:
    from rapidfuzz.distance import Indel

    # Indel similarity is 2 * LCS / (the sum of both lengths), which is ROUGE-L's F1.
    return Indel.normalized_similarity(_words(output), _words(reference))


@cache
def _bleu_scorer() -> Any:
    from sacrebleu.metrics.bleu import BLEU

    return BLEU(effective_order=True)


def _bleu(output: str, reference: str) -> float:
    output, reference = (
        re.sub(rf"[{UNSPACED}\u3001-\u303f]", r" \g<0> ", with_plain_signs(each).casefold())
        for each in (output, reference)
    )
    return float(_bleu_scorer().sentence_score(output, [reference]).score) / 100


_MEASURES: dict[str, Callable[[str, str], float]] = {
    "f1": _word_f1,
    "rouge1": _word_f1,
    "rouge2": _pair_f1,
    "rougeL": _subsequence_f1,
    "bleu": _bleu,
}
_SPELLINGS = {name.lower(): name for name in _MEASURES} | {"tokenf1": "f1", "rouge": "rougeL"}


def _measure(name: object) -> object:
    return _SPELLINGS.get(re.sub("[-_ ]", "", str(name).lower()), name)


class ExpectedOverlap(Strict):
    metric: Annotated[
        Literal["f1", "rouge1", "rouge2", "rougeL", "bleu"], BeforeValidator(_measure)
    ] = "f1"
    min: Share = Field(validation_alias=PASS_MARK_NAMES)
    """From 0 to 1, for BLEU too."""


def _expanded(value: object) -> object:
    """`0.5` and `{bleu: 0.5}` are short forms."""
    if not isinstance(value, dict):
        return {"min": value}
    if len(value) == 1 and _measure(name := next(iter(value))) in _MEASURES:
        return {"metric": name, "min": value[name]}
    return value


class Overlap(Evaluator[ExpectedOverlap]):
    key = "overlap"
    expects = Annotated[
        ExpectedOverlap,
        BeforeValidator(
            _expanded, json_schema_input_type=float | ExpectedOverlap | dict[str, float]
        ),
    ]
    description = "Token F1, ROUGE or BLEU against the reference reaches this minimum."
    version = "2"
    modifiers = (REFERENCE,)

    def validate(self, expected: ExpectedOverlap, expect: Expect) -> None:
        reference = expect[REFERENCE]
        if reference is None:
            raise ValueError("it needs a reference to compare with; add one under expect")
        if len(_words(reference)) < (2 if expected.metric == "rouge2" else 1):
            raise ValueError(f"the reference has too few words for {expected.metric}; use exact")

    def evaluate(self, expected: ExpectedOverlap, sample: Sample) -> CheckResult:
        measure = _MEASURES[expected.metric]
        score = round(measure(sample.reply.output, sample.expect[REFERENCE] or ""), 10)
        problem = f"{expected.metric} is {score:.4g}, under {expected.min:g}"
        return CheckResult.of(problem if score < expected.min else None, score=score)
