"""Stops a run as soon as it is clear that it could only end in ERROR."""

from collections.abc import Mapping, Sequence

from pytest_aigate.calls.accounts import LIMITED_ROLES
from pytest_aigate.cases.case import Case
from pytest_aigate.checks.judge.cache import cache_folder
from pytest_aigate.config.settings import Settings
from pytest_aigate.records.policy import Policy
from pytest_aigate.records.results import Trial
from pytest_aigate.records.sides import Side
from pytest_aigate.records.spending import Spending
from pytest_aigate.records.stops import RunStopped, StopReason
from pytest_aigate.releases.resolve import NamedRelease
from pytest_aigate.runner.estimate import estimate
from pytest_aigate.runner.screening import Screening

_TOLERANCE = 1e-9
_HOW_TO_REPORT = {
    "cost": "return usage.cost, set cost_per_call, or add its model to [prices]",
    "tokens": "return usage with each reply",
}


def require_affordable(
    cases: Sequence[Case],
    releases: Mapping[Side, NamedRelease],
    settings: Settings,
    screening: Screening,
    spent: Spending,
    share: float,
) -> None:
    """Raises RunStopped if even the least estimate is over this `share` of the budget."""
    limits = settings.tables.budget
    if all(
        getattr(limits, k) is None for k in ("max_calls", "max_run_cost", *LIMITED_ROLES.values())
    ):
        return
    calls, cost = least_spending(cases, releases, settings, screening)
    require_room(calls, cost, settings, spent, share, "the run")


def least_spending(
    cases: Sequence[Case],
    releases: Mapping[Side, NamedRelease],
    settings: Settings,
    screening: Screening,
) -> tuple[dict[str, float], float]:
    """The calls by role, and the cost, that a run cannot do without."""
    estimated = estimate(cases, releases, settings, screening)
    calls: dict[str, float] = {role: least for role, (least, *_) in estimated.calls.items()}
    if cache_folder(settings.root).exists():  # it may hold every verdict, and every user's turn
        calls = {role: count for role, count in calls.items() if role not in LIMITED_ROLES}
    cost = sum(
        calls.get(side, 0) * (named.release.settings.cost_per_call or 0)
        for side, named in releases.items()
    )
    return calls, cost


def require_room(
    calls: Mapping[str, float],
    cost: float,
    settings: Settings,
    spent: Spending,
    share: float,
    spender: str,
) -> None:
    limits = settings.tables.budget
    for key, needed, used in (
        ("max_calls", sum(calls.values()), sum(spent.calls.values())),
        *((key, calls.get(r, 0), spent.calls.get(r, 0)) for r, key in LIMITED_ROLES.items()),
        ("max_run_cost", cost, sum(spent.cost.values())),
    ):
        limit = getattr(limits, key)
        if needed and limit is not None and used + needed > limit * share + _TOLERANCE:
            part = f", of which this shard has {share:.0%}," if share < 1 else ""
            earlier = f" besides the {used:,.10g} that it has used" if used else ""
            raise RunStopped(
                StopReason.RUN_ABORTED_BUDGET,
                f"[budget] {key} = {limit:g}{part} is too low: {spender} needs at least "
                f"{needed:,.10g}{earlier}, so nothing was called; raise it, with room for the "
                "cases that need confirming (see --aigate-estimate)",
            )


class NeededFigures:
    """The costs and token counts without which a rule cannot be checked."""

    def __init__(self, policy: Policy | None = None, *, has_baseline: bool = False) -> None:
        self._policy = policy = policy or Policy()
        self._rules = [
            rule
            for rule in policy.rules
            if rule.metric in _HOW_TO_REPORT and rule.severity != "warning"
            if has_baseline or rule.kind != "regression"
        ]

    def require(self, case: Case, side: Side, trial: Trial) -> None:
        """Raises RunStopped if the trial's reply lacks one."""
        for rule in self._rules:
            is_needed = side == "candidate" or rule.kind == "regression"
            is_needed &= rule.slice in ("all", *case.tags) and not self._policy.waives_whole(
                case.id
            )
            if is_needed and trial.error is None and getattr(trial, rule.metric) is None:
                raise RunStopped(
                    StopReason.METRIC_MISSING,
                    f"{rule.key} cannot be checked, since the {side}'s reply to case '{case.id}' "
                    f"gives no {rule.metric}; {_HOW_TO_REPORT[rule.metric]}",
                )
