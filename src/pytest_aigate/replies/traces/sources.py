"""Where one release's spans come from, and how long they can take to get here."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from pytest_aigate.calls.resources import Resources
from pytest_aigate.config.settings import trace_settings
from pytest_aigate.guest.span import OWN_PREFIX, Span
from pytest_aigate.guest.span_collector import Collected
from pytest_aigate.replies.traces import gaps
from pytest_aigate.replies.traces.dialects import read_step
from pytest_aigate.replies.traces.inbox import Inbox, OpenTrace
from pytest_aigate.util.errors import CallError

TakeSpans = Callable[[str], Awaitable[Collected]]

_SETTLE_IN_PROCESS_S = 0.2
"""For a task that the function started just before it returned."""
_BETWEEN_BATCHES_S = 0.5
"""An exporter sends a long queue as several requests, one after the other."""


class Sources:
    """Make it on the event loop of the calls. Raises ConfigError."""

    def __init__(self, resources: Resources, take_spans: TakeSpans | None) -> None:
        """`take_spans` is given for a Python function."""
        resources.settings.source.require_environment("traces")
        self._settings = settings = trace_settings(resources.settings)
        self._take_spans, self.wait_s = take_spans, settings.wait_s
        self.inbox = resources.get(_new_inbox)
        given = settings.model_fields_set
        self.are_exported = take_spans is None or bool(given & {"port", "url"})
        """Some spans come through an exporter, which may delay them or lose them."""
        self._backend = None
        if settings.url:
            from pytest_aigate.replies.traces.backend import Backend

            self._backend = resources.get(Backend)
        elif self.are_exported:
            resources.get(_start_receiving)
        usual = settings.settle_s if self.are_exported or "settle_s" in given else None
        self.settle_s = min(_SETTLE_IN_PROCESS_S if usual is None else usual, settings.wait_s)
        """No trace is taken as complete sooner after its reply."""
        # A backend adds a delay of its own, so there the time counts from the last new span.
        between_batches_s = min(self.settle_s / 4, _BETWEEN_BATCHES_S)
        self.quiet_s = self.settle_s if self._backend else between_batches_s
        self.longest_pause_s = settings.wait_s / (10 if self._backend else 40)

    async def try_out(self) -> None:
        """Raises ConfigError if a function's environment cannot give spans."""
        if self._take_spans:
            self.inbox.add(map(Span._make, (await self._take_spans("0"))[0]))

    async def collect(self, trace: OpenTrace) -> str | None:
        """Bring the trace up to date. Returns why that could not be done, or why more will come."""
        if self._take_spans:
            try:
                spans, strays, is_open = await self._take_spans(trace.trace_id)
            except CallError:
                trace.lasting_gap = gaps.PROCESS_ENDED
                return None
            self.inbox.add(map(Span._make, spans))
            outside = map(read_step, map(Span._make, strays))
            if any(step.could_change_a_check and step.role != "model" for step in outside):
                self.inbox.doubt_all(gaps.CONTEXT_LOST)
            if is_open:
                return gaps.UNFINISHED.format(wait_s=self._settings.wait_s)
        return await self._backend.fetch(trace) if self._backend else None

    def why_absent(self) -> str:
        if self._take_spans:
            return gaps.ABSENT_IN_PROCESS
        exporter = (
            "OTEL_TRACES_EXPORTER and OTEL_EXPORTER_OTLP_ENDPOINT so that spans reach that backend"
            if self._backend
            else "OTEL_TRACES_EXPORTER=otlp, OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf (not gRPC), "
            f"OTEL_EXPORTER_OTLP_ENDPOINT=http://{self._settings.host}:{self._settings.port}"
        )
        return gaps.ABSENT.format(wait_s=self._settings.wait_s, exporter=exporter)


def _new_inbox(resources: Resources) -> Inbox:
    return Inbox(resources.caller.stop)


def _start_receiving(resources: Resources) -> None:
    inbox, loop = resources.get(_new_inbox), asyncio.get_running_loop()

    def take(spans: list[Span], refused: str | None) -> None:
        inbox.add(spans)
        if refused:
            inbox.doubt_all(gaps.REFUSED_BATCH.format(why=refused))

    def deliver(spans: list[Span], refused: str | None) -> None:
        with suppress(RuntimeError):  # the run has just ended
            loop.call_soon_threadsafe(take, spans, refused)

    if resources.subscribe_to_spans:
        resources.subscribe_to_spans(OWN_PREFIX, deliver)
        return
    from pytest_aigate.replies.traces.receiver import Receiver

    receiver = Receiver(trace_settings(resources.settings))
    resources.closing.callback(receiver.close)
    receiver.subscribe(OWN_PREFIX, deliver)
