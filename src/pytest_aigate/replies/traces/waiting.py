"""Decides when the trace of a call is complete. OTLP has no signal for that.

A trace is taken as complete when all of these hold, and as incomplete if they do not by `wait_s`:

- `settle_s` has passed since the reply, so every service has had its turn to export;
- every span leads up to our call;
- each service that it calls has sent its spans, or has been waited for once and sent none;
- no call made at the same time lost spans, unless this trace would show such a loss itself.

If a span that matters comes after all, the inbox stops the run.
"""

from __future__ import annotations

import asyncio
import re
import time
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from pytest_aigate.calls.caller import Caller
from pytest_aigate.records.stops import RunStopped, StopReason
from pytest_aigate.replies.traces import gaps
from pytest_aigate.replies.traces.dialects.attributes import Attributes
from pytest_aigate.replies.traces.inbox import OpenTrace
from pytest_aigate.replies.traces.sources import Sources
from pytest_aigate.replies.traces.step import Role, Step
from pytest_aigate.replies.traces.tree import Tree

_FIRST_PAUSE = 1 / 8
"""As a share of the longest."""


class TraceWaiter:
    """One for each release."""

    def __init__(self, sources: Sources, caller: Caller) -> None:
        self._sources, self._caller, self._wait_s = sources, caller, sources.wait_s
        self._services = OtherServices()
        self._with_holes: Counter[int] = Counter()
        """How many traces lack spans, by the second in which their replies came."""
        self.has_had_spans = False
        self.has_passed_over_a_service = False

    async def whole_trace(self, trace: OpenTrace) -> tuple[Tree, str | None]:
        """With why it is incomplete, if it is. Call it as the reply comes. Raises RunStopped."""
        sources, replied_at = self._sources, time.monotonic()
        complete_since = None
        try:
            # Reading the spans that are here by then leaves less to do when the wait is over.
            await asyncio.sleep(sources.settle_s / 2)
            self._read(trace)
            await asyncio.sleep(replied_at + sources.settle_s - time.monotonic())
            tree, gap = await self._follow(trace, replied_at)
            complete_since = None if gap else replied_at
            return tree, gap
        finally:
            sources.inbox.close(trace, complete_since)

    async def what_arrives(self, trace: OpenTrace) -> Tree:
        """For a call that failed. It may not have reached the application, or still be running."""
        try:
            await asyncio.sleep(self._sources.settle_s + self._sources.quiet_s)
            await self._sources.collect(trace)
            return self._read(trace)
        finally:
            self._sources.inbox.close(trace, None)

    async def _follow(self, trace: OpenTrace, replied_at: float) -> tuple[Tree, str | None]:
        sources, deadline = self._sources, replied_at + self._wait_s
        pause_s, had_a_hole = sources.longest_pause_s * _FIRST_PAUSE, False
        while True:
            hole = await sources.collect(trace)
            now = time.monotonic()
            tree = self._read(trace)
            unanswered = self._services.unanswered(tree) if sources.are_exported else set()
            if trace.lasting_gap:
                return tree, trace.lasting_gap
            if not hole and not tree.steps and not sources.are_exported:
                return tree, sources.why_absent()
            hole = hole or self._hole_in(tree, unanswered)
            if sources.are_exported:
                self._with_holes[int(replied_at)] += bool(hole) - had_a_hole
                had_a_hole = bool(hole)
            gap = hole or self._doubt_from_neighbours(trace, tree, replied_at)
            if gap and now >= deadline:
                return tree, gap
            if not gap and (now >= deadline or self._services.are_known_to_be_silent(unanswered)):
                if (until_quiet_s := trace.changed_at + sources.quiet_s - now) <= 0:
                    self._services.pass_over(unanswered)
                    self.has_passed_over_a_service |= bool(unanswered)
                    return tree, None
                if now >= deadline + 2 * sources.settle_s:
                    return tree, gaps.STILL_GROWING.format(wait_s=self._wait_s)
                await asyncio.sleep(until_quiet_s)
                continue
            self._caller.raise_if_stopped()
            await asyncio.sleep(min(pause_s, deadline - now))
            pause_s = min(2 * pause_s, sources.longest_pause_s)

    def _read(self, trace: OpenTrace) -> Tree:
        self.has_had_spans |= bool(trace.spans)
        trace.tree = trace.tree or Tree(trace.spans.values(), trace.caller_id)
        return trace.tree

    def _hole_in(self, tree: Tree, unanswered: set[Route]) -> str | None:
        if not tree.steps:
            return self._sources.why_absent()
        if not tree.is_connected:
            return gaps.DISCONNECTED
        return gaps.UNANSWERED if self._services.owe_spans(unanswered) else None

    def _doubt_from_neighbours(self, trace: OpenTrace, tree: Tree, replied_at: float) -> str | None:
        """A lost batch takes the ends of some traces, which shows, and the beginnings of others."""
        seconds = range(int(trace.started_at) - 1, int(replied_at) + 1)
        if any(self._with_holes[each] for each in seconds) and not tree.would_show_a_loss():
            return gaps.NEIGHBOURS_LOST
        return None


_ADDRESS = re.compile(r"\w+://(?:[^/@]*@)?([^/?#]*)([^?#]*)")
_MODEL_API = re.compile(r"/(?:completions|embeddings|v1/messages|v1/responses)$|enerateContent$")
_CHANGING_PART = re.compile(r"[^/]*\d\d[^/]*")


class Route(NamedTuple):
    host: str
    operation: str


class OtherServices:
    """Learns which of the services that an application calls send spans too.

    Such a service exports on a clock of its own, and until its batch comes, the trace looks whole.
    """

    def __init__(self) -> None:
        self._traced: set[Route] = set()
        self._passed_over: set[Route] = set()
        self._silent_hosts: set[str] = set()

    def unanswered(self, tree: Tree) -> set[Route]:
        """The trace's calls that have no span of the service called. Raises RunStopped."""
        left = set()
        for step in _outgoing_calls(tree):
            if (route := _route_of(step)) is None:
                continue
            if not any(child.span.kind in ("server", "consumer") for child in step.children):
                left.add(route)
            elif route in self._passed_over:
                raise RunStopped(
                    StopReason.TRACES_INCOMPLETE,
                    "a service that the application calls sent spans for some calls, but none for "
                    "others that have been checked; set OTEL_TRACES_SAMPLER=parentbased_always_on "
                    "in it, or raise wait_s under [traces]",
                )
            else:
                self._traced.add(route)
        return left

    def owe_spans(self, routes: set[Route]) -> bool:
        return not self._traced.isdisjoint(routes)

    def are_known_to_be_silent(self, routes: set[Route]) -> bool:
        return all(route.host in self._silent_hosts for route in routes)

    def pass_over(self, routes: set[Route]) -> None:
        """A trace is taken as complete without their spans, and so no other waits for them."""
        self._passed_over |= routes
        self._silent_hosts.update(route.host for route in routes)


def _outgoing_calls(tree: Tree) -> Iterator[Step]:
    """A model's provider and a vector store are not services that run the application's tools."""
    roles: tuple[Role, ...] = ("model", "embedding", "retrieval", "reranker")
    calls = [s for s in tree.steps if s.span.kind in ("client", "producer") and s.role not in roles]
    above = tree.nearest_above(*roles, "tool") if calls else {}
    for step in calls:
        outer = above[step]
        is_innermost = all(child.span.kind != step.span.kind for child in step.children)
        if is_innermost and step.error is None and not (outer and outer.role in roles):
            yield step


def _route_of(step: Step) -> Route | None:
    attributes = Attributes(step.span.attributes)
    if attributes.label("db.system", "db.system.name"):
        return None
    if address := _ADDRESS.match(str(attributes.get("url.full") or attributes.get("http.url"))):
        host, path = address.groups()
        method = attributes.label("http.request.method", "http.method")
        operation = f"{method} {_CHANGING_PART.sub('*', path)}"
        return None if _MODEL_API.search(path) else Route(host, operation)
    name = attributes.label("server.address", "net.peer.name", "peer.service", "messaging.system")
    return Route(name or step.span.name, step.span.name)
