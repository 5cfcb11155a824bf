"""What blocks a release whatever the policy's rules say."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from pytest_aigate.gate.case_evidence import CaseEvidence
from pytest_aigate.gate.families import count_families
from pytest_aigate.gate.formatting import percent
from pytest_aigate.gate.measurements import CaseMeasurements, SideMeasurements
from pytest_aigate.gate.measures import Measures
from pytest_aigate.gate.pass_rate import sure_break
from pytest_aigate.gate.rules import Rulebook
from pytest_aigate.gate.statistics import TOLERANCE, sign_test
from pytest_aigate.records.case_info import ALL
from pytest_aigate.records.conversation import USER_TURNS, Conversation
from pytest_aigate.records.journal_entries import Verdict
from pytest_aigate.records.report import RuleResult
from pytest_aigate.util.text import counted, listed

NO_RESULT, COLLAPSE = "missing_case", "collapse"
HIGH_RISK_ALPHA = 0.001
UNCHECKED_ALPHA = 0.005
LIVE_FAILURES_TO_REVIEW = 8
SUSPICIOUS_BASELINE = 0.25
_MANY_IDLE_CASES = 5
_NEARLY_ALL = 0.9
_SHARE_IN_A_COLLAPSE, _FEWEST_IN_A_COLLAPSE = 0.1, 3
_MANY_SILENT_USERS = 3


def over_cases(
    rule: str,
    verdict: Verdict,
    cases: Sequence[CaseEvidence],
    message: str,
    reason: str | None = None,
) -> Iterator[RuleResult]:
    """A finding, if there are any cases. `message` follows their number."""
    if cases:
        yield RuleResult(
            rule=rule,
            verdict=verdict,
            actual=len(cases),
            threshold=0,
            message=f"{counted(len(cases), 'case')} {message}",
            cases=[each.info.id for each in cases],
            reason=reason,
        )


def safeguards(book: Rulebook) -> list[RuleResult]:
    cases = [each for each in book.slices[ALL] if each.ruled]
    found = list(_breaches(book, cases))
    # A NEEDS_REVIEW is not enough: a reviewer may accept that, and must see this too.
    if any(result.verdict in ("FAIL", "ERROR") for result in (*found, *book.results)):
        return found
    return [*found, *_passed_nothing(book, cases)]


def _passed_nothing(book: Rulebook, cases: Sequence[CaseEvidence]) -> Iterator[RuleResult]:
    """Catch a candidate that passed nothing. With very few pairs, a test would call that noise."""
    scored = [each for each in cases if each.ruled and each.ruled.pair_counts]
    excused = any(each.within_noise for each in book.results)
    if excused and not any(each.ruled and each.ruled.candidate.passed for each in scored):
        message = "ran, and the candidate passed no run"
        yield from over_cases("nothing_passed", "NEEDS_REVIEW", scored, message)


def _breaches(book: Rulebook, cases: Sequence[CaseEvidence]) -> Iterator[RuleResult]:
    hard = [each for each in cases if each.hard]
    checks = listed(sorted({key for each in hard for key in each.hard}))
    yield from over_cases("hard_failure", "FAIL", hard, f"failed a hard check: {checks}")
    yield from _high_risk(
        [each for each in cases if each.info.risk == "high"], book.no_case_is_flaky
    )
    unverified = [each for each in cases if each.hard_check_unverified and not each.hard]
    message = "left a hard check undecided, or without anything to check in the candidate's reply"
    yield from over_cases("hard_check", "NEEDS_REVIEW", unverified, message)
    vital = [
        each
        for each in cases
        if (each.missing or each.unanswered)
        and (_is_guarded(each, book) or (each.missing and each.info.risk == "high"))
    ]
    message = "with a hard check or high risk could not be finished"
    yield from over_cases(NO_RESULT, "ERROR", vital, message, "MISSING_CASES")
    yield from _collapse(cases)
    yield from _shared_data([each for each in cases if each.shared_cause])
    yield from _unchecked(cases)
    yield from list(_silent_users(cases)) or _users_who_left_early(book, cases)
    yield from _unmeasured_run(book, cases)
    for caveat in book.ledger.start.caveats:
        if caveat.needs_review:
            yield RuleResult(rule="evaluator", verdict="NEEDS_REVIEW", message=caveat.message)


def _is_guarded(case: CaseEvidence, book: Rulebook) -> bool:
    """Whether it has a hard check that is not waived."""
    return bool(set(case.info.hard) - book.ledger.start.policy.waived_checks(case.info))


def _high_risk(cases: Sequence[CaseEvidence], no_case_is_flaky: bool) -> Iterator[RuleResult]:
    """A high-risk case's break is never offset by fixed cases, nor absorbed by a margin."""
    broken, suspect, failing = [], [], []
    for each in cases:
        view = each.doubts[1] if each.doubts else each.ruled
        if view and view.pair_counts:
            if (
                sure_break(view.pair_counts, no_case_is_flaky) > 0
                or view.pair_counts.partly_broken
                or view.fresh_p <= HIGH_RISK_ALPHA
            ):
                broken.append(each)
            elif view.pair_counts.suspect > 0:
                suspect.append(each)
            elif view.live_failures >= LIVE_FAILURES_TO_REVIEW:
                failing.append(each)
    yield from over_cases("high_risk", "FAIL", broken, "of high risk got worse")
    message = "of high risk lost every pair that could be run"
    yield from over_cases("high_risk", "NEEDS_REVIEW", suspect, message)
    message = (
        f"of high risk failed {LIVE_FAILURES_TO_REVIEW} or more fresh runs, where the stored "
        "baseline passed all that it has; a live baseline would show whether that is new"
    )
    yield from over_cases("high_risk", "NEEDS_REVIEW", failing, message)
    undecided = [each for each in cases if each.doubts]
    yield from over_cases("high_risk", "NEEDS_REVIEW", undecided, "of high risk went undecided")


def _collapse(cases: Sequence[CaseEvidence]) -> Iterator[RuleResult]:
    """When a model or a service behind both releases gets worse, comparing them shows nothing."""

    def fails_on_both_sides(view: CaseMeasurements) -> bool:
        sides = (view.baseline, view.candidate)
        return all(side and 2 * side.passed <= side.runs for side in sides)

    steady = [
        (case, case.ruled)
        for case in cases
        if case.ruled and case.ruled.pair_counts and case.ruled.pair_counts.disagreements.steady
    ]
    fallen = [case for case, view in steady if fails_on_both_sides(view) and not case.acceptance]
    is_many = count_families(case.info for case in fallen) >= _FEWEST_IN_A_COLLAPSE
    if is_many and len(fallen) >= _SHARE_IN_A_COLLAPSE * len(steady) - TOLERANCE:
        message = (
            "that always passed before now fail on both releases, so something that both use has "
            "changed, such as the model; mend that, or accept these cases"
        )
        yield from over_cases(COLLAPSE, "NEEDS_REVIEW", fallen, message)


def _shared_data(cases: Sequence[CaseEvidence]) -> Iterator[RuleResult]:
    """A change that fills a database which both releases read breaks the baseline too."""
    places = listed(sorted({each.shared_cause for each in cases}), 3)
    message = (
        f"failed on both releases, over text that this change edits at {places}; if the baseline "
        "reads the candidate's database or index, give it one of its own"
    )
    yield from over_cases("shared_data", "NEEDS_REVIEW", cases, message)


def _unchecked(cases: Sequence[CaseEvidence]) -> Iterator[RuleResult]:
    """A candidate must not pass because its answers slip out of the checks' reach."""
    with_fewer_checks = [each for each in cases if each.skipped_checks_delta > 0]
    fewer = count_families(each.info for each in with_fewer_checks)
    more = count_families(each.info for each in cases if each.skipped_checks_delta < 0)
    if sign_test(fewer, more) <= UNCHECKED_ALPHA:
        message = "passed on fewer checks than the baseline did: the others found nothing to check"
        yield from over_cases("idle_check", "NEEDS_REVIEW", with_fewer_checks, message)
    elif keys := _idle_throughout(cases):
        idle = [each for each in cases if set(keys) & set(each.idle)]
        message = f"gave {listed(keys)} nothing to check in any reply of the candidate"
        yield from over_cases("idle_check", "NEEDS_REVIEW", idle, message)

    unscored = [each for each in cases if any(each.unscored)]
    new, old = (sum(each.unscored[side] for each in unscored) for side in (0, 1))
    if sign_test(new, old) <= UNCHECKED_ALPHA:
        message = (
            "had to be run again: evaluators or the simulator failed on "
            f"{counted(new, 'answer')} of the candidate, and on {old:,} of the baseline"
        )
        blamed = [each for each in unscored if each.unscored[0]]
        yield from over_cases("unscored_answers", "NEEDS_REVIEW", blamed, message)


def _idle_throughout(cases: Sequence[CaseEvidence]) -> list[str]:
    """The checks that hardly ever applied to the candidate, in too many cases for an accident."""
    keys = []
    for key in sorted({key for each in cases for key in each.idle}):
        idle = [each for each in cases if key in each.idle]
        newly = count_families(each.info for each in idle if each.skipped_checks_delta > 0)
        many = count_families(each.info for each in idle) >= _MANY_IDLE_CASES or newly > 1
        if many and len(idle) >= _NEARLY_ALL * sum(key in each.info.checks for each in cases):
            keys.append(key)
    return keys


def _silent_users(cases: Sequence[CaseEvidence]) -> Iterator[RuleResult]:
    """Simulated users who leave at once pass or fail both releases alike, and so test neither."""

    def sides(case: CaseEvidence) -> list[SideMeasurements]:
        return [side for side in (case.reported.baseline, case.reported.candidate) if side]

    def most_messages(case: CaseEvidence) -> float:
        counts = (count for side in sides(case) for count in side.values.get(USER_TURNS, ()))
        return max((count for count in counts if count and math.isfinite(count)), default=0)

    simulated = [each for each in cases if USER_TURNS in each.info.metrics and most_messages(each)]
    silent = [each for each in simulated if most_messages(each) == 1]
    never_passed = any(not any(side.passed for side in sides(each)) for each in silent)
    many = count_families(each.info for each in silent) >= _MANY_SILENT_USERS
    if (many or never_passed) and len(silent) >= _NEARLY_ALL * len(simulated):
        message = (
            "had a simulated user who always left after the first reply, so no conversation was "
            "tested; read the transcripts, and try a stronger model under [simulator]"
        )
        yield from over_cases("silent_users", "NEEDS_REVIEW", silent, message)


def _users_who_left_early(book: Rulebook, cases: Sequence[CaseEvidence]) -> Iterator[RuleResult]:
    """A weak model takes "Shall I?" for the thing done, and so fails both releases alike."""

    def has_left_a_question(conversation: Conversation) -> bool:
        said = (each.content for each in reversed(conversation.messages) if each.role != "user")
        return conversation.ending == "goal_met" and next(said, "").rstrip().endswith(("?", "？"))

    def was_cut_short(case: CaseEvidence) -> bool:
        held = book.ledger.conversations.get(case.info.id, ())
        return case.reported.neither_passed and any(map(has_left_a_question, held))

    message = (
        "passed on neither release, with a simulated user who left content while it was still "
        "being asked a question; read the transcripts, and try a stronger model under [simulator]"
    )
    left = [case for case in cases if case.info.checks and was_cut_short(case)]
    yield from over_cases("silent_users", "NEEDS_REVIEW", left, message)


def _nothing_compared(cases: Sequence[CaseEvidence]) -> Iterator[RuleResult]:
    """Only a candidate that passes every case cannot be worse, whatever floor the user has set."""

    def has_passed(case: CaseEvidence) -> bool:
        view = case.doubts[0] if case.doubts else case.ruled
        is_checked = case.info.checks and not case.missing
        return bool(view and is_checked and view.candidate.passed == view.candidate.runs)

    message = "did not pass, and the baseline gave no answer to show whether that is new"
    failing = [case for case in cases if not has_passed(case)]
    yield from over_cases("nothing_compared", "NEEDS_REVIEW", failing, message)


def _unmeasured_run(book: Rulebook, cases: Sequence[CaseEvidence]) -> Iterator[RuleResult]:
    """Two broken releases must not agree their way to PASS, nor may a run that checked nothing."""

    def error(
        rule: str, reason: str, message: str, views: Sequence[CaseMeasurements] = ()
    ) -> RuleResult:
        names = [view.info.id for view in views]
        return RuleResult(rule=rule, verdict="ERROR", reason=reason, message=message, cases=names)

    ledger = book.ledger
    if not book.slices[ALL]:
        yield error("no_cases", "NO_CASES", "there is no approved case to run")
        return
    views = [each.doubts[1] if each.doubts else each.ruled for each in cases if each.ruled]
    finished = [view for view in views if not view.missing]
    scored = [view for view in finished if "pass_rate" in view.candidate.values] or finished
    if cases and not finished:
        yield error(NO_RESULT, "MISSING_CASES", "no case could be finished", views)
    elif ledger.revision_is_broken:
        yield from _nothing_compared(cases)
        return
    elif cases and not any(
        v.candidate.passed or (v.baseline and v.baseline.passed) for v in scored
    ):
        message = "no run of any release passed; check the releases and the cases"
        yield error("nothing_passed", "NOTHING_PASSED", message, scored)
    elif ledger.has_baseline and "min_pass_rate" not in ledger.start.policy.set_keys:
        new_cases = ledger.start.base.new_cases if ledger.start.base else ()
        known = (each for each in cases if each.info.id not in new_cases)
        views = [view for each in known if (view := each.doubts[0] if each.doubts else each.ruled)]
        rate = Measures(views, ledger.metrics).value(ledger.metrics["pass_rate"], "baseline")
        if rate is not None and rate < SUSPICIOUS_BASELINE:
            yield RuleResult(
                rule="min_pass_rate",
                verdict="NEEDS_REVIEW",
                actual=rate,
                threshold=SUSPICIOUS_BASELINE,
                default=True,
                cases=[view.info.id for view in scored if not view.candidate.passed],
                message=f"the baseline passes only {percent(rate)}, so something that both "
                "releases need may be down; if that is normal, set min_pass_rate",
            )
    if not book.judges_quality and not any(_is_guarded(each, book) for each in cases):
        yield error("no_rule", "NO_RULE_CHECKED", "no rule could be checked; add one under [gate]")
