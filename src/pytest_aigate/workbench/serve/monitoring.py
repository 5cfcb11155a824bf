"""What the service tells Prometheus, and whatever checks its health."""

import threading
from typing import get_args

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from prometheus_client import CollectorRegistry, Counter, Gauge, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from pytest_aigate.records.journal_entries import Verdict
from pytest_aigate.workbench.serve.guards import HEALTH_PATH
from pytest_aigate.workbench.serve.results import Results
from pytest_aigate.workbench.serve.run_queue import RunQueue
from pytest_aigate.workbench.serve.schemas import Status

_SUMMED = {
    "ai_eval_runs": "verdict",
    "ai_eval_cases": "outcome",
    "ai_eval_gate_violations": "verdict",
    "ai_eval_calls": "role",
    "ai_eval_run_cost": "role",
}
"""The gauges of a run that add up over runs, each with its label."""


def monitoring_routes(queue: RunQueue, results: Results) -> APIRouter:
    """Counters start at 0 with the service. A sum of the stored runs would fall at each pruning."""
    router, registry = APIRouter(tags=["monitoring"]), CollectorRegistry()
    counted, lock = set(results.completed()), threading.Lock()
    runs = Gauge("aigate_service_runs", "Runs by status.", ["status"], registry=registry)
    totals = {
        name: Counter(name, f"{name}, summed over completed runs.", [label], registry=registry)
        for name, label in _SUMMED.items()
    }
    for verdict in get_args(Verdict):  # `increase` overlooks a series that starts at 1
        totals["ai_eval_runs"].labels(verdict)

    def count(run_id: str) -> None:
        for family in text_string_to_metric_families(results.metrics(run_id).decode()):
            for sample in family.samples if family.name in totals else ():
                totals[family.name].labels(**sample.labels).inc(sample.value)
        counted.add(run_id)

    @router.get(HEALTH_PATH)
    async def health() -> dict[str, str]:
        """Needs no token, and says only that the service answers."""
        return {"status": "ok"}

    @router.get("/metrics", response_class=PlainTextResponse)
    def metrics() -> PlainTextResponse:
        """For Prometheus: runs by status, totals since the start, and the last run's figures."""
        with lock:
            statuses = [job.status for job in queue.jobs().values()]
            for status in get_args(Status):
                runs.labels(status).set(statuses.count(status))
            completed = results.completed()
            for run_id in set(completed) - counted:
                count(run_id)
            latest = results.metrics(completed[-1]) if completed else b""
            text = generate_latest(registry) + latest
        return PlainTextResponse(text, media_type="text/plain; version=0.0.4")

    return router
