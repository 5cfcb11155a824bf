"""Confirms a judge's hard failure, since one slip of the judge must not block a release."""

from collections.abc import Awaitable, Callable
from itertools import count

from pytest_aigate.records.check_result import CheckResult

_VERDICTS_TO_CONFIRM, _VERDICTS_TO_OVERTURN = 3, 2
_DRAWS_APART = 1_000_000
"""The judge's cache is keyed by the draw, and no pair has a draw as high as this."""


async def confirmed(
    first: CheckResult, draw: int, judge_again: Callable[[int], Awaitable[CheckResult]]
) -> CheckResult:
    """The hard failure if fresh verdicts on the same answer bear it out, and else one of those."""
    hard, other = 1, 0
    for attempt in count(1):
        fresh = await judge_again(draw + attempt * _DRAWS_APART)
        if fresh.outcome == "error":
            return fresh
        hard, other = hard + fresh.hard, other + (not fresh.hard)
        if hard == _VERDICTS_TO_CONFIRM:
            return first
        if other == _VERDICTS_TO_OVERTURN:
            break
    remark = f"a hard failure was not confirmed, in {hard} of {hard + other} verdicts"
    return fresh.model_copy(update={"message": f"{fresh.message} ({remark})".lstrip()})
