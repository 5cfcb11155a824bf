"""A release behind an HTTP endpoint."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote

from pydantic import AfterValidator, JsonValue

from pytest_aigate.calling.http_errors import (
    CONNECT_TIMEOUT_S,
    Url,
    connection_error,
    status_error,
)
from pytest_aigate.errors import ApplicationError, ConfigError
from pytest_aigate.golden.case import Case
from pytest_aigate.releases.base import Call, Release, ReleaseSettings
from pytest_aigate.releases.mapping import ReplyMapping, map_reply, read_events
from pytest_aigate.releases.templates import Template, fill_json, fill_text, rehearse
from pytest_aigate.replies.reading import parse_body, too_large
from pytest_aigate.replies.reply import MAX_REPLY_BYTES, Reply
from pytest_aigate.text import as_text, clip, describe, suggestion

if TYPE_CHECKING:
    import httpx


def _header_names(headers: dict[str, str]) -> dict[str, str]:
    for name in headers:
        if not re.fullmatch(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+", name):
            raise ValueError(f"'{name}' is not a header name; use letters, digits and '-'")
    return headers


Headers = Annotated[Template[dict[str, str]], AfterValidator(_header_names)]


class HttpSettings(ReleaseSettings):
    url: Template[Url]
    """Receives a POST for every call."""
    headers: Headers = {}
    body: Template[JsonValue] = None
    """The JSON to send, in place of case_id, call_id, input and context."""
    reply: ReplyMapping = {}
    """A JSONPath for each reply key."""
    identities: dict[str, Headers] = {}
    """More headers for each user. A case picks one with `context: {identity: NAME}`."""


def _url_value(text: str) -> str:
    return text.replace(".", "%2E") if text in (".", "..") else quote(text, safe="")


class HttpRelease(Release[HttpSettings]):
    kind = "http"
    settings_model = HttpSettings
    short_form = "https://HOST/PATH"

    @classmethod
    def parse_short_form(cls, text: str) -> dict[str, Any] | None:
        return {"url": text} if text.lower().startswith(("http://", "https://")) else None

    def rehearse(self, cases: Sequence[Case]) -> None:
        rehearse(self._request, cases)

    def open(self, cases: Sequence[Case]) -> None:
        import httpx

        self.rehearse(cases)
        # One client for each call in flight costs a third of the CPU of one shared pool.
        self._clients: list[httpx.AsyncClient] = []
        try:
            self._tls = httpx.create_ssl_context()
            self._idle = [self._new_client()]
        except (OSError, ValueError, ImportError) as error:
            fix = "check SSL_CERT_FILE and the proxy variables"
            raise ConfigError(f"no HTTP client can be made: {describe(error)}; {fix}") from None

    def _new_client(self) -> httpx.AsyncClient:
        from http.cookiejar import CookieJar, DefaultCookiePolicy

        import httpx

        connect = min(CONNECT_TIMEOUT_S, self.settings.timeout_s / 2)
        # A cookie kept from one case would sign the next in as the wrong user.
        no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
        client = httpx.AsyncClient(
            verify=self._tls, timeout=httpx.Timeout(None, connect=connect), cookies=no_cookies
        )
        self._clients.append(client)
        return client

    def _request(self, call: Call) -> dict[str, Any]:
        settings, headers = self.settings, {}
        for name, template in (settings.headers | self._identity_headers(call)).items():
            value = fill_text(template, call).strip()
            if not value.replace("\t", " ").isprintable():
                raise ValueError(f"the header {name} would hold a line break; send it in the body")
            headers[name] = value.encode()
        body = call.payload() if settings.body is None else fill_json(settings.body, call)
        return {"url": fill_text(settings.url, call, _url_value), "headers": headers, "json": body}

    def _identity_headers(self, call: Call) -> dict[str, str]:
        identities = self.settings.identities
        if not identities or "identity" not in call.context:
            return {}
        name = as_text(call.context["identity"])
        if name not in identities:
            raise ValueError(
                f"the release has no identity '{name}'; {suggestion(name, identities)}"
            )
        return identities[name]

    async def call(self, call: Call) -> tuple[object, int]:
        import httpx

        client = self._idle.pop() if self._idle else self._new_client()
        try:
            async with client.stream("POST", **self._request(call)) as response:
                content = bytearray()
                async for chunk in response.aiter_bytes():
                    content += chunk
                    if len(content) > MAX_REPLY_BYTES:
                        raise too_large()
        except httpx.TransportError as error:
            never_sent = (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError)
            raise connection_error(error, connected=not isinstance(error, never_sent)) from None
        finally:
            self._idle.append(client)
        text = content.decode(response.encoding or "utf-8", "replace").removeprefix("\ufeff")
        if not response.is_success:
            raise status_error(response.status_code, response.headers, text)
        content_type = response.headers.get("content-type", "").lower()
        return self._read_body(content_type, text), response.status_code

    def _read(self, returned: Any, call: Call) -> Reply:
        body, status = returned
        reply = super()._read(body, call)
        reply.status = status
        return reply

    def _read_body(self, content_type: str, text: str) -> object:
        if content_type.startswith("text/event-stream"):
            return read_events(self.settings.reply, _events(text))
        if "json" in content_type and text:
            try:
                return map_reply(self.settings.reply, json.loads(text))
            except (ValueError, RecursionError):
                raise ApplicationError(f"the reply is not valid JSON: {clip(text, 300)}") from None
        body = parse_body(text)
        return map_reply(self.settings.reply, text if isinstance(body, str) else body)

    async def close(self) -> None:
        for client in self._clients:
            await client.aclose()


def _events(text: str) -> list[tuple[str, str]]:
    import httpx
    from httpx_sse import EventSource

    whole = httpx.Response(200, headers={"content-type": "text/event-stream"}, text=text + "\n\n")
    events = EventSource(whole).iter_sse()
    return [(each.event, each.data) for each in events if each.data or each.event == "error"]
