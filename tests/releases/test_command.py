import json
from pathlib import Path

import pytest

from pytest_aigate.releases import command


@pytest.fixture
def gate(project):
    def run(script, settings="", **case):
        argv = json.dumps(["sh", "-c", script])
        project.config(
            f'[run]\nrepetitions = 1\n[releases.app]\nkind = "command"\nargv = {argv}\n{settings}'
        )
        project.cases([{"id": "a", "input": "hi", "expect": {"exact": "ok"}} | case])
        return project.run(candidate="app")

    return run


def test_the_call_arrives_on_standard_input_and_no_shell_sees_it(gate, project):
    text = "$(touch made) `touch made` 你好"

    outcome = gate("cat", 'reply = { output = "$.input" }', input=text, expect={"exact": text})

    assert outcome.verdict == "PASS"
    assert not (project.path / "made").exists()


def test_a_command_need_not_read_its_input(gate):
    assert gate("echo ok", input="x" * 200_000).verdict == "PASS"


@pytest.mark.parametrize(("status", "verdict"), [(3, "FAIL"), (75, "ERROR")])
def test_exit_statuses(gate, status, verdict):
    outcome = gate(f"echo ok; echo why >&2; exit {status}", "retries = 0")

    assert outcome.verdict == verdict
    assert f"exit status {status}: why" in outcome.output


def test_a_timeout_kills_the_commands_children(gate, project):
    outcome = gate("sleep 100 & echo $! > pid; wait", "timeout_s = 1")

    assert "no reply within 1 s" in outcome.output
    status = Path(f"/proc/{(project.path / 'pid').read_text().strip()}/status")
    assert not status.exists() or "zombie" in status.read_text()


def test_endless_output_is_refused(gate, monkeypatch):
    monkeypatch.setattr(command, "MAX_REPLY_BYTES", 100_000)

    assert "the reply is over" in gate("yes").output


def test_an_absent_program_is_a_configuration_error(project):
    project.cases([{"id": "a", "input": "hi", "expect": {"exact": "ok"}}])

    outcome = project.run(candidate="cmd:no-such-program --flag")

    assert outcome.reason == "BAD_CONFIGURATION"
    assert "'no-such-program' is not an executable" in outcome.output
