"""Tests whether the candidate loses more pairs than chance explains.

Between identical releases, who wins a pair in which they disagree is a fair coin. A bet on that
coin has an expected return of 1, whatever rule decides how long to play. So, by Markov's
inequality, bets that return 60 times their stake are a chance of at most 1 in 60. The sign test
has no such freedom: it holds only for pairs that were to be run whoever won them.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pytest_aigate.gate.statistics import mean, sign_test

SIGN_TEST_SHARE = 1 / 3
"""Of the significance level. The bets have the rest."""


class Disagreements(NamedTuple):
    """One case's disagreeing pairs. The counts are whole, but a family has its members' means."""

    losses: float = 0
    wins: float = 0
    opening_losses: float = 0
    opening_wins: float = 0
    """The wins in its screening pairs."""
    steady: bool = False
    adaptive: bool = False
    """How many pairs it got could depend on who won them."""


class _Bet(NamedTuple):
    share_of_cases: float
    """How many of the cases it supposes to have got worse."""
    stake: float

    def log_return(self, case: Disagreements) -> float:
        if_worse = (1 + self.stake) ** case.losses * (1 - self.stake) ** case.wins
        return math.log(1 - self.share_of_cases + self.share_of_cases * if_worse)


_ON_ALL_CASES = (_Bet(0.03, 0.9), _Bet(0.25, 0.9), _Bet(1, 0.4))
_ON_STEADY_CASES = (_Bet(0.5, 0.9), _Bet(1, 0.7), _Bet(1, 0.9))
_ON_THE_OTHERS = _Bet(1, 0.15)


def log_evidence(cases: Counter[Disagreements]) -> float:
    """The logarithm of the mean return of all bets."""
    bets = [(bet, bet) for bet in _ON_ALL_CASES]
    if any(case.steady for case in cases):
        bets += [(bet, _ON_THE_OTHERS) for bet in _ON_STEADY_CASES]
    returns = [
        math.fsum(
            n * (on_steady if c.steady else on_others).log_return(c) for c, n in cases.items()
        )
        for on_steady, on_others in bets
    ]
    best = max(returns)
    return best + math.log(mean([math.exp(each - best) for each in returns]))


def is_real(cases: Iterable[Disagreements], alpha: float) -> bool:
    """Whether the losses are more than chance explains, at this significance level."""
    counted = Counter(cases)
    total = summed(list(counted.elements()))
    if not total.adaptive:  # as with most recordings
        return sign_test(round(total.losses), round(total.wins)) <= alpha
    opening = sign_test(round(total.opening_losses), round(total.opening_wins))
    return opening <= alpha * SIGN_TEST_SHARE or log_evidence(counted) >= -math.log(
        alpha * (1 - SIGN_TEST_SHARE)
    )


def summed(cases: Sequence[Disagreements], weight: float = 1) -> Disagreements:
    if not cases:
        return Disagreements()
    *counts, steady, adaptive = zip(*cases, strict=True)
    losses, wins, opening_losses, opening_wins = (math.fsum(each) * weight for each in counts)
    return Disagreements(losses, wins, opening_losses, opening_wins, all(steady), any(adaptive))
