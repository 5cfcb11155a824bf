"""An expectation is edited on purpose, in a case that the candidate does not always pass."""

from itertools import chain, cycle

import pytest
from support.virtual import gate


def cases(days):
    return [
        {"id": "returns", "input": "returns", "expect": {"contains": f"{days} days"}},
        {"id": "shipping", "input": "shipping", "expect": {"contains": "free"}},
    ]


def release(days, outcomes):
    async def answer(call):
        if call.input == "shipping":
            return "It is free."
        return f"You have {days} days." if next(outcomes) == "+" else "Returns are possible."

    return answer


@pytest.mark.parametrize(
    ("first", "then", "verdict"),
    [
        ("-+--", "+", "PASS"),
        ("+--+--", "+", "PASS"),
        ("", "+-", "NEEDS_REVIEW"),
        ("+", "-", "NEEDS_REVIEW"),
    ],
)
def test_a_few_slips_do_not_block_it_but_many_do(first, then, verdict):
    candidate = release(14, chain(first, cycle(then)))

    run = gate(cases(14), release(30, cycle("+")), candidate, base=(cases(30), ""))

    assert run.verdict == verdict, run.said
    assert bool(run.report.cases[0].intended) == (verdict == "PASS")
    assert run.calls["candidate"] < 25


def test_it_may_be_as_flaky_as_the_baseline_was():
    old, new = release(30, cycle("++-")), release(14, cycle("+-+"))

    assert gate(cases(14), old, new, base=(cases(30), "")).verdict == "PASS"
