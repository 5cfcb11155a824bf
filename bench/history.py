"""Times filling the history and asking it for trends, on SQLite and on PostgreSQL.

    python bench/history.py [--runs 200] [--cases 2000]

One real run makes a journal, which is copied with a new id and time for each run. Reading a
journal is the same work for both databases, so it is done and timed once.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

from pytest_aigate.cli.common import load_project
from pytest_aigate.history import filling
from pytest_aigate.history.database import Database
from pytest_aigate.history.queries import History
from pytest_aigate.history.summary import summarise

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.postgres import find_programs, running_postgres


def make_journals(root, runs, cases):
    chance = random.Random(1)
    golden = [
        {"id": f"case-{n}", "tags": [f"tag-{n % 10}"], "input": "?", "expect": {"exact": "yes"}}
        for n in range(cases)
    ]
    (root / "golden").mkdir()
    (root / "golden/cases.yaml").write_text(json.dumps(golden))
    (root / "gate.toml").write_text("[run]\nconfirm = false\n")
    for name in ("baseline", "candidate"):
        rows = (
            {"case_id": case["id"], "output": "yes" if chance.random() < 0.95 else "no"}
            for case in golden * 2
        )
        (root / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    releases = [f"--aigate-{name}=recorded:{name}.jsonl" for name in ("baseline", "candidate")]
    subprocess.run([sys.executable, "-m", "pytest", *releases], cwd=root, capture_output=True)
    (original,) = root.glob(".aigate/runs/*.jsonl")
    first, rest = original.read_text().split("\n", 1)
    original.unlink()
    for number in range(runs):
        started = (datetime.now(UTC) - timedelta(hours=runs - number)).isoformat()
        start = json.loads(first) | {"run_id": f"run-{number}", "started_at": started}
        original.with_stem(start["run_id"]).write_text(f"{json.dumps(start)}\n{rest}")
    return list(filling.identify(root.glob(".aigate/runs/*.jsonl")))


def seconds(action, *args):
    started = time.perf_counter()
    action(*args)
    return time.perf_counter() - started


def median(action, *args):
    return statistics.median(seconds(action, *args) for _ in range(5))


def aigate(root, url, *args):
    command = [sys.executable, "-m", "pytest_aigate", *args]
    subprocess.run(
        command, cwd=root, env=os.environ | {"URL": url}, check=True, capture_output=True
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--cases", type=int, default=2000)
    size = parser.parse_args()
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        journals = make_journals(root, size.runs, size.cases)
        (root / "gate.toml").write_text('[history]\nurl = "${URL}"\n')
        urls = {"SQLite": "sqlite:///team.sqlite"}
        if programs := find_programs():
            urls["PostgreSQL"] = stack.enter_context(running_postgres(programs)).new_database()
        databases = {}
        for name, url in urls.items():
            os.environ["URL"] = url
            project = load_project(root / "gate.toml")
            databases[name] = stack.enter_context(closing(Database(project)))

        reading, storing = 0.0, dict.fromkeys(urls, 0.0)
        for journal in journals:
            started = time.process_time()
            rows = summarise(journal.path, project.privacy)
            reading += time.process_time() - started
            for name, database in databases.items():
                storing[name] += seconds(filling.store, database, journal, rows)
        print(f"{size.runs} runs of {size.cases} cases; reading the journals: {reading:.1f} CPU s")

        for name, database in databases.items():
            history, limit = History(database, limit=size.runs), f"--limit={size.runs}"
            assert (
                len(history.case_trend("case-1")) == len(history.slice_trends()["all"]) == size.runs
            )
            print(f"{name}\n  {'storing them':32}{storing[name]:8.3f} s")
            for label, *action in (
                ("list of runs", history.runs),
                ("trend of one slice", history.slice_trends, "pass_rate", "tag-1"),
                ("trends of all slices", history.slice_trends),
                ("trend of one case", history.case_trend, "case-1"),
                ("flakiest cases", history.flakiest),
                (
                    "`aigate history --case`",
                    aigate,
                    root,
                    urls[name],
                    "history",
                    limit,
                    "--case=case-1",
                ),
                ("`aigate publish`, nothing new", aigate, root, urls[name], "publish"),
            ):
                print(f"  {label:32}{median(*action):8.3f} s")


if __name__ == "__main__":
    main()
