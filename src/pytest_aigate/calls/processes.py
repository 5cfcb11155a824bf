"""Runs a command that must not outlive its call, nor flood memory."""

import asyncio
from collections.abc import AsyncIterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, NamedTuple, cast

from pydantic import BeforeValidator, Field

from pytest_aigate.calls.termination import end_command, running_groups, starting_a_command
from pytest_aigate.util.command_lines import split_command

PORT = "{{port}}"
"""Stands for the port in the command, address and variables of a service."""
_KEPT_STDERR_BYTES = 64 * 1024


def _split(value: object) -> object:
    return split_command(value) if isinstance(value, str) else value


Argv = Annotated[
    list[str], Field(min_length=1), BeforeValidator(_split, json_schema_input_type=str | list[str])
]


class OutputTooLarge(Exception):
    pass


class Finished(NamedTuple):
    status: int
    stdout: str
    stderr: str
    """Its last 64 KiB."""


class _Collector(asyncio.SubprocessProtocol):
    def __init__(self, max_stdout: int) -> None:
        self.stdout, self.stderr = bytearray(), bytearray()
        self.max_stdout = max_stdout
        self.over = asyncio.Event()
        self.closed = asyncio.Event()
        self.may_write = asyncio.Event()
        """The pipe to its standard input has room, or nothing will read from it any more."""
        self.may_write.set()

    def pause_writing(self) -> None:
        if not self.over.is_set():
            self.may_write.clear()

    def resume_writing(self) -> None:
        self.may_write.set()

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 0:
            self.may_write.set()

    def _end(self) -> None:
        self.over.set()
        self.may_write.set()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self.stderr += data
            del self.stderr[:-_KEPT_STDERR_BYTES]
        elif len(self.stdout) > self.max_stdout:
            self._end()
        else:
            self.stdout += data

    def process_exited(self) -> None:
        self._end()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()


async def run_process(
    argv: Sequence[str],
    stdin: bytes | AsyncIterable[bytes],
    cwd: Path,
    max_stdout: int,
    env: Mapping[str, str] | None = None,
) -> Finished:
    """When it exits or this is cancelled, the command's whole process group is killed."""
    with starting_a_command():
        transport, collector = await asyncio.get_running_loop().subprocess_exec(
            lambda: _Collector(max_stdout), *argv, cwd=cwd, env=env, start_new_session=True
        )
        running_groups.add(group := transport.get_pid())
    try:
        pipe = cast("asyncio.WriteTransport", transport.get_pipe_transport(0))
        if isinstance(stdin, bytes):
            pipe.write(stdin)
        else:
            async for piece in stdin:
                if collector.over.is_set() or pipe.is_closing():
                    break
                pipe.write(piece)
                await collector.may_write.wait()
        pipe.write_eof()
        await collector.over.wait()
    finally:
        end_command(group, transport.kill)
        try:
            with suppress(TimeoutError):  # a child that left the group may hold the pipes
                await asyncio.wait_for(collector.closed.wait(), 1)
        finally:
            transport.close()
    if len(collector.stdout) > max_stdout:
        raise OutputTooLarge
    stdout, stderr = (
        each.decode("utf-8-sig", "replace") for each in (collector.stdout, collector.stderr)
    )
    return Finished(transport.get_returncode() or 0, stdout, stderr)
