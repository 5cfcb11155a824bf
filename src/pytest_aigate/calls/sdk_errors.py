"""Recognises a provider's trouble in the exception that a Python application raised."""

import json
from collections.abc import Iterable

from pytest_aigate.calls.http_errors import provider_error
from pytest_aigate.guest.exception_facts import Facts, facts_about
from pytest_aigate.guest.threads import crash
from pytest_aigate.records.stops import RunStopped, StopReason
from pytest_aigate.util.errors import CallError, InfrastructureError
from pytest_aigate.util.text import clip

_STATUS_ERRORS_OF_SDKS = {
    "APIStatusError",  # openai, anthropic, groq, litellm
    "APIError",  # google-genai
    "GoogleAPICallError",
    "ApiError",  # cohere
    "MistralError",
    "ResponseError",  # ollama
    "ModelHTTPError",  # pydantic-ai
    "HttpResponseError",  # azure-core
}
_CONNECTION_ERRORS = {
    "APIConnectionError",  # openai, anthropic, groq, litellm
    "ConnectionError",  # Python's own, requests, botocore
    "Timeout",  # requests
    "HTTPClientError",  # botocore
    "ClientConnectionError",  # aiohttp
    *("TimeoutException", "NetworkError", "RemoteProtocolError", "ProxyError"),  # httpx
    *("ServiceRequestError", "ServiceResponseError"),  # azure-core
}
_LOGIN_ERRORS = {
    "ClientAuthenticationError",  # azure-core
    *("RefreshError", "DefaultCredentialsError"),  # google-auth
    *("NoCredentialsError", "TokenRetrievalError", "SSOError"),  # botocore
}
_BLOCKED_BY_PYTEST_SOCKET = {"SocketBlockedError", "SocketConnectBlockedError"}
_STATUS_BY_NAME = {"RateLimitError": 429, "ThrottlingException": 429, "OverloadedError": 529}
_STATUS_BY_STREAMED_TYPE = {"rate_limit_error": 429, "overloaded_error": 529}
_NEVER_THE_CALLERS_FAULT = (429, 502, 503, 504, 529)
"""The statuses that mean an outage at any service. A 409 or a 500 may be the application's
fault.
"""


def provider_trouble(error: BaseException) -> InfrastructureError | RunStopped | None:
    """The provider's trouble that the exception, or one of its causes, shows. Otherwise None."""
    return trouble_in(facts_about(error))


def model_call_error(error: BaseException) -> CallError | RunStopped:
    """For a function that only asks a model, so that any status is its provider's."""
    body = getattr(error, "body", None)  # where the SDKs keep the provider's error
    for facts in facts_about(error):
        if status := 401 if facts["classes"] & _LOGIN_ERRORS else _status(facts):
            text = json.dumps(body, default=str) if isinstance(body, dict) else facts["text"]
            return provider_error(status, facts["headers"], text)
    return provider_trouble(error) or crash(error)


def trouble_in(chain: Iterable[Facts]) -> InfrastructureError | RunStopped | None:
    """`provider_trouble` for an exception that may have been raised in another process."""
    for facts in chain:
        if found := _recognise(facts):
            if isinstance(found, InfrastructureError):
                found.args = (clip(facts["description"], 1000),)
            return found
    return None


def _recognise(facts: Facts) -> InfrastructureError | RunStopped | None:
    names, status = facts["classes"], _status(facts)
    if names & _BLOCKED_BY_PYTEST_SOCKET:
        message = "pytest-socket keeps a release off the network; pass --force-enable-socket"
        return RunStopped(StopReason.BAD_CONFIGURATION, message)
    if status is None:
        if names.isdisjoint(_CONNECTION_ERRORS):
            return None
        lost = InfrastructureError()
        lost.lost_its_connection = True
        return lost
    is_from_an_sdk = bool(names & _STATUS_ERRORS_OF_SDKS) or facts["is_from_botocore"]
    if not (is_from_an_sdk or status in _NEVER_THE_CALLERS_FAULT):
        return None
    found = provider_error(status, facts["headers"], facts["text"])
    if isinstance(found, InfrastructureError) and status != 403:
        found.body = ""  # only the application's own status can be expected
        return found
    return found if isinstance(found, RunStopped) else None


def _status(facts: Facts) -> int | None:
    names, found = facts["classes"], list[int](facts["statuses"])
    if named := names & _STATUS_BY_NAME.keys():
        return _STATUS_BY_NAME[min(named)]
    if names & _STATUS_ERRORS_OF_SDKS:  # an error in the middle of a stream has the status 200
        found += [code for kind, code in _STATUS_BY_STREAMED_TYPE.items() if kind in facts["text"]]
    return next((each for each in found if 400 <= each < 600), None)
