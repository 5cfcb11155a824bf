"""Gets one release's answers to a case: live, stored or reused."""

from __future__ import annotations

import asyncio
import math
import random
from collections.abc import Awaitable, Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from pytest_aigate.calls.caller import PROBE_PRIORITY, Caller, FreeCall, PaidCall
from pytest_aigate.calls.resources import Resources
from pytest_aigate.calls.spending import CaseSpend
from pytest_aigate.cases.case import Case
from pytest_aigate.checks.base import Expect
from pytest_aigate.guest.model_calls import Observation
from pytest_aigate.guest.span import new_traceparent
from pytest_aigate.guest.threads import run_user_code
from pytest_aigate.privacy.filter import version_only, without_words_of
from pytest_aigate.records.outages import StrayHardFailure
from pytest_aigate.records.reply import Reply, ToolCall, Usage, simulator_fault_in
from pytest_aigate.records.results import Trial
from pytest_aigate.records.sides import Side
from pytest_aigate.records.stops import RunStopped, StopReason
from pytest_aigate.releases.base import Answer, Call, StoredRelease
from pytest_aigate.releases.history import history_until
from pytest_aigate.releases.resolve import NamedRelease
from pytest_aigate.replies.observed import before_a_crash, complete
from pytest_aigate.replies.reading import read_reply
from pytest_aigate.replies.values import parse_json
from pytest_aigate.runner.circuit_breaker import CircuitBreaker
from pytest_aigate.runner.no_answer import failed_if_no_answer, no_answer
from pytest_aigate.runner.reruns import SimulatorError
from pytest_aigate.runner.retries import Retries, failed_answer
from pytest_aigate.runner.scoring import Scorer
from pytest_aigate.util.errors import CallError, ConfigError, InfrastructureError
from pytest_aigate.util.text import describe

if TYPE_CHECKING:
    from pytest_aigate.runner.simulator.playing import SimulatedUsers
    from pytest_aigate.runner.tracing import Tracer

Hooks = Sequence[Callable[..., Any]]
_IDS = random.Random()  # its own, since a plugin may seed the shared one


class Answerer:
    def __init__(
        self,
        side: Side,
        named: NamedRelease,
        caller: Caller,
        before: Hooks,
        after: Hooks,
        cases: Sequence[Case],
    ) -> None:
        self.side, self.release, self.cases = side, named.release, cases
        self._caller, self._before, self._after = caller, before, after
        settings, name = self.release.settings, f"the {side} ({named.name})"
        self._endpoint = caller.endpoint(side, name, settings, settings.outage_wait_s)
        self.breaker = CircuitBreaker(
            side, caller, self._endpoint, cases, converse=self._converse, inspect=self._inspect
        )
        self._retries = Retries(self.breaker, caller, settings.retries, self._inspect)
        self._known = self.release.manifest()
        self.ignore: list[str] | None = None
        """Set by `[reuse]`, as for an `Observation`."""
        # A replay takes one of the release's slots, but does not show that the release answers.
        self._replays = caller.endpoint(side, name, settings)
        self._replays.slots = self._endpoint.slots
        self._warming: asyncio.Future[list[Reply]] | None = None
        self._tracer: Tracer | None = None
        self._users: SimulatedUsers | None = None
        if any(case.user for case in cases):
            from pytest_aigate.runner.simulator import playing

            is_live = not isinstance(self.release, StoredRelease)
            self._users = playing.SimulatedUsers(side, self.release.resources, is_live=is_live)

    async def start_tracing(self, resources: Resources) -> None:
        """Start taking spans if `traces = true`, before the first call. Raises ConfigError."""
        from pytest_aigate.runner.tracing import Tracer

        if isinstance(self.release, StoredRelease):
            raise ConfigError(
                f"{self._endpoint.name} is stored, so it has no spans to wait for; remove `traces`"
            )
        self._tracer = Tracer(self.side, self.release, resources, self._charge)
        await self._tracer.start()

    def runs_available(self, case: Case) -> float:
        stored = self.release
        return stored.runs_available(case) if isinstance(stored, StoredRelease) else math.inf

    def for_case(
        self, case: Case, spend: CaseSpend
    ) -> Callable[[int], Awaitable[tuple[Answer, bool]]]:
        """A function from a pair's index to an answer, and whether that answer is a reused one.

        It raises InfrastructureError or RunStopped.
        """

        async def fresh(index: int) -> tuple[Answer, bool]:
            return await self._answer(case, index, spend), False

        if not self.release.repeats_itself(case):
            return fresh
        kept: list[Answer] = []
        one_at_a_time = asyncio.Lock()

        async def once(index: int) -> tuple[Answer, bool]:
            async with one_at_a_time:
                if kept and not self._caller.was_during_an_outage(kept[-1].received_at):
                    return kept[-1], True
                answer = await self._answer(case, 0, spend)
                if answer.error is None:  # one timeout must not be replayed into a broken case
                    kept.append(answer)
                return answer, False

        return once

    async def _answer(self, case: Case, index: int, spend: CaseSpend) -> Answer:
        if isinstance(self.release, StoredRelease):
            answer = failed_if_no_answer(self.release.replay(case, index), case)
            for reply in answer.replies:
                self._check_manifest(case, reply)
                _set_cost(
                    reply, self._caller.price(self._endpoint, reply.usage, *self._models(reply))
                )
            if case.user and self._users:
                self._users.note_another_simulator(answer.replies)
            return answer

        if self.release.starts_cold:
            self._warming = self._warming or asyncio.ensure_future(self.breaker.warm_up(case))
            await asyncio.shield(self._warming)
        answer = await self._retries.answer(replace(case, draw=index) if case.user else case, spend)
        if self._tracer:  # by now the call has given back its slot
            answer = await self._tracer.completed(answer, case)
            for reply in answer.replies:
                self._check_manifest(case, reply)
        if case.user and (fault := simulator_fault_in(answer.replies)):
            await self.keep_hard_failures(case, answer.broken_off)
            raise SimulatorError(fault.reason, answer, retryable=fault.retryable)
        return answer

    async def time_again_if_cold(self, case: Case, trial: Trial, received_at: float) -> None:
        """A server that has just been deployed is slow until its first answer. The reply stands."""
        sent_at = received_at - (trial.latency_ms or 0.0) / 1000
        was_cold = self.release.kind == "http" and sent_at < self.breaker.first_answered_at
        if was_cold and not case.user and (replies := await self.breaker.warm_up(case)):
            trial.latency_ms = sum(reply.latency_ms or 0.0 for reply in replies)

    async def replay(
        self, case: Case, kept: Sequence[Any], spend: CaseSpend, *, goes_on_live: bool = False
    ) -> Answer:
        """Its answer when the model gives the `kept` replies of each turn. It is not retried."""
        replies: list[Reply] = []
        observations: list[Observation] = []

        async def attempt() -> Answer:
            try:
                await self._take_turns(case, spend, replies, observations, kept, goes_on_live)
            except (CallError, RunStopped) as error:  # it counts only if it comes back live
                return Answer(replies, str(error), observations=observations)
            return Answer(replies, observations=observations)

        return await self._caller.attempt(self._replays, spend, attempt)

    async def _inspect(self, case: Case, replies: list[Reply], error: CallError | None) -> None:
        if self.side == "candidate" and replies:
            answer = failed_answer(replies, error) if error else Answer(replies)
            if self._tracer:
                answer = await self._tracer.completed(answer, case)
            await self.keep_hard_failures(case, [answer, *answer.broken_off])

    async def keep_hard_failures(self, case: Case, attempts: Sequence[Answer]) -> None:
        """Journal those of the candidate's attempts that fail a hard check with no judge."""
        scorer = Scorer(case, (), self.release.resources, CaseSpend())
        for attempt in attempts if self.side == "candidate" else ():
            is_whole = attempt.error is None and not case.user
            trial = await scorer.hard_failures(attempt, 0, is_whole=is_whole, may_judge=False)
            if trial.checks:
                self._caller.keep(StrayHardFailure(case=case.id, trial=trial))

    async def _converse(self, case: Case, spend: CaseSpend, replies: list[Reply]) -> None:
        observations: list[Observation] = []
        try:
            await self._take_turns(case, spend, replies, observations)
        except CallError as error:
            error.observations = observations
            raise

    async def _take_turns(
        self,
        case: Case,
        spend: CaseSpend,
        replies: list[Reply],
        observations: list[Observation],
        kept: Sequence[Any] | None = None,
        goes_on_live: bool = False,
    ) -> None:
        conversation = f"{_IDS.getrandbits(128):032x}"
        tracer = self._tracer
        # What spans and model calls add to a reply was never said to the user, and so is no part
        # of the history.
        said: list[Reply] = []
        # A probe only asks whether the release answers, so a simulated user's opening is enough.
        is_played = case.user and spend.priority != PROBE_PRIORITY
        user = self._users.new(case) if is_played and self._users else None
        for turn in range(user.max_turns if user else len(case.turns) or 1):
            if turn and turn in case.restarts:
                conversation = f"{_IDS.getrandbits(128):032x}"
            written_as, script = self.release.settings.history, case.as_played(replies)
            given: Any = history_until(script, said, written_as) if script.turns else case.input
            call_id = f"{conversation}-{turn}" if turn else conversation
            about = self.side, case.id, call_id, given, case.context, conversation, turn
            files = case.files and self.release.files_for(case, turn)
            call = Call(*about, new_traceparent(), tracer is not None, files)
            call.observation.ignore, call.observation.goes_on_live = self.ignore, goes_on_live
            if kept is not None:
                call.observation.kept = deepcopy(kept[turn]) if turn < len(kept) else {}
            observations.append(call.observation)
            last = turn >= len(case.turns) - 1
            expects = [*case.expects[turn : turn + 1], *([case.expect] if last else [])]
            if self._before:
                await self._run_hooks(self._before, call=call)
            if tracer:
                reply = await self._ask_and_follow(tracer, call, expects, spend, replies)
                own_calls = reply.tool_calls
            else:
                reply, own_calls = await self._ask(call, expects, spend, replies)
            if script.turns:
                said.append(reply.model_copy(update={"tool_calls": own_calls}))
            reply.observations = observations
            self._check_manifest(case, reply)
            replies.append(reply)
            if unanswered := no_answer(reply, case, turn):
                raise unanswered
            if user:
                reply.simulated_user = await user.respond(replies, spend)
                if reply.simulated_user.ending:
                    return

    async def _ask(
        self, call: Call, expects: list[Expect], spend: CaseSpend, replies: list[Reply]
    ) -> tuple[Reply, list[ToolCall] | None]:
        """The reply, and the tool calls that it has from the release or from a hook."""
        is_paid = call.observation.kept is None or call.observation.goes_on_live
        async with (PaidCall if is_paid else FreeCall)(self._caller, self._endpoint, spend) as paid:
            try:
                reply, latency_ms = await paid.send(partial(self._send, call, expects))
            except CallError as error:
                if lost := error.partial_reply or before_a_crash(call.observation):
                    replies.append(lost)  # its tool calls were made
                    if lost.usage:
                        paid.charge(lost.usage, *self._models(lost))
                raise
            reply.latency_ms = round(latency_ms, 3)
            own_calls = reply.tool_calls
            complete(reply, call.observation, self.release.settings.cost_per_call)
            seen_calls = reply.tool_calls
            try:
                if self._after:
                    await self._run_hooks(self._after, call=call, reply=reply)
            finally:
                _set_cost(reply, paid.charge(reply.usage, *self._models(reply)))
        is_as_seen = reply.tool_calls is seen_calls and seen_calls is not own_calls
        reply = read_reply(reply) if self._after else reply
        return reply, own_calls if is_as_seen else reply.tool_calls

    async def _ask_and_follow(
        self,
        tracer: Tracer,
        call: Call,
        expects: list[Expect],
        spend: CaseSpend,
        replies: list[Reply],
    ) -> Reply:
        """The tracer completes the reply, and charges for it, when its spans have come."""
        async with tracer.following(call, self._caller.paid_call(self._endpoint, spend)) as traced:
            try:
                reply, latency_ms = await traced.paid.send(partial(self._send, call, expects))
            except CallError as error:
                await traced.failed(error, replies)
                raise
            reply.latency_ms = round(latency_ms, 3)
            await self._run_hooks(self._after, call=call, reply=reply)
            return traced.answered(read_reply(reply) if self._after else reply)

    def _charge(self, paid: PaidCall, reply: Reply, is_whole: bool) -> None:
        """Without usage, a call is left at the estimate that it was booked at, if there is one."""
        if reply.usage or (is_whole and not self._endpoint.has_priced_calls):
            _set_cost(reply, paid.charge(reply.usage, *self._models(reply)))

    async def _send(self, call: Call, expects: list[Expect]) -> Reply:
        try:
            return await self.release.answer(call)
        except CallError as error:
            if error.status is None or not _accepted(error.status, expects):
                raise
            reply = read_reply(_as_data(parse_json(error.body)))
            reply.status = error.status
            return reply

    async def _run_hooks(self, hooks: Hooks, **arguments: object) -> None:
        for hook in hooks:
            try:
                async with asyncio.timeout(self.release.settings.timeout_s):
                    await run_user_code(partial(hook, **arguments))
            except Exception as error:
                raise InfrastructureError(
                    f"a call hook failed: {describe(error)}", counts_in_error_rate=False
                ) from None

    def _models(self, reply: Reply) -> tuple[str | None, ...]:
        manifest = self.release.settings.manifest | self._known | (reply.manifest or {})
        return tuple(map(manifest.get, ("resolved_model", "requested_model", "model")))

    def _check_manifest(self, case: Case, reply: Reply) -> None:
        echoed = self._known | (reply.manifest or {})
        for key, declared in self.release.settings.manifest.items():
            if echoed.get(key, declared) != declared:
                raise RunStopped(
                    StopReason.MANIFEST_MISMATCH,
                    f"{self._endpoint.name} is declared with {key} = {declared}, but case "
                    f"'{case.id}' was answered with {version_only(echoed[key])}; deploy the "
                    "declared release, or correct its manifest in gate.toml",
                )
        if reply.manifest:
            declared = self.release.settings.manifest | self._known
            sent: Any = [case.user.content() if case.user else case.input, case.context]
            shown = without_words_of(sent, reply.manifest, declared)
            reply.manifest.update(shown)


def _as_data(body: object) -> object:
    """The body of an error status is checked as it is, whatever it resembles."""
    return {"output" if isinstance(body, str) else "structured_output": body}


def _accepted(status: int, expects: list[Expect]) -> bool:
    checks = (check for expect in expects for check in expect.checks)
    return any(check.evaluator.accepts_status(check.expected, status) for check in checks)


def _set_cost(reply: Reply, cost: float | None) -> None:
    if cost is not None:
        reply.usage = (reply.usage or Usage()).model_copy(update={"cost": cost})
