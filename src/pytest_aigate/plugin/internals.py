"""Every private name of pytest, xdist and pytest-json-report that the plugin relies on.

When a new version of one of them breaks the plugin, the fix belongs here.
"""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import pytest


def stop_rewriting_asserts(config: pytest.Config, prefix: str) -> None:
    """Even to pass over a small module, the import hook takes longer than Python to find it."""
    hook: Any = config.pluginmanager.rewrite_hook

    def find_spec(name: str, path: object = None, target: object = None) -> object:
        return None if name.startswith(prefix) else type(hook).find_spec(hook, name, path, target)

    hook.find_spec = find_spec


def set_rootdir(config: pytest.Config, folder: Path) -> None:
    config._rootpath = config.pluginmanager._confcutdir = folder


def load_conftests(config: pytest.Config, folder: Path) -> None:
    config.pluginmanager._loadconftestmodules(
        folder,
        config.getoption("importmode"),
        config.rootpath,
        consider_namespace_packages=config.getini("consider_namespace_packages"),
    )


def fixture_info(item: pytest.Function) -> Any:
    """Its `name2fixturedefs` has each fixture's definitions, the overriding one last."""
    return item._fixtureinfo


def mark(name: str) -> pytest.Mark:
    """Unlike `pytest.mark.NAME`, it takes any name."""
    return pytest.Mark(name, (), {}, _ispytest=True)


def skip_at_the_item(reason: str) -> NoReturn:
    """The skip is reported at the case's own line, not at ours."""
    raise pytest.skip.Exception(reason, _use_item_location=True)


def terminal_stream(config: pytest.Config) -> Any:
    return config.get_terminal_writer()._file


def set_terminal_stream(config: pytest.Config, stream: Any) -> None:
    config.get_terminal_writer()._file = stream


def captured_descriptors(config: pytest.Config, name: str) -> tuple[int, int] | None:
    """The descriptor of pytest's capture file for `out` or `err`, and of the saved original."""
    captures = getattr(config.pluginmanager.get_plugin("capturemanager"), "_global_capturing", None)
    capture: Any = getattr(captures, name, None)
    saved = getattr(capture, "targetfd_save", None)
    return (capture.tmpfile.fileno(), saved) if saved else None


def add_to_summary(
    reporter: pytest.TerminalReporter, category: str, reports: Sequence[pytest.TestReport]
) -> None:
    """Count these in pytest's last line, and colour that line again."""
    reporter._add_stats(category, reports)
    reporter._set_main_color()


def wrap_failure_sections(
    reporter: pytest.TerminalReporter, wrapper: Callable[[Callable[[], None]], None]
) -> None:
    for section in ("summary_failures", "short_test_summary"):
        setattr(reporter, section, partial(wrapper, getattr(reporter, section)))


def json_report_copies(report: pytest.TestReport) -> dict[str, Any]:
    """What pytest-json-report keeps of this phase's output."""
    copies: dict[str, Any] = getattr(report, "_json_report_extra", {}).get(report.when, {})
    return copies


def limit_worker_to_first(node: Any, tests: int) -> None:
    """An xdist scheduler that sends this worker "all tests" then sends only that many."""
    node.send_runtest_all = partial(node.send_runtest_some, list(range(tests)))
