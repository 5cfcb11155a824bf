"""pytest loads this on every run, so it holds only the options and the test for being wanted."""

from __future__ import annotations

import os.path
from pathlib import Path

import pytest

from pytest_aigate import hookspecs, host
from pytest_aigate.config.locate import CONFIG_NAME, golden_folder, nearest_config


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hookspecs)


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("aigate", "gating a release of an AI application").addoption
    add("--aigate-candidate", metavar="REL", help="The release that wants to ship.")
    add("--aigate-baseline", metavar="REL", help="The release in production.")
    add("--aigate-config", metavar="PATH", help="Default: the nearest gate.toml.")
    add("--aigate-profile", metavar="NAME", help="Lay [profiles.NAME] over the rest of gate.toml.")
    add(
        "--aigate-dataset",
        metavar="ID[@VERSION]",
        action="append",
        help="Gate this dataset only. Repeatable.",
    )
    add(
        "--aigate-allow-same",
        action="store_true",
        help="Permit two identical releases, to measure noise.",
    )
    add("--aigate-repetitions", metavar="N", help="Screening pairs for each case.")
    add("--aigate-concurrency", metavar="N", help="Calls in flight, over all workers.")
    add("--aigate-report-dir", metavar="DIR", help="Default: aigate-report, beside gate.toml.")
    add("--aigate-require-verdict", action="store_true", help="Exit 1 if there is no verdict.")
    add(
        "--aigate-estimate",
        action="store_true",
        help="Print expected calls and cost; call nothing.",
    )
    add("--aigate-shard", metavar="I/N", help="Run part I of N, for `aigate merge`.")
    add("--aigate-resume", action="store_true", help="Run only what the last run is missing.")
    add("--aigate-run-id", metavar="ID", help="Name the run, or the run to resume.")


def pytest_configure(config: pytest.Config) -> None:
    given = {
        name.removeprefix("aigate_"): value
        for name, value in vars(config.option).items()
        if name.startswith("aigate_") and value is not None and value is not False
    }
    here = config.invocation_params.dir
    targets = [Path(os.path.abspath(here / arg.partition("::")[0])) for arg in config.args]
    if given.get("config"):
        path = Path(os.path.abspath(here / given["config"]))
    else:
        path = nearest_config([*targets, here]) or here / CONFIG_NAME
    config.add_cleanup(host.enter(config.pluginmanager, path, given.get("profile")))
    if not given and not os.path.isfile(path):
        return

    golden = golden_folder(path, given.get("profile"))
    covered = golden is None or not golden.exists() or _overlaps(golden, targets)
    if given and not covered and config.args_source is not pytest.Config.ArgsSource.ARGS:
        config.args.append(str(golden))
    if given or covered:
        from pytest_aigate.plugin.session import GateSession

        config.pluginmanager.register(GateSession(config, path, golden, given), "aigate-session")


def _overlaps(folder: Path, targets: list[Path]) -> bool:
    real = folder.resolve()
    resolved = (target.resolve() for target in targets)
    return any(each.is_relative_to(real) or real.is_relative_to(each) for each in resolved) or any(
        each.is_relative_to(folder) or folder.is_relative_to(each) for each in targets
    )
