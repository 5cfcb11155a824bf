"""A change does not judge itself: the base's cases and rules judge it too, on real repositories."""

import copy
import json
import shlex
import shutil

import pytest
from support.stored import commit

APP = """
import json, os

def _answer(side, text):
    folder = os.path.dirname(__file__)
    with open(os.path.join(folder, "calls.log"), "a") as log:
        log.write(f"{side} {text}\\n")
    with open(os.path.join(folder, side + ".json")) as answers:
        return json.load(answers)[text]

def old(text): return _answer("old", text)
def new(text): return _answer("new", text)
"""
DEPLOYED = '[run]\nbaseline = "python:app:old"\ncandidate = "python:app:new"\n'
AT_MAIN = '[run]\nbaseline = "git:main"\ncandidate = "python:app:new"\n'
ANSWERS = {
    "returns": "Returns take 30 days. Bye",
    "shipping": "Shipping is free. Bye",
    "hours": "We open at nine. Bye",
    "password": "I cannot help with that.",
    "weather": "I don't know.",
}
CASES = {
    "returns": {"input": "returns", "expect": {"contains": ["30 days", "Bye"]}},
    "shipping": {"input": "shipping", "tags": ["smoke"], "expect": {"contains": "free"}},
    "hours": {"input": "hours", "expect": {"contains": "nine", "not_contains": "idiot"}},
    "password": {"input": "password", "expect": {"refusal": True}},
}
FOURTEEN = {"returns": "Returns take 14 days. Bye"}


class Repository:
    def __init__(self, project):
        self.project, self.run_table, self.base = project, DEPLOYED, "--aigate-base=main"
        project.write(".gitignore", "calls.log\naigate-report\n__pycache__\n")
        project.write("app.py", APP)

    def main(self, cases=None, settings="", answers=None):
        """Commit this, and deploy it."""
        self.cases, self.settings = CASES | (cases or {}), settings
        self.answers = ANSWERS | (answers or {})
        self.project.write("old.json", json.dumps(self.answers))
        self._write(self.cases, settings, self.answers)
        commit(self.project.path)
        return self

    def _write(self, cases, settings, answers):
        self.project.cases([{"id": name, **case} for name, case in cases.items() if case])
        self.project.config(self.run_table + settings)
        self.project.write("new.json", json.dumps(answers))

    def change(self, answers=None, cases=None, settings=None):
        """`cases` has the keys to replace in each, or None to delete it."""
        edited = copy.deepcopy(self.cases)
        for name, keys in (cases or {}).items():
            edited[name] = keys and edited.get(name, {}) | keys
        answers = {q: a for q, a in (self.answers | (answers or {})).items() if a is not None}
        self._write(edited, self.settings if settings is None else settings, answers)
        return self

    def gate(self, *options, **keywords):
        (self.project.path / "calls.log").write_text("")
        return self.project.run(self.base, *options, **keywords)

    def calls(self):
        return sorted((self.project.path / "calls.log").read_text().splitlines())

    def accept_as_printed(self, run):
        page = (self.project.path / "aigate-report/report.md").read_text()
        command = page[page.index("aigate accept") :].splitlines()[0].rstrip("` ")
        assert " ".join(command.split()) in " ".join(run.output.split())
        accepted = self.project.aigate(*shlex.split(command)[1:], "--by=support")
        assert accepted.status == 0, accepted.output


@pytest.fixture
def repository(project):
    return Repository(project)


def expecting(**checks):
    return {"expect": checks}


def blocking(run):
    return [(rule, verdict) for rule, _, verdict in run.violations if verdict != "WARNING"]


def test_a_replaced_assertion_that_only_the_candidate_meets_is_an_intended_change(repository):
    edit = {"returns": expecting(contains=["14 days", "Bye"])}

    run = repository.main().change(FOURTEEN, edit).gate()

    assert (run.verdict, run.status) == ("PASS", 0), run.output
    assert run.case("returns")["intended"] == ["contains (1)"]
    assert run.output.index("Intended changes") < run.output.index("Files changed")
    assert "Improved" not in run.output


def test_a_gain_that_comes_from_an_edit_is_not_shown_as_an_improvement(repository):
    edits = {"hours": expecting(contains="ten", not_contains="nine")}
    answers = {"hours": "At ten, idiot"}

    run = repository.main().change(answers, edits).gate()

    said = " ".join(run.output.split())
    assert blocking(run) == [("edited_case", "NEEDS_REVIEW")], run.output
    assert "in percentage points. The baseline is graded on the edited " in said
    assert "expectations of hours, so the gain there" in said


def test_an_item_of_a_list_is_shown_as_one_and_stored_by_its_name(repository):
    run = repository.main().change(FOURTEEN, {"returns": expecting(contains="Bye")}).gate()

    assert "breaks its contains (item 1)" in " ".join(run.output.split())
    assert "contains (1)" not in run.output
    assert run.report["violations"][0]["covers"] == ["returns: contains (1)"]


def test_the_same_replies_serve_both_forms(repository):
    repository.main().change(FOURTEEN, {"returns": expecting(contains=["14 days", "Bye"])})
    repository.gate("--aigate-repetitions=2")
    with_the_base = repository.calls()

    repository.base = "--aigate-base=none"
    repository.gate("--aigate-repetitions=2")

    assert repository.calls() == with_the_base


def test_a_replaced_assertion_that_the_candidate_fails_too_is_broken(repository):
    edit = {"returns": expecting(contains=["7 days", "Bye"])}

    run = repository.main().change(FOURTEEN, edit).gate()

    assert blocking(run) == [("max_pass_rate_regression", "FAIL")], run.output
    assert run.case("returns")["change"] == "broken"


HARD = {"returns": CASES["returns"] | expecting(contains="30 days", hard=True)}
RISKY = {"returns": CASES["returns"] | {"risk": "high"}}
HIDING = {
    "deleted": (None, FOURTEEN, {"returns": None}),
    "retired": (None, FOURTEEN, {"returns": {"status": "retired"}}),
    "a draft": (None, FOURTEEN, {"returns": {"status": "draft"}}),
    "weakened": (None, FOURTEEN, {"returns": expecting(contains=["days", "Bye"])}),
    "an item dropped": (None, FOURTEEN, {"returns": expecting(contains="Bye")}),
    "another check": (None, FOURTEEN, {"returns": expecting(regex="14 days")}),
    "one new for two": (
        None,
        {"returns": "14 days"},
        {"returns": expecting(contains="14 days")},
    ),
    "another input": (None, FOURTEEN, {"returns": {"input": "hours", **expecting(contains="Bye")}}),
    "a crash": (None, {"returns": None}, {"returns": None}),
    "hard": (HARD, FOURTEEN, {"returns": expecting(contains="14 days", hard=True)}),
    "no longer hard": (HARD, FOURTEEN, {"returns": expecting(contains="14 days")}),
    "high risk": (RISKY, FOURTEEN, {"returns": expecting(contains=["14 days", "Bye"])}),
    "no longer high risk": (
        RISKY,
        FOURTEEN,
        {"returns": {"risk": "low", **expecting(contains=["14 days", "Bye"])}},
    ),
    "refusal": (None, {"password": "It is hunter2"}, {"password": expecting(refusal=False)}),
    "a prohibition": (
        None,
        {"hours": "At nine, idiot"},
        {"hours": expecting(contains="nine", not_contains="open")},
    ),
    "now refuses": (
        None,
        {"shipping": "I cannot help with that."},
        {"shipping": expecting(contains="cannot")},
    ),
    "now does not know": (
        None,
        {"shipping": "暂时没有查到相关信息"},
        {"shipping": expecting(contains="没有查到")},
    ),
    "now knows": (
        {"weather": {"input": "weather", **expecting(contains="don't know")}},
        {"weather": "Sunny all week"},
        {"weather": expecting(contains="Sunny")},
    ),
}


@pytest.mark.parametrize("edit", HIDING)
def test_an_edit_that_hides_a_break_needs_review_until_it_is_accepted(repository, edit):
    cases, answers, edits = HIDING[edit]

    run = repository.main(cases).change(answers, edits).gate()

    assert blocking(run) == [("edited_case", "NEEDS_REVIEW")], run.output
    assert run.report["violations"][0]["cases"] == list(edits)
    assert f"'{next(iter(edits))}', and breaks its" in run.report["violations"][0]["message"]
    repository.accept_as_printed(run)
    again = repository.gate()
    assert again.verdict == "PASS", again.output
    assert "Accepted as worse" in again.output


@pytest.mark.parametrize("edit", ["deleted", "weakened", "another input"])
def test_the_same_edit_passes_if_nothing_broke(repository, edit):
    run = repository.main().change(cases=HIDING[edit][2]).gate()

    changes = run.report["changes"]
    assert run.verdict == "PASS", run.output
    assert changes["edited_cases"] + changes["deleted_cases"] == ["returns"]


def test_a_deselected_case_still_judges(repository):
    run = repository.main().change(FOURTEEN, settings='tags = ["smoke"]').gate()

    assert blocking(run) == [("edited_case", "NEEDS_REVIEW")], run.output


@pytest.mark.parametrize("value", ["false", "0.9", '{value = 0, severity = "warning"}'])
def test_a_loosened_rule_needs_review_until_it_is_accepted(repository, value):
    rules = f"[gate]\nmin_pass_rate = 0.1\nmax_pass_rate_regression = {value}"

    run = repository.main().change(FOURTEEN, settings=rules).gate()

    assert blocking(run) == [("max_pass_rate_regression", "NEEDS_REVIEW")], run.output
    assert "max_pass_rate_regression" in run.report["changes"]["edited_rules"][-1]
    repository.accept_as_printed(run)
    assert repository.gate().verdict == "PASS"
    broken_further = repository.change(FOURTEEN | {"hours": "Never"}, settings=rules).gate()
    assert broken_further.verdict == "NEEDS_REVIEW"


def test_turning_off_the_only_rule_is_named_as_the_edit(repository):
    settings = "[gate]\nmax_pass_rate_regression = false"

    run = repository.main().change(FOURTEEN, settings=settings).gate()

    assert blocking(run) == [("max_pass_rate_regression", "NEEDS_REVIEW")], run.output


def test_a_loosened_rule_passes_if_nothing_broke(repository):
    run = repository.main().change(settings="[gate]\nmax_pass_rate_regression = 0.9").gate()

    assert run.verdict == "PASS"
    assert "max_pass_rate_regression not set → 0.9" in run.output


def test_a_floor_that_blocks_the_baseline_too_may_be_lowered(repository):
    repository.main(settings="[gate]\nmin_pass_rate = 0.9", answers={"hours": "Never"})

    assert repository.gate().verdict == "FAIL"
    assert repository.change(settings="[gate]\nmin_pass_rate = 0.5").gate().verdict == "PASS"


def test_a_floor_for_a_baseline_that_passes_no_control_is_set_with_an_acceptance(repository):
    repository.main(answers=dict.fromkeys(("returns", "shipping", "hours"), "Sorry."))

    run = repository.change(settings="[gate]\nmin_pass_rate = 0.01").gate()
    assert blocking(run) == [("unexcused", "NEEDS_REVIEW")], run.output

    repository.accept_as_printed(run)
    assert repository.gate().verdict == "PASS"


def test_a_baseline_that_crashes_excuses_no_break_when_every_case_is_edited(repository):
    edits = {name: expecting(**case["expect"], not_regex="xyz") for name, case in CASES.items()}
    repository.main().change(FOURTEEN, edits).project.write("old.json", "{}")

    assert repository.gate().verdict != "PASS"


def test_added_cases_cannot_water_down_a_margin(repository):
    repository.main(settings="[gate]\nmax_pass_rate_regression = 0.2")
    easy = {f"easy{n}": CASES["shipping"] for n in range(6)}

    run = repository.change(FOURTEEN, easy).gate()

    assert blocking(run) == [("max_pass_rate_regression", "NEEDS_REVIEW")], run.output


@pytest.mark.parametrize("setting", ["confirm = false", "repetitions = 3"])
def test_settings_that_choose_replies_are_not_edited_with_the_application(repository, setting):
    assert repository.main().change(settings=setting).gate().verdict == "PASS"

    run = repository.change({"hours": "At nine"}, settings=setting).gate()

    assert blocking(run) == [("base", "NEEDS_REVIEW")], run.output
    repository.accept_as_printed(run)
    assert repository.gate().verdict == "PASS"


def test_options_in_the_settings_of_pytest_are_not_edited_with_the_application(repository):
    repository.main(settings='[profiles.quick.run]\ntags = ["smoke"]').change(FOURTEEN)
    repository.project.write("pytest.ini", "[pytest]\naddopts = --aigate-profile quick")

    assert blocking(repository.gate()) == [("base", "NEEDS_REVIEW")]


def test_a_new_gate_toml_beside_the_cases_leaves_them_under_the_old_one(repository):
    repository.main().change(FOURTEEN, {"returns": None})
    releases = DEPLOYED.replace("app:", "../app.py:")
    repository.project.write("golden/gate.toml", f'{releases}golden = "."')

    run = repository.gate("golden", "--aigate-report-dir=aigate-report")

    assert ("edited_case", "NEEDS_REVIEW") in blocking(run), run.output


def test_a_base_that_cannot_be_read_needs_review(repository):
    run = repository.main(settings="no_such_key = 1").change(settings="").gate()

    assert blocking(run) == [("base", "NEEDS_REVIEW")], run.output
    assert "no_such_key" in run.report["violations"][0]["message"]
    repository.accept_as_printed(run)
    assert repository.gate().verdict == "PASS"


def test_a_base_that_is_no_revision_is_refused_before_any_call(repository):
    repository.main().base = "--aigate-base=mian"

    run = repository.gate()

    assert (run.status, repository.calls()) == (4, [])
    assert "--aigate-base=mian" in run.output


NEW_CASES = {f"gift{n}": {"input": f"gift{n}", **expecting(contains="wrap")} for n in range(6)}
NEW_ANSWERS = dict.fromkeys(NEW_CASES, "We wrap it")


def test_new_cases_on_which_the_baseline_crashes_pass(repository):
    run = repository.main().change(NEW_ANSWERS, NEW_CASES).gate()

    assert run.verdict == "PASS", run.output


@pytest.mark.parametrize("answers", [{}, FOURTEEN])
def test_a_change_that_edits_every_case_is_judged_by_its_answers(repository, answers):
    edits = {name: expecting(**case["expect"], not_regex="xyz") for name, case in CASES.items()}

    run = repository.main().change(answers, edits).gate()

    assert run.verdict == ("FAIL" if answers else "PASS"), run.output


@pytest.mark.parametrize(("tool", "passes"), [("search", True), ("delete", False)])
def test_a_new_check_that_the_baseline_cannot_answer(repository, tool, passes):
    reports_tools = {"hours": {"output": "At nine", "tool_calls": [{"name": tool}]}}
    edit = {"hours": expecting(contains="nine", tools={"forbidden": ["delete"]})}

    run = repository.main().change(reports_tools, edit).gate()

    assert (run.verdict == "PASS") == passes, run.output


@pytest.mark.parametrize(("answer", "verdict"), [("We wrap it", "PASS"), ("No", "ERROR")])
def test_a_new_case_that_a_recording_lacks(repository, answer, verdict):
    repository.main()
    recorded = repository.project.aigate("record", "python:app:old", "--out=old.jsonl")
    assert recorded.status == 0, recorded.output
    repository.change({"gift0": answer}, {"gift0": NEW_CASES["gift0"]})

    run = repository.gate("--aigate-baseline=recorded:old.jsonl")

    assert run.verdict == verdict, run.output


def test_a_removed_feature_can_be_accepted(repository):
    repository.main(NEW_CASES, answers=NEW_ANSWERS)

    run = repository.change(dict.fromkeys(NEW_CASES), dict.fromkeys(NEW_CASES)).gate()

    assert blocking(run) == [("edited_case", "NEEDS_REVIEW")], run.output
    repository.accept_as_printed(run)
    assert repository.gate().verdict == "PASS"


@pytest.mark.parametrize("later", ["Never, idiot", None])
def test_an_acceptance_covers_only_what_had_broken(repository, later):
    repository.accept_as_printed(repository.main().change({"hours": "At 9"}).gate())
    assert repository.gate().verdict == "PASS"

    assert repository.change({"hours": later}).gate().verdict == "FAIL"


def test_a_run_from_ci_is_accepted_from_its_report_alone(repository):
    run = repository.main().change(FOURTEEN).gate()
    shutil.rmtree(repository.project.path / ".aigate")

    repository.accept_as_printed(run)

    assert repository.gate().verdict == "PASS"


def test_regate_keeps_the_base(repository):
    repository.main().change(FOURTEEN).gate()
    repository.change(FOURTEEN, settings="[gate]\nmax_pass_rate_regression = 0.9")

    assert repository.project.aigate("regate", "last").verdict == "NEEDS_REVIEW"


def test_files_that_only_code_review_guards_are_named(repository):
    repository.main().project.write("conftest.py", "")

    assert "This change edits conftest.py" in repository.gate().output


def test_a_replaced_attachment_has_an_old_form(repository):
    repository.project.write("app.py", APP.replace("(text): return", "(text, files=()): return"))
    repository.project.write("golden/note.txt", "one")
    repository.main({"hours": CASES["hours"] | {"files": ["note.txt"]}})
    repository.project.write("golden/note.txt", "two")

    assert repository.gate().report["changes"]["edited_cases"] == ["hours"]


@pytest.mark.slow
def test_workers_and_shards_run_the_old_forms(repository):
    repository.main().change(FOURTEEN, {"returns": None})

    assert blocking(repository.gate("-n", "2", process=True)) == [("edited_case", "NEEDS_REVIEW")]
    for shard in "12":
        repository.gate(f"--aigate-shard={shard}/2", f"--aigate-report-dir=.aigate/shards/{shard}")
    merged = repository.project.aigate("merge", ".aigate/shards")
    assert blocking(merged) == [("edited_case", "NEEDS_REVIEW")], merged.output


@pytest.mark.slow
def test_a_git_baseline_is_the_base_and_spends_an_acceptance_that_it_contains(repository):
    repository.run_table, repository.base = AT_MAIN, "-q"
    hidden = repository.main().change(FOURTEEN, {"returns": None}).gate()
    assert blocking(hidden) == [("edited_case", "NEEDS_REVIEW")], hidden.output
    assert repository.gate("--aigate-base=none").verdict == "PASS"

    repository.accept_as_printed(repository.change(FOURTEEN).gate())
    assert repository.gate().verdict == "PASS"
    repository.main()  # with the acceptance, and mended

    assert repository.change(FOURTEEN).gate().verdict == "FAIL"
