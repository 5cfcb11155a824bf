"""Gets one release's answers to a case: live, stored or reused."""

from __future__ import annotations

import asyncio
import math
import random
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from pytest_aigate.calling.caller import Caller
from pytest_aigate.calling.spending import Tab
from pytest_aigate.calling.threads import run_user_code
from pytest_aigate.errors import (
    ApplicationError,
    CallError,
    CallTimeout,
    InfrastructureError,
    RunStopped,
)
from pytest_aigate.evaluators.base import Expect
from pytest_aigate.golden.case import Case
from pytest_aigate.privacy import version_only
from pytest_aigate.releases.base import Answer, Call, Release, Side, StoredRelease
from pytest_aigate.releases.hosted import Host, HostEnded
from pytest_aigate.releases.resolve import NamedRelease
from pytest_aigate.replies.reading import parse_body, read_reply
from pytest_aigate.replies.reply import Reply, Usage
from pytest_aigate.text import describe, encodable

Hooks = Sequence[Callable[..., Any]]
_IDS = random.Random()  # its own, since a plugin may seed the shared one


def messages_until(case: Case, replies: Sequence[Reply]) -> list[Any]:
    """The conversation so far, ending with the turn after the last of `replies`."""
    messages: list[Any] = []
    for turn, reply in zip(case.turns, replies, strict=False):
        messages.append({"role": "user", "content": turn.input})
        messages.append({"role": "assistant", "content": reply.output})
    return [*messages, {"role": "user", "content": case.turns[len(replies)].input}]


class Answerer:
    def __init__(
        self,
        side: Side,
        named: NamedRelease,
        caller: Caller,
        before: Hooks,
        after: Hooks,
        host: Host | None = None,
    ) -> None:
        self.side, self.release = side, named.release
        self._ask = partial(_through, host, self.release) if host else self.release.answer
        self._timed_by_host = host is not None  # there, no work of ours is added to it
        self._caller, self._before, self._after = caller, before, after
        self._endpoint = caller.endpoint(side, f"the {side} ({named.name})", self.release.settings)
        self._known = self.release.manifest()

    def runs_available(self, case: Case) -> float:
        stored = self.release
        return stored.runs_available(case) if isinstance(stored, StoredRelease) else math.inf

    def for_case(self, case: Case, tab: Tab) -> Callable[[int], Awaitable[tuple[Answer, bool]]]:
        """A function from a pair's index to an answer, and whether that answer is a reused one.

        It raises InfrastructureError or RunStopped.
        """
        kept: list[Answer] = []
        one_at_a_time = asyncio.Lock()

        async def fresh(index: int) -> tuple[Answer, bool]:
            return await self._answer(case, index, tab), False

        async def once(index: int) -> tuple[Answer, bool]:
            async with one_at_a_time:
                if kept:
                    return kept[0], True
                answer = await self._answer(case, 0, tab)
                if answer.error is None:  # one timeout must not be replayed into a broken case
                    kept.append(answer)
                return answer, False

        return once if self.release.settings.deterministic else fresh

    async def _answer(self, case: Case, index: int, tab: Tab) -> Answer:
        if isinstance(self.release, StoredRelease):
            answer = self.release.replay(case, index)
            for reply in answer.replies:
                self._check_manifest(case, reply)
                _set_cost(
                    reply, self._caller.price(self._endpoint, reply.usage, *self._models(reply))
                )
            return answer

        replies: list[Reply] = []
        errors: list[CallError] = []

        async def attempt() -> None:
            replies.clear()  # a retry starts the conversation again, from clean state
            try:
                await self._converse(case, tab, replies)
            except CallError as error:
                errors.append(error)
                raise

        try:
            await self._caller.retrying(self._endpoint, tab, attempt)
        except ApplicationError as error:
            timeout_ms = error.seconds * 1000 if isinstance(error, CallTimeout) else None
            return Answer(replies, encodable(str(error)), erred=True, timeout_ms=timeout_ms)
        except CallError as error:
            error.counts_in_error_rate = errors[0].counts_in_error_rate
            raise
        return Answer(replies, erred=bool(errors) and errors[0].counts_in_error_rate)

    async def _converse(self, case: Case, tab: Tab, replies: list[Reply]) -> None:
        conversation = f"{_IDS.getrandbits(128):032x}"
        for turn in range(len(case.turns) or 1):
            given: Any = messages_until(case, replies) if case.turns else case.input
            call_id = f"{conversation}-{turn}" if turn else conversation
            call = Call(self.side, case.id, call_id, given, case.context, conversation, turn)
            last = turn >= len(case.turns) - 1
            expects = [*case.expects[turn : turn + 1], *([case.expect] if last else [])]
            await self._run_hooks(self._before, call=call)
            send = partial(self._send, call, expects)
            reply, latency_ms = await self._caller.once(self._endpoint, tab, send)
            if not self._timed_by_host or reply.latency_ms is None:
                reply.latency_ms = round(latency_ms, 3)
            try:
                await self._run_hooks(self._after, call=call, reply=reply)
            finally:
                cost = self._caller.charge(self._endpoint, tab, reply.usage, *self._models(reply))
            _set_cost(reply, cost)
            self._check_manifest(case, reply)
            replies.append(read_reply(reply) if self._after else reply)

    async def _send(self, call: Call, expects: list[Expect]) -> Reply:
        try:
            return await self._ask(call)
        except CallError as error:
            if error.status is None or not _accepted(error.status, expects):
                raise
            reply = read_reply({"output": parse_body(error.body)})
            reply.status = error.status
            return reply

    async def _run_hooks(self, hooks: Hooks, **arguments: object) -> None:
        for hook in hooks:
            try:
                async with asyncio.timeout(self.release.settings.timeout_s):
                    await run_user_code(partial(hook, **arguments))
            except Exception as error:
                raise InfrastructureError(f"a call hook failed: {describe(error)}") from None

    def _models(self, reply: Reply) -> tuple[str | None, ...]:
        manifest = self.release.settings.manifest | self._known | (reply.manifest or {})
        return (
            manifest.get("resolved_model"),
            manifest.get("requested_model"),
            manifest.get("model"),
        )

    def _check_manifest(self, case: Case, reply: Reply) -> None:
        echoed = self._known | (reply.manifest or {})
        for key, declared in self.release.settings.manifest.items():
            if echoed.get(key, declared) != declared:
                raise RunStopped(
                    "MANIFEST_MISMATCH",
                    f"{self._endpoint.name} is declared with {key} = {declared}, but case "
                    f"'{case.id}' was answered with {version_only(echoed[key])}; deploy the "
                    "declared release, or correct its manifest in gate.toml",
                )


async def _through(host: Host, release: Release[Any], call: Call) -> Reply:
    try:
        return await host.answer(release, call)
    except HostEnded:
        message = "the process that makes the calls crashed; continue with --aigate-resume"
        raise RunStopped("WORKER_CRASHED", message) from None


def _accepted(status: int, expects: list[Expect]) -> bool:
    checks = (check for expect in expects for check in expect.checks)
    return any(check.evaluator.accepts_status(check.expected, status) for check in checks)


def _set_cost(reply: Reply, cost: float | None) -> None:
    if cost is not None:
        reply.usage = (reply.usage or Usage()).model_copy(update={"cost": cost})
