"""Loads the project when a session starts, and registers the parts that this process needs.

A plain run has them all. Under xdist the controller keeps the verdict, and workers run the cases.
"""

import asyncio
import json
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import pytest

from pytest_aigate.calls import termination
from pytest_aigate.config.locate import holds
from pytest_aigate.plugin import collection
from pytest_aigate.plugin.collection import CaseItem
from pytest_aigate.plugin.controller import Controller
from pytest_aigate.plugin.executor import Executor, fixtures_plugin, overridden_sides
from pytest_aigate.plugin.live_reporters import HeldFailures
from pytest_aigate.plugin.output_filter import OutputFilter
from pytest_aigate.plugin.plan import Options, Plan, report_dir, require_each_once
from pytest_aigate.plugin.workers import ENVIRONMENT_KEY, FETCHED_KEY, Worker
from pytest_aigate.privacy.filter import Privacy
from pytest_aigate.records.memory import Remembered
from pytest_aigate.records.sides import SIDES
from pytest_aigate.releases.base import StoredRelease
from pytest_aigate.releases.python import FunctionRelease
from pytest_aigate.releases.resolve import NamedRelease
from pytest_aigate.reports import folder
from pytest_aigate.reports.progress import estimate_lines
from pytest_aigate.run.engine import Run
from pytest_aigate.run.loading import Project
from pytest_aigate.run.remembering import screening_with_memory
from pytest_aigate.run.spec import Channel
from pytest_aigate.runner.estimate import estimate
from pytest_aigate.store.memory import recall
from pytest_aigate.store.recorded_run import earlier_costs
from pytest_aigate.util import environment
from pytest_aigate.util.errors import USAGE_ERROR_PREFIX, ConfigError
from pytest_aigate.util.text import counted, printable

_MOST_PROBLEMS = 100
_ONLY_LOOKING = (
    "collectonly",
    "setuponly",
    "setupplan",
    "showfixtures",
    "show_fixtures_per_test",
    "cacheshow",
    "aigate_estimate",
)


class GateSession:
    def __init__(
        self,
        config: pytest.Config,
        path: Path,
        golden: Path | None,
        given: Mapping[str, Any],
        targets: list[Path],
    ) -> None:
        self._path, self._golden, self._given = path, golden, given
        self._report_dir = report_dir(given, path, config.invocation_params.dir)
        self._targets = targets
        self._privacy = Privacy()
        collection.widen_rootdir(config, path.parent)

    def pytest_configure(self, config: pytest.Config) -> None:
        if "estimate" in self._given and hasattr(config.option, "dist"):
            config.option.dist = "no"

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        config = session.config
        runs_cases = not any(config.getoption(name, False) for name in _ONLY_LOOKING)
        try:
            plan = None
            try:
                plan = self._plan(config)
            finally:  # a run that is refused must not leave an earlier PASS behind
                gates = plan is None or plan.has_candidate or bool(self._given)
                if gates and runs_cases and not hasattr(config, "workerinput"):
                    self._take_the_report_folder(config)
            self._register(config, plan, runs_cases=runs_cases)
        except ConfigError as error:
            raise usage_error(error, self._privacy) from None

    def _take_the_report_folder(self, config: pytest.Config) -> None:
        held = ExitStack()
        config.add_cleanup(held.close)
        with suppress(OSError):  # writing the reports will fail too, and say why
            held.enter_context(folder.holding(self._report_dir))
        folder.clear(self._report_dir)

    def _plan(self, config: pytest.Config) -> Plan:
        options = Options.read(self._given, self._path)
        require_each_once(config.invocation_params.args)
        worker_input = getattr(config, "workerinput", {})
        if inherited := worker_input.get(ENVIRONMENT_KEY):
            # A worker was started after the controller had run some of the project's code.
            config.add_cleanup(environment.remember(json.loads(inherited)))
        collection.load_conftests(config, self._path.parent, self._golden)
        project = Project(
            self._path,
            config.pluginmanager,
            options.given.get("profile"),
            options.run_overrides,
            fetched=worker_input.get(FETCHED_KEY),
        )
        self._privacy = project.privacy
        plan = Plan(project, options, overridden_sides(config), self._report_dir)
        golden, targets = self._golden or self._path.parent, self._targets
        names_no_path = config.args_source is not pytest.Config.ArgsSource.ARGS
        if (self._given and names_no_path) or any(holds(each, golden) for each in targets):
            collection.also_collect(config, targets, [golden, *project.golden_set.homes.values()])
        collection.accept_case_ids(config, plan.names)
        return plan

    def _register(self, config: pytest.Config, plan: Plan, *, runs_cases: bool) -> None:
        register = config.pluginmanager.register
        register(OutputFilter(config, plan), "aigate-output-filter")
        register(collection.Collector(plan), "aigate-collector")
        if hasattr(config, "workerinput"):
            worker = Worker(plan, config.workerinput)
            register(worker, "aigate-worker")
            HeldFailures(config, plan)
            run = worker.run
        elif plan.options.has("estimate"):
            register(Estimator(plan), "aigate-estimator")
            run = Run.open(plan.project, plan.spec(channel=Channel()))
        else:
            controller = Controller(config, plan, self._report_dir, runs_cases=runs_cases)
            register(controller, "aigate-controller")
            run = controller.run
        executor = Executor(plan, run, runs_cases=runs_cases)
        if plan.has_candidate and runs_cases:
            config.add_cleanup(termination.end_like_ctrl_c())
        register(executor, "aigate-executor")
        register(fixtures_plugin(config, plan.project.settings.run, executor), "aigate-fixtures")


def usage_error(error: ConfigError, privacy: Privacy) -> pytest.UsageError:
    lines = list(error.problems[:_MOST_PROBLEMS])
    if len(error.problems) > _MOST_PROBLEMS:
        lines.append("... `aigate check` lists the rest")
    if len(error.problems) > 1:
        lines.insert(0, f"{counted(len(error.problems), 'problem')}; nothing was called")
    return pytest.UsageError(printable(privacy.mask_secrets(USAGE_ERROR_PREFIX + "\n".join(lines))))


class Estimator:
    """In place of the controller, for --aigate-estimate: prints what the cases would take."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._lines: list[str] = []
        changes, _ = plan.changes()
        self._nothing_changed = bool(changes and changes.nothing_watched)
        self._releases = plan.resolve_configured(may_be_the_same=self._nothing_changed)
        for side in plan.overridden:  # a fixture may start a server, so it is not run
            self._releases[side] = NamedRelease(side, FunctionRelease(print, plan.project.root))
        for named in self._releases.values():
            if isinstance(named.release, StoredRelease):
                named.release.open(plan.cases)
                asyncio.run(named.release.close())

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        project = self._plan.project
        cases = [
            item.case for item in session.items if isinstance(item, CaseItem) and item.case.active
        ]
        releases = {side: self._releases[side] for side in SIDES if side in self._releases}
        costs = earlier_costs(project.root, {side: each.name for side, each in releases.items()})
        for side, named in releases.items():
            if (fixed := named.release.settings.cost_per_call) is not None:
                costs[side] = fixed
        # The name of a baseline that a fixture gives is not known, so nothing is remembered of it.
        remembered = Remembered() if "baseline" in self._plan.overridden else recall(project.root)
        screening = screening_with_memory(project, releases, remembered)
        calls = estimate(cases, releases, project.settings, screening)
        self._lines = [counted(len(cases), "case"), *estimate_lines(calls, costs)]
        if self._nothing_changed:
            self._lines.append("No watched file has changed, so a complete run would make no call.")
        session.testsfailed += self._plan.options.has("require_verdict")
        return True

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        terminalreporter.write_sep("=", "aigate: estimate", bold=True)
        for line in self._lines:
            terminalreporter.write_line(line)
