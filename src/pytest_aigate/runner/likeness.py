"""Compares the answers of one case. It is done here, since their text may be hidden later."""

from pytest_aigate.records.results import CaseResult, Repeats, Trial
from pytest_aigate.records.sides import SIDES

_MAY_MISS_A_CACHE = 2
"""The first calls of a case run at the same time, before either has filled a cache."""


def note_likeness(result: CaseResult) -> None:
    """Set the result's `same_answers` and `repeats`."""
    said = {
        side: [_said(trial) for trial in result.trials(side) if trial.error is None]
        for side in SIDES
    }
    old, new = said.values()
    if old and new:
        result.same_answers = all(each in old for each in new) and all(each in new for each in old)
        # A simulated user's repeats are not one input, so they say nothing of a response cache.
        if (len(old) > 1 or len(new) > 1) and result.user is None:
            result.repeats = {side: _repeats(each) for side, each in said.items() if len(each) > 1}


def _said(trial: Trial) -> object:
    return [(r.output, r.structured_output, r.tool_calls, r.evidence) for r in trial.replies]


def _repeats(answers: list[object]) -> Repeats:
    later = answers[_MAY_MISS_A_CACHE:]
    if answers.count(answers[0]) == len(answers):
        return "identical"
    if len(later) < 2:
        return "unclear"
    return "settled" if later.count(later[0]) == len(later) else "varied"
