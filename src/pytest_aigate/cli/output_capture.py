"""Puts what the application prints or logs during a recording through the privacy filter."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TextIO

import click

from pytest_aigate.privacy import exit_output
from pytest_aigate.privacy.filter import Privacy
from pytest_aigate.util.console import redirected
from pytest_aigate.util.text import printable


@contextmanager
def held_back(privacy: Privacy, *, hide: bool) -> Iterator[TextIO]:
    """Capture all output, child processes' too. Yields the real standard error."""
    with tempfile.TemporaryFile() as held, open(os.dup(2), "w") as screen:
        try:
            with ExitStack() as undo:
                for number, stream in ((1, sys.stdout), (2, sys.stderr)):
                    stream.flush()
                    undo.enter_context(redirected(number, held.fileno()))
                    undo.callback(stream.flush)
                undo.callback(exit_output.flush_logs)
                yield screen
        finally:
            exit_output.filter_at_exit(privacy, hide=hide)
            held.seek(0)
            if not hide and (said := held.read().decode(errors="replace").rstrip()):
                click.echo(printable(privacy.mask_log(said)), err=True)
