"""The `tools` check: what an agent did."""

from __future__ import annotations

import json
import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import BeforeValidator, Field, JsonValue, model_validator

from pytest_aigate.checks.base import Evaluator, Sample, not_reported, numbered
from pytest_aigate.checks.patterns import fits
from pytest_aigate.checks.rules.json_values import identity, mismatch, same, shown
from pytest_aigate.checks.rules.shorthand import Names, by_shape, short_for
from pytest_aigate.config.settings import Settings
from pytest_aigate.records.check_result import CheckResult
from pytest_aigate.records.metrics import Metric, rate_of_trouble
from pytest_aigate.records.reply import ToolCall
from pytest_aigate.replies.content import calls_left_in
from pytest_aigate.util.errors import EvaluatorError
from pytest_aigate.util.grouping import grouped
from pytest_aigate.util.models import AnyCase, Count, Strict, Text, as_list
from pytest_aigate.util.text import clip, counted

DUPLICATE_RATE = rate_of_trouble(
    "duplicate_tool_call_rate",
    "Share of trials that repeat a successful call to a tool listed under `once`.",
    "share",
)


def _decoded(value: object) -> object:
    """Arguments pasted from an API's log are a JSON string."""
    if isinstance(value, str) and value.lstrip().startswith("{"):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            raise ValueError("not JSON; write the arguments as a mapping") from None
    return value


class ExpectedCall(Strict):
    name: Text
    arguments: Annotated[JsonValue, BeforeValidator(_decoded)] = None
    """Left out, any arguments will do."""


class Bounds(Strict):
    min: Count = 0
    max: Count | None = None

    @model_validator(mode="after")
    def _can_pass_and_fail(self) -> Self:
        if not self.min if self.max is None else self.min > self.max:
            raise ValueError("give a min above 0, a max, or both with min at most max")
        return self


def _listed(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("this checks nothing; list calls, or write max_calls: 0 for none")
    return as_list(value)


def _exactly(value: object) -> object:
    return value if isinstance(value, dict) else {"min": value, "max": value}


if TYPE_CHECKING:
    _Call = ExpectedCall
    _Tools = bool | list[str]
else:
    _Call = short_for(ExpectedCall, "name", str)
    _Tools = by_shape(bool, bool, Names)
_Calls = Annotated[
    list[_Call],
    Field(max_length=1000),
    BeforeValidator(_listed, json_schema_input_type=str | ExpectedCall | list[str | ExpectedCall]),
]
_Bounds = Annotated[Bounds, BeforeValidator(_exactly, json_schema_input_type=int | Bounds)]


class ExpectedTools(Strict):
    calls: _Calls = []
    """Each needs a successful call of its own."""
    order: Annotated[Literal["any", "in_order"], AnyCase] = "any"
    """With in_order, other calls may still come between."""
    arguments: Annotated[Literal["subset", "exact"], AnyCase] = "subset"
    """Whether a call may have more arguments than are listed."""
    only: _Tools = False
    """No successful call to these tools beyond `calls`; true means all tools."""
    forbidden: Names = []
    """Never called, even without success; `*` stands for any text. Hard."""
    once: _Tools = False
    """The same successful call is never made twice; true means all tools. Hard."""
    counts: dict[Text, _Bounds] = {}
    """How often each tool is called, failed calls included."""
    max_calls: Count | None = None
    """The most calls in all, failed ones included."""

    @model_validator(mode="after")
    def _can_pass_and_fail(self) -> Self:
        asked = self.calls or self.only or self.forbidden or self.once or self.counts
        if not asked and self.max_calls is None:
            raise ValueError("this checks nothing; list calls, or write max_calls: 0 for none")
        for call in self.calls:
            if _among(call.name, self.forbidden):
                raise ValueError(f"'{call.name}' is both expected and forbidden; keep one")
        if self.max_calls is not None and self.max_calls < len(self.calls):
            raise ValueError(f"calls lists {len(self.calls)}, more than max_calls; raise it")
        return self

    @property
    def wanted(self) -> list[str]:
        """The names, or patterns, of the tools that it asks for or allows for."""
        counted_tools = (name for name, bounds in self.counts.items() if bounds.max != 0)
        once = self.once if isinstance(self.once, list) else []
        return [*(call.name for call in self.calls), *counted_tools, *once]

    @property
    def forbids(self) -> bool:
        """Whether one more call could fail it. `runner/tracing.py` asks this too."""
        limits = [self.max_calls, *(bounds.max for bounds in self.counts.values())]
        return bool(self.forbidden or self.once or self.only) or set(limits) != {None}


def _among(name: str, tools: bool | list[str]) -> bool:
    return tools if isinstance(tools, bool) else any(fits(name, each) for each in tools)


def call_text(call: ToolCall | ExpectedCall) -> str:
    return f"{call.name}({'' if call.arguments is None else shown(call.arguments)})"


class Tools(Evaluator[ExpectedTools]):
    key = "tools"
    version = "2"
    expects = short_for(ExpectedTools, "calls", str | list[str | ExpectedCall])
    description = "The agent makes these tool calls, and not those."
    component = "tool"
    all_metrics = (DUPLICATE_RATE,)
    reads_every_turn = True

    def evaluate(self, expected: ExpectedTools, sample: Sample) -> CheckResult:
        calls, traced = sample.reply.tool_calls, sample.reply.traced
        seen = calls or (traced.seen_tool_calls if traced else [])
        left_in_text = _left_in_the_text(sample.reply.output, seen)
        forbidden = [
            f"called the forbidden {call_text(call)}"
            for call in (*seen, *(left_in_text or ()))
            if _among(call.name, expected.forbidden)
        ]
        if calls is None and not forbidden:
            fix = "return them, as [] when no tool was called, or the framework's whole result"
            raise not_reported("tool_calls", sample.reply.gap_in("tool_calls") or fix)
        if left_in_text is None and expected.forbids and not forbidden:
            fix = "its text holds a call that cannot be read; have the model's server parse it"
            raise not_reported("whole list of tool_calls", fix)
        calls = [*(calls or ()), *(left_in_text or ())]
        for_once = [call for call in calls if not call.error and _among(call.name, expected.once)]
        if not forbidden and _may_repeat_unseen(for_once):
            sample.require("arguments for its tool calls", "arguments")
        repeated = list(_repeated(for_once))
        metrics = {DUPLICATE_RATE.name: float(bool(repeated))} if expected.once else {}
        problems = chain(
            _against_calls(expected, calls, sample), _against_counts(expected, calls, sample)
        )
        if not (forbidden or repeated):
            if expected.forbids:
                sample.require("whole list of tool_calls", "every_call")
            return CheckResult.of_assertions(problems, metrics=metrics)
        assertions = {"forbidden": not forbidden, "once": not repeated}
        # A baseline that fails hard is still compared on the rest, as far as that is reported.
        with suppress(EvaluatorError):
            assertions |= {name: False for name, _ in problems}
        return CheckResult.of_all(
            forbidden + repeated,
            hard=True,
            component="permission" if forbidden else "tool",
            metrics=metrics,
            assertions=assertions,
        )

    def assertions(self, expected: ExpectedTools) -> Sequence[str]:
        asked = {
            "order": expected.order == "in_order",
            "only": expected.only,
            "forbidden": expected.forbidden,
            "once": expected.once,
            "max_calls": expected.max_calls is not None,
        }
        listed = numbered(expected.calls, "calls ") | numbered(expected.counts, "counts ")
        return [*listed, *(name for name, is_asked in asked.items() if is_asked)]

    def demands_an_answer(self, expected: ExpectedTools) -> bool:
        return bool(expected.calls)

    def can_fail_hard(self, expected: ExpectedTools, risk: str) -> bool:
        return bool(expected.forbidden or expected.once)

    def metrics(
        self, expected: ExpectedTools, task_type: str | None, settings: Settings
    ) -> Sequence[Metric]:
        return self.all_metrics if expected.once else ()


def _left_in_the_text(output: str, reported: list[ToolCall]) -> list[ToolCall] | None:
    """These were attempted and never ran. An application may also parse them, and report them."""
    names = calls_left_in(re.sub(r"(?<!`)`[^`\n]+`", " ", output))  # inline code only mentions one
    if names is None:
        return None
    known = {call.name for call in reported}
    error = "it was left in the text, and never ran"
    return [ToolCall(name=name, error=error) for name in names if name not in known]


def _repeated(calls: list[ToolCall]) -> Iterator[str]:
    alike = grouped(((call.name, identity(call.arguments)), call) for call in calls)
    for group in alike.values():
        if len(group) > 1:
            yield f"{call_text(group[0])} succeeded {len(group)} times, not once"


def _may_repeat_unseen(calls: list[ToolCall]) -> bool:
    """Whether a tool was called several times, with arguments that are not all reported."""
    times = Counter(call.name for call in calls)
    return any(call.arguments is None and times[call.name] > 1 for call in calls)


def _against_calls(
    expected: ExpectedTools, calls: list[ToolCall], sample: Sample
) -> Iterator[tuple[str, str]]:
    subset = expected.arguments == "subset"
    succeeded = [(position, call) for position, call in enumerate(calls) if not call.error]
    options = [
        [at for at, call in succeeded if call.name == entry.name and _takes(entry, call, subset)]
        for entry in expected.calls
    ]
    matched = match_any_order(options)
    taken = set(matched.values())
    spare = [call for position, call in enumerate(calls) if position not in taken]
    entries = enumerate(numbered(expected.calls, "calls ").items())
    missed = {} if sample.is_cut_short else dict(e for index, e in entries if index not in matched)
    for name, entry in missed.items():
        alike = [call for call in spare if call.name == entry.name]
        if any(call.arguments is None and not call.error for call in alike):
            fix = sample.reply.gap_in("arguments") or 'give each call its "arguments"'
            raise not_reported(f"arguments for {entry.name}", fix)
        yield name, _why_unmet(entry, alike, subset)
    made = sorted(matched)
    if expected.order == "in_order" and (late := first_out_of_order([options[i] for i in made])):
        before, after = (expected.calls[index] for index in made[late - 1 : late + 1])
        yield "order", f"expected {call_text(after)} after {call_text(before)}"
    explained = {entry.name for entry in missed.values()}
    for call in spare if expected.only else ():
        if not call.error and call.name not in explained and _among(call.name, expected.only):
            yield "only", f"{call_text(call)} was not expected"


def _takes(entry: ExpectedCall, call: ToolCall, subset: bool) -> bool:
    given = {} if call.arguments is None else call.arguments
    return entry.arguments is None or same(entry.arguments, given, subset=subset)


def _why_unmet(entry: ExpectedCall, spare: list[ToolCall], subset: bool) -> str:
    for call in spare:
        if call.error and _takes(entry, call, subset):
            return f"{call_text(entry)} failed: {clip(call.error, 200)}"
    if not spare:
        return f"{call_text(entry)} was not called"
    nearest = max(spare, key=lambda call: _in_common(entry.arguments, call.arguments))
    found = mismatch(entry.arguments, nearest.arguments, "arguments", subset=subset)
    return f"in the call to {entry.name}, {found}"


def _in_common(wanted: JsonValue, given: JsonValue) -> int:
    if not isinstance(wanted, dict) or not isinstance(given, dict):
        return 0
    return sum(value == given.get(key) for key, value in wanted.items())


def _against_counts(
    expected: ExpectedTools, calls: list[ToolCall], sample: Sample
) -> Iterator[tuple[str, str]]:
    made = Counter(call.name for call in calls)
    for assertion, (name, bounds) in numbered(expected.counts.items(), "counts ").items():
        times = sum(count for each, count in made.items() if fits(each, name))
        was_called = f"{name} was called {counted(times, 'time')}"
        if times < bounds.min and not sample.is_cut_short:
            yield assertion, f"{was_called}, not at least {bounds.min}"
        elif bounds.max is not None and times > bounds.max:
            yield assertion, f"{was_called}, not at most {bounds.max}"
    if (most := expected.max_calls) is not None and len(calls) > most:
        yield "max_calls", f"made {counted(len(calls), 'tool call')}, not at most {most}"


Options = Sequence[Sequence[int]]
"""For each expected call, the positions of the calls that would satisfy it, in rising order."""


def match_any_order(options: Options) -> dict[int, int]:
    """Match as many expected calls as possible, each to the position of a call of its own.

    Giving each the first call that fits could take the only call that fits a later one.
    """
    matched: dict[int, int] = {}
    holder: dict[int, int] = {}
    for entry in range(len(options)):
        free, reached_from = _path_to_free_call(entry, options, holder)
        while free is not None:  # each entry on the path moves on to the call that it reached
            taker = reached_from[free]
            holder[free], matched[taker], free = taker, free, matched.get(taker)
    return matched


def _path_to_free_call(
    start: int, options: Options, holder: dict[int, int]
) -> tuple[int | None, dict[int, int]]:
    reached_from: dict[int, int] = {}
    queue = deque([start])
    while queue:
        entry = queue.popleft()
        for position in options[entry]:
            if position not in reached_from:
                reached_from[position] = entry
                if position not in holder:
                    return position, reached_from
                queue.append(holder[position])
    return None, reached_from


def first_out_of_order(options: Options) -> int | None:
    """The first expected call that has no match after the matches of those before it."""
    last = -1
    for entry, positions in enumerate(options):
        last = next((position for position in positions if position > last), -1)
        if last < 0:
            return entry
    return None
