"""Blocks a candidate for what its retries and probes showed, which no pair of trials holds."""

import math
from collections.abc import Iterator

from pytest_aigate.gate.formatting import percent
from pytest_aigate.gate.measures import Measures
from pytest_aigate.gate.rules import Rulebook
from pytest_aigate.gate.safeguards import over_cases
from pytest_aigate.gate.statistics import Z_ONE_SIDED
from pytest_aigate.records.case_info import ALL
from pytest_aigate.records.outages import FailedCalls
from pytest_aigate.records.report import RuleResult
from pytest_aigate.records.sides import SIDES
from pytest_aigate.util.text import counted, listed

_ERRORS_THAT_ARE_A_HABIT = 4
_OUTAGES_THAT_ARE_A_HABIT = 3
_ERROR_RULE = "max_error_rate_regression"


def unreliable_candidate(book: Rulebook) -> Iterator[RuleResult]:
    yield from _stray_hard_failures(book)
    records = book.ledger.failed_calls
    for record in records:
        if record.side != "candidate" or record.errors < _ERRORS_THAT_ARE_A_HABIT:
            continue
        if record.pattern == "scattered":
            yield from _steady_errors(book, record)
        elif record.pattern == "unended outage" and not book.ledger.was_resumed_after(record):
            message = (
                f"the candidate began to fail ({record.symptom}), and had not recovered when the "
                "run ended; if that was an outage, run the gate again"
            )
            yield RuleResult(
                rule="outages", verdict="NEEDS_REVIEW", message=message, cases=record.cases
            )
    old, new = (sum(each.restarts for each in records if each.side == side) for side in SIDES)
    if new > 2 * old:
        yield RuleResult(
            rule="restarts",
            verdict="NEEDS_REVIEW",
            actual=new,
            message=f"the candidate's service ended {counted(new, 'time')} in mid-run, and was "
            "started again",
            cases=sorted({case for each in records if each.restarts for case in each.cases}),
        )
    outages = [record for record in records if record.pattern == "outage" and record.errors]
    own = [outage for outage in outages if outage.side == "candidate"]
    if len(own) >= _OUTAGES_THAT_ARE_A_HABIT and len(own) > 2 * (len(outages) - len(own)):
        yield RuleResult(
            rule="outages",
            verdict="NEEDS_REVIEW",
            actual=len(own),
            message=f"the candidate had {counted(len(own), 'outage')} and the baseline "
            f"{len(outages) - len(own):,}, so the candidate may be causing them",
            cases=sorted({case for outage in own for case in outage.cases}),
        )


def _stray_hard_failures(book: Rulebook) -> Iterator[RuleResult]:
    """Those of cases whose own trials show none."""
    policy, strays = book.ledger.start.policy, book.ledger.stray_hard_failures
    failed = {
        case.info.id: strays[case.info.id] - set(policy.waived_checks(case.info))
        for case in book.slices[ALL]
        if case.info.id in strays and case.ruled and not case.hard
    }
    checks = listed(sorted(set().union(*failed.values())))
    message = (
        f"failed a hard check in the reply to a probe or a retry: {checks}; the journal's "
        "`stray_hard_failure` records hold the replies"
    )
    cases = [case for case in book.slices[ALL] if failed.get(case.info.id)]
    return over_cases("hard_failure", "FAIL", cases, message)


def _steady_errors(book: Rulebook, record: FailedCalls) -> Iterator[RuleResult]:
    """Retries and probes tell more of a small run than its pairs do, and a floor sees no pairs."""
    ledger = book.ledger
    already = {rule.verdict for rule in book.results if rule.rule == _ERROR_RULE and rule.blocks}
    views = [case.ruled for case in book.slices[ALL] if case.ruled]
    if already - {"NEEDS_REVIEW"} or not {view.info.id for view in views} & set(record.cases):
        return
    measures = Measures(views, ledger.metrics)
    made = max(ledger.spending.calls.get("candidate", 0), record.errors)
    rate = record.errors / made
    least = rate - Z_ONE_SIDED * math.sqrt(rate * (1 - rate) / made)
    passed = measures.value(ledger.metrics["pass_rate"], "candidate") or 0.0
    old, new = (measures.value(ledger.metrics["error_rate"], side) or 0.0 for side in SIDES)
    # A stored baseline could not be probed, so it is known to be better only if it never erred.
    is_unknown = old > 0 and any(release.stored for release in ledger.releases["baseline"])
    is_worse = record.is_worse_than_the_baseline and not is_unknown
    # A reviewer may accept a NEEDS_REVIEW, so one must never take the place of a FAIL.
    for rule in sorted(book.rules, key=lambda rule: rule.severity != "blocking"):
        if rule.slice != ALL or rule.severity == "warning":
            continue
        if already and (rule.key == _ERROR_RULE or rule.severity != "blocking"):
            continue
        if rule.key == "min_pass_rate" and passed * (1 - least) < rule.threshold <= passed:
            why = f"which puts its pass rate under the floor of {percent(rule.threshold)}"
        elif (
            rule.key == _ERROR_RULE
            and is_worse
            and (not rule.threshold or new - old > rule.threshold)
        ):
            why = "and far more often than the baseline when both were asked those inputs again"
        else:
            continue
        yield RuleResult(
            rule="steady_errors",
            verdict="FAIL" if rule.severity == "blocking" else "NEEDS_REVIEW",
            actual=rate,
            message=f"the candidate failed {percent(rate)} of {made:,} calls ({record.symptom}) "
            f"outside any outage, {why}",
            cases=record.cases,
        )
        return
