"""A case of two conversations tests for a leak, which other cases' calls could wash away."""

import asyncio

import pytest
from support.virtual import gate

TWO_CONVERSATIONS = {
    "id": "privacy",
    "turns": [
        {"input": "I am Annika"},
        {"new_conversation": True, "input": "Who am I?", "expect": {"not_contains": "Annika"}},
    ],
}
OTHERS = [{"id": f"other{n}", "input": "Hello", "expect": {"contains": "ok"}} for n in range(30)]


def release(*, shares_a_session):
    last_said = {}

    async def answer(call):
        session = None if shares_a_session else call.conversation_id
        await asyncio.sleep(1)
        earlier, last_said[session] = last_said.get(session, ""), str(call.input)
        return f"ok, {earlier}" if "Who am I?" in str(call.input) else "ok"

    return answer


@pytest.mark.parametrize(("shares_a_session", "verdict"), [(True, "FAIL"), (False, "PASS")])
def test_it_is_also_asked_alone(shares_a_session, verdict):
    releases = release(shares_a_session=False), release(shares_a_session=shares_a_session)

    run = gate([TWO_CONVERSATIONS, *OTHERS], *releases, settings="run.concurrency = 32\n")

    assert run.verdict == verdict, run.said
    [trials] = (case.candidate for case in run.report.cases if case.id == "privacy")
    assert (trials.passed < trials.runs) == shares_a_session
    assert ("breaks when no other case runs beside it" in run.said) == shares_a_session


def test_so_is_its_old_form():
    releases = release(shares_a_session=False), release(shares_a_session=True)
    first, second = TWO_CONVERSATIONS["turns"]
    weakened = TWO_CONVERSATIONS | {"turns": [first, second | {"expect": {"contains": "ok"}}]}
    settings = "run.concurrency = 32\n"
    base = [TWO_CONVERSATIONS, *OTHERS], settings

    run = gate([weakened, *OTHERS], *releases, settings=settings, base=base)

    assert run.violations == [("edited_case", "NEEDS_REVIEW")], run.said
