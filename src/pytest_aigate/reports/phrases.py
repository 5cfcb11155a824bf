"""Sentences and tables that every rendering of a report shares."""

from __future__ import annotations

from collections.abc import Iterator
from typing import get_args

from pytest_aigate.evaluators.result import Component
from pytest_aigate.gate.figures import figure, money, percent, points
from pytest_aigate.gate.report import CaseReport, Report, RuleResult, SliceReport
from pytest_aigate.golden.case import ALL
from pytest_aigate.metrics import CORE_METRICS, Metric
from pytest_aigate.privacy import HIDDEN
from pytest_aigate.text import counted, listed

HOW_TO_SEE_TEXT = 'Text is hidden; run the case locally, or set text = "show" under [report].'
_ROUTINE_METRICS = {"pass_rate", "failures", "consistency", "pass_at_k", "pass_all_k"}


def title(report: Report) -> str:
    if report.verdict:
        return f"{report.verdict} ({report.reason})" if report.reason else report.verdict
    if report.shard:
        return f"no verdict: shard {report.shard[0]} of {report.shard[1]}"
    return "no verdict: only part of the golden set ran"


def comparison(report: Report) -> str:
    names = " → ".join(release.name for release in report.releases.values())
    alone = " (no baseline)" if len(report.releases) == 1 else ""
    profile = f", profile {report.setup.profile}" if report.setup.profile else ""
    cases = counted(len(report.cases), "case")
    return f"{names}{alone}, {cases}{profile}" if names else f"{cases}{profile}"


def what_changed(report: Report) -> str | None:
    """None when neither release has a manifest to compare."""
    changes = [
        f"{key} {old or 'none'} → {new or 'none'}" for key, (old, new) in report.differences.items()
    ]
    if changes:
        return listed(changes, 8)
    keys = {key for each in report.releases.values() for key in (*each.declared, *each.echoed)}
    if len(report.releases) > 1 and keys - {"content_hash"}:
        return "nothing; the two manifests are the same"
    return None


def rule_name(rule: RuleResult) -> str:
    name = rule.rule if rule.slice == ALL else f"{rule.rule} on {rule.slice}"
    return f"{name} (default)" if rule.default else name


def rule_detail(rule: RuleResult) -> str:
    return rule.message if rule.detail in ("", HIDDEN) else f"{rule.message}: {rule.detail}"


def ordered_slices(report: Report) -> list[tuple[str, SliceReport]]:
    """All cases first, then breached slices, then the rest from worst to best."""
    breached = {each.slice for each in report.violations}

    def rank(entry: tuple[str, SliceReport]) -> tuple[bool, bool, float]:
        name, each = entry
        trouble = each.change.drop if each.change else 1 - each.candidate.get("pass_rate", 1)
        return name != ALL, name not in breached, -round(trouble, 9)

    return sorted(report.slices.items(), key=rank)


def slice_table(report: Report) -> list[list[str]]:
    """A header, then a row for each slice."""
    paired = "baseline" in report.releases
    middle = ["baseline", "candidate", "change", "95% interval"] if paired else ["pass rate"]
    table = [["slice", "cases", *middle, ""]]
    verdicts = {each.slice: each.verdict for each in reversed(report.violations) if each.cases}
    for name, each in ordered_slices(report):
        sides = [each.baseline or {}, each.candidate] if paired else [each.candidate]
        cells = [percent(side["pass_rate"]) if "pass_rate" in side else "-" for side in sides]
        if change := each.change:
            low, high = (points(-edge, signed=True) for edge in reversed(change.interval))
            cells += [points(-change.drop, signed=True), f"{low} to {high}"]
        elif paired:
            cells += ["-", "-"]
        cases = f"{each.cases:,}" + (f" ({each.missing:,} missing)" if each.missing else "")
        table.append([name, cases, *cells, verdicts.get(name, "")])
    return table


def known_metrics(report: Report) -> dict[str, Metric]:
    return CORE_METRICS | {metric.name: metric for metric in report.metrics}


def metric_table(report: Report, *, routine: bool = True) -> list[list[str]]:
    """A header, then each metric over all cases."""
    metrics, overall = known_metrics(report), report.slices[ALL]
    sides = [side for side in (overall.baseline, overall.candidate) if side is not None]
    table = [["metric", *(["baseline", "candidate"][-len(sides) :])]]
    for name, metric in metrics.items():
        if any(name in side for side in sides) and (routine or name not in _ROUTINE_METRICS):
            table.append([name, *(figure(metric, s[name]) if name in s else "-" for s in sides)])
    return table


def regressions(report: Report) -> dict[Component, list[CaseReport]]:
    """The cases that got worse or that block, by component. Those that block come first."""
    blocking = report.blocking_cases
    troubled = [
        case
        for case in report.cases
        if case.component and case.change != "missing" and _is_trouble(case, blocking)
    ]
    troubled.sort(
        key=lambda case: (case.id not in blocking, not case.hard_failures, case.change != "broken")
    )
    groups = {
        name: [case for case in troubled if case.component == name] for name in get_args(Component)
    }
    return {name: cases for name, cases in groups.items() if cases}


def _is_trouble(case: CaseReport, blocking: set[str]) -> bool:
    return case.change in ("broken", "worse") or bool(case.hard_failures) or case.id in blocking


def case_state(case: CaseReport) -> str:
    counts = " → ".join(f"{s.passed}/{s.runs}" for s in (case.baseline, case.candidate) if s)
    change = (
        "suspect" if case.suspect else "failing" if case.change in (None, "same") else case.change
    )
    marks = [
        change,
        *(["hard"] if case.hard_failures else []),
        *(["waived"] if case.waived else []),
    ]
    return f"{', '.join(marks)} {counts}"


def case_evidence(case: CaseReport) -> list[str]:
    """What was wrong and the first difference; only the checks' names when text is hidden."""
    diagnosis = case.diagnosis
    if diagnosis is None or diagnosis.problem == HIDDEN:
        return [f"failed: {', '.join(case.failed_checks)}"] if case.failed_checks else []
    return [text for text in (diagnosis.problem, diagnosis.difference) if text]


def missing_causes(report: Report) -> dict[str, list[str]]:
    causes: dict[str, list[str]] = {}
    for case in report.cases:
        if case.change == "missing":
            cause = case.diagnosis.problem if case.diagnosis else "did not run"
            if cause == HIDDEN:
                cause = (
                    "an evaluator error" if case.component == "judge" else "no reply could be had"
                )
            causes.setdefault(cause, []).append(case.id)
    return dict(sorted(causes.items(), key=lambda entry: -len(entry[1])))


def not_checked(report: Report) -> list[str]:
    lines = list(report.not_checked)
    if report.skipped:
        lines.append(
            ", ".join(counted(n, f"{status} case") for status, n in report.skipped.items())
        )
    for side, release in report.releases.items():
        if release.unverified:
            lines.append(f"the {side}'s {listed(release.unverified)}: declared, but never echoed")
    return lines


def remarks(report: Report) -> Iterator[str]:
    for rule in report.rules:
        if rule.within_noise:
            where = "below the floor" if rule.rule.startswith("min_") else "past the limit"
            yield f"{rule_name(rule)} is {where}, within noise: {rule.message}."
    for waiver in report.waivers:
        check = f" ({waiver.check})" if waiver.check else ""
        yield f"Waived until {waiver.until}: {waiver.case}{check}: {waiver.reason}"
    yield from report.notes


def sensitivity(report: Report) -> str | None:
    change = report.slices[ALL].change
    if report.verdict is None or change is None or change.detectable_breaks is None:
        return None
    breaks = counted(change.detectable_breaks, "broken case")
    if change.detectable_drop is None:
        return f"outright breaks only, from {breaks}"
    return f"{breaks}, or a thinly spread drop of {points(change.detectable_drop)} points"


def spending(report: Report) -> str:
    spent, parts = report.spending, []
    for role in ("baseline", "candidate", "judge"):
        if calls := spent.calls.get(role):
            cost = spent.cost.get(role)
            partly = "over " if spent.unpriced.get(role) else ""
            parts.append(
                f"{calls:,} {role}" + ("" if cost is None else f" (cost {partly}{money(cost)})")
            )
    hits, misses = (spent.counts.get(f"cache_{each}", 0) for each in ("hits", "misses"))
    cache = f"; judge cache: {hits:,} hits, {misses:,} misses" if hits or misses else ""
    return (", ".join(parts) or "none") + cache
