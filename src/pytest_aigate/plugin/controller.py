"""Gathers every process's results, applies the gate, and sets the exit status."""

import json
import os
from collections.abc import Generator, Iterable, Sequence
from pathlib import Path
from typing import Any

import pytest

from pytest_aigate.gate.ledger import Ledger
from pytest_aigate.plugin.collection import CaseItem, require_one_project
from pytest_aigate.plugin.executor import NO_CANDIDATE, NO_CANDIDATE_ATTRIBUTE
from pytest_aigate.plugin.plan import Plan
from pytest_aigate.plugin.presenting import Presenter
from pytest_aigate.plugin.workers import (
    CASES_HASH_KEY,
    COLLECTED_KEY,
    ENVIRONMENT_KEY,
    FETCHED_KEY,
    LaneScheduler,
    Workers,
)
from pytest_aigate.records.journal_entries import Entry, Stop
from pytest_aigate.records.report import Report
from pytest_aigate.records.stops import StopReason
from pytest_aigate.run.engine import Run
from pytest_aigate.run.spec import Channel
from pytest_aigate.store.journal import parse_entry
from pytest_aigate.util import environment
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.text import counted, listed

_CASES_QUEUED_ON_A_WORKER = 32
_MOST_CRASHES = 3
_WAITING = (
    "aigate: the judge answers in batches, and each can take up to 24 hours; "
    "if this run is killed meanwhile, --aigate-resume collects the batch"
)


class Controller:
    def __init__(
        self, config: pytest.Config, plan: Plan, report_dir: Path, *, runs_cases: bool
    ) -> None:
        self._config, self._plan, self._report_dir = config, plan, report_dir
        self.report: Report | None = None
        self._presenter = Presenter(config, plan, report_dir)
        self._scheduler: LaneScheduler | None = None
        self._lanes = 1
        self._worker_count = self._crashes = self._without_candidate = self._drafts = 0
        self._failed: list[pytest.TestReport] = []
        self._loop_finished = self._internal_error = self._was_told_to_stop = False
        self._a_worker_has_stopped = False
        self._collected_a_case = False
        """Also if -k or -m then left it out."""
        self._workers = Workers(plan.project.settings, self._receive)
        if runs_cases and plan.has_candidate:
            self.run = self._open_the_gate()
        else:
            self.run = Run.open(plan.project, plan.spec(channel=Channel()))
        self.journal = self.run.journal

    def _open_the_gate(self) -> Run:
        plan, project = self._plan, self._plan.project
        _refuse_forking(self._config)
        if not plan.options.has("config"):
            require_one_project(self._config, project.settings.source.path)
        changes, notes = plan.changes()
        plan.resolve_configured(may_be_the_same=bool(changes and changes.nothing_watched))
        spec = plan.spec(changes=changes, base=plan.base, notes=notes, stop=project.dataset_stop())
        run = Run.open(project, spec)
        self._config.add_cleanup(run.close)
        if not project.golden_set.unavailable:
            project.prepare(plan.cases)
        return run

    @property
    def _ledger(self) -> Ledger | None:
        """None unless this session gates, and its cases have been collected."""
        return self.journal.ledger if self.journal else None

    def _begin(self, node_ids: Iterable[str]) -> None:
        chosen = {
            case.id for each in node_ids if (case := self._plan.case_of(each)) and case.active
        }
        if self.journal and (chosen or not self._plan.cases or _asks_for_the_gate(self._config)):
            self.journal.begin(chosen)
            self._halt_if_stopped()

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        reporter = self._config.pluginmanager.get_plugin("terminalreporter")
        if reporter and self.journal and self.run.waits_for_batches:
            reporter.line(_WAITING)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._collected_a_case |= isinstance(item, CaseItem)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._collected_a_case |= COLLECTED_KEY in getattr(node, "workeroutput", {})

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._begin(item.nodeid for item in session.items)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, specs: Sequence[object]) -> None:
        self._worker_count = len(specs)
        self._lanes = min(len(specs), self._plan.project.concurrency)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[CASES_HASH_KEY] = self._plan.cases_hash
        node.workerinput[FETCHED_KEY] = self._plan.project.fetched
        if node.gateway.spec.popen:
            node.workerinput[ENVIRONMENT_KEY] = json.dumps(environment.at_start())
        self._workers.connect(node, self.run.briefing, self._lanes)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._begin(ids)

    @pytest.hookimpl(optionalhook=True, wrapper=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config) -> Generator[None, Any, Any]:
        window = 2 if config.getoption("maxfail") else _CASES_QUEUED_ON_A_WORKER
        self._scheduler = LaneScheduler(
            (yield),
            self._worker_count,
            self._lanes,
            window,
            lambda node_id: self._plan.case_of(node_id) is not None,
        )
        return self._scheduler

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._halt_if_stopped()
        if report.passed or not (case := self._plan.case_of(report.nodeid)):
            return
        if report.skipped:
            self._without_candidate += hasattr(report, NO_CANDIDATE_ATTRIBUTE)
            self._drafts += case.status == "draft"
        elif report.when not in ("setup", "call", "teardown"):
            self._crashed_at(case.id)
        elif report.failed and report.when == "call" and self._has_result(case.id):
            self._failed.append(report)

    def _receive(self, line: str) -> Entry:
        """Take a worker's line, on one of execnet's threads."""
        entry = self.journal.receive(line) if self.journal else parse_entry(line)
        # Other workers still have their own shares of a budget to use.
        if self.journal and isinstance(entry, Stop) and not entry.reason.is_a_spent_budget:
            self._a_worker_has_stopped = True
        return entry

    def _crashed_at(self, case_id: str) -> None:
        if self.journal and self.journal.ledger:
            where = f"at case '{case_id}' or one that it had started ahead"
            message = f"a worker crashed {where}; continue with --aigate-resume"
            self.journal.add(Stop(reason=StopReason.WORKER_CRASHED, message=message))
        self._crashes += 1
        # Each new worker would pay again for the cases ahead, and meet the same end.
        if self._crashes >= _MOST_CRASHES and self._scheduler:
            self._scheduler.halt()

    def _has_result(self, case_id: str) -> bool:
        """Whether the gate knows why the case failed. Any other failure is not its to forgive."""
        summary = self._ledger.summaries.get(case_id) if self._ledger else None
        return summary is not None and summary.diagnosis is not None

    def _halt_if_stopped(self) -> None:
        must_halt = self._a_worker_has_stopped or (self.journal and self.journal.must_halt)
        if must_halt and self._scheduler:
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
        ledger = self._ledger
        if ledger is None or ledger.start.scope == "subset" or not self._loop_finished:
            return False
        return all(stop.reason.concerns_delivery for stop in ledger.stops)

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._was_told_to_stop = excinfo.type in (KeyboardInterrupt, pytest.exit.Exception)

    def pytest_internalerror(self) -> None:
        self._internal_error = True

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        status = 0
        if self.journal and self._had_no_candidate:
            self.journal.close()
            self.journal.path.unlink(missing_ok=True)
        elif self._ledger:
            self.run.end_calls()
            self._workers.finish()
            finished = self.run.finish(self._report_dir, self._unspoken_stop(self._ledger))
            self.report, status = finished.report, finished.exit_status
            self._presenter.present(self.report, self._failed, gate_decides=self._gate_decides)
            for complaint in finished.complaints:
                self._presenter.complain(complaint)
        if not (self.report and self.report.verdict) and (why := self._needs_a_verdict()):
            self._presenter.complain(why)
            status = 1
        if self._internal_error:  # xdist would exit 0 after losing a test
            session.exitstatus = pytest.ExitCode.INTERNAL_ERROR
        elif session.exitstatus == pytest.ExitCode.OK or (
            session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED
            and self.report
            and self.report.scope != "subset"
        ):
            session.exitstatus = status
        elif session.exitstatus == pytest.ExitCode.INTERRUPTED and not self._was_told_to_stop:
            # After a collection error, or -x under xdist, a 2 would be read as NEEDS_REVIEW.
            session.exitstatus = status or session.exitstatus
        yield
        self._presenter.rewrite_junit()

    def _needs_a_verdict(self) -> str | None:
        """The complaint about a run without a verdict. None if it may end so."""
        options = self._plan.options
        if options.has("require_verdict"):
            return "--aigate-require-verdict: this run reached no verdict"
        is_excused = options.shard or self._config.getoption("aigate_allow_no_verdict")
        gates = self.journal and self._collected_a_case and not self._had_no_candidate
        if gates and environment.is_ci() and not is_excused:
            return (
                "aigate: this run reached no verdict, which fails in CI; run every case, with "
                "no -k, -m or --ignore in the command or in `addopts`, or pass "
                "--aigate-allow-no-verdict if another job is the gate"
            )
        return None

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        """With no report, a row of `s` would be all that a new user sees."""
        reasons = {
            NO_CANDIDATE: self._without_candidate,
            "draft; set `status: approved` to run it": self._drafts,
        }
        for reason, count in () if self.report else reasons.items():
            if count:
                terminalreporter.write_line(f"aigate: {counted(count, 'case')} skipped: {reason}")

    @property
    def _had_no_candidate(self) -> bool:
        """A fixture that overrides the candidate gave none, in a run that named none."""
        ledger = self._ledger
        named = self._plan.options.given or self._plan.project.settings.run.candidate
        return bool(ledger and not named and 0 < len(ledger.cases) == self._without_candidate)

    def _unspoken_stop(self, ledger: Ledger) -> Stop | None:
        """An early end that no case reported."""
        left = [name for name in ledger.cases if name not in ledger.summaries]
        if ledger.start.scope == "subset":
            message = (
                "a release is named, but no golden case was selected; check -k, -m and the paths"
            )
            return None if ledger.cases else Stop(reason=StopReason.NO_CASES, message=message)
        if not self._loop_finished or self._internal_error:
            message = f"the run ended early, with {counted(len(left), 'case')} not run"
            return Stop(reason=StopReason.RUN_INTERRUPTED, message=message)
        if left:
            message = (
                f"pytest skipped, or failed to set up, {counted(len(left), 'case')}: "
                f"{listed(left)}; to leave a case out, give it `status: draft`"
            )
            return Stop(reason=StopReason.MISSING_CASES, message=message)
        views = (each.reported for each in ledger.summaries.values() if not each.missing)
        if ledger.has_baseline and (alone := [v.info.id for v in views if v.baseline is None]):
            message = (
                f"aigate_baseline gave no release for {listed(alone)}; give one for all or none"
            )
            return Stop(reason=StopReason.BAD_CONFIGURATION, message=message)
        return None

    def pytest_unconfigure(self) -> None:
        self._workers.close()


def _refuse_forking(config: pytest.Config) -> None:
    """A fork for each case would pay for the cases ahead again, and know no budget."""
    if config.getoption("forked", False):
        raise ConfigError("golden cases cannot run with --forked; leave it out of this run")


def _asks_for_the_gate(config: pytest.Config) -> bool:
    """Whether this very command names a release. `addopts` may name one for any run."""
    typed = [*config.invocation_params.args, *os.environ.get("PYTEST_ADDOPTS", "").split()]
    flags = ("--aigate-candidate", "--aigate-baseline", "--aigate-profile", "--aigate-dataset")
    is_for_named_tests = all("::" in argument for argument in config.args)  # as an IDE runs them
    return not is_for_named_tests and any(str(each).startswith(flags) for each in typed)
