"""Remote datasets, hidden ones, and tiers."""

import json
import socket
import threading

import pytest
import yaml
from support import echo
from support.echo import BROKEN, case, passing
from support.server import HANG_UP, Response

LOCAL = [case("shared"), case("stale")]
REMOTE = [case("fresh"), case("newer"), case("shared")]


def as_file(cases, **dataset):
    return yaml.safe_dump({"cases": cases} | ({"dataset": dataset} if dataset else {}))


def with_remote(project, url, keys='fallback = "golden/support.yaml"'):
    echo.set_up(project, passing(1), rest=f'[datasets.support]\nurl = "{url}"\n{keys}')
    if "golden/support.yaml" in keys:
        project.write("golden/support.yaml", as_file(LOCAL))


def gated(outcome):
    """The dataset's origin and its cases."""
    [origin] = [each["origin"] for each in outcome.report["datasets"] if each["id"] == "support"]
    return origin, [each["id"] for each in outcome.report["cases"] if each["dataset"] == "support"]


def test_it_is_fetched_once_and_all_workers_see_the_same(project, serve):
    answers = iter([as_file(REMOTE), as_file(LOCAL), as_file(LOCAL)])
    server = serve(lambda request: next(answers))
    with_remote(project, server.url)

    outcome = project.run("-n2")

    assert (outcome.verdict, gated(outcome)) == ("PASS", ("remote", ["fresh", "newer", "shared"]))
    assert len(server.requests) == 1
    assert echo.calls(project) == echo.once_each([*passing(1), *REMOTE])


@pytest.mark.parametrize(
    ("answer", "why"),
    [(Response("", 503), "HTTP 503"), (Response("", 404), "HTTP 404"), (HANG_UP, "disconnected")],
)
def test_without_an_answer_the_fallback_is_used_and_the_report_says_why(
    project, serve, answer, why
):
    with_remote(project, serve(lambda request: answer).url)

    outcome = project.run()

    assert (outcome.verdict, gated(outcome)) == ("PASS", ("local", ["shared", "stale"]))
    assert why in outcome.report["notes"][0]


def test_a_server_that_trickles_is_given_up_on(project):
    finished = threading.Event()

    def trickle():
        with listener.accept()[0] as connection:
            connection.sendall(b"HTTP/1.1 200 OK\r\nX-Slow: ")
            while not finished.wait(0.02):
                connection.sendall(b"x")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=trickle, daemon=True)
        thread.start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        with_remote(project, url, 'fallback = "golden/support.yaml"\ntimeout_s = 0.3')
        outcome = project.run()
        finished.set()
        thread.join(60)

    assert "no answer within 0.3 s" in outcome.report["notes"][0]


@pytest.mark.parametrize("keys", ["", 'fallback = "gone.yaml"'])
@pytest.mark.parametrize("args", [[], ["--aigate-dataset=support"]])
def test_a_dataset_that_cannot_be_loaded_at_all_is_an_error(project, serve, keys, args):
    rules = "\n[gate.slices.only-remote]\nmax_failures = 0"
    with_remote(project, serve(lambda request: Response("", 500)).url, keys + rules)

    outcome = project.run(*args)

    assert (outcome.status, outcome.verdict, outcome.reason) == (1, "ERROR", "DATASET_UNAVAILABLE")
    assert echo.calls(project) == {}
    assert (project.aigate("check").status, project.aigate("lock").status) == (1, 4)


@pytest.mark.parametrize("body", ["<html>Sign in</html>", "", "cases: [{id: a, inptu: b}]"])
def test_an_answer_that_is_no_case_file_is_refused_not_replaced_by_old_cases(project, serve, body):
    with_remote(project, serve(lambda request: body).url)

    outcome = project.run()

    assert (outcome.status, echo.calls(project)) == (4, {})
    assert "datasets.support.url:1: " in outcome.output


@pytest.mark.parametrize("keys", ["", 'fallback = "spare/s.yaml"', 'fallback = "golden/_s.yaml"'])
@pytest.mark.parametrize("args", [[], ["golden"]])
def test_it_is_part_of_a_complete_run_wherever_its_file_is(project, serve, keys, args):
    with_remote(project, serve(lambda request: as_file(REMOTE)).url, keys)
    for name in ("spare/s.yaml", "golden/_s.yaml"):
        project.write(name, as_file(LOCAL))

    outcome = project.run(*args)

    assert (outcome.verdict, gated(outcome)) == ("PASS", ("remote", ["fresh", "newer", "shared"]))


def test_a_project_can_have_remote_cases_only(project, serve):
    url = serve(lambda request: as_file(REMOTE)).url
    echo.set_up(project, rest=f'[datasets.support]\nurl = "{url}"')

    assert project.run().verdict == "PASS"


def test_items_keep_their_node_ids_and_point_at_the_file_on_disk(project, serve):
    with_remote(project, serve(lambda request: as_file(REMOTE)).url)

    items, _ = project.pytester.inline_genitems(*project.plugin_args(), "golden/support.yaml")

    lines = {item.nodeid.removeprefix("golden/support.yaml::"): item.location[1] for item in items}
    assert lines == {"fresh": 0, "newer": 0, "shared": 1}
    assert project.run("golden/support.yaml::newer").status == 0
    assert echo.calls(project) == echo.once_each([case("newer")])


def test_the_lock_applies_to_either_source(project, serve):
    answer = [as_file(LOCAL)]
    with_remote(project, serve(lambda request: answer[0]).url)
    project.aigate("lock")
    assert project.run().verdict == "PASS"
    answer[0] = Response("", 503)
    assert project.run().verdict == "PASS"

    answer[0] = as_file(REMOTE)
    assert project.run().reason == "DATASET_CHANGED"
    assert project.aigate("lock").status == 0
    assert "its fallback differs" in project.aigate("check").output
    answer[0] = Response("", 503)
    assert project.run().reason == "DATASET_CHANGED"

    answer[0] = as_file([case("shared", risk="high")])
    assert "give it a new `version` there" in project.aigate("lock", "--bump").output


def test_its_token_goes_to_its_server_only(project, serve, monkeypatch):
    monkeypatch.setenv("CASES_TOKEN", "s3cret-value-1")
    elsewhere = serve(lambda request: as_file(REMOTE))
    server = serve(lambda request: Response("", 302, {"location": elsewhere.url}))
    keys = 'fallback = "golden/support.yaml"\nheaders = { X-Key = "${CASES_TOKEN}" }'
    with_remote(project, server.url + "?accessToken=${CASES_TOKEN}", keys)

    outcome = project.run()

    assert (server.requests[0].headers["X-Key"], elsewhere.requests) == ("s3cret-value-1", [])
    written = [*project.journals(), *(project.path / "aigate-report").iterdir()]
    assert "s3cret" not in outcome.output + "".join(path.read_text() for path in written)

    monkeypatch.setenv("CASES_TOKEN", "s3cret\nvalue-1")
    with_remote(project, server.url, keys)
    assert "a header holds a line break" in project.run().report["notes"][0]

    monkeypatch.delenv("CASES_TOKEN")
    assert "CASES_TOKEN is not set" in project.run().report["notes"][0]
    assert len(server.requests) == 1


def test_a_missing_certificate_file_is_a_reason_and_no_crash(project, serve, monkeypatch):
    pytest.importorskip("httpx", "0.28", reason="earlier versions pass over a missing file")
    with_remote(project, serve(lambda request: as_file(REMOTE)).url)
    monkeypatch.setenv("SSL_CERT_FILE", "nowhere.pem")

    assert "SSL_CERT_FILE cannot be used" in project.aigate("check").output


def test_a_dataset_that_its_fallback_hides_stays_hidden(project, serve):
    with_remote(project, serve(lambda request: as_file(REMOTE)).url)
    project.write("golden/support.yaml", as_file(LOCAL, id="support", hidden=True))

    assert "Dataset support: 3 cases, remote, hidden" in project.aigate("check").output


def test_a_dataset_that_the_run_leaves_out_is_not_fetched_or_missed(project, serve):
    server = serve(lambda request: as_file([case("far", tags="remote")]))
    waiver = '[[waivers]]\ncase = "far"\nreason = "r"\nuntil = 2999-01-01'
    with_remote(project, server.url, f"[gate.slices.remote]\nmax_failures = 0\n{waiver}")
    project.cases(as_file(passing(2), id="core"))
    project.aigate("lock")

    outcome = project.run("--aigate-dataset=core")

    assert (outcome.verdict, len(server.requests)) == ("PASS", 1)
    assert "max_failures on remote: this run leaves it out" in outcome.report["not_checked"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('[datasets.support]\nurl = "ftp://x"', "not an HTTP address"),
        ('[datasets."../up"]\nurl = "URL"', "name a dataset with letters"),
        ('[datasets.support]\nfallback = "a.yaml"', "fallback needs a url"),
        ('[datasets.support]\nurl = "URL"\nfalback = "a.yaml"', "did you mean 'fallback'?"),
        ('[datasets.other]\nurl = "URL"', "its file says it is 'support'"),
        ("[datasets.cor]\nhidden = true", "did you mean 'core'?"),
    ],
)
def test_a_mistake_in_its_table_is_refused(project, serve, table, message):
    url = serve(lambda request: as_file(REMOTE, id="support")).url
    echo.set_up(project, as_file(passing(1), id="core"), rest=table.replace("URL", url))

    outcome = project.run()

    assert (outcome.status, message in outcome.output) == (4, True), outcome.output


@pytest.mark.parametrize("table", ["", "[datasets.exam]\nhidden = true"])
def test_a_hidden_datasets_text_is_in_no_report(project, table):
    echo.set_up(project, [*passing(2), case("open", f"{BROKEN} visible-words")], rest=table)
    secret = case("q", f"{BROKEN} covert-input", description="covert-note")
    secret["expect"] = {"contains": "covert-input", "reference": "covert-reference"}
    project.cases(as_file([secret], id="exam", hidden=not table), "golden/exam.yaml")
    project.write(
        "app.py", echo.APP.replace("        with open", "        print(text)\n        with open")
    )

    outcome = project.run("-v", "-rA", "--showlocals", "--junitxml=junit.xml", "--json-report")

    assert outcome.case("q")["change"] == "broken"
    files = [*(project.path / "aigate-report").iterdir(), *project.path.glob("*.[xj][ms][lo]*")]
    everything = outcome.output + "".join(path.read_text() for path in files)
    assert ("covert" in everything, "visible-words" in everything) == (False, True)


TIERS = """
[gate.slices.deep]
max_failures = 0

[budget]
max_calls = 1

[profiles.pr]
run = { tags = ["smoke"], repetitions = 1 }
budget = { max_calls = false }

[profiles.incidents]
run = { sources = "incident", baseline = false }
budget = { max_calls = 50 }

[profiles.release]
budget = { max_calls = 50 }
gate = { slices = { deep = { max_failures = false } }, max_pass_rate_regression = 0.5 }
"""


@pytest.fixture
def tiers(project):
    echo.set_up(project, as_file(passing(2, tags="smoke"), id="core", version="1.10"), rest=TIERS)
    extra = [case("hurt", BROKEN, tags="deep"), case("outage", source="incident")]
    project.cases(as_file(extra, id="extra"), "golden/extra.yaml")
    return project


@pytest.mark.parametrize(
    ("args", "verdict", "cases"),
    [
        (["--aigate-profile=pr"], "PASS", ["c0", "c1"]),
        (["--aigate-profile=incidents"], "PASS", ["outage"]),
        (["--aigate-profile=release"], "PASS", ["c0", "c1", "hurt", "outage"]),
        (["--aigate-profile=release", "--aigate-dataset=core@1.10"], "PASS", ["c0", "c1"]),
        (["--aigate-profile=pr", "--aigate-dataset=extra"], "ERROR", []),
        (
            ["--aigate-dataset=core", "--aigate-dataset=extra"],
            "ERROR",
            ["c0", "c1", "hurt", "outage"],
        ),
    ],
)
def test_a_tier_is_a_complete_run_with_its_own_policy_and_budget(tiers, args, verdict, cases):
    outcome = tiers.run(*args)

    assert (outcome.verdict, [each["id"] for each in outcome.report["cases"]]) == (verdict, cases)
    assert outcome.status == (verdict != "PASS")
    assert {name for _, name in echo.calls(tiers)} <= set(cases)


def test_rules_on_slices_that_a_tier_leaves_out_are_listed(tiers):
    report = tiers.run("--aigate-profile=pr").report

    assert "max_failures on deep: this run leaves it out" in report["not_checked"]
    assert (report["setup"]["profile"], report["setup"]["repetitions"]) == ("pr", 1)


def test_another_version_of_a_dataset_is_refused(tiers):
    outcome = tiers.run("--aigate-dataset=core@1.1")

    assert (outcome.status, "is at version 1.10, not 1.1" in outcome.output) == (4, True)


def test_check_counts_the_cases_of_each_tier(tiers):
    found = json.loads(tiers.aigate("check", "--json").output)

    assert (found["ok"], found["profiles"]) == (True, {"pr": 2, "incidents": 1, "release": 4})
