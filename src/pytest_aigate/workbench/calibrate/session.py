"""One `aigate calibrate`: read the rows, judge those that need it, measure, and keep the result."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_aigate.checks.judge.approvals import Calibration, calibration_path
from pytest_aigate.gate.formatting import percent
from pytest_aigate.privacy.filter import Privacy
from pytest_aigate.records.stops import RunStopped, StopReason
from pytest_aigate.reports.phrases import cost_of
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.text import as_text, clip, counted
from pytest_aigate.workbench.calibrate.measure import LEAST_KAPPA, LEAST_PEARSON, Figures, measure
from pytest_aigate.workbench.calibrate.rows import LabelledRow, read_rows, refuse

if TYPE_CHECKING:
    from pytest_aigate.run.loading import Project
    from pytest_aigate.workbench.calibrate.live import LiveCalibration
_RECORDED = (
    "Recorded verdicts say nothing sure about the judge in gate.toml, so this result is not kept."
)


def _interval(figures: Figures) -> str:
    if figures.kappa_interval is None:
        return ""
    low, high = figures.kappa_interval
    return f" (95% interval {low:.2f} to {high:.2f})"


def _standing(result: Figures | Calibration, shortfalls: list[str], yes: str = "calibrated") -> str:
    why = f": {'; '.join(shortfalls)}" if shortfalls else ""
    return f"{yes if result.calibrated else 'NOT calibrated'} on {counted(result.n, 'row')}{why}"


def describe_figures(figures: Figures) -> Iterator[str]:
    yield f"{_standing(figures, figures.shortfalls, 'Calibrated')}."
    yield ""
    is_score, both_orders = figures.kind == "score", figures.orders_agree is not None
    shares = {
        "accuracy": "matches the raters' majority" + (", over both orders" if both_orders else ""),
        "orders_agree": "the same verdict in both orders",
        "both_orders_right": "matches the majority in both orders",
        "false_pass_rate": "of the answers that people failed, the judge passed",
        "false_fail_rate": "of the answers that people passed, the judge failed",
    }
    coefficients = {"kappa": f"agreement beyond chance{_interval(figures)}; needs {LEAST_KAPPA}"}
    if is_score:
        coefficients |= {
            "weighted_kappa": "near misses count for less",
            "pearson": f"correlation with the raters' mean; needs {LEAST_PEARSON}",
            "spearman": "the same, by rank",
            "kendall": "the same, by pairs of answers",
        }
    coefficients["human_alpha"] = "how far the raters agree with each other"
    for name, meaning in (shares | coefficients).items():
        if (value := getattr(figures, name)) is not None:
            shown = percent(value) if name in shares else f"{value:.3f}"
            yield f"  {name:<17} {shown:>6}  {meaning}"
    if figures.dimensions:
        yield "\nDimensions:"
    for name, part in figures.dimensions.items():
        kappa = "undefined" if part.kappa is None else f"{part.kappa:.3f}{_interval(part)}"
        yield f"  {name}: {_standing(part, [])}; kappa {kappa}"
    if figures.disagreements:
        yield "\nWorst disagreements:"
    for each in figures.disagreements:
        verdicts = each.judge if isinstance(each.judge, list) else [each.judge]
        judge = " then ".join(f"{v:.3g}" if isinstance(v, float) else as_text(v) for v in verdicts)
        yield f"  {each.id}: people {', '.join(map(as_text, each.human))}; judge {judge}"
        if each.reason:
            yield f"    {' '.join(each.reason.split())}"
    if figures.notes:
        yield ""
    yield from figures.notes


def calibrate(
    path: Path,
    load_project: Callable[[], Project],
    key: str | None,
    rubric: str | None,
    pass_mark: float | None,
    *,
    live: bool,
) -> Figures:
    """The figures, fit to print. Raises ConfigError, or RunStopped when the judge cannot go on."""
    if rubric and key not in (None, "rubric"):
        raise ConfigError(f"--rubric goes with the rubric check, not with {key}; drop one option")
    if pass_mark is not None and not math.isfinite(pass_mark):
        raise ConfigError(f"--pass-mark {pass_mark} is not a score; give one such as 4")
    rows = read_rows(path)
    to_judge = [row for row in rows if live or _waits_for_a_verdict(row)]
    judged_now = {row.id for row in to_judge}
    why = "it has scores of dimensions, but none for the whole; fill in `human`"
    refuse(f"{row.place}: {why}" for row in rows if row.dimensions and not row.human)
    why = "scores of dimensions are compared with a judge now; add --live, or remove them"
    refuse(f"{r.place}: {why}" for r in rows if r.dimensions and r.id not in judged_now)
    if not to_judge:
        why = "it has neither `judge` nor `output`; add the verdict, or the texts to judge"
        refuse(f"{row.place}: {why}" for row in rows if row.judge is None and row.human)
        if key or rubric:
            raise ConfigError("--check and --rubric are for judging now; add --live, or drop them")
        figures = measure(rows, pass_mark)
        figures.notes.append(_RECORDED)
        return Privacy().masked(figures)

    if pass_mark is not None:
        raise ConfigError(
            "--pass-mark is for recorded verdicts; a row that is judged now passes from its "
            "check's minimum, so set that in the row or the rubric"
        )
    from pytest_aigate.workbench.calibrate.live import LiveCalibration

    return _judged_now(rows, LiveCalibration(load_project(), to_judge, key, rubric))


def _judged_now(rows: list[LabelledRow], calibration: LiveCalibration) -> Figures:
    project, privacy = calibration.project, calibration.project.privacy

    def shown(detail: str) -> str:
        return "" if privacy.hides_text else f" ({clip(privacy.mask(detail), 500)})"

    try:
        judged = calibration.run()
    except RunStopped as stop:
        message = privacy.mask(str(stop))
        raise RunStopped(stop.reason, message + (stop.detail and shown(stop.detail))) from None
    failed = next((row for row in judged if row.judge == [None]), None)
    if failed and all(row.judge == [None] for row in judged):
        message = f"no row could be judged{shown(failed.reason)}"
        raise RunStopped(StopReason.JUDGE_UNAVAILABLE, message)

    by_id = {row.id: row for row in judged}
    figures = measure([by_id.get(row.id, row) for row in rows])
    calls = counted(calibration.spending.calls.get("judge", 0), "call")
    cost = cost_of(calibration.spending, "judge")
    figures.check = calibration.check.key
    costing = f" costing {cost}" if cost else ""
    figures.notes.append(f"Judged now by {figures.check}, in {calls}{costing}.")
    if failed:
        figures.notes.append(f"The first row with no verdict is {failed.id}{shown(failed.reason)}.")
    if any(row.human and row.id not in by_id for row in rows):
        figures.notes.append(f"{_RECORDED} --live judges every row.")
    else:
        for each, shortfalls in calibration.keep(judged):
            figures.kept.append(each)
            figures.notes.append(f"Kept: {each.subject} is {_standing(each, shortfalls)}.")
        if figures.kept:
            figures.notes.append(f"Commit {calibration_path(project.settings).name}.")
    return privacy.shared(privacy.masked(figures))


def _waits_for_a_verdict(row: LabelledRow) -> bool:
    has_texts = "output" in row.texts or "output_a" in row.texts
    return bool(row.human) and has_texts and all(each is None for each in row.judge or ())
