"""Checks on how a call or a conversation went: `status`, `budget` and `ends_in_time`.

Every case with a simulated user has `ends_in_time`.
"""

import math
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from pytest_aigate.checks.base import Evaluator, Sample, not_reported
from pytest_aigate.checks.rules.shorthand import NO_OFF_SWITCH
from pytest_aigate.records.check_result import CheckResult
from pytest_aigate.records.conversation import USER_TURNS
from pytest_aigate.records.metrics import Metric
from pytest_aigate.records.reply import Usage
from pytest_aigate.util.errors import EvaluatorError
from pytest_aigate.util.models import Count, NonNegative, Strict, as_list
from pytest_aigate.util.text import counted


class Status(Evaluator[list[int]]):
    key = "status"
    expects = Annotated[
        list[Annotated[int, Field(ge=100, le=599)]],
        Field(min_length=1),
        BeforeValidator(as_list, json_schema_input_type=int | list[int]),
    ]
    description = "An HTTP release answers with this status, or one of these."
    component = "permission"
    reads_the_answer = False

    def evaluate(self, expected: list[int], sample: Sample) -> CheckResult:
        status = sample.reply.status
        if status is None:
            raise not_reported("HTTP status", "use this check with an HTTP release")
        wanted = " or ".join(map(str, expected))
        return CheckResult.of(None if status in expected else f"status {status}, not {wanted}")

    def accepts_status(self, expected: list[int], status: int) -> bool:
        """This check is about who is let in, so a 403 is a reply to check, not a failed call."""
        return status in expected or status == 403


class Limits(Strict):
    max_latency_ms: NonNegative | None = None
    max_cost: NonNegative | None = None
    max_tokens: Count | None = None
    """Input and output together."""

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if all(limit is None for _, limit in self):
            raise ValueError("this checks nothing; give max_latency_ms, max_cost or max_tokens")
        return self


class CallBudget(Evaluator[Limits]):
    key = "budget"
    expects = Limits
    description = "This call stays within these limits."
    component = "operations"
    reads_the_answer = False

    def evaluate(self, expected: Limits, sample: Sample) -> CheckResult:
        usage = sample.reply.usage or Usage()
        measures = (
            ("latency_ms", sample.reply.latency_ms, 'add "latency_ms" to the recording'),
            ("cost", usage.cost, "return usage.cost, or set cost_per_call or [prices]"),
            ("tokens", usage.tokens, "return usage.input_tokens and output_tokens"),
        )
        over, unknown = [], []
        for name, value, fix in measures:
            limit = getattr(expected, f"max_{name}")
            if limit is None:
                continue
            if value is None:
                unknown.append(not_reported(name, sample.reply.gap_in("usage") or fix))
            elif round(value, 12) > limit:  # a sum of prices is not exact
                over.append((f"max_{name}", f"{name} is {value:,.10g}, over {limit:,.10g}"))
        if unknown and not over:
            raise unknown[0]
        return CheckResult.of_assertions(over)

    def assertions(self, expected: Limits) -> list[str]:
        return [name for name, limit in expected if limit is not None]


_USER_TURNS_METRIC = Metric(
    USER_TURNS,
    "Mean number of messages that a simulated user had to send.",
    higher_is_better=False,
    high=math.inf,
)


def _only_true(value: bool) -> bool:
    if not value:
        raise ValueError(NO_OFF_SWITCH)
    return value


class EndsInTime(Evaluator[bool]):
    key = "ends_in_time"
    expects = Annotated[bool, AfterValidator(_only_true)]
    description = "The simulated user is done within max_turns. Every case with `user` has it."
    all_metrics = (_USER_TURNS_METRIC,)

    def demands_an_answer(self, expected: bool) -> bool:
        return False

    def evaluate(self, expected: bool, sample: Sample) -> CheckResult:
        response = sample.replies[-1].simulated_user if sample.replies else None
        if response is None:
            raise EvaluatorError("it needs a case with `user`", retryable=False)
        turns, problem = len(sample.replies), None
        if response.ending == "max_turns":
            problem = f"the user was still not done after {counted(turns, 'turn')} (max_turns)"
        return CheckResult.of(problem, metrics={USER_TURNS: turns})


def without_a_lone_pass(results: list[CheckResult]) -> list[CheckResult]:
    """Ending in time must not pass a trial to which none of the case's own checks applied."""
    own = {each.outcome for each in results if each.check != EndsInTime.key}
    if own != {"not_applicable"}:
        return results
    idle = {"outcome": "not_applicable", "score": None}
    return [each.model_copy(update=idle) if each.outcome == "passed" else each for each in results]
