"""Describes an exception in plain values, which can leave the process that raised it.

It goes by class names and attributes, so no SDK is imported. A host runs this file too.
"""

from __future__ import annotations

import builtins
from contextlib import suppress
from typing import Any

from pytest_aigate.util.text import describe

Facts = dict[str, Any]

_LONGEST_CHAIN = 10
_REFUSALS = (
    *("InputGuardrailTripwireTriggered", "OutputGuardrailTripwireTriggered"),  # the Agents SDK
    "ModelRefusalError",  # the Agents SDK
    "ContentFilterError",  # pydantic-ai
    "ContentFilterFinishReasonError",  # openai
)
_EXCEPTION_GROUP = getattr(builtins, "BaseExceptionGroup", ())  # new in Python 3.11


def as_a_refusal(error: Any) -> dict[str, Any] | None:
    """The reply that an exception stands for, if a library raises it to turn a request down.

    Tools may have run by then, so they are not reported, unless the guardrail ran first.
    """
    names = {kind.__name__ for kind in type(error).__mro__}
    if names.isdisjoint(_REFUSALS):
        return None
    guardrail = getattr(getattr(error, "guardrail_result", None), "guardrail", None)
    came_first = getattr(guardrail, "run_in_parallel", None) is False
    return {"output": "", "refused": True, "tool_calls": [] if came_first else None}


def facts_about(error: Any) -> list[Facts]:
    """One entry for the exception, and one for each exception that led to it."""
    found = []
    for _ in range(_LONGEST_CHAIN):
        with suppress(Exception):  # the attributes of a foreign exception can do anything
            found.append(_facts(error))
        if isinstance(error, _EXCEPTION_GROUP):
            error = error.exceptions[0]
        else:
            error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
        if error is None:
            break
    return found


def _facts(error: Any) -> Facts:
    response = getattr(error, "response", None)
    statuses = [getattr(error, name, None) for name in ("status_code", "code", "status")]
    if isinstance(response, dict):  # botocore
        is_throttled = response.get("Error", {}).get("Code") == "ThrottlingException"
        statuses.append(429 if is_throttled else response["ResponseMetadata"]["HTTPStatusCode"])
    statuses.append(getattr(response, "status_code", None))
    headers = getattr(error, "headers", None) or getattr(response, "headers", None) or {}
    return {
        "classes": {kind.__name__ for kind in type(error).__mro__},
        "statuses": [int(each) for each in statuses if isinstance(each, int)],
        "headers": {str(name).lower(): str(value) for name, value in headers.items()},
        "text": f"{error} {getattr(error, 'code', '')}",
        "description": describe(error),
        "is_from_botocore": isinstance(response, dict),
    }
