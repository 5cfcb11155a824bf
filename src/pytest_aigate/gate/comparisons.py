"""Tests one rule on one slice of cases, none of which is missing or in doubt."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pytest_aigate.gate import statistics as stats
from pytest_aigate.gate.betting import is_real
from pytest_aigate.gate.families import by_family, families, standard_error
from pytest_aigate.gate.formatting import figure, margin
from pytest_aigate.gate.measures import Measures, both_figures, summarise
from pytest_aigate.gate.pass_rate import PassRateTest
from pytest_aigate.gate.policy import FEWEST_PAIRS
from pytest_aigate.gate.statistics import TOLERANCE, Z_ONE_SIDED, mean, variance
from pytest_aigate.records.journal_entries import Verdict
from pytest_aigate.records.metrics import Metric
from pytest_aigate.records.policy import Rule
from pytest_aigate.util.text import counted

# Losing everything is never called noise from here on, where chance does it less than once in 20.
_COMPARISONS_FOR_A_CLEAN_SWEEP = 5


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    actual: float | None
    message: str
    """Figures and ids only, so that it can be shown anywhere."""
    cases: list[str] = field(default_factory=list)
    reason: str | None = None
    within_noise: bool = False
    """The limit is passed, but by no more than noise explains."""


class RuleEvidence(NamedTuple):
    measures: Measures
    alpha: float
    no_case_is_flaky: bool
    """No case of the run varies within either release."""


def is_statistical(rule: Rule, metric: Metric) -> bool:
    """Whether the rule takes a share of the false-block rate."""
    if rule.kind == "regression":
        return metric.method not in ("share", "count", "lowest")
    return metric.method in ("pass_rate", "mean", "errors", "spend") or _is_default_win_rule(rule)


def _is_default_win_rule(rule: Rule) -> bool:
    return rule.default and rule.metric == "baseline_win_rate"


def compare(rule: Rule, metric: Metric, evidence: RuleEvidence) -> Finding:
    if _is_default_win_rule(rule):
        return _wins(evidence)
    if rule.kind != "regression":
        return _limit(rule, metric, evidence)
    if metric.method == "pass_rate":
        return _pass_rate_regression(rule, metric, evidence)
    paired = evidence.measures.paired(metric)
    if not paired or any(math.isnan(a + b) for pairs in paired.values() for a, b in pairs):
        return unmeasured(
            metric, [n for n, p in paired.items() if any(math.isnan(a + b) for a, b in p)]
        )
    return (_relative_regression if metric.relative else _regression)(
        rule, metric, evidence, paired
    )


def unmeasured(metric: Metric, cases: list[str]) -> Finding:
    what = f"is unknown for {counted(len(cases), 'case')}" if cases else "was never measured"
    fix = {
        "cost": "; return usage.cost, set cost_per_call, or add the model to [prices]",
        "tokens": "; return usage with each reply",
    }.get(metric.name, "")
    return Finding("ERROR", None, f"{metric.source} {what}{fix}", cases, "METRIC_MISSING")


def _by_z(excess: float, error: float, alpha: float) -> Verdict:
    if excess - TOLERANCE > stats.z_above(alpha) * error:
        return "FAIL"
    return "NEEDS_REVIEW" if excess - TOLERANCE > Z_ONE_SIDED * error else "PASS"


def _worst_first(amounts: dict[str, float], beyond: float = 0.0) -> list[str]:
    over = [name for name, amount in amounts.items() if amount > beyond + TOLERANCE]
    return sorted(over, key=lambda name: -amounts[name])


def _limit(rule: Rule, metric: Metric, evidence: RuleEvidence) -> Finding:
    series = evidence.measures.series(metric, "candidate")
    value = summarise(metric, list(series.values())) if series else None
    if value is None:
        return unmeasured(metric, [name for name, each in series.items() if math.isnan(sum(each))])
    sign = -1 if rule.kind == "min" else 1
    excess = sign * (value - rule.threshold)
    measured = [view for view in evidence.measures.views if view.info.id in series]
    # At the very end of a scale there is no noise to allow for: one bad trial refutes the limit.
    if not is_statistical(rule, metric) or rule.threshold in (metric.low, metric.high):
        error = 0.0
    elif metric.method == "pass_rate":
        error = standard_error([(view.info, view.candidate.noise) for view in measured])
    else:
        values = ((view.info, series[view.info.id]) for view in measured)
        error = standard_error([(info, variance(own) / len(own)) for info, own in values])
    verdict = _by_z(excess, error, evidence.alpha)

    of_case: Callable[[Sequence[float]], float] = mean
    if metric.method in ("lowest", "percentile"):
        of_case = min if rule.kind == "min" else max
    beyond = 0.0 if metric.method == "count" else sign * rule.threshold
    cases = _worst_first({name: sign * of_case(each) for name, each in series.items()}, beyond)
    bound = "floor" if rule.kind == "min" else "limit"
    message = (
        f"{metric.name} is {figure(metric, value)}; the {bound} is {figure(metric, rule.threshold)}"
    )
    return Finding(
        verdict, value, message, cases, within_noise=verdict == "PASS" and excess > TOLERANCE
    )


def _pass_rate_regression(rule: Rule, metric: Metric, evidence: RuleEvidence) -> Finding:
    views = evidence.measures.views
    cases = [(view.info, view.pair_counts) for view in views if view.pair_counts]
    if not cases:
        return unmeasured(metric, [])
    test = PassRateTest(
        cases, rule.threshold, evidence.alpha, no_case_is_flaky=evidence.no_case_is_flaky
    )
    drop, passes = mean([counts.whole_fall.value for _, counts in cases]), test.verdict == "PASS"
    moved = f"pass_rate {'fell' if drop >= 0 else 'rose'} {margin(metric, abs(drop))}"
    allowed = f"a fall of {margin(metric, rule.threshold)} is allowed"
    leaks = {view.info.id: view.leaked_from for view in views if view.leaked_from}
    remarks = test.remarks()
    if not (passes or remarks) and test.drop.value > drop + TOLERANCE:
        remarks = ["cases that failed already now fail more of their checks"]
    parts = [moved, allowed, *remarks]
    if not passes and drop <= rule.threshold + TOLERANCE:  # the figures alone would seem to pass
        why = "since it counts only whole cases, in their first trials"
        if any(counts.whole_fall.value < 0 for _, counts in cases):
            why = "but gains do not make up for cases that got worse"
        shown = f"{moved}, within the margin" if drop > 0 else moved
        parts = [*remarks, f"{shown if drop else 'pass_rate did not move'}, {why}"]
    for case, source in list(leaks.items())[:3]:
        when = "no other case runs beside it" if source == case else f"it follows '{source}'"
        parts.append(f"'{case}' breaks when {when}")
    return Finding(
        test.verdict,
        drop,
        "; ".join(parts),
        [] if passes else list(dict.fromkeys([*test.blamed_cases(), *leaks.values()])),
        within_noise=passes and test.is_past_the_margin,
    )


def _error_regression(
    rule: Rule, evidence: RuleEvidence, excess: float
) -> tuple[Verdict, list[str]]:
    """Errors are compared over the run, and for each input: one case's cannot offset another's."""
    cases = [(view.info, view.errors) for view in evidence.measures.views if view.errors]
    disagreements = by_family((info, counts.disagreements) for info, counts in cases)
    breaks = [counts.partly_broken or 1 for _, counts in cases if counts.has_broken]
    too_many_broke = math.fsum(breaks) > (rule.threshold + TOLERANCE) * len(cases)
    blamed = _worst_first({info.id: counts.lead + counts.has_broken for info, counts in cases})
    if excess > TOLERANCE and (too_many_broke or is_real(disagreements, evidence.alpha)):
        return "FAIL", blamed
    return "NEEDS_REVIEW" if too_many_broke else "PASS", blamed


def _regression(
    rule: Rule, metric: Metric, evidence: RuleEvidence, paired: dict[str, list[tuple[float, float]]]
) -> Finding:
    sign = 1 if metric.higher_is_better else -1
    changes = {name: [sign * (old - new) for old, new in pairs] for name, pairs in paired.items()}
    old, new = both_figures(metric, paired.values())
    if metric.method == "share":  # not paired: the releases may differ in their number of trials
        old = evidence.measures.value(metric, "baseline") or 0.0
        new = evidence.measures.value(metric, "candidate") or 0.0
    worsening = sign * (old - new)
    excess, means = worsening - rule.threshold, {name: mean(each) for name, each in changes.items()}
    cases = _worst_first(means)
    if metric.method == "errors":
        verdict, cases = _error_regression(rule, evidence, excess)
    elif not is_statistical(rule, metric):
        verdict = _by_z(excess, 0.0, evidence.alpha)
    else:
        # A case with one trial shows no noise of its own, so the spread across cases stands in.
        # An assumed extreme must not widen it, or the worst version would be the easiest to pass.
        assumed = {view.info.id for view in evidence.measures.views if view.missing}
        seen = [each for name, each in changes.items() if name not in assumed]
        across = variance(list(map(mean, seen))) * max(len(seen) - 1, 0) / max(len(changes) - 1, 1)
        infos = {view.info.id: view.info for view in evidence.measures.views}
        variances = [
            (infos[name], 0 if name in assumed else variance(own) / len(own) if own[1:] else across)
            for name, own in changes.items()
        ]
        verdict = _by_z(excess, standard_error(variances), evidence.alpha)
    message = _moved(rule, metric, old, new)
    return Finding(
        verdict, worsening, message, cases, within_noise=verdict == "PASS" and excess > TOLERANCE
    )


def _moved(rule: Rule, metric: Metric, old: float, new: float, slack: float = 0.0) -> str:
    way = "a fall" if metric.higher_is_better else "a rise"
    or_slack = f", or of {figure(metric, slack)} if that is more" if slack else ""
    return (
        f"{metric.name} went from {figure(metric, old)} to {figure(metric, new)}; "
        f"{way} of {margin(metric, rule.threshold)} is allowed{or_slack}"
    )


def _relative_regression(
    rule: Rule, metric: Metric, evidence: RuleEvidence, paired: dict[str, list[tuple[float, float]]]
) -> Finding:
    def allow(value: float) -> float:
        return max(value * (1 + rule.threshold), value + rule.slack)

    if (measured := sum(map(len, paired.values()))) < FEWEST_PAIRS:
        message = f"needs {FEWEST_PAIRS} pairs of runs, but has {measured}; add cases"
        return Finding("ERROR", None, message, reason="METRIC_MISSING")
    pairs = [pair for own in paired.values() for pair in own]

    def p_of_a_rise(beyond: Callable[[float], float] = float) -> float:
        before, after = [beyond(old) for old, _ in pairs], [new for _, new in pairs]
        if metric.method == "percentile":
            return stats.tail_test(before, after, quantile=metric.quantile)
        return stats.paired_t_test(before, after)

    old, new = both_figures(metric, paired.values())
    allowed = [[(allow(before), after) for before, after in own] for own in paired.values()]
    over = new > both_figures(metric, allowed)[0] * (1 + TOLERANCE)
    verdict: Verdict = "PASS"
    if over and p_of_a_rise() <= evidence.alpha:
        verdict = "FAIL" if p_of_a_rise(allow) <= 0.05 else "NEEDS_REVIEW"
    elif over and metric.method == "spend" and _dearer_at_best(paired.values(), allow):
        verdict = "NEEDS_REVIEW"
    excesses = {name: max(b - allow(a) for a, b in pairs) for name, pairs in paired.items()}
    return Finding(
        verdict,
        new / old - 1 if old else None,
        _moved(rule, metric, old, new, rule.slack),
        _worst_first(excesses),
        within_noise=verdict == "PASS" and over,
    )


def _dearer_at_best(
    cases: Collection[list[tuple[float, float]]], allow: Callable[[float], float]
) -> bool:
    """Whether the candidate's cheapest trials exceed what the baseline's dearest ones allow.

    The t-test takes one or two cases for outliers, however dear they are and however often.
    """
    repeated = [pairs for pairs in cases if len(pairs) > 1]
    least = math.fsum(min(new for _, new in pairs) for pairs in repeated)
    most = math.fsum(allow(max(old for old, _ in pairs)) for pairs in cases)
    return least > most * (1 + TOLERANCE)


def _wins(evidence: RuleEvidence) -> Finding:
    measures = evidence.measures
    lost = measures.series(measures.metrics["baseline_win_rate"], "candidate")
    won = measures.series(measures.metrics["candidate_win_rate"], "candidate")
    if not lost:
        return unmeasured(measures.metrics["baseline_win_rate"], [])
    cases = [name for name, [value] in lost.items() if value]
    wins = sum(value > 0 for [value] in won.values())
    infos = {view.info.id: view.info for view in measures.views}
    by_case = ((infos[name], lost[name][0] - won[name][0]) for name in lost)
    leads = list(map(math.fsum, families(by_case)))
    verdict: Verdict = "PASS"
    if stats.sign_test(sum(n > 0 for n in leads), sum(n < 0 for n in leads)) <= evidence.alpha:
        verdict = "FAIL"
    elif _COMPARISONS_FOR_A_CLEAN_SWEEP <= len(cases) == len(lost):
        verdict = "NEEDS_REVIEW"
    compared = counted(len(lost), "comparison")
    message = f"the baseline won {len(cases):,} of {compared}, the candidate {wins:,}"
    return Finding(verdict, len(cases) / len(lost), message, cases)
