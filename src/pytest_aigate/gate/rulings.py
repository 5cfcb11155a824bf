"""What a judge left open in a case, and the case once that is ruled on."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

from pytest_aigate.evaluators.result import CheckResult
from pytest_aigate.gate.records import Ruling
from pytest_aigate.golden.case import CaseInfo
from pytest_aigate.metrics import Metric
from pytest_aigate.releases.base import SIDES, Side
from pytest_aigate.replies.reply import Reply
from pytest_aigate.running.results import CaseResult, Pair, Run
from pytest_aigate.text import digest

_WINNERS = {"accept": "tie", "reject": "baseline", "prefer": "candidate"}


@dataclass(frozen=True, slots=True)
class Question:
    """A check on one answer, or a comparison of two, that a person could rule on."""

    info: CaseInfo
    pair: Pair
    side: Side | None
    """None for a comparison."""
    check: CheckResult

    @property
    def is_open(self) -> bool:
        return (self.check.outcome if self.side else self.check.winner) == "undecided"

    @property
    def runs(self) -> list[Run]:
        sides = [self.side] if self.side else SIDES
        return [run for side in sides if (run := self.pair.run(side))]

    @property
    def subject(self) -> str:
        """The same for the same case, check and answers, whichever run or release gave them."""
        answers = [run.digest for run in self.runs]
        about = [self.info.id, self.info.hash, self.check.check, self.check.turn]
        return digest([*about, *answers]) if all(answers) else ""


def questions(result: CaseResult, info: CaseInfo, waived: Collection[str]) -> Iterator[Question]:
    """Hard failures are not among them: no ruling clears one."""
    for pair in result.pairs:
        if pair.stage == "dropped":
            continue
        for side in SIDES:
            for check in run.checks if (run := pair.run(side)) else ():
                applied = check.outcome in ("passed", "failed", "undecided")
                if applied and not check.hard and check.check not in waived:
                    yield Question(info, pair, side, check)
        yield from (Question(info, pair, None, check) for check in pair.comparisons)


def is_undecided(result: CaseResult) -> bool:
    for pair in result.pairs:
        for run in (pair.baseline, pair.candidate):
            for check in run.checks if run else ():
                if check.outcome == "undecided":
                    return True
        for check in pair.comparisons:
            if check.winner == "undecided":
                return True
    return False


def comparison_winner(result: CaseResult) -> str | None:
    """Over the screening pairs. Undecided if the undecided comparisons could change who leads."""
    pairs = (pair for pair in result.pairs if pair.stage == "screening")
    winners = [each.winner for pair in pairs for each in pair.comparisons]
    if not winners:
        return None
    lead, open_ = winners.count("candidate") - winners.count("baseline"), winners.count("undecided")
    if abs(lead) > open_:
        return "candidate" if lead > 0 else "baseline"
    return "undecided" if open_ else "tie"


def open_questions(result: CaseResult, info: CaseInfo, waived: Collection[str]) -> list[Question]:
    """Those that could change something. A finished case with any is undecided."""
    if result.missing or not is_undecided(result):
        return []
    close = comparison_winner(result) == "undecided"
    found = questions(result, info, waived)
    return [each for each in found if each.is_open and (each.side or close)]


def in_favour_of(winner: Side) -> Callable[[Question], Ruling]:
    """The rulings that are best for one release. An answer that both gave gets one ruling."""

    def rule(question: Question) -> Ruling:
        if question.side is None:
            return "prefer" if winner == "candidate" else "reject"
        old, new = question.pair.baseline, question.pair.candidate
        shared = old and new and old.digest and old.digest == new.digest
        return "accept" if ("candidate" if shared else question.side) == winner else "reject"

    return rule


def ruled(
    result: CaseResult, rulings: list[tuple[Question, Ruling]], metrics: Mapping[str, Metric]
) -> CaseResult:
    """A copy in which these questions have these answers."""
    answers = {(id(q.pair), q.side, id(q.check)): _answer(q, each, metrics) for q, each in rulings}
    return _rewritten(result, lambda pair, side, c: answers.get((id(pair), side, id(c)), c))


def _answer(question: Question, ruling: Ruling, metrics: Mapping[str, Metric]) -> CheckResult:
    check, passed = question.check, ruling != "reject"
    if question.side is None:
        return check.model_copy(update={"winner": _WINNERS[ruling]})
    update: dict[str, object] = {
        "outcome": "passed" if passed else "failed",
        "hard": not passed and check.check in question.info.hard,
    }
    if check.score is None and (metric := metrics.get(check.check)) and metric.bounded:
        update["score"] = metric.best if passed else metric.worst
    return check.model_copy(update=update)


def without_trace(result: CaseResult) -> CaseResult:
    """Small enough to keep until the run ends, and enough to rule on."""
    quiet = {"message": "", "details": None}
    bare = _rewritten(result, lambda pair, side, check: check.model_copy(update=quiet))
    for run in (run for side in SIDES for run in bare.runs(side)):
        run.replies = [_blank_reply(reply.model_turns) for reply in run.replies]
    bare.input, bare.expected = None, {}
    return bare


@lru_cache(maxsize=64)
def _blank_reply(model_turns: int) -> Reply:
    return Reply(model_turns=model_turns)


def _rewritten(
    result: CaseResult, change: Callable[[Pair, Side | None, CheckResult], CheckResult]
) -> CaseResult:
    def of_pair(pair: Pair) -> Pair:
        update: dict[str, object] = {
            side: run.model_copy(update={"checks": [change(pair, side, c) for c in run.checks]})
            for side in SIDES
            if (run := pair.run(side))
        }
        update["comparisons"] = [change(pair, None, each) for each in pair.comparisons]
        return pair.model_copy(update=update)

    return result.model_copy(update={"pairs": list(map(of_pair, result.pairs))})
