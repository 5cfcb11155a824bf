"""A Python release in a long-lived process of its own, which takes many calls at once."""

from __future__ import annotations

import asyncio
import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import asdict
from itertools import count
from queue import SimpleQueue
from typing import Any

from pytest_aigate.errors import ApplicationError, ConfigError, InfrastructureError
from pytest_aigate.golden.case import Case
from pytest_aigate.releases.base import Call, Release
from pytest_aigate.releases.python import PythonSettings
from pytest_aigate.releases.reply import Reply
from pytest_aigate.text import encodable

_TIME_TO_IMPORT_S = 300.0
Outcome = dict[str, Any]


class _Worker:
    """A thread for each pipe, so that a process that is stuck never blocks the event loop."""

    def __init__(self, target: str, folder: os.PathLike[str], env: Mapping[str, str] | None):
        self._process = subprocess.Popen(
            [sys.executable, "-m", f"{__package__}.worker", target],
            cwd=folder,
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # what an application logs can hold users' text
            start_new_session=True,
        )
        self.ended = False
        self._lock = threading.Lock()
        self._waiting: dict[int, Future[Outcome]] = {}
        self._outgoing: SimpleQueue[bytes] = SimpleQueue()
        self.opened = self._expect(0)
        for work in (self._write, self._read):
            threading.Thread(target=work, name="aigate-git", daemon=True).start()

    def _expect(self, number: int) -> Future[Outcome]:
        future: Future[Outcome] = Future()
        future.set_running_or_notify_cancel()
        with self._lock:
            if self.ended:
                future.set_result({"fault": {"message": "its process had ended"}})
            else:
                self._waiting[number] = future
        return future

    async def ask(self, number: int, call: Call) -> Outcome:
        outcome = self._expect(number)
        self._send({"number": number, "call": asdict(call)})
        try:
            return await asyncio.wrap_future(outcome)
        except asyncio.CancelledError:
            with self._lock:
                self._waiting.pop(number, None)
            self._send({"number": number})
            raise

    def _send(self, message: dict[str, Any]) -> None:
        self._outgoing.put(json.dumps(message).encode() + b"\n")

    def _write(self) -> None:
        assert self._process.stdin
        with suppress(OSError), self._process.stdin as pipe:
            while line := self._outgoing.get():
                pipe.write(line)
                pipe.flush()

    def _read(self) -> None:
        assert self._process.stdout
        with suppress(ValueError), self._process.stdout as pipe:  # it may die in mid-line
            for line in pipe:
                outcome = json.loads(line)
                with self._lock:
                    future = self._waiting.pop(outcome["number"], None)
                if future:
                    future.set_result(outcome)
        self.end()
        with self._lock:
            left = list(self._waiting.values())
        message = f"its process ended with status {self._process.returncode}"
        # With several calls in flight, none can be blamed for it.
        outcome = {"error": message} if len(left) == 1 else {"fault": {"message": message}}
        for future in left:
            future.set_result(outcome)

    def end(self) -> None:
        with self._lock:
            was_running, self.ended = not self.ended, True
        if was_running:
            self._outgoing.put(b"")
            with suppress(ProcessLookupError, PermissionError):
                if sys.platform == "win32":
                    self._process.kill()
                else:
                    os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()


class PythonProcess(Release[PythonSettings]):
    environment: Mapping[str, str] | None = None

    def _start(self) -> _Worker:
        return _Worker(self.settings.target, self.root, self.environment)

    def open(self, cases: Sequence[Case]) -> None:
        self._worker, self._numbers = self._start(), count(1)
        try:
            if problem := self._worker.opened.result(_TIME_TO_IMPORT_S).get("error"):
                raise ConfigError(encodable(problem))
        except BaseException as error:
            self._worker.end()
            if isinstance(error, TimeoutError):
                waited = f"{_TIME_TO_IMPORT_S:g} s"
                raise ConfigError(f"importing {self.settings.target} took over {waited}") from None
            raise

    async def call(self, call: Call) -> object:
        if self._worker.ended:
            self._worker = self._start()
        outcome = await self._worker.ask(next(self._numbers), call)
        if "fault" in outcome:
            raise InfrastructureError(**outcome["fault"])
        if "error" in outcome:
            raise ApplicationError(outcome["error"])
        return Reply.model_validate(outcome["reply"])

    async def close(self) -> None:
        self._worker.end()
