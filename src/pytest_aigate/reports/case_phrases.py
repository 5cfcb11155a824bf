"""How every rendering of a report orders, groups and describes its cases."""

from collections import Counter

from pytest_aigate.privacy.filter import HIDDEN
from pytest_aigate.records.check_result import CheckResult, Component
from pytest_aigate.records.report import CaseReport, Report
from pytest_aigate.records.request_change import RequestChange
from pytest_aigate.records.results import FaultKind
from pytest_aigate.util.grouping import grouped

STANDINGS = ("broken", "worse", "missing", "failing", "fixed", "better", "passing")
_URGENCY = {name: rank for rank, name in enumerate(STANDINGS)}
_FAULTS_IN_WORDS: dict[FaultKind | None, str] = {
    "infrastructure": "an outage or another infrastructure fault",
    "evaluator": "an evaluator error",
    "simulator": "the simulated user failed",
    "stopped": "the run stopped",
    None: "the cause is hidden",  # the reports of version 0.1 do not give the kind of fault
}


def broke(case: CaseReport) -> bool:
    return case.change == "broken" or case.partly_broken


def improved_by_their_edit(report: Report) -> set[str]:
    """The cases that do better only because the change also rewrote what they expect."""
    old_forms = {form.id for form in report.broken_old_forms}
    improved = (case for case in report.cases if case.change in ("fixed", "better"))
    return {case.id for case in improved if case.intended or case.id in old_forms}


def _suspected_component(case: CaseReport) -> Component | None:
    """`generation` only means that no other stage is seen to fail. A fault in data, routing or
    sessions looks the same. And a case that is no worse than before shows no fault of the change.
    """
    is_new = case.change in (None, "worse") or broke(case) or case.hard_failures
    return case.component if is_new and case.component != "generation" else None


def regressions(report: Report) -> dict[Component | None, list[CaseReport]]:
    """The cases that broke or that block, by component. Those that block come first."""
    blocking = report.blocking_cases - improved_by_their_edit(report)
    troubled = [
        case
        for case in report.cases
        if case.component and case.change != "missing"
        if broke(case) or case.hard_failures or case.id in blocking
    ]
    return grouped((_suspected_component(case), case) for case in by_urgency(troubled, blocking))


def by_cause(report: Report) -> list[list[tuple[CaseReport, RequestChange]]]:
    """The cases whose requests to a model changed, by cause, with the commonest first.

    A change that no other case shares, as when each has its own documents, is told by its part.
    """
    today = [case for cases in regressions(report).values() for case in cases]
    ids = {case.id for case in today}
    cases = [*today, *(form for form in report.broken_old_forms if form.id not in ids)]
    changes = [(c, change) for c in cases if c.diagnosis and (change := c.diagnosis.request_change)]
    times = Counter(change.key for _, change in changes)
    groups: dict[object, list[tuple[CaseReport, RequestChange]]] = {}
    for case, change in changes:
        is_shared = times[change.key] > 1 and change.part in ("instructions", "messages")
        cause = change.part, change.place or (is_shared and change.key)
        groups.setdefault(cause, []).append((case, change))
    return sorted(groups.values(), key=len, reverse=True)


def by_urgency(cases: list[CaseReport], blocking: set[str]) -> list[CaseReport]:
    return sorted(
        cases,
        key=lambda case: (
            case.id not in blocking,
            not case.hard_failures,
            _URGENCY[standing(case)],
            not case.partly_broken,
        ),
    )


def fails(case: CaseReport) -> bool:
    """Whether the candidate failed any trial, also those that its counts leave out."""
    has_failed = case.failed_checks or case.component == "operations"
    counts = case.candidate
    return case.change != "missing" and bool(counts.passed < counts.runs or has_failed)


def standing(case: CaseReport) -> str:
    """The case's change, or where nothing changed, whether the candidate passes it."""
    if case.change in (None, "same"):
        return "failing" if fails(case) else "passing"
    return str(case.change)


def trials_passed(case: CaseReport) -> str:
    sides = filter(None, (case.baseline, case.candidate))
    return " → ".join(f"{side.passed}/{side.runs}" if side.runs else "not run" for side in sides)


def case_notes(case: CaseReport) -> list[str]:
    """A word or two for each thing to know about the case, shown beside its id in every report."""
    notes = {"waived": case.waived, "accepted": case.accepted}
    return [note for note, applies in notes.items() if applies]


def case_state(case: CaseReport) -> str:
    state = "suspect" if case.suspect else "partly broken" if case.partly_broken else standing(case)
    hard, passed = ["hard failure"] if case.hard_failures else [], trials_passed(case)
    if case.intended and case.change in ("fixed", "better"):  # the baseline was not meant to pass
        state, passed = "intended change", f"{case.candidate.passed}/{case.candidate.runs}"
    return f"{', '.join([state, *hard, *case_notes(case)])}; trials passed: {passed}"


def case_evidence(case: CaseReport) -> list[str]:
    """What was wrong and the first difference; only the checks' names when text is hidden."""
    diagnosis = case.diagnosis
    if diagnosis is None or diagnosis.problem == HIDDEN:
        return [f"failed: {', '.join(case.failed_checks)}"] if case.failed_checks else []
    # Two answers nearly always differ in wording; only an earlier stage's change explains anything.
    difference = "" if diagnosis.component == "generation" else diagnosis.difference
    return [text for text in (diagnosis.problem, difference) if text]


def missing_causes(report: Report) -> dict[str, list[str]]:
    causes: dict[str, list[str]] = {}
    for case in report.cases:
        if case.change == "missing":
            cause = case.diagnosis.problem if case.diagnosis else "did not run"
            if cause == HIDDEN:
                cause = _FAULTS_IN_WORDS[case.missing_because]
            causes.setdefault(cause, []).append(case.id)
    return dict(sorted(causes.items(), key=lambda entry: -len(entry[1])))


def check_label(check: CheckResult) -> str:
    return check.check if check.turn is None else f"{check.check}, turn {check.turn + 1}"
