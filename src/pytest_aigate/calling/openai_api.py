"""One OpenAI-compatible endpoint, for releases, judges and embeddings alike."""

from __future__ import annotations

import json
import os
from typing import Any
from urllib.parse import parse_qsl

from pydantic import JsonValue

from pytest_aigate.calling.http_errors import (
    CONNECT_TIMEOUT_S,
    Url,
    connection_error,
    status_error,
)
from pytest_aigate.errors import CallError, ConfigError, InfrastructureError, RunStopped
from pytest_aigate.models import Strict, Text
from pytest_aigate.text import clip, describe

_DEFAULT_KEY_ENV = "OPENAI_API_KEY"


class ModelSettings(Strict):
    model: Text
    base_url: Url | None = None
    """Any OpenAI-compatible server. It is sent no key unless api_key_env names one."""
    api_key_env: Text | None = None
    """The environment variable that holds the key."""
    headers: dict[str, str] = {}
    params: dict[str, JsonValue] = {}
    """Added to every request, such as temperature. Nothing is sent unless it is set here."""

    def api_key(self) -> str | None:
        """Raises ConfigError if a key is needed and absent."""
        name = self.api_key_env or (None if self.base_url else _DEFAULT_KEY_ENV)
        if name is None:
            return None
        key = os.environ.get(name, "").strip()
        if key or (self.api_key_env is None and os.environ.get("OPENAI_BASE_URL")):
            return key or None
        shown = name if name.isidentifier() and name.isupper() else "that api_key_env names"
        raise ConfigError(
            f"model '{self.model}' needs a key, but the environment variable {shown} is not set; "
            "export it, or set base_url for a server that needs none"
        )


class OpenAIApi:
    def __init__(self, settings: ModelSettings, timeout_s: float) -> None:
        import openai

        key = settings.api_key()
        base_url, _, query = (settings.base_url or "").partition("?")
        # The client reads these from the environment; they are for OpenAI, not for other servers.
        withheld = ["OpenAI-Organization", "OpenAI-Project"] if base_url else []
        withheld += [] if key else ["Authorization"]
        headers: dict[str, Any] = dict.fromkeys(withheld, openai.omit)
        given = {name.lower() for name in settings.headers}
        headers = {name: v for name, v in headers.items() if name.lower() not in given}
        self._options: openai.RequestOptions = {"headers": headers | settings.headers}
        self._base = {"model": settings.model} | settings.params
        try:
            self._client = openai.AsyncOpenAI(
                api_key=key or "none",
                base_url=base_url or None,
                default_query=dict(parse_qsl(query)) or None,
                max_retries=0,
                timeout=openai.Timeout(None, connect=min(CONNECT_TIMEOUT_S, timeout_s / 2)),
                http_client=openai.DefaultAioHttpClient(),
            )
        except (OSError, ValueError) as error:
            fix = "check SSL_CERT_FILE and the proxy variables"
            raise ConfigError(f"no HTTP client can be made: {describe(error)}; {fix}") from None
        self._url = str(self._client.base_url).rstrip("/")  # the client joins paths slowly

    async def post(self, path: str, body: dict[str, Any]) -> dict[str, Any]:
        """One attempt. The client's typed methods would cost half as much CPU again."""
        import openai

        try:
            content = await self._client.post(
                self._url + path, cast_to=bytes, body=self._base | body, options=self._options
            )
        except openai.APIStatusError as error:
            raise _from_status(
                error.status_code, error.response.headers, error.response.text
            ) from None
        except openai.APIConnectionError as error:
            raise connection_error(error.__cause__ or error, connected=False) from None
        try:
            response = json.loads(content)
        except (ValueError, RecursionError):
            response = None
        if not isinstance(response, dict) or response.get("error"):
            shown = clip(content[:2000].decode(errors="replace"), 500)
            raise InfrastructureError(
                f"the server sent no result: {shown}", counts_in_error_rate=True
            )
        return response

    async def close(self) -> None:
        await self._client.close()


def _from_status(status: int, headers: Any, body: str) -> CallError | RunStopped:
    error = status_error(status, headers, body)
    if status == 429 and "insufficient_quota" in body:
        return RunStopped(
            "QUOTA_EXHAUSTED", "the provider's quota is used up; check its billing", str(error)
        )
    if status in (408, 409) or status >= 500:  # a model provider's passing faults
        error.retryable = True
    return error
