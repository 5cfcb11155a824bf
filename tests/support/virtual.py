"""Whole runs of the real runner and gate on a virtual clock, with no process, thread or server.

    async def old(call): return "ok"
    async def new(call): await asyncio.sleep(3600); return "ok"

    run = gate([{"id": "a", "input": "hi", "expect": {"exact": "ok"}}], old, new)
    run.report.verdict, run.results["a"].pairs, run.calls["candidate"]

A release takes a `Call`, and returns or raises what a Python release may. `asyncio.sleep` and
timeouts take no real time, and `clock.now()` tells the virtual one. The same arguments give the
same run. Checks that need a thread or a judge cannot be used.
"""

import asyncio
import json
import random
import selectors
import tempfile
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path

import httpx
import pytest
from pydantic import TypeAdapter

from pytest_aigate.calls.http_errors import connection_error, provider_error, status_error
from pytest_aigate.gate.decide import decide
from pytest_aigate.gate.ledger import Ledger
from pytest_aigate.guest.model_calls import observing, watch_clients
from pytest_aigate.records.journal_entries import Stop
from pytest_aigate.records.report import Report
from pytest_aigate.records.results import CaseResult
from pytest_aigate.releases.base import Release
from pytest_aigate.releases.git.changed_lines import ChangedLines
from pytest_aigate.releases.git.repository import Revision
from pytest_aigate.run import hookspecs
from pytest_aigate.run.base import load_base
from pytest_aigate.run.earlier_call import also_calling
from pytest_aigate.run.hooks_without_pytest import _Manager
from pytest_aigate.run.loading import Project
from pytest_aigate.run.remembering import screening_with_memory
from pytest_aigate.run.reusing import plan_reuse
from pytest_aigate.runner.case_runner import CaseRunner
from pytest_aigate.runner.old_forms import run_with_old_forms
from pytest_aigate.store.journal import parse_entry, serialise
from pytest_aigate.store.kept_draws import draws_folder, settle
from pytest_aigate.store.memory import memory_path, recall, remember
from pytest_aigate.util.errors import ConfigError, InfrastructureError
from support.stored import commit


class _NeverWaits(selectors.SelectSelector):
    """Where a loop would wait for its next timer, this moves the clock there."""

    now = 0.0

    def select(self, timeout=None):
        if timeout is None:
            raise RuntimeError("deadlock: every task waits, and no timer is set")
        self.now += timeout
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._timeline = _NeverWaits()
        super().__init__(self._timeline)

    def time(self):
        return self._timeline.now


def run_virtually(coroutine):
    """Like `asyncio.run`, on a virtual clock that starts at 0."""
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.get_loop().run_until_complete(coroutine)


@dataclass
class VirtualRun:
    report: Report
    results: dict[str, CaseResult]
    calls: Counter
    """How many calls each side's function received."""
    memory: bytes | None
    """The memory file after the run, for the `memory` of a later one."""
    seconds: float
    """On the virtual clock."""

    @property
    def verdict(self):
        return self.report.verdict

    @property
    def violations(self):
        """As (rule, verdict)."""
        return [(violation.rule, violation.verdict) for violation in self.report.violations]

    @property
    def changes(self):
        """The `change` of each case that is not the same on both sides."""
        return {case.id: case.change for case in self.report.cases if case.change != "same"}

    @property
    def said(self):
        """The violations' messages and the notes, as one text."""
        messages = [violation.message for violation in self.report.violations]
        return " ".join([*messages, *self.report.notes])


AS_BEFORE = "as before"
"""The id of each call that is made in the way that the base made it."""
_adapter, _version = cache(TypeAdapter), cache(version)


async def _without_a_thread(work):
    return work()


@contextmanager
def _sharing_start_up():
    """A process does these once for its one run, so here one time serves all runs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pytest_aigate.util.models.TypeAdapter", _adapter)
        patch.setattr("pytest_aigate.run.loading.version", _version)
        patch.setattr("pytest_aigate.runner.diagnosis.in_thread", _without_a_thread)
        yield


@_sharing_start_up()
def gate(
    cases,
    baseline,
    candidate,
    *,
    settings="",
    release="",
    memory=None,
    store=None,
    base=None,
    files=(),
    seed=0,
):
    """Gate `candidate` against `baseline`, which may be None.

    `cases` are as in a golden file, `settings` is the text of gate.toml, and `release` continues
    the tables of both releases. `seed` decides the runner's own draws, such as who is called first.
    `store` has the files of `[reuse]` by name, and is brought up to date.
    `base` has the cases and settings of a commit on which the change builds, and `files` the
    name, earlier text and later text of each other file that the change edits.
    """
    functions = {"baseline": baseline, "candidate": candidate}
    functions = {side: function for side, function in functions.items() if function}
    tables = "".join(f'\n[releases.{side}]\nkind = "stand-in"\n{release}\n' for side in functions)
    calls, usual_draws = Counter(), random.getstate()
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        (root / "golden").mkdir()

        def write(cases, settings):
            (root / "gate.toml").write_text(settings + tables)
            (root / "golden/cases.yaml").write_text(json.dumps(cases))

        if base:
            write(*base)
            for name, before, _ in files:
                (root / name).write_text(before)
            commit(root)
            for name, _, after in files:
                (root / name).write_text(after)
            (root / "app.py").write_text("# the change to the application")
        write(cases, settings)
        remembered = memory_path(root)
        remembered.parent.mkdir()
        if memory:
            remembered.write_bytes(memory)
        draws_folder(root).mkdir()
        for name, text in (store or {}).items():
            (draws_folder(root) / name).write_text(text)
        project = Project(root / "gate.toml", _plugins(functions, calls))
        base = base and load_base(project, "main", Revision.find(root, "main"), root / "report")
        random.seed(seed)
        try:
            with asyncio.Runner(loop_factory=VirtualLoop) as runner:
                loop = runner.get_loop()
                ledger, results = _run(project, list(functions), loop, base)
        finally:
            random.setstate(usual_draws)
        report = decide(ledger)
        remember(root, ledger, report)
        if store is not None:
            settle(root, ledger.start.run_id, 7, has_passed=report.verdict == "PASS")
            store.update({path.name: path.read_text() for path in draws_folder(root).iterdir()})
        memory = remembered.read_bytes() if remembered.exists() else None
    return VirtualRun(report, results, calls, memory, loop.time())


def error_of(symptom, *, from_provider=False, headers=None):
    """What a real release raises for an HTTP status, or for one of the failures named below."""
    if isinstance(symptom, int):
        return (provider_error if from_provider else status_error)(symptom, headers or {}, "")
    return {
        "reset": connection_error(httpx.ReadError("reset")),
        "no connection": connection_error(httpx.ConnectError("refused")),
        "InfrastructureError": InfrastructureError("the database is restarting"),
        "exception": KeyError("order"),
    }[symptom]


def _plugins(functions, calls):
    watch_clients()

    class StandIn(Release):
        kind = "stand-in"
        observes_model_calls = True
        is_called_as_before = False

        async def call(self, call):
            call = replace(call, call_id=AS_BEFORE) if self.is_called_as_before else call
            calls[call.side] += 1
            call.observation.is_on = True
            with observing(call.observation):
                return await functions[call.side](call)

    class Plugin:
        def pytest_aigate_release_kinds(self):
            return [StandIn]

    manager = _Manager("pytest")
    manager.add_hookspecs(hookspecs)
    manager.register(Plugin())
    return manager


class _Started:
    """In place of the future of another thread: waiting for the result runs the loop."""

    def __init__(self, loop, work):
        self._loop, self._task = loop, loop.create_task(work)

    def result(self, timeout=None):
        return self._loop.run_until_complete(self._task)


def _run(project, sides, loop, base):
    project.prepare(project.cases)
    start = project.run_start(base=base and base.record)
    ledger, results = Ledger(start), {}

    def keep(entry):
        stored = parse_entry(serialise(entry, project.privacy))
        ledger.add(stored)
        if isinstance(stored, CaseResult):
            results[stored.id] = stored

    async def open_run():
        return project.open_run(keep=keep)

    context = loop.run_until_complete(open_run())
    context.start = lambda work: _Started(loop, work)
    releases = {side: project.resolver.resolve(side, side) for side in sides}
    if base and "baseline" in releases:
        lines = ChangedLines(base.revision, base.differing, {project.golden_path})
        releases["baseline"].release.changed_lines = lines
    answerers = context.open_releases(releases, project.cases)
    for side, named in releases.items():
        keep(named.info(side, project.privacy))
    screening = screening_with_memory(project, releases, recall(project.root))
    new_cases = base.record.new_cases if base else ()
    old_cases = [old for forms in base.old_forms.values() for old in forms] if base else ()
    runner = CaseRunner(
        answerers, context.resources, screening, new_cases=new_cases, old_cases=old_cases
    )
    if base and base.call:
        earlier = project.resolver.resolve("candidate", "candidate").release
        earlier.is_called_as_before = True
        with suppress(ConfigError):
            runner = also_calling(earlier, runner, context)
    reuse = plan_reuse(project, runner, start.run_id, print, base if base and base.call else None)

    async def run_case(case, priority):
        waived = project.policy.waived_checks(project.infos[case.id])
        old_forms = base.old_forms.get(case.id, ()) if base else ()
        if old_forms or (base and base.call):
            keep(await run_with_old_forms(runner, case, old_forms, waived, priority))
        else:
            keep(await (reuse or runner).run(case, waived, priority))

    async def run_all():
        await asyncio.gather(*map(run_case, project.cases, range(len(project.cases))))

    loop.run_until_complete(run_all())
    if stop := context.caller.stopped:
        keep(Stop(reason=stop.reason, message=str(stop), detail=stop.detail))
    context.cancel()
    return ledger, results
