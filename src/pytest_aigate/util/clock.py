"""The time of a run's calls. It is the event loop's, so that a test can supply a virtual one."""

import asyncio
import sys
import time
from datetime import UTC, datetime


def now() -> float:
    """Seconds on the running loop's clock. Outside a loop, on the clock that a real loop uses."""
    try:
        return asyncio.get_running_loop().time()
    except RuntimeError:
        return time.monotonic()


def stopwatch() -> float:
    """Like `now`, for measuring latency. On Windows, a loop's clock ticks only every 16 ms."""
    return time.perf_counter() if sys.platform == "win32" else now()


def as_datetime(moment: float) -> datetime:
    """The date and time of a value that `now` gave."""
    return datetime.fromtimestamp(time.time() - time.monotonic() + moment, UTC)
