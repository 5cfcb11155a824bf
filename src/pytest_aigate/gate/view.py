"""A case reduced to the numbers that rules read. It holds no trace."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from pytest_aigate.gate.policy import produces
from pytest_aigate.gate.statistics import mean
from pytest_aigate.gate.tally import LETTERS, Tally, tally
from pytest_aigate.golden.case import CaseInfo
from pytest_aigate.metrics import Metric
from pytest_aigate.releases.base import Side
from pytest_aigate.running.results import CaseResult, Pair, Run

Values = dict[str, tuple[float | None, ...]]
"""For each metric, a value for each screening run, or one value for the case."""
Favour = Literal["baseline", "candidate"]

CALL_VALUES = ("latency", "cost", "tokens")
UNKNOWN = float("nan")
"""A reply lacked the value. None, by contrast, means that there is none to have."""


@dataclass(frozen=True, slots=True)
class SideView:
    values: Values
    runs: int = 0
    passed: int = 0


@dataclass(frozen=True, slots=True)
class View:
    info: CaseInfo
    candidate: SideView
    baseline: SideView | None = None
    tally: Tally | None = None
    fresh: tuple[int, int] = (0, 0)
    """Losses and wins in a high-risk case's fresh pairs."""
    errors: tuple[int, int] = (0, 0)
    """Pairs in which only the candidate, and only the baseline, erred."""
    missing: bool = False

    def side(self, side: Side) -> SideView | None:
        return self.baseline if side == "baseline" else self.candidate


@dataclass(frozen=True)
class Lens:
    """How to read a result: which checks count, and who gets the benefit of a judge's doubt."""

    metrics: Mapping[str, Metric]
    to_break: int
    waived: Collection[str] = ()
    favour: Favour | None = None

    def view(self, result: CaseResult, info: CaseInfo) -> View:
        counted = [key for key in info.checks if key not in self.waived]
        if result.missing:
            return _unfinished(result, info)
        screening = [pair for pair in result.pairs if pair.stage == "screening"]
        candidate = self._side(result, info, "candidate", counted)
        candidate.values["evaluator_error_rate"] = (0.0,)
        if "review_rate" in info.metrics:
            candidate.values["review_rate"] = (float(is_undecided(result)),)
        if screening[0].baseline is None:
            return View(info, candidate)

        baseline = self._side(result, info, "baseline", counted)
        crashes = (run.error is not None for run in result.runs("baseline", "screening"))
        candidate.values["baseline_error_rate"] = tuple(map(float, crashes))
        if winner := comparison_winner(result):
            winner = self.favour if winner == "undecided" and self.favour else winner
            candidate.values["candidate_win_rate"] = (float(winner == "candidate"),)
            candidate.values["baseline_win_rate"] = (float(winner == "baseline"),)
        paired = [p for p in result.pairs if p.stage in ("screening", "confirmation")]
        erred = [
            (p.baseline.erred, p.candidate.erred) for p in paired if p.baseline and p.candidate
        ]
        errors = erred.count((False, True)), erred.count((True, False))
        if not counted:
            return View(info, candidate, baseline, errors=errors)

        def letters(pairs: Sequence[Pair]) -> str:
            return "".join(self._letter(pair, screening[0], counted) for pair in pairs)

        solo = letters([pair for pair in result.pairs if pair.stage == "solo"])
        fresh = letters([pair for pair in result.pairs if pair.stage == "high_risk"])
        counts = tally(letters(paired), len(screening), self.to_break, info.risk == "high", solo)
        return View(info, candidate, baseline, counts, (fresh.count("L"), fresh.count("W")), errors)

    def _passes(self, run: Run | None, side: Side, counted: Collection[str]) -> bool:
        return bool(run and run.passes(counted, if_undecided=self.favour == side))

    def _letter(self, pair: Pair, first: Pair, counted: Collection[str]) -> str:
        """A solo run stands against the stored release's first run, which all its runs matched."""
        baseline = self._passes(pair.baseline or first.baseline, "baseline", counted)
        return LETTERS[
            baseline, self._passes(pair.candidate or first.candidate, "candidate", counted)
        ]

    def _side(
        self, result: CaseResult, info: CaseInfo, side: Side, counted: Collection[str]
    ) -> SideView:
        screening = list(result.runs(side, "screening"))
        rows = [self._run_values(run, info) for run in screening]
        values: Values = {name: tuple(row.get(name) for row in rows) for name in _names(rows)}
        shares = [
            name for name in values if name in self.metrics and self.metrics[name].method == "share"
        ]
        if shares:
            rows = [self._run_values(run, info) for run in result.runs(side)]
            values |= {name: tuple(row.get(name) for row in rows) for name in shares}
        runs = list(result.runs(side, "screening", "confirmation", "solo"))
        if not counted:
            return SideView(values, len(runs), sum(run.error is None for run in runs))
        passes = [self._passes(run, side, counted) for run in runs]
        fresh = [self._passes(run, side, counted) for run in result.runs(side, "high_risk")]
        screened = passes[: len(screening)]
        values["pass_rate"] = tuple(map(float, screened))
        values["failures"] = (float(not all(passes + fresh)),)
        values["pass_at_k"], values["pass_all_k"] = (float(any(screened)),), (float(all(screened)),)
        if len(screened) > 1:
            values["consistency"] = (float(len(set(screened)) == 1),)
        return SideView(values, len(runs), sum(passes))

    def _run_values(self, run: Run, info: CaseInfo) -> dict[str, float | None]:
        values = _call_values(run) | {"error_rate": float(run.erred)}
        if run.error is not None:  # a crash must never raise a score
            scores = (self.metrics[name] for name in info.metrics if name not in self.waived)
            values |= {m.source: m.low for m in scores if _is_a_score(m)}
            return values
        values["turns"] = sum(reply.model_turns for reply in run.replies)
        found: dict[str, list[float]] = {}
        for check in run.checks:
            if check.check not in self.waived:
                own = {} if check.score is None else {check.check: check.score}
                for name, value in (own | check.metrics).items():
                    found.setdefault(name, []).append(value)
        for name, each in found.items():
            lowest = name in self.metrics and self.metrics[name].method == "lowest"
            values[name] = each[0] if len(each) == 1 else min(each) if lowest else mean(each)
        return values


def _is_a_score(metric: Metric) -> bool:
    return metric.higher_is_better and metric.bounded and metric.method != "run_share"


def _names(rows: list[dict[str, float | None]]) -> dict[str, None]:
    return dict.fromkeys(name for row in rows for name in row)


def _call_values(run: Run) -> dict[str, float | None]:
    measured = (run.latency_ms, run.cost, run.tokens)
    absent = None if run.error is not None else UNKNOWN
    return {
        name: None if run.reused else absent if value is None else value
        for name, value in zip(CALL_VALUES, measured, strict=True)
    }


def _unfinished(result: CaseResult, info: CaseInfo) -> View:
    """A case that an evaluator spoiled still has its calls' latency and cost."""
    by_evaluator = result.missing is not None and result.missing.kind == "evaluator"

    def side_view(side: Side) -> SideView:
        run = result.pairs[-1].run(side) if by_evaluator and result.pairs else None
        values = _call_values(run) if run else dict.fromkeys(CALL_VALUES, UNKNOWN)
        return SideView({name: (value,) for name, value in values.items()})

    candidate = side_view("candidate")
    candidate.values["evaluator_error_rate"] = (float(by_evaluator),)
    return View(info, candidate, side_view("baseline"), missing=True)


def assumed(view: View, lens: Lens, winner: Favour, has_baseline: bool) -> View:
    """A missing case as if that release had done perfectly on it, and the other at its worst."""
    info = view.info

    def side_view(side: Side) -> SideView:
        known = view.side(side)
        values: Values = {
            metric.source: (metric.best if side == winner else metric.worst,)
            for metric in lens.metrics.values()
            if metric.bounded and produces(info, metric.name) and metric.name not in _NEVER_ASSUMED
        }
        if info.checks:
            values["failures"] = (float(side != winner),)
        return SideView(values | (known.values if known else {}), 1, int(side == winner))

    if not has_baseline:
        return View(info, side_view("candidate"))
    history = ("L" if winner == "baseline" else "W") * lens.to_break
    counts = tally(history, 1, lens.to_break) if info.checks else None
    return View(info, side_view("candidate"), side_view("baseline"), counts)


_NEVER_ASSUMED = {"baseline_error_rate", "review_rate", "evaluator_error_rate"}


def comparison_winner(result: CaseResult) -> str | None:
    """Over the screening pairs. Undecided if the undecided comparisons could change who leads."""
    winners = [
        each.winner
        for pair in result.pairs
        if pair.stage == "screening"
        for each in pair.comparisons
    ]
    if not winners:
        return None
    lead, open_ = winners.count("candidate") - winners.count("baseline"), winners.count("undecided")
    if abs(lead) > open_:
        return "candidate" if lead > 0 else "baseline"
    return "undecided" if open_ else "tie"


def is_undecided(result: CaseResult) -> bool:
    runs = (
        run
        for pair in result.pairs
        if pair.stage != "dropped"
        for run in (pair.baseline, pair.candidate)
    )
    return comparison_winner(result) == "undecided" or any(
        check.outcome == "undecided" for run in runs if run for check in run.checks
    )
