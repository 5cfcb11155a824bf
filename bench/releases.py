"""Times whole pytest runs on each release kind, with the journal and all reports on.

Each case runs once on each of two releases, with three text checks and 64 calls in flight.
"""

import argparse
import inspect
import json
import sys
import tempfile
from pathlib import Path

from _harness import answer_to, handle, serving, timed_pytest, write_cases

APP = f"""
{inspect.getsource(answer_to)}
def baseline(question): return answer_to(question, "baseline")
def candidate(question): return answer_to(question, "candidate")
async def async_baseline(question): return baseline(question)
async def async_candidate(question): return candidate(question)
def long_baseline(question): return baseline(question) + " More." * 17_000
def long_candidate(question): return candidate(question) + " More." * 17_000
if __name__ == "__main__":
    import json, sys
    print(answer_to(json.load(sys.stdin)["input"], sys.argv[1]))
"""
KINDS = {
    "python": 'kind = "python"\ntarget = "app:{name}"',
    "python, async": 'kind = "python"\ntarget = "app:async_{name}"',
    "http": 'kind = "http"\nurl = "{url}/{name}"',
    "openai": 'kind = "openai"\nmodel = "{name}"\nbase_url = "{url}"',
    "recorded": 'kind = "recorded"\npath = "{name}.jsonl"',
    "command": 'kind = "command"\nargv = ["{python}", "-S", "app.py", "{name}"]',
    "python, 100 kB replies": 'kind = "python"\ntarget = "app:long_{name}"',
}
USUAL = [(kind, cases) for kind in KINDS for cases in (1, 200 if kind == "command" else 2000)]
LARGE = [("python", 20_000), ("python", 200_000)]


def measure(kind, cases, url):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_cases(folder, cases)
        (folder / "app.py").write_text(APP)
        config = '[run]\nbaseline = "baseline"\ncandidate = "candidate"\n'
        config += "repetitions = 1\nconfirm = false\nconcurrency = 64\n"
        for side in ("baseline", "candidate"):
            table = KINDS[kind].format(name=side, url=url, python=sys.executable)
            config += f"[releases.{side}]\n{table}\n"
            with (folder / f"{side}.jsonl").open("w") as file:
                for n in range(cases * (kind == "recorded")):
                    row = {"case_id": f"order-{n}", "output": answer_to(str(n), side)}
                    print(json.dumps(row), file=file)
        (folder / "gate.toml").write_text(config)
        timing = timed_pytest(folder)
    worse = sum(case["change"] != "same" for case in timing.report["cases"])
    assert worse == len(range(7, cases, 20)), f"{kind}: {worse} cases differ"
    print(f"{kind:<24}{cases:>8,} cases{timing.seconds:>8.2f} s{timing.peak_mib:>7.0f} MiB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", action="store_true", help="20,000 and 200,000 cases instead")
    work = LARGE if parser.parse_args().large else USUAL
    with serving(handle) as url:
        for kind, cases in work:
            measure(kind, cases, url)
