"""What can go wrong, kept apart by whose fault it is.

ConfigError               the user's files or options; nothing is called
CallError
  ApplicationError        the release failed: a failed run
  InfrastructureError     the release could not be reached: no evidence either way
EvaluatorError            a check could not be made: neither a pass nor a failure
"""

from __future__ import annotations

from typing import Any

USAGE_ERROR_PREFIX = "aigate: "
"""Marks a ConfigError as ours in the output of pytest."""


class ConfigError(Exception):
    """One or more problems, each giving a place, the value found there and a fix."""

    def __init__(self, *problems: str) -> None:
        super().__init__("\n".join(problems))
        self.problems = problems


class UnsetVariable(str):
    """A problem of a ConfigError that setting an environment variable would mend."""


class CallError(Exception):
    """One attempt at a call that brought no reply."""

    symptom = "infrastructure errors"
    """What a report calls such errors, if it knows nothing more exact."""
    retryable = False
    retry_after: float | None = None
    rate_limited = False
    counts_in_error_rate = True
    """False for a fault of the gate or of a hook, which is never the release's."""
    was_refused = False
    """The request was turned away, so it cost nothing."""
    found_no_server = lost_its_connection = restarted_its_service = False
    status: int | None = None
    """The HTTP status, if there was an answer. `body` is then its text."""
    body = ""
    partial_reply: Any = None
    """A `Reply` of what came before the failure. Its usage has been paid for."""
    observations: Any = ()
    """The model calls of its conversation, up to the failure."""
    traceback: str | None = None
    """Where a Python application raised the exception behind it."""


class ApplicationError(CallError):
    """The release crashed, timed out or sent something that is not a reply."""

    symptom = "crashes"

    def __init__(self, message: str, *, retryable: bool = False) -> None:
        super().__init__(message)
        self.retryable = retryable


class CallTimeout(ApplicationError):
    symptom = "timeouts"

    def __init__(self, seconds: float) -> None:
        super().__init__(f"no reply within {seconds:g} s")
        self.seconds = seconds


class InfrastructureError(CallError):
    """Raise this from a release for a fault that is not its own. The call is retried."""

    def __init__(
        self,
        message: object = "infrastructure error",
        *,
        retryable: bool = True,
        retry_after: float | None = None,
        rate_limited: bool = False,
        counts_in_error_rate: bool = True,
    ) -> None:
        super().__init__(message)
        self.retryable = retryable
        self.retry_after = retry_after
        self.rate_limited = rate_limited
        self.counts_in_error_rate = counts_in_error_rate


class EvaluatorError(Exception):
    """Raise this from an evaluator that cannot reach a result."""

    def __init__(self, message: str, *, retryable: bool = True) -> None:
        super().__init__(message)
        self.retryable = retryable


MAX_REPLY_BYTES = 32 * 2**20


def too_large() -> ApplicationError:
    return ApplicationError(f"the reply is over {MAX_REPLY_BYTES >> 20} MiB")
