import time

import psutil
import pytest
from support.server import Response, completion

pytestmark = pytest.mark.skipif(psutil.cpu_count() < 2, reason="one core gets no second process")


def hosts():
    children = psutil.Process().children(recursive=True)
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
    project.write("golden/_notes.yaml", "#" * 100_000)
    return project.run(baseline="old", candidate="new", process=True)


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


def test_a_client_that_the_project_patches_makes_its_calls_here(project, serve):
    project.write(
        "conftest.py",
        """
        import httpx

        async def mocked(self, request):
            return httpx.Response(200, text="ok")

        httpx.AsyncHTTPTransport.handle_async_request = mocked
        """,
    )
    server = serve(lambda _: completion("ok"))

    assert gate(project, server, "a").verdict == "PASS"
    assert [request.path for request in server.requests] == ["/chat/completions"]


def test_a_host_name_that_the_project_redirects_is_called_from_here(project, serve):
    named, meant = serve(lambda _: completion("no")), serve(lambda _: completion("ok"))
    project.write(
        "conftest.py",
        f"""
        import socket

        class Redirected(socket.socket):
            def connect(self, address):
                super().connect(("127.0.0.1", {meant.url.rpartition(":")[2]}))

        socket.socket = Redirected
        """,
    )

    assert gate(project, named, "a").verdict == "PASS"
    assert not named.requests


def test_the_host_reads_relative_paths_as_pytest_does(project, serve):
    server = serve(lambda _: " ".join(each.cwd() for each in hosts()))
    project.write("evals/gate.toml", "[run]\nrepetitions = 1")
    case = f"id: a\ninput: a\nexpect: {{exact: '{project.path.resolve()}'}}\n"
    project.write("evals/golden/a.yaml", case + "#" * 100_000)

    outcome = project.run("--aigate-config=evals/gate.toml", candidate=server.url, process=True)

    assert outcome.status == 0
