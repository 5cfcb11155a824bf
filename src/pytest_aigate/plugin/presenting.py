"""Shows a run's progress, and makes the terminal, JUnit XML and JSON agree with its verdict."""

import os
import sys
import threading
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from functools import partial
from os.path import expanduser, expandvars
from pathlib import Path
from typing import Any, Literal

import pytest

from pytest_aigate.gate.ledger import Ledger
from pytest_aigate.plugin import internals
from pytest_aigate.plugin.live_reporters import HeldFailures
from pytest_aigate.plugin.output_filter import RedirectedStream
from pytest_aigate.plugin.plan import Plan
from pytest_aigate.records.report import Report
from pytest_aigate.reports import case_phrases, junit, phrases, terminal
from pytest_aigate.reports.github import actions
from pytest_aigate.reports.progress import Pace, progress_line
from pytest_aigate.reports.summary import summarise
from pytest_aigate.util.console import spell_out_missing_characters
from pytest_aigate.util.text import counted, printable

TOLERATED = "tolerated"
_FAILS_ANYWAY = "The run fails all the same, for a reason that the gate does not judge; see above."
_FAILURES_IN_FULL = {"complete": 3, "shard": 3, "subset": 10}
_NOT_FOR_THE_GATE_TESTCASE = (
    "terminalreporter",
    "session",
    "lfplugin",
    "stepwiseplugin",
    "aigate-controller",
)

FIRST_DRAW_S, REDRAW_S = 1.0, 0.25
FIRST_LINE_S, NEXT_LINE_S = 10.0, 30.0

# Make room below, save the cursor, write on the next row, and go back to pytest's dots.
_BELOW_THE_CURSOR = "\x1bD\x1bM\x1b7\x1bD\r{}\x1b[K\x1b8"
_ERASE_BELOW = "\x1b[J"


class Presenter:
    def __init__(self, config: pytest.Config, plan: Plan, report_dir: Path) -> None:
        self._config, self._plan, self._report_dir = config, plan, report_dir
        self._report: Report | None = None
        self._tolerated: dict[str, pytest.TestReport] = {}
        self._tolerated_cases: set[str] = set()
        self._missing: set[str] = set()
        self._gate: pytest.TestReport | None = None
        self._complaints: list[str] = []
        self._left_out: set[int] = set()
        self._annotations: list[str] = []
        self._exit_status: int = pytest.ExitCode.OK
        self._held_failures = HeldFailures(config, plan)
        config.pluginmanager.register(self, "aigate-presenter")

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        manager = self._config.pluginmanager
        reporter = manager.get_plugin("terminalreporter")
        journal = getattr(manager.get_plugin("aigate-controller"), "journal", None)
        if journal and isinstance(reporter, pytest.TerminalReporter):
            manager.register(Progress(reporter, lambda: journal.ledger), "aigate-progress")

    def complain(self, message: str) -> None:
        self._complaints.append(message)

    def present(
        self, report: Report, failed: Sequence[pytest.TestReport], *, gate_decides: bool
    ) -> None:
        self._report = report
        blocking = report.blocking_cases
        missing = {case.id for case in report.cases if case.change == "missing"}
        for each in failed:
            case = self._plan.case_of(each.nodeid)
            if case and gate_decides and case.id not in blocking:
                self._tolerated[each.nodeid] = each
                self._tolerated_cases.add(case.id)
            elif case and case.id in missing:
                self._missing.add(self._plan.names[case.id])
        reporter = self._config.pluginmanager.get_plugin("terminalreporter")
        if isinstance(reporter, pytest.TerminalReporter):
            self._shorten(reporter, report, failed)
        self._annotations = actions.inform(report, self._plan.project.root)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """It runs after the controller has set the exit status, and before others write reports."""
        report, self._exit_status = self._report, session.exitstatus
        self._held_failures.release(self._tolerated)
        blocking = [rule for rule in report.violations if rule.blocks] if report else []
        reasons = [f"{phrases.rule_name(rule)}: {phrases.rule_message(rule)}" for rule in blocking]
        reasons = [phrases.title(report), *reasons[:50]] if report and reasons else []
        verdict = report.verdict if report else None
        if verdict or reasons or self._complaints:
            self._log_gate_testcase(verdict, printable("\n".join(reasons + self._complaints)))
        reporter = self._config.pluginmanager.get_plugin("terminalreporter")
        if isinstance(reporter, pytest.TerminalReporter):
            self._relabel(reporter)

    def _log_gate_testcase(self, verdict: str | None, failure: str) -> None:
        path = self._plan.project.settings.source.path
        file = Path(os.path.relpath(path, self._config.rootpath)).as_posix()
        manager = self._config.pluginmanager
        excluded = list(filter(None, map(manager.get_plugin, _NOT_FOR_THE_GATE_TESTCASE)))
        log = manager.subset_hook_caller("pytest_runtest_logreport", excluded)
        phases: tuple[Literal["setup", "call", "teardown"], ...] = ("setup", "call", "teardown")
        for when in phases:
            fails = when == "call" and bool(failure)
            each = pytest.TestReport(
                f"{file}::gate",
                (file, 0, "gate"),
                {},
                "failed" if fails else "passed",
                failure if fails else None,
                when,
                user_properties=[("aigate_verdict", verdict or "none")],
            )
            self._gate = each if fails else self._gate
            log(report=each)

    def _relabel(self, reporter: pytest.TerminalReporter) -> None:
        if tolerated := list(self._tolerated.values()):
            moved = set(map(id, tolerated))
            failed = [each for each in reporter.stats.pop("failed", []) if id(each) not in moved]
            reporter.stats |= {"failed": failed} if failed else {}
            internals.add_to_summary(reporter, TOLERATED, tolerated)
        if self._gate and not reporter.stats.get("failed"):  # the last line must not be green
            internals.add_to_summary(reporter, "failed", [self._gate])

    def _shorten(
        self, reporter: pytest.TerminalReporter, report: Report, failed: Sequence[pytest.TestReport]
    ) -> None:
        """Hundreds of failure blocks would bury the verdict, so only the worst few are printed."""
        by_id = {
            case.id: each
            for each in failed
            if each.nodeid not in self._tolerated and (case := self._plan.case_of(each.nodeid))
        }
        in_full = _FAILURES_IN_FULL[report.scope]
        if self._config.get_verbosity() > 0 or len(by_id) <= in_full:
            return
        cases = [case for case in report.cases if case.id in by_id]
        rest = case_phrases.by_urgency(cases, report.blocking_cases)[in_full:]
        self._left_out = {id(by_id[case.id]) for case in rest}
        internals.wrap_failure_sections(reporter, partial(self._in_part, reporter))

    def _in_part(self, reporter: pytest.TerminalReporter, section: Callable[[], None]) -> None:
        failed = reporter.stats.get("failed", [])
        reporter.stats["failed"] = [each for each in failed if id(each) not in self._left_out]
        try:
            section()
        finally:
            reporter.stats["failed"] = failed

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(
        self, terminalreporter: pytest.TerminalReporter
    ) -> Generator[None, None, None]:
        if self._tolerated and self._config.get_verbosity() > 0:
            terminalreporter.write_sep("=", "TOLERATED")
            for each in self._tolerated.values():
                terminalreporter.write_line(f"{each.longreprtext}\n")
        yield
        if self._report:
            self._write_summary(terminalreporter, self._report)
            if self._report.verdict == "PASS" and self._exit_status and not self._complaints:
                terminalreporter.write_line(_FAILS_ANYWAY, red=True, bold=True)
        for complaint in self._complaints:
            terminalreporter.write_line(complaint, red=True, bold=True)

    def _write_summary(self, reporter: pytest.TerminalReporter, report: Report) -> None:
        spell_out_missing_characters(internals.terminal_stream(self._config))
        if self._left_out:
            more = counted(len(self._left_out), "more failed case")
            reporter.write_line(f"and {more} (-v shows them)")
        for command in self._annotations:
            reporter.write_line(command)
        colour: dict[str, Any] = {terminal.colour_of(report.verdict): True}
        reporter.write_sep("=", f"aigate: {phrases.title(report)}", bold=True, **colour)
        width = min(self._config.get_terminal_writer().fullwidth, terminal.WIDEST)
        summary, tolerated = summarise(report), sorted(self._tolerated_cases)
        for line in (
            *terminal.render(summary.sections, width),
            *terminal.names_line("Tolerated failures (-v shows them)", tolerated, width),
            *terminal.closing(summary, report.verdict, self._report_dir),
        ):
            markup = {line.colour: True} if line.colour else {}
            reporter.write_line(line.text, bold=line.bold, **markup)

    @pytest.hookimpl(optionalhook=True)
    def pytest_json_modifyreport(self, json_report: dict[str, Any]) -> None:
        for test in json_report.get("tests", ()):
            if test["nodeid"] in self._tolerated and test["outcome"] == "failed":
                test["outcome"] = test["call"]["outcome"] = TOLERATED
        counts = json_report["summary"]
        if moved := min(len(self._tolerated), counts.get("failed", 0)):
            counts[TOLERATED] = moved
            if left := counts.pop("failed") - moved:
                counts["failed"] = left

    def rewrite_junit(self) -> None:
        written = self._config.getoption("xmlpath", None)
        keep_properties = self._plan.project.settings.tables.report.junit_properties
        if written and (self._tolerated or self._missing or not keep_properties):
            path = self._config.invocation_params.dir / expanduser(expandvars(written))
            names = {self._plan.names[case] for case in self._tolerated_cases}
            junit.rewrite(path, names, self._missing, keep_properties=keep_properties)


class Progress:
    """Drawn in place on a terminal, and otherwise as a line now and then.

    It lives where the results arrive, so under xdist it counts those of all workers.
    """

    def __init__(
        self, reporter: pytest.TerminalReporter, ledger: Callable[[], Ledger | None]
    ) -> None:
        self._reporter, self._ledger = reporter, ledger
        self._pace = Pace(resumed=self._done())
        self._began: float | None = None
        self._next_line_s = FIRST_LINE_S
        self._status: _StatusLine | None = None

    def _done(self) -> int:
        ledger = self._ledger()
        return len(ledger.summaries) if ledger else 0

    def _line(self) -> str:
        ledger = self._ledger()
        if ledger is None or not ledger.cases or self._began is None:
            return ""
        elapsed = time.monotonic() - self._began
        return progress_line(self._done(), len(ledger.cases), ledger.spending, elapsed, self._pace)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        if self._began is None and ".py::" not in nodeid:  # ordinary tests come first
            self._began = time.monotonic()

    def pytest_runtest_logfinish(self) -> None:
        if self._status or self._began is None:
            return
        elapsed = time.monotonic() - self._began
        self._pace.seconds_per_case(self._done(), elapsed)
        if elapsed >= self._next_line_s and (line := self._line()):
            self._next_line_s = elapsed + NEXT_LINE_S
            if self._reporter.config.get_terminal_writer().width_of_current_line:
                self._reporter.line("")
            self._reporter.line(line)
            self._reporter.flush()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        if not _can_draw(self._reporter):
            return (yield)
        self._status = _StatusLine(self._reporter, self._line)
        try:
            return (yield)
        finally:
            self._status.close()


def _can_draw(reporter: pytest.TerminalReporter) -> bool:
    """Only where nothing but pytest writes to the screen."""
    option = reporter.config.getoption
    shared = option("capture", "no") != "fd" or option("usepdb", False) or option("trace", False)
    plain = os.environ.get("TERM") == "dumb" or sys.platform == "win32"
    return bool(reporter.isatty) and not shared and not plain


class _StatusLine:
    def __init__(self, reporter: pytest.TerminalReporter, text: Callable[[], str]) -> None:
        self._config, self._text = reporter.config, text
        self._writer = self._config.get_terminal_writer()
        self._stream = internals.terminal_stream(self._config)
        # Its own descriptor: pytest's capture takes the usual one during each test.
        self._screen = os.dup(self._stream.fileno())
        self._lock, self._closed = threading.RLock(), threading.Event()
        self._drawn = False
        internals.set_terminal_stream(self._config, RedirectedStream(self._stream, self._write))
        self._thread = threading.Thread(target=self._tick, name="aigate-progress", daemon=True)
        self._thread.start()

    def _tick(self) -> None:
        wait = FIRST_DRAW_S
        while not self._closed.wait(wait):
            wait = REDRAW_S
            with self._lock, suppress(OSError):
                if text := self._text()[: self._writer.fullwidth - 1]:
                    os.write(self._screen, _BELOW_THE_CURSOR.format(text).encode())
                    self._drawn = True

    def _erase(self) -> None:
        if self._drawn:
            self._drawn = False
            with suppress(OSError):
                os.write(self._screen, _ERASE_BELOW.encode())

    def _write(self, text: str) -> None:
        with self._lock:
            if "\n" in text:
                self._erase()
            self._stream.write(text)

    def close(self) -> None:
        self._closed.set()
        self._thread.join()
        self._erase()
        internals.set_terminal_stream(self._config, self._stream)
        os.close(self._screen)
