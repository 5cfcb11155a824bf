"""An expectation is edited on purpose, in a case that the candidate does not always pass."""

from itertools import chain, cycle

import pytest
from support.virtual import gate

from pytest_aigate.reports import markdown
from pytest_aigate.reports.summary import summarise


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


def test_a_slip_in_it_is_chance_and_no_failure_of_the_baseline():
    candidate = release(14, chain("+-", cycle("+")))

    report = gate(cases(14), release(30, cycle("+")), candidate, base=(cases(30), "")).report

    text, runs = markdown.render(summarise(report)), report.cases[0].candidate.runs
    assert (report.verdict, report.cases[0].excused) == ("PASS", ("chance",))
    assert f"| returns | intended change; trials passed: {runs - 1}/{runs} |" in text
    assert not any(words in text for words in ("fixed", "baseline has too", "of these too"))


def test_it_may_be_as_flaky_as_the_baseline_was():
    old, new = release(30, cycle("++-")), release(14, cycle("+-+"))

    assert gate(cases(14), old, new, base=(cases(30), "")).verdict == "PASS"


def test_the_old_form_sees_the_replies_that_came_after_its_own_pairs():
    said = chain(["14 days"] * 2, cycle(["14 days, you fool"]))

    async def rude(call):
        return "It is free." if call.input == "shipping" else next(said)

    before = cases(30)
    before[0]["expect"] = {"not_contains": "fool"}

    run = gate(cases(14), release(30, cycle("+")), rude, base=(before, ""))

    assert run.violations == [("edited_case", "NEEDS_REVIEW")]
