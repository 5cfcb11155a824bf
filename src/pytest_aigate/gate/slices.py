"""The figures of each slice and each case."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache

from pytest_aigate.gate import statistics as stats
from pytest_aigate.gate.acceptances import what_broke
from pytest_aigate.gate.betting import SIGN_TEST_SHARE, summed
from pytest_aigate.gate.case_evidence import CaseEvidence
from pytest_aigate.gate.families import count_families
from pytest_aigate.gate.ledger import Ledger
from pytest_aigate.gate.measurements import CaseMeasurements
from pytest_aigate.gate.measures import Measures
from pytest_aigate.gate.pair_counts import LOSSES_FOR_A_SUSPECT, PairCounts
from pytest_aigate.gate.pass_rate import Counted, Drop
from pytest_aigate.gate.rules import Rulebook
from pytest_aigate.gate.scores import score_reports, win_rate_intervals
from pytest_aigate.records.case_info import ALL
from pytest_aigate.records.metrics import ABOUT_REPEATS
from pytest_aigate.records.policy import Rule
from pytest_aigate.records.report import (
    CaseReport,
    Change,
    Counts,
    Excuse,
    PassRateChange,
    SliceReport,
)
from pytest_aigate.records.sides import SIDES, Side
from pytest_aigate.records.tracks import NO_ERROR, WHOLE_CASE
from pytest_aigate.util.grouping import grouped

_ALL_FIELDS = set(CaseReport.model_fields)
_counts = cache(Counts)


def slice_report(name: str, book: Rulebook) -> SliceReport:
    return _figures_of(book.slices[name], book.regression_rules.get(name), book)


def task_type_reports(book: Rulebook) -> dict[str, SliceReport]:
    by_type = grouped((name, case) for case in book.slices[ALL] if (name := case.info.task_type))
    return {name: _figures_of(by_type[name], None, book) for name in sorted(by_type)}


def _figures_of(
    summaries: Sequence[CaseEvidence], rule: Rule | None, book: Rulebook
) -> SliceReport:
    ledger = book.ledger
    views = [each.reported for each in summaries]
    finished = [view for view in views if not view.missing]
    measures = Measures(finished, ledger.metrics, ledger.start.policy.weights)
    is_repeated = ledger.start.setup.repetitions > 1
    unmeasured = ABOUT_REPEATS if is_repeated and any(v.was_screened_once for v in finished) else ()

    def figures(side: Side) -> dict[str, float]:
        found = measures.figures(side)
        return {name: value for name, value in found.items() if name not in unmeasured}

    candidate = figures("candidate")
    candidate.pop("baseline_error_rate", None)  # the baseline's own error_rate shows it
    if views:
        lost = sum(
            each.missing is not None and each.missing.kind == "evaluator" for each in summaries
        )
        candidate["evaluator_error_rate"] = lost / len(views)
    intervals = {}
    for side in SIDES:
        if series := measures.series(ledger.metrics["pass_rate"], side):
            size = count_families(view.info for view in finished if view.info.id in series)
            rate = stats.mean([values[0] for values in series.values()])
            intervals[side] = stats.wilson_interval(round(rate * size), size)
    counts = [(view.info, view.pair_counts) for view in finished if view.pair_counts]
    baseline = figures("baseline") if ledger.has_baseline else None
    return SliceReport(
        cases=len(views),
        missing=len(views) - len(finished),
        baseline=baseline,
        candidate=candidate,
        pass_rate_intervals=intervals,
        change=_change(counts, rule, book) if counts else None,
        scores=score_reports(measures, candidate | (baseline or {})),
        win_rate_intervals=win_rate_intervals(measures, candidate),
    )


def _change(cases: Counted, rule: Rule | None, book: Rulebook) -> PassRateChange:
    counts, reach = [own for _, own in cases], stats.Z_TWO_SIDED
    drop = Drop.of([(info, own.whole_fall) for info, own in cases])
    firsts, size = [each.tracks.whole[0] for each in counts], count_families(i for i, _ in cases)
    losses, wins = (int(firsts.count(letter) * size / len(cases)) for letter in "LW")
    breaks = [each.broken or each.suspect for each in counts]
    seen, outright, thin = summed([each.disagreements for each in counts]), None, None
    if rule:
        pairs, alpha = sum(each.screening for each in counts), book.alpha(rule)
        outright = (
            1 if rule.default else math.floor(rule.threshold * len(cases) + stats.TOLERANCE) + 1
        )
        if pairs > len(cases) and not _can_confirm(book.ledger, counts):  # only the sign test can
            outright = max(outright, math.ceil(-math.log2(alpha) * len(cases) / pairs))
        level = alpha * SIGN_TEST_SHARE if seen.adaptive else alpha
        noise = round(min(seen.opening_losses, seen.opening_wins))
        thin = max(rule.threshold + drop.error, stats.detectable_drop(noise, pairs, level))
    return PassRateChange(
        drop=drop.value,
        interval=(
            max(drop.value - reach * drop.error, -1),
            min(drop.value + reach * drop.error, 1),
        ),
        similar_cases_interval=stats.tango_interval(losses, wins, size),
        losses=round(seen.losses),
        wins=round(seen.wins),
        broken=breaks.count(1),
        fixed=breaks.count(-1),
        partly_broken=sum(each.partly_broken > 0 for each in counts),
        margin=rule.threshold if rule else None,
        detectable_breaks=outright,
        detectable_drop=thin if thin is not None and thin <= 1 else None,
    )


def _can_confirm(ledger: Ledger, counts: Sequence[PairCounts]) -> bool:
    releases = [release for side in ledger.releases.values() for release in side]
    finite = all(release.stored and not release.deterministic for release in releases)
    enough = any(each.pairs >= LOSSES_FOR_A_SUSPECT for each in counts)
    return enough or (ledger.start.setup.confirm and not finite)


def _case_change(summary: CaseEvidence) -> Change | None:
    view = summary.reported
    if view.missing:
        return "missing"
    if view.baseline is None:
        return None
    if view.pair_counts is None:
        lead: float = (summary.winner == "baseline") - (summary.winner == "candidate")
    elif (decided := view.pair_counts.broken or view.pair_counts.suspect) and _is_beyond_doubt(
        summary
    ):
        return "broken" if decided > 0 else "fixed"
    else:
        lead = view.pair_counts.lead
    return "worse" if lead > 0 else "better" if lead < 0 else "same"


def _is_beyond_doubt(summary: CaseEvidence) -> bool:
    """A judge that cannot decide has not shown a case to be broken, or fixed."""
    counts = (view.pair_counts for view in summary.doubts or () if view.pair_counts)
    return len({(each.broken or each.suspect, each.partly_broken > 0) for each in counts}) <= 1


def _broken_assertions(view: CaseMeasurements) -> tuple[str, ...]:
    tracks = view.pair_counts.broken_tracks if view.pair_counts else ()
    crashes = [NO_ERROR] if view.errors and view.errors.has_broken else []
    return (*(name for name in tracks if name != WHOLE_CASE), *crashes)


def case_report(summary: CaseEvidence, ledger: Ledger, excused: tuple[Excuse, ...]) -> CaseReport:
    view, info = summary.reported, summary.info
    baseline = view.baseline if ledger.has_baseline else None
    report = CaseReport(
        id=info.id,
        change=_case_change(summary),
        suspect=bool(view.pair_counts and view.pair_counts.suspect),
        partly_broken=bool(view.pair_counts and view.pair_counts.partly_broken)
        and _is_beyond_doubt(summary),
        component=summary.diagnosis.component if summary.diagnosis else None,
        baseline=_counts(baseline.runs, baseline.passed) if baseline else None,
        candidate=_counts(view.candidate.runs, view.candidate.passed),
        failed_checks=summary.failed_checks,
        broken_assertions=_broken_assertions(view),
        lost_assertions=tuple(view.pair_counts.tracks.lost_assertions) if view.pair_counts else (),
        intended=summary.intended,
        excused=excused,
        hard_failures=summary.hard,
        winner=summary.winner,
        undecided=summary.doubts is not None,
        waived=summary.ruled is None or bool(ledger.start.policy.waived_checks(info)),
        accepted=summary.acceptance is not None and not what_broke(summary),
        untouched=info.id in ledger.reused and ledger.reused[info.id].untouched > 0,
        hidden=info.hidden,
        missing_because=summary.missing.kind if summary.missing else None,
        diagnosis=summary.diagnosis,
        tags=info.tags,
        risk=info.risk,
        dataset=info.dataset,
        version=info.version,
        hash=info.hash,
        file=info.file,
        line=info.line,
        conversations=ledger.conversations.get(info.id, ()),
    )
    # Each would otherwise carry its own set of these names, which is two thirds of its size.
    report.__pydantic_fields_set__ = _ALL_FIELDS
    return report
