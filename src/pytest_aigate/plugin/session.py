"""Loads the project when a session starts, and registers the parts that this process needs.

A plain run has them all. Under xdist the controller keeps the verdict, and workers run the cases.
"""

from __future__ import annotations

import gc
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest

from pytest_aigate.errors import ConfigError
from pytest_aigate.golden.golden_set import case_files
from pytest_aigate.plugin import fixtures
from pytest_aigate.plugin.briefing import Briefing
from pytest_aigate.plugin.collection import Collector
from pytest_aigate.plugin.controller import Controller
from pytest_aigate.plugin.estimating import Estimator
from pytest_aigate.plugin.executor import Executor
from pytest_aigate.plugin.options import Options, report_dir
from pytest_aigate.plugin.plan import Plan
from pytest_aigate.privacy import Privacy
from pytest_aigate.project import Project
from pytest_aigate.reports import folder
from pytest_aigate.text import counted, printable

_MOST_PROBLEMS = 100


class GateSession:
    def __init__(
        self, config: pytest.Config, path: Path, golden: Path | None, given: Mapping[str, Any]
    ) -> None:
        self._path, self._golden, self._given = path, golden, given
        self._report_dir = report_dir(given, path, config.invocation_params.dir)
        self._privacy = Privacy()
        config.pluginmanager.register(fixtures, "aigate-fixtures")
        if "estimate" in given and hasattr(config.option, "dist"):
            config.option.dist = "no"

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        try:
            with _without_garbage_collection():
                self._start(session.config)
        except ConfigError as error:
            raise usage_error(error, self._privacy) from None

    def _start(self, config: pytest.Config) -> None:
        worker_input = getattr(config, "workerinput", None)
        runs_cases = "estimate" not in self._given and not any(
            config.getoption(name, False) for name in _ONLY_LOOKING
        )
        if runs_cases and worker_input is None:
            folder.clear(self._report_dir)
        options = Options.read(self._given, self._path)
        _load_conftests(config, self._path.parent, self._golden)
        project = Project(
            self._path, config.pluginmanager, options.given.get("profile"), options.run_overrides
        )
        self._privacy = project.privacy
        plan = Plan(project, options, fixtures.overridden(config))
        register = config.pluginmanager.register
        register(Collector(plan), "aigate-collector")
        if worker_input is not None:
            register(Executor(plan, Briefing.unpack(worker_input)), "aigate-executor")
        elif options.has("estimate"):
            register(Estimator(plan), "aigate-estimator")
        else:
            controller = Controller(config, plan, self._report_dir, runs_cases=runs_cases)
            register(controller, "aigate-controller")
            register(Executor(plan, controller.briefing), "aigate-executor")


_ONLY_LOOKING = (
    "collectonly",
    "setuponly",
    "setupplan",
    "showfixtures",
    "show_fixtures_per_test",
    "cacheshow",
)


def usage_error(error: ConfigError, privacy: Privacy) -> pytest.UsageError:
    lines = list(error.problems[:_MOST_PROBLEMS])
    if len(error.problems) > 1:
        lines.insert(0, f"{counted(len(error.problems), 'problem')}; nothing was called")
    return pytest.UsageError(printable(privacy.mask_secrets("aigate: " + "\n".join(lines))))


def _load_conftests(config: pytest.Config, root: Path, golden: Path | None) -> None:
    """Evaluators must be known before the cases are read, earlier than pytest would load them."""
    files = case_files(golden) if golden else []
    for each in (root, *sorted({file.parent for file in files})):
        config.pluginmanager._loadconftestmodules(
            each,
            config.getoption("importmode"),
            config.rootpath,
            consider_namespace_packages=config.getini("consider_namespace_packages"),
        )


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Loading makes many objects that all live on, so collecting among them is wasted time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
