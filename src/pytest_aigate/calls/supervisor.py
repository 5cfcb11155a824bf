"""Runs a command for as long as standard input stays open: `python supervisor.py LOCK COMMAND...`.

The parent holds the other end of that pipe. However the parent ends, even by `kill -9`, the pipe
closes, and this process stops the command with everything that it started. A parent that writes a
byte instead only interrupts the command, which may then take its time.
"""

import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

import psutil

from pytest_aigate.util.files import claim

STOPPED = 128 + signal.SIGTERM
"""The exit status when the command was told to stop, or was killed."""

_IS_WINDOWS = sys.platform == "win32"
_GRACE_S = 0 if _IS_WINDOWS else 5
"""For fixtures to be torn down. An interrupted run starts no further call, but Windows has no way
to interrupt one process.
"""
_POLL_S = 0.05
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


def supervise(command: list[str]) -> int:
    interrupted, abandoned = threading.Event(), threading.Event()
    # With a handler here, the command gets the default one even if the parent ignored SIGINT.
    signal.signal(signal.SIGINT, lambda *_: interrupted.set())
    child = adopt(command, abandoned)
    threading.Thread(target=_listen, args=(interrupted, abandoned), daemon=True).start()
    while child.poll() is None and not (interrupted.is_set() or abandoned.is_set()):
        time.sleep(_POLL_S)
    status, started = child.returncode, descendants()
    if not _IS_WINDOWS:  # there, Ctrl-C reaches every process of the console
        child.send_signal(signal.SIGINT)
    while child.poll() is None and not abandoned.is_set():
        time.sleep(_POLL_S)
    with suppress(subprocess.TimeoutExpired):
        child.wait(_GRACE_S)
    kill_all(started)
    return STOPPED if status is None or status < 0 else status


def adopt(
    command: list[str],
    abandoned: threading.Event,
    cwd: str | None = None,
    variables: dict[str, str] | None = None,
) -> subprocess.Popen[bytes]:
    """Start the command so that it ends with this process, which SIGTERM then only `abandons`."""
    # A release's process that lost its parent, or left its group, stays a descendant of this one.
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    for number in () if _IS_WINDOWS else (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: abandoned.set())
    return subprocess.Popen(
        command,
        cwd=cwd,
        env=variables,
        stdin=subprocess.DEVNULL,
        preexec_fn=None if _IS_WINDOWS else lambda: _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
    )


def _listen(interrupted: threading.Event, abandoned: threading.Event) -> None:
    while os.read(sys.stdin.fileno(), 1):
        interrupted.set()
    abandoned.set()


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value))


def descendants() -> list[psutil.Process]:
    return psutil.Process().children(recursive=True)


def kill_all(started: list[psutil.Process]) -> None:
    _kill([*started, *descendants()])
    _kill(descendants())  # what was being started meanwhile


def _kill(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(processes, timeout=1)


if __name__ == "__main__":
    with open(sys.argv[1], "wb") as lock:
        while not claim(lock):
            pass  # after a quick restart, the run's earlier process is still on its way out
        sys.exit(supervise(sys.argv[2:]))
