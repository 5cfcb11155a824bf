"""Opens the candidate a second time, to be called as the base called it."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from pytest_aigate.releases.base import Release
from pytest_aigate.releases.git.earlier_call import EarlierCall
from pytest_aigate.releases.git.earlier_settings import (
    can_run_at_a_revision,
    describes_what_can_run,
)
from pytest_aigate.releases.python import PythonRelease
from pytest_aigate.releases.resolve import NamedRelease
from pytest_aigate.run.base import LoadedBase
from pytest_aigate.run.loading import Project
from pytest_aigate.runner.case_runner import CaseRunner
from pytest_aigate.runner.context import RunContext
from pytest_aigate.util.errors import ConfigError

CALLED_AS_BEFORE = (
    "This change edits how the gate calls the application, so that was also called as before. "
    "Those calls count as the candidate's."
)
_NAME = "called as before"
_CASES_TO_TRY = 3


def with_the_earlier_call(
    runner: CaseRunner, base: LoadedBase, project: Project, calls: RunContext
) -> CaseRunner:
    """The same runner, if that call gets no answer. Raises RunStopped."""
    call, candidate = base.call, runner.answerers["candidate"]
    # What fixtures patch in pytest's process, such as a tool that pays, would not be patched there.
    is_patched = isinstance(candidate.release, PythonRelease) and not candidate.release.is_hosted
    can_run = call and describes_what_can_run(call.table)
    if not (call and can_run and can_run_at_a_revision(candidate.release)) or is_patched:
        return runner
    with suppress(ConfigError, OSError):
        then = project.resolver.resolve(call.table, _NAME).release
        return also_calling(EarlierCall(then, base.revision, call.adapters), runner, calls)
    return runner


def also_calling(release: Release[Any], runner: CaseRunner, calls: RunContext) -> CaseRunner:
    """It is tried first, since a release that answers nothing would stop the run."""
    today = runner.answerers["candidate"]
    cases = [*runner.old_cases, *(case for case in today.cases if case.id not in runner.new_cases)]
    earlier = calls.open_more({"candidate": NamedRelease(_NAME, release)}, cases)["candidate"]
    earlier.breaker.baseline = today.breaker.baseline  # errors that both have are no fault of its
    for case in cases[:: len(cases) // _CASES_TO_TRY or 1]:
        if calls.start(earlier.breaker.warm_up(case)).result():
            return replace(runner, earlier_call=earlier)
    return runner
