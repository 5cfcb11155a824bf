import pytest

POLICY = {"id": "policy", "text": "Returns take 30 days."}
FAQ = {"id": "faq", "text": "Ask us."}
OTHER = {"id": "tenant-b", "text": "Returns take 60 days."}
LOOKUP = {"name": "lookup", "arguments": {"order": 7}, "result": "30"}
REFUND = {"name": "refund", "arguments": {"order": 7}}
GOOD = {
    "output": "You have 30 days [policy].",
    "evidence": [POLICY, FAQ],
    "tool_calls": [LOOKUP, REFUND],
    "latency_ms": 1,
}
WRONG = {"output": "You have 60 days [policy]."}
TEXT = {"contains": "30 days"}
ALL = TEXT | {
    "documents": {"expected": ["policy"], "forbidden": ["tenant-b"]},
    "citations": True,
    "tools": {"calls": ["refund"], "once": ["refund"], "forbidden": ["delete"]},
    "budget": {"max_latency_ms": 5},
}
TEXT_DIFFERENCE = 'the text from character 10 was "30 days [policy].", now "60 days [policy]."'


def diagnosed(project, expect, baseline, candidate):
    project.cases([{"id": "a", "input": "q", "expect": expect}])
    releases = {
        side: project.recording(f"{side}.jsonl", [{"case_id": "a"} | GOOD | row for row in rows])
        for side, rows in (("baseline", baseline), ("candidate", candidate))
    }
    run = project.run(**releases)
    diagnosis = project.results()["a"]["diagnosis"]
    assert run.case("a")["component"] == diagnosis["component"]
    return diagnosis["component"], diagnosis.get("difference", "")


@pytest.mark.parametrize(
    ("expect", "change", "component", "difference"),
    [
        (ALL, {"evidence": None}, "judge", ""),
        (ALL, {"error": "crashed"}, "operations", ""),
        (ALL, {"latency_ms": 9}, "operations", ""),
        (ALL, {"evidence": [POLICY, OTHER]}, "permission", "document 2 was faq, now tenant-b"),
        (
            ALL,
            {"tool_calls": [LOOKUP, "delete"]},
            "permission",
            'tool call 2 was refund({"order": 7}), now delete()',
        ),
        (
            ALL,
            WRONG | {"evidence": [FAQ], "tool_calls": []},
            "retrieval",
            "document 1 was policy, now faq",
        ),
        (
            ALL,
            {"evidence": [FAQ, POLICY], "tool_calls": [LOOKUP, REFUND, REFUND]},
            "tool",
            'document 1 was policy, now faq; tool call 3 was absent, now refund({"order": 7})',
        ),
        (ALL, {"output": "30 days [old]"}, "citation", "citation 1 was policy, now old"),
        (TEXT, WRONG, "generation", TEXT_DIFFERENCE),
        # With no check on a stage, a wrong answer is put down to the stage that fed it.
        (
            TEXT,
            WRONG | {"evidence": [OTHER, FAQ]},
            "retrieval",
            "document 1 was policy, now tenant-b",
        ),
        (
            TEXT | {"documents": {"forbidden": ["x"]}},
            WRONG | {"evidence": [POLICY | {"text": "60 days"}, FAQ]},
            "retrieval",
            "document 1, policy, has another text",
        ),
        (
            TEXT,
            WRONG | {"tool_calls": [LOOKUP | {"result": "60"}, REFUND]},
            "tool",
            'tool call 1, lookup({"order": 7}), has another result',
        ),
        # Not so if the stage's own check passed, or only the order changed, or only a citation.
        (
            TEXT | {"documents": "policy"},
            WRONG | {"evidence": [POLICY]},
            "generation",
            "document 2",
        ),
        (TEXT, WRONG | {"evidence": [FAQ, POLICY]}, "generation", "document 1"),
        (TEXT, {"output": "No idea."}, "generation", "citation 1 was policy, now absent; the text"),
    ],
)
def test_the_component_and_the_first_difference(project, expect, change, component, difference):
    found = diagnosed(project, expect, [{}] * 2, [change] * 2)

    assert found[0] == component
    assert found[1].startswith(difference) if difference else not found[1]


def test_what_varies_among_passing_runs_is_no_cause(project):
    def stamped(number):
        return {
            "tool_calls": [LOOKUP | {"result": f"at {number}"}],
            "evidence": [POLICY, str(number)],
        }

    found = diagnosed(project, TEXT, [stamped(1), stamped(2)], [WRONG | stamped(3)] * 2)

    assert found[0] == "generation"


def test_one_failed_trials_odd_documents_are_no_cause(project):
    project.config("[run]\nrepetitions = 3")
    failures = [WRONG | {"evidence": [OTHER]}, WRONG, WRONG]

    assert diagnosed(project, TEXT, [{}] * 3, failures)[0] == "generation"


def test_a_fault_that_the_baseline_shares_is_not_named(project):
    found = diagnosed(project, TEXT | {"documents": "absent"}, [{}], [WRONG])

    assert found == ("generation", TEXT_DIFFERENCE)


def test_structured_output_differs_at_a_field(project):
    old, new = ({"structured_output": {"route": {"to": each}}} for each in ("billing", "sales"))

    found = diagnosed(project, {"paths": {"$.route.to": "billing"}}, [old], [new])

    assert found[1] == 'in the structured output, $.route.to is "sales", not "billing"'
