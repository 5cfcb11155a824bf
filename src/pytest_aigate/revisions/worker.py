"""The process in which an earlier revision's Python release runs.

It reads calls from standard input and writes outcomes to standard output, one JSON object on each
line, and ends when its input does.
"""

from __future__ import annotations

import asyncio
import json
import os
import sys
from pathlib import Path
from typing import Any, BinaryIO

from pytest_aigate.errors import ApplicationError, ConfigError, InfrastructureError
from pytest_aigate.releases.base import Call
from pytest_aigate.releases.python import PythonRelease, PythonSettings
from pytest_aigate.releases.reading import read_reply
from pytest_aigate.text import describe

_OF_A_FAULT = ("retryable", "retry_after", "rate_limited", "counts_in_error_rate")


def _private_pipes() -> tuple[BinaryIO, BinaryIO]:
    """What the application prints or reads must not get among the messages."""
    pipes = open(os.dup(0), "rb"), open(os.dup(1), "wb")  # noqa: SIM115
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1):
        os.dup2(nothing, descriptor)
    return pipes


def _open(target: str) -> PythonRelease:
    release = PythonRelease(PythonSettings(target=target), Path.cwd())
    release.open([])
    file = getattr(sys.modules.get(target.partition(":")[0]), "__file__", None)
    if not file or not Path(file).is_relative_to(os.environ["AIGATE_CHECKOUT"]):
        raise ConfigError(
            f"{target} comes from {file or 'Python itself'}, not from the revision; "
            "commit it, or install it with `pip install -e`"
        )
    return release


async def _outcome(release: PythonRelease, call: Call) -> dict[str, Any]:
    try:
        reply = read_reply(await release.call(call), after_history=isinstance(call.input, list))
    except InfrastructureError as error:
        details = {name: getattr(error, name) for name in _OF_A_FAULT}
        return {"fault": {"message": str(error)} | details}
    except ApplicationError as error:
        return {"error": str(error)}
    except asyncio.CancelledError:
        raise
    except BaseException as error:
        return {"error": describe(error)}
    return {"reply": reply.model_dump(mode="json", exclude_defaults=True)}


async def _serve(release: PythonRelease, incoming: BinaryIO, outgoing: BinaryIO) -> None:
    running: dict[int, asyncio.Task[None]] = {}

    async def answer(number: int, call: Call) -> None:
        _send(outgoing, number, await _outcome(release, call))
        running.pop(number, None)

    while line := await asyncio.to_thread(incoming.readline):
        message = json.loads(line)
        number = message["number"]
        if "call" in message:
            running[number] = asyncio.create_task(answer(number, Call(**message["call"])))
        elif task := running.pop(number, None):
            task.cancel()


def _send(outgoing: BinaryIO, number: int, outcome: dict[str, Any]) -> None:
    outgoing.write(json.dumps({"number": number} | outcome).encode() + b"\n")
    outgoing.flush()


def main(target: str) -> None:
    """Message 0 says whether the release could be opened."""
    incoming, outgoing = _private_pipes()
    try:
        release = _open(target)
    except ConfigError as error:
        _send(outgoing, 0, {"error": str(error)})
    else:
        _send(outgoing, 0, {})
        asyncio.new_event_loop().run_until_complete(_serve(release, incoming, outgoing))


if __name__ == "__main__":
    try:
        main(sys.argv[1])
    finally:
        os._exit(0)  # the application's own threads must not keep the process alive
