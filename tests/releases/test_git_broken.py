"""A change that mends a revision which cannot start, or answers nothing."""

import pytest
from support.stored import cases, commit

GOOD = "def answer(text): return text + '.'\n"
HALF = "def answer(text): return text.replace('q1', 'no') + '.'\n"
CRASHES = "def answer(text): return text + stop\n"
NO_START = "import nowhere\n" + GOOD
CONFIG = """
[run]
baseline = "main"
candidate = "python:app:answer"
[releases.main]
kind = "git"
ref = "main"
outage_wait_s = 0.1
"""


@pytest.fixture
def mend(project):
    def run(before, after, *options, rules="", count=4, process=False):
        project.cases(cases(count))
        project.config(CONFIG + rules)
        project.write("app.py", before)
        commit(project.path)
        project.write("app.py", after)
        return project.run(*options, process=process)

    return run


def said(run):
    return " ".join(run.output.split())


@pytest.mark.parametrize(("before", "count"), [(CRASHES, 1), (CRASHES, 12), (NO_START, 12)])
def test_a_candidate_that_passes_every_case_may_ship(mend, before, count):
    run = mend(before, GOOD, count=count)

    assert (run.verdict, run.status) == ("PASS", 0), run.output
    assert "Nothing was compared: the baseline, main, cannot start or crashed" in said(run)
    assert run.report["spending"]["calls"]["candidate"] == 2 * count


@pytest.mark.parametrize(
    ("after", "rules"),
    [(HALF, ""), (HALF, "[gate]\nmin_pass_rate = 0.1"), ("def answer(text): return 'no'", "")],
)
def test_any_other_needs_review_whatever_the_floor(mend, after, rules):
    run = mend(CRASHES, after, rules=rules)

    assert run.violations == [("nothing_compared", "all", "NEEDS_REVIEW")], run.output
    assert "c01" in run.report["violations"][0]["cases"]


@pytest.mark.parametrize("before", [NO_START, "def answer(", "import os; os._exit(1)", ""])
def test_a_revision_that_cannot_start_says_why_and_excuses_no_failure(mend, before):
    run = mend(before, HALF)

    assert run.violations == [("nothing_compared", "all", "NEEDS_REVIEW")], run.output
    summary = said(run).partition("aigate: NEEDS_REVIEW")[2]
    top, _, rest = summary.partition("No cause found")
    assert "The baseline cannot start: app:answer cannot be imported" in top
    assert rest
    assert "cannot start" not in rest


@pytest.mark.parametrize("config", ["[run", '[releases.app]\nkind = "python"\ntraget = "app"'])
def test_so_does_one_whose_settings_cannot_be_read(project, config):
    project.cases(cases(2))
    project.write("app.py", GOOD)
    project.config(config)
    commit(project.path)
    project.config(CONFIG + '[releases.app]\nkind = "python"\ntarget = "app:answer"')

    run = project.run(candidate="app")

    assert "The baseline cannot start: gate.toml" in said(run)
    assert [case["candidate"]["passed"] for case in run.report["cases"]] == [2, 2]


def test_a_hard_failure_still_fails(mend, project):
    case = {"id": "leak", "input": "secret", "expect": {"not_contains": "secret", "hard": True}}
    project.cases([case], "golden/hard.yaml")

    assert mend(CRASHES, GOOD).verdict == "FAIL"


@pytest.mark.parametrize("error", ["ConnectionRefusedError", "RuntimeError"])
def test_an_outage_of_what_both_use_is_no_pass(mend, error):
    down = f"def answer(text): raise {error}('the database is down')\n"
    table = '[releases.app]\nkind = "python"\ntarget = "app:answer"\noutage_wait_s = 0.1'

    run = mend(down, down + "# a comment", "--aigate-candidate=app", rules=table)

    assert (run.verdict, run.reason) == ("ERROR", "RELEASE_UNAVAILABLE")


@pytest.mark.slow
@pytest.mark.parametrize(("after", "verdict"), [(GOOD, "PASS"), (HALF, "NEEDS_REVIEW")])
def test_workers_and_shards_reach_the_same_verdict(mend, project, after, verdict):
    assert mend(CRASHES, after, "-n", "2", process=True).verdict == verdict

    for shard in "12":
        project.run(f"--aigate-shard={shard}/2", f"--aigate-report-dir=.aigate/shards/{shard}")
    merged = project.aigate("merge", ".aigate/shards")

    assert merged.verdict == verdict, merged.output
    assert "Nothing was compared" in merged.output


def test_a_feature_comes_with_cases_on_which_the_revision_raises(project):
    project.cases(cases(3))
    project.config(CONFIG)
    project.write("app.py", "def answer(text): return {f'q{n}': f'q{n}.' for n in range(3)}[text]")
    commit(project.path)
    project.write("app.py", GOOD)
    project.cases(cases(7))

    run = project.run()

    assert (run.verdict, "Nothing was compared" in said(run)) == ("PASS", False), run.output


@pytest.mark.parametrize(("tool", "verdict"), [("lookup", "PASS"), ("refund", "FAIL")])
def test_a_change_starts_to_report_tools_and_forbids_one(project, tool, verdict):
    project.cases(cases(3))
    project.config(CONFIG)
    project.write("app.py", GOOD)
    commit(project.path)
    reply = f"{{'output': text + '.', 'tool_calls': [{{'name': '{tool}'}}]}}"
    project.write("app.py", f"def answer(text): return {reply}")
    edited = cases(3)
    edited[0]["expect"]["tools"] = {"forbidden": ["refund"]}
    project.cases(edited)

    run = project.run()

    assert run.verdict == verdict, run.output
