"""Lets a few runs go at once, and a bounded number wait."""

import threading
from collections import deque
from collections.abc import Callable
from datetime import UTC, datetime

from pytest_aigate.store.journal import new_run_id
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.files import blaming, claim, self_ignoring_folder
from pytest_aigate.util.text import counted, describe
from pytest_aigate.workbench.serve.attempt import Attempt
from pytest_aigate.workbench.serve.catalog import Catalog
from pytest_aigate.workbench.serve.jobs import JOB_FILE, Job, log, saved_jobs, service_folder
from pytest_aigate.workbench.serve.schemas import Refusal, RunRequest


class RunQueue:
    def __init__(self, catalog: Catalog, max_running: int, max_queued: int) -> None:
        self._catalog, self._root = catalog, catalog.config.parent
        self._max_running, self._max_queued = max_running, max_queued
        self._changed = threading.Condition()
        self._jobs: dict[str, Job] = {}
        self._waiting: deque[str] = deque()
        self._attempts: dict[str, Attempt] = {}
        self._open = False
        self._on_end: Callable[[], None] = lambda: None
        self._take_over()

    def _take_over(self) -> None:
        folder = service_folder(self._root)
        with blaming(folder, "the service must write there"):
            self_ignoring_folder(folder.parent)
            folder.mkdir(mode=0o700, exist_ok=True)
            self._lock = (folder / ".lock").open("wb")
        if not claim(self._lock):
            self._lock.close()
            raise ConfigError(f"{self._root} is being served already; stop that service")
        for job in saved_jobs(self._root):
            self._jobs[job.run_id] = job
            if job.status == "RUNNING":
                self._record(job.ended("INTERRUPTED"))
            elif job.status == "QUEUED":
                self._waiting.append(job.run_id)

    def start(self, on_end: Callable[[], None]) -> None:
        with self._changed:
            self._open, self._on_end = True, on_end
            self._dispatch()

    def stop(self) -> None:
        """Returns once no run is left. Those that wait go on waiting, for the next start."""
        with self._changed:
            self._open = False
            for attempt in self._attempts.values():
                attempt.stop("INTERRUPTED")
            self._changed.wait_for(lambda: not self._attempts)
            self._lock.close()

    def jobs(self) -> dict[str, Job]:
        with self._changed:
            return dict(self._jobs)

    def attempt(self, run_id: str) -> Attempt | None:
        return self._attempts.get(run_id)

    def forget_pruned(self) -> None:
        for run_id in self.jobs():
            if not (service_folder(self._root) / run_id / JOB_FILE).exists():
                with self._changed:
                    if run_id in self._jobs and not self._jobs[run_id].is_active:
                        del self._jobs[run_id]

    def submit(self, request: RunRequest) -> str:
        admitted, now = self._catalog.admit(request), datetime.now(UTC)
        job = Job(run_id=new_run_id(now), request=request, created_at=now, **admitted._asdict())
        with self._changed:
            self._enqueue(job)
        return job.run_id

    def resume(self, job: Job) -> None:
        key = self._catalog.admit(job.request).key
        with self._changed:
            job = self._jobs.get(job.run_id, job)
            if not job.resumable:
                raise Refusal(409, f"this run is {job.status} and cannot be resumed", job.run_id)
            again = job.ended("QUEUED", resumable=False)
            self._enqueue(again.model_copy(update={"resumes": True, "key": key}))

    def cancel(self, job: Job) -> None:
        """Returns once nothing of the run is left to spend money."""
        with self._changed:
            job = self._jobs.get(job.run_id, job)
            if attempt := self._attempts.get(job.run_id):
                attempt.stop("CANCELLED")
                self._changed.wait_for(lambda: self._attempts.get(job.run_id) is not attempt)
            elif job.status == "QUEUED":
                self._waiting.remove(job.run_id)
                self._record(job.ended("CANCELLED"))
            elif job.status != "CANCELLED":
                raise Refusal(409, f"this run is {job.status} already", job.run_id)

    def _enqueue(self, job: Job) -> None:
        for run_id in (*self._attempts, *self._waiting):
            if (other := self._jobs[run_id]).key == job.key:
                raise Refusal(409, f"the same run is {other.status.lower()} already", run_id)
        if len(self._attempts) + len(self._waiting) >= self._max_running + self._max_queued:
            waiting = counted(len(self._waiting), "run")
            raise Refusal(429, f"the queue is full, with {waiting} waiting; try again later")
        try:
            job.save(self._root)
        except OSError as error:
            raise Refusal(503, f"the request cannot be stored: {error.strerror}") from None
        self._jobs[job.run_id] = job
        self._waiting.append(job.run_id)
        self._dispatch()

    def _record(self, job: Job) -> None:
        self._jobs[job.run_id] = job
        log.info("run %s: %s%s", job.run_id, job.status, f": {job.error}" if job.error else "")
        try:
            job.save(self._root)
        except OSError as error:
            log.warning("run %s: its state cannot be stored: %s", job.run_id, error.strerror)

    def _dispatch(self) -> None:
        while self._open and self._waiting and len(self._attempts) < self._max_running:
            job = self._jobs[self._waiting.popleft()].model_copy(update={"status": "RUNNING"})
            self._record(job)
            attempt = self._attempts[job.run_id] = Attempt(job)
            threading.Thread(target=self._run, args=(attempt,), daemon=True).start()

    def _run(self, attempt: Attempt) -> None:
        job = attempt.job
        try:
            # gate.toml may have changed while it waited.
            baseline = self._catalog.admit(job.request).baseline
            if baseline != job.baseline and not job.resumes:
                job = attempt.job = job.model_copy(update={"baseline": baseline})
                with self._changed:
                    self._record(job)
            job = attempt.run(self._catalog.offers()[job.request.profile])
        except Exception as error:  # whatever happened, the slot must come free
            known = isinstance(error, ConfigError | Refusal)
            message = self._catalog.mask(str(error) if known else describe(error))
            job = job.ended("FAILED", message, misconfigured=known)
        with self._changed:
            self._record(job)
            del self._attempts[job.run_id]
            self._changed.notify_all()
            self._dispatch()
        self._on_end()
