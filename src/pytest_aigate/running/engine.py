"""Runs cases on an event loop of its own, for a caller that is not async."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from importlib import import_module
from typing import Any, TypeVar

from pytest_aigate.calling import termination
from pytest_aigate.calling.budget import Budget
from pytest_aigate.calling.caller import Caller
from pytest_aigate.calling.resources import Resources
from pytest_aigate.calling.spending import Prices
from pytest_aigate.calling.threads import start_loop
from pytest_aigate.config.settings import Settings
from pytest_aigate.errors import RunStopped
from pytest_aigate.golden.case import Case
from pytest_aigate.privacy import Privacy
from pytest_aigate.releases.base import Release, Side
from pytest_aigate.releases.host_launch import LIBRARIES
from pytest_aigate.releases.hosted import Host, HostEnded, is_portable
from pytest_aigate.releases.resolve import NamedRelease
from pytest_aigate.running.answering import Answerer, Hooks
from pytest_aigate.running.results import CaseResult
from pytest_aigate.running.runner import Runner

T = TypeVar("T")
_CLOSING_TIME_S = 5.0


class Engine:
    def __init__(
        self,
        settings: Settings,
        around_calls: tuple[Hooks, Hooks],
        privacy: Privacy,
        concurrency: int,
        budget: Budget,
        host: Host | None = None,
    ) -> None:
        self._host = host
        self.caller = Caller(concurrency, budget, Prices(settings.tables.prices))
        self._resources = Resources(settings, self.caller, privacy)
        self._around_calls = around_calls
        self._loop = start_loop("aigate-engine")
        self._open: list[Release[Any]] = []
        self._runner: Runner | None = None
        self._submitted = 0
        termination.watch()

    def use(
        self, releases: Mapping[Side, NamedRelease], cases: Sequence[Case], to_break: int
    ) -> None:
        """Open these releases in place of any others. Nothing may be in flight."""
        self._wait(self._close_releases())
        if baseline := releases.get("baseline"):
            candidate = releases["candidate"]
            baseline.release.follow(candidate.release, candidate.name, self._resources.settings)
        hosts = {
            side: self._host if is_portable(n.release) else None for side, n in releases.items()
        }
        if any(hosts.values()):
            _import_while_the_host_loads(cases)
        hosts = {
            side: self._open_one(n.release, cases, hosts[side]) for side, n in releases.items()
        }
        answerers = {
            side: Answerer(side, each, self.caller, *self._around_calls, hosts[side])
            for side, each in releases.items()
        }
        self._runner = Runner(answerers, self._resources, to_break)

    def _open_one(
        self, release: Release[Any], cases: Sequence[Case], host: Host | None
    ) -> Host | None:
        if host:
            release.rehearse(cases)
            with suppress(HostEnded):  # it only saves time
                asyncio.run_coroutine_threadsafe(host.open(release), self._loop).result()
                return host
        release.open(cases)
        self._open.append(release)
        asyncio.run_coroutine_threadsafe(release.start(), self._loop).result()
        return None

    def submit(self, case: Case, waived: frozenset[str] = frozenset()) -> Future[CaseResult]:
        assert self._runner is not None
        self._submitted += 1
        running = self._runner.run(case, waived, self._submitted)
        return asyncio.run_coroutine_threadsafe(running, self._loop)

    def stop(self, stop: RunStopped) -> None:
        self.caller.stopped = self.caller.stopped or stop
        self._loop.call_soon_threadsafe(self.caller.stop, stop)

    def cancel(self) -> None:
        """End whatever is in flight, for good."""
        self.stop(RunStopped("RUN_INTERRUPTED", "the run was interrupted"))
        self._wait(self._cancel_tasks())

    def close(self) -> None:
        self.cancel()
        self._wait(self._close_releases())
        self._wait(self._resources.closing.aclose())
        if self._host:
            self._wait(self._end(self._host))
        self._loop.call_soon_threadsafe(self._loop.stop)
        termination.unwatch()

    def _wait(self, work: Coroutine[Any, Any, T]) -> None:
        with suppress(TimeoutError):  # an evaluator that blocks the loop must not block the exit
            asyncio.run_coroutine_threadsafe(work, self._loop).result(_CLOSING_TIME_S)

    async def _end(self, host: Host) -> None:
        host.end()

    async def _cancel_tasks(self) -> None:
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _close_releases(self) -> None:
        while self._open:
            await self._open.pop().close()


def _import_while_the_host_loads(cases: Sequence[Case]) -> None:
    """On first use, these would hold up every call in flight."""
    judged = any(check.evaluator.judged for case in cases for check in case.checks)
    for name in ("genai_prices.data", *(LIBRARIES["openai"] if judged else ())):
        import_module(name)
