"""Makes each candidate's row, picks the cheapest that passed, and says how sure that choice is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pytest_aigate.gate.formatting import points
from pytest_aigate.records.case_info import ALL
from pytest_aigate.records.comparison import CandidateResult, ReleaseFigures
from pytest_aigate.records.report import Report, SliceReport
from pytest_aigate.reports import phrases
from pytest_aigate.store.compatibility import NAMES_A_DEPLOYMENT
from pytest_aigate.store.journal import open_journal
from pytest_aigate.util.grouping import grouped
from pytest_aigate.util.text import clip, digest, listed
from pytest_aigate.workbench.child_pytest import PytestOutcome
from pytest_aigate.workbench.compare.resuming import settings_hash

LOG = "pytest.log"

_SAME_COST = 0.005
_VISIBLE_FALL = 0.0005
_MOST_MISSING = 0.1
"""A run that stopped early has figures only for the first cases, which may be unlike the rest."""


@dataclass(frozen=True)
class GatedCandidate:
    result: CandidateResult
    baseline: ReleaseFigures | None = None
    conditions: str = ""
    """A hash of what must be equal in two runs for them to be compared."""
    cautions: list[str] = field(default_factory=list)


def without_a_verdict(name: str, why: str) -> GatedCandidate:
    return GatedCandidate(CandidateResult(name=name, verdict="ERROR", why=why))


def gated(name: str, folder: str, outcome: PytestOutcome, journal: Path) -> GatedCandidate:
    report, see_log = outcome.report, f"see {folder}/{LOG}"
    if report is None or (outcome.error and report.verdict == "ERROR"):
        return without_a_verdict(name, outcome.refusal or f"{outcome.ending}; {see_log}")
    if report.verdict is None:
        return without_a_verdict(name, f"a plugin or conftest.py left out cases; {see_log}")
    if report.verdict == "PASS" and outcome.exit_status:
        return without_a_verdict(name, f"no rule was breached, but {outcome.ending}; {see_log}")
    result = CandidateResult(
        name=name,
        verdict=report.verdict,
        why=_why(report),
        run_id=report.run_id,
        report=f"{folder}/report.html",
    )
    everything = report.slices[ALL]
    if report.verdict == "ERROR" or everything.missing > _MOST_MISSING * everything.cases:
        return GatedCandidate(result)
    return GatedCandidate(
        result.model_copy(update=_figures(everything.candidate) | _against_baseline(everything)),
        ReleaseFigures(
            name=report.releases["baseline"].name, **_figures(everything.baseline or {})
        ),
        _conditions(report, journal),
        list(report.cautions),
    )


def _why(report: Report) -> str:
    breach = next((each for each in report.violations if each.blocks), None)
    if breach is None:
        return ""
    label = report.reason or phrases.rule_name(breach)
    return clip(f"{label}: {breach.message}", 1000)


def _figures(metrics: Mapping[str, float]) -> dict[str, float | None]:
    return {name: metrics.get(name) for name in ReleaseFigures.model_fields if name != "name"}


def _against_baseline(everything: SliceReport) -> dict[str, object]:
    found: dict[str, object] = {
        "win_rate": everything.candidate.get("candidate_win_rate"),
        "win_rate_interval": everything.win_rate_intervals.get("candidate_win_rate"),
    }
    if change := everything.change:
        least_drop, most_drop = change.interval
        # Subtracting from zero, unlike negating, never gives -0.0.
        found["change"] = 0.0 - change.drop
        found["change_interval"] = (0.0 - most_drop, 0.0 - least_drop)
        # The first interval has no width when no case varied, however few cases there are.
        found["possible_drop"] = max(most_drop, change.similar_cases_interval[1], 0.0)
    return found


def _conditions(report: Report, journal: Path) -> str:
    baseline = report.releases["baseline"]
    start, _ = open_journal(journal)  # the report may hide the text of gate.toml
    deployment = [baseline.echoed.get(key) for key in NAMES_A_DEPLOYMENT]
    cases = [each.hash for each in report.datasets]
    return digest([baseline.fingerprint, deployment, cases, settings_hash(start.setup)])


def recommend(runs: Sequence[GatedCandidate], baseline: ReleaseFigures) -> tuple[str | None, str]:
    """The name of the candidate to ship, if that can be told, and the reason in words."""
    passed = [each.result for each in runs if each.result.verdict == "PASS"]
    if not passed:
        return None, "No candidate passed, so none is recommended."
    if not _are_comparable(runs):
        return None, (
            "None is recommended, since the baseline, the cases or gate.toml changed between the "
            "runs. Compare again."
        )
    unpriced = [each.name for each in passed if each.cost is None]
    if unpriced and len(passed) > 1:
        return None, (
            f"{listed([each.name for each in passed])} passed, but the cheapest cannot be told, "
            f"since the cost of {listed(unpriced)} is unknown. Return usage.cost, set "
            "cost_per_call, or add the model to [prices]."
        )
    # Ties are broken by quality and then by name, never by the order in which they were named.
    best = min(passed, key=lambda e: (round(e.cost or 0, 12), -(e.pass_rate or 0), e.name))
    why = "the only candidate that passed"
    if len(passed) > 1:
        why = f"the cheapest of the {len(passed)} candidates that passed"
    sentences = [f"{best.name} is {why}.", _on_cost(best, baseline), _on_possible_drop(best)]
    return best.name, " ".join(filter(None, sentences))


def _are_comparable(runs: Sequence[GatedCandidate]) -> bool:
    return len({each.conditions for each in runs if each.conditions}) <= 1


def _on_cost(best: CandidateResult, baseline: ReleaseFigures) -> str | None:
    if best.cost is None:
        return "Its cost is unknown."
    if baseline.cost is None:
        return None
    if abs(best.cost - baseline.cost) <= _SAME_COST * baseline.cost:
        return "It costs the same as the baseline."
    if not baseline.cost:
        return "It costs more than the baseline, which is free."
    rise = best.cost / baseline.cost - 1
    amount = f"{abs(rise):.1%}" if -1 < rise < -0.99 else f"{abs(rise):.0%}"
    return f"It costs {amount} {'more' if rise > 0 else 'less'} than the baseline."


def _on_possible_drop(best: CandidateResult) -> str:
    if best.possible_drop is None:
        return "No case has a pass rate, so its pass puts no bound on a drop in quality."
    if not best.possible_drop:
        return "Its pass rate is higher than the baseline's, with 95% confidence."
    fall = -(best.change or 0)
    seen = f"was {points(fall)} points lower here, and " if fall >= _VISIBLE_FALL else ""
    return (
        f"A pass does not prove it equal: its pass rate {seen}could be up to "
        f"{points(best.possible_drop)} points below the baseline's on cases like these "
        "(95% confidence). More cases narrow that."
    )


def cautions(runs: Sequence[GatedCandidate]) -> list[str]:
    found = []
    if undecided := [each.result.name for each in runs if each.result.verdict == "ERROR"]:
        found.append(f"The comparison is incomplete: {listed(undecided)} could not be gated.")
    names_by_caution = grouped((text, run.result.name) for run in runs for text in run.cautions)
    return found + [f"{listed(names)}: {caution}" for caution, names in names_by_caution.items()]


def exit_status(runs: Sequence[GatedCandidate], review_exit_code: int) -> int:
    verdicts = {each.result.verdict for each in runs}
    if "ERROR" in verdicts or not _are_comparable(runs):
        return 1
    if "PASS" in verdicts:
        return 0
    return review_exit_code if "NEEDS_REVIEW" in verdicts else 1
