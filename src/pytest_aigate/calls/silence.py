"""What it means when a release or a judge gives no answer, and which setting may be wrong."""

import re

from pytest_aigate.util.errors import ApplicationError, CallError, CallTimeout
from pytest_aigate.util.text import encodable

_KEY = "check its key: api_key_env, or headers"
_ADDRESS = "check its url, or its base_url and model"
_REQUEST = "check what it is sent: body, or model and params"
_ADVICE_BY_STATUS = {
    **dict.fromkeys((401, 403), _KEY),
    **dict.fromkeys((301, 302, 303, 307, 308, 404, 405, 410), _ADDRESS),
    **dict.fromkeys((400, 415, 422), _REQUEST),
    407: "check the proxy variables",
    429: "lower requests_per_minute or concurrency",
}


def wrong_setting(error: CallError) -> str | None:
    """Advice, if a setting would explain getting this error on every call."""
    if isinstance(error, CallTimeout):
        return f"if it needs more than {error.seconds:g} s, raise timeout_s"
    if error.found_no_server or error.lost_its_connection:
        return f"{_ADDRESS}, and that it is running"
    return _ADVICE_BY_STATUS.get(429 if error.rate_limited else error.status or 0)


def is_a_bug(error: CallError) -> bool:
    """Whether getting this error on every call shows a fault in the release's own code."""
    return isinstance(error, ApplicationError) and wrong_setting(error) is None


def may_be_starting(error: CallError) -> bool:
    """Whether a release that has never answered may still be starting, and is worth waiting for."""
    return error.rate_limited or (error.status or 0) >= 500


def symptom(error: CallError) -> str:
    """The error without anything that the release said, so that it can be shown anywhere."""
    if error.status:
        return f"HTTP {error.status}"
    if error.found_no_server:
        return "no connection"
    if error.lost_its_connection:
        return "broken connections"
    if named := re.match(r"\w+(?=:|$)" if error.traceback else r"exit status -?\d+", str(error)):
        return named[0]  # the exception's class, or how a command ended
    return error.symptom


def with_its_place(error: CallError) -> str:
    """The error's text, and the line of a Python application that raised it."""
    places = re.findall(r'(?m)^\s*(File ".*)$', error.traceback or "")
    return encodable(f"{error} ({places[-1]})" if places else str(error))
