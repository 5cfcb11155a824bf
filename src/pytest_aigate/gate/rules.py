"""Applies the policy's rules and the defaults, allowing for missing cases and judges' doubts."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from pytest_aigate.gate.case_evidence import CaseEvidence
from pytest_aigate.gate.comparisons import (
    Finding,
    RuleEvidence,
    compare,
    is_statistical,
    unmeasured,
)
from pytest_aigate.gate.families import count_families
from pytest_aigate.gate.ledger import Ledger
from pytest_aigate.gate.measurements import CaseMeasurements
from pytest_aigate.gate.measures import Measures
from pytest_aigate.gate.missing import assumed
from pytest_aigate.gate.policy import produces
from pytest_aigate.records.case_info import ALL
from pytest_aigate.records.metrics import ABOUT_REPEATS, ABOUT_THE_RUN, CASES, COMPOSITE
from pytest_aigate.records.policy import Rule
from pytest_aigate.records.report import RuleResult
from pytest_aigate.records.sides import SIDES, Side
from pytest_aigate.util.text import counted

_ALPHA_OF_ALL_CASES = 0.025
_ALPHA_OF_SLICES = 0.01
"""With the 1.5% of confirmed cases, the pass rate then blocks falsely in at most 5% of runs."""
_ALPHA_OF_OTHER_RULES = 0.02
_FEW_BASELINE_CRASHES = 3

_PASS_RATE_REGRESSION = Rule("max_pass_rate_regression", "pass_rate", "regression", 0.0)
_FLOOR = Rule("min_pass_rate", "pass_rate", "min", 1.0)
_WITH_BASELINE = (
    _PASS_RATE_REGRESSION,
    Rule("max_error_rate_regression", "error_rate", "regression", 0.0),
    Rule("max_baseline_win_rate", "baseline_win_rate", "max", 0.5),
    Rule("max_baseline_error_rate", "baseline_error_rate", "max", 0.05),
)
_ALWAYS = (
    Rule("max_review_rate", "review_rate", "max", 0.2),
    Rule("max_evaluator_error_rate", "evaluator_error_rate", "max", 0.05),
)
_ERROR_REASONS = {
    "evaluator_error_rate": "EVALUATOR_ERRORS",
    "baseline_error_rate": "BASELINE_ERRORS",
}
_WIN_RATES = ("candidate_win_rate", "baseline_win_rate")
_NEEDS_BASELINE = {*_WIN_RATES, "baseline_error_rate"}


@dataclass
class Rulebook:
    """The rules that this run can check, each with its significance level."""

    ledger: Ledger
    slices: dict[str, list[CaseEvidence]]
    rules: list[Rule] = field(init=False, default_factory=list)
    not_checked: list[str] = field(init=False, default_factory=list)

    def __post_init__(self) -> None:
        policy = self.ledger.start.policy
        alone = () if self.ledger.revision_is_broken else (_FLOOR,)  # a safeguard is the floor then
        defaults = (*(_WITH_BASELINE if self.ledger.has_baseline else alone), *_ALWAYS)
        lacking_baseline: dict[str, None] = {}
        for rule in policy.rules:
            if self._lacks_baseline(rule):
                lacking_baseline[rule.key] = None
            elif why := self._why_not(rule):
                self.not_checked.append(f"{rule.key} on {rule.slice}: {why}")
            else:
                self.rules.append(rule)
        unset = [rule for rule in defaults if rule.key not in policy.set_keys]
        self.rules += [replace(rule, default=True) for rule in unset if not self._why_not(rule)]
        if not self.ledger.has_baseline:
            named = f" ({', '.join(lacking_baseline)})" if lacking_baseline else ""
            self.not_checked.append(f"regressions and comparisons{named}: there is no baseline")

    def _lacks_baseline(self, rule: Rule) -> bool:
        compares = rule.kind == "regression" or rule.metric in _NEEDS_BASELINE
        return compares and not self.ledger.has_baseline

    @property
    def why_latency_is_not_comparable(self) -> str | None:
        releases = [release for side in self.ledger.releases.values() for release in side]
        if len({release.stored for release in releases}) > 1:
            return "one release is live and the other is recorded"
        if any(release.hosted_differently for release in releases):
            return "only one release ran in pytest's process"
        return None

    def _why_not(self, rule: Rule) -> str | None:
        ledger = self.ledger
        if rule.metric == CASES.name:
            return None
        is_latency = ledger.metrics[rule.metric].source == "latency"
        if is_latency and rule.kind == "regression" and self.why_latency_is_not_comparable:
            return self.why_latency_is_not_comparable
        summaries, names = self.slices.get(rule.slice, []), self._parts(rule)
        ruled = [each.ruled for each in summaries if each.ruled]
        if not any(produces(view.info, name) for view in ruled for name in names):
            return "every case that it covers is waived"
        if rule.metric == "baseline_error_rate" and not self._cases_under(rule):
            return "every case is new or edited"
        if ledger.start.policy.waivers and not any(view.missing for view in ruled):
            reported = [each.reported for each in summaries]
            if not self._measured(names, ruled) and self._measured(names, reported):
                return "every check that it covers is waived"
        return None

    def _cases_under(self, rule: Rule) -> list[CaseEvidence]:
        """An accepted case is outside the comparisons that it was accepted for.

        Those of the pass rate and of errors keep it, since they go by assertions.
        """
        cases, start = self.slices.get(rule.slice, []), self.ledger.start
        if rule.metric == "baseline_error_rate" and start.base:  # it may lack a new feature
            new_cases = start.base.new_cases
            return [each for each in cases if each.info.id not in new_cases]
        if _compares(rule) and start.acceptances and rule.metric not in ("pass_rate", "error_rate"):
            return [c for c in cases if not (c.acceptance and c.acceptance.is_for(rule.key))]
        return cases

    def blocks_the_baseline(self, rule: Rule) -> bool:
        """Whether the baseline would breach it too, if it were the candidate."""
        if _compares(rule) or rule.metric in (*ABOUT_THE_RUN, CASES.name):
            return False
        views = (case.ruled for case in self._cases_under(rule) if case.ruled)
        swapped = [replace(view, candidate=view.baseline) for view in views if view.baseline]
        return self._compare(rule, swapped).verdict != "PASS"

    def _parts(self, rule: Rule) -> list[str]:
        """The metrics that the rule reads."""
        if rule.metric != COMPOSITE.name:
            return [rule.metric]
        return [name for name in self.ledger.start.policy.weights if name in self.ledger.metrics]

    def _measured(self, names: list[str], views: Sequence[CaseMeasurements]) -> bool:
        sources = [self.ledger.metrics[name].source for name in names]
        return any(source in view.candidate.values for view in views for source in sources)

    @cached_property
    def results(self) -> list[RuleResult]:
        return list(map(self._apply, self.rules))

    @property
    def judges_quality(self) -> bool:
        """Whether any rule looked at the candidate's work, and not just the health of the run."""
        return any(
            rule.metric not in (*ABOUT_THE_RUN, CASES.name)
            and not (rule.default and rule.metric == "error_rate")
            and not (result.verdict == "WARNING" and result.reason)
            for rule, result in zip(self.rules, self.results, strict=True)
        )

    @cached_property
    def regression_rules(self) -> dict[str, Rule]:
        """The regression rules on the pass rate, by slice."""
        return {rule.slice: rule for rule in self.rules if rule.key == _PASS_RATE_REGRESSION.key}

    def alpha(self, rule: Rule) -> float:
        level = _ALPHA_OF_OTHER_RULES
        if rule.key == _PASS_RATE_REGRESSION.key:
            level = _ALPHA_OF_ALL_CASES if _is_global(rule) else _ALPHA_OF_SLICES
        return level if _is_global(rule) else level / max(self._other_tests, 1)

    @cached_property
    def _other_tests(self) -> int:
        """A warning cannot block, so it takes no share: adding one must not blunt the others."""
        return sum(
            is_statistical(rule, self.ledger.metrics[rule.metric])
            for rule in self.rules
            if not _is_global(rule) and rule.severity != "warning"
        )

    @cached_property
    def no_case_is_flaky(self) -> bool:
        views = (each.reported for each in self.slices[ALL])
        return not any(view.pair_counts and view.pair_counts.varies for view in views)

    def _apply(self, rule: Rule) -> RuleResult:
        if rule.metric == CASES.name:
            finding = self._size(rule)
        else:
            finding = (
                self._lacking_repeats(rule)
                or self._with_accepted_cases(rule)
                or self._allowing_for_doubt(rule)
            )
        verdict, reason = finding.verdict, finding.reason
        if verdict == "FAIL" and rule.metric in _ERROR_REASONS:
            few = (
                rule.metric == "baseline_error_rate" and len(finding.cases) <= _FEW_BASELINE_CRASHES
            )
            verdict, reason = ("PASS", None) if few else ("ERROR", _ERROR_REASONS[rule.metric])
        softer = rule.severity == "review" or (rule.metric == "review_rate" and verdict == "FAIL")
        if verdict != "PASS" and softer and finding.verdict != "ERROR":
            verdict, reason = "NEEDS_REVIEW", None
        return RuleResult(
            rule=rule.key,
            slice=rule.slice,
            verdict="WARNING" if verdict != "PASS" and rule.severity == "warning" else verdict,
            actual=finding.actual,
            threshold=None
            if rule.default and rule.metric == "baseline_win_rate"
            else rule.threshold,
            message=finding.message,
            cases=[] if verdict == "PASS" else finding.cases,
            reason=reason,
            default=rule.default,
            within_noise=finding.within_noise,
        )

    def _size(self, rule: Rule) -> Finding:
        size = count_families(each.info for each in self.slices.get(rule.slice, ()) if each.ruled)
        message = f"the run has {counted(size, 'case')}; the floor is {rule.threshold:g}"
        return Finding("PASS" if size >= rule.threshold else "FAIL", size, message)

    def _lacking_repeats(self, rule: Rule) -> Finding | None:
        """A rule that is newer than the run, or than a stored one, may need what memory saved."""
        if rule.metric not in ABOUT_REPEATS or self.ledger.start.setup.repetitions == 1:
            return None
        views = (case.ruled for case in self._cases_under(rule) if case.ruled)
        short = [view.info.id for view in views if view.was_screened_once]
        message = (
            f"needs repeats, but has only one trial of {counted(len(short), 'case')}; "
            "record more from the live release, or gate live releases once with this rule set"
        )
        return Finding("ERROR", None, message, short, "METRIC_MISSING") if short else None

    def _with_accepted_cases(self, rule: Rule) -> Finding | None:
        """They count if the figure is much worse than was accepted, or if no other case does."""
        every, rest = self.slices.get(rule.slice, []), self._cases_under(rule)
        if len(rest) == len(every) or not _compares(rule):
            return None
        whole = self._compare(rule, [case.ruled for case in every if case.ruled])
        excess = abs(whole.actual - rule.threshold) if whole.actual is not None else 0.0
        acceptances = (case.acceptance for case in every if case.acceptance)
        is_accepted = any(each.is_for(rule.key) and each.allows(excess) for each in acceptances)
        if whole.verdict != "PASS" and not is_accepted:
            return whole
        if self._measured(self._parts(rule), [case.ruled for case in rest if case.ruled]):
            return None
        return Finding("PASS", whole.actual, f"{whole.message}; each of its cases is accepted")

    def _allowing_for_doubt(self, rule: Rule) -> Finding:
        summaries = self._cases_under(rule)
        plain = self._allowing_for_missing(rule, [each.ruled for each in summaries if each.ruled])
        doubtful = [each.info.id for each in summaries if each.doubts]
        if not doubtful or rule.metric in ABOUT_THE_RUN:
            return plain
        against, towards = (
            self._allowing_for_missing(
                rule, [s.doubts[way] if s.doubts else s.ruled for s in summaries if s.ruled]
            )
            for way in (0, 1)
        )
        if against.verdict == towards.verdict:
            return plain if plain.verdict == against.verdict else against
        if "ERROR" in (against.verdict, towards.verdict):
            return against if against.verdict == "ERROR" else towards
        message = f"{counted(len(doubtful), 'undecided case')} could change the outcome"
        message += f"; at worst, {against.message}"
        return Finding("NEEDS_REVIEW", plain.actual, message, doubtful)

    def _allowing_for_missing(self, rule: Rule, views: list[CaseMeasurements]) -> Finding:
        """PASS only if it passes with every missing case at its worst; FAIL only if at its best."""
        metric, names = self.ledger.metrics[rule.metric], self._parts(rule)
        missing = [v for v in views if v.missing and any(produces(v.info, n) for n in names)]
        as_seen = self._compare(rule, views)
        if not missing:
            return self._unmeasured_part(rule) or as_seen
        # These two go by what was seen; else no margin could ever absorb a missing case.
        if rule.metric in ABOUT_THE_RUN or (metric.method == "errors" and rule.default):
            return Finding("PASS", None, as_seen.message) if as_seen.actual is None else as_seen
        if not (metric.bounded or metric.method == "count"):  # there is no worst value to assume
            missing = [view for view in missing if metric.source not in view.candidate.values]
            return _could_change(missing, None) if missing else as_seen
        worst, best = (
            self._compare(rule, [self._assumed(view, winner) for view in views]) for winner in SIDES
        )
        if worst.verdict == best.verdict == "FAIL":
            return as_seen if as_seen.verdict == "FAIL" else best
        if worst.verdict == best.verdict == "PASS" and metric.method != "count":
            return self._unmeasured_part(rule) or (as_seen if as_seen.verdict == "PASS" else worst)
        return _could_change(missing, as_seen.actual)

    def _unmeasured_part(self, rule: Rule) -> Finding | None:
        """A composite must not quietly lean on its other parts when one was never measured."""
        for name in self._parts(rule) if rule.metric == COMPOSITE.name else ():
            views = [each.reported for each in self.slices[rule.slice]]
            if any(produces(v.info, name) for v in views) and not self._measured([name], views):
                return unmeasured(self.ledger.metrics[name], [])
        return None

    def _assumed(self, view: CaseMeasurements, winner: Side) -> CaseMeasurements:
        if not view.missing:
            return view
        return assumed(view, self.ledger.reducer, winner, self.ledger.has_baseline)

    def _compare(self, rule: Rule, views: list[CaseMeasurements]) -> Finding:
        metric = self.ledger.metrics[rule.metric]
        measures = Measures(views, self.ledger.metrics, self.ledger.start.policy.weights)
        evidence = RuleEvidence(measures, self.alpha(rule), self.no_case_is_flaky)
        return compare(rule, metric, evidence)


def _could_change(missing: list[CaseMeasurements], actual: float | None) -> Finding:
    message = f"{counted(len(missing), 'missing case')} could change the outcome"
    return Finding("ERROR", actual, message, [view.info.id for view in missing], "MISSING_CASES")


def _compares(rule: Rule) -> bool:
    return rule.kind == "regression" or rule.metric.startswith(_WIN_RATES)


def _is_global(rule: Rule) -> bool:
    return (rule.key, rule.slice) == (_PASS_RATE_REGRESSION.key, ALL)
