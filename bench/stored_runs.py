"""CPU time and peak memory of the commands that write and read stored runs.

python bench/stored_runs.py --cases 20000
python bench/stored_runs.py --cases 2000 --reply-bytes 100000
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from _harness import start_pytest

APP = """
def old(text): return text + " " + "lorem ipsum " * {words}
def new(text): return text + " " + "ipsum lorem " * {words}
"""
CONFIG = """
[run]
baseline = "python:app:old"
candidate = "python:app:new"
[report]
text = "show"
"""
SHARDS = 2


def measure(label: str, process: subprocess.Popen) -> None:
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{label} exited with {process.returncode}")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"{label:<28}{usage.ru_utime + usage.ru_stime:8.2f}{megabytes:10.0f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--reply-bytes", type=int, default=100)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "golden").mkdir()
        cases = (
            {"id": f"c{n}", "input": f"q{n}", "expect": {"contains": f"q{n} "}}
            for n in range(options.cases)
        )
        (folder / "golden/cases.yaml").write_text("".join(f"- {json.dumps(c)}\n" for c in cases))
        (folder / "app.py").write_text(APP.format(words=options.reply_bytes // 12))
        (folder / "gate.toml").write_text(CONFIG)

        def gate(label: str, *arguments: str) -> None:
            measure(label, start_pytest(folder, *arguments))

        def aigate(label: str, *arguments: str) -> None:
            command = [sys.executable, "-m", "pytest_aigate", *arguments]
            measure(label, subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL))

        print(f"{'':<28}{'CPU s':>8}{'peak MB':>10}")
        for n in range(1, SHARDS + 1):
            part = f"{n}/{SHARDS}"
            gate(f"shard {part}", f"--aigate-shard={part}", f"--aigate-report-dir=shards/{n}")
        aigate("merge", "merge", "shards")
        aigate("regate", "regate", "last")
        aigate("show, the last case", "show", "last", f"c{options.cases - 1}")
        aigate("prune", "prune", "--keep=1")
        gate("gate against run:latest", "--aigate-baseline=run:latest")
        gate("resume, nothing missing", "--aigate-baseline=run:latest", "--aigate-resume")
        aigate("record, 5 runs", "record", "python:app:old", "--out=old.jsonl")
        gate("gate against the recording", "--aigate-baseline=recorded:old.jsonl")


if __name__ == "__main__":
    main()
