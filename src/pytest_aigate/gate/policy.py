"""The rules of `[gate]`: what they are, and reading them against the golden set."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from datetime import date
from typing import Annotated, Any, TypeVar

from pydantic import ValidationError

from pytest_aigate.config.settings import Settings
from pytest_aigate.records.case_info import ALL, EVERY_TAG, CaseInfo
from pytest_aigate.records.metrics import CALL_METRICS, CASES, COMPOSITE, PASS_METRICS, Metric
from pytest_aigate.records.policy import Policy, Rule, RuleKind, Severity
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.grouping import grouped
from pytest_aigate.util.models import AnyCase, NonNegative, Number, Positive, Strict
from pytest_aigate.util.text import did_you_mean, suggestion
from pytest_aigate.util.validation import KeyPath

T = TypeVar("T")

FEWEST_PAIRS = 20
LATENCY_SLACK_MS = 50.0
_PROBABLY_A_PERCENTAGE = 10
_OF_ANY_CALL = {metric.name for metric in (*CALL_METRICS, CASES)} - {"review_rate"}
_OF_ANY_CHECK = {metric.name for metric in PASS_METRICS}


class WrittenRule(Strict):
    value: Number
    severity: Annotated[Severity, AnyCase] = "blocking"
    """What a breach gives: FAIL, NEEDS_REVIEW, or only a warning."""
    slack: NonNegative | None = None
    """For a relative regression: a rise that never counts, in the metric's unit."""


class _Weights(Strict):
    weights: dict[str, Positive]


def produces(case: CaseInfo, metric: str) -> bool:
    return (
        metric in _OF_ANY_CALL
        or metric in case.metrics
        or (bool(case.checks) and metric in _OF_ANY_CHECK)
    )


def rule_keys(metrics: Mapping[str, Metric]) -> dict[str, tuple[Metric, RuleKind]]:
    keys: dict[str, tuple[Metric, RuleKind]] = {}
    for name, metric in metrics.items():
        keys[f"min_{name}"] = (metric, "min")
        if metric != CASES:
            keys[f"max_{name}"] = (metric, "max")
        if metric.method not in ("run_share", "size"):
            keys[f"max_{name}_regression"] = (metric, "regression")
    return keys


def in_slices(cases: Sequence[T], tags: Callable[[T], Iterable[str]]) -> dict[str, list[T]]:
    slices = grouped((tag, case) for case in cases for tag in tags(case))
    return {ALL: list(cases)} | dict(sorted(slices.items()))


def slices_of(cases: Sequence[CaseInfo]) -> dict[str, list[CaseInfo]]:
    return in_slices(cases, lambda case: case.tags)


def _letters(tag: str) -> str:
    return re.sub(r"[-_\s]", "", tag.casefold())


def read_policy(
    settings: Settings,
    metrics: Mapping[str, Metric],
    golden: Sequence[CaseInfo],
    selected: Sequence[CaseInfo],
    today: date,
    inactive_ids: Collection[str] = (),
    *,
    whole: bool = True,
) -> Policy:
    """`golden` has every approved case, and `selected` those of this run.

    If `golden` is not `whole`, a rule or waiver on something unknown may be about the rest.
    """
    reader = _Reader(settings, metrics, golden, selected, whole)
    policy = reader.read()
    reader.read_waivers(policy, today, inactive_ids)
    if reader.problems:
        raise ConfigError(*reader.problems)
    return policy


class _Reader:
    def __init__(
        self,
        settings: Settings,
        metrics: Mapping[str, Metric],
        golden: Sequence[CaseInfo],
        selected: Sequence[CaseInfo],
        whole: bool,
    ) -> None:
        self._settings, self._metrics, self._keys = settings, metrics, rule_keys(metrics)
        self._golden, self._selected = slices_of(golden), slices_of(selected)
        self._whole, self._policy = whole, Policy()
        self.problems: list[str] = []

    def _problem(self, path: KeyPath, message: str) -> None:
        self.problems.append(f"{self._settings.source.place(path)}: {message}")

    def read(self) -> Policy:
        table = dict(self._settings.tables.gate)
        slices = table.pop("slices", {})
        if untested := self._settings.tables.report.untested:
            self._policy.not_checked.append(f"known to be untested: {', '.join(untested)}")
        self._read_weights(table.pop("weights", {}))
        self._read_spot_check(table.pop("spot_check", False))
        self._read_behaviour(table.pop("behaviour", True))
        self._policy.set_keys = list(table)
        self._add(table, ("gate",), [ALL])
        if not isinstance(slices, dict):
            self._problem(("gate", "slices"), "write each slice as a [gate.slices.TAG] table")
            return self._policy
        tags = [name for name in self._golden if name != ALL]
        for name, rules in slices.items():
            path = ("gate", "slices", name)
            if not isinstance(rules, dict):
                self._problem(path, f"write it as a table: [gate.slices.{name}]")
            elif name == ALL:
                self._problem(path, "rules over all cases go directly under [gate]")
            elif name == EVERY_TAG:
                self._add(rules, path, [tag for tag in tags if tag not in slices])
            elif name in tags or not self._whole:
                self._add(rules, path, [name])
                self._refuse_other_spellings(name, slices, path)
            elif any(rule is not False for rule in rules.values()):
                self._problem(
                    path, f"no approved case has the tag '{name}'; {suggestion(name, tags)}"
                )
        return self._policy

    def _refuse_other_spellings(self, name: str, ruled: Collection[str], path: KeyPath) -> None:
        """A case tagged `Security` would slip past the rules of `security`."""
        for tag, cases in self._golden.items():
            if tag not in ruled and tag != ALL and _letters(tag) == _letters(name):
                self._problem(
                    path,
                    f"case '{cases[0].id}' has the tag '{tag}', which these rules would miss; "
                    f"spell it '{name}', or give it a table of its own",
                )

    def _read_spot_check(self, count: object) -> None:
        """A variable from the environment arrives as text, and `false` removes a rule."""
        if str(count).isdecimal():
            self._policy.spot_check = int(str(count))
        elif count is not False:
            fix = "write how many answers a person must look at, such as 5"
            self._problem(("gate", "spot_check"), f"{count} is not a count; {fix}")

    def _read_behaviour(self, value: object) -> None:
        self._policy.behaviour = str(value).lower() != "false"
        if str(value).lower() not in ("true", "false"):
            self._problem(("gate", "behaviour"), f"{value} is not a switch; write true or false")

    def _read_weights(self, table: object) -> None:
        data = {"weights": table}
        try:
            self._policy.weights = _Weights.model_validate(data).weights
        except ValidationError as error:
            self.problems += self._settings.source.problems(error, data, "gate")
        usable = [
            name
            for name, metric in self._metrics.items()
            if metric.bounded
            and metric.method not in ("run_share", "lowest")
            and metric != COMPOSITE
        ]
        for name in self._policy.weights:
            path = ("gate", "weights", name)
            if name not in usable:
                self._problem(path, f"not a mean on a fixed scale; {suggestion(name, usable)}")
            elif self._whole and not any(produces(case, name) for case in self._golden[ALL]):
                self._problem(path, "no case has a check that produces it; add one or remove it")

    def _add(self, table: dict[str, Any], path: KeyPath, slices: list[str]) -> None:
        for key, value in table.items():
            if key not in self._keys:
                known = [
                    *self._keys,
                    *(("slices", "weights", "spot_check", "behaviour") if len(path) == 1 else ()),
                ]
                fix = did_you_mean(key, known) or "write min_METRIC or max_METRIC[_regression]"
                self._problem((*path, key), f"unknown rule '{key}'; {fix}")
            elif value is not False and (written := self._written(key, value, (*path, key))):
                self._policy.rules += self._rules(key, written, (*path, key), slices)

    def _written(self, key: str, value: object, path: KeyPath) -> WrittenRule | None:
        metric, kind = self._keys[key]
        data = value if isinstance(value, dict) else {"value": value}
        try:
            written = WrittenRule.model_validate(data)
        except ValidationError as error:
            self.problems += self._settings.source.problems(error, data, *map(str, path))
            return None
        low, high = metric.limits(of_regression=kind == "regression")
        is_relative = kind == "regression" and metric.relative
        if not low <= written.value <= high:
            span = f"from {low:g} to {high:g}" if metric.bounded else f"of {low:g} or more"
            hint = (
                f" ({written.value:g}% is {written.value / 100:g})"
                if high == 1 < written.value <= 100
                else ""
            )
            self._problem(path, f"{written.value:g} is out of range; give a number {span}{hint}")
        elif is_relative and data is not value and written.value >= _PROBABLY_A_PERCENTAGE:
            self._problem(
                path,
                f"{written.value:g} allows a rise of {written.value:,.0%}; for {written.value:g}% "
                f"write {written.value / 100:g}, or {{ value = {written.value:g} }} if it is meant",
            )
        elif written.slack is not None and not is_relative:
            self._problem(
                path, "slack applies only to latency, cost and token regressions; remove it"
            )
        else:
            return written
        return None

    def _rules(
        self, key: str, written: WrittenRule, path: KeyPath, slices: list[str]
    ) -> Iterator[Rule]:
        metric, kind = self._keys[key]
        slack = LATENCY_SLACK_MS if metric.source == "latency" else 0.0
        slack = slack if written.slack is None else written.slack
        if not slices:
            self._policy.not_checked.append(
                f'{key} on "*": there is no tag without a table of its own'
            )
        elif self._whole and not any(self._measurable(metric, self._golden[n]) for n in slices):
            self._problem(path, self._why_unmeasurable(metric))
            return
        for name in slices:
            cases = self._selected.get(name, [])
            if not self._measurable(metric, cases):
                why = (
                    f"no case of this run has {metric.name}" if cases else "this run leaves it out"
                )
                self._policy.not_checked.append(f"{key} on {name}: {why}")
            elif (
                kind == "regression"
                and metric.relative
                and (pairs := self._measured_pairs(cases)) < FEWEST_PAIRS
            ):
                self._problem(
                    path,
                    f"needs {FEWEST_PAIRS} pairs of trials, but '{name}' has {pairs}; "
                    "add cases, raise repetitions or remove the rule",
                )
            else:
                yield Rule(key, metric.name, kind, written.value, name, written.severity, slack)

    def _measured_pairs(self, cases: Sequence[CaseInfo]) -> int:
        run, releases = self._settings.run, self._settings.tables.releases
        named = (releases.get(name or "", {}) for name in (run.baseline, run.candidate))
        if any(table.get("deterministic") is True for table in named):
            return len(cases)
        return sum(run.repetitions_for(case.risk) for case in cases)

    def _measurable(self, metric: Metric, cases: Sequence[CaseInfo]) -> bool:
        if metric.name == "consistency":
            cases = [case for case in cases if self._settings.run.repetitions_for(case.risk) > 1]
        names = self._policy.weights if metric == COMPOSITE else [metric.name]
        return any(produces(case, name) for name in names for case in cases)

    def _why_unmeasurable(self, metric: Metric) -> str:
        if metric == COMPOSITE:
            return "composite needs a [gate.weights] table; add one"
        if metric.name == "consistency":
            return "consistency needs 2 or more repetitions; raise them or remove the rule"
        return f"no case here has a check that produces {metric.name}; add one or remove the rule"

    def read_waivers(self, policy: Policy, today: date, inactive_ids: Collection[str]) -> None:
        waivers = self._settings.tables.waivers
        cases = {case.id: case for case in self._golden[ALL]} if waivers else {}
        for index, waiver in enumerate(waivers):
            case = cases.get(waiver.case)
            if case is None and self._whole and waiver.case not in inactive_ids:
                message = f"there is no case '{waiver.case}'; {suggestion(waiver.case, cases)}"
                self._problem(("waivers", index, "case"), message)
            elif case and waiver.check is not None and waiver.check not in case.checks:
                fix = suggestion(waiver.check, case.checks)
                message = f"the case has no check '{waiver.check}'; {fix}"
                self._problem(("waivers", index, "check"), message)
            else:
                (policy.waivers if today <= waiver.until else policy.expired_waivers).append(waiver)
