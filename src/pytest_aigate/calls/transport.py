"""Sends the requests of the judges, and of every release that is reached over HTTP."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from pytest_aigate.calls.files.attachment import Attachment
from pytest_aigate.calls.http_errors import CONNECT_TIMEOUT_S
from pytest_aigate.calls.spending import load_price_library, may_be_listed
from pytest_aigate.guest.threads import in_thread

if TYPE_CHECKING:
    from pytest_aigate.calls.connections import Connections
    from pytest_aigate.calls.resources import Resources


@dataclass(frozen=True, slots=True)
class HttpRequest:
    url: str
    headers: Mapping[str, str]
    body: object
    files: Sequence[Attachment] = ()
    """The files whose data replaces their markers in the body."""


class HttpResponse(NamedTuple):
    status: int
    headers: Mapping[str, str]
    """By lower-case name."""
    text: str


class Transport:
    """One for each run, from `Resources.get`."""

    may_use_a_proxy = True

    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._connections: Connections | None = None
        self._starting = asyncio.Lock()
        self._started: set[tuple[str, str | None]] = set()

    async def start(self, address: str, model: str | None = None) -> None:
        """Load all that a first call needs, or that would count as latency. Raises ConfigError."""
        async with self._starting:
            if (address, model) not in self._started:
                loads = [in_thread(lambda: self._connect().pool.prepare(address))]
                if model is None or may_be_listed(model, address):
                    loads.append(in_thread(load_price_library))
                await asyncio.gather(*loads)
                self._started.add((address, model))

    async def post(self, request: HttpRequest, timeout_s: float) -> HttpResponse:
        """One attempt, whatever its status. Raises a CallError if no whole response came."""
        return await self._connect().post(request, min(CONNECT_TIMEOUT_S, timeout_s / 2))

    def _connect(self) -> Connections:
        if self._connections is None:
            from pytest_aigate.calls.connections import Connections

            self._connections = Connections(self.may_use_a_proxy)
            self._resources.closing.push_async_callback(self._connections.pool.close)
        return self._connections


class LoopbackTransport(Transport):
    """For a service that the gate started, which a company's proxy could not reach."""

    may_use_a_proxy = False
