"""Holds the spans of the calls that this process has made, until they are read."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from pytest_aigate.guest.span import Span
from pytest_aigate.records.stops import RunStopped, StopReason
from pytest_aigate.replies.traces import gaps
from pytest_aigate.replies.traces.dialects import read_step
from pytest_aigate.replies.traces.tree import Tree

MOST_SPANS = 20_000
MOST_TEXT = 64 * 2**20


@dataclass(slots=True)
class OpenTrace:
    trace_id: str
    caller_id: str
    started_at: float = field(default_factory=time.monotonic)
    changed_at: float = 0.0
    spans: dict[object, Span] = field(default_factory=dict)
    """By their `identity`."""
    tree: Tree | None = None
    """The spans as they were last read, unless more have come since."""
    text_size: int = 0
    lasting_gap: str | None = None
    """Why no waiting can make it complete."""

    def add(self, span: Span) -> None:
        if span.identity in self.spans:
            return
        self.text_size += sum(len(v) for v in span.attributes.values() if isinstance(v, str))
        if len(self.spans) >= MOST_SPANS or self.text_size > MOST_TEXT:
            self.lasting_gap = gaps.TOO_LARGE.format(spans=MOST_SPANS, mebibytes=MOST_TEXT >> 20)
        else:
            self.spans[span.identity] = span
            self.changed_at, self.tree = time.monotonic(), None


class Inbox:
    """Use it only on the event loop of the calls."""

    def __init__(self, stop: Callable[[RunStopped], None]) -> None:
        self._stop = stop
        self._open: dict[str, OpenTrace] = {}
        self._taken_as_complete: dict[str, tuple[float, tuple[int, ...]]] = {}
        """When each such trace's reply came, and a hash of each of its spans' identities."""

    def open(self, trace_id: str, caller_id: str) -> OpenTrace:
        trace = self._open[trace_id] = OpenTrace(trace_id, caller_id)
        return trace

    def close(self, trace: OpenTrace, complete_since: float | None) -> None:
        del self._open[trace.trace_id]
        if complete_since is not None:
            self._taken_as_complete[trace.trace_id] = complete_since, tuple(map(hash, trace.spans))

    def add(self, spans: Iterable[Span]) -> None:
        """Those of any other trace are dropped."""
        for span in spans:
            if trace := self._open.get(span.trace_id):
                trace.add(span)
            elif taken := self._taken_as_complete.get(span.trace_id):
                replied_at, known = taken
                if hash(span.identity) not in known and read_step(span).could_change_a_check:
                    self._stop(_came_too_late(time.monotonic() - replied_at))

    def doubt_all(self, why: str) -> None:
        """Spans were lost, and they may have belonged to any call that is open."""
        for trace in self._open.values():
            trace.lasting_gap = trace.lasting_gap or why


def _came_too_late(after_s: float) -> RunStopped:
    return RunStopped(
        StopReason.TRACES_INCOMPLETE,
        f"a span of a tool, a model or a retriever arrived {after_s:.1f} s after its call's reply, "
        "when that call had been checked without it; raise settle_s under [traces] above that, or "
        "lower OTEL_BSP_SCHEDULE_DELAY in every service",
    )
