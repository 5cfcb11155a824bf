"""Tells an application's failure from an infrastructure error, for everything sent over HTTP."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pytest_aigate.records.stops import RunStopped, StopReason
from pytest_aigate.util.errors import ApplicationError, CallError, ConfigError, InfrastructureError
from pytest_aigate.util.retry_after import retry_after
from pytest_aigate.util.text import clip, describe, encodable

CONNECT_TIMEOUT_S = 5.0
LONGEST_RETRY_AFTER_S = 120.0
_INFRASTRUCTURE = frozenset({401, 403, 407, 408, 429, 502, 503, 504, 529})
_REFUSALS = frozenset({401, 403, 404, 405, 407, 429, 503, 529})
_PROVIDER_IS_BUSY = frozenset({402, 408, 409, 529})
_OUT_OF_QUOTA = re.compile(
    r"insufficient_quota|credit balance is too low|billing_hard_limit|specified API usage limits"
    r"|Key limit exceeded|openrouter_(?:key_limit|guardrail_budget|workspace_budget)"
    r"|\btype\W+budget_exceeded"  # LiteLLM
)
_NEVER_FITS = "Request too large for"
"""OpenAI's 429 for one request that has more tokens than a whole minute allows."""
# By class name, since the openai client has its own copy of httpx: first httpx's, then aiohttp's.
_ERRORS_OF_HTTP_CLIENTS = {"TransportError", "ClientError"}
_NEVER_SENT = {
    *("ConnectError", "ConnectTimeout", "ProxyError"),
    *("ClientConnectorError", "ConnectionTimeoutError", "ClientHttpProxyError"),
}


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
    error.was_refused = status in _REFUSALS
    error.retry_after = retry_after(headers)
    error.status, error.body = status, body
    return error


def provider_error(status: int, headers: Mapping[str, str], body: str) -> CallError | RunStopped:
    """Like `status_error`, but also knows what model providers mean by a status."""
    error = status_error(status, headers, body)
    # OpenRouter's 402 names a wait when only the calls in flight have filled its cap.
    passes = error.retry_after is not None and error.retry_after <= LONGEST_RETRY_AFTER_S
    if (status == 402 and not passes) or (status < 500 and _OUT_OF_QUOTA.search(body)):
        message = "the provider's quota is used up; check its billing"
        return RunStopped(StopReason.QUOTA_EXHAUSTED, message, str(error))
    if status == 429 and _NEVER_FITS in body:
        error = ApplicationError(str(error))
    elif status in _PROVIDER_IS_BUSY or status >= 500:
        outage = InfrastructureError(error)
        vars(outage).update(vars(error), retryable=True, rate_limited=status == 402)
        error = outage
    error.was_refused = True  # providers do not bill an error
    return error


def provider_result(text: str) -> dict[str, Any]:
    """The body of a model provider's successful response, which may yet hold an error."""
    with suppress(ValueError, RecursionError):
        result = json.loads(text)
        if isinstance(result, dict) and not result.get("error"):
            return result
    message = f"the server sent no result: {clip(text, 500)}"
    raise InfrastructureError(message)


def connection_error(error: BaseException) -> InfrastructureError:
    """The error for a failed connection. The innermost HTTP client's says if it was ever made."""
    connected, cause = True, error
    causes: list[BaseException] = [error]
    while (inner := causes[-1].__cause__) and inner not in causes:
        causes.append(inner)
    for each in causes:
        names = {kind.__name__ for kind in type(each).__mro__}
        if names & _ERRORS_OF_HTTP_CLIENTS:
            connected, cause = names.isdisjoint(_NEVER_SENT), each
    what = "the connection broke" if connected else "no connection"
    lost = InfrastructureError(f"{what} ({describe(cause)})")
    lost.found_no_server = lost.was_refused = not connected
    lost.lost_its_connection = connected
    return lost


def unusable_client(error: Exception) -> ConfigError:
    fix = "check SSL_CERT_FILE and the proxy variables"
    return ConfigError(f"no HTTP client can be made: {describe(error)}; {fix}")
