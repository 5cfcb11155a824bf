"""Filters what an application writes late: from a buffering log handler, or an `atexit` hook."""

import atexit
import logging
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from pytest_aigate.privacy.filter import Privacy


def flush_logs() -> None:
    """Call it while the output is still being filtered."""
    known = list(logging.root.manager.loggerDict.values())
    for logger in (logging.root, *known):
        for handler in getattr(logger, "handlers", ()):
            with suppress(Exception):  # a handler of the application's own can raise anything
                handler.flush()


def filter_at_exit(privacy: Privacy, *, hide: bool) -> None:
    """Call it after the application has run, so that this exit hook runs before its hooks."""
    atexit.unregister(_filter)
    atexit.register(_filter, privacy, hide)


def _filter(privacy: Privacy, hide: bool) -> None:
    streams: set[Any] = {sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__}
    for stream in streams:
        with suppress(OSError, ValueError, AttributeError):  # it is closed, or cannot be patched
            stream.flush()
            stream.write = partial(_write_masked, stream.write, privacy)
    if hide:
        nowhere = os.open(os.devnull, os.O_WRONLY)
        for descriptor in (1, 2):
            os.dup2(nowhere, descriptor)


def _write_masked(write: Callable[[str], int], privacy: Privacy, text: str) -> int:
    write(privacy.mask_log(text))
    return len(text)
