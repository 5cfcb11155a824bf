"""The inside of a host. It ends when the process that started it does.

The guest is made on the main thread, as an application expects of its imports. Requests are read
and served on other threads, so a guest that hangs cannot keep the process alive.
"""

from __future__ import annotations

import asyncio
import atexit
import io
import logging
import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from pytest_aigate.guest import channel, functions
from pytest_aigate.guest.exception_facts import facts_about
from pytest_aigate.guest.model_calls import Observation
from pytest_aigate.guest.slots import take_left_running
from pytest_aigate.guest.snapshot import snapshot
from pytest_aigate.guest.threads import APPLICATION_LOOP, crash, in_thread, start_loop
from pytest_aigate.util.errors import ApplicationError, CallError, ConfigError, InfrastructureError
from pytest_aigate.util.text import describe

_TIME_FOR_EXIT_HOOKS_S = 2.0
_READ_SIZE = 2**18


class FunctionGuest:
    """Calls the application's function. Its async methods are what a host can be asked."""

    def __init__(
        self, target: str, params: dict[str, Any], root: str, import_paths: list[str]
    ) -> None:
        sys.path[:] = dict.fromkeys([root, *import_paths, *sys.path])
        self._target = target
        # Python 3.9 ties a lock or a queue to the loop that is current when it is made.
        loop = asyncio.get_event_loop() if sys.version_info < (3, 10) else None
        self._function = functions.Function(functions.load(target, root), target, params)
        if loop and not loop.is_closed():
            APPLICATION_LOOP.use(loop)

    async def describe(self) -> tuple[str | None, str | None, bool]:
        """The file of the function's module, a hash of its source, and whether it takes files."""
        file = getattr(sys.modules.get(functions.module_of(self._target)), "__file__", None)
        return file and str(file), functions.source_hash(self._target), self._function.takes_files

    async def call(self, fields: dict[str, Any], asked: dict[str, Any]) -> dict[str, Any]:
        """`asked` has the fields of an `Observation`, which are given back once it is filled."""
        observation = Observation(**asked)
        return await self._outcome(fields, observation) | {"observation": vars(observation)}

    async def _outcome(self, fields: dict[str, Any], observation: Observation) -> dict[str, Any]:
        """Gives a `snapshot` of the result, or what is known of the exception."""
        try:
            returned = await self._function.call(fields, observation)
        except (CallError, asyncio.CancelledError, GeneratorExit):
            raise
        except BaseException as error:
            failure = crash(error)
            facts = facts_about(error)
            return {"error": str(failure), "traceback": failure.traceback, "facts": facts}
        if type(returned) is str:
            return {"snapshot": returned}
        # Reading an object can run the application's code, which must not block this loop.
        return {"snapshot": await in_thread(partial(_snapshot, returned))}

    async def take_spans(self, trace_id: str) -> Any:
        return await self._function.take_spans(trace_id)


def _snapshot(returned: object) -> object:
    try:
        return snapshot(returned)
    except Exception as error:
        raise ApplicationError(f"the reply cannot be read: {describe(error)}") from None


class Sender:
    """Sends the host's answers, and what its application prints and logs."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._lock = threading.RLock()
        self._batch: list[bytes] = []
        self._own_process = os.getpid()

    @property
    def is_in_a_fork(self) -> bool:
        """Whether this is a fork of the host. It must not write to the channel, or messages mix."""
        return os.getpid() != self._own_process

    def send(self, message: bytes) -> None:
        """Any thread may call it."""
        rest = memoryview(message)
        with self._lock, suppress(OSError):  # the other process has ended, and so will this one
            while rest:
                rest = rest[os.write(self._descriptor, rest) :]

    def send_soon(self, message: bytes) -> None:
        """Messages from one turn of the event loop are written together."""
        if not self._batch:
            asyncio.get_running_loop().call_soon(self._send_batch)
        self._batch.append(message)

    def _send_batch(self) -> None:
        batch, self._batch = self._batch, []
        self.send(b"".join(batch))


class _Prints(io.RawIOBase):
    name = "<stdout>"

    def __init__(self, sender: Sender) -> None:
        self._sender = sender

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 1

    def write(self, data: Any) -> int:
        if self._sender.is_in_a_fork:
            return os.write(1, data)
        self._sender.send(channel.pack(channel.UNASKED, "print", bytes(data)))
        return len(data)


class _Logs(logging.Handler):
    """Sends log records to pytest's process, where its handlers get them."""

    def __init__(self, sender: Sender) -> None:
        super().__init__()
        self._sender = sender

    def emit(self, record: logging.LogRecord) -> None:
        try:
            text = self.format(record)
            if self._sender.is_in_a_fork:
                print(text, file=sys.stderr)
                return
            fields = vars(record) | {"msg": text, "exc_text": None, "stack_info": None}
            plain = {
                name: value if type(value) in (int, float, bool, type(None)) else f"{value}"
                for name, value in fields.items()
                if name not in ("args", "exc_info", "message")
            }
            self._sender.send(channel.pack(channel.UNASKED, "log", plain))
        except Exception:
            self.handleError(record)


class _Service:
    def __init__(self, sender: Sender) -> None:
        self._sender = sender
        self._loop = start_loop("aigate-host")
        self._guest: Any = None
        self._running: dict[int, asyncio.Task[None]] = {}
        self._for_the_main_thread: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def read_requests(self, descriptor: int) -> None:
        buffer = bytearray()
        try:
            while data := os.read(descriptor, _READ_SIZE):
                buffer += data
                if messages := list(channel.take_messages(buffer)):
                    self._loop.call_soon_threadsafe(self._receive, messages)
        finally:
            self._for_the_main_thread.put(None)
            time.sleep(_TIME_FOR_EXIT_HOOKS_S)
            _exit_now()

    def run_main_thread(self) -> None:
        while request := self._for_the_main_thread.get():
            number, payload = request
            try:
                arguments, log_level = channel.unpack(payload)
                if log_level is not None:
                    logging.root.addHandler(_Logs(self._sender))
                    logging.root.setLevel(log_level)
                self._guest = FunctionGuest(*arguments)
                answer = channel.pack(number, "result")
            except BaseException as error:
                answer = _failure(number, error)
            # An import may have loaded keys, which the other process has to mask.
            self._sender.send(channel.pack(channel.UNASKED, "environ", dict(os.environ)) + answer)

    def _receive(self, messages: Iterable[tuple[int, str, bytearray]]) -> None:
        for number, word, payload in messages:
            if word == "call":
                self._running[number] = self._loop.create_task(self._answer(number, payload))
            elif word == "cancel":
                self._cancel(number)
            else:
                self._for_the_main_thread.put((number, payload) if word == "open" else None)

    async def _answer(self, number: int, payload: bytearray) -> None:
        try:
            method, arguments = channel.unpack(payload)
            answer = channel.pack(number, "result", await getattr(self._guest, method)(*arguments))
        except Exception as error:  # left unanswered, the other process would wait for ever
            answer = _failure(number, error)
        finally:
            self._running.pop(number, None)
        self._sender.send_soon(answer)

    def _cancel(self, number: int) -> None:
        self._sender.send_soon(channel.pack(channel.UNASKED, "alive"))
        if task := self._running.pop(number, None):
            task.cancel()
            task.add_done_callback(partial(self._say_when_over, number))
        else:
            self._sender.send_soon(channel.pack(number, "over"))

    def _say_when_over(self, number: int, cancelled: asyncio.Task[None]) -> None:
        message = channel.pack(number, "over")
        if work := take_left_running(cancelled):
            work.add_done_callback(lambda _: self._sender.send_soon(message))
        else:
            self._sender.send_soon(message)


def _failure(number: int, error: BaseException) -> bytes:
    if not isinstance(error, (CallError, ConfigError)):
        error = InfrastructureError(describe(error), counts_in_error_rate=False)
    return channel.pack(number, "error", channel.error_as_value(error))


def _exit_after_other_hooks(own_process: int) -> None:
    if os.getpid() == own_process:  # a fork inherits this hook, and must not run it
        logging.shutdown()
        _exit_now()


def _exit_now() -> None:
    """The application's threads and child processes must not outlive the run."""
    if sys.platform != "win32" and os.getsid(0) == os.getpid():
        with suppress(OSError):
            os.killpg(0, signal.SIGKILL)
    os._exit(0)


def serve() -> None:
    sys.stdout.flush()
    requests, sender = os.dup(0), Sender(os.dup(1))
    # The application keeps standard streams of its own, which cannot reach the channel.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sender.send(channel.GREETING)
    sys.stdout = io.TextIOWrapper(_Prints(sender), "utf-8", "replace", line_buffering=True)
    atexit.register(_exit_after_other_hooks, os.getpid())  # the first hook runs last
    service = _Service(sender)
    threading.Thread(target=service.read_requests, args=(requests,), daemon=True).start()
    service.run_main_thread()
