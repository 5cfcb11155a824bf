"""A web service that the gate starts. The processes of one run share it.

They meet in a folder under `.aigate/services`, which holds only process ids and a port. Whichever
finds no service running starts one, under a keeper.
"""

import asyncio
import http.client
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from mmap import ACCESS_READ, mmap
from pathlib import Path

from pytest_aigate.calls import keeper
from pytest_aigate.calls.processes import PORT
from pytest_aigate.calls.resources import Resources
from pytest_aigate.calls.termination import kill_group
from pytest_aigate.guest.threads import in_thread
from pytest_aigate.records.stops import RunStopped, StopReason
from pytest_aigate.util import environment
from pytest_aigate.util.errors import ApplicationError, CallError, ConfigError, InfrastructureError
from pytest_aigate.util.files import claim, make_state_folder, write_whole
from pytest_aigate.util.text import digest, printable

_POLL_S = 0.02
_TIME_TO_NOTICE_S, _TIME_TO_END_S = 0.5, 4.0
_ENDED = "its service ended"
_SHOWN_LINES, _SHOWN_CHARACTERS = 20, 2000


@dataclass(frozen=True)
class Launch:
    argv: Sequence[str]
    folder: Path
    variables: Mapping[str, str]
    host: str
    ready: str | None
    time_to_start_s: float
    held: Sequence[int] = ()
    """Open files that stay open, with their locks, for as long as the service runs."""


class Service:
    def __init__(self, launch: Launch, identity: object, resources: Resources) -> None:
        self._launch, self._privacy = launch, resources.privacy
        services = make_state_folder(resources.settings.root) / "services"
        self._folder = services / digest([resources.run_id or os.getpid(), identity])
        self._user = self._folder / f"{os.getpid()}.user"
        self._own_keeper: subprocess.Popen[bytes] | None = None
        self._has_left = False
        self._starting: asyncio.Future[None] | None = None
        self._starts = self._untold_restarts = self._calls_in_flight = 0
        self.port = self._keeper = self._shown = 0
        # It has no name, since nothing in it is filtered.
        self._output = resources.closing.enter_context(tempfile.TemporaryFile())  # noqa: SIM115

    async def start(self) -> None:
        """Wait until it is ready, and start it if it is not running. Raises ConfigError."""
        if self._starting is None or self._starting.done():
            self._starts += 1
            self._starting = asyncio.ensure_future(in_thread(self._start))
            self._starting.add_done_callback(lambda done: done.cancelled() or done.exception())
        await asyncio.shield(self._starting)

    async def answering(self, call: Callable[[], Awaitable[object]]) -> object:
        """Make the call. If that finds the service gone, it fails once that is running again."""
        self._calls_in_flight += 1
        try:
            if self._untold_restarts:
                await self._recover(InfrastructureError)
            return await call()
        except CallError as error:
            # pytest's capture and the privacy filter treat it like a function's own output.
            sys.stderr.write(self._new_output())
            is_to_blame = self._calls_in_flight == 1 and error.lost_its_connection
            # It may be running again, thanks to another process, and not be ready yet.
            if error.found_no_server or (
                error.lost_its_connection and await self._ends_within(_TIME_TO_NOTICE_S)
            ):
                await self._recover(ApplicationError if is_to_blame else InfrastructureError)
            raise
        finally:
            self._calls_in_flight -= 1

    async def _recover(self, kind: Callable[[str], CallError]) -> None:
        """Wait until it runs again. One call fails for each restart, so that it is on record."""
        try:
            await self.start()
        except ConfigError as problem:
            message = "a service ended in mid-run, and could not be started again"
            raise RunStopped(StopReason.RELEASE_UNAVAILABLE, message, str(problem)) from None
        if self._untold_restarts:
            self._untold_restarts -= 1
            ended = kind(_ENDED)
            ended.symptom, ended.restarted_its_service = _ENDED, True
            raise ended from None

    @property
    def _has_ended(self) -> bool:
        return not keeper.is_running(self._keeper)

    async def _ends_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not self._has_ended and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_S)
        return self._has_ended

    def _start(self) -> None:
        is_new = self._join()
        problem = self._wait_until_ready()
        if problem and not is_new and self._has_ended:  # only the process that starts it hears why
            self._start()
        elif problem:
            lines = self._privacy.mask_log(self._new_output()).strip().splitlines()
            end = "\n".join(lines[-_SHOWN_LINES:])[-_SHOWN_CHARACTERS:]
            shown = f". Its output ends:\n{printable(end)}" if end else ""
            raise ConfigError(f"the service of `start` {problem}{shown}")

    def _new_output(self) -> str:
        """Only whole lines while it runs, since the filter would not recognise half a secret."""
        # Seeking would move the place at which the service writes. An empty file cannot be mapped.
        with suppress(ValueError), mmap(self._output.fileno(), 0, access=ACCESS_READ) as written:
            end = len(written) if self._has_ended else written.rfind(b"\n") + 1
            start, self._shown = self._shown, max(end, self._shown)
            return written[start:end].decode(errors="replace")
        return ""

    def _join(self) -> bool:
        with self._one_process_at_a_time():
            if self._has_left:
                raise ConfigError("the run has ended")
            self._folder.mkdir(exist_ok=True)
            self._user.touch()
            record = self._folder / "running"
            if record.exists():
                self._keeper, self.port = map(int, record.read_text().split())
                if not self._has_ended:
                    return False
            # The other release's service may not have taken its port yet.
            taken = {each.read_text().split()[1] for each in self._folder.parent.glob("*/running")}
            free = (port for port in iter(_free_port, 0) if str(port) not in taken)
            self.port = self.port or next(free)
            self._untold_restarts += self._starts > 1
            self._keeper = self._start_a_keeper()
            write_whole(record, f"{self._keeper} {self.port}")
            return True

    @contextmanager
    def _one_process_at_a_time(self) -> Iterator[None]:
        """Clears away the folders that have no users: their services are stopping, or gone."""
        services = self._folder.parent
        services.mkdir(exist_ok=True)
        with (services / "lock").open("wb") as lock:
            while not claim(lock):
                pass
            for folder in filter(Path.is_dir, services.iterdir()):
                if not keeper.has_users(folder):
                    shutil.rmtree(folder, ignore_errors=True)
            yield

    def _start_a_keeper(self) -> int:
        launch, port = self._launch, str(self.port)
        self._clear_up()
        argv = [each.replace(PORT, port) for each in launch.argv]
        variables = {name: each.replace(PORT, port) for name, each in launch.variables.items()}
        variables = {"PYTHONUNBUFFERED": "1"} | variables | {"PORT": port}
        process = self._own_keeper = subprocess.Popen(
            [sys.executable, "-P", keeper.__file__, self._folder],
            env=environment.at_start(),
            stdin=subprocess.PIPE,
            stdout=self._output,
            stderr=self._output,
            start_new_session=True,  # so that it outlives a signal to our group
            pass_fds=() if sys.platform == "win32" else launch.held,
        )
        assert process.stdin is not None
        with suppress(BrokenPipeError), process.stdin as pipe:
            pipe.write(json.dumps([argv, str(launch.folder), variables]).encode())
        return process.pid

    def _wait_until_ready(self) -> str | None:
        limit_s, started = self._launch.time_to_start_s, time.monotonic()
        while not self._has_ended:
            if (why_not := self._why_not_ready()) is None:
                return None
            if time.monotonic() > started + limit_s:
                fix = f"have it listen on {PORT} or $PORT, check `ready`, or raise outage_wait_s"
                return f"was not ready after {limit_s:g} s ({why_not}); {fix}"
            time.sleep(_POLL_S)
        status = f" with status {self._own_keeper.wait()}" if self._own_keeper else ""
        return f"ended{status} before it was ready"

    def _why_not_ready(self) -> str | None:
        launch = self._launch
        try:
            with closing(http.client.HTTPConnection(launch.host, self.port, timeout=5)) as server:
                server.connect()
                if launch.ready:
                    server.request("GET", launch.ready)
                    if (status := server.getresponse().status) >= 400:
                        return f"{launch.ready} answers HTTP {status}"
        except (OSError, http.client.HTTPException):
            return "nothing answers on its port"
        return None

    async def leave(self) -> None:
        """The last process to leave waits until the service has stopped."""
        with self._one_process_at_a_time():
            self._has_left = True
            self._user.unlink(missing_ok=True)
            is_last = not keeper.has_users(self._folder)
        if is_last and self._keeper:
            await self._ends_within(_TIME_TO_END_S)
        self._clear_up()

    def _clear_up(self) -> None:
        """A keeper that was itself killed has left the service's children behind."""
        if self._own_keeper and self._own_keeper.poll() == -9:
            kill_group(self._own_keeper.pid)


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
