"""What can be asked of the history. Lists of runs are newest first; trends are oldest first."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

import sqlalchemy as sa

from pytest_aigate.records.case_info import ALL
from pytest_aigate.records.journal_entries import Verdict
from pytest_aigate.records.report import Counts
from pytest_aigate.records.sides import SIDES
from pytest_aigate.reports.page.trend import PassRate, Trends
from pytest_aigate.util.grouping import grouped
from pytest_aigate.util.models import Record
from pytest_aigate.workbench.history import summary
from pytest_aigate.workbench.history.database import Database, cases, runs, slices

_NEWEST_FIRST = (runs.c.started_at.desc(), runs.c.id.desc())
_SELECTION = runs.c.coverage["selection"].as_string()
_RUNS_TO_CHOOSE_A_TREND_FROM = 300


class _InRun(Record):
    run_id: str
    started_at: summary.Moment
    profile: str | None
    release: str | None
    """The candidate's name."""
    selection: str | None
    """What selected the run's part of the cases. Empty for all cases; None if it is not known."""
    verdict: Verdict | None


class SlicePoint(_InRun):
    cases: int
    missing: int
    baseline: float | None
    candidate: float


class CaseInRun(Record):
    case_id: str
    outcome: summary.Outcome
    baseline: Counts | None
    candidate: Counts
    failed_checks: list[str]


class CasePoint(CaseInRun, _InRun):
    hash: str
    """It changes when the case is edited."""
    change: str | None
    component: str | None
    flaked: bool


class FlakyCase(Record):
    id: str
    flaked: int
    """The number of runs in which the candidate both passed and failed it."""
    runs: int
    """The number of runs that finished it."""


@dataclass(frozen=True)
class History:
    """The latest `limit` runs that fit the filters."""

    database: Database
    limit: int = 20
    profile: str | None = None
    candidate: str | None = None

    def runs(self, run_ids: Collection[str] | None = None) -> list[summary.RunSummary]:
        query = self._latest(runs)
        if run_ids is not None:
            wanted = [summary.stored_id(each, self.database.privacy) for each in run_ids]
            query = query.where(runs.c.run_id.in_(wanted)).limit(None)
        return [summary.RunSummary(**row) for row in self._rows(query)]

    def started(self) -> dict[str, datetime]:
        """When each run started, however many there are."""
        rows = self._rows(self._latest(runs.c.run_id, runs.c.started_at).limit(None))
        return {row["run_id"]: summary.in_utc(row["started_at"]) for row in reversed(rows)}

    def slice_trends(
        self, metric: str = "pass_rate", name: str | None = None, *, every_selection: bool = False
    ) -> dict[str, list[SlicePoint]]:
        """The trend of one slice, or of each. `all` comes first."""
        window = self._window(runs.c.in_trends if every_selection else self._comparable_runs())
        figures = (slices.c[side][metric].as_float().label(side) for side in SIDES)
        query = (
            sa.select(window, slices.c.name, slices.c.cases, slices.c.missing, *figures)
            .join(slices, slices.c.run == window.c.id)
            .order_by(window.c.started_at, window.c.id)
        )
        if name is not None:
            query = query.where(slices.c.name == self._label(name))
        rows = (row for row in self._rows(query) if row["candidate"] is not None)
        trends = grouped((row["name"], SlicePoint(**row)) for row in rows)
        return dict(sorted(trends.items(), key=lambda each: (each[0] != ALL, each[0])))

    def pass_rates(self) -> Trends:
        """For the trend on a report's page."""
        return {
            name: [PassRate(**point.model_dump(exclude={"baseline"})) for point in points]
            for name, points in self.slice_trends(every_selection=True).items()
        }

    def _comparable_runs(self) -> sa.ColumnElement[bool]:
        """The runs of the whole golden set; if there are none, those of the largest selection.

        A run of version 0.1 did not record its selection. It counts as a run of the whole set,
        and of any selection with as many cases.
        """
        recent = self._latest(_SELECTION.label("selection"), runs.c.cases).where(runs.c.in_trends)
        widest = max(
            self._rows(recent.limit(_RUNS_TO_CHOOSE_A_TREND_FROM)),
            key=lambda row: (row["selection"] == "", row["cases"]),
            default=None,
        )
        if widest is None or not widest["selection"]:
            return sa.and_(runs.c.in_trends, sa.func.coalesce(_SELECTION, "") == "")
        of_the_same_size = _SELECTION.is_(None) & (runs.c.cases == widest["cases"])
        return sa.and_(runs.c.in_trends, _SELECTION.in_([widest["selection"]]) | of_the_same_size)

    def names_of(self, column: Literal["candidate", "profile"]) -> list[str]:
        """The candidates, or the profiles, that have a trend."""
        rows = self._rows(self._latest(runs.c[column].label("name")).where(runs.c.in_trends))
        return sorted({row["name"] for row in rows} - {None})

    def metrics(self) -> list[str]:
        """The metrics that any of these runs produced."""
        query = self._latest(slices.c.candidate).join_from(runs, slices)
        rows = self._rows(query.where(self._comparable_runs(), slices.c.name == ALL))
        return list(dict.fromkeys(name for row in rows for name in row["candidate"]))

    def case_trend(self, case_id: str) -> list[CasePoint]:
        # Giving both parts of the key lets the database look each case up, and not scan the table.
        of_the_case = sa.select(cases.c.run).where(
            cases.c.run == runs.c.id, cases.c.case_id == self._label(case_id)
        )
        window = self._window(of_the_case.exists())
        query = (
            sa.select(window, cases)
            .join(cases, cases.c.run == window.c.id)
            .where(cases.c.case_id == self._label(case_id))
            .order_by(window.c.started_at, window.c.id)
        )
        return [CasePoint(**_with_counts(row)) for row in self._rows(query)]

    def failed_cases(self, run_id: str, most: int) -> list[CaseInRun]:
        """The cases that the candidate failed in a run, first those that the baseline passed."""
        wanted = runs.c.run_id == summary.stored_id(run_id, self.database.privacy)
        run = self._latest(runs.c.id).where(wanted).limit(1).scalar_subquery()
        query = (
            sa.select(cases)
            .where(cases.c.run == run, cases.c.outcome == "failed")
            .order_by((cases.c.candidate_passed - cases.c.baseline_passed), cases.c.case_id)
            .limit(most)
        )
        return [CaseInRun(**_with_counts(row)) for row in self._rows(query)]

    def case_ids(self) -> list[str]:
        """The cases of the latest run in the trends."""
        latest = self._latest(runs.c.id).where(self._comparable_runs()).limit(1)
        query = sa.select(cases.c.case_id).where(cases.c.run == latest.scalar_subquery())
        return [row["case_id"] for row in self._rows(query)]

    def flakiest(self, most: int) -> list[FlakyCase]:
        recent = self._latest(runs.c.id).where(runs.c.scope != "shard")
        count = sa.func.count().label("count")
        by_case = (
            sa.select(cases.c.case_id, count)
            .where(cases.c.run.in_([row["id"] for row in self._rows(recent)]))
            .group_by(cases.c.case_id)
        )
        # The column also holds the baseline's flakes, but it has the index.
        own = cases.c.candidate_passed.between(1, cases.c.candidate_runs - 1)
        flaky = by_case.filter_by(flaked=True).where(own)
        worst = flaky.order_by(count.desc(), cases.c.case_id).limit(most)
        flaked = {row["case_id"]: row["count"] for row in self._rows(worst)}
        seen = self._rows(by_case.where(cases.c.case_id.in_(flaked), cases.c.candidate_runs > 0))
        finished = {row["case_id"]: row["count"] for row in seen}
        found = (FlakyCase(id=name, flaked=flaked[name], runs=n) for name, n in finished.items())
        return sorted(found, key=lambda each: (-each.flaked, each.runs, each.id))

    def _latest(self, *columns: Any) -> sa.Select[Any]:
        query = sa.select(*columns).where(runs.c.project == self.database.project)
        for column, wanted in ((runs.c.profile, self.profile), (runs.c.candidate, self.candidate)):
            if wanted is not None:
                query = query.where(column == self._label(wanted))
        return query.order_by(*_NEWEST_FIRST).limit(self.limit)

    def _window(self, condition: sa.ColumnElement[bool]) -> sa.Subquery:
        shown = runs.c["id", "run_id", "started_at", "profile", "verdict"]
        renamed = runs.c.candidate.label("release"), _SELECTION.label("selection")
        return self._latest(*shown, *renamed).where(condition).subquery()

    def _label(self, name: str) -> str:
        return summary.labeller(self.database.privacy.mask)(name)

    def _rows(self, query: sa.Executable) -> Sequence[Any]:
        with self.database.transaction() as connection:
            return connection.execute(query).mappings().all()


def _with_counts(row: Any) -> dict[str, Any]:
    baseline, candidate = (Counts(row[f"{side}_runs"], row[f"{side}_passed"]) for side in SIDES)
    checks = row["failed_checks"].split(", ") if row["failed_checks"] else []
    counts = {"baseline": baseline if baseline.runs else None, "candidate": candidate}
    return {**row, **counts, "failed_checks": checks}
