"""Times whole pytest runs on each judged check, and `aigate calibrate`, against a mock judge.

The judge answers at once, so the times are the product's own. The releases differ on one case in
twenty. Each run is made twice, and the second must come wholly from the cache.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from _harness import answer_to, serving, timed_pytest
from aiohttp import web

FAMILIES = {
    "rubric": {"rubric": "general"},
    "facts": {"facts": ["It has shipped", "It names the order"]},
    "faithfulness": {"faithfulness": 0.9},
    "retrieval": {"context_precision": 0.9, "context_recall": 0.9},
    "meaning": {"answer_relevancy": 0.9, "answer_correctness": 0.9, "similar": 0.9},
    "pairwise": {"pairwise": True},
}
SIDES = ("baseline", "candidate")
VECTOR = [1 / (1 + n) for n in range(384)]
CONFIG = """
[run]
baseline = "recorded:baseline.jsonl"
candidate = "recorded:candidate.jsonl"
repetitions = 1
confirm = false
concurrency = 64
[judge]
model = "judge"
base_url = "{url}"
[embeddings]
model = "embedder"
base_url = "{url}"
"""


def fitting(schema, text, name=""):
    """A reply of the schema's shape. It repeats `text`, so that later questions differ by case."""
    if "enum" in schema:
        return "yes" if "yes" in schema["enum"] else schema["enum"][-1]
    if "properties" in schema:
        return {key: fitting(each, text, key) for key, each in schema["properties"].items()}
    return {"claims": [text], "critical_issues": []}.get(name, text)


async def judge(request):
    body = await request.json()
    if "input" in body:
        return web.json_response({"data": [{"embedding": VECTOR} for _ in body["input"]]})
    last_part = body["messages"][-1]["content"].splitlines()[-2]
    reply = fitting(body["response_format"]["json_schema"]["schema"], last_part)
    return web.json_response({"choices": [{"message": {"content": json.dumps(reply)}}]})


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def gate(folder, family, count):
    cases = [
        {
            "id": f"order-{n}",
            "input": f"Where is order {n}",
            "expect": FAMILIES[family] | {"reference": f"Order {n} is on its way."},
        }
        for n in range(count)
    ]
    (folder / "golden").mkdir(exist_ok=True)
    (folder / "golden/orders.yaml").write_text(json.dumps(cases))
    for side in SIDES:
        rows = (
            {
                "case_id": case["id"],
                "output": answer_to(case["input"], side),
                "evidence": [{"id": "orders", "text": answer_to(case["input"], "baseline")}],
            }
            for case in cases
        )
        write_rows(folder / f"{side}.jsonl", rows)
    first, second = timed_pytest(folder), timed_pytest(folder)
    paid, again = (each.report["spending"]["calls"].get("judge", 0) for each in (first, second))
    assert (paid > 0, again) == (True, 0), f"{family}: {paid} calls, then {again}"
    assert first.report["verdict"] != "ERROR", first.report["reason"]
    assert first.report["slices"] == second.report["slices"]
    print(
        f"{family:<22}{count:>8,} cases{first.seconds:>7.2f} s{first.peak_mib:>5.0f} MiB"
        f"{paid:>8,} calls; cached{second.seconds:>7.2f} s"
    )


def calibrate(folder, way, count):
    chance = random.Random(0)
    rows = (
        {"id": n, "human": chance.choices(range(1, 6), k=3)}
        | ({"output": f"Order {n}"} if way == "live" else {"judge": chance.randint(1, 5)})
        for n in range(count)
    )
    write_rows(folder / "rows.jsonl", rows)
    command = [sys.executable, "-m", "pytest_aigate", "calibrate", "rows.jsonl", "--json"]
    started = time.perf_counter()
    figures = json.loads(subprocess.check_output(command, cwd=folder))
    seconds = time.perf_counter() - started
    assert figures["n"] == count
    print(f"{'calibrate, ' + way:<22}{count:>8,} rows {seconds:>7.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=500)
    count = parser.parse_args().cases
    work = [(gate, family, count) for family in FAMILIES]
    work += [(calibrate, "live", count), (calibrate, "recorded", 100 * count)]
    with serving(judge) as url:
        for measure, what, size in work:
            with tempfile.TemporaryDirectory() as name:
                (Path(name) / "gate.toml").write_text(CONFIG.format(url=url))
                measure(Path(name), what, size)
