"""One case as the verdict needs it, with waivers, decisions and acceptances applied."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from pytest_aigate.gate import rulings
from pytest_aigate.gate.measurements import CaseMeasurements, CaseReducer
from pytest_aigate.gate.missing import unfinished
from pytest_aigate.records.acceptance import Acceptance
from pytest_aigate.records.behaviour import Conduct
from pytest_aigate.records.case_info import CaseInfo
from pytest_aigate.records.journal_entries import Decision
from pytest_aigate.records.policy import Policy
from pytest_aigate.records.reply import simulator_fault_in
from pytest_aigate.records.results import CaseResult, Diagnosis, Fault, Pair, Trial
from pytest_aigate.records.sides import SIDES, Side
from pytest_aigate.util.text import clip

_LONGEST_PROBLEM = 300


@dataclass(frozen=True, slots=True)
class CaseEvidence:
    reported: CaseMeasurements
    """What happened."""
    ruled: CaseMeasurements | None
    """The same without waived checks; None when the whole case is waived."""
    doubts: tuple[CaseMeasurements, CaseMeasurements] | None = None
    """`ruled` with each undecided verdict going to the baseline, and to the candidate."""
    hard: tuple[str, ...] = ()
    """The hard checks that the candidate failed, less waived ones."""
    failed_checks: tuple[str, ...] = ()
    idle: tuple[str, ...] = ()
    """The checks that applied to none of the candidate's replies."""
    hard_check_unverified: bool = False
    """A hard check went undecided on the candidate, or applied to the baseline alone."""
    unanswered: bool = False
    """Every trial of both releases crashed."""
    skipped_checks_delta: int = 0
    """Among pairs in which both passed: 1 if fewer checks applied to the candidate than to the
    baseline, -1 if more did, else 0.
    """
    unscored: tuple[int, int] = (0, 0)
    """How many pairs were run again because the candidate alone could not be scored, and how many
    because the baseline alone could not.
    """
    winner: str | None = None
    missing: Fault | None = None
    diagnosis: Diagnosis | None = None
    decisions: tuple[Decision, ...] = ()
    acceptance: Acceptance | None = None
    """It was made worse on purpose. `ruled` and `doubts` then lack the assertions concerned."""
    intended: tuple[str, ...] = ()
    replaced: tuple[str, ...] = ()
    """These two are as in `CaseResult`."""
    memory_key: str = ""
    has_trouble: bool = False
    """Some trial of the candidate failed or erred, in whatever pair."""
    failed_controls: tuple[str, ...] = ()
    shared_cause: str = ""
    conduct: Conduct | None = None

    @property
    def info(self) -> CaseInfo:
        return self.reported.info


def summarise(
    result: CaseResult,
    info: CaseInfo,
    reducer: CaseReducer,
    policy: Policy,
    decisions: Mapping[str, Decision],
    acceptance: Acceptance | None = None,
) -> CaseEvidence:
    waived = policy.waived_checks(info)
    is_gated = not policy.waives_whole(info.id)
    diagnosis = _shortened(result.diagnosis)
    if result.missing:
        view = unfinished(result, info, reducer)
        failed, hard = _failures(result, waived)
        ruled = view if is_gated else None
        return CaseEvidence(
            reported=view,
            ruled=ruled,
            hard=hard,
            failed_checks=failed,
            missing=result.missing,
            diagnosis=diagnosis,
            has_trouble=True,
        )

    has_trouble = any(_is_troubled(pair, info.checks) for pair in result.pairs)
    asked = rulings.questions(result, info, waived) if decisions else ()
    decided = [
        (each, decisions[key]) for each in asked if (key := each.subject) and key in decisions
    ]
    if decided:
        result = rulings.ruled(result, [(q, each.outcome) for q, each in decided], reducer.metrics)
    if info.id in policy.unconfirmed or any(not question.is_open for question, _ in decided):
        reducer = replace(reducer, unconfirmed=True)
    undecided = rulings.open_questions(result, info, waived) if is_gated else []
    reported = ruled = reducer.view(result, info, undecided=bool(undecided))
    if acceptance:
        reducer = replace(reducer, is_accepted=acceptance.is_for)
    if waived or acceptance:
        reducer = replace(reducer, waived=waived)
        ruled = reducer.view(result, info, undecided=bool(undecided))

    def favouring(side: Side) -> CaseMeasurements:
        answers = list(zip(undecided, map(rulings.in_favour_of(side), undecided), strict=True))
        return reducer.view(rulings.ruled(result, answers, reducer.metrics), info, undecided=True)

    failed, hard = _failures(result, waived)
    guarded = [key for key in info.hard if key not in waived]
    idle: tuple[str, ...] = ()
    unverified = unanswered = False
    if not reported.candidate.passed or len(info.checks) > 1:  # else its one check has applied
        old, new = (_applied(result, side) for side in SIDES)
        if new is not None and not hard:
            idle = tuple(key for key in info.checks if key not in new and key not in waived)
            unverified = any(key in idle and key in (old or ()) for key in guarded)
        elif new is None and (old is not None or not reported.baseline):
            hard += tuple(key for key in guarded if key not in hard)  # no reply showed they hold
        unanswered = new is None and old is None and reported.baseline is not None
    is_open = any(q.side == "candidate" and q.check.check in guarded for q in undecided)
    return CaseEvidence(
        reported=reported,
        ruled=ruled if is_gated else None,
        doubts=(favouring("baseline"), favouring("candidate")) if undecided else None,
        hard=hard,
        failed_checks=failed,
        idle=idle,
        hard_check_unverified=unverified or is_open,
        unanswered=unanswered,
        skipped_checks_delta=_skipped_checks_delta(result, set(info.checks) - waived),
        unscored=_unscored(result, waived),
        winner=rulings.comparison_winner(result) if reported.baseline else None,
        diagnosis=diagnosis,
        decisions=tuple({decision.subject: decision for _, decision in decided}.values()),
        acceptance=acceptance,
        intended=tuple(result.intended),
        replaced=tuple(result.replaced),
        memory_key=result.memory_key,
        has_trouble=has_trouble or bool(failed),
        failed_controls=tuple(result.failed_controls),
        shared_cause=result.shared_cause,
        conduct=result.conduct,
    )


def _is_troubled(pair: Pair, counted: Collection[str]) -> bool:
    if pair.fault and (pair.fault.side, pair.fault.kind) == ("candidate", "infrastructure"):
        return True
    if (trial := pair.candidate) is None:
        return False
    has_failed = pair.stage != "dropped" and trial.passes(counted) is False
    return has_failed or trial.first_attempt_failed or trial.error is not None


def without_baseline(case: CaseEvidence) -> CaseEvidence:
    def alone(view: CaseMeasurements) -> CaseMeasurements:
        return CaseMeasurements(view.info, view.candidate, missing=view.missing)

    return replace(
        case,
        reported=alone(case.reported),
        ruled=case.ruled and alone(case.ruled),
        doubts=case.doubts and (alone(case.doubts[0]), alone(case.doubts[1])),
        skipped_checks_delta=0,
        unscored=(0, 0),
    )


def _failures(
    result: CaseResult, waived: Collection[str]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The checks that the candidate failed in any pair, dropped ones too, and the hard ones."""
    trials = result.trials("candidate")
    failed = [check for trial in trials for check in trial.checks if check.outcome == "failed"]
    if not failed:
        return (), ()
    hard = (check.check for check in failed if check.hard and check.check not in waived)
    return tuple(dict.fromkeys(check.check for check in failed)), tuple(dict.fromkeys(hard))


def _applied(result: CaseResult, side: Side) -> set[str] | None:
    """The checks that applied to any of its replies. None if it never gave one."""
    answered = [trial for trial in result.trials(side) if trial.error is None]
    checks = (check for trial in answered for check in trial.checks)
    return {c.check for c in checks if c.outcome != "not_applicable"} if answered else None


def _skipped_checks_delta(result: CaseResult, counted: Collection[str]) -> int:
    """Only the checks that apply count, so an answer can pass by giving them less to check."""
    if len(counted) < 2:
        return 0

    def idle(trial: Trial) -> int:
        return sum(c.outcome == "not_applicable" and c.check in counted for c in trial.checks)

    net = 0
    for pair in result.pairs:
        if pair.stage == "screening" and (old := pair.baseline) and (new := pair.candidate):
            more = idle(new) - idle(old)
            net += more if more and old.passes(counted) and new.passes(counted) else 0
    return (net > 0) - (net < 0)


def _unscored(result: CaseResult, waived: Collection[str]) -> tuple[int, int]:
    """Running a pair again can throw away an answer so bad that it broke the judge or the
    simulator, so such pairs are counted.
    """
    dropped = [pair for pair in result.pairs if pair.stage == "dropped"]
    if not dropped:
        return 0, 0

    def has_error(trial: Trial) -> bool:
        errors = (c.outcome == "error" and c.check not in waived for c in trial.checks)
        return any(errors) or simulator_fault_in(trial.replies) is not None

    trials = (trial for side in SIDES for trial in result.trials(side))
    scored = {trial.digest for trial in trials if trial.digest and not has_error(trial)}
    lost = [
        tuple(
            has_error(trial) and trial.digest not in scored for trial in (p.baseline, p.candidate)
        )
        for p in dropped
        if p.baseline and p.candidate
    ]
    return lost.count((False, True)), lost.count((True, False))


def _shortened(diagnosis: Diagnosis | None) -> Diagnosis | None:
    if diagnosis is None or len(diagnosis.problem) <= _LONGEST_PROBLEM:
        return diagnosis
    return diagnosis.model_copy(update={"problem": clip(diagnosis.problem, _LONGEST_PROBLEM)})
