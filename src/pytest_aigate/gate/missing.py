"""What is known of a case that could not be finished, and the extremes of what is not."""

from __future__ import annotations

from pytest_aigate.gate.policy import produces
from pytest_aigate.gate.tally import tally
from pytest_aigate.gate.view import NO, YES, Lens, SideView, Values, View, call_values, errors_in
from pytest_aigate.golden.case import CaseInfo
from pytest_aigate.metrics import ABOUT_THE_RUN
from pytest_aigate.releases.base import Side
from pytest_aigate.running.results import CaseResult


def unfinished(result: CaseResult, info: CaseInfo) -> View:
    """Crashes that were seen count. A case that an evaluator spoiled has its calls' figures too."""
    by_evaluator = result.missing is not None and result.missing.kind == "evaluator"
    screened = any(pair.stage == "screening" for pair in result.pairs)

    def side_view(side: Side) -> SideView:
        runs = list(result.runs(side, "screening" if screened else "dropped"))
        values = call_values(runs) if runs else {}
        return SideView({k: v for k, v in values.items() if by_evaluator or k == "error_rate"})

    candidate = side_view("candidate")
    candidate.values["evaluator_error_rate"] = YES if by_evaluator else NO
    errors = errors_in([pair for pair in result.pairs if pair.stage != "high_risk"])
    return View(info, candidate, side_view("baseline"), errors=errors, missing=True)


def assumed(view: View, lens: Lens, winner: Side, has_baseline: bool) -> View:
    """A missing case as if that release had done perfectly on it, and the other at its worst."""
    info = view.info

    def side_view(side: Side) -> SideView:
        values: Values = {
            metric.source: (metric.best if side == winner else metric.worst,)
            for metric in lens.metrics.values()
            if (metric.bounded and metric.name not in ABOUT_THE_RUN) and produces(info, metric.name)
        }
        counts = (m for m in lens.metrics.values() if m.method == "count")
        values |= {
            m.source: NO if side == winner else YES for m in counts if produces(info, m.name)
        }
        return SideView(values, 1, int(side == winner))

    if not has_baseline:
        return View(info, side_view("candidate"), missing=True)
    history = ("L" if winner == "baseline" else "W") * lens.to_break
    return View(
        info,
        side_view("candidate"),
        side_view("baseline"),
        tally(history, 1, lens.to_break) if info.checks else None,
        errors=(history.count("L"), history.count("W")),
        missing=True,
    )
