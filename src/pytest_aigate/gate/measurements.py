"""A case reduced to the numbers that rules read. It holds no trace."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from pytest_aigate.gate.call_values import call_values
from pytest_aigate.gate.packed_values import PackedValues, RunValues, Values, shared_copy
from pytest_aigate.gate.pair_counts import PairCounts, count_pairs
from pytest_aigate.gate.rulings import comparison_winner
from pytest_aigate.gate.statistics import mean, sign_test
from pytest_aigate.records.case_info import CaseInfo
from pytest_aigate.records.confirmation import Thresholds
from pytest_aigate.records.metrics import CORE_METRICS, Metric
from pytest_aigate.records.results import CaseResult, Pair, Trial
from pytest_aigate.records.sides import SIDES, Side
from pytest_aigate.records.tracks import Tracks, tracks_of
from pytest_aigate.records.win_rates import win_rates_among

NO, YES = (0.0,), (1.0,)
_NOT_FOR_CHECKS = {metric.source for metric in CORE_METRICS.values()}


@dataclass(slots=True)
class SideMeasurements:
    values: Mapping[str, RunValues]
    runs: int = 0
    passed: int = 0
    noise: float = 0.0
    """The variance of its screening pass rate. Passes in later pairs make it unbiased."""

    def add(self, values: Values) -> None:
        self.values = PackedValues(dict(self.values.items()) | values)


@dataclass(frozen=True, slots=True)
class CaseMeasurements:
    info: CaseInfo
    candidate: SideMeasurements
    baseline: SideMeasurements | None = None
    pair_counts: PairCounts | None = None
    errors: PairCounts | None = None
    """The same for the track on which a release fails if its first attempt does."""
    missing: bool = False
    fresh_p: float = 1.0
    """The sign test on a high-risk case's fresh pairs, for the track that did worst in them."""
    live_failures: int = 0
    """A high-risk case's failed fresh trials, where every stored trial of the baseline passed."""
    leaked_from: str = ""
    """The case after which this one breaks."""

    @property
    def was_screened_once(self) -> bool:
        return self.pair_counts is not None and self.pair_counts.screening == 1

    @property
    def neither_passed(self) -> bool:
        old = self.baseline
        return bool(old and old.runs and not old.passed and not self.candidate.passed)

    def side(self, side: Side) -> SideMeasurements | None:
        return self.baseline if side == "baseline" else self.candidate


@dataclass(frozen=True)
class CaseReducer:
    """How to read a finished case. A check that is still undecided counts as not passed."""

    metrics: Mapping[str, Metric]
    thresholds: Thresholds
    waived: Collection[str] = ()
    unconfirmed: bool = False
    """The trials counted differently when made, so a loss may not have been followed up."""
    is_accepted: Callable[[str], bool] = lambda assertion: False

    def view(
        self, result: CaseResult, info: CaseInfo, *, undecided: bool = False
    ) -> CaseMeasurements:
        counted = [key for key in info.checks if key not in self.waived]
        stages: dict[str, list[Pair]] = defaultdict(list)
        for pair in result.pairs:
            stages[pair.stage].append(pair)
        screening = stages["screening"]
        candidate = self._side(stages, info, "candidate", counted)
        of_the_case: Values = {"evaluator_error_rate": NO}
        if "review_rate" in info.metrics:
            of_the_case["review_rate"] = YES if undecided else NO
        if screening[0].baseline is None:
            candidate.add(of_the_case)
            return CaseMeasurements(info, candidate)

        baseline = self._side(stages, info, "baseline", counted)
        crashes = [bool(pair.baseline and pair.baseline.error is not None) for pair in screening]
        of_the_case["baseline_error_rate"] = shared_copy(tuple(crashes))
        candidate.add(of_the_case | _win_values(result, info))
        tracks = tracks_of(screening + stages["confirmation"] + stages["solo"], counted)
        tracks = tracks.without(self.is_accepted)
        errors = self.count_errors(tracks, result, len(screening))
        if not counted:
            return CaseMeasurements(info, candidate, baseline, errors=errors)

        counts = count_pairs(
            tracks,
            self.thresholds,
            screening=len(screening),
            solo=len(stages["solo"]),
            steady=result.steady,
            adaptive=result.adaptive,
            any_number=info.risk == "high" or (self.unconfirmed and tracks.has_lost),
        )
        if broken := [name for name in result.broken_in_both_forms if name in tracks.histories]:
            broken_tracks = (*(counts.broken_tracks if counts.has_broken else ()), *broken)
            counts = replace(counts, broken=1, suspect=0, broken_tracks=broken_tracks)
        view = CaseMeasurements(info, candidate, baseline, counts, errors)
        if stages["high_risk"]:
            view = _with_fresh_pairs(view, stages, counted)
        if stages["leak"]:
            view = self._with_leak(view, counts, stages, result.asked_after, counted)
        return view

    def count_errors(self, tracks: Tracks, result: CaseResult, screening: int) -> PairCounts | None:
        if not tracks.errors:
            return None
        return count_pairs(
            Tracks(tracks.errors),
            self.thresholds,
            screening=screening,
            steady=result.steady,
            adaptive=result.adaptive,
        )

    def _with_leak(
        self,
        view: CaseMeasurements,
        counts: PairCounts,
        stages: Mapping[str, list[Pair]],
        source: str,
        counted: Collection[str],
    ) -> CaseMeasurements:
        """Asked after the other case, it is a case of its own. Its break is this one's too."""
        pairs = stages["leak"]
        tracks = tracks_of(pairs, counted, stored=stages["screening"][0]).without(self.is_accepted)
        solo = 0 if pairs[0].baseline else len(pairs) - 1
        after = count_pairs(tracks, self.thresholds, screening=1, solo=solo)
        if not after.has_broken:
            return view
        counts = replace(
            counts,
            broken=after.broken,
            suspect=after.suspect,
            partly_broken=after.partly_broken,
            broken_tracks=after.broken_tracks,
        )
        for side in SIDES:  # or the report would call it broken, and show no failed trial
            passes = [trial.passes(counted) for pair in pairs if (trial := pair.trial(side))]
            if seen := view.side(side):
                seen.runs, seen.passed = seen.runs + len(passes), seen.passed + passes.count(True)
        return replace(view, pair_counts=counts, leaked_from=source)

    def _side(
        self, stages: dict[str, list[Pair]], info: CaseInfo, side: Side, counted: Collection[str]
    ) -> SideMeasurements:
        runs = {
            stage: [trial for pair in pairs if (trial := pair.trial(side))]
            for stage, pairs in stages.items()
        }
        screening = runs["screening"]
        paired = screening + runs.get("confirmation", [])
        values = call_values(screening) | self._scores(screening, info)
        plain = [name for name in info.metrics if self._method(name) in ("share", "count")]
        if plain:
            every = self._scores([trial for each in runs.values() for trial in each], info)
            for name in (name for name in plain if name in every):
                is_count = self._method(name) == "count"
                values[name] = (float(any(every[name])),) if is_count else every[name]
        if not counted:
            answered = sum(trial.error is None for trial in paired)
            return SideMeasurements(values, len(paired), answered)

        passes = [bool(trial.passes(counted)) for trial in paired]
        solo = [bool(trial.passes(counted)) for trial in runs.get("solo", ())]
        apart = [*runs.get("high_risk", ()), *runs.get("leak", ()), *runs.get("behaviour", ())]
        failed = (
            not all(passes + solo)
            or not all(trial.passes(counted) for trial in apart)
            or any(_surely_failed(trial, counted) for trial in runs.get("dropped", ()))
        )
        values |= _pass_values(tuple(passes[: len(screening)]), failed)
        failure_rate = passes[: len(screening)].count(False) / len(screening)
        noise = failure_rate * sum(passes) / (len(screening) * max(len(passes) - 1, 1))
        return SideMeasurements(
            PackedValues(values), len(passes + solo), sum(passes + solo), noise or 0.0
        )

    def _method(self, name: str) -> str | None:
        return self.metrics[name].method if name in self.metrics else None

    def _scores(self, runs: Sequence[Trial], info: CaseInfo) -> Values:
        rows = [self._scores_of(trial, info) for trial in runs]
        names = {name: None for row in rows for name in row}
        return {name: shared_copy(tuple([row.get(name) for row in rows])) for name in names}

    def _scores_of(self, trial: Trial, info: CaseInfo) -> dict[str, float]:
        found: dict[str, list[float]] = {}
        for check in trial.checks:
            if check.check not in self.waived:
                if check.score is not None:
                    found.setdefault(check.check, []).append(check.score)
                for name, value in check.metrics.items():
                    found.setdefault(name, []).append(value)
        scores = {
            name: each[0] if len(each) == 1 else self._over_turns(name, each)
            for name, each in found.items()
            if name not in _NOT_FOR_CHECKS
        }
        if trial.error is not None:  # a crash must never raise a score
            metrics = (self.metrics[name] for name in info.metrics if name not in self.waived)
            scores |= {metric.source: metric.worst for metric in metrics if metric.scores_a_crash}
        return scores

    def _over_turns(self, name: str, values: list[float]) -> float:
        return min(values) if self._method(name) == "lowest" else mean(values)


def _win_values(result: CaseResult, info: CaseInfo) -> Values:
    if not (winner := comparison_winner(result)):
        return {}
    values: Values = {
        "candidate_win_rate": YES if winner == "candidate" else NO,
        "baseline_win_rate": YES if winner == "baseline" else NO,
    }
    for name, side, dimension in win_rates_among(info.metrics):
        values[name] = YES if comparison_winner(result, dimension) == side else NO
    return values


def _with_fresh_pairs(
    view: CaseMeasurements, stages: Mapping[str, list[Pair]], counted: Collection[str]
) -> CaseMeasurements:
    """A high-risk case that lost a screening pair got further pairs, to be tested by themselves."""
    earlier, fresh = stages["screening"] + stages["confirmation"], stages["high_risk"]
    paired = tracks_of([pair for pair in fresh if pair.baseline], counted).histories.values()
    p = min((sign_test(history.count("L"), history.count("W")) for history in paired), default=1)
    if fresh[-1].baseline:
        return replace(view, fresh_p=p)
    histories = tracks_of(earlier + fresh, counted).histories.values()
    failures = [h[len(earlier) :].count("L") for h in histories if set(h) <= {"L", "P"}]
    return replace(view, fresh_p=p, live_failures=max(failures, default=0))


def _surely_failed(trial: Trial, counted: Collection[str]) -> bool:
    """Whether a dropped pair's trial failed. An evaluator's error is not the release's failure."""
    failed = (check.outcome == "failed" and check.check in counted for check in trial.checks)
    return trial.error is not None or any(failed)


@lru_cache(maxsize=256)
def _pass_values(screened: tuple[bool, ...], failed: bool) -> Values:
    """It is cached for the same reason as `shared_copy`."""
    values: Values = {
        "pass_rate": tuple(map(float, screened)),
        "failures": (float(failed),),
        "pass_at_k": (float(any(screened)),),
        "pass_all_k": (float(all(screened)),),
    }
    if len(screened) > 1:
        values["consistency"] = (float(len(set(screened)) == 1),)
    return values
