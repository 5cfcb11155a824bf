"""Tells when a run has no more questions coming, so that they can go as one batch."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager

from pytest_aigate.calls.resources import Resources
from pytest_aigate.records.stops import RunStopped, StopReason

QUIET_S = 1.0
_LOOKS = 4


class BatchPace:
    """One for each process, shared by the runner and by every judge of a panel."""

    def __init__(self, resources: Resources) -> None:
        self.run_id, self.started = resources.run_id, resources.started
        self._caller, self._limits = resources.caller, resources.settings.tables.budget
        self._answers_awaited = 0
        self._events = 0

    def note_activity(self) -> None:
        self._events += 1

    @contextmanager
    def awaiting_an_answer(self) -> Iterator[None]:
        """No batch is sent meanwhile: that answer will bring questions too."""
        self._answers_awaited += 1
        try:
            yield
        finally:
            self._answers_awaited -= 1
            self.note_activity()

    def require_time_left(self) -> None:
        """The budget checks the time only when a call starts, and none starts while a batch is
        awaited.
        """
        if (limit := self._limits.max_duration_s) and time.time() - self.started > limit:
            raise RunStopped(
                StopReason.RUN_ABORTED_BUDGET,
                f"[budget] max_duration_s = {limit:g} ran out while the judge's batch was awaited; "
                f"give the batch time{self._caller.budget.next_step}",
            )

    async def until_quiet(self) -> None:
        """Wait until nothing has happened for `QUIET_S`. Raises RunStopped.

        It checks several times, since a busy machine can pause the whole process for that long.
        """
        quiet_looks = 0
        while quiet_looks < _LOOKS:
            events = self._events
            await asyncio.sleep(QUIET_S / _LOOKS)
            self._caller.raise_if_stopped()
            is_quiet = events == self._events and not self._answers_awaited
            quiet_looks = quiet_looks + 1 if is_quiet else 0
