"""The fixtures. A conftest.py may override the two that name the releases."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import pytest

from pytest_aigate.releases.base import SIDES, Side

if TYPE_CHECKING:
    from pytest_aigate.plugin.executor import Executor, Outcome


def overridden(config: pytest.Config) -> list[Side]:
    others = config.pluginmanager.get_plugins() - {sys.modules[__name__]}
    names = {
        getattr(value, "name", name) if type(value) is type(aigate_candidate) else name
        for plugin in others
        for name, value in getattr(plugin, "__dict__", {}).items()
    }
    return [side for side in SIDES if f"aigate_{side}" in names]


def _executor(config: pytest.Config) -> Executor:
    executor: Executor = config.pluginmanager.get_plugin("aigate-executor")  # type: ignore[assignment]
    return executor


@pytest.fixture(scope="session")
def aigate_baseline(pytestconfig: pytest.Config) -> object:
    """The release in production: a name, a short form, a table, a function, or None."""
    return _executor(pytestconfig).plan.project.settings.run.baseline


@pytest.fixture(scope="session")
def aigate_candidate(pytestconfig: pytest.Config) -> object:
    """The release that wants to ship: a name, a short form, a table or a function."""
    return _executor(pytestconfig).plan.project.settings.run.candidate


@pytest.fixture
def aigate_result(
    request: pytest.FixtureRequest, aigate_baseline: object, aigate_candidate: object
) -> Outcome:
    """Runs this golden case on both releases."""
    given: dict[Side, object] = {"baseline": aigate_baseline, "candidate": aigate_candidate}
    return _executor(request.config).outcome_of(request.node, given)
