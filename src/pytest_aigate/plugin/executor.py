"""Submits each golden case to the run when pytest gets to it, with those that may start early.

That happens in the fixture `aigate_result`. A conftest.py may override the two fixtures that name
the releases.
"""

from collections.abc import Generator, Iterable, Mapping
from dataclasses import replace
from types import ModuleType

import pytest

from pytest_aigate.config.settings import RunSettings
from pytest_aigate.plugin import internals
from pytest_aigate.plugin.collection import CaseItem, CaseOutcome
from pytest_aigate.plugin.lookahead import LookAhead, depth_for, project_fixtures, stops_early
from pytest_aigate.plugin.plan import Plan
from pytest_aigate.plugin.workers import CASES_HASH_KEY
from pytest_aigate.records.results import CaseResult
from pytest_aigate.records.sides import SIDES, Side
from pytest_aigate.records.stops import RunStopped, StopReason
from pytest_aigate.reports.explanation import as_property, explain
from pytest_aigate.run.engine import Run
from pytest_aigate.runner.kept_answers import waits_for_batches
from pytest_aigate.store.journal import parse_entry
from pytest_aigate.util.errors import ConfigError

NO_CANDIDATE = "no candidate release: pass --aigate-candidate, or set it under [run] in gate.toml"
NO_CANDIDATE_ATTRIBUTE = "aigate_no_candidate"
"""On the report of a case that was skipped because no candidate was given."""

_PASSED = CaseOutcome()
_WITHOUT_CANDIDATE = CaseOutcome(skip=NO_CANDIDATE)


class Executor:
    def __init__(self, plan: Plan, run: Run, *, runs_cases: bool) -> None:
        self._plan, self._project, self._run = plan, plan.project, run
        self._runs_cases = runs_cases
        self._look_ahead: LookAhead | None = None
        self._given: Mapping[Side, object] | None = None
        self._lanes_seen: set[int] = set()
        self._obstacles: set[str] = set()
        self._current: pytest.Item | None = None
        self._covers_every_case: bool | None = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._current = item
        is_spared = self._run.briefing.nothing_changed and isinstance(item, CaseItem)
        # Whoever picks some cases wants them run.
        if is_spared and self._has_chosen_every_case(item.session):
            internals.skip_at_the_item("nothing that the gate watches has changed")

    def _has_chosen_every_case(self, session: pytest.Session) -> bool:
        if self._covers_every_case is None:
            chosen = {item.case.id for item in _case_items(session) if item.case.active}
            self._covers_every_case = len(chosen) >= len(self._plan.cases)
        return self._covers_every_case

    def outcome(self, given: Mapping[Side, object]) -> CaseOutcome:
        """Run the case that pytest is setting up on these releases, and say how it ended."""
        item = self._current
        if not isinstance(item, CaseItem):
            pytest.fail("aigate_result is only for golden cases", pytrace=False)
        if item.outcome:  # a plugin is trying again, which must not turn a failure into a pass
            return item.outcome
        if given["candidate"] is None:
            item.outcome = _WITHOUT_CANDIDATE
            return item.outcome
        if not self._runs_cases or self._run.briefing.stopped:
            return CaseOutcome(skip=f"the run stopped: {self._run.briefing.stopped}")
        outcome = self._run_case(item, given)
        item.outcome = replace(outcome, result=None) if outcome.failure or outcome.skip else _PASSED
        return outcome

    def _run_case(self, item: CaseItem, given: Mapping[Side, object]) -> CaseOutcome:
        run, case = self._run, item.case
        look_ahead = self._ready(item, given)
        if not run.stopped:
            for started in (item, *look_ahead.upcoming(item)):
                run.submit(started.case)
        finished = run.wait_for(case.id)
        if case.id in run.briefing.finished:
            item.user_properties.append(("aigate", run.briefing.properties[case.id]))
            return CaseOutcome(failure=run.briefing.finished[case.id])
        skip = f"the run stopped: {run.stopped.reason}" if run.stopped else None
        if finished is None:
            return CaseOutcome(skip=skip)
        result, info = finished.result, self._project.infos[case.id]
        item.user_properties.append(("aigate", as_property(result, info)))
        checks = (check for trial in result.trials("candidate") for check in trial.checks)
        if result.missing and result.missing.kind == "stopped" and not any(c.hard for c in checks):
            return CaseOutcome(skip=skip)
        if result.diagnosis is None:
            return CaseOutcome(result=result)
        masked = parse_entry(finished.line)
        assert isinstance(masked, CaseResult)
        failure = explain(masked, info, case.description, self._project.privacy)
        return CaseOutcome(failure=failure, result=masked)

    def _ready(self, item: CaseItem, given: Mapping[Side, object]) -> LookAhead:
        """Set up whatever this case is the first to need: its lane, or its releases."""
        run, items = self._run, item.session.items
        if self._look_ahead is None:
            slots = self._project.concurrency // run.lanes
            depth = len(items) if run.waits_for_batches else depth_for(item.config, slots)
            allowed = self._project.settings.run.concurrent_fixtures
            self._look_ahead = LookAhead(items, run.lanes, depth, allowed)
        look_ahead = self._look_ahead
        lane = look_ahead.lane_of(item)
        if lane not in self._lanes_seen:
            self._lanes_seen.add(lane)
            of_the_lane = self._left_to_run(look_ahead.rest_of_lane(item))
            run.take_lane(lane, part=of_the_lane / self._left_to_run(_case_items(item.session)))
            if run.waits_for_batches:
                self._require_cases_together(item.session, look_ahead)
        if given != self._given and not run.stopped:
            self._given = given
            # Added after the release fixtures were set up, so it runs before they are torn down.
            item.session.addfinalizer(run.cancel_running)
            try:
                self._use(item, given, look_ahead)
            except ConfigError as error:
                run.stop(RunStopped(StopReason.BAD_CONFIGURATION, "; ".join(error.problems)))
            except RunStopped as stop:
                run.stop(stop)
        if (obstacle := look_ahead.obstacle(item)) and obstacle not in self._obstacles:
            self._obstacles.add(obstacle)
            run.note(_ran_alone(obstacle))
        return look_ahead

    def _left_to_run(self, items: Iterable[CaseItem]) -> int:
        """At least one, since a lane with none may still have cases to check again."""
        finished = self._run.briefing.finished
        return max(sum(item.case.active and item.case.id not in finished for item in items), 1)

    def _require_cases_together(self, session: pytest.Session, look_ahead: LookAhead) -> None:
        """A case that runs alone would wait for a batch of its own before the next could start."""
        obstacles = [
            obstacle
            for item in _case_items(session)
            if (obstacle := look_ahead.obstacle(item))
            and waits_for_batches([item.case], self._project.settings)
        ]
        if len(obstacles) > 1:
            message = (
                f"[judge] batch = true needs all cases at once, but {obstacles[0]} runs for each "
                "of them; list it in concurrent_fixtures under [run], or remove batch"
            )
            self._run.stop(RunStopped(StopReason.BAD_CONFIGURATION, message))

    def _use(self, item: CaseItem, given: Mapping[Side, object], look_ahead: LookAhead) -> None:
        """Give the run the releases that the fixtures named. Raises ConfigError or RunStopped."""
        run, plan = self._run, self._plan
        expected = getattr(item.config, "workerinput", {}).get(CASES_HASH_KEY)
        if expected and expected != plan.cases_hash:
            message = "a worker read other cases than the controller; was a file edited meanwhile?"
            raise RunStopped(StopReason.DATASET_CHANGED, message)
        releases = plan.resolve(given)
        if run.compared:
            run.compared.require_comparable(given, releases)
        items = look_ahead.sharing_releases(item)
        fixtures = project_fixtures(items, self._project.settings.run.concurrent_fixtures)
        in_this_lane = set(look_ahead.rest_of_lane(item)) if run.waits_for_batches else set()
        run.use(
            releases,
            [sharing.case for sharing in items],
            own_cases=[sharing.case for sharing in items if sharing in in_this_lane],
            fixtures=fixtures,
            is_complete=self._has_chosen_every_case(item.session),
        )
        if not stops_early(item.config):
            look_ahead.deepen(run.calls.cases_in_flight)
        for side in plan.overridden:
            if plan.options.given.get(side, given[side]) != given[side]:
                run.note(f"The fixture aigate_{side} took the place of --aigate-{side}.")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.skipped and getattr(item, "outcome", None) is _WITHOUT_CANDIDATE:
            setattr(report, NO_CANDIDATE_ATTRIBUTE, True)
        return report

    def pytest_unconfigure(self) -> None:
        self._run.close()


def _case_items(session: pytest.Session) -> list[CaseItem]:
    return [item for item in session.items if isinstance(item, CaseItem)]


def _ran_alone(obstacle: str) -> str:
    return (
        f"Cases ran one at a time, because {obstacle} runs for each of them. If it does not "
        "affect the releases, list it in concurrent_fixtures under [run]."
    )


def fixtures_plugin(config: pytest.Config, run: RunSettings, executor: Executor) -> ModuleType:
    """A plugin with the fixtures. They take no `request`, which is slow to build for each item."""

    @pytest.fixture(scope="session")
    def aigate_baseline() -> object:
        """The release in production: a name, a short form, a table, a function, or None."""
        return run.baseline

    @pytest.fixture(scope="session")
    def aigate_candidate() -> object:
        """The release that wants to ship: a name, a short form, a table or a function."""
        return run.candidate

    @pytest.fixture
    def aigate_result(aigate_baseline: object, aigate_candidate: object) -> CaseOutcome:
        """Runs this golden case on both releases."""
        return executor.outcome({"baseline": aigate_baseline, "candidate": aigate_candidate})

    # Among plugins the last one wins, and that would be this one. A conftest.py wins anyway.
    named = config.pluginmanager.list_name_plugin()
    taken = _fixture_names(plugin for name, plugin in named if not name.endswith("conftest.py"))
    plugin = ModuleType("aigate_fixtures")
    for each in (aigate_baseline, aigate_candidate, aigate_result):
        if each.name not in taken:
            setattr(plugin, each.name, each)
    return plugin


def overridden_sides(config: pytest.Config) -> list[Side]:
    """Call it before ours are registered."""
    names = _fixture_names(config.pluginmanager.get_plugins())
    return [side for side in SIDES if f"aigate_{side}" in names]


def _fixture_names(plugins: Iterable[object]) -> set[str]:
    fixture = type(pytest.fixture(lambda: None))
    return {
        value.name
        for plugin in plugins
        for holder in (plugin, type(plugin))
        for value in getattr(holder, "__dict__", {}).values()
        if type(value) is fixture
    }
