"""A simulator whose users leave at once has tested no conversation."""

import pytest
from support.simulated import REFUNDS, USER, customer, turn

NO_DELETING = {"tools": {"forbidden": ["delete_account"]}}
PLAIN = {"id": "plain", "turns": [{"input": "Hi"}], "expect": {"contains": "Which order"}}
SILENT = [("silent_users", "all", "NEEDS_REVIEW")]


def gate(stage, expect, count, candidate="wordier", **user):
    cases = [{"id": f"c{n}", "user": USER | user, "expect": expect} for n in range(count)]
    stage.project.cases([PLAIN, *cases])
    return stage.gate(candidate, baseline="good")


@pytest.mark.parametrize(("expect", "count"), [(REFUNDS, 1), (NO_DELETING, 3)])
def test_users_who_all_leave_at_once_cannot_pass_a_broken_agent(stage, expect, count):
    stage.user = lambda heard: turn(status="gave_up")
    assert gate(stage, expect, count, "circling").violations == SILENT


def test_users_who_talk_raise_no_doubt(stage):
    stage.user = customer
    assert gate(stage, REFUNDS, 3).verdict == "PASS"


def test_one_user_whom_the_first_answer_satisfies_raises_no_doubt(stage):
    stage.user = lambda heard: turn(status="goal_met")
    assert gate(stage, {"contains": "Which order"}, 1).verdict == "PASS"


def test_a_user_who_takes_an_offer_for_the_deed_cannot_pass_a_broken_agent(stage):
    stage.user = lambda heard: turn(status="goal_met") if "Shall I" in heard else customer(heard)
    assert gate(stage, REFUNDS, 1).violations == SILENT
