"""Finds a run's cases in memory, and plans their screening."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache

from pytest_aigate.records.memory import Remembered
from pytest_aigate.records.sides import Side
from pytest_aigate.releases.base import StoredRelease
from pytest_aigate.releases.resolve import NamedRelease
from pytest_aigate.run.loading import Project
from pytest_aigate.runner.screening import Screening
from pytest_aigate.store.decisions_file import read_decisions
from pytest_aigate.util.text import digest


def screening_with_memory(
    project: Project,
    releases: Mapping[Side, NamedRelease],
    remembered: Remembered,
) -> Screening:
    run, baseline = project.settings.run, releases.get("baseline")
    is_stored = any(isinstance(each.release, StoredRelease) for each in releases.values())
    if baseline is None or is_stored or not (run.memory and run.confirm):
        return project.screening()

    @cache
    def setting_of(checks: tuple[str, ...]) -> str:
        return digest([baseline.name, [project.evaluator_versions[key] for key in checks]])

    cases = [project.infos[case.id] for case in project.cases]
    keys = {case.id: digest(f"{setting_of(case.checks)} {case.hash} {case.id}") for case in cases}
    # A reviewer's decision can turn a pass into a failure, which nothing has followed up by then.
    decisions = read_decisions(project.settings.source.path) if remembered.steady else ()
    steady = remembered.steady - {keys.get(decision.case or "") for decision in decisions}
    return project.screening().with_memory(
        keys, replace(remembered, steady=steady), cases, project.policy, project.metrics
    )
