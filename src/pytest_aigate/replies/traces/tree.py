"""Puts the spans of one trace together, and finds the holes that show."""

from collections.abc import Iterable, Iterator

from pytest_aigate.guest.span import LOG_RECORD, Span
from pytest_aigate.replies.traces.dialects import read_step
from pytest_aigate.replies.traces.step import Role, Step
from pytest_aigate.replies.values import Json


class Tree:
    def __init__(self, spans: Iterable[Span], caller_id: str | None) -> None:
        """`caller_id` is the span id that we sent. It is None for a trace that another began."""
        steps = [read_step(span) for span in _in_order(spans)]
        by_id = {step.span.span_id: step for step in reversed(steps)}
        self.tops: list[Step] = []
        for step in steps:
            step.parent = by_id.get(step.span.parent_id)
            (step.parent.children if step.parent else self.tops).append(step)
        self.steps = list(below(self.tops))
        """Each comes before its children, and after its earlier siblings."""
        for step in self.steps:
            step.depth = step.parent.depth + 1 if step.parent else 0
        self.is_connected = len(self.steps) == len(steps) and self._has_its_tops(caller_id)
        """Every span leads up to the call. A lost span without children does not show here."""

    def _has_its_tops(self, caller_id: str | None) -> bool:
        parents = {step.span.parent_id for step in self.tops}
        if caller_id is not None:
            return parents == {caller_id}
        # The trace may have begun in a browser or a proxy that exports nothing.
        is_an_entry = len(self.tops) == 1 and self.tops[0].span.kind in ("server", "consumer")
        return parents == {""} or is_an_entry

    def with_role(self, *roles: Role) -> list[Step]:
        """In the order in which they started."""
        found = (step for step in self.steps if step.role in roles)
        return sorted(found, key=lambda step: step.span.start_ns)

    def nearest_above(self, *roles: Role) -> dict[Step, Step | None]:
        """For every step, the closest one over it that has one of these roles."""
        nearest: dict[Step, Step | None] = {}
        for step in self.steps:
            parent = step.parent
            nearest[step] = parent if parent is None or parent.role in roles else nearest[parent]
        return nearest

    def has_dropped_attributes(self, *roles: Role) -> bool:
        """An unknown span counts too: the attribute that told its role may be among those lost."""
        return any(
            step.span.dropped_attributes and step.role in (*roles, "unknown") for step in self.steps
        )

    def would_show_a_loss(self) -> bool:
        """A prompt repeats the tool calls before it, and an agent's span counts all tokens."""
        models = self.with_role("model")
        has_totals = any(step.usage for step in self.with_role("agent"))
        return bool(models) and (has_totals or _lists_every_call(models[-1]))


def _lists_every_call(model: Step) -> bool:
    """If the last call that we know of asked for tools, later rounds may be among the lost."""
    return model.prompt() is not None and not (model.asked_for or model.asks_for_unnamed_tools)


def _in_order(spans: Iterable[Span]) -> Iterator[Span]:
    """Each once, since an exporter may send a batch twice, and with its log records as events."""
    distinct = sorted({span.identity: span for span in spans}.values(), key=_outer_first)
    events: dict[str, list[tuple[str, Json]]] = {}
    for record in (each for each in distinct if each.kind == LOG_RECORD):
        events.setdefault(record.parent_id, []).append((record.name, record.attributes))
    for span in (each for each in distinct if each.kind != LOG_RECORD):
        logged = events.get(span.span_id)
        yield span._replace(events=(*span.events, *logged)) if logged else span


def _outer_first(span: Span) -> tuple[int, int]:
    return span.start_ns, -span.end_ns


def below(steps: list[Step]) -> Iterator[Step]:
    """These steps and all under them."""
    left = steps[::-1]
    while left:
        yield (step := left.pop())
        left += reversed(step.children)
