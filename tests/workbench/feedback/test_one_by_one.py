import json

import pytest

from pytest_aigate.cli.frame import Invocation
from pytest_aigate.util.yaml_reader import read_yaml
from pytest_aigate.workbench.drafts import approving

DRAFTS = """
    # Kept as typed.
    defaults: {expect: {no_pii: true}}
    cases:
      - id: first
        status: draft
        input: "How long?\\e[2J"
        provenance: {answered: In 30 days., written_by: the model m}
        expect:
          contains: 1.50
          ignore_case: true
          hard: [contains]
          reference: |
            Two
            lines

      - {id: second, status: draft, input: Why?, expect: {contains: a}}
      - id: third   # no checks of its own
        status: draft
        input: Who?
"""


@pytest.fixture
def decide(project):
    project.config()

    def run(*keys, text=DRAFTS):
        path = project.cases(text)
        done = project.aigate("approve", input="".join(f"{key}\n" for key in keys))
        assert done.status == 0, done.output
        return done.output, path.read_text(), read_yaml(path.read_bytes()).documents[0]["cases"]

    return run


def test_each_draft_is_shown_with_its_checks_and_decided_with_one_key(decide):
    output, text, cases = decide("a", "r", "s")
    assert [case["status"] for case in cases] == ["approved", "retired", "draft"]
    assert "Approved 1 and rejected 1; 1 draft left." in output
    for shown in ("(1 of 3)", "In 30 days.", "the model m", "check 1  contains: 1.50", "no_pii"):
        assert shown in output
    assert "\x1b" not in output
    assert all(each in text for each in ("# Kept as typed.", "reference: |", "# no checks of its"))


@pytest.mark.parametrize("ending", [["q"], []], ids=["quitting", "the end of input"])
def test_stopping_keeps_what_was_decided_and_nothing_else(decide, ending):
    *_, cases = decide("A", "1", *ending)
    assert [case["status"] for case in cases] == ["approved", "draft", "draft"]
    assert cases[1]["expect"] == {"contains": "a"}


def test_checks_are_dropped_added_and_replaced(decide):
    keys = ["1", "c", "exact: 007", "a", "c", "contains: [b, c]", "a", "c", "refusal: false", "a"]
    _, text, cases = decide(*keys)
    assert [case["expect"] for case in cases] == [
        {"reference": "Two\nlines\n", "exact": "007"},
        {"contains": ["b", "c"]},
        {"refusal": False},
    ]
    assert text.count("approved") == 3


def test_a_bad_check_or_none_is_refused_and_asked_again(decide):
    bare = "cases:\n- {id: a, status: draft, input: q}"
    output, _, [case] = decide("a", "x", "c", "contians: a", "c", "contains: a", "a", text=bare)
    assert "it has no check" in output
    assert "did you mean 'contains'" in output
    assert (case["status"], case["expect"]) == ("approved", {"contains": "a"})


def test_an_edit_that_an_alias_would_spread_is_not_made(decide):
    shared = """
        cases:
        - {id: a, status: draft, input: q, expect: &same {contains: x}}
        - {id: b, input: r, expect: *same}
    """
    output, text, _ = decide("c", "contains: y", "q", text=shared)
    assert "Not done" in output
    assert "contains: y" not in text


def test_a_key_reads_only_its_own_draft_again(decide, monkeypatch):
    read, cases_in = [], approving.cases_in

    def counting(*arguments):
        read.append(len(cases := cases_in(*arguments)))
        return cases

    monkeypatch.setattr(approving, "cases_in", counting)
    _, _, cases = decide("a", "c", "contains: b", "a", "r")

    assert read == [1, 1, 1, 1]
    assert [case["status"] for case in cases] == ["approved", "approved", "retired"]


def test_an_error_gives_the_line_that_the_draft_has_in_the_file(decide):
    output, text, _ = decide("a", "c", "contians: a", "q")

    line = text[: text.index("id: second")].count("\n") + 1
    assert f"(as it would be):{line}: " in output


def test_defaults_that_follow_the_cases_still_apply(decide):
    late = """
        cases:
        - {id: a, status: draft, input: q}
        - {id: b, status: draft, input: r}
        defaults: {expect: {contains: x}}
    """
    *_, cases = decide("a", "a", text=late)
    assert [case["status"] for case in cases] == ["approved", "approved"]


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"])
def test_an_edit_made_meanwhile_and_the_line_ends_are_kept(project, start):
    project.config()
    path = project.cases(DRAFTS)
    path.write_bytes(start + path.read_bytes().replace(b"\n", b"\r\n"))
    session = approving.Approval(Invocation(project.path / "gate.toml").load_project())
    first, second, _ = map(session.open, session.drafts)

    session.approve(first)
    path.write_bytes(path.read_bytes().replace(b"Kept as typed", b"Typed later"))
    session.approve(second)

    content = path.read_bytes()
    assert content.startswith(start)
    assert b"Typed later" in content
    assert (content.count(b"approved"), content.count(b"\n")) == (2, content.count(b"\r\n"))


def test_json_names_what_was_decided(project):
    project.config()
    project.cases(DRAFTS)
    done = project.aigate("approve", "--json", input="r\na\n")
    summary, _ = json.JSONDecoder().raw_decode(done.output[done.output.index("{\n") :])
    assert ([each["id"] for each in summary["approved"]], summary["rejected"]) == (
        ["second"],
        ["first"],
    )
