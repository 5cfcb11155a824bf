"""What the service refuses. Every socket here is on loopback."""

import json
import socket
import sys

import pytest
from starlette.datastructures import Headers
from support.service import RUNS

from pytest_aigate.workbench.serve.guards import MAX_BODY_BYTES, TOKEN_VARIABLE, Access
from pytest_aigate.workbench.serve.schemas import Refusal

TOKEN = "0123456789abcdef0123"
GOOD = {"candidate": "good"}


def nothing_started(service):
    return service.get(RUNS, auth=("", TOKEN)).json()["total"] == 0


def test_only_what_the_project_names_is_accepted(shop, start):
    shop.config("[profiles.slow]\nrun = { concurrency = 2 }")
    service = start()
    short_forms = ["cmd:true", "python:os:getcwd", f"{shop.server.url}/good", "recorded:gate.toml"]
    refused = [
        *({"candidate": each} for each in (*short_forms, "run:latest", "git:HEAD", "Good", "")),
        {},
        {"candidate": "production"},
        {"candidate": "\ud800"},
        GOOD | {"baseline": "cmd:true"},
        GOOD | {"baseline": "--aigate-allow-same"},
        GOOD | {"profile": "nightly"},
        GOOD | {"datasets": ["../golden"]},
        GOOD | {"datasets": ["billing@v0"]},
        GOOD | {"budget": {"max_run_cost": 1000}},
        GOOD | {"config": "other.toml"},
        *(GOOD | {"repetitions": each} for each in (0, 6, True, "2", float("nan"))),
        GOOD | {"concurrency": 17},
        GOOD | {"concurrency": 3, "profile": "slow"},
    ]

    for body in refused:
        headers = {"content-type": "application/json"}
        answer = service.post(RUNS, content=json.dumps(body), headers=headers)
        assert (answer.status_code, type(answer.json()["detail"])) == (422, str), body

    assert "did you mean 'good'?" in service.post(RUNS, json={"candidate": "god"}).text
    assert "is not JSON" in service.post(RUNS, content="{candidate: good}", headers=headers).text
    assert nothing_started(service)


def test_neither_addopts_nor_a_resume_lifts_the_budget(shop, start, monkeypatch):
    shop.config("[budget]\nmax_calls = 6\n[profiles.free]\nbudget = { max_calls = false }")
    shop.project.write("pytest.ini", "[pytest]\naddopts = --aigate-profile=free\ntestpaths = other")
    shop.project.write("other/test_other.py", "open('ran', 'w')")
    monkeypatch.setenv("PYTEST_ADDOPTS", "--aigate-baseline=bad")
    monkeypatch.setenv(TOKEN_VARIABLE, TOKEN)
    hook = "import os\ndef pytest_sessionstart(): open('names', 'w').write(repr(list(os.environ)))"
    shop.project.write("conftest.py", hook)
    service = start()

    run = service.ended(service.start(repetitions=5))

    assert (run["verdict"], run["reason"]) == ("ERROR", "RUN_ABORTED_BUDGET")
    assert (run["baseline"], run["profile"]) == ("production", None)
    assert len(shop.called()) <= 6
    assert sum(each["skipped"] for each in run["progress"]) == 9
    assert service.post(f"{RUNS}/{run['run_id']}/resume").status_code == 409
    assert not (shop.path / "ran").exists()
    assert TOKEN_VARIABLE not in (shop.path / "names").read_text()


@pytest.mark.parametrize(
    ("args", "token", "expected"),
    [
        (["--host=0.0.0.0"], "", "needs a token"),
        (["--host=::"], "", "needs a token"),
        (["--host="], "", "needs a token"),
        (["--host=localhost.example"], "", "needs a token"),
        (["--allow-host=gate.example"], "", "needs a token"),
        (["--host=0.0.0.0"], "short", "16 or more"),
        (["--allow-host=*"], TOKEN, "write a name"),
    ],
)
def test_it_will_not_start_for_other_machines_without_a_token(
    shop, monkeypatch, args, token, expected
):
    monkeypatch.setenv(TOKEN_VARIABLE, token)
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it tried to listen"))

    outcome = shop.project.aigate("serve", *args)

    assert (outcome.status, expected in outcome.output) == (4, True), outcome.output


def test_without_its_extra_it_says_what_to_install(shop, monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)

    outcome = shop.project.aigate("serve", "--port=0")

    assert (outcome.status, '"pytest-aigate[server]"' in outcome.output) == (4, True)


def test_a_port_in_use_is_a_clear_error(shop):
    outcome = shop.project.aigate("serve", f"--port={shop.server.server_port}")

    assert (outcome.status, "choose another" in outcome.output) == (4, True)


def test_everything_but_health_needs_the_token(shop, start):
    service = start(token=TOKEN)
    paths = service.get("/openapi.json", auth=("anyone", TOKEN)).json()["paths"]
    routes = [(method, path) for path in paths for method in paths[path] if path != "/healthz"]
    wrong = ["", f"Bearer {TOKEN}0", f"Bearer {TOKEN[:-1]}", f"Basic {TOKEN}", "Basic !", TOKEN]

    for method, path in [*routes, ("get", "/"), ("get", "/openapi.json")]:
        assert service.request(method, path, json=GOOD).status_code == 401, path
    for each in (*wrong, "Bearer é".encode()):
        assert service.post(RUNS, json=GOOD, headers={"authorization": each}).status_code == 401

    assert service.get("/healthz").status_code == 200
    assert service.get(RUNS, headers={"authorization": f"Bearer {TOKEN}"}).status_code == 200
    assert nothing_started(service)


def test_another_site_can_neither_start_a_run_nor_read(shop, start):
    service = start()
    foreign = [
        *({"host": each} for each in ("evil.example", "localhost.evil.example", "a@localhost", "")),
        {"host": "evil.example", "origin": "http://evil.example"},
        *({"origin": each} for each in ("http://evil.example", "null", "http://127.0.0.1:1", "")),
        {"sec-fetch-site": "cross-site", "sec-fetch-dest": "script"},
        {"sec-fetch-site": "same-site", "sec-fetch-dest": "iframe"},
    ]

    for headers in foreign:
        assert service.post(RUNS, json=GOOD, headers=headers).status_code == 403, headers
        assert service.get(f"{RUNS}/any/report.html", headers=headers).status_code == 403, headers
    for kind in ("text/plain", "application/x-www-form-urlencoded"):  # all that a form can send
        answer = service.post(RUNS, content=json.dumps(GOOD), headers={"content-type": kind})
        assert answer.status_code == 415

    assert service.post(RUNS, content=json.dumps(GOOD)).status_code == 415

    assert nothing_started(service)
    link = {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}
    for headers in ({"origin": service.url}, {"host": "localhost:1"}, {"host": "[::1]"}, link):
        answer = service.get("/", headers=headers)
        assert answer.status_code == 200, headers
        assert "frame-ancestors 'none'" in answer.headers["content-security-policy"]


def test_on_another_address_it_answers_to_addresses_and_named_hosts_only():
    access = Access("0.0.0.0", TOKEN, ["Gate.example"])  # describes an address, and binds none

    def check(**headers):
        access.check("POST", Headers(headers | {"authorization": f"Bearer {TOKEN}"}))

    check(host="192.0.2.7:8000")
    check(host="gate.example:8000", origin="http://gate.example:8000")
    check(host="127.0.0.1:8000", origin="https://gate.example")
    for headers in (
        {"host": "other.example"},
        {"host": "gate.example", "origin": "http://192.0.2.7"},
    ):
        with pytest.raises(Refusal):
            check(**headers)


def test_a_body_is_limited_with_or_without_a_stated_length(shop, start):
    service = start()
    body = json.dumps(GOOD).encode().ljust(MAX_BODY_BYTES + 1)
    headers = {"content-type": "application/json"}

    for content in (body, iter([body[:100], body[100:]])):
        assert service.post(RUNS, content=content, headers=headers).status_code == 413
    assert 400 <= service.post(RUNS, content="[" * 30_000, headers=headers).status_code < 500
    assert nothing_started(service)


def test_a_runs_path_leads_to_no_other_file(shop, start):
    shop.project.run("--aigate-run-id=one", candidate="good")
    service = start()

    for path in ("one/job.json", "one/..%2F..%2Fgate.toml", "..%2Fruns%2Fone", "%00", "é" * 200):
        assert service.get(f"{RUNS}/{path}").status_code == 404, path


def test_a_browser_gets_a_refusal_as_a_page(shop, start):
    service, browser = start(token=TOKEN), {"accept": "text/html,application/xhtml+xml"}

    unsigned = service.get("/", headers=browser)
    absent = service.get(f"{RUNS}/gone/report.html", headers=browser, auth=("", TOKEN))

    assert (unsigned.status_code, "token as the password" in unsigned.text) == (401, True)
    assert unsigned.headers["www-authenticate"].startswith("Basic")
    assert (absent.status_code, "<p>There is no such run</p>" in absent.text) == (404, True)


def test_reports_follow_the_privacy_rules(shop, start):
    shop.project.run("--aigate-run-id=one", candidate="bad")
    service = start()

    def shows_text():
        reports = service.run("one")["reports"].values()
        return any("private question" in service.get(path).text for path in reports)

    assert shows_text()
    shop.config('[report]\ntext = "hide"')
    assert not shows_text()
    shop.config('[report]\ntext = "show"\nnot TOML')  # so what it says of text is not known
    assert not shows_text()
