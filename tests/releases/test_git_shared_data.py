"""A change to data that the baseline reads too, as when CI fills one database for both."""

import pytest
from support.stored import commit

APPLICATION = """
from pathlib import Path

def answer(topic):
    rows = dict(line.split(": ") for line in Path({database!r}).read_text().splitlines())
    return rows.get(topic, "Ask our shop.")
"""
SEED = "returns: Returns are accepted for 30 days.\nshipping: It is free.\nhours: 九点开门\n"


@pytest.fixture
def reseed(project, tmp_path):
    def run(topic, expect, old, new, *, moves_the_cases=False):
        database = tmp_path / "database.txt"
        cases = [
            {"id": "shipping", "input": "shipping", "expect": {"contains": "free"}},
            {"id": topic, "input": topic, "expect": expect},
        ]
        project.cases(cases)
        project.config('[run]\nbaseline = "git:main"\ncandidate = "python:app:answer"')
        project.write("app.py", APPLICATION.format(database=str(database)))
        project.write("seed.txt", SEED)
        commit(project.path)
        project.write("seed.txt", SEED.replace(old, new))
        database.write_text(SEED.replace(old, new))
        for file in list((project.path / "golden").glob("*.yaml")) if moves_the_cases else ():
            file.rename(file.with_stem("moved"))
        return project.run()

    return run


@pytest.mark.parametrize(
    ("topic", "expect", "old", "new", "line"),
    [
        ("returns", {"contains": "30 days"}, "30", "14", 1),
        ("returns", {"contains": ["accepted for 30 days"]}, SEED.splitlines(True)[0], "", 1),
        ("returns", {"contains": "Returns", "not_contains": "14 days"}, "30", "14", 1),
        ("hours", {"contains": "九点"}, "九", "十", 3),
    ],
)
def test_a_failure_that_the_change_explains_is_not_a_known_one(
    reseed, topic, expect, old, new, line
):
    run = reseed(topic, expect, old, new)

    assert run.violations == [("shared_data", "all", "NEEDS_REVIEW")], run.output
    assert f"seed.txt:{line};" in run.report["violations"][0]["message"]


@pytest.mark.parametrize(
    ("expect", "old", "new"),
    [
        ({"contains": "60 days"}, "30", "14"),
        ({"contains": "60 days"}, "九", "十"),
        ({"contains": ["30 days", "receipt"]}, "Returns are accepted", "You can return it"),
    ],
)
def test_a_failure_that_the_baseline_had_anyway_is_excused(reseed, expect, old, new):
    run = reseed("returns", expect, old, new, moves_the_cases=True)

    assert (run.verdict, run.status) == ("PASS", 0), run.output


def test_cases_that_move_to_another_folder_are_no_data(project):
    settings = '[run]\nbaseline = "git:main"\ncandidate = "python:app:answer"\n'
    project.config(settings)
    project.write("app.py", "def answer(text):\n    return text")
    project.cases(
        [{"id": text, "input": text, "expect": {"contains": "free"}} for text in ("free", "a")]
    )
    commit(project.path)
    (project.path / "golden").rename(project.path / "evals")
    project.config(settings + 'golden = "evals"')

    assert project.run().verdict == "PASS"
