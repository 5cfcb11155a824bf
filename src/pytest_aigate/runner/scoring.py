"""Applies a case's checks to one answer, or to the two answers of a pair."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Collection, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

from pytest_aigate.calls.caller import together
from pytest_aigate.calls.resources import Resources
from pytest_aigate.calls.spending import CURRENT_CHECK, CaseSpend
from pytest_aigate.cases.case import Case
from pytest_aigate.checks.base import Check, Expect, Sample
from pytest_aigate.checks.rules.call import without_a_lone_pass
from pytest_aigate.guest.threads import in_thread
from pytest_aigate.privacy.filter import HIDDEN
from pytest_aigate.records.check_result import BARE_PASS, CheckResult
from pytest_aigate.records.reply import Reply, ending_of
from pytest_aigate.records.results import Trial
from pytest_aigate.releases.base import Answer
from pytest_aigate.releases.history import history_until
from pytest_aigate.runner.evaluator_errors import guarded_result
from pytest_aigate.runner.hard_verdicts import confirmed
from pytest_aigate.runner.simulator.samples import sample_for
from pytest_aigate.runner.whole_conversation import whole_conversation
from pytest_aigate.util.text import digest

_SAID: Any = {
    **dict.fromkeys(("output", "structured_output", "refused", "tool_calls"), True),
    "evidence": {"__all__": {"id", "text"}},
}


class Task(NamedTuple):
    check: Check
    turn: int | None
    sample: Sample


class Scorer:
    def __init__(
        self, case: Case, waived: Collection[str], resources: Resources, spend: CaseSpend
    ) -> None:
        self._case, self._waived, self._resources, self._spend = case, waived, resources, spend
        self._may_need_review = any(c.judged or c.evaluator.compares for c in case.checks)
        self.errors_are_final = False
        """An evaluator said that running the pair again would not help."""

    async def score(self, answer: Answer, draw: int, *, in_full: bool = False) -> Trial:
        """A hard failure spares the judge, unless the trial is to be scored `in_full`.

        A baseline's trial is, since a candidate that mends the failure is compared on the rest.
        """
        for attempt in answer.broken_off:
            trial = await self.score_cut_short(attempt, draw)
            if any(check.check not in self._waived for check in trial.checks):
                return trial
        whole = whole_conversation(answer.replies) if answer.error is None else None
        is_stored = answer.stored_checks is not None
        trial = _trial_of(
            answer,
            latency_ms=whole.latency_ms if whole else answer.timeout_ms,
            cost=whole.usage.cost if whole and whole.usage else None,
            tokens=whole.usage.tokens if whole and whole.usage else None,
            checks=self._stored(answer, draw)
            if is_stored
            else await self._check(answer, draw, in_full),
            masked=is_stored,
        )
        if self._case.user:
            trial.checks = without_a_lone_pass(trial.checks)
        if self._may_need_review or "undecided" in [each.outcome for each in trial.checks]:
            trial.digest = digest([reply.model_dump(include=_SAID) for reply in trial.replies])
        return trial

    async def score_cut_short(self, answer: Answer, draw: int) -> Trial:
        """An attempt that crashed, or that the simulator broke off, keeps only its hard failures.

        What the release has done stands. What it had yet to do is not held against it.
        """
        return await self.hard_failures(answer, draw, is_whole=False, may_judge=True)

    async def hard_failures(
        self, answer: Answer, draw: int, *, is_whole: bool, may_judge: bool
    ) -> Trial:
        found = []
        for task in self.tasks(answer.replies, draw, is_cut_short=not is_whole):
            check = task.check
            if check.judged and not may_judge:
                continue
            if check.hard or check.evaluator.can_fail_hard(check.expected, self._case.risk):
                evaluate = self._judge if check.judged else self._evaluate
                found.append(await evaluate(task))
        hard = [each for each in found if each.hard]
        return _trial_of(answer, latency_ms=answer.timeout_ms, checks=hard)

    def _stored(self, answer: Answer, draw: int) -> list[CheckResult]:
        stored = {(each.check, each.turn): each for each in answer.stored_checks or ()}
        results = []
        for task in self.tasks(answer.replies, draw):
            found = stored.get((task.check.key, task.turn))
            if found and not _lacks_assertions(found, task.check):
                results.append(found)
            elif not task.check.evaluator.compares and answer.error is None:
                self.errors_are_final = True
                why = "the stored reply is masked and lacks this check's result; record it again"
                results.append(_labelled(CheckResult(outcome="error", message=why), task))
        return results

    async def _check(self, answer: Answer, draw: int, in_full: bool) -> list[CheckResult]:
        results, judged = [], []
        for task in self.tasks(answer.replies, draw):
            if task.check.evaluator.compares:
                continue
            if task.check.judged:
                judged.append(task)
            else:
                results.append(await self._evaluate(task))
        if answer.error is not None:
            return _of_a_failed_trial(results, len(answer.replies), len(self._case.turns))
        if not judged:
            return results
        fails_hard = any(result.hard and result.check not in self._waived for result in results)
        if any(result.outcome == "error" for result in results) or (fails_hard and not in_full):
            why = "not judged, since a rule had already settled the trial"
            skipped = (CheckResult(outcome="not_applicable", message=why) for _ in judged)
            return results + list(map(_labelled, skipped, judged))
        return results + await together(map(self._judge, judged))

    async def compare(self, baseline: Trial, candidate: Trial) -> list[CheckResult]:
        if baseline.error is not None or candidate.error is not None:
            return self._forfeits(baseline, candidate)
        if any(
            r.output == HIDDEN
            for trial in (baseline, candidate)
            if trial.masked
            for r in trial.replies
        ):
            self.errors_are_final = True
            why = "the stored reply is hidden, so it cannot be compared; record it again"
            return self._each_comparison(outcome="error", message=why)
        answers = [baseline.replies, candidate.replies]
        if baseline.masked or candidate.masked:  # or the judge would hold the masks against it
            answers = [list(map(self._resources.privacy.masked, each)) for each in answers]
        pending = []
        both = zip(self.tasks(answers[0], 0), self.tasks(answers[1], 0), strict=True)
        for old, new in both:
            if new.check.evaluator.compares:
                compare = partial(
                    new.check.evaluator.compare, new.check.expected, old.sample, new.sample
                )
                pending.append(self._guarded(new, compare))
        return await together(pending)

    def _forfeits(self, baseline: Trial, candidate: Trial) -> list[CheckResult]:
        """A release that gave no answer loses."""
        crashed = (baseline.error is not None, candidate.error is not None)
        winner = {(True, True): "tie", (True, False): "candidate"}.get(crashed, "baseline")
        return self._each_comparison(outcome="passed", winner=winner, message="no answer")

    def _each_comparison(self, **result: Any) -> list[CheckResult]:
        comparing = (check for check in self._case.checks if check.evaluator.compares)
        return [CheckResult(check=check.key, **result) for check in comparing]

    def tasks(
        self, replies: list[Reply], draw: int, *, is_cut_short: bool = False
    ) -> Iterator[Task]:
        case = self._case

        # Checks get the history as text: a tool's result is not something that the user said.
        def sample(given: Any, reply: Reply, expect: Expect, turn: int) -> Sample:
            return Sample(
                case.id,
                given,
                reply,
                expect,
                case.task_type,
                case.risk,
                draw,
                self._resources,
                self._spend,
                scripted=not (case.turns or case.user),
                files=case.files and case.files_until(turn),
            )

        for index, (turn, reply) in enumerate(zip(case.turns, replies, strict=False)):
            last = sample(history_until(case, replies[:index], "text"), reply, turn.expect, index)
            if not _is_a_reply(reply):
                last = replace(last, is_cut_short=True)
            for check in turn.expect.checks:
                if check.evaluator.reads_every_turn or _is_a_reply(reply):
                    yield Task(check, index, _with_all_said(last, [reply], check))
        if not replies:
            return
        played = case.as_played(replies)
        given = history_until(played, replies[:-1], "text") if played.turns else case.input
        last = sample(given, whole_conversation(replies), case.expect, len(replies) - 1)
        finished = len(replies) >= len(case.turns) and _is_a_reply(replies[-1])
        if case.user:
            ending = ending_of(replies)
            finished = ending is not None and ending.ending != "simulator_fault"
        if is_cut_short:
            finished, last = False, replace(last, is_cut_short=True)
        for check in case.expect.checks:
            if check.evaluator.reads_every_turn or finished:
                shown = sample_for(check.evaluator, last, case.user, replies) if case.user else last
                yield Task(check, None, _with_all_said(shown, replies, check))

    def _evaluate(self, task: Task) -> Awaitable[CheckResult]:
        evaluator = task.check.evaluator
        evaluate: Callable[[], Any] = partial(evaluator.evaluate, task.check.expected, task.sample)
        if _may_block(type(evaluator).evaluate):
            evaluate = partial(self._off_the_loop, evaluate)
        return self._guarded(task, evaluate)

    async def _judge(self, task: Task) -> CheckResult:
        def with_draw(draw: int) -> Awaitable[CheckResult]:
            return self._evaluate(task._replace(sample=replace(task.sample, draw=draw)))

        result = await self._evaluate(task)
        return await confirmed(result, task.sample.draw, with_draw) if result.hard else result

    async def _off_the_loop(self, evaluate: Callable[[], Any]) -> Any:
        """On the loop, a slow check would add to the latency of every call in flight."""
        async with self._resources.get(_one_at_a_time):
            result = await in_thread(evaluate)
        return await result if inspect.isawaitable(result) else result

    async def _guarded(
        self, task: Task, evaluate: Callable[[], CheckResult | Awaitable[CheckResult]]
    ) -> CheckResult:
        CURRENT_CHECK.set(task.check.key)
        result, is_final = await guarded_result(task.check, evaluate)
        self.errors_are_final |= is_final
        return _labelled(result, task)


def _trial_of(answer: Answer, **scored: Any) -> Trial:
    return Trial(
        replies=answer.replies,
        error=answer.error,
        traceback=answer.traceback,
        first_attempt_failed=answer.first_attempt_failed,
        observations=answer.observations,
        **scored,
    )


def _of_a_failed_trial(results: list[CheckResult], replies: int, turns: int) -> list[CheckResult]:
    """The results to keep for a trial that ended in an error.

    It has failed anyway, so evaluator errors are dropped. So are the passes of a reply that was no
    answer.
    """
    unanswered = (None, turns - 1) if replies >= turns else ()
    return [
        each
        for each in results
        if each.outcome != "error" and not (each.outcome == "passed" and each.turn in unanswered)
    ]


def _lacks_assertions(stored: CheckResult, check: Check) -> bool:
    """A failure that was stored without them would excuse the other release's failure of any."""
    has_several = len(check.evaluator.assertions(check.expected)) > 1
    return stored.outcome == "failed" and has_several and not stored.assertions


def _is_a_reply(reply: Reply) -> bool:
    """The spans of a call that crashed can break a prohibition, and show nothing else."""
    return not (reply.traced and reply.traced.has_no_reply)


def _with_all_said(sample: Sample, replies: list[Reply], check: Check) -> Sample:
    """Give a check that forbids something the text of every message, not only of the last.

    A rule also gets the reasoning that came in the text. A judge does not, since it would take a
    thought for a statement.
    """
    if not check.evaluator.reads_every_turn:
        return sample
    said: list[str] = []
    for reply in replies:
        thought = [reply.inline_reasoning] if reply.inline_reasoning and not check.judged else []
        said += [*(reply.earlier_outputs or ()), *thought, reply.output]
    if len(said) == 1:
        return sample
    return replace(sample, reply=sample.reply.model_copy(update={"output": "\n".join(said)}))


@cache
def _may_block(evaluate: Callable[..., Any]) -> bool:
    is_ours = evaluate.__module__.startswith("pytest_aigate.")
    return not is_ours and not inspect.iscoroutinefunction(evaluate)


def _one_at_a_time(_: Resources) -> asyncio.Lock:
    """Users' evaluators need not be thread-safe."""
    return asyncio.Lock()


@cache
def _bare_pass(check: str, turn: int | None, score: float) -> CheckResult:
    """Most results are one of these few, and nothing changes a result once it is labelled."""
    return CheckResult(outcome="passed", check=check, turn=turn, score=score)


def _labelled(result: CheckResult, task: Task) -> CheckResult:
    evaluator, failed = task.check.evaluator, result.outcome == "failed"
    if vars(result) == vars(BARE_PASS) and not evaluator.compares:
        return _bare_pass(evaluator.key, task.turn, evaluator.scale[1])
    update: dict[str, Any] = {"check": evaluator.key}
    if task.turn is not None:
        update["turn"] = task.turn
    if failed or result.hard:
        update["hard"] = failed and (result.hard or task.check.hard)
        update["component"] = result.component or evaluator.component
    names = evaluator.assertions(task.check.expected) if failed else ()
    if names or result.assertions:
        unmet = {name for name in names if result.assertions.get(name) is False} or set(names)
        update["assertions"] = {name: name not in unmet for name in names if len(names) > 1}
    if result.score is None and result.outcome in ("passed", "failed") and not evaluator.compares:
        update["score"] = evaluator.scale[not failed]
    return result.model_copy(update=update)
