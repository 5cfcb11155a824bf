"""Decides whether a run can use `[reuse]`, and for which cases."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from pytest_aigate.cases.case import Case
from pytest_aigate.releases.git.repository import is_tracked
from pytest_aigate.run.loading import Project
from pytest_aigate.runner.case_runner import CaseRunner
from pytest_aigate.runner.reuse import Reuse
from pytest_aigate.util.environment import is_ci
from pytest_aigate.util.files import STATE_FOLDER

if TYPE_CHECKING:
    from pytest_aigate.run.base import LoadedBase


def plan_reuse(
    project: Project,
    runner: CaseRunner,
    run_id: str,
    note: Callable[[str], object],
    base: LoadedBase | None = None,
) -> Reuse | None:
    if (settings := project.settings.tables.reuse) is None:
        return None
    releases = [answerer.release for answerer in runner.answerers.values()]
    tracked = is_tracked(project.root, STATE_FOLDER)
    obstacles = {
        "it needs Python releases, with neither `traces` nor `model_calls = false`": not all(
            release.observes_model_calls and not release.settings.traces for release in releases
        ),
        "the change edits how the gate calls the application": base and base.call,
        "the judge answers in batches": runner.keeps_answers,
        f"git tracks files in {STATE_FOLDER}, which a change could have written": tracked,
        f"with no git repository, the change may have brought {STATE_FOLDER}": (
            tracked is None and is_ci()
        ),
    }
    if why := next(filter(obstacles.get, obstacles), None):
        note(f"[reuse] had no effect: {why}.")
        return None
    timed = [r for r in project.policy.rules if project.metrics[r.metric].source == "latency"]

    def may_keep(case: Case) -> bool:
        return not (case.user or project.infos[case.id].hidden)

    def must_run_live(case: Case) -> bool:
        """A kept reply gives no latency. Edited rules may need that, or more draws."""
        is_timed = any(project.infos[case.id].is_in(rule.slice) for rule in timed)
        return is_timed or bool(base and base.changes.edited_rules)

    old_forms = base.old_forms if base else {}
    return Reuse(runner, settings, run_id, may_keep, must_run_live, old_forms)
