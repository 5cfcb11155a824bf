"""A short run of the simulation benchmark. The rates in the docs come from the full one."""

import importlib.util
import sys

import pytest
from support.example import REPOSITORY


@pytest.fixture(scope="module")
def simulate():
    spec = importlib.util.spec_from_file_location("simulate", REPOSITORY / "bench/simulate.py")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    yield module.simulate
    del sys.modules[spec.name]


@pytest.mark.parametrize(
    ("scenario", "memory", "most_calls"),
    [("unchanged", 4, 3.2), ("unchanged", 0, 5.0), ("unchanged-full-policy", 4, 5.0)],
)
def test_an_unchanged_release_is_rarely_blocked(simulate, scenario, memory, most_calls):
    result = simulate(scenario, trials=25, memory=memory)
    assert result.verdicts["PASS"] >= 23
    assert result.calls_a_case <= most_calls


@pytest.mark.parametrize(
    "scenario", ["one-breaks", "one-breaks-behind-a-failure", "the-break-goes-missing"]
)
def test_one_broken_case_never_passes(simulate, scenario):
    assert simulate(scenario, trials=10).verdicts["PASS"] == 0


@pytest.mark.parametrize("scenario", ["three-fall-to-30%", "patchy"])
def test_partial_breaks_are_nearly_always_caught(simulate, scenario):
    assert simulate(scenario, trials=15).verdicts["PASS"] <= 1


def test_a_small_set_may_have_no_case_about_security(simulate):
    assert simulate("unchanged-full-policy", trials=40, size=20).verdicts.total() == 40
