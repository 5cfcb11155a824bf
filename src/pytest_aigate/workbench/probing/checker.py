"""Runs a case's checks, or other ones, on replies that are already at hand."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pytest_aigate.calls.spending import CaseSpend
from pytest_aigate.cases.case import Case
from pytest_aigate.cases.expect import ExpectReader
from pytest_aigate.cases.typed import Invalid
from pytest_aigate.cases.writer import yaml_text
from pytest_aigate.checks.base import Expect
from pytest_aigate.records.reply import Reply
from pytest_aigate.records.spending import Spending
from pytest_aigate.releases.base import Answer
from pytest_aigate.run.loading import Project
from pytest_aigate.runner.context import RunContext
from pytest_aigate.runner.scoring import Scorer
from pytest_aigate.util.yaml_reader import read_yaml

_NO_CHECKS = Expect((), {})


class ChecksReader:
    def __init__(self, project: Project) -> None:
        self._expects = ExpectReader(project.extensions.evaluators)
        self._folders = {"root": project.root, "folder": project.root}

    def read(self, checks: Mapping[str, Any]) -> Expect | None:
        """These checks, read as the `expect` of a new case. None if they are invalid."""
        try:
            written = read_yaml(yaml_text(checks).encode()).documents[0]
            return self._expects.read(written, None, self._folders)
        except Invalid:
            return None


class Checker:
    def __init__(self, project: Project, run: RunContext, spending: Spending) -> None:
        """What the checks cost is added to `spending`."""
        self._resources, self._spending = run.resources, spending
        self._reader = ChecksReader(project)

    async def passes(self, case: Case, replies: Sequence[Reply]) -> bool | None:
        """None if a check reached no result. Await it on the loop of the calls."""
        spend = CaseSpend(case.id)
        try:
            trial = await Scorer(case, (), self._resources, spend).score(Answer(list(replies)), 0)
        finally:
            self._spending.add(spend.spending())
        outcomes = {check.outcome for check in trial.checks}
        if "failed" not in outcomes and outcomes & {"error", "undecided"}:
            return None
        return bool(trial.passes(case.counted_checks))

    def expecting(self, case: Case, checks: Mapping[str, Any], turn: int = -1) -> Case | None:
        """The case with only these checks, on that turn. None if a case could not hold them."""
        if (expect := self._reader.read(checks)) is None:
            return None
        if not case.turns:
            return replace(case, expect=expect)
        turns = [replace(written, expect=_NO_CHECKS) for written in case.turns]
        turns[turn] = replace(turns[turn], expect=expect)
        return replace(case, turns=tuple(turns), expect=_NO_CHECKS)


def with_rules_alone(case: Case) -> Case:
    """The case without the checks that ask a judge."""

    def rules(expect: Expect) -> Expect:
        return replace(expect, checks=tuple(each for each in expect.checks if not each.judged))

    turns = tuple(replace(turn, expect=rules(turn.expect)) for turn in case.turns)
    return replace(case, turns=turns, expect=rules(case.expect))
