"""Decides in which process each Python release runs, and treats the two alike.

Two releases in one interpreter share the state of their modules, so they may need a process each.
If one has its own, the other gets one too. Otherwise only one would see what fixtures patch, and on
a busy machine the two would get unequal shares of the CPU.

Hooks, fixtures and variables that were set in pytest's process do not reach such a process. Only
the user knows whether the releases need them, so the run is refused until `isolate` says.
"""

import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from pytest_aigate.guest.functions import Function
from pytest_aigate.records.metrics import CALL_METRICS
from pytest_aigate.records.policy import Policy
from pytest_aigate.records.sides import SIDES, Side
from pytest_aigate.records.stops import RunStopped, StopReason
from pytest_aigate.releases.base import Release
from pytest_aigate.releases.command import RunsACommand
from pytest_aigate.releases.git.release import GitRelease
from pytest_aigate.releases.python import PythonRelease
from pytest_aigate.releases.resolve import NamedRelease
from pytest_aigate.run.loading import Project
from pytest_aigate.util import environment
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.text import listed


def host_alike(
    named: Mapping[Side, NamedRelease], project: Project, fixtures: Sequence[str] = ()
) -> list[str]:
    """Call it before the releases are opened. Returns notes for the report. Raises ConfigError.

    `fixtures` are the names of the project's own fixtures that the cases use.
    """
    releases = {side: named[side].release for side in SIDES if side in named}
    candidate, isolate = releases.get("candidate"), project.settings.run.isolate
    if isinstance(releases.get("baseline"), GitRelease) and isinstance(candidate, RunsACommand):
        # What hooks and fixtures patch never reaches a command, but variables would reach only one.
        if not isolate:
            _refuse_if_any(_variables_withheld(releases), releases, can_stay=False)
        candidate.environment = environment.at_start() | candidate.settings.env
        return []

    hosted = _choose_hosted(releases, isolate)
    if not hosted:
        return []
    staying = {
        side: release
        for side, release in releases.items()
        if isinstance(release, PythonRelease) and side not in hosted
    }
    if not isolate:
        # The fixture that gives a closure does reach it, and has no business with the other side.
        giving = [f"aigate_{side}" for side in staying if not staying[side].is_importable]
        out_of_reach = [
            *(f"the hook {name}" for name in _call_hooks(project)),
            *(f"the fixture {name}" for name in fixtures if name not in giving),
            *_variables_withheld(hosted),
        ]
        _refuse_if_any(out_of_reach, hosted, can_stay=not any(map(_needs_a_host, hosted.values())))
    for release in hosted.values():
        if isinstance(release, PythonRelease):
            release.is_hosted = True

    notes = []
    for side, release in staying.items():
        if compares_latency(project.policy):
            raise ConfigError(
                f"only the {side} runs in pytest's process, so latency cannot be compared; name it "
                "as python:MODULE:FUNCTION, without isolate = false, or remove the rule on latency"
            )
        release.is_hosted_differently = True
        notes += _notes_on_shared_imports(side, release, hosted)
    return notes


def _needs_a_host(release: Release[Any]) -> bool:
    if isinstance(release, PythonRelease):
        return release.asks_for_a_process
    return isinstance(release, GitRelease)


def _choose_hosted(
    releases: Mapping[Side, Release[Any]], isolate: bool | None
) -> dict[Side, Release[Any]]:
    """The releases that get a process of their own."""
    needing = {side: release for side, release in releases.items() if _needs_a_host(release)}
    functions = {
        side: release for side, release in releases.items() if isinstance(release, PythonRelease)
    }
    movable = {side: release for side, release in functions.items() if release.is_importable}
    if isolate is False:
        return needing
    if needing:
        return {**needing, **movable}
    if len(functions) < len(SIDES):
        return {}
    if isolate and not movable:
        raise ConfigError(
            "isolate: the functions that the fixtures give cannot be imported by another process; "
            "give their names, as python:MODULE:FUNCTION, or set isolate = false"
        )
    are_two_modules = functions["baseline"].module != functions["candidate"].module
    return {**movable} if isolate or (are_two_modules and "baseline" in movable) else {}


def _call_hooks(project: Project) -> list[str]:
    hooks = {
        "pytest_aigate_before_call": project.extensions.before_call,
        "pytest_aigate_after_call": project.extensions.after_call,
    }
    return [name for name, implementations in hooks.items() if implementations]


def _variables_withheld(hosted: Mapping[Side, Release[Any]]) -> list[str]:
    """What changed since the start, unless every one of these releases has it under `env`."""
    return [
        f"the variable {name}" if name in os.environ else f"the removal of the variable {name}"
        for name in environment.changed_since_start()
        if not all(name in release.settings.env for release in hosted.values())
    ]


def _refuse_if_any(
    out_of_reach: list[str], hosted: Mapping[Side, Release[Any]], *, can_stay: bool
) -> None:
    if not out_of_reach:
        return
    if len(hosted) > 1:
        who = "each release runs in a process of its own"
    else:
        who = f"the {next(iter(hosted))} runs in a process of its own"
    if can_stay:
        otherwise = "set isolate = false, to run both in pytest's process"
    else:
        otherwise = "do that work in the release's own code, and give it variables under `env`"
    raise ConfigError(
        f"{who}, where {listed(out_of_reach, 5)} cannot reach it. If no release needs that, set "
        f"isolate = true under [run]; otherwise {otherwise}"
    )


def _notes_on_shared_imports(
    side: Side, staying: PythonRelease, hosted: Mapping[Side, Release[Any]]
) -> list[str]:
    return [
        f"The {other}'s module, {release.module}, was also imported in pytest's process, where it "
        f"may have changed what the {side} uses."
        for other, release in hosted.items()
        if isinstance(release, PythonRelease)
        if release.module != staying.module and release.module in sys.modules
    ]


def compares_latency(policy: Policy) -> bool:
    latencies = {metric.name for metric in CALL_METRICS if metric.source == "latency"}
    return any(
        rule.kind == "regression" and rule.metric in latencies and rule.severity != "warning"
        for rule in policy.rules
    )


def blocked_loop_stop(releases: Mapping[Side, Release[Any]]) -> RunStopped | None:
    """The reason to stop the run, if an async release blocks the event loop that both share.

    Their latencies cannot then be compared, since both look equally slow.
    """
    watches = {
        side: release.function.watch
        for side, release in releases.items()
        if isinstance(release, PythonRelease) and isinstance(release.function, Function)
    }
    share_a_loop = sum(watch.calls > 0 for watch in watches.values()) == len(SIDES)
    blocking = [side for side, watch in watches.items() if watch.blocks]
    if not (share_a_loop and blocking):
        return None
    message = (
        f"latency cannot be compared: the {blocking[0]} is an async function that blocks its event "
        "loop, which holds up the other release too; await its slow calls, make it a plain "
        "function, or set concurrency = 1 under [run]"
    )
    return RunStopped(StopReason.EVENT_LOOP_BLOCKED, message)
