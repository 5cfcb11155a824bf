"""Keeps a case's failure from VS Code, PyCharm and TeamCity until the verdict is known.

Their reporters tell of each result at once, and cannot take a failure back.
"""

from collections.abc import Callable, Container, Iterator
from copy import copy
from functools import partial
from typing import Any

import pytest

from pytest_aigate.plugin.plan import Plan

_MODULES = ("vscode_pytest", "teamcity.pytest_plugin")
_ON_FAILURE = "pytest_exception_interact"
_HOOKS = ("pytest_runtest_logreport", "pytest_report_teststatus", _ON_FAILURE)


class HeldFailures:
    """An xdist worker's are never released, since its controller tells of the same results."""

    def __init__(self, config: pytest.Config, plan: Plan) -> None:
        self._plan, self._is_holding = plan, True
        self._held: list[tuple[Callable[..., Any], dict[str, Any]]] = []
        config.pluginmanager.register(self, "aigate-held-failures")

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        for name in _HOOKS:
            for hook in getattr(session.config.hook, name).get_hookimpls():
                if getattr(hook.function, "__module__", None) in _MODULES:
                    hook.function = partial(self._hear, hook.function, hook.argnames)

    def _hear(self, tell: Callable[..., Any], names: tuple[str, ...], *values: Any) -> Any:
        arguments = dict(zip(names, values, strict=True))
        report = arguments["report"]
        has_failed = report.failed and report.when == "call"
        if not (self._is_holding and has_failed and self._plan.case_of(report.nodeid)):
            return tell(**arguments)
        self._held.append((tell, arguments))
        return _empty_wrapper()

    def release(self, tolerated: Container[str]) -> None:
        """Tells of each failure now, and of one with these node ids as a skip."""
        self._is_holding = False
        for tell, arguments in self._held:
            report = arguments["report"] = copy(arguments["report"])
            if report.nodeid in tolerated:
                if tell.__name__ == _ON_FAILURE:
                    continue
                reason = f"Tolerated by the gate: {report.longreprtext}"
                report.outcome, report.longrepr = "skipped", (report.location[0], 0, reason)
            list(tell(**arguments) or ())  # a wrapper runs only when it is iterated


def _empty_wrapper() -> Iterator[None]:
    """For a hook that is a wrapper. What the other two return is not used."""
    yield
