import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import echo
from support.echo import case, passing

from pytest_aigate.tools.lock import next_version

CASES = """
    dataset: {id: support, version: v1}
    cases:
      - id: a   # the first
        tags: [x, y]
        input: a é
        expect: {contains: a}
      - {id: b, version: 1.9, input: b é, expect: {contains: b}}
"""


@pytest.fixture
def locked(project):
    echo.set_up(project, CASES)
    assert "Locked 2 cases in gate.lock." in project.aigate("lock").output
    return project


def edit(project, old, new, name="golden/cases.yaml"):
    path = project.path / name
    assert old.encode() in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("contains: a", "contains: é", "changed: a"),
        ("[x, y]", "[x]", "changed: a"),
        ("{contains: b}", "{contains: b, ignore_case: true}", "changed: b"),
        ("{contains: b}", "{contains: b, hard: true}", "changed: b"),
        ("version: 1.9", "version: 1.90", "changed: b"),
        ("{id: b,", "{id: b, status: retired,", "deleted: b"),
        ("{id: b,", "{id: c,", "added: c; deleted: b"),
        ("version: v1", "version: v2", "new dataset version: support"),
    ],
)
def test_an_edit_stops_the_run_before_any_call_and_is_named(locked, old, new, named):
    edit(locked, old, new)

    outcome = locked.run()

    assert (outcome.status, outcome.verdict, outcome.reason) == (1, "ERROR", "DATASET_CHANGED")
    assert (named in outcome.report["violations"][0]["message"], echo.calls(locked)) == (True, {})
    assert locked.aigate("check").status == 1


def test_formatting_notes_drafts_and_moving_do_not_break_the_lock(locked):
    (locked.path / "golden/cases.yaml").unlink()
    locked.cases(
        """
        dataset: {version: "v1", id: support}
        cases:
          - {id: b, version: "1.9", input: 'b é', expect: {contains: [b]}, reviewed: 2026-01-05}
          - {expect: {contains: a}, id: a, tags: [y, x], risk: Normal, input: a é, description: d}
          - {id: idea, input: "?", status: draft}
        """,
        "golden/moved.yml",
    )

    outcome = locked.run()

    assert outcome.verdict == "PASS"
    [dataset] = outcome.report["datasets"]
    lock = json.loads((locked.path / "gate.lock").read_text())
    assert lock["datasets"] == {"support": {"version": "v1", "hash": dataset["hash"]}}
    assert (dataset["tags"], dataset["skipped"]) == ({"x": 1, "y": 1}, 1)
    assert outcome.case("b")["hash"] == lock["cases"]["b"]["hash"]


def test_lock_asks_for_a_new_version_and_takes_it(locked):
    before = (locked.path / "gate.lock").read_bytes()
    edit(locked, "input: b é", "input: b")

    refused = locked.aigate("lock")
    assert (refused.status, (locked.path / "gate.lock").read_bytes()) == (4, before)
    assert "golden/cases.yaml:7: case 'b' changed, but is still at version 1.9" in refused.output

    edit(locked, "1.9", "2.0")
    accepted = locked.aigate("lock").output
    assert "(changed: b)" in accepted
    assert "Dataset 'support' changed, but is still at version v1" in accepted
    assert locked.run().verdict == "PASS"


@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_bump_changes_only_the_versions(locked, start, newline):
    path = locked.path / "golden/cases.yaml"
    text = path.read_text().replace("é", "退 💥")
    path.write_bytes((start + text.replace("\n", newline)).encode())

    result = json.loads(locked.aigate("lock", "--bump", "--json").output)

    assert result["bumped"] == {"a": "2", "b": "1.10"}
    text = text.replace("1.9", "1.10").replace("    tags:", "    version: 2\n    tags:")
    assert path.read_bytes().decode() == start + text.replace("\n", newline)
    assert locked.run().case("b")["version"] == "1.10"


@pytest.mark.parametrize(
    "text",
    [
        "id: a\ninput: OLD\nexpect: {exact: x}",
        "- input: OLD\n  expect: {exact: x}\n  id: a",
        '[{"id": "a", "input": "OLD", "context": {"id": "a"}, "expect": {"exact": "x"}}]',
        "defaults: {version: 1, expect: {exact: x}}\ncases: [{id: a, input: OLD}]",
        "x-b: &b {version: 1, expect: {exact: x}}\ncases:\n- <<: *b\n  id: a\n  input: OLD",
        "{id: z, input: z, expect: {exact: x}}\n---\nid: a\ninput: |\n  OLD\nexpect: {exact: x}",
    ],
)
def test_bump_finds_a_case_in_any_layout(project, text):
    project.cases(text)
    project.aigate("lock")
    edit(project, "OLD", "NEW")

    assert "a is now at version 2." in project.aigate("lock", "--bump").output
    assert "nothing changed" in project.aigate("lock").output


def test_bump_refuses_to_change_a_version_that_other_cases_share(project):
    path = project.cases(
        """
        - {id: a, version: &v 1, input: x, expect: {exact: x}}
        - {id: b, version: *v, input: OLD, expect: {exact: x}}
        """
    )
    project.aigate("lock")
    edit(project, "OLD", "NEW")
    before = path.read_bytes()

    outcome = project.aigate("lock", "--bump")

    assert (outcome.status, path.read_bytes()) == (4, before)
    assert "edit it yourself" in outcome.output


def test_the_lock_covers_cases_that_a_profile_leaves_out(project):
    cases = [*passing(2, tags=["smoke"]), case("other")]
    echo.set_up(project, cases, rest='[profiles.pr]\nrun = { tags = "smoke" }')
    project.aigate("lock", "--profile=pr")
    assert project.run("--aigate-profile=pr").verdict == "PASS"

    project.cases(cases[:2])

    assert project.run("--aigate-profile=pr").reason == "DATASET_CHANGED"


def test_a_profile_with_its_own_golden_folder_has_its_own_lock(project):
    echo.set_up(project, passing(1), rest='[profiles.deep]\nrun = { golden = "deep" }')
    project.cases(passing(2, "d"), "deep/cases.yaml")
    project.aigate("lock")
    assert "run `aigate lock --profile deep`" in project.aigate("check").output

    assert "in gate.deep.lock" in project.aigate("lock", "--profile=deep").output
    assert project.aigate("check").status == 0

    project.cases(passing(1, "d"), "deep/cases.yaml")
    assert project.run("--aigate-profile=deep").reason == "DATASET_CHANGED"


def test_a_lock_of_format_1_still_matches_its_cases(project):
    """A change in how any of these checks is hashed would stop every locked project."""
    shutil.copytree(Path(__file__).with_name("locked"), project.path, dirs_exist_ok=True)

    assert json.loads(project.aigate("check", "--json").output)["lock"] == "matches"


@pytest.mark.parametrize("content", [b"", b"<<<<<<< HEAD", b"\xff", b'{"format": 2}', b"[]"])
def test_a_damaged_lock_is_refused_not_ignored(locked, content):
    locked.write("gate.lock", content)

    for outcome in (locked.run(), locked.aigate("lock"), locked.aigate("check")):
        assert (outcome.status, "gate.lock cannot be read" in outcome.output) == (4, True)


@given(st.text(min_size=1))
def test_the_next_version_is_another(version):
    assert len({version, next_version(version), next_version(next_version(version))}) == 3


def test_the_next_version_raises_the_last_number():
    versions = ["9", "007", "2026.08-v3", "v1-rc", "first"]
    assert list(map(next_version, versions)) == ["10", "008", "2026.08-v4", "v2-rc", "first-2"]
