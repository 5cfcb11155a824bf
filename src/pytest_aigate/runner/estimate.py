"""How many calls a run will make, and what they will cost, without making any."""

import math
from collections.abc import Mapping, Sequence
from operator import mul

from pytest_aigate.cases.case import Case
from pytest_aigate.config.settings import Settings
from pytest_aigate.records.confirmation import MOST_PAIRS
from pytest_aigate.records.estimate import LIKELY_TROUBLED, Estimate
from pytest_aigate.records.sides import SIDES, Side
from pytest_aigate.releases.base import StoredRelease
from pytest_aigate.releases.resolve import NamedRelease
from pytest_aigate.runner.screening import Screening
from pytest_aigate.runner.stopping import HIGH_RISK_PAIRS

_LIKELY_PAIRS_WHEN_TROUBLED = 4
_LIKELY_FURTHER_PAIRS_WHEN_STEADY = 0.06
_LIKELY_SIMULATED_TURNS = 4


def estimate(
    cases: Sequence[Case],
    releases: Mapping[Side, NamedRelease],
    settings: Settings,
    screening: Screening,
) -> Estimate:
    """Stored releases must be open."""
    result = Estimate(steady_cases=sum(screening.is_steady(case.id) for case in cases))
    # The cases that need following up are nearly all among those that are not steady.
    troubled_share = min(LIKELY_TROUBLED * len(cases) / max(len(cases) - result.steady_cases, 1), 1)
    for case in cases:
        of_side = _trials(case, releases, screening, troubled_share)
        pairs = of_side.get("candidate", (0, 0, 0))
        turns = _turns(case)
        live = 0
        for side, named in releases.items():
            if isinstance(named.release, StoredRelease):
                result.add(side, [0, 0, 0])
            else:
                once, live = named.release.repeats_itself(case), live + 1
                trials = [min(each, 1) if once else each for each in of_side[side]]
                result.add(side, list(map(mul, turns, trials)))
        if case.user and live:
            # One call after each reply. At least, both releases say the same and share it.
            result.add("simulator", list(map(mul, map(mul, turns, pairs), (1, live, live))))
        for check in case.checks:
            if calls := check.evaluator.judge_calls(check.expected, settings):
                # At least: all outputs are the same, so one verdict serves and none is compared.
                if not check.evaluator.compares:
                    result.add(
                        "judge", [calls, *(calls * len(releases) * each for each in pairs[1:])]
                    )
                elif len(releases) == len(SIDES):
                    result.add("judge", [0, calls * pairs[0], calls * pairs[0]])
    return result


def _turns(case: Case) -> tuple[int, int, int]:
    """Least, likely and most."""
    if case.user:
        return 1, min(_LIKELY_SIMULATED_TURNS, case.user.max_turns), case.user.max_turns
    return (len(case.turns) or 1,) * 3


def _trials(
    case: Case, releases: Mapping[Side, NamedRelease], screening: Screening, troubled_share: float
) -> dict[Side, tuple[float, float, float]]:
    """The least, likely and most trials of each release, if it is live."""
    room = min(
        each.release.runs_available(case) if isinstance(each.release, StoredRelease) else math.inf
        for each in releases.values()
    )
    least = min(screening.repetitions(case.id, case.risk), room)
    if not (screening.run.confirm and len(releases) == len(SIDES) and case.counted_checks and room):
        return dict.fromkeys(releases, (least, least, least))
    most = min(MOST_PAIRS, max(room, screening.thresholds.losses))
    most += HIGH_RISK_PAIRS if case.risk == "high" else 0
    if screening.is_steady(case.id):
        following = _LIKELY_FURTHER_PAIRS_WHEN_STEADY
    else:
        following = troubled_share * max(min(_LIKELY_PAIRS_WHEN_TROUBLED, room) - least, 0)
    return dict.fromkeys(releases, (least, least + following, most))
