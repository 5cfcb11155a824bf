"""Opens the candidate a second time, to be called as the base called it."""

from dataclasses import replace
from typing import Any

from pytest_aigate.calls.silence import symptom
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
from pytest_aigate.runner.circuit_breaker import Failure
from pytest_aigate.runner.context import RunContext
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.text import clip, encodable

_NAME = "called as before"
_CASES_TO_TRY = 3


def with_the_earlier_call(
    runner: CaseRunner, base: LoadedBase, project: Project, calls: RunContext
) -> tuple[CaseRunner, str]:
    """With a note for the report. The same runner if that call gets no answer."""
    call, candidate = base.call, runner.answerers["candidate"].release
    # What fixtures patch in pytest's process, such as a tool that pays, would not be patched there.
    is_patched = isinstance(candidate, PythonRelease) and not candidate.is_hosted
    can_run = can_run_at_a_revision(candidate) and not is_patched
    try:
        if not (call and can_run and describes_what_can_run(call.table)):
            raise ConfigError("the gate does not start it in a process of its own")
        then = project.resolver.resolve(call.table, _NAME).release
        earlier = EarlierCall(then, base.revision, base.differing, call.adapters)
        runner = also_calling(earlier, runner, calls)
    except (ConfigError, OSError) as error:
        why = encodable(clip(" ".join(str(error).split()), 300))
        return runner, f"The application could not be called as before: {why}."
    return (
        runner,
        "The application was also called as before. Those calls count as the candidate's.",
    )


def also_calling(release: Release[Any], runner: CaseRunner, calls: RunContext) -> CaseRunner:
    """Raises ConfigError if it answers nothing, which would otherwise stop the run."""
    today = runner.answerers["candidate"]
    cases = [*runner.old_cases, *(case for case in today.cases if case.id not in runner.new_cases)]
    earlier = calls.open_more({"candidate": NamedRelease(_NAME, release)}, cases)["candidate"]
    earlier.breaker.baseline = today.breaker.baseline  # errors that both have are no fault of its
    problem = "the base has no case"
    for case in cases[:: len(cases) // _CASES_TO_TRY or 1]:
        outcome = calls.start(earlier.breaker.probe_with(case)).result()
        if not isinstance(outcome, Failure):
            return replace(runner, earlier_call=earlier)
        problem = f"it gave no answer ({symptom(outcome.error)})"
    raise ConfigError(problem)
