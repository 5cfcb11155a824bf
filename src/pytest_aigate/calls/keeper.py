"""Keeps a service for as long as it has users: `python keeper.py FOLDER`.

A user is a process that has put its id in FOLDER. Once the last has left or ended, even by
`kill -9`, the service is stopped with everything that it started. Standard input says how to start
it, since its variables must not show in a list of processes.
"""

import json
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path

import psutil

from pytest_aigate.calls import supervisor

_POLL_S = 0.05
_GRACE_S = 2


def is_running(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def has_users(folder: Path) -> bool:
    with suppress(FileNotFoundError):
        return any(is_running(int(each.stem)) for each in folder.glob("*.user"))
    return False


def keep(folder: Path, argv: list[str], cwd: str, variables: dict[str, str]) -> None:
    abandoned = threading.Event()
    signal.signal(signal.SIGINT, lambda *_: abandoned.set())
    try:
        service = supervisor.adopt(argv, abandoned, cwd, variables)
    except OSError as error:
        sys.exit(f"{argv[0]}: {error.strerror}")
    while service.poll() is None and has_users(folder) and not abandoned.wait(_POLL_S):
        pass
    started = supervisor.descendants()
    for process in started:
        with suppress(psutil.Error):
            process.terminate()
    psutil.wait_procs(started, timeout=_GRACE_S)
    supervisor.kill_all(started)
    sys.exit(service.returncode)


if __name__ == "__main__":
    keep(Path(sys.argv[1]), *json.load(sys.stdin))
