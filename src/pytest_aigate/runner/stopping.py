"""How many pairs a case gets: screening, and then following up whatever failed.

The rule is a generator with no I/O, so the simulation and the tests run the very code that ships.
"""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from pytest_aigate.records.confirmation import (
    AGREEMENTS_IN_A_BREAK,
    LOSSES_THAT_A_WIN_CANCELS,
    MOST_PAIRS,
    OPENING_PAIRS,
    Thresholds,
    confirmed_as,
)
from pytest_aigate.records.results import Stage
from pytest_aigate.records.sides import SIDES, Side
from pytest_aigate.records.tracks import Tracks

HIGH_RISK_PAIRS = 25
_PAIRS_AT_ONCE = 4
_WINS_WORTH_SEEING = 4
_CLEAR_LEAD = 5
# While only one release has failed, a case goes on until so many pairs have passed on both sides.
_PASSES_FOR_EACH_FAILURE = 4
_FURTHER_PASSES = 3
_FURTHER_PASSES_WHEN_STEADY = 36
_CANDIDATE: tuple[Side, ...] = ("candidate",)


@dataclass(frozen=True, slots=True)
class Design:
    repetitions: int
    thresholds: Thresholds
    confirm: bool = True
    high_risk: bool = False
    has_baseline: bool = True
    baseline_runs: float = math.inf
    """How many trials a stored release holds for the case."""
    candidate_runs: float = math.inf
    steady: bool = False
    remembered_failures: Collection[str] = ()
    steps_are_slow: bool = False
    """Each waits for a batch of the judge, so spare calls are better than another step."""

    @property
    def room(self) -> float:
        return min(self.baseline_runs, self.candidate_runs)

    @property
    def is_adaptive(self) -> bool:
        """Whether the number of pairs can depend on who wins them."""
        return (
            self.confirm and self.has_baseline and self.room > max(self.repetitions, OPENING_PAIRS)
        )


class Step(NamedTuple):
    """Pairs that run at once."""

    stage: Stage
    pairs: int
    sides: tuple[Side, ...] = SIDES
    needs_control: bool = False
    """Both releases have just failed, as they would if both were down. So the step waits until the
    baseline has passed some other case.
    """


class ReadTracks(Protocol):
    def __call__(self, *stages: Stage) -> Tracks:
        """The tracks of the pairs that have been run in these stages."""


def steps(design: Design, read: ReadTracks) -> Iterator[Step]:
    """Each step must have been run before the next is asked for."""
    screening = int(min(design.repetitions, design.room))
    if not (design.has_baseline and design.confirm):
        yield Step("screening", screening, SIDES if design.has_baseline else _CANDIDATE)
        return
    # Where a shared failure is expected, a control within screening saves a pair after it.
    first = 1 if design.remembered_failures else screening
    yield Step("screening", first)
    had_control = first < screening and bool(read("screening").failed_by_both)
    if first < screening:
        yield Step("screening", screening - first, SIDES, needs_control=had_control)
    tracks, since = read("screening"), 0
    while not tracks.has_broken(design.thresholds):
        pairs, needs_control = len(tracks.errors), _may_be_down(tracks, since, had_control, design)
        more = min(max(_next_pairs(tracks, design), needs_control), design.room - pairs)
        if more <= 0 or pairs >= MOST_PAIRS:
            break
        yield Step("confirmation", int(min(more, MOST_PAIRS - pairs)), SIDES, needs_control)
        tracks, since = read("screening", "confirmation"), pairs
        had_control |= needs_control
    else:
        return
    if design.room < math.inf:
        yield from _when_a_release_is_stored(design, read)
    elif design.high_risk and read("screening").has_lost:
        yield Step("high_risk", HIGH_RISK_PAIRS)


def steps_after_another_case(design: Design, read: ReadTracks) -> Iterator[Step]:
    """Follows up a suspected leak. The pairs go one at a time, since each must be alone."""
    sides = SIDES if design.baseline_runs == math.inf else _CANDIDATE
    for _ in range(MOST_PAIRS):
        yield Step("leak", 1, sides)
        tracks = read("leak")
        lost = (history for history in tracks.histories.values() if "L" in history)
        is_open = any(_more_on(history, design, _FURTHER_PASSES) > 0 for history in lost)
        if tracks.has_broken(design.thresholds) or not is_open:
            return


def _may_be_down(tracks: Tracks, since: int, had_control: bool, design: Design) -> bool:
    """Whether the baseline's latest failures could be hiding a break.

    That takes a track that the candidate has never passed, and that both failed `since` this pair.
    """
    if design.baseline_runs < math.inf:
        return False
    return any(
        "L" in history or not had_control
        for history in tracks.histories.values()
        if "F" in history[since:] and set(history) <= {"L", "F"}
    )


def _next_pairs(tracks: Tracks, design: Design) -> int:
    """How many pairs to start now: as many as the track that needs the most."""
    further = _FURTHER_PASSES_WHEN_STEADY if design.steady else _FURTHER_PASSES
    needs = [_more_on(history, design, further) for history in tracks.histories.values()]
    needs += [_more_on_a_clear_lead(history, design) for history in tracks.histories.values()]
    if "L" in tracks.errors:  # an error of the baseline alone is not worth more calls
        needs.append(_more_on(tracks.errors, design, _FURTHER_PASSES))
    return max(needs, default=0)


def _more_on_a_clear_lead(history: str, design: Design) -> int:
    """A slip of the baseline must not end a case that is well on its way to being partly broken."""
    has_slipped = "W" in history or {"F", "P"} <= set(history)
    lead = history.count("L") - LOSSES_THAT_A_WIN_CANCELS * history.count("W")
    return (
        min(design.thresholds.lead - lead, _PAIRS_AT_ONCE)
        if lead >= _CLEAR_LEAD and has_slipped
        else 0
    )


def _more_on(history: str, design: Design, further_passes: int) -> int:
    """How many pairs to start for one track. It is 0 or less if the track is settled."""
    losses, wins, both_pass, both_fail = map(history.count, "LWPF")
    if both_pass == len(history) or (losses and wins) or confirmed_as(history, design.thresholds):
        return 0
    if len(history) < OPENING_PAIRS:
        return OPENING_PAIRS - len(history)
    lead, spare_agreements = losses + wins, AGREEMENTS_IN_A_BREAK - both_pass - both_fail

    if losses and not both_pass:  # the candidate has yet to show that it can pass
        until_given_up = MOST_PAIRS
    elif not both_fail and wins < _WINS_WORTH_SEEING:  # only one release has failed
        until_given_up = _PASSES_FOR_EACH_FAILURE * lead + further_passes - both_pass
    else:  # while it could still be broken, or fixed, outright
        until_given_up = spare_agreements + 1 if lead or both_fail < OPENING_PAIRS else 0

    if spare_agreements >= 0:
        until_decided = design.thresholds.losses - lead
    else:
        until_decided = _WINS_WORTH_SEEING - wins if wins else design.thresholds.lead - losses

    if design.steps_are_slow:
        at_once = MOST_PAIRS
    else:  # the next pair usually ends a flaky case, so the steps start small
        at_once = _PAIRS_AT_ONCE if lead == len(history) else min(len(history) // 2, _PAIRS_AT_ONCE)
    return min(until_given_up, until_decided, at_once)


def _when_a_release_is_stored(design: Design, read: ReadTracks) -> Iterator[Step]:
    """No stored trial is used twice, so once they are used up the live release goes on alone."""
    runs = (design.baseline_runs, design.candidate_runs)
    live = tuple(side for side, held in zip(SIDES, runs, strict=True) if held == math.inf)
    paired = tracks = read("screening", "confirmation")
    while live and _is_one_sided(tracks) and len(tracks.whole) < design.thresholds.losses:
        yield Step("solo", 1, live)
        tracks = read("screening", "confirmation", "solo")
    if not design.high_risk:
        return

    def can_go_on_alone(tracks: Tracks) -> bool:
        """The stored baseline must have passed something every time, for a failure to be new."""
        always_passed = any(set(history) <= {"L", "P"} for history in tracks.histories.values())
        return live == _CANDIDATE and always_passed

    is_settled, pairs = _is_one_sided(tracks) and bool(live), len(paired.whole)
    has_lost, unpaired = read("screening").has_lost, design.repetitions - len(tracks.whole)
    if unpaired > 0 and not has_lost and not is_settled and can_go_on_alone(paired):
        yield Step("solo", unpaired, _CANDIDATE)
        has_lost = read("solo").has_lost
    if not has_lost:
        return
    if (fresh := int(min(HIGH_RISK_PAIRS, design.room - pairs))) > 0:
        yield Step("high_risk", fresh)
        paired = read("screening", "confirmation", "high_risk")
    if fresh < HIGH_RISK_PAIRS and not is_settled and can_go_on_alone(paired):
        yield Step("high_risk", HIGH_RISK_PAIRS - fresh, _CANDIDATE)


def _is_one_sided(tracks: Tracks) -> bool:
    """Whether the candidate has lost some track in every pair, or has won the case in every one."""
    is_lost = any(set(history) == {"L"} for history in tracks.histories.values())
    return is_lost or set(tracks.whole) == {"W"}
