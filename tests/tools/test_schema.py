import json
import tomllib

import pytest
from jsonschema import Draft7Validator
from support.example import REPOSITORY, copy_example

from pytest_aigate.run.extensions import Extensions
from pytest_aigate.run.hooks_without_pytest import plugin_manager
from pytest_aigate.tools import schema
from pytest_aigate.util.yaml_reader import read_yaml

PLUGIN = """
    from pytest_aigate import Evaluator, Release, ReleaseSettings, Strict

    class Limit(Strict):
        most: int
        '''The most words.'''

    class Words(Evaluator):
        key, expects, description = "words", Limit, "It is brief."

    class QueueSettings(ReleaseSettings):
        topic: str

    class Queue(Release):
        kind, settings_model = "queue", QueueSettings

    def pytest_aigate_evaluators(): return [Words()]
    def pytest_aigate_release_kinds(): return [Queue]
"""


class Schemas:
    def __init__(self, texts):
        self.cases, self.gate = (
            Draft7Validator(json.loads(texts[name]))
            for name in (schema.CASES_FILE, schema.GATE_FILE)
        )

    @classmethod
    def written(cls, project):
        done = project.aigate("schema")
        assert done.status == 0, done.output
        return cls({path.name: path.read_text() for path in project.path.glob(".schemas/*")})

    def takes_cases(self, text):
        return all(map(self.cases.is_valid, read_yaml(text.encode()).documents))

    def takes_gate(self, text):
        return self.gate.is_valid(json.loads(json.dumps(tomllib.loads(text), default=str)))

    def refused_in(self, folder):
        refused = [
            p for p in folder.glob("golden/**/[!_]*.yaml") if not self.takes_cases(p.read_text())
        ]
        return refused + [p for p in [folder / "gate.toml"] if not self.takes_gate(p.read_text())]


@pytest.fixture(scope="module")
def built_in(tmp_path_factory):
    manager = plugin_manager(tmp_path_factory.mktemp("empty") / "gate.toml")
    return Schemas(schema.schema_files(Extensions(manager)))


def test_they_are_schemas_and_describe_every_key(built_in):
    for validator in (built_in.cases, built_in.gate):
        Draft7Validator.check_schema(validator.schema)
    keys = (
        built_in.cases.schema["$defs"]["expect"]["properties"] | built_in.gate.schema["properties"]
    )
    assert [name for name, each in keys.items() if not each.get("description")] == []


def test_the_example_validates(project):
    copy_example(project.path)
    assert Schemas.written(project).refused_in(project.path) == []


@pytest.mark.parametrize("name", ["prime", "airline"])
def test_public_data_validates(built_in, public_data, name):
    assert built_in.refused_in(public_data(name)) == []


def test_the_starter_validates(built_in):
    starter = REPOSITORY / "src/pytest_aigate/tools/init"
    assert built_in.takes_cases((starter / "demo.yaml").read_text())
    assert all(built_in.takes_gate(path.read_text()) for path in starter.glob("*.toml"))


CASES = """
x-shared: &shared {contains: 30}
dataset: {id: support, version: 1.10}
defaults: {tags: refunds, expect: {not_contains: [sorry]}}
cases:
  - {id: 7, input: 42, risk: High, reviewed: 5 Jan 2026, expect: *shared}
  - id: forms
    input: [{role: user, content: Hello}]
    expect:
      not_contains: null
      one_of: [true, 1.10]
      ignore_case: yes
      number: {value: 1, tolerance: '0.5'}
      tools: {calls: refund, only: true, counts: {search: 2}}
      paths: {$.a: 1, $.b: {min: 2}}
      rubric: polite enough
      hard: tools
  - id: talk
    turns: [{input: Hello, expect: {regex: H}}]
"""
GATE = """
[run]
baseline = "old"
repetitions = "${REPETITIONS}"
sources = "Golden"
[releases.old]
kind = "HTTP"
url = "http://localhost/a"
manifest = { index = 41 }
[rubrics.tone]
criteria = "Polite."
[gate]
min_pass_rate = 0.9
max_error_rate = { value = 0.2, severity = "Warning" }
[gate.slices."*"]
max_failures = 0
[profiles.pr]
run = { baseline = false }
gate = { min_pass_rate = false }
budget = { max_calls = false }
releases.old = { timeout_s = 5 }
[[waivers]]
case = "talk"
reason = "Known."
until = 2999-01-01
"""


def test_what_the_readers_take_validates(project, built_in, monkeypatch):
    monkeypatch.setenv("REPETITIONS", "2")
    project.cases(CASES)
    project.config(GATE)
    assert "3 tests collected" in project.run("--collect-only", "-q").output
    assert built_in.refused_in(project.path) == []


@pytest.mark.parametrize(
    ("right", "typo"),
    [
        ("cases:", "case:"),
        ("risk: High", "risk: Hihg"),
        ("{id: 7, ", "{"),
        ("one_of", "one_off"),
        ("tolerance", "tolerence"),
        ("only: true", "onyl: true"),
        ("hard: tools", "hard: tool"),
        ("{regex: H}", "{regexp: H}"),
        ("ignore_case: yes", "ignore_case: maybe"),
        ("[run]", "[runs]"),
        ("${REPETITIONS}", "twice"),
        ('"HTTP"', '"htp"'),
        ("url =", "model ="),
        ("min_pass_rate = 0.9", "min_pass_rate = 90"),
        ("max_failures", "max_failure"),
        ("Warning", "Warn"),
        ("criteria", "critera"),
        ("timeout_s", "timeout"),
        ("until =", "untill ="),
    ],
)
def test_a_typo_does_not(built_in, right, typo):
    text, takes = (CASES, built_in.takes_cases) if right in CASES else (GATE, built_in.takes_gate)
    assert not takes(text.replace(right, typo))


def test_plugins_add_keys_rules_and_kinds_even_while_the_files_are_wrong(project, built_in):
    project.write("conftest.py", PLUGIN)
    project.config("[run]\nmistake = 1")
    written = Schemas.written(project)
    cases = "{id: a, input: q, expect: {words: {most: 5}}}"
    gates = ["[gate]\nmin_words = 0.5", "[releases.a]\nkind = 'queue'\ntopic = 't'"]
    assert all([written.takes_cases(cases), *map(written.takes_gate, gates)])
    assert not any([built_in.takes_cases(cases), *map(built_in.takes_gate, gates)])
    assert not written.takes_cases(cases.replace("most", "must"))
    assert "The most words." in json.dumps(written.cases.schema)
