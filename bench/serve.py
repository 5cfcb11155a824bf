"""Times the service's answer to a request for a run, on the example, while a run is going on.

python bench/serve.py
"""

import itertools
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.example import copy_example
from support.service import RUNS, AsProcess


def main():
    with tempfile.TemporaryDirectory() as folder:
        copy_example(Path(folder))
        service = AsProcess(folder, "--max-queued=200")
        try:
            service.get("/healthz")
            times = []
            for candidate, repetitions, concurrency in itertools.product(
                ("fixed", "preview"), range(1, 6), range(1, 11)
            ):
                started = time.perf_counter()
                service.start(candidate, repetitions=repetitions, concurrency=concurrency)
                times.append(1000 * (time.perf_counter() - started))
                time.sleep(0.05)
            assert service.get(RUNS).json()["total"] == len(times)
        finally:
            service.stop()
    middle, slow = statistics.median(times), statistics.quantiles(times, n=20)[-1]
    print(
        f"202 to {len(times)} requests, in ms: first {times[0]:.1f}, median {middle:.1f}, ", end=""
    )
    print(f"95th percentile {slow:.1f}, slowest {max(times):.1f}")


if __name__ == "__main__":
    main()
