"""Takes in a run's records one at a time, and keeps only what the verdict needs."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TypeVar

from pytest_aigate.calling.spending import Spending
from pytest_aigate.gate.records import Entry, Note, ReleaseInfo, Resumed, RunEnd, RunStart, Stop
from pytest_aigate.gate.view import Lens, View, comparison_winner, is_undecided
from pytest_aigate.golden.case import CaseInfo
from pytest_aigate.metrics import CORE_METRICS
from pytest_aigate.releases.base import SIDES, Side
from pytest_aigate.running.results import CaseResult, Diagnosis, Fault
from pytest_aigate.text import clip

T = TypeVar("T")

_MOST_ECHOED_VALUES = 5
_NOT_RUN = Fault(kind="stopped", side="candidate", message="it did not run")


@dataclass(frozen=True, slots=True)
class Summary:
    reported: View
    """What happened."""
    ruled: View | None
    """The same without waived checks; None when the whole case is waived."""
    doubts: tuple[View, View] | None = None
    """`ruled` with each undecided verdict going to the baseline, and to the candidate."""
    hard: tuple[str, ...] = ()
    """The hard checks that the candidate failed, less waived ones."""
    failed_checks: tuple[str, ...] = ()
    winner: str | None = None
    missing: Fault | None = None
    diagnosis: Diagnosis | None = None

    @property
    def info(self) -> CaseInfo:
        return self.reported.info


def shard_of(cases: list[T], shard: tuple[int, int] | None) -> list[T]:
    return cases if shard is None else cases[shard[0] - 1 :: shard[1]]


class Ledger:
    def __init__(self, start: RunStart, entries: Iterable[Entry] = ()) -> None:
        self.start = start
        self.metrics = CORE_METRICS | {metric.name: metric for metric in start.metrics}
        self.lens = Lens(self.metrics, start.setup.to_break)
        self.cases = {case.id: case for case in shard_of(start.cases, start.shard)}
        self.summaries: dict[str, Summary] = {}
        self.releases: dict[Side, list[ReleaseInfo]] = {side: [] for side in SIDES}
        self.echoed: dict[Side, dict[str, set[str]]] = {side: {} for side in SIDES}
        self.stops: list[Stop] = []
        self.notes = dict.fromkeys(start.notes)
        self.spending = Spending()
        self.ended_at: datetime | None = None
        for entry in entries:
            self.add(entry)

    @property
    def has_baseline(self) -> bool:
        return bool(self.releases["baseline"])

    def add(self, entry: Entry) -> None:
        match entry:
            case CaseResult():
                self._add_case(entry)
            case ReleaseInfo() if entry not in self.releases[entry.side]:
                self.releases[entry.side].append(entry)
            case Note():
                self.notes[entry.message] = None
            case Stop():
                self.stops.append(entry)
            case Resumed():
                self.stops.clear()
                self.ended_at = None
            case RunEnd():
                self.ended_at = entry.at

    def finished(self, case_id: str) -> bool:
        return case_id in self.summaries and self.summaries[case_id].missing is None

    def _add_case(self, result: CaseResult) -> None:
        self.spending.add(result.spending)
        if result.id not in self.cases or self.finished(result.id):
            return  # the first finished result stands: running again must not clear a failure
        summary = self._summarise(result)
        if (earlier := self.summaries.get(result.id)) and earlier.hard and not summary.hard:
            summary = replace(summary, hard=earlier.hard, diagnosis=earlier.diagnosis)
        self.summaries[result.id] = summary
        for side in SIDES:
            for run in result.runs(side):
                for reply in run.replies:
                    for key, value in (reply.manifest or {}).items():
                        self._echo(side, key, value)

    def _echo(self, side: Side, key: str, value: str) -> None:
        """Keeps the first few in sorted order, so that the order of cases does not matter."""
        values = self.echoed[side].setdefault(key, set())
        values.add(value)
        if len(values) > _MOST_ECHOED_VALUES:
            values.remove(max(values))

    def all_summaries(self) -> list[Summary]:
        """Of every case of the run, by id. One with no result is missing."""
        return [
            self.summaries.get(name) or self._summarise(CaseResult(id=name, missing=_NOT_RUN))
            for name in sorted(self.cases)
        ]

    def _summarise(self, result: CaseResult) -> Summary:
        info, policy = self.cases[result.id], self.start.policy
        reported = self.lens.view(result, info)
        runs = list(result.runs("candidate"))
        failed = [check for run in runs for check in run.checks if check.outcome == "failed"]
        hard = [check.check for check in failed if check.hard]
        if not result.missing and all(run.error is not None for run in runs):
            hard += info.hard  # no reply ever showed that these hold
        waived = policy.waived_checks(info) if policy.waivers else frozenset()
        lens = replace(self.lens, waived=waived) if waived else self.lens
        ruled: View | None = lens.view(result, info) if waived else reported
        doubts = None
        if policy.waivers and policy.waives_whole(info.id):
            ruled = None
        elif not result.missing and is_undecided(result):
            against, towards = replace(lens, favour="baseline"), replace(lens, favour="candidate")
            doubts = against.view(result, info), towards.view(result, info)
        return Summary(
            reported,
            ruled,
            doubts,
            hard=tuple(dict.fromkeys(key for key in hard if key not in waived)),
            failed_checks=tuple(dict.fromkeys(check.check for check in failed)),
            winner=None if result.missing else comparison_winner(result),
            missing=result.missing,
            diagnosis=_shortened(result.diagnosis),
        )


def _shortened(diagnosis: Diagnosis | None) -> Diagnosis | None:
    if diagnosis is None or len(diagnosis.problem) <= 300:
        return diagnosis
    return diagnosis.model_copy(update={"problem": clip(diagnosis.problem, 300)})
