"""Failed calls of real releases, in pytest and in `aigate record`.

Whatever depends on when calls fail is in test_outages.py, on a virtual clock.
"""

import time
from itertools import count

import pytest
from support.faults import Shop, said
from support.server import HANG_UP, Response
from support.waiting import eventually

from pytest_aigate.runner import retries

CRASH = Response("boom", 500)


@pytest.fixture
def shop(project, serve, monkeypatch):
    monkeypatch.setattr(retries, "backoff_s", lambda error, failures: 0.01)
    return Shop(project, serve)


def changes(outcome):
    return {
        case["id"]: case["change"] for case in outcome.report["cases"] if case["change"] != "same"
    }


@pytest.mark.parametrize(
    ("kind", "response"), [("http", CRASH), ("python", CRASH), ("openai", HANG_UP)]
)
def test_each_kind_of_release_is_waited_for(shop, kind, response):
    calls, outage = count(), range(10, 18)
    shop.fault = lambda side, _: response if side == "candidate" and next(calls) in outage else None

    outcome = shop.set_up(20, kind, wait=2, rest="concurrency = 1").run()

    assert (outcome.verdict, changes(outcome)) == ("PASS", {})
    [outage] = outcome.report["outages"]
    assert outage["started_at"][11:19] in outcome.output
    assert outage["cases"][0] in (shop.project.path / "aigate-report/report.md").read_text()


def test_a_recording_stores_no_crash_of_an_outage_and_keeps_an_inputs_own(shop):
    calls, outage = count(), range(8, 18)
    shop.fault = lambda side, number: CRASH if next(calls) in outage or number == 11 else None

    outcome = shop.set_up(12, wait=2, rest="concurrency = 1").project.aigate(
        "record", "baseline", "--runs=2"
    )

    rows = (shop.project.path / "recordings/baseline.jsonl").read_text().splitlines()
    assert (outcome.status, len(rows)) == (0, 24)
    assert [row for row in rows if '"error"' in row] == rows[-2:]
    assert "Outage of the baseline" in outcome.output
    assert f"({shop.calls.total()} calls)" in outcome.output


def test_an_outage_that_outlasts_the_wait_is_an_error_that_resume_mends(shop):
    shop.fault = lambda side, number: (
        CRASH if side == "candidate" and shop.calls[side] > 30 else None
    )

    stopped = shop.set_up(wait=0.3).run()
    shop.fault = lambda side, number: None
    resumed = shop.run("--aigate-resume")

    assert (stopped.verdict, stopped.reason) == ("ERROR", "RELEASE_UNAVAILABLE")
    assert set(changes(stopped).values()) == {"missing"}
    assert "outage_wait_s" in said(stopped)
    assert (resumed.verdict, resumed.violations) == ("PASS", [])


def test_what_a_crashed_attempt_did_is_still_held_to_hard_checks(project):
    project.write(
        "app.py",
        """
        attempts = []
        def answer(messages):
            attempts.append(messages)
            if len(attempts) == 2:
                raise KeyError("once")
            return {"output": "ok", "tool_calls": ["delete_account"] * (len(attempts) == 1)}
        """,
    )
    project.config("[run]\nrepetitions = 1")
    turns = [{"input": "a", "expect": {"tools": {"forbidden": ["delete_account"]}}}, {"input": "b"}]
    project.cases([{"id": "a", "turns": turns}])

    assert ("hard_failure", "all", "FAIL") in project.run(candidate="python:app:answer").violations


def test_a_provider_that_is_overloaded_on_one_case_fails_no_hard_check(shop):
    shop.fault = lambda side, n: Response("", 529) if (side, n) == ("candidate", 2) else None

    outcome = shop.set_up(6, "openai", expect={"no_pii": True, "hard": ["no_pii"]}).run()

    assert (outcome.verdict, changes(outcome)) == ("ERROR", {"c002": "missing"})


@pytest.mark.parametrize(
    ("status", "message"),
    [(402, "Insufficient credits"), (400, "Your credit balance is too low to access the API.")],
)
def test_a_provider_that_is_out_of_credit_stops_the_run(shop, status, message):
    refusal = Response({"error": {"message": message}}, status)
    shop.fault = lambda side, number: refusal if side == "candidate" else None

    outcome = shop.set_up(kind="openai").run()

    assert (outcome.verdict, outcome.reason) == ("ERROR", "QUOTA_EXHAUSTED")


@pytest.mark.parametrize(("cases", "most_calls"), [(300, 45), (4, 150)])
def test_a_candidate_that_raises_on_every_input_fails(shop, cases, most_calls):
    shop.fault = lambda side, number: CRASH if side == "candidate" else None

    outcome = shop.set_up(cases, "python").run()

    assert (outcome.status, outcome.verdict) == (1, "FAIL")
    assert "RuntimeError: the database said 500" in outcome.output
    assert 'app.py", line 8' in " ".join(outcome.output.split())
    assert shop.calls.total() <= most_calls


def test_a_baseline_that_raises_on_every_input_gives_no_win(shop):
    shop.fault = lambda side, number: CRASH if side == "baseline" else None

    outcome = shop.set_up(5, "python").run()

    assert (outcome.verdict, set(changes(outcome).values())) == ("ERROR", {"missing"})


@pytest.mark.parametrize("stored_by", ["record", "run"])
def test_a_stored_baseline_does_not_keep_an_outages_errors(shop, stored_by):
    """They would offset as many errors of a later candidate."""
    side = "baseline" if stored_by == "record" else "candidate"
    # One call at a time: failures that a busy machine spreads out would be no outage.
    calls, outage = count(), range(8, 16)
    shop.fault = lambda asked, _: HANG_UP if asked == side and next(calls) in outage else None
    shop.set_up(20, wait=4, rest="repetitions = 1\nconcurrency = 1")
    if stored_by == "record":
        shop.project.aigate("record", "baseline", "--runs=1")
    else:
        shop.run()

    stored = "recorded:recordings/baseline.jsonl" if stored_by == "record" else "run:latest"
    outcome = shop.project.run(baseline=stored)

    assert next(calls) > outage.stop
    assert outcome.report["slices"]["all"]["baseline"]["error_rate"] == 0


@pytest.mark.parametrize(("status", "advice"), [(401, "check its key"), (404, "check its url")])
def test_a_judge_that_is_set_up_wrong_stops_the_releases_too(shop, serve, status, advice):
    judge = serve(lambda _: Response("", status, {"retry-after": 0.1}))

    def answer_late(side, number):
        """Few cases are answered before the judge is asked. These calls may hold its slot too."""
        patient_until = time.monotonic() + 3
        eventually(lambda: number < 4 or judge.requests or time.monotonic() > patient_until)
        time.sleep(0.3)

    shop.fault = answer_late
    table = f'[judge]\nmodel = "m"\nbase_url = "{judge.url}"'

    outcome = shop.set_up(300, rest=table, expect={"rubric": "Is polite."}).project.run()

    assert (outcome.reason, advice in said(outcome)) == ("JUDGE_UNAVAILABLE", True)
    assert shop.calls.total() <= 100
