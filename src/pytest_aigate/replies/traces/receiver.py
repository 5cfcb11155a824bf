"""Receives OTLP over HTTP, and passes each span to the process that began its trace."""

import asyncio
import logging
import os
import socket
import time
from collections.abc import Callable, Iterable

from aiohttp import web
from pydantic_core import from_json

from pytest_aigate.config.settings import TraceSettings
from pytest_aigate.guest.span import OWN_PREFIX, Span
from pytest_aigate.guest.threads import start_loop
from pytest_aigate.replies.traces import json_formats
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.grouping import grouped

Deliver = Callable[[list[Span], str | None], None]
"""Takes a batch's spans, or why a batch was refused. It is called on the receiver's thread."""

MOST_BYTES = 32 * 2**20
"""In one request, once it is unpacked."""
MOST_REQUESTS_A_SECOND = 5000
MOST_BYTES_A_SECOND = 256 * 2**20

_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
_USE_PROTOBUF = "set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf"
_TRACES, _LOGS = "/v1/traces", "/v1/logs"


class _Refused(Exception):
    def __init__(self, status: int, why: str) -> None:
        super().__init__(why)
        self.status = status


class Receiver:
    def __init__(self, settings: TraceSettings) -> None:
        """Raises ConfigError."""
        try:
            from pytest_aigate.replies.traces import otlp_protobuf
        except ImportError:
            raise ConfigError(
                "traces = true needs OpenTelemetry's packages to receive spans; "
                "install pytest-aigate[traces]"
            ) from None
        self._readers = {_TRACES: otlp_protobuf.spans_in, _LOGS: otlp_protobuf.log_records_in}
        try:
            listening = socket.create_server((settings.host, settings.port), backlog=512)
        except OSError as error:
            raise ConfigError(
                f"spans cannot be received on port {settings.port} of {settings.host} "
                f"({os.strerror(error.errno or 0)}); stop the collector or the other run that has "
                "it, or set another host or port under [traces] and in the application's "
                "OTEL_EXPORTER_OTLP_ENDPOINT"
            ) from None
        self._subscribers: dict[str, Deliver] = {}
        self._second = self._requests = self._bytes = 0
        self._loop = start_loop("aigate-spans")
        asyncio.run_coroutine_threadsafe(self._serve(listening), self._loop).result()

    def subscribe(self, prefix: str, deliver: Deliver) -> None:
        """Only the traces whose ids start with a subscribed prefix are kept."""
        self._subscribers = self._subscribers | {prefix: deliver}

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _serve(self, listening: socket.socket) -> None:
        quiet = logging.Logger("aigate.receiver")
        quiet.addFilter(self._notice_grpc)
        application = web.Application(client_max_size=MOST_BYTES)
        # An SDK sends its metrics to the same address, and complains if they are turned away.
        application.router.add_post("/v1/{signal:traces|logs|metrics}", self._handle)
        self._runner = web.AppRunner(
            application, access_log=None, logger=quiet, shutdown_timeout=0.1
        )
        await self._runner.setup()
        await web.SockSite(self._runner, listening, backlog=512).start()

    def _notice_grpc(self, record: logging.LogRecord) -> bool:
        """aiohttp only logs a request that it cannot parse. gRPC opens with `PRI * HTTP/2.0`."""
        if record.exc_info and "PRI" in str(record.exc_info[1]):
            self._tell_of(f"it came by gRPC; {_USE_PROTOBUF}")
        return False

    def _tell_of(self, refusal: str) -> None:
        for deliver in self._subscribers.values():
            deliver([], refusal)

    async def _handle(self, request: web.Request) -> web.Response:
        try:
            body = await self._body_of(request)
            if request.path in self._readers:
                self._pass_on(self._spans_in(body, request))
        except _Refused as refusal:
            if request.path == _TRACES:
                self._tell_of(str(refusal))
            headers = {"retry-after": "1"} if refusal.status == 429 else {}
            return web.Response(status=refusal.status, text=str(refusal), headers=headers)
        is_json = request.content_type == _JSON
        return web.Response(body=b"{}" if is_json else b"", content_type=request.content_type)

    async def _body_of(self, request: web.Request) -> bytes:
        if (second := int(time.monotonic())) != self._second:
            self._second, self._requests, self._bytes = second, 0, 0
        self._requests += 1
        if self._requests > MOST_REQUESTS_A_SECOND or self._bytes > MOST_BYTES_A_SECOND:
            rate = f"{MOST_REQUESTS_A_SECOND:,} requests or {MOST_BYTES_A_SECOND >> 20} MiB"
            raise _Refused(429, f"over {rate} came in a second; use the batch span processor")
        if request.content_type not in (_PROTOBUF, _JSON):
            raise _Refused(415, f"it was neither protobuf nor JSON; {_USE_PROTOBUF}")
        try:
            body = await request.read()
        except web.HTTPRequestEntityTooLarge:
            self._bytes += MOST_BYTES
            fix = "lower OTEL_BSP_MAX_EXPORT_BATCH_SIZE"
            raise _Refused(413, f"it was over {MOST_BYTES >> 20} MiB; {fix}") from None
        except (web.RequestPayloadError, OSError):
            fix = "check OTEL_EXPORTER_OTLP_COMPRESSION and OTEL_EXPORTER_OTLP_TIMEOUT"
            raise _Refused(400, f"it was cut off, or could not be unpacked; {fix}") from None
        self._bytes += len(body)
        return body

    def _spans_in(self, body: bytes, request: web.Request) -> list[Span]:
        try:
            if request.content_type == _PROTOBUF:
                return list(self._readers[request.path](body, self._is_wanted))
            spans = json_formats.spans_in(from_json(body)) or ()
        except ValueError:
            raise _Refused(400, "it was not valid OTLP; use a stock OTLP exporter") from None
        return [span for span in spans if self._is_wanted(span.trace_id)]

    def _is_wanted(self, trace_id: str) -> bool:
        return trace_id[: len(OWN_PREFIX)] in self._subscribers

    def _pass_on(self, spans: Iterable[Span]) -> None:
        by_prefix = grouped((span.trace_id[: len(OWN_PREFIX)], span) for span in spans)
        for prefix, own in by_prefix.items():
            self._subscribers[prefix](own, None)
