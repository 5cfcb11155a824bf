"""What the journal keeps of calls that no trial holds: failed ones, retries and probes."""

from typing import Literal

from pydantic import AwareDatetime

from pytest_aigate.records.results import Trial
from pytest_aigate.records.sides import Side
from pytest_aigate.util.models import Record

Pattern = Literal[
    "outage",
    "unended outage",  # the release had not recovered when the run stopped or ended
    "scattered",  # errors outside any outage, which count against the release
]


class FailedCalls(Record):
    type: Literal["failed_calls"] = "failed_calls"
    side: Side
    pattern: Pattern
    started_at: AwareDatetime
    ended_at: AwareDatetime
    symptom: str
    """The most frequent, such as `HTTP 503`. It holds nothing that the release said."""
    cases: list[str]
    failed: int
    """Retries and probes are counted too."""
    errors: int = 0
    """How many of them are of a kind that the error rate counts."""
    restarts: int = 0
    """How often a service that the gate had started ended, and was started again."""
    is_worse_than_the_baseline: bool = False
    """When their inputs were asked again, they kept coming back, and the baseline's did not."""
    trials_are_marked: bool = False
    """No trial is marked as having erred for an outage's sake. Before version 0.3, one could be."""


class StrayHardFailure(Record):
    """A reply of the candidate that failed a hard check, and belongs to no pair."""

    type: Literal["stray_hard_failure"] = "stray_hard_failure"
    case: str
    trial: Trial
