"""Takes one batch through the provider: sends it, waits for it, and tidies up after it."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

from pytest_aigate.calls.caller import backoff_s
from pytest_aigate.calls.openai_batches import Batch, BatchApi
from pytest_aigate.calls.resources import Resources
from pytest_aigate.checks.judge.batch.pace import BatchPace
from pytest_aigate.checks.judge.batch.receipts import Receipt, Receipts
from pytest_aigate.records.stops import RunStopped, StopReason
from pytest_aigate.util.errors import CallError, CallTimeout

T = TypeVar("T")

SHORTEST_POLL_S, _LONGEST_POLL_S = 0.5, 60.0
_LONGEST_TRANSFER_S = 600.0
_FAILURES_WHILE_WAITING = 100
"""So many failures in a row take about 12 minutes. A batch that is paid for is worth the wait."""
_BEING_READ = ("pending", "running")
"""Azure makes no batch from a file in these states."""


class NoRoom(RunStopped):
    """The batch would pass the provider's cap on queued tokens. Nothing of it was billed."""


class Collected(NamedTuple):
    batch: Batch
    results: dict[str, dict[str, Any]]


class BatchService:
    """Its methods raise RunStopped when the provider cannot be used."""

    def __init__(
        self, name: str, api: BatchApi, receipts: Receipts, resources: Resources, retries: int
    ) -> None:
        self._name, self._api, self._receipts = name, api, receipts
        self._caller, self._pace = resources.caller, resources.get(BatchPace)
        self._retries = retries

    async def upload(self, lines: list[bytes]) -> str:
        """Returns the file's id, once a batch can be made from it."""
        try:
            file = await self._retrying(partial(self._api.upload, lines), self._retries)
            started = time.monotonic()
            while file.status in _BEING_READ:
                await self._pause(started)
                file = await self._retrying(partial(self._api.file, file.id), self._retries)
        except CallError as error:
            raise self._took_no_batch(error) from None
        return file.id

    async def start(self, receipt: Receipt) -> None:
        """The receipt is kept first, so that no batch can be made and then forgotten."""
        attempts = 0

        async def create() -> Batch:
            nonlocal attempts
            attempts += 1
            # The attempt before may have made it, and lost only the answer.
            found = await self._api.find(receipt.input_file_id) if attempts > 1 else None
            return found or await self._api.create(receipt.input_file_id)

        try:
            self._receipts.keep(receipt)
            receipt.batch_id = (await self._retrying(create, self._retries)).id
        except (CallError, OSError) as error:
            await self._require_room(receipt, str(error))  # Azure may refuse it at once
            raise self._took_no_batch(error) from None
        with suppress(OSError):  # it can still be found by its file
            self._receipts.keep(receipt)

    async def collect(self, receipt: Receipt) -> Collected | None:
        """Waits until the batch is over. None if the provider has no such batch any more."""
        patiently = partial(self._retrying, retries=_FAILURES_WHILE_WAITING)
        try:
            if receipt.batch_id is None:
                found = await patiently(partial(self._api.find, receipt.input_file_id))
                if found is None:
                    return None
                receipt.batch_id = found.id
            started, retrieve = time.monotonic(), partial(self._api.retrieve, receipt.batch_id)
            while not (batch := await patiently(retrieve)).is_over:
                await self._pause(started)
            await self._require_room(receipt, str(batch.errors))
            results: dict[str, dict[str, Any]] = {}
            for file_id in batch.result_files:
                results |= await patiently(partial(self._api.results, file_id))
        except CallError as error:
            if error.status == 404:
                return None
            message = f"{self._name} did not give its batch back; a later run will collect it"
            raise RunStopped(StopReason.JUDGE_UNAVAILABLE, message, str(error)) from None
        return Collected(batch, results)

    async def tidy_up(self, receipt: Receipt, batch: Batch | None) -> None:
        """Once all is collected, the provider's copies of users' text are deleted."""
        with suppress(OSError):
            if receipt.requests and batch:
                self._receipts.keep(receipt)
                return
            self._receipts.remove(receipt)
        files = [receipt.input_file_id, *(batch.result_files if batch else ())]
        await asyncio.gather(*map(self._api.delete, files), return_exceptions=True)

    async def _require_room(self, receipt: Receipt, error: str) -> None:
        if "token_limit_exceeded" in error:
            await self.tidy_up(receipt, None)
            message = (
                f"the provider's queue has no room for a request to {self._name}; resume when its "
                "other batches are done, or remove batch = true"
            )
            raise NoRoom(StopReason.JUDGE_UNAVAILABLE, message, error)

    async def _pause(self, started: float) -> None:
        waited = time.monotonic() - started
        await self._caller.sleep(min(max(waited / 10, SHORTEST_POLL_S), _LONGEST_POLL_S))
        self._pace.require_time_left()

    async def _retrying(self, request: Callable[[], Awaitable[T]], retries: int) -> T:
        failures = 0
        while True:
            self._caller.raise_if_stopped()
            try:
                return await _in_time(request)
            except CallError as error:
                if failures >= retries or not (error.retryable or isinstance(error, CallTimeout)):
                    raise
                await self._caller.sleep(backoff_s(error, failures))
                failures += 1

    def _took_no_batch(self, error: Exception) -> RunStopped:
        message = (
            f"no batch could be sent to {self._name}; if its server has no Batch API, "
            "remove batch = true"
        )
        return RunStopped(StopReason.JUDGE_UNAVAILABLE, message, str(error))


async def _in_time(request: Callable[[], Awaitable[T]]) -> T:
    try:
        return await asyncio.wait_for(request(), _LONGEST_TRANSFER_S)
    except TimeoutError:
        raise CallTimeout(_LONGEST_TRANSFER_S) from None
