"""Releases whose calls are made by another process."""

from __future__ import annotations

import asyncio
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from pytest_aigate.calling.channel import Channel
from pytest_aigate.errors import InfrastructureError
from pytest_aigate.releases.base import Call, Release
from pytest_aigate.replies.reply import Reply

CASES_WORTH_A_HOST = 1000
_PROGRAM = f"{__package__}.host_process"


def is_portable(release: Release[Any]) -> bool:
    """A subclass in a conftest file cannot be imported elsewhere."""
    return bool(vars(type(release)).get("libraries"))


def host_for(releases: Iterable[Release[Any]], cases: int, root: Path) -> Host | None:
    """In a large run an HTTP client takes as much CPU as all the rest, so it gets its own core."""
    libraries = {name for each in releases if is_portable(each) for name in each.libraries}
    worth_it = libraries and cases >= CASES_WORTH_A_HOST and (os.cpu_count() or 1) > 1
    return Host(sorted(libraries), root) if worth_it and sys.platform != "win32" else None


class HostEnded(InfrastructureError):
    calls_in_flight = 0


class Host:
    """Starts at once, so that its imports overlap with the caller's work."""

    def __init__(
        self, imports: Iterable[str], folder: Path, environment: Mapping[str, str] | None = None
    ) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", _PROGRAM, str(theirs.fileno()), *imports],
                cwd=folder,
                env=environment,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,  # what is logged there can hold users' text
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        self._environment = environment
        self._channel: Channel | None = None
        self._waiting: dict[int, asyncio.Future[Any]] = {}
        self._numbers = count()
        self.ended = False

    async def open(self, release: Release[Any]) -> None:
        """Open a copy of `release` there, under today's environment. Not for two tasks at once."""
        if self._channel is None:
            loop = asyncio.get_running_loop()
            channel = self._channel = Channel(self._receive)
            await loop.create_connection(lambda: channel, sock=self._socket)
            channel.closed.add_done_callback(self._lost)
        await self._ask("open", id(release), release, dict(self._environment or os.environ))

    async def answer(self, release: Release[Any], call: Call) -> Reply:
        reply: Reply = await self._ask("answer", id(release), call)
        return reply

    async def _ask(self, *request: object) -> Any:
        if self.ended or self._channel is None:
            raise HostEnded("the process that makes the calls has ended")
        number = next(self._numbers)
        outcome = self._waiting[number] = asyncio.get_running_loop().create_future()
        self._channel.send(number, *request)
        try:
            return await outcome
        finally:
            del self._waiting[number]
            if outcome.cancelled():
                self._channel.send(number, "cancel")

    def _receive(self, number: int, result: object) -> None:
        if (outcome := self._waiting.get(number)) and not outcome.done():
            failed = isinstance(result, Exception)
            (outcome.set_exception if failed else outcome.set_result)(result)  # type: ignore[arg-type]

    def _lost(self, _: object) -> None:
        self.end()
        for number in self._waiting:
            error = HostEnded(f"its process ended with status {self._process.returncode}")
            error.calls_in_flight = len(self._waiting)
            self._receive(number, error)

    def end(self) -> None:
        """Once `open` was called, this runs on the same event loop."""
        if not self.ended:
            self.ended = True
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            (self._channel or self._socket).close()
