"""A team's database: each test with `team` runs on SQLite and on PostgreSQL."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from support.history import TEAM_TABLE
from support.postgres import PASSWORD, free_port

from pytest_aigate.cli.frame import Invocation
from pytest_aigate.workbench.history import filling
from pytest_aigate.workbench.history.database import (
    MIGRATIONS,
    REVISION,
    VERSION_TABLE,
    Database,
    metadata,
)
from pytest_aigate.workbench.history.summary import summarise

pytestmark = pytest.mark.slow

NO, MIXED = ["no", "no"], ["yes", "no"]


def opened():
    return closing(Database(Invocation().load_project()))


def everything():
    with opened() as database, database.transaction() as connection:
        return {name: connection.execute(t.select()).all() for name, t in metadata.tables.items()}


def test_the_migrations_make_the_models_schema(team):
    later = {"runs": ("coverage", "cautions", "decisions"), "cases": ("outcome",)}
    with opened() as database, database.transaction() as connection:  # back to the first schema
        for table, columns in later.items():
            for column in columns:
                connection.exec_driver_sql(f"ALTER TABLE aigate_{table} DROP COLUMN {column}")
        connection.exec_driver_sql(f"UPDATE {VERSION_TABLE} SET version_num = '0001'")

    with opened() as database, database.transaction() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, metadata) == []
        for name, table in metadata.tables.items():  # which Alembic does not compare
            key = sa.inspect(connection).get_pk_constraint(name)["constrained_columns"]
            assert key == [column.name for column in table.primary_key]
    assert ScriptDirectory(str(MIGRATIONS)).get_heads() == [REVISION]


def test_a_later_releases_schema_is_left_alone(team):
    with opened() as database, database.transaction() as connection:
        connection.exec_driver_sql(f"UPDATE {VERSION_TABLE} SET version_num = '9999'")

    outcome = team.project.aigate("publish")

    assert (outcome.status, "9999, which is not known; upgrade" in outcome.output) == (4, True)


def test_trends_by_slice_and_case_and_the_flakiest(team):
    team.config(f"{TEAM_TABLE}[profiles.pr]\nrun = {{ tags = ['account'] }}")
    team.run("a", login=MIXED)
    team.run("b", refund=NO, login=MIXED, logout=MIXED, candidate="other")
    team.cases[0]["input"] = "edited"
    team.project.cases(team.cases)
    team.run("c")
    team.run("d", "--aigate-profile=pr")
    team.publish()

    billing = team.history("--slice=billing")["trend"]
    assert [(p["run_id"], p["baseline"], p["candidate"]) for p in billing] == [
        ("a", 1, 1),
        ("b", 1, 0.5),
        ("c", 1, 1),
    ]
    assert [p["candidate"] for p in team.history("--metric=failures")["slices"]["all"]] == [
        1,
        3,
        0,
    ]
    refund = team.history("--case=refund", "--limit=2")["trend"]
    assert [(p["candidate"]["passed"], p["failed_checks"]) for p in refund] == [
        (0, ["exact"]),
        (2, []),
    ]
    assert "case edited" in team.project.aigate("history", "--case=refund").output
    assert team.history("--flaky")["flaky"] == [
        {"id": "login", "flaked": 2, "runs": 4},
        {"id": "logout", "flaked": 1, "runs": 4},
    ]
    assert team.history("--flaky", "--limit=2")["flaky"] == []
    assert team.verdicts("--profile=pr") == [("d", "PASS")]
    assert team.verdicts("--candidate=recorded:other.jsonl") == [("b", "FAIL")]


def test_a_trend_joins_only_runs_of_the_same_cases(team):
    team.config(
        f"{TEAM_TABLE}[profiles.pr]\nrun = {{ tags = ['account'] }}\n"
        "[profiles.both]\nrun = { tags = ['account', 'billing'] }"
    )

    def trend(*options):
        team.publish()
        return [point["run_id"] for point in team.history("--slice=all", *options)["trend"]]

    team.run("part", "--aigate-profile=pr")
    assert trend() == ["part"]
    assert "cover only the cases of tag account" in team.project.aigate("history").output

    team.run("whole")
    team.run("whole-by-tags", "--aigate-profile=both")
    team.run("later-part", "--aigate-profile=pr")
    assert trend() == ["whole", "whole-by-tags"]
    assert trend("--limit=1") == ["whole-by-tags"]
    assert trend("--profile=pr") == ["part", "later-part"]
    assert team.project.aigate("history").output.count("only 2 of 4 cases") == 2


def test_publishing_again_changes_nothing_and_looking_sends_nothing(team):
    team.run("one")
    team.run("part", "-k", "refund")
    assert "lacks 1 run from here" in team.project.aigate("history").output
    assert team.verdicts() == []
    assert len(team.verdicts("--local")) == 2

    assert team.publish() == {"published": 1, "unchanged": 0, "left_out": 1, "problems": []}
    before = everything()
    assert team.publish() == {"published": 0, "unchanged": 1, "left_out": 1, "problems": []}
    assert everything() == before
    assert team.publish("part")["published"] == 1

    team.journal("one").unlink()
    assert team.verdicts() == [("part", None), ("one", "PASS")]


def test_two_machines_runs_with_one_id_are_both_kept_and_projects_stay_apart(team):
    for answers in ({}, {"refund": NO, "login": NO}):
        team.journal("nightly").unlink(missing_ok=True)
        team.run("nightly", **answers)
        team.publish()
    assert team.verdicts() == [("nightly", "FAIL"), ("nightly", "PASS")]

    team.config(f'{TEAM_TABLE}project = "another"')
    assert team.history() == {"runs": [], "metric": "pass_rate", "slices": {}, "flaky": []}


def test_of_racing_versions_of_a_journal_the_longest_stays(team):
    team.run("one", login=MIXED)
    path, versions = team.journal("one"), []
    lines = path.read_bytes().splitlines(keepends=True)
    privacy = Invocation().load_project().privacy
    for length in range(1, len(lines) + 1):
        path.write_bytes(b"".join(lines[:length]))
        versions.append((next(filling.identify([path])), summarise(path, privacy)))
    databases = [Database(Invocation().load_project()) for _ in versions]
    together = threading.Barrier(len(versions))

    def publish(database, version):
        with closing(database):
            together.wait()  # none of them has made the tables yet
            filling.store(database, *version)

    with ThreadPoolExecutor(len(versions)) as pool:
        list(pool.map(publish, databases, reversed(versions)))
    with opened() as database:
        filling.store(database, *versions[3])

    assert team.verdicts() == [("one", "FAIL")]
    assert [len(rows) for rows in everything().values()] == [1, 3, 4]
    assert team.history("--case=logout")["trend"][0]["candidate"] == {"runs": 2, "passed": 2}


def test_no_secret_and_no_text_reaches_the_database(team, monkeypatch):
    team.run("one", refund=["a private reply"] * 2, login=NO, candidate="hunter2hunter2")
    assert "a private reply" in team.journal("one").read_text()
    monkeypatch.setenv("SHOP_API_KEY", "hunter2hunter2")  # known only when publishing

    team.publish()

    stored = repr(everything())
    assert "recorded:[masked].jsonl" in stored
    for private in ("private reply", "question on", "hunter2", PASSWORD):
        assert private not in stored


def test_any_id_can_be_stored_and_found(team):
    ids = ["a\0b", "a\\x00b", "'; DROP TABLE aigate_runs; --", "語" * 3000, "語" * 3001]
    team.cases = [{"id": each, "input": "x", "expect": {"exact": "yes"}} for each in ids]
    team.project.cases(team.cases)
    team.run("one", **{ids[0]: NO})
    team.publish()

    passed = [team.history("--case", each)["trend"][0]["candidate"]["passed"] for each in ids]

    assert passed == [0, 2, 2, 2, 2]


def test_a_damaged_journal_fails_the_command_after_the_rest_is_sent(team):
    team.run("one")
    team.journal("bad").write_text("nonsense\n")

    outcome = team.project.aigate("publish")

    assert (outcome.status, "bad.jsonl" in outcome.output) == (1, True)
    assert team.verdicts() == [("one", "PASS")]


def test_a_fresh_machines_report_gets_the_teams_trend(shop):
    shop.config('[history]\nurl = "sqlite:///team.sqlite"')
    shop.run("earlier")
    shop.publish()
    shop.journal("earlier").unlink()
    shop.run("now", refund=NO)
    page = shop.project.path / "aigate-report/report.html"
    assert "100.0%, 75.0%" not in page.read_text()

    shop.publish()

    assert "100.0%, 75.0%" in page.read_text()


def test_without_the_driver_it_says_what_to_install(shop, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    shop.config(f'[history]\nurl = "postgresql://127.0.0.1:{free_port()}/db"')

    for command in ("history", "publish"):
        outcome = shop.project.aigate(command)
        assert (outcome.status, '"pytest-aigate[postgres]"' in outcome.output) == (4, True)


def test_publishing_needs_a_team_database(shop):
    outcome = shop.project.aigate("publish")

    assert (outcome.status, "add [history]" in outcome.output) == (4, True)
    assert "[masked]" not in outcome.output


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("postgres://me:zq7x@127.0.0.1:{port}/db", "127.0.0.1:{port}/db cannot be used"),
        ("postgresql://127.0.0.1:{port}/db?password=zq7x", "cannot be used"),
        ("postgresql://me:a/zq7x#@127.0.0.1:{port}/db", "cannot be used"),
        ("postgresql://me:a@zq7x@127.0.0.1:{port}/db", "as %40"),
        ("postgresql://me:zq7x/db", "not a database URL"),
        ("host=127.0.0.1 password=zq7x", "USER:PASSWORD@HOST/NAME"),
        ("mysql://me:zq7x@127.0.0.1:{port}/db", "only PostgreSQL and SQLite"),
        ("sqlite:///no/such/folder.db", "cannot be used"),
        ("${{NOT_SET_ANYWHERE}}", "NOT_SET_ANYWHERE is not set"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(shop, url, expected):
    port = free_port()
    shop.config(f'[history]\nurl = "{url.format(port=port)}"')

    outcome = shop.project.aigate("publish")

    assert (outcome.status, expected.format(port=port) in outcome.output) == (4, True), outcome
    assert "zq7x" not in outcome.output


def test_a_wrong_password_is_not_printed(shop, postgres):
    shop.config(f'[history]\nurl = "{postgres.url("postgres").replace(PASSWORD, "zq7x")}"')

    outcome = shop.project.aigate("history")

    assert "password authentication failed" in outcome.output
    assert "zq7x" not in outcome.output
