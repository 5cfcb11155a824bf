"""What the hooks provide, gathered in one place."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar

import pluggy

from pytest_aigate.checks import builtin as checks
from pytest_aigate.checks.base import Evaluator
from pytest_aigate.config.settings import TRACES
from pytest_aigate.releases import builtin as kinds
from pytest_aigate.releases.base import Release
from pytest_aigate.runner.simulator.settings import SIMULATOR
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.models import Key

T = TypeVar("T")


class Extensions:
    def __init__(self, manager: pluggy.PluginManager) -> None:
        for builtin in (checks, kinds):
            if not manager.is_registered(builtin):
                manager.register(builtin)
        self._hook = manager.hook
        self.evaluators: dict[str, Evaluator[Any]] = _by_name(
            self._hook.pytest_aigate_evaluators(), "key"
        )
        self.release_kinds: dict[str, type[Release[Any]]] = _by_name(
            self._hook.pytest_aigate_release_kinds(), "kind"
        )
        self.tables: dict[str, Key[Any]] = {
            table.name: table for each in self.evaluators.values() for table in each.tables
        } | {TRACES.name: TRACES, SIMULATOR.name: SIMULATOR}
        self.reply_hooks = self._each("pytest_aigate_read_reply")
        self.before_call = self._each("pytest_aigate_before_call")
        self.after_call = self._each("pytest_aigate_after_call")
        self.redactors = self._each("pytest_aigate_redact")
        self.report_receivers = self._each("pytest_aigate_report")

    def _each(self, name: str) -> list[Callable[..., Any]]:
        """A hook's implementations in pluggy's order, to be chained or awaited one by one."""
        implementations = getattr(self._hook, name).get_hookimpls()
        return [partial(_call, each) for each in reversed(implementations)]


def _call(implementation: pluggy.HookImpl, **arguments: object) -> object:
    return implementation.function(*(arguments[name] for name in implementation.argnames))


def _by_name(provided: Iterable[Iterable[T]], attribute: str) -> dict[str, T]:
    found: dict[str, T] = {}
    for group in reversed(list(provided)):
        for each in group:
            name = getattr(each, attribute)
            if found.setdefault(name, each) is not each:
                raise ConfigError(
                    f"{found[name]!r} and {each!r} both have the {attribute} '{name}'; rename one"
                )
    return found
