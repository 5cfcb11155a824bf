"""What a judge left open in a case, and the case once that is ruled on."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from pytest_aigate.records.case_info import CaseInfo
from pytest_aigate.records.check_result import CheckResult
from pytest_aigate.records.conversation import UserResponse
from pytest_aigate.records.journal_entries import Ruling
from pytest_aigate.records.metrics import Metric
from pytest_aigate.records.reply import Reply, simulator_fault_in
from pytest_aigate.records.results import CaseResult, Pair, Trial
from pytest_aigate.records.sides import SIDES, Side
from pytest_aigate.util.text import digest

_WINNERS = {"accept": "tie", "reject": "baseline", "prefer": "candidate"}


class ReviewQuestion(NamedTuple):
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
    def runs(self) -> list[Trial]:
        sides = [self.side] if self.side else SIDES
        return [trial for side in sides if (trial := self.pair.trial(side))]

    @property
    def subject(self) -> str:
        """The same for the same case, check and answers, whichever run or release gave them."""
        answers = [trial.digest for trial in self.runs]
        about = [self.info.id, self.info.hash, self.check.check, self.check.turn]
        return digest([*about, *answers]) if all(answers) else ""


def questions(
    result: CaseResult, info: CaseInfo, waived: Collection[str]
) -> Iterator[ReviewQuestion]:
    """Hard failures are not among them: no ruling clears one."""
    for pair in result.pairs:
        if pair.stage == "dropped":
            continue
        for side in SIDES:
            for check in trial.checks if (trial := pair.trial(side)) else ():
                applied = check.outcome in ("passed", "failed", "undecided")
                if applied and not check.hard and check.check not in waived:
                    yield ReviewQuestion(info, pair, side, check)
        yield from (ReviewQuestion(info, pair, None, check) for check in pair.comparisons)


def is_undecided(result: CaseResult) -> bool:
    for pair in result.pairs:
        for trial in (pair.baseline, pair.candidate):
            for check in trial.checks if trial else ():
                if check.outcome == "undecided":
                    return True
        for check in pair.comparisons:
            if check.winner == "undecided":
                return True
    return False


def comparison_winner(result: CaseResult, dimension: str = "") -> str | None:
    """Over the screening pairs. Undecided if the undecided comparisons could change who leads."""
    pairs = (pair for pair in result.pairs if pair.stage == "screening")
    comparisons = (each for pair in pairs for each in pair.comparisons)
    winners = [(each.winners or {}).get(dimension, each.winner) for each in comparisons]
    if not winners:
        return None
    lead, open_ = winners.count("candidate") - winners.count("baseline"), winners.count("undecided")
    if abs(lead) > open_:
        return "candidate" if lead > 0 else "baseline"
    return "undecided" if open_ else "tie"


def open_questions(
    result: CaseResult, info: CaseInfo, waived: Collection[str]
) -> list[ReviewQuestion]:
    """The questions whose answers could change a result. A finished case with one is undecided."""
    if result.missing or not is_undecided(result):
        return []
    close = comparison_winner(result) == "undecided"
    found = questions(result, info, waived)
    return [each for each in found if each.is_open and (each.side or close)]


def in_favour_of(winner: Side) -> Callable[[ReviewQuestion], Ruling]:
    """The rulings that are best for one release. An answer that both gave gets one ruling."""

    def rule(question: ReviewQuestion) -> Ruling:
        if question.side is None:
            return "prefer" if winner == "candidate" else "reject"
        old, new = question.pair.baseline, question.pair.candidate
        shared = old and new and old.digest and old.digest == new.digest
        return "accept" if ("candidate" if shared else question.side) == winner else "reject"

    return rule


def ruled(
    result: CaseResult, rulings: list[tuple[ReviewQuestion, Ruling]], metrics: Mapping[str, Metric]
) -> CaseResult:
    """A copy in which these questions have these answers."""
    answers = {(id(q.pair), q.side, id(q.check)): _answer(q, each, metrics) for q, each in rulings}
    return _rewritten(result, lambda pair, side, c: answers.get((id(pair), side, id(c)), c))


def _answer(question: ReviewQuestion, ruling: Ruling, metrics: Mapping[str, Metric]) -> CheckResult:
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
    for trial in (trial for side in SIDES for trial in bare.trials(side)):
        trial.replies = list(map(_without_text, trial.replies))
    bare.input, bare.user, bare.expected = None, None, {}
    return bare


def _without_text(reply: Reply) -> Reply:
    if simulator_fault_in([reply]):  # a dropped trial, of which only that is still asked
        return Reply(simulated_user=UserResponse(ending="simulator_fault"))
    if reply.usage and reply.usage.cached_tokens is not None:  # for cache_hit_rate
        return Reply(model_turns=reply.model_turns, usage=reply.usage)
    return _blank_reply(reply.model_turns)


@lru_cache(maxsize=64)
def _blank_reply(model_turns: int) -> Reply:
    return Reply(model_turns=model_turns)


def _rewritten(
    result: CaseResult, change: Callable[[Pair, Side | None, CheckResult], CheckResult]
) -> CaseResult:
    def of_pair(pair: Pair) -> Pair:
        update: dict[str, object] = {
            side: trial.model_copy(update={"checks": [change(pair, side, c) for c in trial.checks]})
            for side in SIDES
            if (trial := pair.trial(side))
        }
        update["comparisons"] = [change(pair, None, each) for each in pair.comparisons]
        return pair.model_copy(update=update)

    return result.model_copy(update={"pairs": list(map(of_pair, result.pairs))})
