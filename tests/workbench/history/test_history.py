"""`aigate history` on the local database, which mirrors the journals."""

import json
import random
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from pytest_aigate.cli.frame import Invocation
from pytest_aigate.workbench.history.database import VERSION_TABLE, Database, metadata

NO, MIXED = ["no", "no"], ["yes", "no"]


def test_a_project_without_runs_says_how_to_make_one(shop):
    outcome = shop.project.aigate("history")

    assert (outcome.status, "no runs yet" in outcome.output) == (0, True)
    assert shop.history()["runs"] == []


def test_a_test_run_never_touches_a_database(shop):
    shop.config('[history]\nurl = "${NOT_SET_ANYWHERE}"')

    assert shop.run("one").verdict == "PASS"
    assert not list(shop.project.path.rglob("*.sqlite"))


def test_the_overview_shows_runs_trends_and_flaky_cases(shop):
    shop.run("one")
    shop.run("two", refund=NO, login=MIXED)

    lines = [" ".join(line.split()) for line in shop.project.aigate("history").output.splitlines()]

    assert lines[1].startswith("two ")
    assert lines[1].endswith("FAIL recorded:old.jsonl → recorded:new.jsonl 4 100.0% → 62.5%")
    assert "billing 50.0% 50.0% 100.0% █▁" in lines
    assert "login 1 of 2 runs" in lines
    assert "0/2 worse exact" in " ".join(
        shop.project.aigate("history", "--case=refund").output.split()
    )
    assert "40.0 ms" in shop.project.aigate("history", "--slice=all", "--metric=p95_latency").output


def test_a_cut_off_run_has_no_verdict_until_it_is_resumed(shop):
    shop.run("one", refund=NO, login=NO)
    whole = shop.journal("one").read_bytes().splitlines(keepends=True)
    shop.journal("one").write_bytes(b"".join(whole[:5]) + whole[5][:30])

    (run,) = shop.history()["runs"]
    assert (run["finished"], run["verdict"], run["datasets"][0]["done"]) == (False, None, 2)
    assert shop.history()["slices"] == {}
    assert "unfinished" in shop.project.aigate("history").output

    shop.run("one", "--aigate-resume", refund=NO, login=NO)

    assert shop.verdicts() == [("one", "FAIL")]
    assert [each["candidate"] for each in shop.history()["slices"]["all"]] == [0.5]


def test_a_review_changes_the_verdict(shop):
    shop.project.config('[gate]\nmax_failures = { value = 0, severity = "review" }')
    assert shop.run("one", refund=MIXED).verdict == "NEEDS_REVIEW"
    assert shop.verdicts() == [("one", "NEEDS_REVIEW")]

    ending = json.loads(shop.journal("one").read_text().splitlines()[-1])
    with shop.journal("one").open("a") as journal:
        journal.write(json.dumps(ending | {"verdict": "PASS"}) + "\n")

    assert shop.verdicts() == [("one", "PASS")]


def test_partial_runs_are_listed_but_stay_out_of_slice_trends(shop):
    shop.run("subset", "-k", "refund", refund=MIXED)
    shop.run("shard", "--aigate-shard=1/1", refund=MIXED)
    assert shop.run("incomplete", refund=[], login=[]).verdict == "ERROR"

    found = shop.history()

    assert [run["scope"] for run in found["runs"]] == ["complete", "shard", "subset"]
    assert found["slices"] == {}
    # The shard's results will count with the merged run.
    assert found["flaky"] == [{"id": "refund", "flaked": 1, "runs": 1}]


def test_a_pruned_run_leaves_the_local_history(shop):
    shop.run("one", login=MIXED)
    shop.run("two")
    assert shop.history()["flaky"]

    shop.journal("one").unlink()

    assert shop.verdicts() == [("two", "PASS")]
    assert shop.history()["flaky"] == []


@pytest.mark.parametrize(
    "content", [b"", b'{"type":"sta', b"\xff\x00\n", b'{"format":99}\n', b"[" * 100_000]
)
def test_an_unreadable_journal_does_not_hide_the_others(shop, content):
    shop.run("one")
    shop.journal("bad").write_bytes(content)

    outcome = shop.project.aigate("history")

    assert shop.verdicts() == [("one", "PASS")]
    assert ("bad.jsonl" in outcome.output) == bool(content)


def test_no_damaged_value_in_a_journal_hides_the_others(shop):
    shop.run("one", login=MIXED)
    text, chance = shop.journal("one").read_text(), random.Random(1)
    values = list(re.finditer(r'(?<=":)(?:"[^"\\]*"|[\d.]+|true|false|null)', text))
    for n in range(60):
        start, end = chance.choice(values).span()
        value = chance.choice(["null", "-1", "1e308", "NaN", '""', '"all"', '"a\\u0000"', "[]"])
        damaged = text[:start] + value + text[end:]
        shop.journal(f"bad-{n}").write_text(damaged.replace('"one"', f'"bad-{n}"', 1))

    assert ("one", "FAIL") in shop.verdicts("--limit=100")


def test_a_database_of_the_first_schema_still_opens(shop):
    with closing(sqlite3.connect(shop.project.path / "team.sqlite")) as connection:
        connection.executescript(Path(__file__).with_name("schema-0001.sql").read_text())
    shop.config('[history]\nurl = "sqlite:///team.sqlite"')

    assert shop.verdicts() == [("sample", "FAIL")]
    assert shop.history("--slice=all")["trend"][0]["candidate"] == 0.25
    assert shop.history("--flaky")["flaky"] == [{"id": "login", "flaked": 1, "runs": 1}]
    assert shop.history("--case=login")["trend"][0]["outcome"] == "failed"
    with closing(Database(Invocation().load_project())) as database, database.transaction() as db:
        migrated = MigrationContext.configure(db, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(migrated, metadata) == []

    shop.config('[history]\nurl = "sqlite:///team.sqlite"\n[profiles.pr.run]\ntags = ["one"]')
    shop.project.cases([shop.cases[0] | {"tags": ["one"]}, *shop.cases[1:]])
    shop.run("part", "--aigate-profile=pr")
    shop.publish()
    assert [point["run_id"] for point in shop.history("--slice=all")["trend"]] == ["sample"]


def test_a_journal_that_cannot_be_opened_does_not_hide_the_others(shop):
    shop.run("one")
    shop.journal("bad").mkdir()

    assert shop.verdicts() == [("one", "PASS")]
    assert "bad.jsonl" in shop.project.aigate("history").output


def test_a_journal_saved_again_by_an_editor_is_the_same_run(shop):
    shop.run("one")
    content = shop.journal("one").read_bytes()
    shop.journal("copy").write_bytes(content.replace(b"\n", b"\r\n"))

    assert shop.verdicts() == [("one", "PASS")]


def test_a_damaged_local_database_says_how_to_mend_it(shop):
    shop.run("one")
    damaged = shop.project.write(".aigate/history.sqlite", "not a database" * 100)

    outcome = shop.project.aigate("history")
    assert (outcome.status, "delete it" in outcome.output) == (4, True)

    damaged.unlink()
    assert shop.verdicts() == [("one", "PASS")]


def test_mistakes_get_a_suggestion(shop):
    shop.run("one")

    for option, expected in {
        "--slice=biling": "did you mean 'billing'?",
        "--case=refnd": "did you mean 'refund'?",
        "--metric=p95_latncy": "did you mean 'p95_latency'?",
        "--limit=0": "not in the range",
    }.items():
        outcome = shop.project.aigate("history", option)
        assert (outcome.status, expected in outcome.output) == (4, True), outcome.output


def test_a_sentence_in_a_manifest_is_not_stored(project):
    project.config()
    project.cases([{"id": "a", "input": "q", "expect": {"contains": "ok"}}])
    reply = {"output": "ok", "manifest": {"index": "v42", "note": "asked about her divorce"}}
    project.recording("replies.jsonl", [{"case_id": "a", **reply}])
    project.run(candidate="recorded:replies.jsonl")

    shown = project.aigate("history", "--json").output

    assert '"v42"' in shown
    assert "divorce" not in shown
