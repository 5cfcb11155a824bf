"""What is remembered of a case from earlier runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

OUTCOMES_REMEMBERED = 20
OUTCOMES_TO_BE_STEADY = 4
PASSED, FAILED = "1", "0"
"""A case's outcomes are a string of these, oldest first."""


@dataclass(frozen=True)
class Remembered:
    """What memory holds that a run can use, by the cases' memory keys."""

    steady: frozenset[str] = frozenset()
    failures: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The assertions that both releases failed in every pair of the case's last run."""


def is_steady(outcomes: str) -> bool:
    return len(outcomes) >= OUTCOMES_TO_BE_STEADY and not outcomes.strip(PASSED)
