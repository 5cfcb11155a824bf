"""Runs a case in its old form too, and sees what became of the assertions that broke there."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial

from pytest_aigate.calls.caller import together
from pytest_aigate.calls.spending import CaseSpend
from pytest_aigate.cases.case import Case
from pytest_aigate.checks.rules.refusal_wording import declines_or_does_not_know
from pytest_aigate.gate.rulings import without_trace
from pytest_aigate.records.confirmation import Thresholds, confirmed_as
from pytest_aigate.records.results import CaseResult, Trial
from pytest_aigate.records.tracks import Tracks, parts_of, tracks_of
from pytest_aigate.releases.recorded.index import input_hash
from pytest_aigate.runner.case_runner import Answers, CaseRun, CaseRunner, OldForm
from pytest_aigate.runner.stopping import Design

_SPARE_PAIRS = 4
"""A new assertion gets so many more than it took the old one to break, as a case may be flaky."""
_ITEMS_THAT_ASK = ("calls", "order", "expected")
"""In `tools` and `documents`, whose other assertions forbid."""


async def run_with_old_forms(
    runner: CaseRunner,
    case: Case,
    old_cases: Sequence[Case],
    waived: Collection[str],
    priority: int,
    verdicts: dict[str, object] | None = None,
) -> CaseResult:
    """`old_cases` are this case as the base has it, and deleted cases that were dealt to it."""
    today = CaseRun(runner, case, waived, CaseSpend(case.id, priority, verdicts=verdicts))
    result = await today.finish()

    async def call_as_before(form: Case, answers: Answers, waived: Collection[str]) -> None:
        if result.missing or not (comparing := runner.with_the_earlier_call):
            return
        given: Answers = {("baseline", n): answers[s, n] for s, n in answers if s == "candidate"}
        as_before = OldForm(_design(comparing, form, has_other_input=False), given)
        spend = CaseSpend(form.id, priority, is_urgent=True)
        running = CaseRun(comparing, form, waived, spend, as_before)
        result.called_as_before.append(kept(form, await running.finish()))
        # Today's call stood as the baseline there, but it is the candidate's.
        more = running.answers.keys() - given.keys()
        unseen = [running.answers[side, n][0] for side, n in more if side == "baseline"]
        await runner.answerers["candidate"].keep_hard_failures(form, unseen)

    def kept(form: Case, old: CaseResult) -> CaseResult:
        if old.missing and old.missing.kind == "stopped":  # so that a resume runs both again
            result.missing = result.missing or old.missing
        old.diagnosis = None if form.hidden else old.diagnosis
        return without_trace(old)

    async def run(old_case: Case) -> CaseResult:
        is_edited = old_case.id == case.id
        has_same_input = is_edited and input_hash(old_case) == result.input_hash
        design = _design(runner, old_case, has_other_input=is_edited and not has_same_input)
        form = OldForm(design, today.answers if has_same_input else {})
        spend = CaseSpend(old_case.id, priority, is_urgent=True)  # today's has had its batch
        # It sees every reply that today's form got, unless that costs calls and nothing is hard.
        sees_all = _has_a_hard_check(old_case) or not any(c.judged for c in old_case.checks)
        seen = [index for _, index in form.answers] if sees_all else []
        old_waived = waived if is_edited else ()
        running = CaseRun(runner, old_case, old_waived, spend, form)
        old = await running.finish(least_pairs=max(seen, default=0) + 1)
        if has_same_input and design.has_baseline and not (old.missing or result.missing):
            tracks, old_tracks = _tracks(case, result), _tracks(old_case, old)
            if old_tracks.has_lost and _has_a_doubtful_fix(tracks, design.thresholds):
                form = OldForm(design, running.answers | today.answers)
                again = CaseRun(runner, case, waived, spend, form)
                longer = await again.finish(len(old_tracks.whole) + _SPARE_PAIRS)
                is_hard = any(c.hard for each in longer.trials("candidate") for c in each.checks)
                tracks = tracks if is_hard or longer.missing else _tracks(case, longer)
            _note_replacements(case, result, tracks, old_case, old, design.thresholds)
        await call_as_before(old_case, running.answers, old_waived)
        return kept(old_case, old)

    result.old_forms = await together(map(run, old_cases))
    # The assertion that an intended change replaces fails in either way, and so shows nothing.
    if case.id not in runner.new_cases or result.intended:
        await call_as_before(case, today.answers, waived)
    return result


def _has_a_hard_check(case: Case) -> bool:
    return any(c.hard or c.evaluator.can_fail_hard(c.expected, case.risk) for c in case.checks)


def _design(runner: CaseRunner, old_case: Case, *, has_other_input: bool) -> Design:
    """Memory is of today's form, and so is what a stored release holds under this id."""
    design = runner.design(old_case)
    baseline_runs, candidate_runs = (
        0 if has_other_input and runs < math.inf else runs
        for runs in (design.baseline_runs, design.candidate_runs)
    )
    return replace(
        design,
        repetitions=runner.screening.run.repetitions_for(old_case.risk),
        has_baseline=design.has_baseline and baseline_runs > 0,
        baseline_runs=baseline_runs or math.inf,
        candidate_runs=candidate_runs,
        steady=False,
        remembered_failures=(),
        steps_are_slow=False,
    )


def _is_fixed(history: str, thresholds: Thresholds) -> bool:
    is_confirmed = set(history) <= {"W", "F"} and history.count("W") >= thresholds.losses
    return is_confirmed or confirmed_as(history, thresholds) == "fixed" or set(history) == {"W"}


def _has_a_doubtful_fix(tracks: Tracks, thresholds: Thresholds) -> bool:
    """The stopping rule soon gives up on a fix, since only a break matters to it."""
    histories = dict(tracks.assertions).values()
    return any(set(each) == {"W", "F"} and not _is_fixed(each, thresholds) for each in histories)


def _note_replacements(
    case: Case,
    result: CaseResult,
    tracks: Tracks,
    old_case: Case,
    old: CaseResult,
    thresholds: Thresholds,
) -> None:
    """Fill in `intended`, `broken_in_both_forms` and `replaced`. Both forms have the same input.

    Within one check of one turn, each assertion that broke needs a new one to take its place. One
    that both forms have does the same in both, so it is enough to count them.
    """
    old_tracks, is_fixed = _tracks(old_case, old), partial(_is_fixed, thresholds=thresholds)
    answers_alike = _declines(result.trials("candidate")) == _declines(result.trials("baseline"))
    may_be_intended = answers_alike and "high" not in (case.risk, old_case.risk)

    def is_lost(history: str) -> bool:
        state = confirmed_as(history, thresholds)
        return state in ("broken", "partly broken") or set(history) == {"L"}

    def is_failed(history: str) -> bool:
        return set(history) == {"F"}

    fixed, fixed_before = _by_place(tracks, is_fixed), _by_place(old_tracks, is_fixed)
    failed, failed_before = _by_place(tracks, is_failed), _by_place(old_tracks, is_failed)
    for place, lost in _by_place(old_tracks, is_lost).items():
        asking = [name for name in fixed[place] if _asks_for_something(case, name)]
        has_successors = len(asking) - len(fixed_before[place]) >= len(lost)
        lifts_a_prohibition = not all(_asks_for_something(old_case, name) for name in lost)
        is_sure = len(old_tracks.whole) >= thresholds.losses
        if is_sure and len(failed[place]) > len(failed_before[place]):
            result.broken_in_both_forms += failed[place]
            old.replaced += lost[: len(failed[place]) - len(failed_before[place])]
        elif may_be_intended and has_successors and not lifts_a_prohibition:
            result.intended += asking
            old.replaced += lost


def _tracks(case: Case, result: CaseResult) -> Tracks:
    pairs = [pair for pair in result.pairs if pair.stage in ("screening", "confirmation", "solo")]
    return tracks_of(pairs, case.counted_checks)


def _by_place(
    tracks: Tracks, holds: Callable[[str], bool]
) -> defaultdict[tuple[str, str], list[str]]:
    """The assertions of whose history this `holds`, by their check and turn."""
    found = defaultdict(list)
    for name, history in tracks.assertions:
        if holds(history):
            check, _, turn = parts_of(name)
            found[check, turn].append(name)
    return found


def _asks_for_something(case: Case, name: str) -> bool:
    """To lift a prohibition, or to expect a refusal, is never taken as intended without review."""
    key, item, _ = parts_of(name)
    checks = [check for check in case.checks if check.key == key]
    if key == "refusal" or any(check.hard for check in checks):
        return False
    if not checks[0].evaluator.reads_every_turn:
        return True
    every = (name for check in checks for name in check.evaluator.assertions(check.expected))
    items = [item] if item else list(every)
    return bool(items) and all(name.startswith(_ITEMS_THAT_ASK) for name in items)


def _declines(trials: Iterable[Trial]) -> bool:
    """In most trials. To begin may be a lost answer, and to stop may be an invented one."""
    declined = [
        any(reply.refused or declines_or_does_not_know(reply.output) for reply in trial.replies)
        for trial in trials
    ]
    return 2 * sum(declined) > len(declined)
