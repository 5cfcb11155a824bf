"""A person's word that a case was made worse on purpose, or that a finding may stand."""

from datetime import date, datetime, timedelta

from pydantic import AwareDatetime

from pytest_aigate.privacy.filter import Private
from pytest_aigate.util.text import digest

DAYS_ACCEPTED = 30
OUTLAST_A_MERGE = ("collapse", "evaluator", "idle_check", "silent_users")
"""These safeguards find the same again once the baseline has the change too."""
# A figure varies from run to run, so it may be somewhat further past its limit than was accepted.
_TIMES_THE_EXCESS, _FURTHER_EXCESS = 1.5, 0.02


class Acceptance(Private):
    label_fields = frozenset({"by", "reason"})

    case: str = ""
    hash: str = ""
    """The case's hash when it was accepted. An edited case is not covered."""
    rule: str = ""
    """In place of a case: a rule or a safeguard, with its slice, as in `min_recall:billing`."""
    excess: float = 0.0
    """How far past its limit the figure was: that rule's, or the furthest that the case covers."""
    covers: list[str] | None = None
    """What had broken or been breached. Earlier versions stored none, and meant the whole case."""
    by: str
    reason: str
    at: AwareDatetime
    run_id: str
    """The run in which it was found."""

    @property
    def key(self) -> str:
        return digest([self.case, self.hash, self.rule, self.at.timestamp()])

    def is_for(self, name: str) -> bool:
        """`name` is that of an assertion or a rule."""
        return self.covers is None or name in self.covers

    def allows(self, excess: float) -> bool:
        return self.covers is None or excess <= _TIMES_THE_EXCESS * self.excess + _FURTHER_EXCESS

    @property
    def until(self) -> date:
        return (self.at + timedelta(days=DAYS_ACCEPTED)).date()

    def is_in_force(self, now: datetime) -> bool:
        """A day's grace allows for clocks that differ, and a date far ahead buys no more time."""
        return -timedelta(days=1) <= now - self.at < timedelta(days=DAYS_ACCEPTED)
