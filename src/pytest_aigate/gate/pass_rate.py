"""Decides whether a slice's pass rate fell by more than its rule allows."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from pytest_aigate.gate.betting import is_real
from pytest_aigate.gate.families import by_family, standard_error
from pytest_aigate.gate.pair_counts import Fall, PairCounts
from pytest_aigate.gate.statistics import TOLERANCE, Z_ONE_SIDED, mean
from pytest_aigate.records.case_info import CaseInfo
from pytest_aigate.records.journal_entries import Verdict
from pytest_aigate.util.text import counted

# Losing everything is never called noise from here on, where chance does it less than once in 20.
_PAIRS_FOR_A_CLEAN_SWEEP = 3

Counted = Sequence[tuple[CaseInfo, PairCounts]]


class Drop(NamedTuple):
    """The mean fall of a slice's cases, with its standard error."""

    value: float
    error: float

    @classmethod
    def of(cls, falls: Sequence[tuple[CaseInfo, Fall]]) -> Drop:
        error = standard_error([(info, fall.variance) for info, fall in falls])
        return cls(mean([fall.value for _, fall in falls]), error)


def sure_break(counts: PairCounts, no_case_is_flaky: bool) -> int:
    """1 for broken and -1 for fixed. A suspect is as good as sure when nothing ever varies."""
    return counts.broken or (counts.suspect if no_case_is_flaky and counts.pairs >= 2 else 0)


class PassRateTest:
    """`max_pass_rate_regression` on one slice."""

    def __init__(
        self, cases: Counted, margin: float, alpha: float, *, no_case_is_flaky: bool
    ) -> None:
        self._cases, self._margin, self._alpha = cases, margin, alpha
        self._no_case_is_flaky = no_case_is_flaky
        self._counts = [counts for _, counts in cases]
        self.drop = Drop.of([(info, counts.fall) for info, counts in cases])
        self.is_past_the_margin = self.drop.value > margin + TOLERANCE
        breaks = [counts.broken or counts.suspect for counts in self._counts]
        self._broken, self._fixed = breaks.count(1), breaks.count(-1)

    @cached_property
    def verdict(self) -> Verdict:
        """One condition for each row of the table in docs/statistics.md."""
        has_fallen = self.is_past_the_margin and self._is_real(self._cases)
        if (has_fallen and self._is_clear) or self._more_broke_than_got_fixed:
            return "FAIL"
        if (
            has_fallen
            or self._too_many_broke
            or self._lost_every_pair
            or self._has_unchecked_losses
        ):
            return "NEEDS_REVIEW"
        return "PASS"

    def _is_real(self, cases: Counted) -> bool:
        disagreements = ((info, counts.disagreements) for info, counts in cases)
        return is_real(by_family(disagreements), self._alpha)

    def _exceeds_margin(self, cases: Iterable[float]) -> bool:
        return math.fsum(cases) / len(self._counts) > self._margin + TOLERANCE

    @property
    def _is_clear(self) -> bool:
        return self.drop.value - Z_ONE_SIDED * self.drop.error > self._margin + TOLERANCE

    @property
    def _more_broke_than_got_fixed(self) -> bool:
        """When flaky cases only trade places, one of them often falls far enough to look broken.

        So a broken case that still passes counts here only beside a clear drop.
        """
        is_clear = self._is_clear
        sure = (
            sure_break(counts, self._no_case_is_flaky)
            for counts in self._counts
            if is_clear or not counts.still_passes
        )
        return self._exceeds_margin(sure) and self._exceeds_margin([self._broken - self._fixed])

    @property
    def _too_many_broke(self) -> bool:
        """A fix does not pay for a break."""
        partly = (counts.partly_broken for counts in self._counts)
        return self._exceeds_margin([self._broken, *partly])

    @property
    def _lost_every_pair(self) -> bool:
        return (
            self.is_past_the_margin
            and all(counts.pairs == counts.disagreements.losses for counts in self._counts)
            and sum(counts.pairs for counts in self._counts) >= _PAIRS_FOR_A_CLEAN_SWEEP
        )

    @property
    def _has_unchecked_losses(self) -> bool:
        return self._exceeds_margin(counts.unchecked_loss for counts in self._counts)

    def remarks(self) -> list[str]:
        """What the rule's message says after the figures."""
        remarks = []
        if self._broken:
            fixed = f" and {self._fixed:,} got fixed" if self._fixed else ""
            remarks.append(f"{counted(self._broken, 'case')} broke{fixed}")
        if partly := sum(counts.partly_broken > 0 for counts in self._counts):
            remarks.append(f"{counted(partly, 'case')} partly broke")
        if self.verdict == "NEEDS_REVIEW" and self._has_unchecked_losses:
            remarks.append(
                "one pair of a case cannot tell a break from chance, so record more runs of each "
                "case, or gate live releases with confirm = true"
            )
        return remarks

    def blamed_cases(self) -> list[str]:
        """Worst first. Flaky cases are blamed beside broken ones only if they had a part."""
        worse = [(info, c) for info, c in self._cases if c.lead > 0 or c.unchecked_loss > 0]
        worse.sort(key=lambda case: case[1].trouble, reverse=True)
        confirmed = [info.id for info, counts in worse if counts.has_broken]
        rest = [(info, c) for info, c in self._cases if not (c.has_broken or c.broken or c.suspect)]
        return confirmed if confirmed and not self._is_real(rest) else [i.id for i, _ in worse]
