"""Everything that a run's paid calls go through.

pytest, `aigate record`, `aigate calibrate` and the Python API all get theirs from
`Project.open_run`, so they share one way to limit, price, stop and close calls.
"""

import asyncio
import math
import threading
import time
from collections.abc import Coroutine, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, Self, TypeVar

from pytest_aigate.calls import termination
from pytest_aigate.calls.resources import Resources
from pytest_aigate.cases.case import Case
from pytest_aigate.guest.threads import IS_THE_GATES_WORK, start_loop
from pytest_aigate.records.sides import Side
from pytest_aigate.records.stops import RunStopped, StopReason
from pytest_aigate.releases.base import Release, StoredRelease
from pytest_aigate.releases.resolve import NamedRelease, require_files_are_taken
from pytest_aigate.runner.answering import Answerer, Hooks

T = TypeVar("T")

_CLOSING_TIME_S = 5.0
_GRACE_S = 0.25
_IDLE_TURN_S = 0.001
_LONGEST_BUSY_S = 0.1
_CASES_WAITING_FOR_SPANS = 2048


class RunContext:
    """Its calls run on an event loop in another thread, which starts on first use."""

    def __init__(self, resources: Resources, before_call: Hooks, after_call: Hooks) -> None:
        self.resources, self.caller = resources, resources.caller
        self._call_hooks = before_call, after_call
        self._loop: asyncio.AbstractEventLoop | None = None
        self._open: list[Release[Any]] = []
        self._pause, self._is_held = ExitStack(), False
        self.cases_in_flight = 0
        """The fewest that keep the slots busy. A case that waits for its spans holds none."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        if self._loop is None:
            self._loop = start_loop("aigate-calls")
            termination.watch()
        IS_THE_GATES_WORK.set(True)
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def open_releases(
        self, releases: Mapping[Side, NamedRelease], cases: Sequence[Case]
    ) -> dict[Side, Answerer]:
        """Open these in place of any others. No call may be in flight. Raises ConfigError."""
        self._wait_for(self._close_releases())
        require_files_are_taken(releases, cases, self.resources.privacy)
        self.cases_in_flight = 0
        answerers = self.open_more(releases, cases)
        baseline, candidate = answerers.get("baseline"), answerers.get("candidate")
        if candidate and baseline and not isinstance(baseline.release, StoredRelease):
            candidate.breaker.baseline = baseline.breaker
            baseline.breaker.may_be_broken = baseline.release.follows_the_candidate
        return answerers

    def open_more(
        self, releases: Mapping[Side, NamedRelease], cases: Sequence[Case]
    ) -> dict[Side, Answerer]:
        """Open these beside the others. Raises ConfigError."""
        starting = []
        for named in releases.values():
            named.release.resources = self.resources
            named.release.open(cases)
            self._open.append(named.release)
            # A release's own process gets ready while the next release is being opened.
            starting.append(self.start(named.release.start()))
        for started in starting:
            started.result()
        self.resources.privacy.add_secrets(())  # importing an application may have loaded keys
        answerers = {
            side: Answerer(side, named, self.caller, *self._call_hooks, cases)
            for side, named in releases.items()
        }
        for answerer in answerers.values():
            if answerer.release.settings.traces:
                self.start(answerer.start_tracing(self.resources)).result()
                self.cases_in_flight = _CASES_WAITING_FOR_SPANS
        return answerers

    def stop(self, stop: RunStopped) -> None:
        """No call starts after this. Any thread may call it, and so may a signal handler."""
        self.caller.stopped = self.caller.stopped or stop
        if self._loop:
            self._loop.call_soon_threadsafe(self.caller.stop, stop)

    def hold_back(self, *, is_held: bool) -> None:
        """Pause the calls, or let them go on. Only one thread may call it."""
        if self._loop and is_held != self._is_held:
            self._is_held = is_held
            pause = partial(self._pause.enter_context, self.caller.paused())
            self._loop.call_soon_threadsafe(pause if is_held else self._pause.close)

    def wait_while_busy(self) -> None:
        """Wait, though not for long, until a turn of the calls' loop finds next to nothing to do.

        Two busy threads would pass the GIL back and forth at every read and write. That wastes
        time, and adds to the latency of the calls in flight.
        """
        is_over = threading.Event()

        def check(last_turn: float) -> None:
            if is_over.is_set() or time.thread_time() - last_turn < _IDLE_TURN_S:
                is_over.set()
            else:
                asyncio.get_running_loop().call_soon(check, time.thread_time())

        if self._loop:
            self._loop.call_soon_threadsafe(check, -math.inf)
            is_over.wait(_LONGEST_BUSY_S)
            is_over.set()

    def confirm_record(self) -> None:
        """Another process has journalled a record of spending. Any thread may call it."""
        if loop := self._loop:
            with suppress(RuntimeError):  # it has just closed
                loop.call_soon_threadsafe(self.caller.accounts.confirm_record)

    def cancel(self) -> None:
        """End whatever is in flight, for good, and pass on the last records of the calls."""
        self.stop(RunStopped(StopReason.RUN_INTERRUPTED, "the run was interrupted"))
        self._wait_for(self._end_calls())

    async def _end_calls(self) -> None:
        await _cancel_other_tasks(_GRACE_S if self.caller.accounts.in_flight else 0)
        self.caller.log.write()

    def close(self) -> None:
        if self._loop:
            self.cancel()
            self._wait_for(self._close_releases())
            self._wait_for(self.resources.closing.aclose())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._loop = None
            termination.unwatch()

    def _wait_for(self, work: Coroutine[Any, Any, object]) -> None:
        with suppress(TimeoutError):  # an evaluator that blocks the loop must not block the exit
            self.start(work).result(_CLOSING_TIME_S)

    async def _close_releases(self) -> None:
        closing, self._open = self._open, []
        await asyncio.gather(*(release.close() for release in closing))


async def _cancel_other_tasks(grace_s: float) -> None:
    tasks = asyncio.all_tasks() - {asyncio.current_task()}
    if tasks and grace_s:  # a call that has just been counted must also get sent
        await asyncio.wait(tasks, timeout=grace_s)
    tasks = asyncio.all_tasks() - {asyncio.current_task()}
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
