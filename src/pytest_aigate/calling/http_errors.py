"""Tells an application's failure from an infrastructure error, for everything sent over HTTP."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator

from pytest_aigate.errors import ApplicationError, CallError, InfrastructureError
from pytest_aigate.text import clip, describe, encodable

CONNECT_TIMEOUT_S = 5.0
_INFRASTRUCTURE = frozenset({401, 403, 407, 429, 502, 503, 504})


def _http_url(url: str) -> str:
    parts = urlsplit(url)
    port = "" if "{{" in parts.netloc else parts.port  # reading it raises for a bad one
    if parts.scheme not in ("http", "https") or not parts.hostname or port == 0:
        raise ValueError("not an HTTP address; write it like https://host/path")
    return url


Url = Annotated[str, AfterValidator(_http_url)]


def status_error(status: int, headers: Mapping[str, str], body: str) -> CallError:
    detail = clip(" ".join(encodable(body[:4000]).split()), 1000)
    if location := headers.get("location"):
        detail = f"moved to {location}; use that address"
    message = f"HTTP {status}: {detail}" if detail else f"HTTP {status}"
    if status == 401:
        message += " (check the key or the headers in gate.toml)"
    error: CallError = ApplicationError(message)
    if status in _INFRASTRUCTURE:
        error = InfrastructureError(message, rate_limited=status == 429)
    error.counts_in_error_rate = status >= 500 or status not in _INFRASTRUCTURE
    error.retry_after = retry_after(headers)
    error.status, error.body = status, body
    return error


def connection_error(error: BaseException, *, connected: bool) -> InfrastructureError:
    what = "the connection broke" if connected else "no connection"
    return InfrastructureError(f"{what} ({describe(error)})", counts_in_error_rate=connected)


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
