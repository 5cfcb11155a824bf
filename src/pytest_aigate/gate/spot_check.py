"""`[gate] spot_check`: a sample of the candidate's answers that a person must look at."""

from collections.abc import Iterator, Mapping, Sequence

from pytest_aigate.gate.case_evidence import CaseEvidence
from pytest_aigate.records.journal_entries import Decision, RunStart
from pytest_aigate.records.report import RuleResult
from pytest_aigate.util.text import counted, digest

SPOT_CHECK = "spot_check"


def sample(start: RunStart, cases: Sequence[CaseEvidence]) -> dict[str, str]:
    """The sampled cases, each with the subject of a decision on it.

    The run's id draws them, so that every reading of one run gives the same sample and nobody
    can know it beforehand. Hidden datasets come last, since their text is not to be read.
    """
    if not start.policy.spot_check:
        return {}
    drawn = sorted(
        (each.info.hidden, digest([start.run_id, SPOT_CHECK, each.info.id]), each.info.id)
        for each in cases
        if not each.missing and any(each.reported.candidate.values.get("turns", ()))
    )
    return {case: subject for _, subject, case in drawn[: start.policy.spot_check]}


def spot_check(
    sampled: Mapping[str, str], decisions: Mapping[str, Decision]
) -> Iterator[RuleResult]:
    """`decisions` are the run's own, by subject."""
    if not sampled:
        return
    outcomes = {case: decisions[key].outcome for case, key in sampled.items() if key in decisions}
    rejected = sorted(case for case, outcome in outcomes.items() if outcome == "reject")
    waiting = sorted(sampled.keys() - outcomes.keys())
    answers = counted(len(sampled), "sampled answer")
    result = RuleResult(
        rule=SPOT_CHECK,
        verdict="PASS",
        actual=len(outcomes),
        threshold=len(sampled),
        message=f"a person accepted {answers}",
    )
    if rejected:
        result.verdict, result.cases = "FAIL", rejected
        result.message = f"a person rejected {len(rejected):,} of {answers}"
    elif waiting:
        result.verdict, result.cases = "NEEDS_REVIEW", waiting
        result.message = f"nobody has looked at {len(waiting):,} of {answers}"
    yield result
