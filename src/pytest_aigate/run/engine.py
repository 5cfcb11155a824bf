"""One run: open it, submit cases, finish it. It knows nothing of pytest.

    with Run.open(project, RunSpec()) as run:
        run.use(releases)
        run.submit(case)            # for each case, or `run.run_all()`
        run.wait_for(case.id)
        finished = run.finish(report_dir)

Calls are made on another thread. Results are masked and journalled on the thread that waits for
them, so that no call is held up by that. Under xdist every process has a `Run`: the controller's
has the journal, and each worker's has a `Channel` to it.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Coroutine, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import cached_property
from itertools import count
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple, Self

from pytest_aigate.cases.case import Case
from pytest_aigate.gate.ledger import shard_of
from pytest_aigate.records.journal_entries import Entry, Note, ReleaseInfo, Spent, Stop
from pytest_aigate.records.results import CaseResult
from pytest_aigate.records.sides import Side
from pytest_aigate.records.stops import RunStopped, StopReason
from pytest_aigate.releases.base import Release, StoredRelease
from pytest_aigate.releases.resolve import NamedRelease
from pytest_aigate.run.compared_run import ComparedRun
from pytest_aigate.run.finishing import FinishedRun
from pytest_aigate.run.hosting import blocked_loop_stop, compares_latency, host_alike
from pytest_aigate.run.journal import RunJournal
from pytest_aigate.run.loading import Project
from pytest_aigate.run.remembering import screening_with_memory
from pytest_aigate.run.reusing import plan_reuse
from pytest_aigate.run.spec import Channel, RunSpec
from pytest_aigate.runner.case_runner import CaseRunner
from pytest_aigate.runner.context import RunContext
from pytest_aigate.runner.kept_answers import KeptAnswers, waits_for_batches
from pytest_aigate.runner.old_forms import run_with_old_forms
from pytest_aigate.runner.preflight import NeededFigures, require_affordable
from pytest_aigate.runner.recheck import recheck, run_and_recheck
from pytest_aigate.runner.reuse import Reuse
from pytest_aigate.runner.screening import Screening
from pytest_aigate.store.compatibility import from_every_slice, may_have_changed
from pytest_aigate.store.journal import as_line, serialise
from pytest_aigate.util.errors import ConfigError

Work = Callable[[Case, int], Coroutine[Any, Any, CaseResult | None]]
"""What is done for a case, given its priority. Lower numbers get a slot first."""

_LARGE_RESULT = 2**20
"""Such results can come faster than they are journalled, and would fill the memory."""
_ASKED_AGAIN = (
    "Some cases that had waited for the judge's batch were asked again, to see that the releases "
    "stayed the same."
)


class FinishedCase(NamedTuple):
    result: CaseResult
    line: str
    """The result as the journal got it, masked."""


class Run:
    def __init__(self, project: Project, spec: RunSpec) -> None:
        self._project, self._spec, self.lanes = project, spec, spec.lanes
        self.compared: ComparedRun | None = None
        if spec.comparison_started and spec.run_id:
            self.compared = ComparedRun(project, spec.run_id)
        self._destination = spec.channel or RunJournal(project, spec, self.compared)
        self.journal = self._destination if isinstance(self._destination, RunJournal) else None
        self.briefing = self._destination.briefing
        self._calls: RunContext | None = None
        self._runner: CaseRunner | None = None
        self._reuse: Reuse | None = None
        self._old_forms: Mapping[str, list[Case]] = {}
        self._waiting_to_recheck: Mapping[str, list[Side]] = {}
        self._raced: Mapping[Side, Release[Any]] = {}
        """The releases, if a rule compares their latency while their calls overlap."""
        self._priorities = count()
        self._running: dict[str, Future[CaseResult | None]] = {}
        self._done: SimpleQueue[str] = SimpleQueue()
        self._finished: dict[str, FinishedCase | None] = {}
        """The cases that are journalled, until somebody waits for them."""
        self._stop_is_journalled = self._calls_have_ended = False

    @classmethod
    def open(cls, project: Project, spec: RunSpec) -> Run:
        """It makes no call. Raises ConfigError, as when the run cannot be resumed."""
        return cls(project, spec)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def cases(self) -> list[Case]:
        """The approved cases that this run, or this shard of one, has to finish."""
        return shard_of(self._project.cases, self._spec.shard)

    @cached_property
    def waits_for_batches(self) -> bool:
        return waits_for_batches(self.cases, self._project.settings)

    @property
    def _part_of_all_shards(self) -> float:
        return len(self.cases) / len(self._project.cases) if self._spec.shard else 1.0

    @property
    def calls(self) -> RunContext:
        """What every paid call goes through. It opens on first use, when its lane is known."""
        return self._calls or self.take_lane(0, self._spec.share)

    def take_lane(self, lane: int, part: float) -> RunContext:
        """Take on one of the lanes into which the cases are dealt, and its `part` of the budget.

        The first lane decides how many calls this process makes at once. It takes another only
        from a worker that has crashed.
        """
        self._calls = self._calls or self._open_calls(lane)
        budget = self._calls.caller.budget
        budget.widen(part * self._part_of_all_shards)
        budget.carry(self.briefing.spent, part)
        return self._calls

    def _open_calls(self, lane: int) -> RunContext:
        spec, channel = self._spec, self._spec.channel or Channel()
        slots, left_over = divmod(spec.concurrency or self._project.concurrency, spec.lanes)
        slots += lane < left_over
        return self._project.open_run(
            slots,
            share=0.0,
            elapsed_s=time.time() - self.briefing.started,
            resume_option="" if self.compared else spec.resume_option,
            keep=self._send,
            run_id=self.briefing.run_id,
            is_a_replay=spec.is_a_replay,
            most_unconfirmed=slots if channel.confirms_spending else None,
            subscribe_to_spans=channel.subscribe_to_spans,
        )

    def use(
        self,
        releases: Mapping[Side, NamedRelease],
        cases: Sequence[Case] | None = None,
        *,
        own_cases: Sequence[Case] | None = None,
        fixtures: Sequence[str] = (),
        is_complete: bool = True,
    ) -> None:
        """Open the releases that the next cases run on, in place of any others.

        `cases` are those that will get these releases, and `own_cases` this process's part of them.
        `fixtures` names the project's own, which cannot reach a release in another process.
        Unless it `is_complete`, the run gets no verdict, and so needs no old forms and no figures.
        Raises ConfigError. If the budget is sure to be too small, the run stops.
        """
        project, briefing = self._project, self.briefing
        cases = self.cases if cases is None else cases
        are_stored = [isinstance(named.release, StoredRelease) for named in releases.values()]
        notes = host_alike(releases, project, fixtures)
        base, opened = self._spec.base, self.cases if any(are_stored) else cases
        judging = base if is_complete else None
        self._old_forms = judging.old_forms if judging else {}
        deleted = [
            old for case in opened for old in self._old_forms.get(case.id, ()) if old.id != case.id
        ]
        # A reply that lacks a cost that a rule needs stops the run, unless all calls are free.
        needs_figures = is_complete and not all(are_stored)
        try:
            answerers = self.calls.open_releases(releases, [*opened, *deleted])
            shared = self.compared.shared_baseline(releases) if self.compared else None
            self._runner = CaseRunner(
                answerers=answerers,
                resources=self.calls.resources,
                screening=self._screening(releases),
                needed_figures=NeededFigures(
                    project.policy if needs_figures else None, has_baseline="baseline" in releases
                ),
                keeps_answers=self.waits_for_batches,
                shared_trials=shared.trials if shared else None,
                new_cases=base.record.new_cases if base and base.record else (),
                old_cases=[old for forms in self._old_forms.values() for old in forms],
            )
            if self.calls.caller.concurrency > 1 and compares_latency(project.policy):
                self._raced = {side: named.release for side, named in releases.items()}
            infos = [self._describe(side, named) for side, named in releases.items()]
            for info in infos:
                self._send(info)
            self.note(*notes, *([shared.note] if shared else []))
            for named in releases.values():
                self.note(*named.release.notes())
            if judging and judging.call:
                from pytest_aigate.run.earlier_call import with_the_earlier_call

                self._runner, note = with_the_earlier_call(
                    self._runner, judging, project, self.calls
                )
                self.note(note)
            if briefing.run_id and not self.compared:
                self._reuse = plan_reuse(project, self._runner, briefing.run_id, self.note, judging)
            if self.waits_for_batches and briefing.fingerprints:
                self._plan_rechecks_of_waiting(cases if own_cases is None else own_cases, infos)
                return  # the estimate would count again the calls of the cases that have waited
            unfinished = (case for case in cases if case.id not in briefing.finished)
            require_affordable(
                cases=[case for case in unfinished if not (self._reuse and self._reuse.kept(case))],
                releases={"candidate": releases["candidate"]} if shared else releases,
                settings=project.settings,
                screening=self._runner.screening,
                spent=briefing.spent,
                share=self._part_of_all_shards,
            )
        except RunStopped as stop:
            self.stop(stop)

    def _screening(self, releases: Mapping[Side, NamedRelease]) -> Screening:
        if self.compared:  # its candidates share the baseline's screening, which must be alike
            return self._project.screening()
        screening = screening_with_memory(self._project, releases, self.briefing.remembered)
        if self._spec.base and self._spec.base.changes.edited_rules:  # theirs may need repeats
            return replace(screening, screened_once=())
        return screening

    def _describe(self, side: Side, named: NamedRelease) -> ReleaseInfo:
        info, earlier = named.info(side, self._project.privacy), self.briefing.fingerprints
        if earlier and info.fingerprint not in earlier.get(side, ()):
            raise ConfigError(f"the run cannot be resumed: its {side} changed; start again")
        return info

    def _plan_rechecks_of_waiting(
        self, cases: Sequence[Case], releases: Sequence[ReleaseInfo]
    ) -> None:
        """Choose a sample of the cases whose answers waited for a batch, to ask them again.

        A resumed run may call no release at all, and so would not notice that one was redeployed.
        """
        sides = [release.side for release in releases if may_have_changed(release)]
        answers = {case.id: KeptAnswers(case, self.calls.resources) for case in cases}
        waiting = {name: list(filter(kept.exist, sides)) for name, kept in answers.items()}
        chosen = from_every_slice(self._project.infos[name] for name in waiting if waiting[name])
        if chosen:
            self.note(_ASKED_AGAIN)
        self._waiting_to_recheck = {name: waiting[name] for name in chosen}

    def submit(self, case: Case, work: Work | None = None) -> None:
        """Start the case, unless it has been started, or was finished before the run was resumed.

        `work` is done for it in place of gating it.
        """
        is_started = case.id in self._running or case.id in self._finished
        is_kept = case.id in self.briefing.finished and case.id not in self.briefing.rechecks
        if not (is_started or is_kept):
            future = self.calls.start((work or self._gate)(case, next(self._priorities)))
            self._running[case.id] = future
            future.add_done_callback(lambda _: self._done.put(case.id))

    def _gate(self, case: Case, priority: int) -> Coroutine[Any, Any, CaseResult | None]:
        runner, policy = self._runner, self._project.policy
        assert runner is not None, "`use` comes first"
        waived = policy.waived_checks(self._project.infos[case.id]) if policy.waivers else ()
        if kept := self.briefing.rechecks.get(case.id):
            return recheck(runner, case, kept, waived)
        if self._reuse:
            return self._reuse.run(case, waived, priority)
        old_forms = self._old_forms.get(case.id, ())
        if old_forms or runner.earlier_call:
            return run_with_old_forms(runner, case, old_forms, waived, priority)
        if sides := self._waiting_to_recheck.get(case.id):
            return run_and_recheck(runner, case, sides, waived, priority)
        return runner.run(case, waived, priority)

    def wait_for(self, case_id: str) -> FinishedCase | None:
        """Meanwhile, journal every case that ends. None if this one has no new result."""
        self._give_way()
        while case_id in self._running or not self._done.empty():
            if case_id in self._running and self._running[case_id].done():
                self._journal_case(case_id, or_raise=True)
            else:
                self._journal_case(self._next_done())
        if self._raced and (blocked := blocked_loop_stop(self._raced)):
            self.calls.stop(blocked)
        self._journal_stop()
        return self._finished.pop(case_id, None)

    def run_all(
        self, on_case: Callable[[], object], work: Work | None = None, cases_per_slot: int = 4
    ) -> None:
        """Submit every case, a few for each slot at a time, and wait until they have ended."""
        calls = self.calls
        most_running = max(calls.caller.concurrency * cases_per_slot, calls.cases_in_flight)

        def wait_until_at_most(running: int) -> None:
            while len(self._running) > running and not self.briefing.stopped:
                self._journal_case(self._next_done(), or_raise=True)
                self._finished.clear()
                on_case()

        for case in self.cases:
            if len(self._running) >= most_running:
                # Waking the calls' thread for each single case would cost more than a quick case.
                wait_until_at_most(most_running - max(self._done.qsize(), 1))
            if self.stopped or self.briefing.stopped:
                break
            self.submit(case, work)
            if case.id not in self._running:
                on_case()
        wait_until_at_most(0)
        self._journal_stop()

    def _next_done(self) -> str:
        if not self._done.empty():
            return self._done.get()
        self.calls.hold_back(is_held=False)
        case_id = self._done.get()
        self._give_way()
        return case_id

    def _give_way(self) -> None:
        if len(self._running) > self._done.qsize():
            self.calls.wait_while_busy()

    def _journal_case(self, case_id: str, *, or_raise: bool = False) -> None:
        future = self._running.get(case_id)
        if future is None or (not future.cancelled() and future.exception() and not or_raise):
            return  # a fault of ours is raised to whoever waits for its case
        result = None if future.cancelled() else future.result()
        self._finished[case_id] = None
        if result:
            with self._spec.while_masking(result):
                line = serialise(result, self._project.privacy)
            if len(line) > _LARGE_RESULT:  # until those that are waiting have been dealt with
                self.calls.hold_back(is_held=True)
            self._destination.receive(line)
            self._finished[case_id] = FinishedCase(result, line)
        del self._running[case_id]

    def _send(self, entry: Entry) -> None:
        has_no_text = isinstance(entry, Spent)
        line = as_line(entry) if has_no_text else serialise(entry, self._project.privacy)
        self._destination.receive(line)

    def note(self, *messages: str) -> None:
        """Add these to the report's notes."""
        for message in messages:
            self._send(Note(message=message))

    @property
    def stopped(self) -> RunStopped | None:
        """Why this process makes no more calls."""
        return self._calls.caller.stopped if self._calls else None

    def stop(self, stop: RunStopped) -> None:
        """No call starts after this. If the run has stopped already, the first reason is kept."""
        self.calls.stop(stop)
        self._journal_stop()

    def _journal_stop(self) -> None:
        stop = self.stopped
        if stop and not self._stop_is_journalled:
            self._stop_is_journalled = True
            self._send(Stop(reason=stop.reason, message=str(stop), detail=stop.detail))

    def confirm_spending(self) -> None:
        """The channel's other end has journalled a record of spending. Any thread may call it."""
        if self._calls:
            self._calls.confirm_record()

    def interrupt(self) -> None:
        """End the calls in flight, and let no further case run. Any thread may call it."""
        self.briefing.stopped = StopReason.RUN_INTERRUPTED
        if self._calls and not self._calls_have_ended:
            self._calls.cancel()

    def cancel_running(self) -> None:
        """Call it before the releases go away, since a case that outlived them would fail."""
        if self._running:
            # The case that stopped the run may be among them.
            while self._stop_is_journalled and not all(map(Future.done, self._running.values())):
                self._journal_case(self._next_done())
            self.calls.cancel()

    def end_calls(self) -> None:
        """End the calls, journal what is left to say of them, and free what they held."""
        if self._calls and not self._calls_have_ended:
            self._calls_have_ended = True
            self._calls.cancel()
            for case_id in [name for name, future in self._running.items() if future.done()]:
                self._journal_case(case_id)
            self._calls.close()

    def finish(self, report_dir: Path, stop: Stop | None = None) -> FinishedRun:
        """Decide the verdict and write the reports. `stop` counts if nothing else stopped it."""
        assert self.journal is not None, "a run is finished where its journal is"
        self.end_calls()
        return self.journal.finish(report_dir, stop)

    def close(self) -> None:
        self.end_calls()
        if self.journal:
            self.journal.close()
