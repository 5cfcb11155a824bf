"""The terminal's last line, JUnit XML and pytest-json-report say what the exit status does."""

import json
from xml.etree import ElementTree

import pytest
from support.reports import HARD, recorded

FINE = {f"fine-{n}": ("ok", "ok!") for n in range(3)}
KNOWN_FAULT = FINE | {"old fault": ("no", "no")}


def outcomes(project, *arguments, **options):
    """The run, and what did not pass by name: in JUnit, and in the JSON report."""
    outcome = project.run(*arguments, "--junitxml=junit.xml", "--json-report", **options)
    suite = ElementTree.parse(project.path / "junit.xml").find("testsuite")
    tags = {"failure": "failures", "error": "errors", "skipped": "skipped"}
    for tag, counter in tags.items():
        assert int(suite.get(counter)) == len(suite.findall(f"testcase/{tag}"))
    report = json.loads((project.path / ".report.json").read_text("utf-8"))
    assert report["exitcode"] == outcome.status
    last_line = outcome.output.strip().splitlines()[-1]
    blocked = {
        bool(outcome.status),
        "failed" in last_line,
        "failed" in report["summary"],
        suite.get("failures") != "0",
    }
    assert len(blocked) == 1, outcome.output
    in_xml = {c.get("name"): e.tag for c in suite.iter("testcase") for e in c if e.tag in tags}
    in_json = {
        test["nodeid"].partition("::")[2]: test["outcome"]
        for test in report["tests"]
        if test["outcome"] != "passed"
    }
    assert len(in_xml) == len(in_json)
    return outcome, in_xml, in_json


def test_a_pass_tolerates_a_failed_case(project):
    outcome, in_xml, in_json = outcomes(project, *recorded(project, KNOWN_FAULT))
    assert (outcome.status, *in_xml.values(), *in_json.values()) == (0, "skipped", "tolerated")
    assert 'name="aigate_verdict" value="PASS"' in (project.path / "junit.xml").read_text()


def test_a_block_names_its_cases(project):
    arguments = recorded(project, FINE | {"leak": ("ok", "no")}, expect=HARD)
    _, in_xml, in_json = outcomes(project, *arguments)
    assert in_xml == {"leak": "failure", "gate": "failure"}
    assert in_json == {"leak": "failed", "gate": "failed"}


@pytest.mark.parametrize(
    ("option", "conftest", "said"),
    [
        ("-kfine-1", "", "this run reached no verdict"),
        ("-ra", "def pytest_aigate_report(report): 1 / 0", "pytest_aigate_report failed"),
    ],
)
def test_a_run_that_fails_with_no_breach_fails_the_gates_testcase(project, option, conftest, said):
    project.write("conftest.py", conftest)
    arguments = recorded(project, FINE)
    outcome, in_xml, _ = outcomes(project, *arguments, "--aigate-require-verdict", option)
    assert (outcome.status, in_xml) == (1, {"gate": "failure"})
    assert said in (project.path / "junit.xml").read_text()


def test_a_required_verdict_with_no_candidate_fails_it_too(project):
    recorded(project, FINE)
    outcome, in_xml, _ = outcomes(project, "--aigate-require-verdict")
    assert (outcome.status, in_xml["gate"]) == (1, "failure")


def test_a_pass_beside_an_ordinary_failure_says_that_the_run_fails(project):
    project.write("test_own.py", "def test_own(): assert False")
    outcome, in_xml, _ = outcomes(project, ".", *recorded(project, FINE))
    assert (outcome.verdict, in_xml) == ("PASS", {"test_own": "failure"})
    assert "The run fails all the same" in outcome.output


def test_junit_may_go_to_a_link(project):
    (project.path / "junit.xml").symlink_to(project.write("elsewhere.xml", ""))
    outcomes(project, *recorded(project, KNOWN_FAULT))
    assert "aigate.tolerated" in (project.path / "elsewhere.xml").read_text()


def test_properties_can_be_left_out(project):
    outcomes(project, *recorded(project, FINE, "[report]\njunit_properties = false"))
    assert "<propert" not in (project.path / "junit.xml").read_text()
