"""Asks a judge of any kind through the shared caller and the cache."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from pytest_aigate.calls.files.attachment import unchanged
from pytest_aigate.calls.openai_batches import BatchApi
from pytest_aigate.calls.resources import Resources
from pytest_aigate.calls.spending import CaseSpend, note_provider
from pytest_aigate.calls.transport import HttpRequest, Transport
from pytest_aigate.checks.judge import completions
from pytest_aigate.checks.judge.cache import Cache
from pytest_aigate.checks.judge.completions import Completion, JudgeRefused
from pytest_aigate.checks.judge.question import Question, as_shown_to, conform, schema
from pytest_aigate.checks.judge.settings import JudgeModel, ServedModel, judge_settings
from pytest_aigate.guest.threads import in_thread
from pytest_aigate.records.spending import Role
from pytest_aigate.records.stops import RunStopped, StopReason
from pytest_aigate.replies.failures import is_a_block
from pytest_aigate.replies.values import Json, as_object, parse_json
from pytest_aigate.util.errors import CallError, CallTimeout, EvaluatorError
from pytest_aigate.util.text import clip, digest, encodable, map_texts, quoted

if TYPE_CHECKING:
    from pytest_aigate.checks.judge.batch.queue import BatchQueue

S = TypeVar("S", bound=ServedModel)

_CASES_BEFORE_GIVING_UP = 25
_MAY_REFUSE_A_FILE = (400, 413, 415, 422)


class ModelClient(Generic[S]):
    """What a judge and an embedding model share: the budget, retries, prices and the cache."""

    role: str
    spends_as: Role = "judge"

    def __init__(self, settings: S, resources: Resources) -> None:
        self.settings, self._resources = settings, resources
        self.name = f"the {self.role} '{settings.model}'"
        self._identity = digest(settings.identity(resources.settings))
        self._endpoint = resources.caller.endpoint(self.spends_as, self.name, settings)
        self._cache = resources.get(Cache)
        self._transport = resources.get(Transport)
        self._opening_the_queue = asyncio.Lock()
        self._has_had_a_result = False
        self._failed_cases: set[str] = set()
        resources.privacy.add_secrets(filter(None, [settings.api_key()]))

    @contextmanager
    def _watched(self, spend: CaseSpend) -> Iterator[None]:
        """Adds the case to any error, and stops the run if the model never gives a usable reply.

        That happens when its name is mistyped. A model that does not answer at all is noticed by
        the caller.
        """
        try:
            yield
        except (CallError, EvaluatorError) as error:
            case = f" for case '{spend.case_id}'" if spend.case_id else ""
            message = f"{self.name} gave no result{case}: {error}"
            self._failed_cases.add(spend.case_id)
            count = len(self._failed_cases)
            if not self._has_had_a_result and count >= _CASES_BEFORE_GIVING_UP:
                why = f"{self.name} gave nothing usable for {count} cases in a row"
                reason = StopReason.silence_of(self.spends_as)
                raise RunStopped(reason, why, encodable(str(error))) from None
            retryable = error.retryable or isinstance(error, CallTimeout)
            if isinstance(error, JudgeRefused):
                raise JudgeRefused(message) from None
            raise EvaluatorError(message, retryable=retryable) from None
        self._has_had_a_result = True


class _Attempt(NamedTuple):
    """One way of putting a question to the model."""

    question: Question
    system: str
    spend: CaseSpend
    draw: int
    with_schema: bool = True


class Judge(ModelClient[JudgeModel]):
    role = "judge"
    cache_is_counted_as = "cache"
    _smallest_refused_schema = math.inf
    _batches: BatchQueue | None = None

    def __init__(self, settings: JudgeModel, resources: Resources) -> None:
        super().__init__(settings, resources)
        self._api, self._function = settings.api(settings), settings.function(resources.settings)

    async def ask(self, question: Question, spend: CaseSpend, draw: int = 0) -> Any:
        """The reply, in the question's shape. Raises EvaluatorError or RunStopped.

        The same question gets the same reply from the cache, unless it has another `draw`.
        """
        with self._watched(spend), unchanged(question.files, spend.case_id):
            question = as_shown_to(self.settings, question) if question.files else question
            hashes = [file.sha256 for file in question.files]
            return await self._cache.get(
                digest([self._identity, question.system, question.user, draw, *hashes]),
                spend,
                partial(self._fetch, question, spend, draw),
                on_disk=self.settings.cache,
                check=lambda value: conform(value, question.shape),
                storable=partial(self._storable, question),
                counted_as=self.cache_is_counted_as,
            )

    def _storable(self, question: Question, reply: Any) -> Any:
        masked = map_texts(reply, self._resources.privacy.mask)
        return None if question.is_quoted_later and masked != reply else masked

    async def _fetch(self, question: Question, spend: CaseSpend, draw: int) -> Any:
        for system in (question.system, question.after_a_bad_reply()):
            completion = await self._completion(_Attempt(question, system, spend, draw))
            completions.require_read_whole(completion.reply.usage, f"{system}\n{question.user}")
            content = ""
            try:
                content = completion.text(self.role)
                return question.read(content)
            except ValueError as error:
                spend.counts[f"{self.role}_bad_replies"] += 1
                problem = f"{error}; it said {quoted(clip(content, 200))}" if content else error
        raise EvaluatorError(f"asked twice, {problem}", retryable=not self.settings.batch)

    async def _completion(self, attempt: _Attempt) -> Completion:
        try:
            if self.settings.batch and not attempt.spend.is_urgent:
                return await self._with_a_schema_if_taken(self._in_a_batch, attempt)
            # A run that is served from the cache loads no HTTP client. It is loaded before a slot
            # is taken, so that release calls go on meanwhile.
            if not self._function:
                await self._transport.start(self._api.address, self.settings.model)
            ask = partial(self._with_a_schema_if_taken, self._call, attempt)
            return await self._resources.caller.retrying(self._endpoint, attempt.spend, ask)
        except CallError as error:
            if is_a_block(parse_json(error.body)):
                raise JudgeRefused(str(error)) from None
            if attempt.question.files and error.status in _MAY_REFUSE_A_FILE:
                fix = "if it cannot take the case's files, list what it can under `sees` in [judge]"
                raise EvaluatorError(f"{error}; {fix}", retryable=False) from None
            raise

    async def _call(self, attempt: _Attempt) -> Completion:
        """One paid call, inside the caller's `retrying`."""
        settings = self.settings
        async with self._resources.caller.paid_call(self._endpoint, attempt.spend) as paid:
            returned, _ = await paid.send(partial(self._send, attempt))
            completion = Completion.read(returned)
            reply = completion.reply
            if not self._function:
                note_provider(reply.usage, self._api.address, settings.cost_per_call)
            paid.charge(reply.usage, settings.model, (reply.manifest or {}).get("resolved_model"))
        return completion

    async def _send(self, attempt: _Attempt) -> object:
        if self._function:
            shape, files = attempt.question.shape, attempt.question.files
            return await self._function.call(self._messages(attempt), schema(shape), files)
        response = await self._transport.post(self._request(attempt), self.settings.timeout_s)
        return self._api.read_response(response)

    def _messages(self, attempt: _Attempt) -> list[Json]:
        content: Any = attempt.question.user
        if files := attempt.question.files:
            content = [*map(self._api.files.part, files), {"type": "text", "text": content}]
        return [{"role": "system", "content": attempt.system}, {"role": "user", "content": content}]

    def _request(self, attempt: _Attempt) -> HttpRequest:
        question, more = attempt.question, {}
        if attempt.with_schema:
            more = self._api.reply_format(question.name, schema(question.shape))
        return self._api.request(self._messages(attempt), more, question.files)

    async def _in_a_batch(self, attempt: _Attempt) -> Completion:
        async with self._opening_the_queue:
            if self._batches is None:
                from pytest_aigate.checks.judge.batch.queue import BatchQueue

                # On the event loop, its slow import would add to the latency of calls in flight.
                api = await in_thread(partial(BatchApi, self.settings, self.settings.timeout_s))
                self._resources.closing.push_async_callback(api.close)
                self._batches = BatchQueue(
                    self.settings, self._identity, self._endpoint, api, self._resources
                )
        body = as_object(self._request(attempt).body)
        return Completion.read(await self._batches.complete(body, attempt.spend, attempt.draw))

    async def _with_a_schema_if_taken(
        self, post: Callable[[_Attempt], Awaitable[Completion]], attempt: _Attempt
    ) -> Completion:
        size = completions.property_count(attempt.question.shape)
        if self.settings.json_schema and size < self._smallest_refused_schema:
            try:
                return await post(attempt)
            except CallError as error:
                if self._function or not completions.may_refuse_the_schema(error, size):
                    raise
                self._smallest_refused_schema = min(size, self._smallest_refused_schema)
        attempt.spend.counts[f"{self.role}_calls_without_schema"] += 1
        return await post(attempt._replace(with_schema=False))


def judges(resources: Resources) -> list[Judge]:
    """For `Resources.get`."""
    return [Judge(each, resources) for each in judge_settings(resources.settings).members]
