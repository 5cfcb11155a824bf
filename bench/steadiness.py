"""Gates two releases behind a server that misbehaves on 10% of calls, and kills a worker halfway.

The run must not PASS. Resumed, it must hold every case once and give the right verdict.
"""

import argparse
import asyncio
import json
import random
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil
from _harness import handle, read_report, serving, start_pytest, write_cases
from aiohttp import web

_DICE = random.Random(1)


async def misbehave(request):
    answer = await handle(request)
    match _DICE.randrange(40):
        case 0:
            await asyncio.sleep(10)
        case 1:
            request.transport.abort()
        case 2:
            return web.Response(status=429, headers={"retry-after-ms": "20"})
        case 3:
            return web.Response(text='{"choices": [', content_type="application/json")
    return answer


def finished(folder):
    """How often the journal holds a finished result of each case."""
    lines = (line for path in folder.glob(".aigate/runs/*.jsonl") for line in path.open())
    records = (json.loads(line) for line in lines if line.endswith("\n"))
    return Counter(r["id"] for r in records if r["type"] == "case" and "missing" not in r)


def gate(folder, url, candidate, cases):
    config = "[run]\nconcurrency = 64\n"
    for name in ("baseline", candidate):
        config += f'[releases.{name}]\nkind = "openai"\nmodel = "{name}"\n'
        config += f'base_url = "{url}"\ntimeout_s = 1\n'
    (folder / "gate.toml").write_text(config)
    write_cases(folder, cases)
    args = ("-n2", "--aigate-baseline=baseline", f"--aigate-candidate={candidate}")

    run = start_pytest(folder, *args)
    while len(finished(folder)) < cases // 2:
        assert run.poll() is None, "the run ended before its middle"
        time.sleep(1)
    psutil.Process(run.pid).children()[0].kill()
    assert run.wait() == 1
    first = read_report(folder)
    assert first["verdict"] != "PASS"

    start_pytest(folder, *args, "--aigate-resume").wait()
    report = read_report(folder)
    assert finished(folder) == Counter(f"order-{n}" for n in range(cases))
    changes = dict(Counter(case["change"] for case in report["cases"]))
    print(f"{candidate}: {first['verdict']} after the kill, {report['verdict']} resumed; {changes}")
    return report["verdict"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=5000)
    cases = parser.parse_args().cases
    with serving(misbehave) as url:
        for candidate, verdict in (("unchanged", "PASS"), ("candidate", "FAIL")):
            with tempfile.TemporaryDirectory() as name:
                assert gate(Path(name), url, candidate, cases) == verdict
