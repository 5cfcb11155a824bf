"""Gathers one judge's requests into batches, within the budget, and hands each its result."""

import asyncio
import json
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pytest_aigate.calls.accounts import Booking
from pytest_aigate.calls.endpoint import Endpoint
from pytest_aigate.calls.http_errors import provider_error
from pytest_aigate.calls.openai_batches import MOST_BYTES, MOST_REQUESTS, BatchApi, request_line
from pytest_aigate.calls.resources import Resources
from pytest_aigate.calls.spending import CaseSpend, note_provider
from pytest_aigate.checks.judge.batch.pace import BatchPace
from pytest_aigate.checks.judge.batch.receipts import Receipt, Receipts
from pytest_aigate.checks.judge.batch.service import BatchService, Collected, NoRoom
from pytest_aigate.checks.judge.completions import count_that_fits, usage_and_model
from pytest_aigate.checks.judge.settings import JudgeModel
from pytest_aigate.records.journal_entries import Note
from pytest_aigate.records.reply import Usage
from pytest_aigate.replies.values import as_object
from pytest_aigate.util.errors import CallError, EvaluatorError
from pytest_aigate.util.text import as_text, clip, counted, digest

_PRICE_FACTOR = 0.5
_CHARACTERS_A_TOKEN = 3
_REPLY_TOKENS = 300
"""These two figures overestimate the cost, unless the model reasons at length."""


@dataclass(eq=False)
class _Sent:
    receipt: Receipt
    collecting: asyncio.Future[Collected | None] | None = None


@dataclass(eq=False)
class _Gathering:
    """The requests of the next round, and the batch that each then went in."""

    lines: dict[str, bytes] = field(default_factory=dict)
    estimates: dict[str, float | None] = field(default_factory=dict)
    sent: dict[str, _Sent] = field(default_factory=dict)
    sending: asyncio.Future[None] | None = None


class BatchQueue:
    def __init__(
        self,
        judge: JudgeModel,
        identity: str,
        endpoint: Endpoint,
        api: BatchApi,
        resources: Resources,
    ) -> None:
        self._judge, self._endpoint = judge, endpoint
        self._caller, self._pace = resources.caller, resources.get(BatchPace)
        receipts = Receipts(resources.settings.root, identity)
        self._service = BatchService(endpoint.name, api, receipts, resources, judge.retries)
        self._batches = [_Sent(receipt) for receipt in receipts]
        self._sent_earlier = {key: sent for sent in self._batches for key in sent.receipt.requests}
        self._gathering = _Gathering()
        resources.closing.push_async_callback(self._tidy_up)

    async def complete(self, body: dict[str, Any], spend: CaseSpend, draw: int) -> dict[str, Any]:
        """Returns and raises as a direct call would."""
        name = digest([body, draw])
        sent = self._sent_earlier.pop(name, None)
        if sent and (earlier := await self._from_earlier(name, sent, spend)) is not None:
            return earlier

        line = request_line(name, body)
        accounts, estimate = self._caller.accounts, self._estimate(line)
        self._caller.raise_if_stopped()
        while not (booking := accounts.book(self._endpoint, spend, estimate)):
            await accounts.next_settlement()
            self._caller.raise_if_stopped()
        sent = await self._send_with_others(name, line, booking)
        if (batch := await self._collect(sent)) is None:
            accounts.settle_unanswered(booking)
            raise EvaluatorError("the provider lost its batch", retryable=False)
        try:
            completion = await _take(name, sent.receipt, batch)
        except Exception:
            accounts.settle_refused(booking)
            raise
        accounts.settle(booking, *self._price(completion))
        return completion

    async def _from_earlier(
        self, name: str, sent: _Sent, spend: CaseSpend
    ) -> dict[str, Any] | None:
        """The result of a request that an earlier process sent and booked. None to send it again.

        If this run resumes that one, the booked estimate is replaced by the real cost.
        """
        receipt, batch = sent.receipt, None
        with suppress(NoRoom):
            if (batch := await self._collect(sent)) is None:
                return None  # it may have been billed, so its estimate stays
        booking = Booking(self._endpoint, spend, None, receipt.requests[name], is_estimate=True)
        used: tuple[float | None, int | None] = 0.0, None
        try:
            if batch is None:
                return None
            completion = await _take(name, receipt, batch)
            used = self._price(completion)
            return completion
        finally:
            if receipt.run_id is not None and receipt.run_id == self._pace.run_id:
                self._caller.accounts.settle_from_before(booking, *used)

    async def _send_with_others(self, name: str, line: bytes, booking: Booking) -> _Sent:
        gathering = self._gathering
        gathering.lines[name], gathering.estimates[name] = line, booking.cost
        self._pace.note_activity()
        gathering.sending = gathering.sending or asyncio.ensure_future(self._send(gathering))
        try:
            await asyncio.shield(gathering.sending)
        except BaseException:
            if name not in gathering.sent:
                self._caller.accounts.settle_refused(booking)
            raise
        return gathering.sent[name]

    async def _send(self, gathering: _Gathering) -> None:
        try:
            await self._pace.until_quiet()
        finally:
            self._gathering = _Gathering()
        # The cap on queued tokens covers all batches together, so each waits for the one before.
        most = MOST_REQUESTS
        while lines := _next_batch(gathering, most):
            try:
                await self._collect(await self._start(gathering, lines))
            except NoRoom:
                for name in lines:
                    gathering.sent.pop(name, None)
                if not (most := len(lines) // 2):
                    raise

    async def _start(self, gathering: _Gathering, lines: dict[str, bytes]) -> _Sent:
        receipt = Receipt(
            run_id=self._pace.run_id,
            input_file_id=await self._service.upload(list(lines.values())),
            requests={name: gathering.estimates[name] for name in lines},
        )
        await self._service.start(receipt)
        self._batches.append(sent := _Sent(receipt))
        gathering.sent |= dict.fromkeys(lines, sent)
        holding = f"{receipt.batch_id}, with {counted(len(lines), 'request')}"
        self._caller.keep(Note(message=f"Sent to {self._endpoint.name}: {holding}."))
        return sent

    def _collect(self, sent: _Sent) -> Awaitable[Collected | None]:
        if sent.collecting is None:
            sent.collecting = asyncio.ensure_future(self._service.collect(sent.receipt))
        return asyncio.shield(sent.collecting)

    def _estimate(self, line: bytes) -> float | None:
        usage = Usage(input_tokens=len(line) // _CHARACTERS_A_TOKEN, output_tokens=_REPLY_TOKENS)
        return self._at_the_batch_price(usage)

    def _price(self, completion: dict[str, Any]) -> tuple[float | None, int | None]:
        usage, served = usage_and_model(completion)
        return self._at_the_batch_price(usage, served), usage.tokens if usage else None

    def _at_the_batch_price(self, usage: Usage | None, served: str | None = None) -> float | None:
        """Price lists are for direct calls, so they get the discount.

        A cost in the reply, or `cost_per_call`, is already what is paid.
        """
        usage = usage and usage.model_copy(update={"service_tier": None})
        note_provider(usage, self._judge.address, self._judge.cost_per_call)
        cost = self._caller.price(self._endpoint, usage, self._judge.model, served)
        is_given = self._judge.cost_per_call is not None or (usage and usage.cost is not None)
        return cost if cost is None or is_given else cost * _PRICE_FACTOR

    async def _tidy_up(self) -> None:
        for sent in self._batches:
            done = sent.collecting
            if done and done.done() and not done.cancelled() and not done.exception():
                collected = done.result()
                await self._service.tidy_up(sent.receipt, collected.batch if collected else None)


async def _take(name: str, receipt: Receipt, collected: Collected) -> dict[str, Any]:
    """One request's completion. Its failure is final: asking again could take another day."""
    receipt.requests.pop(name, None)
    result, batch = collected.results.get(name, {}), collected.batch
    response = as_object(result.get("response"))
    status, body = response.get("status_code"), response.get("body")
    if status == 200 and isinstance(body, dict) and not result.get("error"):
        return body
    # The answered requests go first, or many failures in a row would look like a dead judge.
    await asyncio.sleep(0.01)
    if isinstance(status, int) and status != 200:
        error = provider_error(status, {}, json.dumps(body))
        if isinstance(error, CallError):
            error.retryable = False
        raise error
    why = clip(as_text(result.get("error") or batch.errors or "no result came back"), 300)
    raise EvaluatorError(f"its batch {batch.id} is {batch.status}: {why}", retryable=False)


def _next_batch(gathering: _Gathering, most: int) -> dict[str, bytes]:
    unsent = {name: line for name, line in gathering.lines.items() if name not in gathering.sent}
    return dict([*unsent.items()][: count_that_fits(unsent.values(), most, MOST_BYTES)])
