"""Gathers every process's results, applies the gate, and sets the exit status."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pytest

from pytest_aigate.gate.decide import decide
from pytest_aigate.gate.records import Stop
from pytest_aigate.gate.report import Report
from pytest_aigate.plugin.briefing import ENTRIES_ATTRIBUTE, Briefing
from pytest_aigate.plugin.lanes import LaneScheduler
from pytest_aigate.plugin.plan import Plan
from pytest_aigate.plugin.presenting import Presenter
from pytest_aigate.plugin.recorder import Recorder
from pytest_aigate.reports import folder
from pytest_aigate.text import counted

_CASES_QUEUED_ON_A_WORKER = 32


class Controller:
    def __init__(
        self, config: pytest.Config, plan: Plan, report_dir: Path, *, runs_cases: bool
    ) -> None:
        self._config, self._plan, self._report_dir = config, plan, report_dir
        self.briefing = Briefing(runs_cases=runs_cases)
        self.recorder: Recorder | None = None
        self.report: Report | None = None
        self._presenter = Presenter(config, plan, report_dir)
        self._scheduler: LaneScheduler | None = None
        self._workers = 0
        self._failed: list[pytest.TestReport] = []
        self._loop_finished = self._internal_error = False
        self._lock_breach: Stop | None = None
        if runs_cases and plan.has_candidate:
            plan.resolve_configured()
            self.recorder = Recorder(plan, self.briefing)
            plan.project.prepare(plan.cases)
            self._lock_breach = plan.project.lock_breach()
            self.briefing.stopped = self._lock_breach.reason if self._lock_breach else None

    def _begin(self, node_ids: Iterable[str]) -> None:
        chosen = {
            case.id for each in node_ids if (case := self._plan.case_of(each)) and case.active
        }
        asked_for = self._plan.options.given and not self._plan.cases
        if self.recorder and (chosen or asked_for or self._plan.options.has("candidate")):
            self.recorder.begin(chosen)
            if self._lock_breach:
                self.recorder.add(self._lock_breach)
                self._lock_breach = None
            if not self.recorder.is_writing:
                self._halt()

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._begin(item.nodeid for item in session.items)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, specs: Sequence[object]) -> None:
        self._workers = len(specs)
        self.briefing.lanes = min(len(specs), self._plan.concurrency)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        self.briefing.pack(node.workerinput)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._begin(ids)

    @pytest.hookimpl(optionalhook=True, wrapper=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config) -> Generator[None, Any, Any]:
        window = 2 if config.getoption("maxfail") else _CASES_QUEUED_ON_A_WORKER
        self._scheduler = LaneScheduler(
            (yield),
            self._workers,
            self.briefing.lanes,
            window,
            lambda node_id: self._plan.case_of(node_id) is not None,
        )
        return self._scheduler

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # Taken off the report, so that no other plugin can write the trace anywhere.
        lines = vars(report).pop(ENTRIES_ATTRIBUTE, ())
        if not self.recorder or not self.recorder.ledger:
            return
        for line in lines:
            entry = self.recorder.add_line(line)
            # Other workers still have their own shares of a budget to use.
            if isinstance(entry, Stop) and entry.reason != "RUN_ABORTED_BUDGET" and self._scheduler:
                self._scheduler.halt()
        if lines and not self.recorder.is_writing:
            self._halt()
        if report.failed and (case := self._plan.case_of(report.nodeid)):
            if (
                report.when == "call"
                and not hasattr(report, "wasxfail")
                and self._has_result(case.id)
            ):
                self._failed.append(report)
            elif report.when not in ("setup", "call", "teardown"):
                message = f"a worker crashed at case '{case.id}'; continue with --aigate-resume"
                self.recorder.add(Stop(reason="WORKER_CRASHED", message=message))

    def _has_result(self, case_id: str) -> bool:
        """Whether the gate knows why the case failed. Any other failure is not its to forgive."""
        ledger = self.recorder.ledger if self.recorder else None
        summary = ledger.summaries.get(case_id) if ledger else None
        return summary is not None and summary.diagnosis is not None

    def _halt(self) -> None:
        self.briefing.stopped = "JOURNAL_UNWRITABLE"
        if self._scheduler:
            self._scheduler.halt()

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        result = yield
        self._loop_finished = True
        # Lowering the status later would also hide what other plugins raise it for.
        if self._gate_decides:
            session.testsfailed -= len(self._failed)
        return result

    @property
    def _gate_decides(self) -> bool:
        """Whether failed cases are the gate's business, and not pytest's."""
        ledger = self.recorder.ledger if self.recorder else None
        return bool(
            ledger and ledger.start.scope != "subset" and self._loop_finished and not ledger.stops
        )

    def pytest_internalerror(self) -> None:
        self._internal_error = True

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        status = 0
        if self.recorder and self.recorder.ledger:
            self.report = self._conclude(self.recorder)
            status = self.report.exit_status
            self._presenter.present(self.report, self._failed, gate_decides=self._gate_decides)
        if self._plan.options.has("require_verdict") and not (self.report and self.report.verdict):
            self._presenter.complain("--aigate-require-verdict: this run reached no verdict")
            status = 1
        if self._internal_error:  # xdist would exit 0 after losing a test
            session.exitstatus = pytest.ExitCode.INTERNAL_ERROR
        elif session.exitstatus == pytest.ExitCode.OK or (
            session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and self._is_an_empty_shard
        ):
            session.exitstatus = status
        yield
        self._presenter.rewrite_junit()

    @property
    def _is_an_empty_shard(self) -> bool:
        return bool(self._plan.options.shard and self._plan.project.cases and not self._plan.cases)

    def _conclude(self, recorder: Recorder) -> Report:
        ledger, project = recorder.ledger, self._plan.project
        assert ledger is not None
        if not ledger.stops and (stop := self._unspoken_stop(recorder)):
            recorder.add(stop)
        ledger.ended_at = datetime.now(UTC)
        report = folder.shareable(decide(ledger), project.privacy)
        try:
            folder.write(self._report_dir, report, recorder.path, project.privacy)
        except OSError as error:
            message = f"the reports cannot be written to {self._report_dir}: {error.strerror}"
            recorder.add(Stop(reason="REPORT_UNWRITABLE", message=message))
            report = folder.shareable(decide(ledger), project.privacy)
        recorder.add(report.ending(ledger.ended_at))
        recorder.close()
        for receive in project.extensions.report_receivers:
            receive(report=report)
        return report

    def _unspoken_stop(self, recorder: Recorder) -> Stop | None:
        """An early end that no case reported."""
        ledger = recorder.ledger
        assert ledger is not None
        left = sum(name not in ledger.summaries for name in ledger.cases)
        if ledger.start.scope == "subset":
            message = (
                "a candidate is named, but no golden case was selected; check -k, -m and the paths"
            )
            return None if ledger.cases else Stop(reason="NO_CASES", message=message)
        if not self._loop_finished or self._internal_error or (left and ledger.start.shard):
            message = f"the run ended early, with {counted(left, 'case')} not run"
            return Stop(reason="RUN_INTERRUPTED", message=message)
        return None

    def pytest_unconfigure(self) -> None:
        if self.recorder:
            self.recorder.close()
