"""Runs a case on the model's kept replies first, and live only if the change touches it.

Kept replies choose where to look. A case that differs on them in any way runs live, as it would
without them, so they are never set against a live reply.
"""

import asyncio
import random
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from pytest_aigate.calls.spending import CaseSpend
from pytest_aigate.cases.case import Case
from pytest_aigate.config.settings import ReuseSettings
from pytest_aigate.gate.gross_changes import is_grossly_slower
from pytest_aigate.records.results import CaseResult
from pytest_aigate.records.reuse import Reused
from pytest_aigate.records.sides import SIDES, Side
from pytest_aigate.records.stops import RunStopped, StopReason
from pytest_aigate.releases.base import Answer
from pytest_aigate.releases.recorded.index import input_hash
from pytest_aigate.runner import draws
from pytest_aigate.runner.case_runner import CaseRun, CaseRunner
from pytest_aigate.runner.old_forms import run_with_old_forms
from pytest_aigate.runner.request_changes import exchanges_of
from pytest_aigate.runner.reruns import fault_of
from pytest_aigate.store.kept_draws import FORMAT, MOST_DRAWS, Draw, KeptCase, put_aside, read_case
from pytest_aigate.util.text import digest

_NO_KEY = {401, 403}
_FINISHED_IN_ADVANCE = 3


class _OnKeptReplies(CaseRun):
    """Checks the answers that it is given, and asks for no others."""

    async def check(self, pairs: list[dict[Side, Answer]]) -> CaseResult:
        self._replayed, self._fail_fast = pairs, False
        self._design = replace(self._design, repetitions=len(pairs), confirm=False, steady=False)
        return await self.finish()

    async def _ask(self, side: Side, index: int) -> tuple[Answer, bool]:
        return self._replayed[index][side], False


class Reuse:
    def __init__(
        self,
        runner: CaseRunner,
        settings: ReuseSettings,
        run_id: str,
        may_keep: Callable[[Case], bool],
        must_run_live: Callable[[Case], bool],
        old_forms: Mapping[str, Sequence[Case]],
    ) -> None:
        self._runner, self._settings, self._run_id = runner, settings, run_id
        self._may_keep, self._must_run_live, self._old_forms = may_keep, must_run_live, old_forms
        self._root, self._privacy = runner.resources.settings.root, runner.resources.privacy
        self._audits: dict[str, asyncio.Future[bool]] = {}
        """For each kept model: whether it still answered, in the first case that ran live."""
        self._due = random.random()
        """Grows by the live share with each untouched case. At 1, a case runs live."""
        self._may_finish = _FINISHED_IN_ADVANCE
        """How many touched draws may yet be finished live. Each repeated draw pays for one."""
        for answerer in runner.answerers.values():
            answerer.ignore = settings.ignore

    def kept(self, case: Case) -> KeptCase | None:
        is_replayable = "baseline" in self._runner.answerers and case.id not in self._old_forms
        if is_replayable and self._may_keep(case):
            return read_case(self._root, self._name(case), self._settings.max_age_days)
        return None

    def _name(self, case: Case) -> str:
        return digest([case.id, input_hash(case), self._settings.ignore]) + ".json"

    async def run(self, case: Case, waived: Collection[str], priority: int) -> CaseResult:
        spend, kept = CaseSpend(case.id, priority, verdicts={}), self.kept(case)
        spend.kept_verdicts = kept.verdicts if kept else {}
        found = await self._replay(case, kept, waived, spend) if kept else Reused()
        spend.kept_verdicts = {}
        if isinstance(found, Reused):
            return await self._live(case, waived, spend, found, None)
        assert kept is not None
        models = {model for draw in kept.draws for model in draw.models}
        is_sampled, first_of = self._is_sampled(case, models)
        if not is_sampled and not self._must_run_live(case):
            audits = [asyncio.shield(self._audits[m]) for m in models & self._audits.keys()]
            if all(await asyncio.gather(*audits)):
                return found
            return await self._live(case, waived, spend, Reused(), None)
        is_current = False
        try:
            result = await self._live(case, waived, spend, Reused(untouched=1), kept)
            is_current = not result.missing and not _has_another_model(result, kept)
            return result
        finally:
            for audit in first_of:
                audit.set_result(is_current)

    def _is_sampled(self, case: Case, models: set[str]) -> tuple[bool, list[asyncio.Future[bool]]]:
        """Whether an untouched case runs live all the same, and the audits that it then settles."""
        if not self._settings.live_share:
            return False, []
        new = {model: asyncio.Future[bool]() for model in models - self._audits.keys()}
        self._audits |= new
        self._due += self._settings.live_share
        is_drawn = bool(new) or self._due >= 1 or self._settings.live_share == 1
        self._due -= is_drawn
        return is_drawn or case.risk == "high", list(new.values())

    async def _replay(
        self, case: Case, kept: KeptCase, waived: Collection[str], spend: CaseSpend
    ) -> CaseResult | Reused:
        """The result on the kept replies, if the case is untouched."""
        answerers, ignore = self._runner.answerers, self._settings.ignore
        hosts = {host for draw in kept.draws for host in draw.hosts}
        pairs: list[dict[Side, Answer]] = []
        slower = []
        for draw in kept.draws:
            async with self._runner.leaks.among_others():
                replays = (answerers[side].replay(case, draw.turns, spend) for side in SIDES)
                old, new = await asyncio.gather(*replays)
                if not draws.repeats(old, draw, hosts, ignore):
                    again = await answerers["baseline"].replay(case, draw.turns, spend)
                    return draws.what_varies(old, again, ignore, self._privacy)
            if not draws.repeats(new, draw, hosts, ignore):
                return Reused(suspect=await self._is_suspect(case, draw, old, new, waived, spend))
            self._may_finish += 1
            extra_ms = _take_latency(new) - _take_latency(old)
            slower.append(is_grossly_slower(draw.latency_ms, draw.latency_ms + extra_ms))
            pairs.append({"baseline": old, "candidate": new})
        result = await _OnKeptReplies(self._runner, case, waived, spend).check(pairs)
        if all(slower) or not _is_graded_alike(result) or _could_block(result, waived):
            return Reused()
        trials = [trial for side in SIDES for trial in result.trials(side)]
        share = self._runner.design(case).repetitions / len(kept.draws)
        result.reused = Reused(
            untouched=1,
            replayed=1,
            saved_calls=share * sum(len(exchanges_of(trial)) for trial in trials),
            saved_cost=share * sum(trial.cost or 0 for trial in trials),
            recorded_at=min(draw.at for draw in kept.draws),
        )
        result.memory_key, result.same_answers, result.repeats = "", False, {}
        return result

    async def _is_suspect(
        self,
        case: Case,
        draw: Draw,
        old: Answer,
        new: Answer,
        waived: Collection[str],
        spend: CaseSpend,
    ) -> bool:
        """Finish a touched draw live. Screening alone would have to meet its path a second time."""
        if not self._may_finish or all(each.get("status") != 200 for each in exchanges_of(new)):
            return False
        self._may_finish -= 1
        async with self._runner.leaks.among_others():
            candidate = self._runner.answerers["candidate"]
            new = await candidate.replay(case, draw.turns, spend, goes_on_live=True)
        checking = _OnKeptReplies(self._runner, case, waived, spend)
        return not _is_graded_alike(await checking.check([{"baseline": old, "candidate": new}]))

    async def _live(
        self,
        case: Case,
        waived: Collection[str],
        spend: CaseSpend,
        reused: Reused,
        still_good: KeptCase | None,
    ) -> CaseResult:
        runner, old = self._runner, self._old_forms.get(case.id, ())
        if old:
            priority, verdicts = spend.priority, spend.verdicts
            result = await run_with_old_forms(runner, case, old, waived, priority, verdicts)
        else:
            least_pairs = reused.suspect * runner.screening.thresholds.losses
            result = await CaseRun(runner, case, waived, spend).finish(least_pairs)
        result.reused = reused
        reused.unseen = int(not result.missing and not _statuses(result, "candidate"))
        for of_the_form, form in zip((result, *result.old_forms), (case, *old), strict=True):
            self._require_a_model(of_the_form, form)
        # The first draws, whether they passed or not. Any other choice would flatter the release.
        first = [trial for trial in result.trials("candidate", "screening") if not trial.reused]
        if result.missing or not self._may_keep(case):
            return result
        made = [
            draws.as_a_draw(t, self._settings.ignore, self._privacy) for t in first[:MOST_DRAWS]
        ]
        if all(made):
            if still_good and not _has_another_model(result, still_good):
                made += still_good.draws
            newest = list(filter(None, made[:MOST_DRAWS]))
            kept = KeptCase(format=FORMAT, draws=newest, verdicts=spend.verdicts or {})
            put_aside(self._root, self._run_id, self._name(case), kept)
        return result

    def _require_a_model(self, result: CaseResult, case: Case) -> None:
        """With no key, an application may apologise on both sides, while the other cases pass."""
        may_have_no_key = not self._settings.live_share
        statuses = {side: _statuses(result, side) for side in SIDES}
        # An SDK that finds no key sends nothing, and some clients are not observed.
        is_silent = may_have_no_key and not any(statuses.values())
        is_in_doubt = is_silent and (self.kept(case) or not _needs_no_model(result, case))
        for side in SIDES[:1] if result.diagnosis else SIDES:  # a failure stays a FAIL
            got = statuses[side]
            is_unanswered = got and got <= {None, *_NO_KEY}
            is_refused = got & _NO_KEY or (got and 200 not in got)
            if is_unanswered or is_in_doubt or (is_refused and may_have_no_key):
                stop = RunStopped(
                    StopReason.RELEASE_UNAVAILABLE,
                    f"case '{case.id}' has to run live, but the model did not answer the {side}; "
                    "run the gate where it has the model's key",
                )
                self._runner.resources.caller.stop(stop)
                result.missing = fault_of(side, stop)


def _statuses(result: CaseResult, side: Side) -> set[int | None]:
    return {each.get("status") for trial in result.trials(side) for each in exchanges_of(trial)}


def _needs_no_model(result: CaseResult, case: Case) -> bool:
    """It can pass, and it connects to nothing."""
    trials = [trial for side in SIDES for trial in result.trials(side)]
    turns = [turn for trial in trials for turn in trial.observations]
    can_pass = any(trial.passes(case.counted_checks) is not False for trial in trials)
    return can_pass and all(turn.is_whole and not turn.hosts for turn in turns)


def _take_latency(answer: Answer) -> float:
    """A replay's time may send its case live, and is no figure of the run."""
    total = sum(reply.latency_ms or 0 for reply in answer.replies)
    for reply in answer.replies:
        reply.latency_ms = None
    return total


def _is_graded_alike(result: CaseResult) -> bool:
    old, new = (
        [(c.check, c.outcome, c.assertions) for trial in result.trials(side) for c in trial.checks]
        for side in SIDES
    )
    return old == new


def _could_block(result: CaseResult, waived: Collection[str]) -> bool:
    checks = (check for trial in result.trials("candidate") for check in trial.checks)
    blocking = (c.hard or c.outcome == "undecided" for c in checks if c.check not in waived)
    return bool(result.missing) or any(blocking)


def _has_another_model(result: CaseResult, kept: KeptCase) -> bool:
    """A draw may take another path, so one model more or one less shows nothing."""
    then = {model for draw in kept.draws for model in draw.models}
    now = {model for trial in result.trials("candidate") for model in draws.models_in(trial)}
    return not now or bool(now - then and then - now)
