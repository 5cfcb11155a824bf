"""What a run's calls cost, and who spent it."""

from collections.abc import Iterable
from typing import Literal

from pydantic import Field

from pytest_aigate.util.models import Record

Role = Literal["baseline", "candidate", "judge", "simulator"]
LIBRARY_CURRENCY = "USD"
"""That of the price library, and the default."""


class Amounts(Record):
    """Each mapping is by role, except the last two."""

    calls: dict[str, int] = Field(default_factory=dict)
    """All that were started, however they ended."""
    tokens: dict[str, int] = Field(default_factory=dict)
    cost: dict[str, float] = Field(default_factory=dict)
    """Each role's cost, over the calls whose cost is known or estimated."""
    unpriced: dict[str, int] = Field(default_factory=dict)
    """The calls whose cost is neither."""
    estimated: dict[str, int] = Field(default_factory=dict)
    """The calls that brought no reply, and are counted at the mean cost of those that did."""
    check_cost: dict[str, float] = Field(default_factory=dict)
    """The cost of the judge's answered calls, by the check that first asked."""
    counts: dict[str, int] = Field(default_factory=dict)
    """Whatever else evaluators count, such as cache_hits and cache_misses."""


AMOUNTS = tuple(Amounts.model_fields)


class Spending(Amounts):
    currency: str = LIBRARY_CURRENCY

    def add(self, other: Amounts, names: Iterable[str] = AMOUNTS) -> None:
        for name in names:
            totals = getattr(self, name)
            for key, amount in getattr(other, name).items():
                # Rounded, so that the order of cases does not show.
                totals[key] = round(totals.get(key, 0) + amount, 12)
                if amount < 0 and not totals[key] and name != "cost":
                    del totals[key]
