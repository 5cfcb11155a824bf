"""Counts what the releases did in a case. It is done here, since their text may be hidden later."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from operator import gt, lt

from pytest_aigate.cases.case import Case
from pytest_aigate.checks.patterns import fits
from pytest_aigate.checks.rules.refusal_wording import usual_refusal_in
from pytest_aigate.privacy.filter import HIDDEN
from pytest_aigate.records.behaviour import (
    GAVE_UP,
    PAIRS_TO_BLOCK,
    REPEATS,
    TOOL,
    Conduct,
    Tally,
    trait_of,
)
from pytest_aigate.records.reply import Reply, ToolCall, ending_of
from pytest_aigate.records.results import Fault, Pair, Trial
from pytest_aigate.util.text import digest


def _calls(reply: Reply) -> list[ToolCall]:
    return reply.tool_calls or (reply.traced.seen_tool_calls if reply.traced else [])


def _tools(trial: Trial) -> set[str]:
    return {call.name for reply in trial.replies for call in _calls(reply)}


def _shows_every_call(trial: Trial) -> bool:
    return all(r.tool_calls is not None and not r.gap_in("every_call") for r in trial.replies)


def _is_readable(trial: Trial) -> bool:
    is_hidden = trial.masked and HIDDEN in {*_tools(trial), *(r.output for r in trial.replies)}
    return trial.error is None and bool(trial.replies) and not is_hidden


def _traits(trial: Trial, tools: set[str]) -> dict[str, int]:
    replies = trial.replies
    found = defaultdict(int, length=sum(len(reply.output) for reply in replies) // len(replies))
    if any(reply.refused or usual_refusal_in(reply.output) for reply in replies):
        found["refusals"] = 1
    if (last := ending_of(replies)) and last.ending in (GAVE_UP, "max_turns"):
        found[str(last.ending)] = 1
    for reply in replies if tools else ():
        for name, times in Counter(c.name for c in _calls(reply) if c.name in tools).items():
            found[trait_of(TOOL, name)] = 1
            if times > 1:
                found[trait_of(REPEATS, name)] += times - 1
    return found


def _comparable_tools(old: Trial, new: Trial) -> set[str]:
    """That one release called a tool is news only if the other would have shown such a call."""
    sides = (old, new), (new, old)
    return {name for one, other in sides if _shows_every_call(other) for name in _tools(one)}


def _patterns_by_trait(names: list[str], patterns: set[str]) -> dict[str, tuple[str, ...]]:
    """For each of these tools that any pattern fits, the hashes of those patterns."""
    fitting = {name: [pattern for pattern in patterns if fits(name, pattern)] for name in names}
    return {trait_of(TOOL, name): _hashes(found) for name, found in fitting.items() if found}


def _hashes(patterns: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted({digest(pattern)[:10] for pattern in patterns}))


def _answer(trial: Trial) -> str:
    last = trial.replies[-1]
    calls = [] if last.output else [(call.name, call.arguments) for call in _calls(last)]
    return digest([last.output, last.structured_output, calls])[:8]


class Conducts:
    """Shared by the cases of a run, so that each suspicion is confirmed in only one of them."""

    def __init__(self, cases: Iterable[Case]) -> None:
        checks = [check for case in cases for check in case.checks if check.key == "tools"]
        self._expected = {name for check in checks for name in check.expected.wanted}
        self._forbidden = {name for check in checks for name in check.expected.forbidden}
        self._settled: set[str] = set()
        self._sightings: dict[str, dict[str, int]] = defaultdict(dict)
        self._one_case_at_a_time = asyncio.Lock()

    def of(self, case: Case, input_hash: str, pairs: Sequence[Pair]) -> Conduct | None:
        both = [(p.baseline, p.candidate) for p in pairs if p.stage != "dropped"]
        usable = [(a, b) for a, b in both if a and b and _is_readable(a) and _is_readable(b)]
        if not usable:
            return None
        tools = [_comparable_tools(*pair) for pair in usable]
        counts = [(_traits(a, t), _traits(b, t)) for (a, b), t in zip(usable, tools, strict=True)]
        traits = {}
        for trait in sorted({trait for old, new in counts for trait in (*old, *new)}):
            before = [old.get(trait, 0) for old, _ in counts]
            after = [new.get(trait, 0) for _, new in counts]
            higher, lower = sum(map(gt, after, before)), sum(map(lt, after, before))
            traits[trait] = Tally(sum(before), sum(after), higher, lower)
        names = sorted(set().union(*tools))
        fitting = _patterns_by_trait(names, self._forbidden)
        own = (check for check in case.checks if check.key == "tools")
        return Conduct(
            pairs=len(usable),
            answers=(input_hash[:8], _answer(usable[0][0]), _answer(usable[0][1])),
            traits=traits,
            tools=() if case.hidden else tuple(names),
            expected=tuple(_patterns_by_trait(names, self._expected)),
            forbidden=tuple(fitting),
            fitting=fitting,
            forbids=_hashes(name for check in own for name in check.expected.forbidden),
        )

    def _pairs_wanted(self, case: Case, conduct: Conduct) -> Iterator[int]:
        """For each trait that may yet need review. A tool's sightings add up over the cases."""
        for trait, tally in conduct.traits.items():
            shown, patience = tally.higher, 2
            if trait.startswith(TOOL):
                if tally.baseline or trait in conduct.expected:
                    self._settled.add(trait)
                    continue
                self._sightings[trait][case.id] = shown
                shown, patience = sum(self._sightings[trait].values()), 3
            elif trait != GAVE_UP or tally.lower:
                continue
            if shown >= PAIRS_TO_BLOCK:
                self._settled.add(trait)
            if trait not in self._settled and conduct.pairs < patience * shown:
                yield min(tally.higher, PAIRS_TO_BLOCK - shown)

    async def confirm(
        self,
        case: Case,
        read: Callable[[], Conduct | None],
        run: Callable[[int], Awaitable[Fault | None]],
        room: int,
    ) -> Fault | None:
        """Run up to `room` more pairs, for as long as a new tool or giving up keeps showing."""

        def wanted() -> int:
            conduct = read()
            return min(room, max(self._pairs_wanted(case, conduct), default=0)) if conduct else 0

        if wanted() > 0:
            async with self._one_case_at_a_time:
                while (pairs := wanted()) > 0:
                    if fault := await run(pairs):
                        return fault
                    room -= pairs
        return None
