"""`aigate accept`: records that cases were made worse on purpose, or that a finding may stand."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from pytest_aigate.records.acceptance import Acceptance
from pytest_aigate.records.changes import EDITED_CASE
from pytest_aigate.records.report import CaseReport, Report
from pytest_aigate.run.loading import Project
from pytest_aigate.store.decisions_file import add_acceptances
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.text import encodable, suggestion

_Covered = dict[str, Any]
"""The fields of an acceptance that say what it is for."""


def accept(
    project: Project,
    report: Report,
    names: Sequence[str],
    rules: Sequence[str],
    *,
    by: str,
    reason: str,
) -> list[Acceptance]:
    """Accepts all of these cases and rules, or raises ConfigError and accepts none."""
    found: list[_Covered] = []
    problems: list[str] = []
    cases = {case.id: case for case in report.cases}
    of_cases = [_of_case(name, cases, report, project) for name in dict.fromkeys(names)]
    for covered in (*of_cases, *(_of_rule(rule, report) for rule in dict.fromkeys(rules))):
        try:
            found += covered  # a generator, which raises only now
        except ConfigError as error:
            problems += error.problems
    if problems:
        raise ConfigError(*problems)
    signed = {
        "by": encodable(by),
        "reason": encodable(reason),
        "at": datetime.now(UTC).replace(microsecond=0),
        "run_id": report.run_id,
    }
    acceptances = [project.privacy.masked(Acceptance(**fields, **signed)) for fields in found]
    add_acceptances(project.settings.source.path, acceptances)
    return acceptances


def _of_case(
    name: str, cases: dict[str, CaseReport], report: Report, project: Project
) -> Iterator[_Covered]:
    """A case that was edited can have broken in its old form, in today's, or in both."""
    old_form = next((form for form in report.broken_old_forms if form.id == name), None)
    if old_form:
        yield {"case": name, "hash": old_form.hash, "covers": list(old_form.broken_assertions)}
    if name not in cases and not old_form:
        raise ConfigError(f"run {report.run_id} has no case '{name}'; {suggestion(name, cases)}")
    if name not in cases:
        return
    case = cases[name]
    if why := report.why_not_acceptable(case) or _why_outdated(case, project):
        if old_form:
            return
        raise ConfigError(f"'{name}' cannot be accepted: {why}")
    by_assertions = EDITED_CASE, "max_pass_rate_regression", "max_error_rate_regression"
    breached = [r for r in report.violations if name in r.cases and r.rule not in by_assertions]
    rules = sorted({result.rule for result in breached})
    covers = [*(case.broken_assertions or case.lost_assertions), *rules]
    excess = max((result.excess for result in breached), default=0.0)
    # The reports of earlier versions do not name assertions.
    yield {"case": name, "hash": case.hash, "covers": covers or None, "excess": excess}


def _why_outdated(case: CaseReport, project: Project) -> str | None:
    today = project.infos.get(case.id)
    if today is None or today.hash != case.hash:
        return "it has been edited or removed since that run; run the gate again"
    return None


def _of_rule(name: str, report: Report) -> Iterator[_Covered]:
    blocking = [result for result in report.violations if result.blocks]
    named = [result for result in blocking if name in (result.label, result.rule)]
    if not named:
        labels = [result.label for result in blocking]
        fix = suggestion(name, labels) if labels else "nothing blocked that run"
        raise ConfigError(f"'{name}' did not block run {report.run_id}; {fix}")
    reviews = [result for result in named if result.verdict == "NEEDS_REVIEW"]
    if not reviews:
        raise ConfigError(
            f"'{name}' is {named[0].verdict}, and --rule settles only a NEEDS_REVIEW; mend it, "
            "accept its cases, or loosen the rule and accept the review that follows"
        )
    for result in reviews:
        yield {"rule": result.label, "covers": result.covers, "excess": result.excess}
