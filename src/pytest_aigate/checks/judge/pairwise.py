"""The `pairwise` check: a judge compares the two releases' answers, unnamed, in both orders."""

from collections.abc import Iterable
from functools import partial
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from pytest_aigate.calls.caller import together
from pytest_aigate.checks.base import REFERENCE, Sample
from pytest_aigate.checks.judge import prompts
from pytest_aigate.checks.judge.base import Judged, majority
from pytest_aigate.checks.judge.client import Judge, judges
from pytest_aigate.checks.judge.question import Question, answer_text, last_question, request_text
from pytest_aigate.checks.judge.rubrics import dimension_line, require_distinct, slug
from pytest_aigate.checks.rules.shorthand import true_or
from pytest_aigate.config.settings import Settings
from pytest_aigate.records.check_result import CheckResult, Winner
from pytest_aigate.records.metrics import Metric
from pytest_aigate.records.win_rates import win_rates_in
from pytest_aigate.util.models import CRITERIA_NAMES, AnyCase, Strict, Text

Choice = Literal["A", "B", "tie"]
Confidence = Literal["low", "medium", "high"]

_CONFIDENCES = get_args(Confidence)
_SHAPE = {"reason": str, "better": ("A", "B", "tie")}
_SWAPPED: dict[str, Choice] = {"A": "B", "B": "A", "tie": "tie"}
_WINNERS: dict[str, Winner] = {"A": "baseline", "B": "candidate", "tie": "tie"}
# A judge that chooses by position always picks the answer shown first, or always the second. In
# these keys, A is the baseline's answer.
_POSITION_COUNTS = {("A", "B"): "pairwise_first", ("B", "A"): "pairwise_second"}


def _without_meanings(value: object) -> object:
    is_names = isinstance(value, list) and all(isinstance(each, str) for each in value)
    return dict.fromkeys(value, "") if isinstance(value, list) and is_names else value


_Dimensions = Annotated[
    dict[Text, str],
    Field(max_length=20),
    BeforeValidator(_without_meanings, json_schema_input_type=dict[str, str] | list[Text]),
]


class Criterion(Strict):
    criterion: Text | None = Field(default=None, validation_alias=CRITERIA_NAMES)
    """What makes one answer better. By default, following the request correctly."""
    dimensions: _Dimensions = {}
    """Also choose a winner for each of these: a list of names, or each name with its meaning."""
    min_confidence: Annotated[Confidence, AnyCase] | None = None
    """Ask the judge how sure it is. A choice with less confidence than this is undecided."""

    @model_validator(mode="after")
    def _has_distinct_dimensions(self) -> Self:
        require_distinct(self.dimensions)
        return self

    @property
    def text(self) -> str:
        """The criterion as the judge reads it."""
        lines = [self.criterion or prompts.DEFAULT_CRITERION]
        if self.dimensions:
            lines += ["", prompts.PAIRWISE_DIMENSIONS]
            lines += [dimension_line(name, meaning) for name, meaning in self.dimensions.items()]
        if self.min_confidence:
            lines += ["", prompts.PAIRWISE_CONFIDENCE]
        return "\n".join(lines)


def reconcile(one: str | None, other: str | None) -> str:
    """The choice that both orders agree on. One that changes with the order is no preference."""
    return one if one is not None and one == other else "undecided"


def compared_texts(baseline: Sample, candidate: Sample) -> tuple[str, str, str]:
    """The request and the two answers, or whole conversations if their earlier turns differ."""
    if baseline.input == candidate.input:
        return request_text(candidate), answer_text(baseline.reply), answer_text(candidate.reply)
    old, new = (
        f"{request_text(each)}\n\nassistant: {answer_text(each.reply)}"
        for each in (baseline, candidate)
    )
    return last_question(candidate), old, new


class Pairwise(Judged[Criterion]):
    key = "pairwise"
    reads_of_a_simulation = "transcript"
    expects = true_or(Criterion, "criterion", Text, if_false="write true or a criterion")
    description = "Judged: which release answered better. It feeds win rates, not the pass rate."
    compares = True
    shows_files = True
    tasks = (prompts.PAIRWISE, prompts.DEFAULT_CRITERION)
    calls_per_judge = 2

    async def compare(
        self, expected: Criterion, baseline: Sample, candidate: Sample
    ) -> CheckResult:
        request, old, new = compared_texts(baseline, candidate)
        if old.strip() == new.strip():
            return CheckResult(outcome="passed", winner="tie", message="the answers are identical")
        task = prompts.PAIRWISE.format(criterion=expected.text)
        by_dimension = {"dimensions": dict.fromkeys(expected.dimensions, _SHAPE)}
        shape = (by_dimension if expected.dimensions else {}) | _SHAPE
        shape |= {"confidence": _CONFIDENCES} if expected.min_confidence else {}
        shared = {"request": request, "reference": candidate.expect[REFERENCE]}
        asked = partial(Question, "comparison", task, shape=shape, files=candidate.files)
        orders = [
            asked(shared | {"answer_A": a, "answer_B": b}) for a, b in ((old, new), (new, old))
        ]
        panel = candidate.resources.get(judges)
        votes = await together(_vote(judge, orders, expected, candidate) for judge in panel)
        winner: Winner = majority([each["winner"] for each in votes]) or "undecided"
        speaker = next((each for each in votes if each["winner"] == winner), None)
        winners: dict[str, Winner] = {
            name: majority([each["dimensions"][name]["winner"] for each in votes]) or "undecided"
            for name in expected.dimensions
        }
        parts = [f"{name}: {each}" for name, each in winners.items()]
        return CheckResult(
            outcome="undecided" if winner == "undecided" else "passed",
            winner=winner,
            winners={slug(name): each for name, each in winners.items()} or None,
            message="; ".join([*parts, speaker["reason"] if speaker else "the panel is split"]),
            details=list(votes),
        )

    def metrics(
        self, expected: Criterion, task_type: str | None, settings: Settings
    ) -> Iterable[Metric]:
        return [each for name in expected.dimensions for each in win_rates_in(slug(name))]


async def _vote(
    judge: Judge, orders: list[Question], expected: Criterion, sample: Sample
) -> dict[str, Any]:
    first, second = await together(judge.ask(each, sample.spend, sample.draw) for each in orders)
    vote = {"judge": judge.settings.model} | _of_both_orders(first, second)
    counts, choices = sample.spend.counts, (first["better"], _SWAPPED[second["better"]])
    counts["pairwise_judged"] += 1
    if vote["winner"] != "undecided":
        counts["pairwise_consistent"] += 1
    elif choices in _POSITION_COUNTS:
        counts[_POSITION_COUNTS[choices]] += 1
    if expected.min_confidence:
        least = min(first["confidence"], second["confidence"], key=_CONFIDENCES.index)
        vote |= {"confidence": least, "reason": f"{least} confidence; {vote['reason']}"}
        if _CONFIDENCES.index(least) < _CONFIDENCES.index(expected.min_confidence):
            vote["winner"] = "undecided"
    if "dimensions" in first:
        vote["dimensions"] = {
            name: _of_both_orders(each, second["dimensions"][name])
            for name, each in first["dimensions"].items()
        }
    return vote


def _of_both_orders(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    named = [_WINNERS[first["better"]], _WINNERS[_SWAPPED[second["better"]]]]
    winner = reconcile(*named)
    reason = f"with the baseline as A and the candidate as B: {first['reason']}"
    if winner == "undecided":
        reason = f"the orders disagree: {named[0]} with the baseline first, then {named[1]}"
    reasons = [first["reason"], second["reason"]]
    return {"winner": winner, "reason": reason, "orders": named, "reasons": reasons}
