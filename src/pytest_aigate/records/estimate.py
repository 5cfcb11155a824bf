"""How many calls a run is expected to make."""

from collections.abc import Sequence
from dataclasses import dataclass, field

LIKELY_TROUBLED = 0.2
"""The share of cases taken to need following up."""


@dataclass
class Estimate:
    calls: dict[str, list[float]] = field(default_factory=dict)
    """For each role: least, likely and most. Retries and cache hits are left out."""

    steady_cases: int = 0

    def add(self, role: str, amounts: Sequence[float]) -> None:
        totals = self.calls.setdefault(role, [0.0, 0.0, 0.0])
        totals[:] = map(sum, zip(totals, amounts, strict=True))
