"""What is known of a case that could not be finished, and the extremes of what is not."""

from pytest_aigate.gate.call_values import call_values
from pytest_aigate.gate.measurements import (
    NO,
    YES,
    CaseMeasurements,
    CaseReducer,
    SideMeasurements,
)
from pytest_aigate.gate.packed_values import Values
from pytest_aigate.gate.pair_counts import count_pairs
from pytest_aigate.gate.policy import produces
from pytest_aigate.records.case_info import CaseInfo
from pytest_aigate.records.metrics import ABOUT_THE_RUN
from pytest_aigate.records.results import CaseResult
from pytest_aigate.records.sides import Side
from pytest_aigate.records.tracks import Tracks, tracks_of


def unfinished(result: CaseResult, info: CaseInfo, reducer: CaseReducer) -> CaseMeasurements:
    """Crashes that were seen count. A case that an evaluator spoiled has its calls' figures too."""
    by_evaluator = result.missing is not None and result.missing.kind == "evaluator"
    screened = any(pair.stage == "screening" for pair in result.pairs)

    def side_view(side: Side) -> SideMeasurements:
        trials = list(result.trials(side, "screening" if screened else "dropped"))
        values = call_values(trials) if trials else {}
        return SideMeasurements(
            {k: v for k, v in values.items() if by_evaluator or k == "error_rate"}
        )

    candidate = side_view("candidate")
    candidate.add({"evaluator_error_rate": YES if by_evaluator else NO})
    pairs = [pair for pair in result.pairs if pair.stage not in ("high_risk", "behaviour")]
    opening = sum(pair.stage in ("screening", "dropped") for pair in pairs)
    errors = reducer.count_errors(tracks_of(pairs, ()), result, opening)
    return CaseMeasurements(info, candidate, side_view("baseline"), errors=errors, missing=True)


def assumed(
    view: CaseMeasurements, reducer: CaseReducer, winner: Side, has_baseline: bool
) -> CaseMeasurements:
    """A missing case as if that release had done perfectly on it, and the other at its worst."""
    info = view.info

    def side_view(side: Side) -> SideMeasurements:
        values: Values = {
            metric.source: (metric.best if side == winner else metric.worst,)
            for metric in reducer.metrics.values()
            if (metric.bounded and metric.name not in ABOUT_THE_RUN) and produces(info, metric.name)
        }
        counts = (m for m in reducer.metrics.values() if m.method == "count")
        values |= {
            m.source: NO if side == winner else YES for m in counts if produces(info, m.name)
        }
        return SideMeasurements(values, 1, int(side == winner))

    if not has_baseline:
        return CaseMeasurements(info, side_view("candidate"), missing=True)
    history = ("L" if winner == "baseline" else "W") * reducer.thresholds.losses
    counts = count_pairs(Tracks(history), reducer.thresholds, screening=1)
    return CaseMeasurements(
        info,
        side_view("candidate"),
        side_view("baseline"),
        counts if info.checks else None,
        errors=counts,
        missing=True,
    )
