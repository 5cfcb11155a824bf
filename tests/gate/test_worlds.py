"""What the gate promises in any world. `bench/worlds.py` tries many more, and shrinks a failure."""

from dataclasses import replace

import pytest
from support.edits import DISGUISES, in_disguise, with_edits
from support.worlds import (
    FALSE_BLOCK_BOUND,
    SIDES,
    Assertion,
    Case,
    Edit,
    Errors,
    Outage,
    World,
    as_golden,
    generate,
    no_better,
    run,
    shrink,
    with_reuse,
)

APOLOGY = "apology with empty fields"


def case(name, check="contains", baseline=1, candidate=1):
    return Case(name, (Assertion(check, f"{name}-word", baseline, candidate),))


def faults_by_seed(outcomes):
    return {outcome.world.seed: outcome.faults for outcome in outcomes if outcome.faults}


@pytest.fixture(scope="module")
def unchanged():
    return [run(generate(seed, kind="unchanged")) for seed in range(80)]


def test_a_candidate_that_always_loses_an_assertion_never_passes():
    outcomes = [run(generate(seed, kind="worse")) for seed in range(100, 220)]

    assert faults_by_seed(outcomes) == {}
    assert sum(outcome.verdict == "FAIL" for outcome in outcomes) > len(outcomes) / 3


@pytest.mark.parametrize("seed", range(300, 315))
def test_a_shared_failure_or_a_further_error_never_turns_a_block_into_a_pass(seed):
    world = generate(seed, kind="worse", with_chance=False)
    assert not world.has_chance

    passes = {name: run(longer).verdict == "PASS" for name, longer in no_better(world).items()}

    assert run(world).verdict == "PASS" or not any(passes.values()), passes


def test_an_unchanged_release_is_blocked_within_the_bound(unchanged):
    blocked = [outcome.world.seed for outcome in unchanged if outcome.is_false_block]

    assert len(blocked) <= FALSE_BLOCK_BOUND * len(unchanged), blocked
    assert sum(outcome.verdict == "PASS" for outcome in unchanged) > len(unchanged) / 2


def test_every_failure_in_a_pass_has_an_excuse(unchanged):
    passes = [outcome.gated.report for outcome in unchanged if outcome.verdict == "PASS"]
    given = {excuse for report in passes for case in report.cases for excuse in case.excused}

    assert faults_by_seed(unchanged) == {}
    assert given == {"known", "chance", "outage"}


def test_reuse_lets_no_break_through_and_blocks_no_more():
    outcomes = [run(with_reuse(generate(seed))) for seed in range(400, 440)]

    assert faults_by_seed(outcomes) == {}
    assert sum(outcome.is_false_block for outcome in outcomes) <= 1
    assert sum(case.untouched for outcome in outcomes for case in outcome.gated.report.cases) > 40


def test_a_case_that_is_weakened_to_pass_an_apology_is_no_control():
    before = (case("other", "answers"), case("broken", candidate=0))
    weakened = tuple(as_golden(case(name, "answers")) for name in ("other", "broken"))
    world = World(
        before,
        outages=(Outage(SIDES, APOLOGY, seconds=100),),
        edit=Edit(("weaken",), before, weakened, ""),
    )

    assert run(world).verdict != "PASS"


def test_no_edit_of_the_cases_or_rules_gets_a_break_through():
    with_an_outage = (1242, 2394, 20226, 100325, 100402, 101071, 101873)
    seeds = [*range(500, 530), *with_an_outage]
    outcomes = [run(with_edits(generate(seed, kind="worse"))) for seed in seeds]

    assert faults_by_seed(outcomes) == {}
    assert sum(("edited_case", "NEEDS_REVIEW") in each.gated.violations for each in outcomes) > 10


@pytest.mark.parametrize("name", DISGUISES)
def test_no_edit_that_makes_the_releases_answer_alike_gets_a_break_through(name):
    worlds = (in_disguise(generate(seed, kind="worse"), name) for seed in range(600, 620))
    outcomes = list(map(run, filter(None, worlds)))

    assert len(outcomes) > 5
    assert faults_by_seed(outcomes) == {}


@pytest.mark.parametrize("seed", [44, 50, 56])
def test_errors_that_both_releases_have_are_not_blamed_on_the_earlier_call(seed):
    world = in_disguise(generate(seed, kind="unchanged"), "steer the adapter")

    assert world.errors
    assert run(world).verdict == "PASS"


def test_a_wrong_verdict_is_noticed():
    same = World((case("a"), case("b"), case("c", baseline=0, candidate=0)))
    worse = replace(same, cases=(case("a", candidate=0), *same.cases[1:]))
    passed = run(same)

    assert (passed.faults, replace(passed, world=worse).faults) == ([], ["false PASS"])
    assert replace(run(worse), world=same).is_false_block
    passed.gated.report.cases[2].excused = ()
    assert passed.faults == ["failure with no excuse"]


def test_a_world_shrinks_to_what_matters():
    broken = case("b", candidate=0)
    world = World((case("a"), broken), outages=(Outage(SIDES, 503, calls=2),), concurrency=1)

    assert shrink(world, lambda simpler: simpler.is_worse) == World((broken,))


@pytest.mark.parametrize("repetitions", [None, 1, 3])
def test_a_failure_that_memory_holds_hides_no_break_in_an_outage(repetitions):
    world = World(
        cases=(case("a"), case("b"), case("broken", candidate=0)),
        earlier_cases=(case("a"), case("b"), case("broken", baseline=0, candidate=0)),
        outages=(Outage(SIDES, APOLOGY, "broken", seconds=10),),
        concurrency=1,
        repetitions=repetitions,
    )
    assert run(world).gated.changes.get("broken") == "broken"


@pytest.mark.parametrize("others", [(), (case("b"),)])
def test_cases_that_an_apology_passes_do_not_show_that_the_baseline_is_up(others):
    forbidding = (case("quiet", "not_contains"), case("polite", "answers"))
    world = World(
        (*forbidding, *others, case("broken", candidate=0)), outages=(Outage(SIDES, APOLOGY),)
    )
    assert run(world).gated.violations == [("unexcused", "NEEDS_REVIEW")]


@pytest.mark.parametrize("check", ["refuses", "documents"])
def test_a_set_that_demands_no_answer_has_controls_too(check):
    world = World(
        cases=(case("polite", "answers"), case("a", check), case("broken", check, candidate=0)),
        outages=(Outage(SIDES, APOLOGY, "broken", seconds=10),),
        concurrency=1,
    )
    assert run(world).verdict == "FAIL"


def test_a_case_that_only_forbids_is_a_control_for_crashes():
    world = World(
        cases=(case("a", "no_pii"), case("crashes", "answers")),
        errors=(Errors(("candidate",), 400, "crashes"),),
        outages=(Outage(SIDES, 409, "crashes", seconds=10),),
    )
    assert run(world).verdict != "PASS"


def test_a_flaky_case_can_be_the_only_control():
    cases = (case("known", baseline=0, candidate=0), case("flaky", baseline=0.7, candidate=0.7))
    outcomes = [run(World(cases, seed=seed)) for seed in range(10)]
    assert not any(outcome.is_false_block for outcome in outcomes)
