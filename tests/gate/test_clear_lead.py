"""A case that falls far is followed up, although the baseline slips now and then."""

from itertools import chain, cycle

import pytest
from support.virtual import gate

CASES = [{"id": name, "input": name, "expect": {"contains": "yes"}} for name in ("fell", "other")]


def release(first, then):
    outcomes = chain(first, cycle(then))

    async def answer(call):
        return "yes" if call.input == "other" or next(outcomes) == "+" else "no"

    return answer


@pytest.mark.parametrize(
    ("baseline", "candidate"),
    [("++++++++-", "-+-+-+---"), ("+++++++++++++-", "-+-+-+-------+")],
    ids=["both fail once", "the candidate wins once"],
)
def test_it_is_not_put_down_to_chance(baseline, candidate):
    run = gate(CASES, release(baseline, "+"), release(candidate, "---+"))

    assert run.changes["fell"] in ("worse", "broken")
    assert "1 case partly broke" in run.said
