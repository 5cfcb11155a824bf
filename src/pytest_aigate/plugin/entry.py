"""pytest loads this on every run, so it holds only the options and the test for being wanted."""

import argparse
import atexit
import gc
import os.path
from pathlib import Path

import pytest

from pytest_aigate.config.locate import (
    CASE_SUFFIXES,
    CONFIG_NAME,
    expects_cases,
    golden_folder,
    holds,
    nearest_config,
    stray_settings,
)
from pytest_aigate.plugin import internals
from pytest_aigate.run import current_pytest_run, hookspecs
from pytest_aigate.util import environment

_RARELY = (200_000, 50, 100)


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hookspecs)
    # No hook comes earlier, and a conftest.py may import the application.
    if isinstance(config := pluginmanager.get_plugin("pytestconfig"), pytest.Config):
        config.add_cleanup(environment.remember())


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("aigate", "gating a release of an AI application").addoption
    add(
        "--aigate-candidate",
        metavar="RELEASE",
        help="The release that you want to ship: a name under [releases] in gate.toml, or a short "
        "form such as python:app:answer, openai:MODEL or a URL.",
    )
    add(
        "--aigate-baseline",
        metavar="RELEASE",
        help="The release to compare it with, usually the one in production. It is written in the "
        "same way, or as git:main.",
    )
    add(
        "--aigate-base",
        metavar="REF",
        help="The git revision whose cases and rules also judge this change, or none. Default: "
        "that of a git: baseline.",
    )
    add(
        "--aigate-config", metavar="PATH", help="The settings file. Default: the nearest gate.toml."
    )
    add(
        "--aigate-profile", metavar="NAME", help="Use the settings of [profiles.NAME] in gate.toml."
    )
    add(
        "--aigate-dataset",
        metavar="ID[@VERSION]",
        action="append",
        help="Use only this dataset's cases. Give it again to add another.",
    )
    add(
        "--aigate-allow-same",
        action="store_true",
        help="Let both releases be the same, to see how much results vary by chance.",
    )
    add(
        "--aigate-repetitions",
        metavar="N",
        help="How many times each release answers each case, before any follow-up.",
    )
    add(
        "--aigate-concurrency",
        metavar="N",
        help="The most calls to make at once, over all xdist workers.",
    )
    add(
        "--aigate-report-dir",
        metavar="DIR",
        help="Where to write the reports. Default: aigate-report, beside gate.toml.",
    )
    add(
        "--aigate-require-verdict",
        action="store_true",
        help="Exit 1 if the run gives no verdict, as when -k leaves out cases. In CI, this is "
        "the default for a run that has a candidate and collects a case.",
    )
    add(
        "--aigate-allow-no-verdict",
        action="store_true",
        help="In CI, let a run of only some cases pass without a verdict.",
    )
    add(
        "--aigate-estimate",
        action="store_true",
        help="Show how many calls the run needs and their cost, without making them.",
    )
    add(
        "--aigate-shard",
        metavar="I/N",
        help="Run only part I of N, as in 1/3. `aigate merge` gives the parts one verdict.",
    )
    add(
        "--aigate-resume",
        action="store_true",
        help="Continue the last run that stopped early, without paying again for its finished "
        "cases.",
    )
    add(
        "--aigate-run-id",
        metavar="ID",
        help="Give the run this id. With --aigate-resume, continue the run that has it.",
    )
    # `aigate compare` gives its runs the time at which it started.
    add("--aigate-comparison", type=float, help=argparse.SUPPRESS)


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> None:
    """Earlier than pytest_configure, since the rootdir is fixed once the session is made."""
    # pytest would compile all our modules again, which takes most of a second on a new machine.
    internals.stop_rewriting_asserts(config, "pytest_aigate.")
    given = {
        name.removeprefix("aigate_"): value
        for name, value in vars(config.option).items()
        if name.startswith("aigate_") and value is not None and value is not False
    }
    given.pop("allow_no_verdict", None)  # the one option that does not ask for the gate
    here = config.invocation_params.dir
    named = dict.fromkeys(argument.partition("::")[0] for argument in config.args)
    targets = [Path(os.path.abspath(here / each)) for each in named]
    if given.get("config"):
        path = Path(os.path.abspath(here / given["config"]))
    else:
        path = nearest_config([*targets, here]) or here / CONFIG_NAME
    config.add_cleanup(current_pytest_run.enter(config.pluginmanager, path, given.get("profile")))
    has_settings = bool(given) or os.path.isfile(path)
    golden = golden_folder(path, given.get("profile")) if has_settings else None
    if given or (has_settings and _is_wanted(path, golden, targets)) or stray_settings(path):
        config.pluginmanager.register(_FewerCollections(config), "aigate-fewer-collections")
        from pytest_aigate.plugin.session import GateSession

        session = GateSession(config, path, golden, given, targets)
        config.pluginmanager.register(session, "aigate-session")
    if golden and not given and _testpaths_leave_out(config, golden) and expects_cases(path):
        config.pluginmanager.register(_LeftOut(os.path.relpath(golden, here)), "aigate-left-out")


def _testpaths_leave_out(config: pytest.Config, golden: Path) -> bool:
    if config.args_source is not pytest.Config.ArgsSource.TESTPATHS or not os.path.exists(golden):
        return False
    paths = [config.rootpath / argument for argument in config.args]
    return not any(holds(path, golden) or holds(golden, path) for path in paths)


class _LeftOut:
    """Says that a bare `pytest`, which may look like a run of everything, ran no golden case."""

    def __init__(self, golden: str) -> None:
        self._golden = golden

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        terminalreporter.write_line(
            f"aigate: the gate did not run, since `testpaths` leaves out {self._golden}; "
            f"`pytest {self._golden}` runs it"
        )


class _FewerCollections:
    """Runs the garbage collector less often. Nearly all that a gate run makes lives to its end, and
    searching that again and again took a quarter of the time.
    """

    def __init__(self, config: pytest.Config) -> None:
        self._usual, self._has_only_cases = gc.get_threshold(), False
        config.add_cleanup(lambda: gc.set_threshold(*self._usual))
        config.add_cleanup(gc.unfreeze)
        if self._usual[0]:  # 0 turns the collector off
            gc.set_threshold(*_RARELY)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        from pytest_aigate.plugin.collection import CaseItem

        # pytest finds some faults of plain tests, such as a file left open, in their garbage.
        self._has_only_cases = all(isinstance(item, CaseItem) for item in session.items)
        if not self._has_only_cases:
            gc.set_threshold(*self._usual)

    @pytest.hookimpl(tryfirst=True)
    def pytest_unconfigure(self) -> None:
        """pytest would search it all several times more as it ends, and so would Python."""
        if self._has_only_cases:
            gc.freeze()
            atexit.register(gc.freeze)


def _is_wanted(config: Path, golden: Path | None, targets: list[Path]) -> bool:
    """Whether a run with no option of ours could collect a case, or needs an error."""
    if golden is None:
        return True
    if not os.path.exists(golden):
        return expects_cases(config)
    return any(
        each.suffix.lower() in CASE_SUFFIXES or holds(golden, each) or holds(each, golden)
        for each in targets
    )
