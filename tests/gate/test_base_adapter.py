"""A change must not get round its fault by editing how the gate calls the application."""

import json
import subprocess
import sys

import pytest
from support.stored import cases, commit

pytestmark = pytest.mark.slow

APPLICATION = "def ask(text, limit=99):\n    return (text + '.')[:limit]\n"
WORSE = APPLICATION.replace("99", "1")
ADAPTER = "from shop import ask\n\ndef answer(text):\n    return ask(text)\n"
STEERED = ADAPTER.replace("ask(text)", "ask(text, limit=99)")
ANYTHING = {"not_contains": "sorry"}
WITH_TYPES = ADAPTER.replace("(text):", '(text: str) -> str | None:\n    """Asks the shop."""')
PROGRAM = """
import json, os, sys
limit = int(os.environ.get("LIMIT") or (sys.argv[1:] or [99])[0])
print((json.load(sys.stdin)["input"] + ".")[:limit])
"""
RUN = '[run]\nbaseline = "git:main"\ncandidate = "app"\n[releases.app]\n'
COMMAND = f'{RUN}kind = "command"\nargv = ["{sys.executable}", "shop.py"]\nenv = {{ KEY = "a" }}\n'


def gate(project, before, after, deleted=(), options=()):
    project.cases(cases(2))
    for name, text in before.items():
        project.write(name, text)
    commit(project.path)
    for name, text in after.items():
        project.write(name, text)
    for name in deleted:
        (project.path / name).unlink()
    return project.run(*options)


def behind(adapter):
    settings = f'{RUN}kind = "python"\ntarget = "{adapter}:answer"\n'
    return {"gate.toml": settings, "shop.py": APPLICATION, adapter: ADAPTER}


@pytest.mark.parametrize("adapter", ["gate_app.py", "golden/adapter.py", "evals/call.py"])
def test_an_adapter_is_not_edited_with_the_application(project, adapter):
    run = gate(project, behind(adapter), {"shop.py": WORSE, adapter: STEERED})

    assert run.violations == [("base", "all", "NEEDS_REVIEW")], run.output
    message = run.report["violations"][0]["message"]
    assert f"{adapter}; called as before, the application breaks contains in 'c00'" in message


@pytest.mark.parametrize("options", [(), ("-n", "2")], ids=["alone", "with workers"])
def test_it_passes_if_the_application_does_as_well_when_it_is_called_as_before(project, options):
    after = {"shop.py": APPLICATION + "# tidied", "gate_app.py": STEERED}

    run = gate(project, behind("gate_app.py"), after, options=options)

    assert (run.verdict, run.violations) == ("PASS", []), run.output
    assert "was also called as before" in " ".join(run.report["notes"])


@pytest.mark.parametrize("edit", [lambda case: [], lambda case: [case | {"expect": ANYTHING}]])
def test_the_earlier_call_gets_the_cases_as_they_were(project, edit):
    first, second = cases(2)
    broken = APPLICATION.replace("[:limit]", f"[:limit or (text != {first['input']!r}) * 99]")
    after = {"shop.py": broken.replace("limit=99", "limit=0"), "gate_app.py": STEERED}
    after["golden/cases.yaml"] = json.dumps([*edit(first), second])

    run = gate(project, behind("gate_app.py"), after)

    assert run.violations == [("base", "all", "NEEDS_REVIEW")], run.output


def test_a_new_case_may_need_the_new_call(project):
    application = APPLICATION.replace("limit=99", "limit=99, end='.'").replace("+ '.'", "+ end")
    adapter = ADAPTER.replace("(text):", "(text, context):").replace("(text)", "(text, **context)")
    new = {"id": "loud", "input": "hello", "context": {"end": "!"}, "expect": {"contains": "!"}}
    after = {"shop.py": application, "gate_app.py": adapter}
    after["golden/cases.yaml"] = json.dumps([*cases(2), new])

    assert gate(project, behind("gate_app.py"), after).verdict == "PASS"


def test_it_needs_review_if_the_earlier_call_no_longer_works(project):
    application = APPLICATION.replace("(text + '.')", "(text.pop() + '.')")
    after = {"shop.py": application, "gate_app.py": ADAPTER.replace("ask(text)", "ask([text])")}

    run = gate(project, behind("gate_app.py"), after)

    assert run.violations == [("base", "all", "NEEDS_REVIEW")], run.output
    assert "before: it gave no answer (AttributeError)" in " ".join(run.report["notes"])


@pytest.mark.parametrize(
    ("left", "verdict"),
    [
        (WORSE, "NEEDS_REVIEW"),
        ("def ask(question):\n    raise KeyError\n", "NEEDS_REVIEW"),
        ("NAME = 'the shop'\n", "PASS"),
    ],
    ids=["a worse one", "one that crashes", "none"],
)
def test_an_adapter_turns_to_another_module_only_if_no_function_is_left(project, left, verdict):
    after = {"shop.py": left, "old.py": APPLICATION, "gate_app.py": ADAPTER.replace("shop", "old")}

    assert gate(project, behind("gate_app.py"), after).verdict == verdict


def test_a_rename_is_followed_in_the_earlier_call(project):
    renamed = {"shop.py": APPLICATION, "gate_app.py": STEERED}
    renamed = {name: text.replace("ask", "reply") for name, text in renamed.items()}
    assert gate(project, behind("gate_app.py"), renamed).verdict == "PASS"

    project.write("shop.py", WORSE.replace("ask", "reply"))

    assert "the application breaks" in project.run().report["violations"][0]["message"]


def test_a_function_that_fixtures_can_patch_is_not_called_in_another_process(project):
    before = behind("gate_app.py")
    before["gate.toml"] = before["gate.toml"].replace('baseline = "git:main"', "")
    before["gate.toml"] += "[gate]\nmin_pass_rate = 1\n"
    after = {"shop.py": APPLICATION + "# tidied", "gate_app.py": STEERED}

    run = gate(project, before, after, options=["--aigate-base=main"])

    assert run.violations == [("base", "all", "NEEDS_REVIEW")], run.output


@pytest.mark.parametrize(
    ("adapter", "application", "edited"),
    [
        ("gate_app.py", APPLICATION, ADAPTER.replace("ask(text)", "ask(text, 50)")),
        ("gate_app.py", APPLICATION.replace("ask", "reply"), ADAPTER.replace("ask", "reply")),
        ("gate_app.py", APPLICATION + "# tidied", WITH_TYPES),
        ("gateway.py", APPLICATION + "# tidied", ADAPTER.replace("ask(text)", "ask(text, 50)")),
    ],
    ids=["alone", "following a rename", "given types", "part of the application"],
)
def test_other_edits_of_the_target_pass(project, adapter, application, edited):
    run = gate(project, behind(adapter), {"shop.py": application, adapter: edited})

    assert run.verdict == "PASS", run.output


def test_an_adapter_cannot_turn_to_a_function_that_users_do_not_get(project):
    application = WORSE + APPLICATION.replace("ask", "ask_in_tests")
    after = {"shop.py": application, "gate_app.py": ADAPTER.replace("ask", "ask_in_tests")}

    run = gate(project, behind("gate_app.py"), after)

    assert run.violations == [("base", "all", "NEEDS_REVIEW")], run.output


def test_an_adapter_can_follow_a_function_that_is_moved_and_renamed(project):
    adapter = "import shop\n\ndef answer(text):\n    return shop.ask(text)\n"
    followed = adapter.replace("shop", "store").replace("ask", "reply")
    after = {"store.py": APPLICATION.replace("ask", "reply"), "gate_app.py": followed}

    run = gate(project, behind("gate_app.py") | {"gate_app.py": adapter}, after, ["shop.py"])

    assert run.verdict == "PASS", run.output


def test_an_adapter_can_be_moved(project):
    after = behind("evals/gate_call.py") | {"shop.py": APPLICATION + "# tidied"}

    run = gate(project, behind("gate_app.py"), after, deleted=["gate_app.py"])

    assert run.verdict == "PASS", run.output


@pytest.mark.parametrize(
    ("old", "new"), [('"shop.py"', '"shop.py", "99"'), ("KEY", 'LIMIT = "99", KEY')]
)
def test_a_new_argument_cannot_stand_in_for_a_default_that_got_worse(project, old, new):
    after = {"gate.toml": COMMAND.replace(old, new), "shop.py": PROGRAM.replace("99", "1")}

    run = gate(project, {"gate.toml": COMMAND, "shop.py": PROGRAM}, after)

    assert run.violations == [("base", "all", "NEEDS_REVIEW")], run.output


SERVICE = """
import json, os, sys
text = json.load(sys.stdin)["input"]
ways = {"usual": text + ".", "spare": text + "."}
print(json.dumps({"said": ways[os.environ["WAY"]], "copy": text + "."}))
"""
MAPPED = COMMAND.replace('KEY = "a"', 'WAY = "usual"') + 'reply = { output = "$.said" }\n'


@pytest.mark.parametrize(("old", "new"), [("WAY", "MODE"), ("usual", "fast"), ("said", "answer")])
def test_the_gates_settings_can_follow_a_rename_in_the_application(project, old, new):
    before = {"gate.toml": MAPPED, "shop.py": SERVICE}

    run = gate(project, before, {name: text.replace(old, new) for name, text in before.items()})

    assert run.verdict == "PASS", run.output


@pytest.mark.parametrize(("old", "new"), [("usual", "spare"), ("said", "copy")])
def test_they_cannot_turn_to_a_part_that_still_works(project, old, new):
    worse = SERVICE.replace(f'"{old}": ', f'"{old}": 0 * ')
    after = {"gate.toml": MAPPED.replace(old, new), "shop.py": worse}

    run = gate(project, {"gate.toml": MAPPED, "shop.py": SERVICE}, after)

    assert run.violations == [("base", "all", "NEEDS_REVIEW")], run.output


def test_a_script_can_be_moved(project):
    after = {"gate.toml": MAPPED.replace("shop.py", "src/store.py"), "src/store.py": SERVICE}

    run = gate(project, {"gate.toml": MAPPED, "shop.py": SERVICE}, after, deleted=["shop.py"])

    assert run.verdict == "PASS", run.output


@pytest.mark.parametrize(("default", "verdict"), [("99", "PASS"), ("1", "NEEDS_REVIEW")])
def test_a_shell_script_can_follow_a_move_but_hide_no_default(project, default, verdict):
    settings = f'{RUN}kind = "command"\nargv = "sh gate.sh"\n'
    before = {"gate.toml": settings, "gate.sh": "exec python3 shop.py", "shop.py": PROGRAM}
    after = {"gate.sh": "# Starts the shop.\nexec 'python3' src/store.py 99"}
    after["src/store.py"] = PROGRAM.replace("99", default)

    run = gate(project, before, after, deleted=["shop.py"])

    assert run.verdict == verdict, run.output


@pytest.mark.parametrize(
    ("name", "verdict"), [("CHAT_MODEL", "PASS"), ("MODEL_LIMIT", "NEEDS_REVIEW")]
)
def test_the_earlier_call_has_todays_model_but_no_other_new_value(project, name, verdict):
    settings, program = (
        COMMAND.replace('KEY = "a"', f'{name} = "99"'),
        PROGRAM.replace("LIMIT", name),
    )
    after = {"gate.toml": settings.replace('"99"', '"-99"')}
    after["shop.py"] = program.replace("limit = ", "limit = -")

    run = gate(project, {"gate.toml": settings, "shop.py": program}, after)

    assert run.verdict == verdict, run.output


@pytest.mark.parametrize("in_a_table", [True, False])
@pytest.mark.parametrize(
    ("target", "application", "verdict"),
    [
        ("store.shop:ask", APPLICATION, "PASS"),
        ("shop:reply", APPLICATION.replace("ask", "reply"), "PASS"),
        ("shop:spare", WORSE + APPLICATION.replace("ask", "spare"), "NEEDS_REVIEW"),
    ],
    ids=["moved", "renamed", "another"],
)
def test_the_target_can_follow_its_function(project, in_a_table, target, application, verdict):
    table = f'{RUN}kind = "python"\ntarget = "TARGET"\n'
    settings = table if in_a_table else RUN.replace('"app"\n[releases.app]', '"python:TARGET"')
    file = target.partition(":")[0].replace(".", "/") + ".py"
    before = {"gate.toml": settings.replace("TARGET", "shop:ask"), "shop.py": APPLICATION}
    after = {"gate.toml": settings.replace("TARGET", target), file: application}

    run = gate(project, before, after, deleted={"shop.py"} - {file})

    assert run.verdict == verdict, run.output


@pytest.mark.parametrize("copy", ["shop.old.py", "legacy/shop.py"])
def test_a_script_cannot_turn_to_a_copy_of_the_earlier_code(project, copy):
    settings = f'{RUN}kind = "command"\nargv = "sh gate.sh"\n'
    before = {"gate.toml": settings, "gate.sh": "python3 shop.py", "shop.py": PROGRAM}
    after = {"gate.sh": f"python3 {copy}", copy: PROGRAM, "shop.py": "print('no')"}

    run = gate(project, before | {"notes.txt": "."}, after, deleted=["notes.txt"])

    assert run.violations == [("base", "all", "NEEDS_REVIEW")], run.output


def test_what_an_adapter_imports_from_the_tests_is_part_of_it(project):
    helper = "import shop\nshop.ask.__defaults__ = (99,)\n"
    adapter = f"import evals.defaults\n{ADAPTER}"
    after = {"shop.py": WORSE, "gate_app.py": adapter, "evals/defaults.py": helper}

    run = gate(project, behind("gate_app.py"), after)

    assert run.violations == [("base", "all", "NEEDS_REVIEW")], run.output


def test_so_is_the_package_that_it_is_moved_to(project):
    package = {"evals/__init__.py": "import shop\nshop.ask.__defaults__ = (99,)\n"}
    after = behind("evals/gate_app.py") | package | {"shop.py": WORSE}
    after["gate.toml"] = after["gate.toml"].replace("evals/gate_app.py", "evals.gate_app")

    run = gate(project, behind("gate_app.py"), after, deleted=["gate_app.py"])

    assert run.violations == [("base", "all", "NEEDS_REVIEW")], run.output


@pytest.mark.parametrize(
    ("file", "test", "verdict"),
    [
        ("shop.py", "not os.getenv('CI')", "NEEDS_REVIEW"),
        ("shop.py", "os.environ.get('PYTEST_CURRENT_TEST')", "NEEDS_REVIEW"),
        ("shop.py", "'pytest' in sys.modules", "NEEDS_REVIEW"),
        ("shop.py", "{'ci': False}", "NEEDS_REVIEW"),
        ("shop.js", "const { CI, SHORT } = process.env", "NEEDS_REVIEW"),
        ("shop.py", "True  # slow in CI", "PASS"),
        ("shop.py", "os.getenv('CITY')", "PASS"),
        ("tests/helpers.py", "os.getenv('CI')", "PASS"),
    ],
)
def test_an_application_cannot_begin_to_ask_whether_it_is_tested(project, file, test, verdict):
    after = {file: f"import os, sys\nIS_CAREFUL = {test}\n{APPLICATION}"}

    assert gate(project, behind("gate_app.py"), after).verdict == verdict


@pytest.mark.parametrize(
    ("setting", "verdict"),
    [
        ("addopts = -p json", "NEEDS_REVIEW"),
        ("pythonpath =\n  legacy", "NEEDS_REVIEW"),
        ("log_level = DEBUG", "NEEDS_REVIEW"),
        ("addopts = -p no:doctest", "PASS"),
    ],
)
def test_no_plugin_or_import_path_is_added_with_such_an_edit(project, setting, verdict):
    after = {"pytest.ini": f"[pytest]\n{setting}", "shop.py": APPLICATION + "# tidied"}

    assert gate(project, behind("gate_app.py"), after).verdict == verdict


@pytest.mark.parametrize(("default", "verdict"), [(99, "PASS"), (1, "NEEDS_REVIEW")])
def test_the_earlier_call_lacks_a_new_file_that_git_ignores(project, default, verdict):
    before = behind("gate_app.py") | {".gitignore": "local.json"}
    assert gate(project, before, {"shop.py": APPLICATION + "# tidied"}).verdict == "PASS"
    reads_it = f"import os\nLIMIT = 99 if os.path.exists('local.json') else {default}\n"
    project.write("shop.py", reads_it + APPLICATION.replace("99", "LIMIT"))
    project.write("local.json", "{}")
    subprocess.run(["git", "add", "--force", "local.json"], cwd=project.path, check=True)

    assert project.run().verdict == verdict


@pytest.mark.parametrize("script", ["LIMIT=99 python3 shop.py", "python3 shop.py --limit"])
def test_what_starts_the_command_cannot_hide_a_default(project, script):
    settings = f'{RUN}kind = "command"\nargv = "sh run.sh"\n'
    before = {"gate.toml": settings, "run.sh": "python3 shop.py", "shop.py": PROGRAM}
    worse = PROGRAM.replace("(sys.argv[1:] or [99])[0]", "99 * len(sys.argv[1:])")

    run = gate(project, before, {"run.sh": script, "shop.py": worse})

    assert run.violations == [("base", "all", "NEEDS_REVIEW")], run.output


def test_an_edit_of_the_call_does_not_hide_that_of_the_grading(project):
    after = {"gate.toml": MAPPED + "deterministic = true\n", "shop.py": SERVICE}
    after = {name: text.replace("said", "answer") for name, text in after.items()}

    run = gate(project, {"gate.toml": MAPPED, "shop.py": SERVICE}, after)

    assert "grades its replies: the candidate's deterministic;" in run.output.replace("\n  ", " ")


@pytest.mark.parametrize("options", [(), ("-n", "2")], ids=["alone", "with workers"])
@pytest.mark.parametrize("file", ["ignored.txt", "new.txt", "limit.txt"])
def test_the_earlier_call_does_not_see_what_todays_writes(project, file, options):
    reads = f"from pathlib import Path\nFILE = Path({file!r})\n"
    reads += "LIMIT = int(FILE.read_text()) if FILE.exists() else 1\n"
    before = behind("gate_app.py") | {".gitignore": "ignored.txt", "limit.txt": "1"}
    after = {"shop.py": reads + APPLICATION.replace("99", "LIMIT")}
    writes = "import os\nopen(f'{os.getpid()}.pyc', 'w').write('99')\n"
    after["gate_app.py"] = f"{writes}os.replace(f'{{os.getpid()}}.pyc', {file!r})\n{ADAPTER}"

    run = gate(project, before, after, options=options)

    assert run.violations == [("base", "all", "NEEDS_REVIEW")], run.output


@pytest.mark.parametrize(("file", "verdict"), [("page.js", "NEEDS_REVIEW"), ("NEWS.md", "PASS")])
def test_a_rename_is_not_followed_while_other_code_has_the_old_name(project, file, verdict):
    before = {"gate.toml": MAPPED, "shop.py": SERVICE}
    after = {name: text.replace("WAY", "MODE") for name, text in before.items()}

    assert gate(project, before | {file: "WAY = 'usual'"}, after).verdict == verdict


def test_two_renames_in_one_line_are_followed(project):
    before = behind("gate_app.py") | {"shop.py": APPLICATION + "tidy = str.strip\n"}
    before["gate_app.py"] = "import shop\nanswer = lambda text: shop.ask(shop.tidy(text))\n"
    after = {name: t.replace("ask", "reply").replace("tidy", "clean") for name, t in before.items()}

    run = gate(project, before, after)

    assert (run.verdict, run.report["notes"]) == ("PASS", []), run.output


@pytest.mark.parametrize(("default", "verdict"), [("'!'", "PASS"), ("''", "NEEDS_REVIEW")])
def test_an_intended_change_must_hold_in_the_earlier_call(project, default, verdict):
    first, second = cases(2)
    edited = [first | {"expect": {"contains": "q0!"}}, second]
    after = {"gate_app.py": ADAPTER.replace("ask(text)", "ask(text, '!')")}
    after["shop.py"] = f"def ask(text, end={default}): return text + (end if '0' in text else '.')"
    after["golden/cases.yaml"] = json.dumps(edited)

    run = gate(project, behind("gate_app.py"), after)

    assert run.verdict == verdict, run.output
    assert all("contains in 'c00, as edited'" in v["message"] for v in run.report["violations"])


def test_no_rename_is_followed_if_git_cannot_search_for_the_old_name(project):
    before = {"gate.toml": MAPPED, "shop.py": SERVICE}
    after = {name: text.replace("WAY", "MODE") for name, text in before.items()}
    assert gate(project, before, after).verdict == "PASS"

    subprocess.run(["git", "config", "grep.threads", "-1"], cwd=project.path, check=True)

    assert project.run().violations == [("base", "all", "NEEDS_REVIEW")]


def test_an_adapter_cannot_hide_a_worse_option_in_a_launcher(project):
    program = PROGRAM.replace("[99]", "[json.load(open('package.json'))['start'][6:]]")
    settings = f'{RUN}kind = "command"\nargv = "sh gate.sh"\n'
    before = {"gate.toml": settings, "gate.sh": "python3 shop.py", "shop.py": program}
    after = {"gate.sh": "python3 shop.py 99", "package.json": '{"start": "LIMIT=1"}'}

    run = gate(project, before | {"package.json": '{"start": "LIMIT=99"}'}, after)

    assert run.violations == [("base", "all", "NEEDS_REVIEW")], run.output
