"""A pool of HTTP connections. It is slow to import, so it is loaded when first needed.

A team's suite may mock an HTTP library, as respx, vcrpy and aioresponses do. A verdict on a mock's
answers would say nothing of the release. So a response counts only if it came over a connection.
"""

import codecs
import json
import re
from collections.abc import AsyncIterable, Iterable
from contextvars import ContextVar
from email.message import Message
from functools import cached_property, lru_cache
from ssl import SSLContext
from typing import Any
from urllib.request import getproxies

import aiohttp
import yarl

from pytest_aigate.calls.files.streaming import StreamedBody
from pytest_aigate.calls.http_errors import connection_error, unusable_client
from pytest_aigate.calls.transport import HttpRequest, HttpResponse
from pytest_aigate.records.stops import RunStopped, StopReason
from pytest_aigate.util.errors import MAX_REPLY_BYTES, too_large

Headers = dict[str, str]
"""Header values, by lower-case name."""

_IDLE_CONNECTION_S = 4  # many servers close theirs after 5, perhaps just as we use it
_LONGEST_HEADER = 2**16  # a gateway's cookies can pass aiohttp's own limit of 8 kB
_USUAL_HEADERS = {
    "accept": "*/*",
    "accept-encoding": "gzip, deflate",
    "content-type": "application/json",
    "user-agent": "pytest-aigate",
}
_PLAIN_URL = re.compile(r"https?://[a-z0-9.-]+(?::\d+)?(?:/[\w-]+)+", re.ASCII)
_JSON = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False)
_has_connected: ContextVar[bool] = ContextVar("has_connected")
"""Whether the request that this task is making was given a connection."""


class Connections:
    def __init__(self, may_use_a_proxy: bool) -> None:
        """Raises ConfigError."""
        uses_a_proxy = may_use_a_proxy and getproxies().keys() & {"http", "https", "all"}
        self.pool = _HttpxPool() if uses_a_proxy else _AiohttpPool()

    async def post(self, request: HttpRequest, connect_timeout_s: float) -> HttpResponse:
        """Raises a CallError if no whole response came, and RunStopped if a mock answered."""
        sent = _USUAL_HEADERS | {name.lower(): value for name, value in request.headers.items()}
        body: bytes | StreamedBody
        if request.files:
            body = StreamedBody(_JSON.encode(request.body), request.files)
            sent["content-length"] = str(body.size)  # many servers cannot read chunks
        else:
            body = b"" if request.body is None else _JSON.encode(request.body).encode()
        try:
            return await self.pool.post(request.url, sent, body, connect_timeout_s)
        except self.pool.errors as error:
            raise connection_error(error) from None


class _Connector(aiohttp.TCPConnector):
    async def connect(self, *args: Any, **kwargs: Any) -> Any:
        _has_connected.set(True)
        return await super().connect(*args, **kwargs)


class _AiohttpPool:
    """The usual pool. It takes far less CPU time than httpx's."""

    errors = (aiohttp.ClientError,)

    def __init__(self) -> None:
        self._session: aiohttp.ClientSession | None = None
        self._timeout = lru_cache(maxsize=4)(lambda s: aiohttp.ClientTimeout(connect=s))

    @cached_property
    def _tls(self) -> SSLContext:
        from pytest_aigate.util.tls import tls_context

        try:
            return tls_context()
        except OSError as error:
            raise unusable_client(error) from None

    def prepare(self, address: str) -> SSLContext | bool:
        """The certificates are slow to load, and plain HTTP needs none."""
        return address.startswith("http://") or self._tls

    async def post(
        self, url: str, headers: Headers, body: bytes | StreamedBody, connect_timeout_s: float
    ) -> HttpResponse:
        # A session has to be made on the event loop, and the pool may be made elsewhere.
        self._session = self._session or aiohttp.ClientSession(
            connector=_Connector(limit=0, keepalive_timeout=_IDLE_CONNECTION_S),
            cookie_jar=aiohttp.DummyCookieJar(),
            max_field_size=_LONGEST_HEADER,
        )
        _has_connected.set(False)
        async with self._session.post(
            _parsed(url),
            headers=headers,
            data=body,
            allow_redirects=False,
            timeout=self._timeout(connect_timeout_s),
            ssl=self.prepare(url),
        ) as response:
            if not _has_connected.get():
                raise _mocked("aiohttp")
            return await _read(response.status, response.raw_headers, response.content.iter_any())

    async def close(self) -> None:
        if self._session:
            await self._session.close()


class _HttpxPool:
    """The pool for a proxy, since httpx reads every form of the proxy variables."""

    def __init__(self) -> None:
        import httpx

        from pytest_aigate.util.tls import tls_context

        self.errors = (httpx.TransportError, httpx.DecodingError)
        limits = httpx.Limits(max_connections=None, keepalive_expiry=_IDLE_CONNECTION_S)
        try:
            self._client = httpx.AsyncClient(limits=limits, verify=tls_context())
        except (OSError, ValueError, ImportError, httpx.InvalidURL) as error:
            raise unusable_client(error) from None

    def prepare(self, address: str) -> None:
        """It has all that it needs."""

    async def post(
        self, url: str, headers: Headers, body: bytes | StreamedBody, connect_timeout_s: float
    ) -> HttpResponse:
        import httpx

        # Built apart from the client, so that it holds none of the cookies that the client keeps.
        request = httpx.Request(
            "POST",
            url,
            headers=httpx.Headers(headers, encoding="utf-8"),
            content=body,
            extensions={"timeout": {"connect": connect_timeout_s}},
        )
        response = await self._client.send(request, stream=True)
        try:
            if "network_stream" not in response.extensions:
                raise _mocked("httpx")
            return await _read(response.status_code, response.headers.raw, response.aiter_bytes())
        finally:
            await response.aclose()

    async def close(self) -> None:
        await self._client.aclose()


async def _read(
    status: int, header_lines: Iterable[tuple[bytes, bytes]], chunks: AsyncIterable[bytes]
) -> HttpResponse:
    headers: Headers = {}
    for raw_name, raw_value in header_lines:
        name, value = raw_name.decode("latin-1").lower(), raw_value.decode(errors="replace")
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    content = bytearray()
    async for chunk in chunks:
        content += chunk
        if len(content) > MAX_REPLY_BYTES:
            raise too_large()
    text = content.decode(_encoding(headers.get("content-type", "")), "replace")
    return HttpResponse(status, headers, text.removeprefix("\ufeff"))


@lru_cache(maxsize=16)
def _encoding(content_type: str) -> str:
    header = Message()
    header["content-type"] = content_type
    try:
        return codecs.lookup(header.get_content_charset("utf-8")).name
    except LookupError:
        return "utf-8"


@lru_cache(maxsize=16)
def _parsed(url: str) -> yarl.URL:
    """Left to itself, yarl would undo some escapes, and so break the signature of a URL."""
    if not _PLAIN_URL.fullmatch(url):
        import httpx

        url = str(httpx.URL(url))
    return yarl.URL(url, encoded=True)


def _mocked(library: str) -> RunStopped:
    message = (
        f"a mock of {library} answered in place of the server; turn it off for the golden cases, "
        "or serve the fake on a local port and name that address in gate.toml"
    )
    return RunStopped(StopReason.BAD_CONFIGURATION, message)
