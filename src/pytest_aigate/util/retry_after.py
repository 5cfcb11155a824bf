"""Reads how long a server asks its client to wait."""

import math
import time
from collections.abc import Mapping
from contextlib import suppress


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that the server asked for, as a number or as a date."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(KeyError, ValueError):
            seconds = float(headers[name]) * unit
            return seconds if math.isfinite(seconds) and seconds >= 0 else None
    with suppress(KeyError, ValueError, OverflowError):
        from email.utils import parsedate_to_datetime

        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
