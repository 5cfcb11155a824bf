"""What an acceptance covers: that which had broken or been breached in its run, and no more."""

from collections.abc import Iterable, Iterator, Mapping

from pytest_aigate.gate.case_evidence import CaseEvidence
from pytest_aigate.gate.ledger import Ledger
from pytest_aigate.gate.rules import Rulebook
from pytest_aigate.records.acceptance import OUTLAST_A_MERGE, Acceptance
from pytest_aigate.records.case_info import ALL
from pytest_aigate.records.changes import BASE, EDITED_CASE
from pytest_aigate.records.report import RuleResult
from pytest_aigate.records.tracks import NO_ERROR, WHOLE_CASE

_ABOUT_SINGLE_CASES = ("high_risk", "hard_check", "hard_failure", "unexcused", "shared_data")


def what_broke(case: CaseEvidence) -> list[str]:
    """The names of its broken assertions, and of whatever else keeps it from passing."""
    if case.ruled is None:
        return []
    view, hard = case.ruled, [f"hard check {key}" for key in case.hard]
    if case.missing:
        return [*hard, "run, which could not be finished"]
    names = list(view.pair_counts.broken_tracks) if view.pair_counts else []
    if view.baseline is None and view.info.checks and view.candidate.passed < view.candidate.runs:
        names = list(case.failed_checks) or [WHOLE_CASE]
    names = [name for name in names if name != WHOLE_CASE] or names
    if case.failed_controls and not view.candidate.passed:
        names.append("comparison, since the baseline passed no other case")
    return [*names, *hard, *([NO_ERROR] if view.errors and view.errors.has_broken else [])]


def with_covers(results: Iterable[RuleResult], book: Rulebook) -> list[RuleResult]:
    """Say in each violation what an acceptance of it would cover."""
    troubled = {case.info.id: case for case in book.slices[ALL] if case.has_trouble}
    results = list(results)
    for result in results:
        if result.rule in _ABOUT_SINGLE_CASES:
            result.covers = list(result.cases)
        for case in filter(None, map(troubled.get, result.cases)):
            if case.ruled and case.ruled.baseline:
                result.covers += [f"{case.info.id}: {name}" for name in what_broke(case)]
    return results


def accepted(results: Iterable[RuleResult], book: Rulebook) -> Iterator[RuleResult]:
    """A NEEDS_REVIEW becomes a warning if it is accepted, or if each of its cases is for it."""
    ledger, cases = book.ledger, {case.info.id: case for case in book.slices[ALL]}
    for result in results:
        if result.verdict == "NEEDS_REVIEW" and (
            acceptance := _of_the_rule(result, ledger) or _of_every_case(result, cases)
        ):
            message = f"{result.message}; accepted until {acceptance.until}"
            update = {"verdict": "WARNING", "message": message, "acceptance": acceptance}
            result = result.model_copy(update=update)
        yield result


def _of_the_rule(result: RuleResult, ledger: Ledger) -> Acceptance | None:
    for acceptance in ledger.start.acceptances:
        is_the_same = acceptance.rule == result.label and set(result.covers).issubset(
            acceptance.covers or ()
        )
        is_covered = is_the_same and acceptance.allows(result.excess)
        if is_covered and not _is_spent(acceptance, result, ledger):
            return acceptance
    return None


def _is_spent(acceptance: Acceptance, result: RuleResult, ledger: Ledger) -> bool:
    """Once it is merged, the same finding is about a later change, which nobody has accepted."""
    base = ledger.start.base
    if result.rule in (BASE, EDITED_CASE) or BASE in result.covers:
        return base is not None and acceptance.key in base.acceptances
    compares = result.rule.endswith("_regression") or "_win_rate" in result.rule
    is_a_limit = result.rule.startswith(("min_", "max_")) and not compares
    lasts = is_a_limit or result.rule in OUTLAST_A_MERGE
    return not lasts and ledger.baseline_contains(acceptance)


def _of_every_case(result: RuleResult, cases: Mapping[str, CaseEvidence]) -> Acceptance | None:
    """Rules on the pass rate and on errors are not among these: they go by assertions."""
    found = [cases[name].acceptance if name in cases else None for name in result.cases]
    is_covered = all(each and result.rule in (each.covers or ()) for each in found)
    return found[0] if found and is_covered else None
