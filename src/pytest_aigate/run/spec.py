"""What a `Run` is opened with."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pydantic import Field

from pytest_aigate.records.changes import Changes
from pytest_aigate.records.journal_entries import Stop
from pytest_aigate.records.memory import Remembered
from pytest_aigate.records.results import CaseResult
from pytest_aigate.records.sides import Side
from pytest_aigate.records.spending import Spending
from pytest_aigate.records.stops import StopReason
from pytest_aigate.util.models import Record

if TYPE_CHECKING:
    from pytest_aigate.run.base import LoadedBase


class Briefing(Record):
    """What a run's journal tells every process that runs its cases."""

    run_id: str | None = None
    """None if there is no journal, as in `aigate record`."""
    started: float = Field(default_factory=time.time)
    stopped: StopReason | None = None
    """Why no case may run."""
    nothing_changed: bool = False
    """No watched file differs from the baseline's, so a complete run has no case to run."""
    base_is_edited: bool = False
    """The change edits the base's cases, rules or call. Only then does a worker load the base."""
    remembered: Remembered = Field(default_factory=Remembered)
    """Only the process with the journal reads memory."""
    spent: Spending = Field(default_factory=Spending)
    """What has been used of the budget, before a resume or by a comparison's other runs."""
    finished: dict[str, str | None] = Field(default_factory=dict)
    """When resuming: each finished case, with its failure if it had one."""
    properties: dict[str, str] = Field(default_factory=dict)
    """When resuming: each finished case's user property."""
    rechecks: dict[str, dict[Side, bool]] = Field(default_factory=dict)
    """When resuming: the finished cases to check again, and whether each release passed them."""
    fingerprints: dict[str, list[str]] = Field(default_factory=dict)
    """When resuming: the release fingerprints from the interrupted run, by side."""


@dataclass(frozen=True)
class Channel:
    """Takes a run's records in place of a journal. By default it drops them.

    An xdist worker's channel leads to the controller, which has the journal.
    """

    receive: Callable[[str], object] = lambda line: None
    """It gets each record as a masked line, on any thread."""
    briefing: Briefing = field(default_factory=Briefing)
    confirms_spending: bool = False
    """The other end answers each record of spending with `Run.confirm_spending`. Calls wait for
    that, so that few go unrecorded if the other end is killed.
    """
    subscribe_to_spans: Callable[[str, Any], None] | None = None
    """Given when the receiver of spans is at the other end too."""


@dataclass(frozen=True, kw_only=True)
class RunSpec:
    """The defaults give a new, complete run of the project's cases, with a journal of its own."""

    run_id: str | None = None
    resume: bool = False
    """Continue the run that has `run_id`, or else the last one, if it stopped early."""
    resume_option: str = ""
    """How the user asks for that, as in `--resume`. Messages advise it."""
    has_baseline: bool = True
    """False if there is sure to be none. A run that had one is then not resumed."""
    shard: tuple[int, int] | None = None
    comparison_started: float | None = None
    """Given, with `run_id`, if this run gates one of a comparison's candidates: when that began or
    was resumed, as `time.time` gives it.
    """
    is_a_replay: bool = False
    """The cases are production's requests. They are marked as such, and the run is stored apart."""

    # What the journal opens with.
    options: Sequence[str] = ()
    """The options of the command, as they were typed."""
    changes: Changes | None = None
    base: LoadedBase | None = None
    notes: Sequence[str] = ()
    stop: Stop | None = None
    """A reason, known from the start, for which no case may run."""

    # This process's part in the run.
    channel: Channel | None = None
    lanes: int = 1
    """How many processes share the cases and the concurrency. See `Run.take_lane`."""
    share: float = 1.0
    """This process's part of every limit, if it takes no lane."""
    concurrency: int | None = None
    """None for the project's."""
    while_masking: Callable[[CaseResult], AbstractContextManager[object]] = nullcontext
    """Entered while a result is masked, so that a redactor can know whose data it holds."""
