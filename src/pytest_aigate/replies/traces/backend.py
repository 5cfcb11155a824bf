"""Asks Tempo or Jaeger for a trace by its id."""

import asyncio

import httpx
from pydantic_core import from_json

from pytest_aigate.calls.http_errors import unusable_client
from pytest_aigate.calls.resources import Resources
from pytest_aigate.config.settings import TRACE_ID, trace_settings
from pytest_aigate.records.stops import RunStopped, StopReason
from pytest_aigate.replies.traces import gaps, json_formats
from pytest_aigate.replies.traces.inbox import MOST_SPANS, MOST_TEXT, OpenTrace
from pytest_aigate.util.tls import tls_context

_REQUESTS_AT_ONCE = 8
_TIMEOUT_S = 10.0


class Backend:
    def __init__(self, resources: Resources) -> None:
        """Raises ConfigError."""
        settings = trace_settings(resources.settings)
        self._url, self._turns = settings.url or "", asyncio.Semaphore(_REQUESTS_AT_ONCE)
        sent = {"accept": "application/json"} | {k.lower(): v for k, v in settings.headers.items()}
        try:
            self._client = httpx.AsyncClient(headers=sent, timeout=None, verify=tls_context())
        except (OSError, ValueError, ImportError) as error:
            raise unusable_client(error) from None
        resources.closing.push_async_callback(self._client.aclose)

    async def fetch(self, trace: OpenTrace) -> str | None:
        """Adds the spans that it has by now. Returns why it gave no answer. Raises RunStopped."""
        try:
            async with self._turns, asyncio.timeout(_TIMEOUT_S):
                status, body = await self._get(TRACE_ID.sub(trace.trace_id, self._url))
        except (httpx.HTTPError, TimeoutError) as error:
            return gaps.BACKEND_FAILED.format(why=type(error).__name__)
        if status == 404:  # not yet
            return None
        if status in (408, 429) or status >= 500:
            return gaps.BACKEND_FAILED.format(why=f"HTTP {status}")
        if status != 200:
            raise _set_up_wrong(f"answered with HTTP {status}")
        try:
            document = None if len(body) > MOST_TEXT else from_json(body)
            spans = json_formats.spans_in(document) or ()
        except ValueError:
            raise _set_up_wrong("did not answer with a trace in JSON") from None
        # Tempo cuts off a trace that is over its own limit, and says so.
        if document is None or (isinstance(document, dict) and document.get("status") == "PARTIAL"):
            trace.lasting_gap = gaps.TOO_LARGE.format(spans=MOST_SPANS, mebibytes=MOST_TEXT >> 20)
        for span in spans:
            if span.trace_id == trace.trace_id:
                trace.add(span)
        return None

    async def _get(self, url: str) -> tuple[int, bytes]:
        async with self._client.stream("GET", url) as response:
            body = bytearray()
            async for part in response.aiter_bytes():
                body += part
                if len(body) > MOST_TEXT:
                    break
            return response.status_code, bytes(body)


def _set_up_wrong(what: str) -> RunStopped:
    return RunStopped(
        StopReason.TRACES_MISSING,
        f"the url under [traces] {what}; check its headers, and that it is the API's address, "
        "such as https://HOST/api/traces/{{trace_id}}",
    )
