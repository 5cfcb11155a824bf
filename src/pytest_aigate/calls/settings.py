"""The keys of gate.toml that govern calls, and those that name a model and its server."""

import os
from collections.abc import Iterator
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, JsonValue

from pytest_aigate.privacy.request_values import RequestValue, in_urls
from pytest_aigate.util.errors import ConfigError, UnsetVariable
from pytest_aigate.util.models import Count, NonNegative, Positive, Strict, Text


class CallSettings(Strict):
    """The keys that every release, judge and embedding model takes."""

    timeout_s: Positive = 60
    """The longest that one call may take."""
    retries: Count = 2
    """Further attempts after an infrastructure error."""
    requests_per_minute: Positive | None = None
    """The most calls a minute, over all workers."""
    cost_per_call: NonNegative | None = None
    """The cost of a call whose reply gives none."""


def _http_url(url: str) -> str:
    parts = urlsplit(url)
    port = "" if "{{" in parts.netloc else parts.port  # reading it raises for a bad one
    if parts.scheme not in ("http", "https") or not parts.hostname or port == 0:
        raise ValueError("not an HTTP address; write it like https://host/path")
    return url


Url = Annotated[str, AfterValidator(_http_url)]


_ANTHROPIC_API_VERSION = "2023-06-01"


class ModelSettings(Strict):
    model: Text
    base_url: Url | None = None
    """Any compatible server. It is sent no key unless api_key_env names one."""
    api_key_env: Text | None = None
    """The environment variable that holds the key."""
    headers: dict[str, str] = {}
    params: dict[str, JsonValue] = {}
    """Added to every request, such as temperature. Nothing is sent unless it is set here."""

    @property
    def is_anthropic(self) -> bool:
        """Whether the server speaks Anthropic's API, and not OpenAI's."""
        return False

    def _variable(self, ending: str) -> str:
        return f"{'ANTHROPIC' if self.is_anthropic else 'OPENAI'}_{ending}"

    def api_key(self) -> str | None:
        """Raises ConfigError if a key is needed and absent."""
        name = self.api_key_env or (None if self.base_url else self._variable("API_KEY"))
        if name is None:
            return None
        key = os.environ.get(name, "").strip()
        if key or (self.api_key_env is None and os.environ.get(self._variable("BASE_URL"))):
            return key or None
        shown = name if name.isidentifier() and name.isupper() else "that api_key_env names"
        problem = UnsetVariable(
            f"model '{self.model}' needs a key, but the environment variable {shown} is not set; "
            "export it, or set base_url for a server that needs none"
        )
        raise ConfigError(problem)

    @property
    def address(self) -> str:
        """The base URL in use, with any query."""
        usual = "https://api.anthropic.com" if self.is_anthropic else "https://api.openai.com/v1"
        return self.base_url or os.environ.get(self._variable("BASE_URL")) or usual

    def url(self, path: str) -> str:
        base, mark, query = self.address.partition("?")
        return base.rstrip("/") + path + mark + query

    def request_body(self, body: dict[str, Any]) -> dict[str, Any]:
        return {"model": self.model} | self.params | body

    def request_headers(self) -> dict[str, str]:
        """The headers, by lower-case name. A server at a `base_url` gets none from `OPENAI_*`."""
        key = self.api_key()
        if self.is_anthropic:
            headers = {"x-api-key": key} if key else {}
            headers["anthropic-version"] = _ANTHROPIC_API_VERSION
        else:
            headers = {"authorization": f"Bearer {key}"} if key else {}
            headers |= {} if self.base_url else headers_from_openai_variables()
        return headers | {name.lower(): value for name, value in self.headers.items()}


def headers_from_openai_variables() -> dict[str, str]:
    """The headers that OpenAI's client takes from the environment, by lower-case name."""
    lines = [
        f"OpenAI-Organization: {os.environ.get('OPENAI_ORG_ID', '')}",
        f"OpenAI-Project: {os.environ.get('OPENAI_PROJECT_ID', '')}",
        *os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines(),
    ]
    fields = (line.partition(":") for line in lines)
    return {name.strip().lower(): value.strip() for name, _, value in fields if value.strip()}


def request_values_of_openai_variables() -> Iterator[RequestValue]:
    for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"):
        yield from in_urls(os.environ.get(name, ""))
    for name, value in headers_from_openai_variables().items():
        yield RequestValue(name, value, is_header=True)
