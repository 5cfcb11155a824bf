"""Opens the cases of a journal of format 2 in which the candidate was screened by itself."""

import math

from pytest_aigate.records.confirmation import OPENING_PAIRS
from pytest_aigate.records.results import CaseResult, Pair, Trial

LONE_TRIALS = (
    "This run did not call the baseline on some cases that had always passed. It is taken to have "
    "passed them, and its other figures there are unknown."
)


def has_lone_trials(result: CaseResult) -> bool:
    screened = (pair for pair in result.pairs if pair.stage == "screening")
    return result.steady and any(pair.baseline is None for pair in screened)


def with_pairs(result: CaseResult) -> CaseResult:
    """A lone trial that raised any doubt was followed by pairs, and those now open the case."""
    pairs = [pair.model_copy() for pair in result.pairs]
    opening = [pair for pair in pairs if pair.stage == "confirmation"][:OPENING_PAIRS]
    for lone in [pair for pair in pairs if pair.stage == "screening"]:
        if opening:
            lone.stage = "dropped"
        else:
            lone.baseline = _with_unknown_figures(lone)
    for pair in opening:
        pair.stage = "screening"
    return result.model_copy(update={"pairs": pairs})


def _with_unknown_figures(lone: Pair) -> Trial:
    checks = lone.candidate.checks if lone.candidate else []
    unknown = [
        check.model_copy(
            update={
                "outcome": "passed",
                "score": math.nan,
                "metrics": dict.fromkeys(check.metrics, math.nan),
            }
        )
        for check in checks
    ]
    return Trial(checks=unknown)
