"""Runs checks on given replies through a real pytest run, many cases at a time."""

import pytest
import yaml


def results_of(project, rows, config=""):
    """Each row is (expect, reply) or (expect, reply, input). Returns each row's first result.

    `expect` is YAML as a user would type it in a flow mapping, or a dict.
    """
    cases, replies = [], []
    for index, (expect, reply, *given) in enumerate(rows):
        written = f"{{{expect}}}" if isinstance(expect, str) else _flow(expect)
        cases.append(f"- id: c{index}\n  input: {_flow(given[0] if given else 'q')}")
        cases.append(f"  expect: {written}")
        replies.append({"case_id": f"c{index}", "reply": reply})
    project.config(f"[run]\nrepetitions = 1\nconfirm = false\n{config}")
    project.write("golden/cases.yaml", "\n".join(cases).encode())
    run = project.run("--tb=no", candidate=project.recording("replies.jsonl", replies))
    if not project.journals() or len(project.results()) < len(rows):
        pytest.fail(run.output)
    found = project.results()
    return [_first_check(found[f"c{index}"]) for index in range(len(rows))]


def assert_outcomes(project, rows, config=""):
    """Each row starts with what should come of it: an outcome or `hard`, then `: MESSAGE PART`."""
    results = results_of(project, [row[1:] for row in rows], config)
    wrong = []
    for (wanted, *row), result in zip(rows, results, strict=True):
        outcome, _, message = wanted.partition(": ")
        got = "hard" if result.get("hard") else result["outcome"]
        if got != outcome or message not in result.get("message", ""):
            wrong.append(f"{row}\n  wanted {wanted}\n  got    {got}: {result.get('message')}")
    assert not wrong, "\n".join(wrong)


def assert_refused(project, rows):
    """Each row is an `expect` in YAML and part of the error that its line must get."""
    project.config()
    lines = (f"- {{id: c{i}, input: q, expect: {{{each}}}}}\n" for i, (each, _) in enumerate(rows))
    project.write("golden/cases.yaml", "".join(lines).encode())
    run = project.run("golden", "--collect-only")
    assert run.status != 0
    for number, (expect, part) in enumerate(rows, 1):
        errors = [line for line in run.output.splitlines() if f"cases.yaml:{number}:" in line]
        assert any(part in line for line in errors), (expect, errors or run.output)


def _flow(value):
    return yaml.safe_dump([value], default_flow_style=True, width=float("inf")).strip()[1:-1]


def _first_check(result):
    return result["pairs"][0]["candidate"]["checks"][0]
