"""What failed calls that no input owns mean for the verdict, and how a report names them."""

from collections.abc import Iterable, Iterator

from pytest_aigate.records.outages import FailedCalls
from pytest_aigate.records.results import CaseResult
from pytest_aigate.records.sides import SIDES, Side
from pytest_aigate.util.text import counted, listed

_MEANINGS = {
    "outage": "They do not count against it",
    "unended outage": "No recovery was seen",
    "scattered": "They count in its error rate",
}


def joined(records: Iterable[FailedCalls]) -> list[FailedCalls]:
    """Each worker and shard reports for itself. This makes one of the records that overlap."""
    kept: list[FailedCalls] = []
    latest: dict[tuple[Side, bool], int] = {}
    for record in sorted(records, key=lambda each: (each.started_at, each.side, each.cases)):
        is_scattered = record.pattern == "scattered"
        index = latest.get((record.side, is_scattered))
        if index is not None and (is_scattered or record.started_at <= kept[index].ended_at):
            kept[index] = _sum(kept[index], record)
        else:
            latest[record.side, is_scattered] = len(kept)
            kept.append(record)
    return kept


def _sum(first: FailedCalls, second: FailedCalls) -> FailedCalls:
    last = max(first, second, key=lambda each: each.ended_at)
    update = {
        "pattern": last.pattern,
        "ended_at": last.ended_at,
        "cases": sorted({*first.cases, *second.cases}),
        "failed": first.failed + second.failed,
        "errors": first.errors + second.errors,
        "restarts": first.restarts + second.restarts,
        "symptom": max(first, second, key=lambda record: record.failed).symptom,
        "is_worse_than_the_baseline": first.is_worse_than_the_baseline
        or second.is_worse_than_the_baseline,
    }
    return first.model_copy(update=update)


def has_passing_errors(result: CaseResult) -> bool:
    """Whether any trial was answered only when it was tried again."""
    return any(
        trial and trial.first_attempt_failed and trial.error is None
        for pair in result.pairs
        for trial in (pair.baseline, pair.candidate)
    )


def without_passing_errors(result: CaseResult, sides: Iterable[Side]) -> CaseResult:
    result = result.model_copy(deep=True)
    for side in sides:
        for trial in result.trials(side):
            trial.first_attempt_failed = trial.error is not None
    return result


def excused_cases(records: Iterable[FailedCalls]) -> dict[str, list[Side]]:
    """For each case of an older journal, the releases whose errors were part of an outage."""
    excused = {
        (case, record.side)
        for record in records
        if record.pattern != "scattered" and not record.trials_are_marked
        for case in record.cases
    }
    return {case: [side for side in SIDES if (case, side) in excused] for case, _ in excused}


def describe(records: Iterable[FailedCalls]) -> Iterator[str]:
    for record in records:
        what = "Scattered errors" if record.pattern == "scattered" else "Outage"
        yield (
            f"{what} of the {record.side} from {record.started_at:%Y-%m-%d %H:%M:%S} to "
            f"{record.ended_at:%H:%M:%S} UTC: {counted(record.failed, 'call')} failed "
            f"({record.symptom}), in {counted(len(record.cases), 'case')}: "
            f"{listed(record.cases)}. {_MEANINGS[record.pattern]}."
        )
