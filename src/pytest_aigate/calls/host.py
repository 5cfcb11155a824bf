"""Starts a host, and calls its guest. Nothing here waits without a limit of time.

A host is a second process that runs the code in `guest/`. It keeps one object, its guest, which
calls a release's function.
"""

import asyncio
import logging
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, cast

from pytest_aigate.calls.termination import end_command, running_groups
from pytest_aigate.guest import channel
from pytest_aigate.guest.slots import note_left_running
from pytest_aigate.util.errors import InfrastructureError
from pytest_aigate.util.text import describe

_LONGEST_LINE = 2**20

PROGRAM = Path(__file__).parents[1] / "guest" / "main.py"
LONGEST_SILENCE_S = 5.0
"""A host that does not acknowledge a cancelled call for this long is stuck, and is killed."""
_TIME_TO_EXIT_S = 2.0
_TIME_TO_DRAIN_S = 0.25
_KEPT_STDERR_BYTES = 2000


class Relay:
    """Repeats in this process what a host's application prints and logs.

    pytest's capture and the privacy filter then treat it like an application in this process.
    """

    def __init__(self, learn_secrets: Callable[[Mapping[str, str]], object]) -> None:
        self.learn_secrets = learn_secrets
        self._unfinished = {"stdout": bytearray(), "stderr": bytearray()}
        self._held: list[Callable[[], object]] | None = []
        """Output that is held back until the secrets that the import loaded are known."""

    @property
    def log_level(self) -> int | None:
        """The level from which the host should send log records. None if nothing here takes
        them.
        """
        return logging.root.level if logging.root.handlers else None

    def printed(self, stream: str, data: bytes) -> None:
        """Show only whole lines, since the privacy filter would not recognise half a secret."""
        buffer = self._unfinished[stream]
        buffer += data
        if b"\n" in data or len(buffer) > _LONGEST_LINE:
            end = buffer.rfind(b"\n") + 1 or len(buffer)
            self._show(partial(_write, stream, buffer[:end]))
            del buffer[:end]

    def logged(self, fields: dict[str, Any]) -> None:
        self._show(partial(logging.root.handle, logging.makeLogRecord(fields)))

    def release(self) -> None:
        held, self._held = self._held or [], None
        for show in held:
            self._show(show)

    def finish(self) -> None:
        self.release()
        for stream, rest in self._unfinished.items():
            if rest:
                self.printed(stream, b"\n")

    def _show(self, show: Callable[[], object]) -> None:
        if self._held is not None:
            self._held.append(show)
            return
        with suppress(Exception):  # a closed stream or a broken handler must not end the calls
            show()


def _write(stream: str, data: bytearray) -> None:
    getattr(sys, stream).write(data.decode(errors="replace"))


@dataclass(frozen=True)
class Placement:
    """How to start a host."""

    python: str
    environment: Mapping[str, str]
    import_paths: list[str] = field(default_factory=list)
    folder: Path | None = None
    """Its working folder. None means that of pytest's process."""


class HostEnded(InfrastructureError):
    blames_the_call = False
    """Whether the process died by itself while this was the only call in flight."""


class Host(asyncio.SubprocessProtocol):
    """One host process, tied to the current event loop."""

    def __init__(self, relay: Relay) -> None:
        self._loop, self._relay = asyncio.get_running_loop(), relay
        self._transport: asyncio.SubprocessTransport | None = None
        self._incoming, self._has_greeted = bytearray(), False
        self._outgoing: list[bytes] = []
        self._waiting: dict[int, asyncio.Future[tuple[str, bytearray]]] = {}
        self._cancelled: dict[int, asyncio.Future[None]] = {}
        """Cancelled requests, each kept until the host says that its work has ended."""
        self._numbers = count()
        self._watchdog: asyncio.TimerHandle | None = None
        self._why_killed = ""
        self._gone = asyncio.Event()
        self.ended = False
        self.last_words = b""
        """The end of its standard error. It may hold users' text once a call has been made."""

    async def open(self, arguments: tuple[object, ...], place: Placement, timeout_s: float) -> None:
        """Start the process, and have it make its `FunctionGuest` from these arguments.

        Raises the guest's own error, HostEnded or TimeoutError, and ends the process first.
        """
        try:
            async with asyncio.timeout(timeout_s):
                await self._start(place)
                await self._ask("open", (arguments, self._relay.log_level))
        except BaseException:
            await self.end()
            raise

    async def _start(self, place: Placement) -> None:
        python, folder, environment = place.python, place.folder, place.environment
        try:
            self._transport, _ = await self._loop.subprocess_exec(
                lambda: self, python, PROGRAM, cwd=folder, env=environment, start_new_session=True
            )
        except (OSError, ValueError) as error:
            raise HostEnded(f"its process did not start ({describe(error)})") from None

    async def call(self, method: str, *arguments: object) -> Any:
        """Call a method of the guest. This has no time limit: the caller sets one by cancelling."""
        return await self._ask("call", (method, arguments))

    async def _ask(self, word: str, request: object) -> Any:
        if self.ended:
            await self._until_gone()
            raise self._ending()
        number = next(self._numbers)
        self._send(channel.pack(number, word, request))
        outcome = self._waiting[number] = self._loop.create_future()
        try:
            word, payload = await outcome
        finally:
            del self._waiting[number]
            if outcome.cancelled() and not self.ended:
                self._cancel(number)
        value = channel.unpack(payload)
        if word == "error":
            raise channel.error_from_value(*value)
        return value

    def _cancel(self, number: int) -> None:
        self._send(channel.pack(number, "cancel"))
        self._cancelled[number] = self._loop.create_future()
        note_left_running(self._cancelled[number])
        if self._watchdog is None:
            why = "its process stopped responding, and was ended"
            self._watchdog = self._loop.call_later(LONGEST_SILENCE_S, self._kill, why)

    def _send(self, message: bytes) -> None:
        """Messages from one turn of the event loop are written together."""
        if not self._outgoing:
            self._loop.call_soon(self._send_batch)
        self._outgoing.append(message)

    def _send_batch(self) -> None:
        batch, self._outgoing = self._outgoing, []
        assert self._transport is not None
        pipe = cast("asyncio.WriteTransport", self._transport.get_pipe_transport(0))
        if not pipe.is_closing():
            pipe.write(b"".join(batch))

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast("asyncio.SubprocessTransport", transport)
        running_groups.add(self._transport.get_pid())

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self.last_words = (self.last_words + data)[-_KEPT_STDERR_BYTES:]
            self._relay.printed("stderr", data)
            return
        self._incoming += data
        if not self._has_greeted:
            printed, greeting, rest = self._incoming.partition(channel.GREETING)
            if not greeting:
                return
            self._incoming, self._has_greeted = rest, True
            self._relay.printed("stdout", bytes(printed))
        for message in channel.take_messages(self._incoming):
            self._receive(*message)

    def _receive(self, number: int, word: str, payload: bytearray) -> None:
        if number != channel.UNASKED:
            if over := self._cancelled.pop(number, None):
                over.set_result(None)
            if (outcome := self._waiting.get(number)) and not outcome.done():
                outcome.set_result((word, payload))
        elif word == "alive":
            self._stop_the_watchdog()
        elif word == "print":
            self._relay.printed("stdout", channel.unpack(payload))
        elif word == "log":
            self._relay.logged(channel.unpack(payload))
        elif word == "environ":
            self._relay.learn_secrets(channel.unpack(payload))
            self._relay.release()

    def _stop_the_watchdog(self) -> None:
        if self._watchdog:
            self._watchdog.cancel()
            self._watchdog = None

    def _kill(self, why: str = "") -> None:
        self.ended, self._why_killed = True, self._why_killed or why
        if self._transport and self._transport.get_pid() in running_groups:
            end_command(self._transport.get_pid(), self._transport.kill)

    def process_exited(self) -> None:
        self._kill()
        # Its last output is still read, but a child that left its group may hold the pipes open.
        self._loop.call_later(_TIME_TO_DRAIN_S, self._finish)

    def connection_lost(self, exc: Exception | None) -> None:
        self._finish()

    def _finish(self) -> None:
        if self._gone.is_set() or self._transport is None:
            return
        self._gone.set()
        self._stop_the_watchdog()
        self._transport.close()
        self._relay.finish()
        while self._cancelled:
            self._cancelled.popitem()[1].set_result(None)
        for outcome in self._waiting.values():
            if not outcome.done():
                error = self._ending()
                error.blames_the_call = len(self._waiting) == 1 and not self._why_killed
                outcome.set_exception(error)

    def _ending(self) -> HostEnded:
        status = self._transport.get_returncode() if self._transport else None
        return HostEnded(self._why_killed or f"its process ended with status {status}")

    async def end(self, *, gently: bool = False) -> None:
        """With `gently`, the application first gets a moment for its exit hooks."""
        try:
            if gently and self._transport and not self.ended:
                self._send(channel.pack(channel.UNASKED, "exit"))
                await self._until_gone()
        finally:
            self._kill("its process was ended")
        if self._transport:
            await self._until_gone()

    async def _until_gone(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._gone.wait(), _TIME_TO_EXIT_S)
