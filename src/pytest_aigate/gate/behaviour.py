"""What the candidate does differently where no check looks, beyond the baseline's own variation.

If nothing has changed, either release is as likely as the other to be the one that does more of
something in a pair. So each trait gets a sign test, and must also have moved enough to matter.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from pytest_aigate.gate.rules import Rulebook
from pytest_aigate.gate.statistics import sign_test
from pytest_aigate.records.behaviour import (
    GAVE_UP,
    PAIRS_TO_BLOCK,
    REPEATS,
    TOOL,
    Behaviour,
    Conduct,
    Tally,
    trait_of,
)
from pytest_aigate.records.case_info import ALL
from pytest_aigate.records.report import RuleResult
from pytest_aigate.records.request_change import RequestChange
from pytest_aigate.records.sides import LOGGED
from pytest_aigate.util.grouping import grouped
from pytest_aigate.util.text import counted, listed

_ALPHA_TO_TELL, _ALPHA_TO_BLOCK = 0.001, 0.5**PAIRS_TO_BLOCK
_TIMES_TO_TELL, _TIMES_TO_BLOCK = 1.25, 2
_FEWEST_INPUTS, _NEARLY_ALL = 10, 0.95
_AGAINST = ", against {old:,} for the baseline"
_WORDS = {
    "new_tool": "{new:,} trials call a tool that the baseline never calls",
    "dropped_tool": "no trial calls a tool that {old:,} of the baseline call",
    "tool_use": "{new:,} trials call a tool" + _AGAINST,
    "repeated_calls": "{new:,} calls repeat a tool within one reply" + _AGAINST,
    "length": "a reply has {new:,} characters on average" + _AGAINST,
    "refusals": "{new:,} trials refuse" + _AGAINST,
    GAVE_UP: "{new:,} simulated users give up" + _AGAINST,
    "max_turns": "{new:,} simulated users reach max_turns" + _AGAINST,
}
_KINDS = {TOOL: "tool_use", REPEATS: "repeated_calls"}


def behaviour(book: Rulebook) -> list[Behaviour]:
    """Those that need review come first. Waived cases are left out.

    A log in which no tool is ever called may hold only the final messages.
    """
    conducts = _conducts(book)
    found = [*_same_answer(conducts), *_requests(conducts), *_traits(conducts)]
    is_a_log = any(release.kind == LOGGED for release in book.ledger.releases["baseline"])
    tallies = (item for conduct in conducts.values() for item in conduct.traits.items())
    if is_a_log and not any(tally.baseline for trait, tally in tallies if trait.startswith(TOOL)):
        found = [each for each in found if not each.key.startswith(tuple(_KINDS))]
    return sorted(found, key=lambda each: not each.needs_review)


def _conducts(book: Rulebook) -> dict[str, Conduct]:
    cases = (case for case in book.slices[ALL] if case.ruled and book.ledger.has_baseline)
    return {case.info.id: case.conduct for case in cases if case.conduct}


def unforeseen_behaviour(book: Rulebook) -> Iterator[RuleResult]:
    seen = behaviour(book) if book.ledger.start.policy.behaviour else ()
    blocking = grouped((each.kind, each) for each in seen if each.needs_review)
    for kind, found in blocking.items():
        message, detail = found[0].message, listed([each.detail for each in found if each.detail])
        cases = list(dict.fromkeys(case for each in found for case in each.cases))
        if kind == "new_tool":
            tools = counted(len(found), "tool")
            message = (
                f"the candidate calls {tools} that the baseline never calls and no case expects"
            )
        elif kind == "dropped_tool":
            message, detail, forbidding = _stale_prohibition(found, _conducts(book))
            cases = forbidding or cases  # older journals do not say which case forbids what
        yield RuleResult(
            rule=kind,
            verdict="NEEDS_REVIEW",
            message=message,
            detail=detail,
            cases=cases,
            covers=[each.key for each in found if each.key],
        )


def _stale_prohibition(
    gone: list[Behaviour], conducts: Mapping[str, Conduct]
) -> tuple[str, str, list[str]]:
    """The message, the tools' names, and the cases that forbid a tool which is gone.

    A case in which the candidate calls the new tool comes first: it may do what the case forbids.
    """
    fitting = (conduct.fitting.get(each.key, ()) for conduct in conducts.values() for each in gone)
    patterns, successors = set[str]().union(*fitting), _unforbidden_successors(conducts)
    cases = [case for case, conduct in conducts.items() if patterns.intersection(conduct.forbids)]
    calling = [case for case in cases if successors.intersection(conducts[case].traits)]
    message = "a forbidden tool is gone and a new one is there"
    if calling:
        message += f", which the candidate calls where the old is forbidden: {listed(calling, 3)}"
    tools = {tool for conduct in conducts.values() for tool in conduct.tools}
    old = listed([each.detail for each in gone if each.detail])
    new = listed(sorted(tool for tool in tools if trait_of(TOOL, tool) in successors))
    message += "; if it was renamed, forbid the new name"
    return message, old and new and f"{old} → {new}", list(dict.fromkeys([*calling, *cases]))


def _unforbidden_successors(conducts: Mapping[str, Conduct]) -> set[str]:
    """The traits of the tools that a case expects, none forbids, and the baseline never calls."""
    expected, ruled_out = set[str](), set[str]()
    for conduct in conducts.values():
        expected.update(conduct.expected)
        ruled_out.update(conduct.forbidden)
        ruled_out.update(trait for trait, tally in conduct.traits.items() if tally.baseline)
    return expected - ruled_out


def _is_rise(tally: Tally, alpha: float, times: float) -> bool:
    is_large = tally.candidate >= times * tally.baseline
    return is_large and sign_test(tally.higher, tally.lower) <= alpha


def _traits(conducts: Mapping[str, Conduct]) -> Iterator[Behaviour]:
    tallies: dict[str, dict[str, Tally]] = defaultdict(dict)
    for case, conduct in conducts.items():
        for trait, tally in conduct.traits.items():
            tallies[trait][case] = tally
    tools = {tool for conduct in conducts.values() for tool in conduct.tools}
    names = {trait_of(prefix, tool): tool for tool in tools for prefix in _KINDS}
    expected = {trait for conduct in conducts.values() for trait in conduct.expected}
    forbidden = {trait for conduct in conducts.values() for trait in conduct.forbidden}
    for trait, by_case in sorted(tallies.items()):
        total = old, new, higher, lower = Tally(*map(sum, zip(*by_case.values(), strict=True)))
        kind = _KINDS.get(trait.split()[0], trait)
        if kind == "tool_use" and not (old and new):
            kind = "new_tool" if new else "dropped_tool"
        direction, blocking = 1 if new > old else -1, []
        if kind == GAVE_UP:  # one case is enough, if more pairs have confirmed it
            blocking = [total, *by_case.values()]
        elif kind == "new_tool" and trait not in expected:
            blocking = [total]
        needs_review = any(_is_rise(each, _ALPHA_TO_BLOCK, _TIMES_TO_BLOCK) for each in blocking)
        if kind == "dropped_tool" and trait in forbidden and _unforbidden_successors(conducts):
            needs_review = True
        rise = total if new > old else Tally(new, old, lower, higher)
        if needs_review or _is_rise(rise, _ALPHA_TO_TELL, _TIMES_TO_TELL):
            moves = {case: direction * (t.candidate - t.baseline) for case, t in by_case.items()}
            pairs = sum(conducts[case].pairs for case in by_case) if kind == "length" else 1
            yield Behaviour(
                kind="endings" if kind in (GAVE_UP, "max_turns") else kind,
                cases=sorted((c for c in moves if moves[c] > 0), key=lambda case: -moves[case]),
                message=_WORDS[kind].format(old=old // pairs, new=new // pairs),
                detail=names.get(trait, ""),
                key=trait,
                needs_review=needs_review,
            )


def _same_answer(conducts: Mapping[str, Conduct]) -> Iterator[Behaviour]:
    by_input = {conduct.answers[0]: conduct.answers for conduct in conducts.values()}
    if len(by_input) < _FEWEST_INPUTS:
        return
    old, new = (Counter(each[side] for each in by_input.values()) for side in (1, 2))
    [(answer, times)], before = new.most_common(1), max(old.values())
    if times >= _NEARLY_ALL * len(by_input) and 2 * before < len(by_input):
        yield Behaviour(
            kind="same_answer",
            cases=[case for case, conduct in conducts.items() if conduct.answers[2] == answer],
            message=f"the candidate gives one and the same answer to {times:,} of "
            f"{len(by_input):,} inputs, and the baseline its commonest to {before:,}",
            needs_review=True,
        )


def _requests(conducts: Mapping[str, Conduct]) -> Iterator[Behaviour]:
    """A change that is noise is found just as often when the releases trade places."""
    mirrored = Counter(conduct.mirrored_change for conduct in conducts.values())
    groups: dict[tuple[str, str], dict[str, RequestChange]] = defaultdict(dict)
    for case, conduct in conducts.items():
        if change := conduct.request_change:
            groups[change.part, change.place or change.key][case] = change
    for changes in sorted(groups.values(), key=len, reverse=True):
        change = max(changes.values(), key=lambda each: bool(each.diff))
        is_everywhere = len(changes) == len(conducts)
        shown = sum(min(conducts[case].pairs, 2) if is_everywhere else 1 for case in changes)
        if change.place or sign_test(shown, mirrored[change.key]) <= _ALPHA_TO_TELL:
            place = change.place and f", from {change.place}"
            yield Behaviour(
                kind="model_request",
                cases=list(changes),
                message=f"the model gets other {change.part}{place}",
                diff=change.diff,
                key=change.key,
            )
