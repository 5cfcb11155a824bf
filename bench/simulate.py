"""How often the gate blocks simulated releases whose truth is known.

    python bench/simulate.py [--trials N] [--cases 200] [--set typical] [--memory 4] [NAME ...]

Each trial draws a golden set and a memory of it, follows the product's screening and stopping rule
on every case, and hands the results to the product's verdict. In a typical set, 80% of the cases
always pass, 5% always fail, and 15% pass with a chance drawn from Beta(3, 1.5). In a noisy one 65%
are of that last kind. A shaky one is typical, but no case passes more than 98% of the time.
It exits 1 if a scenario misses its target.
"""

from __future__ import annotations

import argparse
import math
import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cache, lru_cache
from pathlib import Path
from statistics import fmean

from pytest_aigate.checks.base import numbered
from pytest_aigate.config.load import load_settings
from pytest_aigate.config.settings import RunSettings, Settings
from pytest_aigate.gate.case_evidence import CaseEvidence
from pytest_aigate.gate.decide import decide
from pytest_aigate.gate.ledger import Ledger
from pytest_aigate.gate.policy import read_policy
from pytest_aigate.records.case_info import ALL, CaseInfo
from pytest_aigate.records.check_result import CheckResult
from pytest_aigate.records.confirmation import thresholds_for
from pytest_aigate.records.journal_entries import ReleaseInfo, RunStart, Setup
from pytest_aigate.records.memory import FAILED, PASSED, Remembered, is_steady
from pytest_aigate.records.metrics import CORE_METRICS, Metric
from pytest_aigate.records.report import Report
from pytest_aigate.records.results import CaseResult, Fault, Pair, Stage, Trial
from pytest_aigate.records.sides import SIDES
from pytest_aigate.records.tracks import WHOLE_CASE, Tracks, tracks_of
from pytest_aigate.runner.screening import Screening
from pytest_aigate.runner.stopping import Design, steps
from pytest_aigate.util.errors import ConfigError

SETS = {"typical": (0.8, 1.0), "noisy": (0.3, 1.0), "shaky": (0.8, 0.98)}
"""The share of cases that are sound, and how often those pass."""
TOPICS = ("contract-review", "billing", "refunds", "shipping", "accounts")
CHANNELS = ("chat", "email", "voice", "api", "search")
SCORE = Metric("mean_score", low=1, high=5)
PASSING_SCORES, FAILING_SCORES = (4, 5, 5), (1, 2, 3)
OUTAGE = Fault(kind="infrastructure", side="candidate", message="no connection")


@dataclass
class Truth:
    """What one case really does. The pairs of values are for the baseline and the candidate."""

    info: CaseInfo
    passes: tuple[float, float]
    remembered: float
    """The baseline's chance of passing when memory was filled."""
    is_sound: bool
    latency_ms: float
    crashes: tuple[float, float] = (0.0, 0.0)
    """Of a first attempt. The retry always answers, so only the error rate can tell."""
    missing: bool = False
    toil: float = 1.0
    """The candidate's latency and cost, as a multiple of the baseline's."""
    always_fail: tuple[tuple[int, ...], tuple[int, ...]] = ((), ())
    """The assertions that a release never passes. The others pass and fail together."""


@cache
def case_info(number: int, assertions: int, *, is_about_security: bool, tagged: bool) -> CaseInfo:
    tags = (TOPICS[number % 5], CHANNELS[number // 5 % 5], *["security"] * is_about_security)
    return CaseInfo(
        f"case-{number}",
        tags * tagged,
        checks=("facts",),
        assertions=assertions,
        metrics=(SCORE.name,),
    )


def golden_set(
    size: int,
    draw: random.Random,
    kind: str = "typical",
    *,
    tagged: bool = True,
    assertions: int = 1,
) -> list[Truth]:
    """Each case is in a topic and in a channel. Security cases are among the sound ones."""
    cases, (sound_share, best) = [], SETS[kind]
    for number in range(size):
        lot = draw.random()
        chance = 1.0 if lot < sound_share else 0.0 if lot >= 0.95 else draw.betavariate(3, 1.5)
        info = case_info(number, assertions, is_about_security=tagged and lot < 0.1, tagged=tagged)
        latency_ms = 800 * draw.lognormvariate(0, 0.4)
        cases.append(Truth(info, (chance * best,) * 2, chance * best, chance == 1, latency_ms))
    return cases


def default_policy(cases: list[Truth]) -> str:
    return ""


def one_margin(cases: list[Truth]) -> str:
    return "gate.max_pass_rate_regression = 0.02\n"


def strict_slices(cases: list[Truth]) -> str:
    return one_margin(cases) + 'gate.slices."*".max_pass_rate_regression = 0'


def no_slower_or_dearer(cases: list[Truth]) -> str:
    """On a slice of 40 cases, with no margin to hide a false alarm in."""
    return """
        gate.max_pass_rate_regression = 1
        gate.max_error_rate_regression = false
        [gate.slices.billing]
        max_p95_latency_regression = { value = 0, slack = 0 }
        max_cost_regression = 0
    """


def full_policy(cases: list[Truth]) -> str:
    """Every kind of rule. Each floor is 3 points of its scale under the true value."""
    rate = fmean(each.passes[0] for each in cases)
    contracts = fmean(each.passes[0] for each in cases if TOPICS[0] in each.info.tags)
    score = rate * fmean(PASSING_SCORES) + (1 - rate) * fmean(FAILING_SCORES)
    has_security = any("security" in each.info.tags for each in cases)  # a small set may draw none
    return (
        f"""
        [gate]
        min_pass_rate = {rate - 0.03}
        max_pass_rate_regression = 0.02
        min_mean_score = {score - 0.03 * (SCORE.high - SCORE.low)}
        max_evaluator_error_rate = 0.01
        max_p95_latency_regression = 0.15
        max_cost_regression = {{ value = 0.20, severity = "warning" }}
        [gate.slices.contract-review]
        min_pass_rate = {contracts - 0.03}
        max_pass_rate_regression = 0.0
        [gate.slices."*"]
        max_pass_rate_regression = 0.05
    """
        + "[gate.slices.security]\nmax_failures = 0" * has_security
    )


Change = Callable[[list[Truth], random.Random], None]


def among(
    count: int, pool: Callable[[Truth], bool], risk: str = "normal", **fields: object
) -> Change:
    """Gives these values to `count` cases of the pool."""

    def change(cases: list[Truth], draw: random.Random) -> None:
        fitting = list(filter(pool, cases))
        for case in draw.sample(fitting, min(count, len(fitting))):
            vars(case).update(fields, info=replace(case.info, risk=risk), is_sound=False)

    return change


def sound(case: Truth) -> bool:
    return case.is_sound


def flaky(case: Truth) -> bool:
    return case.passes[0] > 0 and not case.is_sound


def billing(case: Truth) -> bool:
    return "billing" in case.info.tags


def crashing(baseline: float, candidate: float) -> Change:
    return among(sys.maxsize, lambda case: True, crashes=(baseline, candidate))


def losing(passes: float, share: float = 1, pool: Callable[[Truth], bool] = bool) -> Change:
    """In a `share` of the pool's cases, the candidate loses this part of its `passes`."""

    def change(cases: list[Truth], draw: random.Random) -> None:
        for case in filter(pool, cases):
            if draw.random() < share:
                case.passes = case.passes[0], case.passes[1] * (1 - passes)

    return change


def drift_of_both(cases: list[Truth], draw: random.Random) -> None:
    for case in cases:
        if draw.random() < 0.25:
            case.passes = (case.passes[0] * 0.7,) * 2


def trade_places(cases: list[Truth], draw: random.Random) -> None:
    traded = list(filter(flaky, cases))
    for case, other in zip(traded, draw.sample(traded, len(traded)), strict=True):
        case.passes = case.passes[0], other.passes[0]


@dataclass(frozen=True)
class Scenario:
    policy: Callable[[list[Truth]], str]
    changes: tuple[Change, ...] = ()
    blocked: tuple[float, float] = (0, 1)
    """The target: the least and the greatest share of runs that may be blocked."""
    most_failed: float = 1
    most_calls: float = math.inf
    stored_runs: tuple[float, float] = (math.inf, math.inf)
    assertions: int = 1
    drops_as_claimed: bool = False
    """Every case loses as much as an unchanged run of this set says that it can detect."""


_BREAK = among(1, sound, passes=(1, 0))
_TEN_FLAKY_HIGH_RISK = among(10, flaky, "high")
_STORED_BASELINE = (5, math.inf)
MAIN_SCENARIOS = {
    "unchanged": Scenario(default_policy, (), (0, 0.006), most_calls=3.2),
    "stale-memory": Scenario(default_policy, (drift_of_both,), (0, 0.01)),
    "one-breaks": Scenario(default_policy, (_BREAK,), (1, 1)),
    "one-breaks-behind-a-failure": Scenario(
        default_policy, (among(1, sound, always_fail=((0,), (0, 1))),), (1, 1), assertions=5
    ),
    "unchanged-five-assertions": Scenario(default_policy, (), (0, 0.006), assertions=5),
    "one-breaks-five-assertions": Scenario(default_policy, (_BREAK,), (1, 1), assertions=5),
    "three-fall-to-30%": Scenario(default_policy, (among(3, sound, passes=(1, 0.3)),), (0.95, 1)),
    "patchy": Scenario(default_policy, (losing(0.2, share=0.25),), (0.95, 1)),
    "traded": Scenario(default_policy, (trade_places,), most_failed=0.07),
    "even": Scenario(default_policy, (losing(0.05),), (0.9, 1)),
    "flakier": Scenario(default_policy, (losing(0.3, pool=flaky),)),
    "one-falls-to-50%": Scenario(default_policy, (among(1, sound, passes=(1, 0.5)),)),
}
SCENARIOS = MAIN_SCENARIOS | {
    "drop-as-claimed": Scenario(default_policy, (), (0.8, 1), drops_as_claimed=True),
    "unchanged-strict": Scenario(strict_slices, (), (0, 0.02)),
    "one-breaks-strict": Scenario(strict_slices, (_BREAK,), (1, 1)),
    "unchanged-full-policy": Scenario(full_policy, (), (0, 0.05)),
    "unchanged-two-missing": Scenario(one_margin, (among(2, sound, missing=True),)),
    "the-break-goes-missing": Scenario(
        strict_slices, (among(1, sound, passes=(1, 0), missing=True),), (1, 1)
    ),
    "unchanged-ten-flaky-high-risk": Scenario(one_margin, (_TEN_FLAKY_HIGH_RISK,), (0, 0.02)),
    "high-risk-falls-to-50%": Scenario(
        one_margin, (among(1, sound, "high", passes=(1, 0.5)),), (0.8, 1)
    ),
    "unchanged-2%-crash": Scenario(default_policy, (crashing(0.02, 0.02),), (0, 0.05)),
    "crashes-rise-to-8%": Scenario(default_policy, (crashing(0.02, 0.08),), (0.8, 1)),
    "unchanged-latency-and-cost": Scenario(no_slower_or_dearer, (), (0, 0.05)),
    "four-of-40-take-20-times-more": Scenario(
        no_slower_or_dearer, (among(4, billing, toil=20),), (0.95, 1)
    ),
    "stored-unchanged": Scenario(default_policy, stored_runs=_STORED_BASELINE),
    "stored-high-risk-falls-to-10%": Scenario(
        one_margin,
        (among(1, sound, "high", passes=(1, 0.1)),),
        (0.99, 1),
        stored_runs=_STORED_BASELINE,
    ),
    "recorded-once-unchanged": Scenario(default_policy, stored_runs=(1, 1)),
}
_READS_SLICES = (strict_slices, full_policy, no_slower_or_dearer)
_READS_FIGURES = (full_policy, no_slower_or_dearer)

Outcome = tuple[tuple[bool, ...], bool, int, float]
"""Of one call: which assertions passed, whether it first crashed, its score and its latency."""
Drawn = tuple[tuple[Stage, Outcome | None, Outcome | None], ...]


def call(case: Truth, side: int, draw: random.Random, *, with_figures: bool) -> Outcome:
    passed = draw.random() < case.passes[side]
    crashed = case.crashes[side] > 0 and draw.random() < case.crashes[side]
    scores = PASSING_SCORES if passed else FAILING_SCORES
    never = case.always_fail[side]
    passes = tuple([passed and n not in never for n in range(case.info.assertions)])
    if not with_figures:
        return passes, crashed, scores[0], 800
    effort = draw.lognormvariate(0, 0.3) * (case.toil if side else 1)
    return passes, crashed, draw.choice(scores), case.latency_ms * effort


@lru_cache(maxsize=64)
def trial_of(outcome: Outcome) -> Trial:
    passes, crashed, score, latency_ms = outcome
    check = CheckResult(check="facts", outcome="passed", metrics={SCORE.name: score})
    if not all(passes):
        check.outcome, check.assertions = "failed", numbered(passes) if passes[1:] else {}
    return Trial(
        checks=[check], first_attempt_failed=crashed, latency_ms=latency_ms, cost=latency_ms / 1e6
    )


def pairs_of(drawn: Drawn) -> list[Pair]:
    return [
        Pair(stage=stage, baseline=old and trial_of(old), candidate=new and trial_of(new))
        for stage, old, new in drawn
    ]


@lru_cache(maxsize=65_536)
def tracks_in(drawn: Drawn, stages: tuple[Stage, ...]) -> Tracks:
    pairs = pairs_of(drawn)
    return tracks_of([pair for pair in pairs if pair.stage in stages], ["facts"], stored=pairs[0])


def run_case(
    case: Truth, design: Design, draw: random.Random, *, with_figures: bool
) -> tuple[Drawn, int]:
    """The pairs, and the number of controls. Each control is counted as one call."""
    drawn, controls = [], 0
    for step in steps(design, lambda *stages: tracks_in(tuple(drawn), stages)):
        controls += step.needs_control
        for _ in range(step.pairs):
            old, new = (
                call(case, n, draw, with_figures=with_figures) if side in step.sides else None
                for n, side in enumerate(SIDES)
            )
            drawn.append((step.stage, old, new))
    return tuple(drawn), controls


def result_of(case: Truth, design: Design, drawn: Drawn) -> CaseResult:
    return CaseResult(
        id=case.info.id, pairs=pairs_of(drawn), steady=design.steady, adaptive=design.is_adaptive
    )


@lru_cache(maxsize=8)
def settings_of(config: str) -> Settings:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "gate.toml")
        path.write_text(config)
        return load_settings(path, {})


def empty_ledger(
    cases: list[Truth], config: str, stored_runs: tuple[float, float] = (math.inf, math.inf)
) -> Ledger:
    now, infos = datetime.now(UTC), [case.info for case in cases]
    metrics = CORE_METRICS | {SCORE.name: SCORE}
    policy = read_policy(settings_of(config), metrics, infos, infos, now.date())
    setup = Setup(losses_to_confirm=thresholds_for(infos).losses)
    start = RunStart(
        run_id="", started_at=now, setup=setup, policy=policy, metrics=[SCORE], cases=infos
    )
    releases = [
        ReleaseInfo(
            side=side, name=side, kind="simulated", fingerprint=side, stored=runs < math.inf
        )
        for side, runs in zip(SIDES, stored_runs, strict=True)
    ]
    return Ledger(start, releases)


@dataclass
class Simulation:
    scenario: Scenario
    size: int
    kind: str
    memory: int
    """How many outcomes of each case are remembered."""
    draw: random.Random
    calls: int = 0
    _summaries: dict[object, CaseEvidence] = field(default_factory=dict)
    """Most cases end in the same few ways, so the ledger works out each of those only once."""

    def trial(self) -> Report:
        scenario, draw = self.scenario, self.draw
        cases = golden_set(
            self.size,
            draw,
            self.kind,
            tagged=scenario.policy in _READS_SLICES,
            assertions=scenario.assertions,
        )
        config = scenario.policy(cases)
        for change in scenario.changes:
            change(cases, draw)
        if scenario.drops_as_claimed:
            calls, claimed = self.calls, self._run(cases, config).slices[ALL].change.detectable_drop
            losing((claimed or 1) / fmean(case.passes[0] for case in cases))(cases, draw)
            self.calls = calls
        return self._run(cases, config)

    def _run(self, cases: list[Truth], config: str) -> Report:
        ledger = empty_ledger(cases, config, self.scenario.stored_runs)
        for case, design, drawn in self.run_cases(cases, ledger):
            key = case.info.id, case.info.tags, case.info.risk, design.steady, drawn
            if case.missing:
                ledger.add(CaseResult(id=case.info.id, missing=OUTAGE))
            elif known := self._summaries.get(key):
                ledger.summaries[case.info.id] = known
            else:
                ledger.add(result_of(case, design, drawn))
                if len(drawn) <= 3 and self.scenario.policy not in _READS_FIGURES:
                    self._summaries[key] = ledger.summaries[case.info.id]
        return decide(ledger)

    def run_cases(
        self, cases: list[Truth], ledger: Ledger
    ) -> Iterator[tuple[Truth, Design, Drawn]]:
        screening = self._screening(cases, ledger)
        stored, with_figures = self.scenario.stored_runs, self.scenario.policy in _READS_FIGURES
        for case in cases:
            design = Design(
                screening.repetitions(case.info.id, case.info.risk),
                screening.thresholds,
                high_risk=case.info.risk == "high",
                baseline_runs=stored[0],
                candidate_runs=stored[1],
                steady=screening.is_steady(case.info.id),
                remembered_failures=screening.remembered_failures(case.info.id),
            )
            drawn, controls = (), 0
            if not case.missing:
                drawn, controls = run_case(case, design, self.draw, with_figures=with_figures)
            self.calls += controls
            for _, old, new in drawn:
                self.calls += (bool(old) and stored[0] == math.inf) + (
                    bool(new) and stored[1] == math.inf
                )
            yield case, design, drawn

    def _screening(self, cases: list[Truth], ledger: Ledger) -> Screening:
        def outcomes(case: Truth) -> str:
            passes = (self.draw.random() < case.remembered for _ in range(self.memory))
            return "".join([PASSED if passed else FAILED for passed in passes])

        infos, is_live = ledger.start.cases, min(self.scenario.stored_runs) == math.inf
        memory = {case.info.id: outcomes(case) for case in cases if is_live and self.memory}
        tracks = [WHOLE_CASE, "facts", *(f"facts ({n + 1})" for n in range(infos[0].assertions))]
        remembered = Remembered(
            steady=frozenset(name for name, seen in memory.items() if is_steady(seen)),
            failures={name: tracks for name, seen in memory.items() if PASSED not in seen[-4:]},
        )
        keys = {info.id: info.id for info in infos}
        return Screening(RunSettings(), thresholds_for(infos)).with_memory(
            keys, remembered, infos, ledger.start.policy, ledger.metrics
        )


@dataclass
class Result:
    verdicts: Counter[str]
    calls_a_case: float

    def share(self, verdict: str) -> float:
        return self.verdicts[verdict] / self.verdicts.total()

    @property
    def blocked(self) -> float:
        return round(1 - self.share("PASS"), 9)

    def meets(self, scenario: Scenario) -> bool:
        least, most = scenario.blocked
        is_cheap = self.calls_a_case <= scenario.most_calls
        return (
            least <= self.blocked <= most
            and self.share("FAIL") <= scenario.most_failed
            and is_cheap
        )


def simulate(
    name: str, trials: int, size: int = 200, seed: int = 1, kind: str = "typical", memory: int = 4
) -> Result:
    simulation = Simulation(SCENARIOS[name], size, kind, memory, random.Random(f"{name} {seed}"))
    verdicts = Counter(simulation.trial().verdict for _ in range(trials))
    return Result(verdicts, simulation.calls / size / trials)


def target_of(scenario: Scenario) -> str:
    least, most = scenario.blocked
    parts = [f"blocked {least:.1%} to {most:.1%}"] if scenario.blocked != (0, 1) else []
    parts += [f"FAIL up to {scenario.most_failed:.0%}"] if scenario.most_failed < 1 else []
    parts += [f"calls up to {scenario.most_calls}"] if scenario.most_calls < math.inf else []
    return ", ".join(parts)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scenarios", nargs="*", metavar="NAME", help="scenarios; default: all")
    parser.add_argument(
        "--trials", type=int, help="default: 2,000 for the main scenarios, else 500"
    )
    parser.add_argument("--cases", type=int, default=200)
    parser.add_argument("--set", choices=SETS, default="typical")
    parser.add_argument(
        "--memory", type=int, default=4, help="outcomes remembered of each case; 0 is a first run"
    )
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    has_no_trial = options.trials is not None and options.trials < 1
    if set(options.scenarios) - SCENARIOS.keys() or has_no_trial or options.cases < 20:
        parser.error(f"give 1 trial or more, 20 cases or more, and any of: {', '.join(SCENARIOS)}")
    has_targets = (options.cases, options.set, options.memory) == (200, "typical", 4)
    print(f"{options.cases} {options.set} cases, {options.memory} outcomes of each remembered")
    print(
        f"{'':30}{'trials':>7}{'blocked':>8}{'FAIL':>8}{'REVIEW':>8}{'ERROR':>8}{'calls':>7}"
        + "  target" * has_targets
    )
    missed = False
    for name in options.scenarios or SCENARIOS:
        scenario = SCENARIOS[name]
        trials = options.trials or (2000 if name in MAIN_SCENARIOS else 500)
        try:
            result = simulate(
                name, trials, options.cases, options.seed, options.set, options.memory
            )
        except ConfigError as error:  # a rule of the scenario needs a larger slice
            print(f"{name:30}left out: {error.problems[0]}")
            missed |= has_targets
            continue
        shares = "".join(f"{result.share(each):8.2%}" for each in ("FAIL", "NEEDS_REVIEW", "ERROR"))
        row = f"{name:30}{trials:7}{result.blocked:8.2%}{shares}{result.calls_a_case:7.2f}"
        if has_targets:
            missed |= not result.meets(scenario)
            row += f"  {target_of(scenario)}" + ("" if result.meets(scenario) else "  MISSED")
        print(row.rstrip(), flush=True)
    print(f"{time.process_time():.0f} CPU seconds")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
