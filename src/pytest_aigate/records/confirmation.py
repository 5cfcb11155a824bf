"""How much evidence confirms that a case broke. The runner and the gate must agree on it.

A history is a string with a letter for each pair, in the order that they started: L (only the
baseline passed), W (only the candidate), P (both) or F (neither). `tracks.py` reads a case's
histories from its pairs.
"""

import math
from collections.abc import Iterable
from functools import lru_cache
from itertools import count
from typing import Literal, NamedTuple

from pytest_aigate.records.case_info import CaseInfo

LETTERS = {(True, False): "L", (False, True): "W", (True, True): "P", (False, False): "F"}
OPENING_PAIRS = 2
"""A case with a failed trial gets at least this many pairs."""
MOST_PAIRS = 40
AGREEMENTS_IN_A_BREAK = 2
"""The most agreeing pairs that a case may have and still be broken, or fixed, outright."""

_FALSE_BREAK_RATE = 0.01
_FALSE_PARTIAL_BREAK_RATE = 0.005
LOSSES_THAT_A_WIN_CANCELS = 5
# With a fair coin, this number to the power of (losses - 5 * wins) has a mean of just under 1.
_EVIDENCE_OF_A_LOSS = 1.965


class Thresholds(NamedTuple):
    losses: int
    """This many losses make a case broken, and this many wins make it fixed."""
    lead: int
    """This many losses, less five for each win, make a case partly broken."""


def losses_to_confirm_for(tracks: int) -> int:
    """The fewest losses at which any unchanged track is called broken in at most 1% of runs."""
    return next(
        s for s in count(8) if tracks * 4.0**-s * (1 + s / 2 + s * (s + 1) / 8) <= _FALSE_BREAK_RATE
    )


def thresholds_for(cases: Iterable[CaseInfo]) -> Thresholds:
    """Each track is one more chance of a false break. A lone assertion shares its case's track."""
    tracks = sum(case.assertions + 1 if case.assertions > 1 else 1 for case in cases)
    lead = math.log(max(tracks, 1) / _FALSE_PARTIAL_BREAK_RATE, _EVIDENCE_OF_A_LOSS)
    return Thresholds(losses_to_confirm_for(tracks), math.ceil(lead))


@lru_cache(maxsize=4096)
def confirmed_as(
    history: str, thresholds: Thresholds
) -> Literal["broken", "fixed", "partly broken"] | None:
    """Pairs that were already under way when a case was confirmed do not undo that."""
    losses = wins = 0
    for pairs, letter in enumerate(history, 1):
        losses += letter == "L"
        wins += letter == "W"
        is_outright = not (losses and wins) and pairs - losses - wins <= AGREEMENTS_IN_A_BREAK
        if is_outright and losses + wins >= thresholds.losses:
            return "broken" if losses else "fixed"
        if losses - LOSSES_THAT_A_WIN_CANCELS * wins >= thresholds.lead:
            return "partly broken"
    return None
