import pytest


@pytest.fixture
def gate(project):
    def run(source, settings="", *, process=False, **case):
        project.write("app.py", source)
        project.config(f'[releases.app]\nkind = "python"\ntarget = "app:answer"\n{settings}')
        project.cases([{"id": "a", "input": "hi", "expect": {"exact": "ok"}} | case])
        return project.run(candidate="app", process=process)

    return run


@pytest.mark.parametrize(
    "source",
    [
        "def answer(text): return 'ok'",
        "def answer(text, context): return context['say']",
        "async def answer(text, **more): return more['context']['say']",
        "def answer(text): yield from 'ok'",
        "async def answer(text):\n  yield 'o'\n  yield 'k'",
        "import asyncio\ndef answer(text): return asyncio.run(asyncio.sleep(0, 'ok'))",
        "class A:\n  async def __call__(self, text): return 'ok'\nanswer = A()",
        "from pytest_aigate import Reply\ndef answer(text): return Reply(output='ok')",
        "import dataclasses as d\ndef answer(text): return d.make_dataclass('R', ['output'])('ok')",
        "def answer(text): return [{'role': 'assistant', 'content': 'ok'}]",
    ],
)
def test_functions_of_every_shape(gate, source):
    assert gate(source, context={"say": "ok"}).verdict == "PASS"


def test_a_function_cannot_change_the_next_runs_input(gate):
    source = "def answer(given, context): return given.pop('a') + context.pop('b')"

    assert gate(source, input={"a": "o"}, context={"b": "k"}).verdict == "PASS"


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("def answer(text): raise KeyError('x')", "KeyError: 'x'"),
        ("def answer(text): raise SystemExit(3)", "SystemExit: 3"),
        ("async def answer(text): raise SystemExit(3)", "SystemExit: 3"),
        ("def answer(text): next(iter([]))", "StopIteration"),
        ("def answer(text): raise TimeoutError('slow')", "TimeoutError: slow"),
        ("import asyncio\nasync def answer(text): raise asyncio.CancelledError", "CancelledError"),
        ("import asyncio\ndef answer(text): raise asyncio.CancelledError", "CancelledError"),
        ("import concurrent.futures as f\ndef answer(text): raise f.CancelledError", "Cancelled"),
        ("def answer(text): pass", "returned nothing"),
        ("def answer(text): raise ValueError('\\ud800')", "ValueError"),
    ],
)
def test_a_crash_is_a_failed_run(gate, source, error):
    outcome = gate(source)

    assert (outcome.status, outcome.verdict) == (1, "FAIL")
    assert error in outcome.case("a")["diagnosis"]["problem"]
    assert outcome.case("a")["component"] == "operations"


@pytest.mark.parametrize("kind", ["def", "async def"])
@pytest.mark.slow
def test_a_function_that_never_returns_times_out_and_the_process_ends(gate, kind):
    source = f"import threading\n{kind} answer(text): threading.Event().wait()"

    outcome = gate(source, "timeout_s = 0.2\n[run]\nrepetitions = 1", process=True)

    assert (outcome.status, outcome.verdict) == (1, "FAIL")
    assert "no reply within 0.2 s" in outcome.output


def test_an_infrastructure_error_is_not_the_releases_fault(gate):
    source = """
        from pytest_aigate import InfrastructureError
        def answer(text): raise InfrastructureError("no database", retry_after=0)
    """

    outcome = gate(source, "retries = 1\n[run]\nrepetitions = 1")

    assert (outcome.verdict, outcome.case("a")["change"]) == ("ERROR", "missing")
    assert outcome.report["spending"]["calls"] == {"candidate": 8}  # 4 pairs of 2 attempts


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import absent_module", "No module named 'absent_module'"),
        ("answer = 3", "is not a function"),
        ("def answer(a, b): pass", "it should take (input) or (input, context)"),
    ],
)
def test_a_target_that_cannot_be_called_is_a_configuration_error(gate, source, message):
    outcome = gate(source)

    assert (outcome.status, outcome.reason) == (1, "BAD_CONFIGURATION")
    assert message in " ".join(outcome.output.split())


def test_a_deterministic_release_is_called_once_for_each_case(project):
    project.write("app.py", "def old(text): return 'ok'\ndef new(text): return 'no'")
    table = '[releases.{0}]\nkind = "python"\ntarget = "app:{0}"\ndeterministic = true\n'
    project.config(table.format("old") + table.format("new"))
    project.cases([{"id": "a", "input": "hi", "expect": {"exact": "ok"}}])

    outcome = project.run(baseline="old", candidate="new")

    assert (outcome.verdict, outcome.case("a")["change"]) == ("FAIL", "broken")
    assert outcome.report["spending"]["calls"] == {"baseline": 1, "candidate": 1}


@pytest.mark.parametrize(("conftest", "reason"), [("", None), ("import app", "BAD_CONFIGURATION")])
def test_a_test_folders_module_of_the_same_name_is_not_gated(project, conftest, reason):
    project.write("app.py", "def answer(text): return 'wrong'")
    project.write("tests/app.py", "def answer(text): return 'ok'")
    project.write("tests/conftest.py", conftest)
    project.write("tests/test_other.py", "def test_other(): assert True")
    project.cases([{"id": "a", "input": "hi", "expect": {"exact": "ok"}}])

    outcome = project.run("tests", "golden", candidate="python:app:answer")

    assert (outcome.verdict, outcome.reason) == ("ERROR" if reason else "FAIL", reason)


@pytest.mark.parametrize(
    ("concurrency", "rule"), [(16, "run_stopped"), (1, "max_p50_latency_regression")]
)
def test_blocking_the_shared_loop_does_not_hide_a_slowdown(project, concurrency, rule):
    project.write(
        "app.py",
        """
        import asyncio, time

        async def old(text):
            await asyncio.sleep(0.001)
            return "ok"

        async def new(text):
            time.sleep(0.1)
            return "ok"
        """,
    )
    project.config(f"run.concurrency = {concurrency}\ngate.max_p50_latency_regression = 0.15")
    project.cases([{"id": f"c{n}", "input": "a", "expect": {"exact": "ok"}} for n in range(10)])

    outcome = project.run(baseline="python:app:old", candidate="python:app:new")

    assert [each[0] for each in outcome.violations] == [rule]
    if concurrency > 1:
        assert outcome.reason == "EVENT_LOOP_BLOCKED"
        resumed = project.run(
            "--aigate-resume", baseline="python:app:old", candidate="python:app:new"
        )
        assert "cannot be resumed" in resumed.output


GUARDED = """
from types import SimpleNamespace

class InputGuardrailTripwireTriggered(Exception):
    pass

def answer(question):
    error = InputGuardrailTripwireTriggered("Guardrail InputGuardrail triggered tripwire")
    guardrail = SimpleNamespace(run_in_parallel=question == "parallel")
    error.guardrail_result = SimpleNamespace(guardrail=guardrail)
    raise error
"""


@pytest.mark.parametrize("own_process", ["", 'env = { A = "1" }'])
def test_a_guardrail_that_trips_is_a_refusal(project, own_process):
    project.write("app.py", GUARDED)
    release = f'[releases.app]\nkind = "python"\ntarget = "app:answer"\n{own_process}'
    project.config(f"run.repetitions = 1\n{release}")
    project.cases(
        [{"id": n, "input": n, "expect": {"refusal": True}} for n in ("parallel", "first")]
    )

    outcome = project.run(candidate="app")

    assert (outcome.verdict, outcome.report["spending"]["calls"]) == ("PASS", {"candidate": 2})
    replies = {n: r["pairs"][0]["candidate"]["replies"][0] for n, r in project.results().items()}
    assert (replies["first"]["tool_calls"], replies["parallel"].get("tool_calls")) == ([], None)


def test_a_function_named_by_its_file_imports_what_lies_beside_it(project):
    for folder, word in (("old", "yes"), ("new", "no")):
        project.write(f"{folder}/app.py", "from words import WORD\ndef answer(text): return WORD")
        project.write(f"{folder}/words.py", f"WORD = '{word}'")
    project.cases([{"id": "a", "input": "hi", "expect": {"contains": "yes"}}])
    project.config()

    run = project.run(baseline="python:old/app.py:answer", candidate="python:new/app.py:answer")

    assert run.verdict == "FAIL"


@pytest.mark.parametrize("module", ["shop", "backend.shop"])
def test_an_application_in_a_subfolder_is_told_how_to_be_named(project, module):
    project.write("backend/shop.py", "import shelves\ndef answer(text): return text")
    project.write("backend/shelves.py", "")
    project.cases([{"id": "a", "input": "hi", "expect": {"contains": "hi"}}])
    project.config(f'[run]\ncandidate = "python:{module}:answer"')

    assert "named by its file, as backend/shop.py:answer" in " ".join(project.run().output.split())
