"""Measures a chat model as the judge of `faithfulness`, `facts` and `rubric`, on people's labels.

    python bench/judge_model.py --url http://127.0.0.1:8080/v1 --model NAME [--rows 40] [--skip 0]

Half of each check's rows are ones that people passed. `faithfulness` gets BEGIN's answers with
their passages, and `facts` asks whether such a passage states the answer. `rubric` gets the better
or the worse answer of one of LLMBar's shorter natural pairs.
The data is found as the tests find it.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

DATA = Path(os.environ.get("AIGATE_TEST_DATA", Path(__file__).parents[2] / "shared/data"))
RUBRIC = "It does exactly what the request asks, and is correct."
LONGEST_PAIR = 900
CONFIG = """
[run]
concurrency = 4
[judge]
model = "{model}"
base_url = "{url}"
params = {{ temperature = 0, max_tokens = 500 }}
timeout_s = 900
"""


def read(name):
    rows = [json.loads(line) for line in (DATA / name).read_text().splitlines()]
    return random.Random(0).sample(rows, len(rows))


def from_begin(check):
    for row in read("begin/dev.jsonl"):
        if check == "facts":
            keys = {"output": row["context"], "facts": [row["output"]]}
        else:
            keys = {"output": row["output"], "evidence": [row["context"]], "faithfulness": 1}
        if row["label"] != "Generic":
            yield row["label"] == "Fully attributable", {"input": row["input"], **keys}


def from_llmbar(check):
    natural = (row for row in read("llmbar/cases.jsonl") if row["subset"] == "Natural")
    for number, row in enumerate(natural):
        better = int(row["label"])
        output = row[f"output_{better if number % 2 else 3 - better}"]
        if len(row["input"] + output) <= LONGEST_PAIR:
            yield bool(number % 2), {"input": row["input"], "output": output, check: RUBRIC}


SOURCES = {"faithfulness": from_begin, "facts": from_begin, "rubric": from_llmbar}


def balanced(check, count, skipped):
    labelled = list(SOURCES[check](check))
    for label, is_good in (("pass", True), ("fail", False)):
        rows = [row for passed, row in labelled if passed == is_good]
        for number, row in enumerate(rows[skipped // 2 :][: count // 2]):
            yield {"id": f"{label}-{number}", "human": label, **row}


def measure(check, options, folder):
    rows = list(balanced(check, options.rows, options.skip))
    (folder / "gate.toml").write_text(CONFIG.format(model=options.model, url=options.url))
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    started = time.perf_counter()
    command = [sys.executable, "-m", "pytest_aigate", "calibrate", "rows.jsonl"]
    subprocess.run(command, cwd=folder, check=True)
    print(f"{check}: {(time.perf_counter() - started) / len(rows):.1f} s a row\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checks", nargs="*", metavar="CHECK", help="default: all three")
    parser.add_argument("--url")
    parser.add_argument("--model", default="local")
    parser.add_argument("--rows", type=int, default=40)
    parser.add_argument("--skip", type=int, default=0, help="rows that prompts were tuned on")
    options = parser.parse_args()
    if not (options.url and DATA.is_dir()):
        print("skipped: it needs --url, and the BEGIN and LLMBar data sets")
        return
    for check in options.checks or SOURCES:
        with tempfile.TemporaryDirectory() as scratch:
            measure(check, options, Path(scratch))


if __name__ == "__main__":
    main()
