"""What happens when this process is terminated, as a cancelled CI job is.

A run ends as it does on Ctrl-C. Running commands are killed in any case: each has a session of its
own, which a signal to this process's group does not reach.
"""

import asyncio
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

running_groups: set[int] = set()

_SIGNALS = () if sys.platform == "win32" else (signal.SIGTERM, signal.SIGHUP)
_TIME_TO_START_S = 5.0
_starting: set[object] = set()
_is_ending = threading.Event()


@contextmanager
def starting_a_command() -> Iterator[None]:
    """Start a command and add it to `running_groups` inside this, so that no signal misses it.

    Commands start on another thread, which keeps running while the signal's handler does.
    """
    _starting.add(token := object())
    try:
        if _is_ending.is_set():
            raise asyncio.CancelledError
        yield
    finally:
        _starting.discard(token)


def _replace_handlers(numbers: Iterable[int], replaced: Container[object], handler: Any) -> None:
    with suppress(ValueError):  # only the main thread may set one
        for number in numbers:
            if signal.getsignal(number) in replaced:
                signal.signal(number, handler)


def watch() -> None:
    """Kill running commands on SIGTERM and SIGHUP. A handler that the user has set is kept."""
    _replace_handlers(_SIGNALS, [signal.SIG_DFL], _terminate)


def unwatch() -> None:
    _replace_handlers(_SIGNALS, [_terminate], signal.SIG_DFL)


def end_like_ctrl_c() -> Callable[[], None]:
    """Have SIGTERM act as Ctrl-C, so that reports are written. Returns a function to undo that."""
    _replace_handlers([signal.SIGTERM], [signal.SIG_DFL], _interrupt)
    return _stop_interrupting


def _interrupt(number: int, _: object) -> None:
    signal.signal(number, _already_ending)
    raise KeyboardInterrupt("terminated")


def _already_ending(*_: object) -> None:
    """A signal is often sent twice: to the process and to its group."""


def _stop_interrupting() -> None:
    _replace_handlers([signal.SIGTERM], [_interrupt, _already_ending], signal.SIG_DFL)


def end_command(group: int, kill_it_alone: Callable[[], None]) -> None:
    """Kill one of `running_groups`. Windows has no groups, so there only the command is killed."""
    with suppress(ProcessLookupError, PermissionError):
        if sys.platform == "win32":
            kill_it_alone()
        else:
            kill_group(group)
    running_groups.discard(group)


def kill_group(group: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)


def _terminate(number: int, _: object) -> None:
    _is_ending.set()
    deadline = time.monotonic() + _TIME_TO_START_S
    while _starting and time.monotonic() < deadline:
        time.sleep(0.01)
    for group in tuple(running_groups):
        kill_group(group)
    unwatch()
    signal.raise_signal(number)
    os._exit(128 + number)  # a container's first process ignores the default action


if _SIGNALS:
    os.register_at_fork(after_in_child=unwatch)  # an application's forks do not own our commands
    os.register_at_fork(after_in_child=_stop_interrupting)
