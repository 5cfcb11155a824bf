import os
import time

import psutil
import pytest
from support.server import Response, completion

from pytest_aigate.releases import hosted


@pytest.fixture(autouse=True)
def _every_run_is_large(monkeypatch):
    monkeypatch.setattr(hosted, "CASES_WORTH_A_HOST", 1)
    monkeypatch.setattr(os, "cpu_count", lambda: 2)


def hosts():
    children = psutil.Process().children()
    return [each for each in children if "pytest_aigate.releases.host_process" in each.cmdline()]


def gate(project, server, *names):
    project.config(f"""
        [run]
        repetitions = 1
        confirm = false
        [releases.old]
        kind = "http"
        url = "{server.url}/old"
        [releases.new]
        kind = "openai"
        model = "m"
        base_url = "{server.url}"
        timeout_s = 3
    """)
    project.cases([{"id": name, "input": name, "expect": {"contains": "ok"}} for name in names])
    return project.run(baseline="old", candidate="new")


def test_replies_failures_and_retries_cross_over_unchanged(project, serve):
    seen, busy = [], iter([Response("", 429, {"retry-after": 0})])

    def answer(request):
        seen.append(len(hosts()))
        name = "good" if request.path == "/old" else request.json["messages"][0]["content"]
        if name == "slow":
            time.sleep(10)
        if name == "busy" and (refusal := next(busy, None)):
            return refusal
        return Response("no", 422) if name == "bad" else completion("ok" * 200_000)

    outcome = gate(project, serve(answer), "good", "busy", "bad", "slow")

    assert set(seen) == {1}
    assert not hosts()
    assert outcome.report["spending"]["calls"] == {"baseline": 4, "candidate": 5}
    problems = {
        c["id"]: c["diagnosis"]["problem"] for c in outcome.report["cases"] if c["diagnosis"]
    }
    assert problems == {"bad": "HTTP 422: no", "slow": "no reply within 3 s"}


def test_a_stop_crosses_over(project, serve):
    empty = Response({"error": {"code": "insufficient_quota"}}, 429)
    server = serve(lambda request: "ok" if request.path == "/old" else empty)

    assert gate(project, server, "a").reason == "QUOTA_EXHAUSTED"


def test_a_host_that_dies_gives_an_error_and_not_a_failure(project, serve):
    server = serve(lambda _: [each.kill() for each in hosts()])

    outcome = gate(project, server, "a", "b")

    assert (outcome.verdict, outcome.reason) == ("ERROR", "WORKER_CRASHED")
