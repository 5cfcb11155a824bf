"""Puts what pytest would show of the application through the privacy filter.

That is its prints, logs and warnings, and the tracebacks of the cases' fixtures.
"""

import io
import logging
import os
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, TextIO

import pytest

from pytest_aigate.plugin import internals
from pytest_aigate.plugin.collection import CaseItem
from pytest_aigate.plugin.plan import Plan
from pytest_aigate.privacy import exit_output
from pytest_aigate.privacy.filter import HIDDEN
from pytest_aigate.reports.phrases import HOW_TO_SEE_TEXT
from pytest_aigate.util.console import redirected
from pytest_aigate.util.text import printable

Write = Callable[[str], object]


class RedirectedStream:
    """A stream whose writes go to a function."""

    def __init__(self, stream: object, write: Write) -> None:
        self._stream, self.write = stream, write

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class OutputFilter:
    def __init__(self, config: pytest.Config, plan: Plan) -> None:
        self._config, self._privacy = config, plan.project.privacy
        # Cases overlap, so what one prints can turn up under another.
        self._hides = self._privacy.hides(hidden_dataset=any(case.hidden for case in plan.cases))
        self._own_thread = threading.get_ident()
        self._cases_began = self._in_fixtures = self._diverted = False
        debugs = config.getoption("usepdb", False) or config.getoption("trace", False)
        self._diverts, self._diversion = plan.has_candidate and not debugs, ExitStack()
        self._patches = pytest.MonkeyPatch()
        config.add_cleanup(self._patches.undo)
        if plan.has_candidate:
            self._filter_streams()

    def _filter_streams(self) -> None:
        """Calls go on while pytest's capture is off: with -s, and between any two test phases."""
        if self._config.pluginmanager.has_plugin("terminalreporter"):
            usual = internals.terminal_stream(self._config)
            screen = _own_copy(usual, self._config)
            masked = RedirectedStream(
                screen, lambda text: screen.write(self._privacy.mask_secrets(text))
            )
            internals.set_terminal_stream(self._config, masked)
            self._config.add_cleanup(partial(internals.set_terminal_stream, self._config, usual))
        for stream in {sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__}:
            if stream is not None and hasattr(stream, "__dict__"):
                copy = _own_copy(stream, self._config)
                write = partial(self._route, stream.write, copy.write)
                self._patches.setattr(stream, "write", partial(self._write, write))
                if copy is not stream:  # PyCharm's and TeamCity's reporter writes bytes
                    write = partial(self._route, stream.buffer.write, copy.buffer.write)
                    self._patches.setattr(stream.buffer, "write", write)
        self._config.add_cleanup(self._patches.undo)  # before the copies are closed

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        with self._diversion:
            try:
                return (yield)
            finally:
                self._flush_logs()

    def _flush_logs(self) -> None:
        if self._cases_began:
            self._in_fixtures = True
            exit_output.flush_logs()
            self._in_fixtures = False

    @pytest.hookimpl(trylast=True)
    def pytest_unconfigure(self) -> None:
        if self._cases_began:
            exit_output.filter_at_exit(self._privacy, hide=self._hides)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        if self._diverts and isinstance(item, CaseItem):
            self._diverts, self._diverted = False, True
            self._diversion.callback(setattr, self, "_diverted", False)
            self._diversion.enter_context(_descriptors_diverted(self._config, hides=self._hides))
        return (yield)

    @property
    def _application_writes(self) -> bool:
        in_a_call = self._cases_began and threading.get_ident() != self._own_thread
        return in_a_call or self._in_fixtures

    def _route(self, usual: Callable[[Any], int], past: Callable[[Any], int], data: Any) -> int:
        """What other plugins report goes past the diversion."""
        return past(data) if self._diverted and not self._application_writes else usual(data)

    def _write(self, write: Write, text: str) -> int:
        if not self._application_writes:
            write(self._privacy.mask_secrets(text))
        elif not self._hides:
            write(self._shown(text))
        return len(text)

    def _shown(self, text: str) -> str:
        return printable(self._privacy.mask_log(text))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._in_fixtures = isinstance(item, CaseItem)
        if self._in_fixtures and not self._cases_began:
            self._cases_began = True
            self._filter_logs()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        self._in_fixtures = isinstance(item, CaseItem)

    def _filter_logs(self) -> None:
        plugin = self._config.pluginmanager.get_plugin("logging-plugin")
        for handler in (plugin.log_cli_handler, plugin.log_file_handler) if plugin else ():
            self._patches.setattr(handler, "format", partial(self._format, handler.format))

    def _format(self, form: Callable[[logging.LogRecord], str], record: logging.LogRecord) -> str:
        if self._hides:  # its format may name fields of the application's own
            return f"{record.levelname} {record.name}:{record.filename}:{record.lineno} {HIDDEN}"
        plain = {"msg": printable(record.getMessage()), "args": None}
        return self._privacy.mask_log(form(logging.makeLogRecord(vars(record) | plain)))

    @pytest.hookimpl(tryfirst=True)
    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage) -> None:
        text = str(warning_message.message)
        if self._cases_began:
            shown = HIDDEN if self._hides else self._shown(text)
        else:
            shown = self._privacy.mask_secrets(text)
        if shown != text:
            warning_message.message = shown

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        self._in_fixtures = False
        report = yield
        if isinstance(item, CaseItem):
            self._filter_captured(report)
            if report.longrepr:
                self._filter_failure(report, call.excinfo)
        return report

    def _filter_captured(self, report: pytest.TestReport) -> None:
        sections = [] if self._hides else report.sections
        report.sections = [(name, self._shown(text)) for name, text in sections]
        report.user_properties = [
            each if each[0] == "aigate" else (each[0], self._privacy.mask_value(each[1]))
            for each in report.user_properties
        ]
        copies = internals.json_report_copies(report)
        if self._hides:
            copies.clear()
        if "log" in copies:
            copies["log"] = [_plain(record) for record in copies["log"]]
        if copies:
            copies |= self._privacy.mask_log_value(copies)

    def _filter_failure(
        self, report: pytest.TestReport, caught: pytest.ExceptionInfo[BaseException] | None
    ) -> None:
        if isinstance(report.longrepr, tuple):  # a skip
            path, line, reason = report.longrepr
            report.longrepr = path, line, self._shown(reason)
        elif not isinstance(report.longrepr, str):
            text = str(report.longrepr)
            if self._hides and caught and not caught.errisinstance(pytest.FixtureLookupError):
                report.longrepr = _places_only(caught.value)
            elif (masked := printable(self._privacy.mask_traceback(text))) != text:
                report.longrepr = masked


def _plain(record: dict[str, object]) -> dict[str, object]:
    """Any object in a log record would be written as its text."""
    return {
        key: value if isinstance(value, int | float | None) else str(value)
        for key, value in record.items()
    }


def _places_only(error: BaseException) -> str:
    """A traceback without its message, arguments and locals."""
    lines = [
        f"  {frame.f_code.co_filename}:{line}: in {frame.f_code.co_name}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not frame.f_globals.get("__name__", "").startswith(("_pytest.", "pluggy."))
    ]
    return "\n".join([f"{type(error).__name__}: {HIDDEN}", *lines, HOW_TO_SEE_TEXT])


def _own_copy(stream: TextIO, config: pytest.Config) -> TextIO:
    """A stream to the same place, which stays there while the descriptors are diverted."""
    with suppress(OSError, ValueError, AttributeError):  # a stream with no descriptor
        if stream.fileno() in (1, 2) and os.name == "posix":
            stream.flush()
            raw = io.FileIO(os.dup(stream.fileno()), "w")
            copy = io.TextIOWrapper(raw, stream.encoding, stream.errors, write_through=True)
            config.add_cleanup(copy.close)
            return copy
    return stream


@contextmanager
def _descriptors_diverted(config: pytest.Config, *, hides: bool) -> Iterator[None]:
    """Into pytest's capture, or without one, nowhere if text is hidden. Enter it between tests.

    Child processes and C libraries write to descriptors 1 and 2, past any filter on `sys.stdout`.
    pytest captures those only during a test's phases, and calls go on between them.
    """
    with ExitStack() as undo:
        for number, name in ((1, "out"), (2, "err")) if os.name == "posix" else ():
            if captured := internals.captured_descriptors(config, name):
                sink, places = captured[0], [number, captured[1]]
            elif hides:
                sink, places = undo.enter_context(open(os.devnull, "w")).fileno(), [number]
            else:
                continue
            for place in places:
                undo.enter_context(redirected(place, sink, back_to=places[-1]))
        yield
