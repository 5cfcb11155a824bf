"""Puts a run together from its job, its journal while it runs, and the history afterwards."""

import re
import threading
import time
from collections.abc import Hashable, Iterable
from datetime import date
from functools import lru_cache
from pathlib import Path

from pytest_aigate.records.changes import NOTHING_CHANGED
from pytest_aigate.records.journal_entries import Decision, RunStart
from pytest_aigate.records.sides import SIDES
from pytest_aigate.releases.git.repository import state_of
from pytest_aigate.reports import phrases
from pytest_aigate.run.resuming import OVER, why_not_resumable
from pytest_aigate.store.decisions_file import is_any_reversed, read_decisions
from pytest_aigate.store.journal import journal_path
from pytest_aigate.store.recorded_run import read_run
from pytest_aigate.store.runs import is_going, journals
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.workbench.history import filling
from pytest_aigate.workbench.history.database import Database
from pytest_aigate.workbench.history.queries import CaseInRun, History
from pytest_aigate.workbench.history.summary import RunFacts, RunResults, RunSummary
from pytest_aigate.workbench.serve.catalog import Catalog
from pytest_aigate.workbench.serve.jobs import MEDIA_TYPES, Job, current_report, log
from pytest_aigate.workbench.serve.run_queue import RunQueue
from pytest_aigate.workbench.serve.schemas import Refusal, Run, RunPage, Status

RUNS_PATH = "/api/v1/evaluation-runs"
_RUN_ID = re.compile(r"\w[\w.-]{0,99}", re.ASCII)
_CATCH_UP_EVERY_S = 5
_GIT_STATE_MAX_AGE_S = 5
_OVERRULED = "It passed, but a decision that it rested on has been reversed since."
_GitState = tuple[str | None, str | None, str | None]
_FROM_JOB = {"status", "error", "created_at", "baseline"}


class Results:
    def __init__(self, catalog: Catalog, queue: RunQueue, database: Database) -> None:
        self._catalog, self._queue, self._database = catalog, queue, database
        self._root = catalog.config.parent
        self._resume_check = ResumeCheck(catalog)
        self._unreadable: set[filling.Journal] = set()
        self._closed = False
        self.may_have_news = threading.Event()
        """Set it to have the history filled at once."""

    def start(self) -> None:
        threading.Thread(target=self._keep_up, daemon=True).start()

    def stop(self) -> None:
        self._closed = True
        self.may_have_news.set()
        self._database.close()

    def _keep_up(self) -> None:
        """Finished runs reach the history whether or not anyone looks, and after an outage."""
        last_problem = None
        while not self._closed:
            self.may_have_news.clear()
            try:
                self._queue.forget_pruned()
                paths = journals(self._root)
                if self._database.is_local:
                    filling.forget_others(self._database, filling.identify(paths))
                self._fill(path.stem for path in reversed(paths))
                last_problem = None
            except (ConfigError, OSError) as error:
                if str(error) != last_problem:
                    log.warning("%s", last_problem := str(error))
            self.may_have_news.wait(_CATCH_UP_EVERY_S)

    def _fill(self, run_ids: Iterable[str]) -> None:
        """A team's database gets only the runs that this service started."""
        jobs, database = self._queue.jobs(), self._database
        ours = (each for each in run_ids if database.is_local or each in jobs)
        found = filling.identify(journal_path(self._root, each) for each in ours)
        for journal in filling.outstanding(database, found):
            if journal not in self._unreadable and not is_going(journal.path):
                for problem in filling.fill(database, [journal]):
                    self._unreadable.add(journal)
                    log.warning("%s", problem)

    def job(self, run_id: str) -> Job:
        if job := self._queue.jobs().get(run_id):
            return job
        self.run(run_id)
        raise Refusal(409, "this service did not start that run", run_id)

    def run(self, run_id: str) -> Run:
        found = self._runs([run_id], self._queue.jobs()) if _RUN_ID.fullmatch(run_id) else []
        if not found:
            raise Refusal(404, "there is no such run")
        return found[0]

    def page(self, limit: int, offset: int) -> RunPage:
        jobs = self._queue.jobs()
        times = History(self._database).started() | {k: v.created_at for k, v in jobs.items()}
        newest = sorted(times, key=lambda each: (times[each], each), reverse=True)
        items = self._runs(newest[offset : offset + limit], jobs)
        return RunPage(items=items, total=len(newest), limit=limit, offset=offset)

    def _runs(self, run_ids: list[str], jobs: dict[str, Job]) -> list[Run]:
        """A run that is going on is shown without the database, which may be down."""
        over = [each for each in run_ids if each not in jobs or not jobs[each].is_active]
        stored = {}
        if over:
            self._fill(filter(_RUN_ID.fullmatch, over))
            stored = {each.run_id: each for each in reversed(History(self._database).runs(over))}
        return [
            self._view(each, jobs.get(each), stored.get(each))
            for each in run_ids
            if each in jobs or each in stored
        ]

    def _view(self, run_id: str, job: Job | None, stored: RunSummary | None) -> Run:
        journal = journal_path(self._root, run_id)
        is_here = bool(_RUN_ID.fullmatch(run_id)) and journal.exists()
        if job:
            run = self._view_of_job(job, has_journal=is_here)
        else:
            assert stored is not None
            unfinished: Status = "RUNNING" if is_here and is_going(journal) else "INTERRUPTED"
            status = "COMPLETED" if stored.finished else unfinished
            run = Run(run_id=run_id, status=status, created_at=stored.started_at)
        if stored:
            _add_results(run, stored, has_journal=is_here)
        if run.verdict == "PASS" and run.decisions and is_here and self._is_overruled(journal):
            run.verdict, run.meaning = "NEEDS_REVIEW", _OVERRULED
        gates_its_selection = run.scope == "complete" and run.reason != NOTHING_CHANGED
        if run.coverage and run.coverage.is_partial and gates_its_selection:
            run.part = phrases.part_of_the_cases(run.coverage)
        return run

    def _is_overruled(self, journal: Path) -> bool:
        """A review of another run, or a `git pull`, can reverse a decision that this run used."""
        used = _decisions_in(journal, journal.stat().st_size)
        return is_any_reversed(used, read_decisions(self._catalog.config))

    def _view_of_job(self, job: Job, *, has_journal: bool) -> Run:
        asked = job.request.model_dump(include={"candidate", "profile"})
        state = job.model_dump(include=_FROM_JOB)
        run = Run(run_id=job.run_id, request=job.request, **asked, **state)
        if job.status == "RUNNING" and (attempt := self._queue.attempt(job.run_id)):
            run.cancelling, so_far = attempt.is_stopping, attempt.so_far
            run.progress, run.spending = so_far.datasets, so_far.spending
            run.coverage = so_far.coverage
        if job.resumable:
            obstacle = self._resume_check.obstacle(job)
            run.resumable = obstacle is None
            run.resume_obstacle = self._catalog.mask(obstacle) if obstacle and has_journal else None
        return run

    def failed_cases(self, run_id: str, most: int) -> list[CaseInRun]:
        if attempt := self._queue.attempt(run_id):
            return attempt.so_far.failed_cases[:most]
        if self.run(run_id).status == "QUEUED":
            return []
        return History(self._database).failed_cases(run_id, most)

    def report(self, run_id: str, name: str) -> Path:
        run = self.run(run_id)
        if name not in run.reports:
            why = "its journal is elsewhere" if run.status == "COMPLETED" else f"it is {run.status}"
            raise Refusal(404, f"this run has no {name}: {why}")
        return current_report(self._catalog, run_id, name)

    def completed(self) -> list[str]:
        """The runs that this service completed and still has, oldest first."""
        done = (job.run_id for job in self._queue.jobs().values() if job.status == "COMPLETED")
        return sorted(each for each in done if journal_path(self._root, each).exists())

    def metrics(self, run_id: str) -> bytes:
        return current_report(self._catalog, run_id, "metrics.prom").read_bytes()


@lru_cache(1000)
def _decisions_in(journal: Path, _size: int) -> list[Decision]:
    return read_run(journal).report.decisions


def _add_results(run: Run, stored: RunSummary, *, has_journal: bool) -> None:
    completed = run.status == "COMPLETED" and stored.finished
    for name in RunFacts.model_fields | (RunResults.model_fields if completed else {}):
        if (value := getattr(stored, name)) is not None:
            setattr(run, name, value)
    run.progress = stored.datasets
    old, new = (stored.manifests.get(side, {}) for side in SIDES)
    run.differences = {
        key: (old[key], new[key]) for key in new if old.get(key, new[key]) != new[key]
    }
    if run.verdict:
        run.meaning = phrases.meaning_of(
            run.verdict, run.reason, run.coverage, has_violations=bool(run.violations)
        )
    if completed and has_journal:
        run.reports = {name: f"{RUNS_PATH}/{run.run_id}/{name}" for name in MEDIA_TYPES}
        was_reviewed = run.verdict in ("PASS", "FAIL") and run.decisions > 0
        run.reviewable = run.verdict == "NEEDS_REVIEW" or was_reviewed


class ResumeCheck:
    """Whether resuming a run would work, so that the page offers it only then.

    The page asks every few seconds, so each answer is kept until what it rests on changes.
    """

    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._root = catalog, catalog.config.parent
        self._git_state = lru_cache(1)(lambda _period: state_of(catalog.config))
        self._why_not = lru_cache(1000)(self._ask_the_engine)
        self._start_now = lru_cache(4)(self._make_start)

    def obstacle(self, job: Job) -> str | None:
        """Completes "it cannot be resumed, since". None if nothing is known to be in the way."""
        try:
            return self._obstacle(job)
        except Refusal:
            return "gate.toml no longer allows what it asked for"
        except (ConfigError, OSError):
            return "the project cannot be loaded as it is"

    def _obstacle(self, job: Job) -> str | None:
        baseline = self._catalog.admit(job.request).baseline
        changed_at, journal = self._catalog.changed_at, journal_path(self._root, job.run_id)
        if journal.exists():
            if baseline != job.baseline:
                return "the baseline has changed"
            git = self._git_state(time.monotonic() // _GIT_STATE_MAX_AGE_S)
            request = job.request
            selection = (request.profile, tuple(request.datasets or ()), request.repetitions)
            state = (git, changed_at, date.today())
            if why := self._why_not(journal, journal.stat().st_size, *selection, *state):
                return why
        if job.misconfigured_at and changed_at < job.misconfigured_at:
            return "what stopped it has to be put right first"
        return None

    def _ask_the_engine(self, journal: Path, _size: int, *start: Hashable) -> str | None:
        """`start` has the arguments of `_make_start`."""
        why = why_not_resumable(journal, self._start_now(*start))
        # A run that was cut off just after its end is concluded, or checked again, by its attempt.
        return None if why == OVER else why

    def _make_start(
        self,
        profile: str | None,
        datasets: tuple[str, ...],
        repetitions: int | None,
        git: _GitState,
        *_cache_keys: object,
    ) -> RunStart | None:
        """The first record that such a run would get now. None if only trying would tell."""
        asked = {"datasets": list(datasets), "repetitions": repetitions}
        project = self._catalog.load(profile, {key: each for key, each in asked.items() if each})
        if project.golden_set.unavailable:
            return None
        start = project.run_start()
        start.commit, start.edits, start.untracked = git
        return project.privacy.masked(start)
