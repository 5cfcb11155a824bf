"""What running a case produces. The journal stores these."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any, Literal

from pydantic import Field, JsonValue

from pytest_aigate.privacy.filter import Private
from pytest_aigate.records.behaviour import Conduct
from pytest_aigate.records.check_result import CheckResult, Component
from pytest_aigate.records.files import SentFile
from pytest_aigate.records.reply import Reply
from pytest_aigate.records.request_change import RequestChange
from pytest_aigate.records.reuse import Reused
from pytest_aigate.records.sides import Side
from pytest_aigate.records.spending import Spending
from pytest_aigate.util.models import Record

Stage = Literal[
    "screening",
    "confirmation",  # the pairs that follow up a failure
    "solo",  # the live release alone, after the stored one ran out
    "high_risk",  # fresh pairs for a high-risk case, which enter no other figure
    "leak",  # asked right after the case whose text turned up in its reply
    "behaviour",  # to confirm a new tool, or users who give up; they enter no pass rate
    "dropped",  # spoiled by a fault and run again
]
FaultKind = Literal["infrastructure", "evaluator", "simulator", "stopped"]
Repeats = Literal[
    "identical",
    "settled",  # the same from the third on
    "varied",
    "unclear",  # they differ, but are too few to tell which of those two it is
]


class Trial(Private):
    """One release answering one case once, with the results of its checks."""

    text_fields = frozenset({"error", "traceback"})
    error_fields = text_fields

    replies: list[Reply] = Field(default_factory=list)
    """One for each turn that was answered."""
    error: str | None = None
    """Why the application gave no reply. The trial has then failed."""
    traceback: str | None = None
    """Where a Python application raised that error."""
    first_attempt_failed: bool = Field(default=False, alias="erred")
    """The first attempt crashed, timed out or returned 5xx, whatever a retry did."""
    latency_ms: float | None = None
    cost: float | None = None
    tokens: int | None = None
    checks: list[CheckResult] = Field(default_factory=list)
    reused: bool = False
    """The replies are those of a deterministic release's earlier trial."""
    masked: bool = False
    """The privacy filter changed the replies, so checking them again could mislead."""
    digest: str = ""
    """A hash of what the release answered, where a person may have to decide on it."""
    observations: Any = Field(default=(), exclude=True, repr=False)
    """The model calls of each turn. They are not stored."""

    def passes(self, counted: Collection[str], *, if_undecided: bool = False) -> bool | None:
        """Whether it passes the `counted` checks. With none, it is outside the pass rate."""
        if not counted:
            return None
        outcomes = {check.outcome for check in self.checks if check.check in counted}
        if self.error is not None or "failed" in outcomes or "error" in outcomes:
            return False
        return if_undecided if "undecided" in outcomes else "passed" in outcomes


class Fault(Private):
    """Something that was not the application's doing, and left a pair unusable."""

    text_fields = error_fields = frozenset({"message"})

    kind: FaultKind
    side: Side
    message: str
    retryable: bool = True


class Pair(Record):
    stage: Stage
    baseline: Trial | None = None
    candidate: Trial | None = None
    comparisons: list[CheckResult] = Field(default_factory=list)
    fault: Fault | None = None

    def trial(self, side: Side) -> Trial | None:
        return self.baseline if side == "baseline" else self.candidate


class Diagnosis(Private):
    """Why the candidate failed a case."""

    text_fields = frozenset({"problem", "difference"})
    error_fields = frozenset({"problem"})

    component: Component
    problem: str
    """The first thing that was wrong."""
    difference: str = ""
    """The first place where its trace parts from the baseline's."""
    pair: int | None = None
    """Which of the case's pairs it is about, counted from 0."""
    request_change: RequestChange | None = None


class CaseResult(Private):
    text_fields = frozenset({"description", "input", "context", "user", "expected"})

    type: Literal["case"] = "case"
    id: str
    input_hash: str = ""
    """With `expect_hash`, it tells what was asked and checked even when the text is hidden."""
    expect_hash: str = ""
    description: str | None = None
    input: JsonValue = None
    context: dict[str, JsonValue] = Field(default_factory=dict)
    user: dict[str, JsonValue] | None = None
    """The simulated user's goal, persona and knowledge. `input` is then its opening message."""
    files: list[SentFile] = Field(default_factory=list)
    expected: dict[str, JsonValue] = Field(default_factory=dict)
    pairs: list[Pair] = Field(default_factory=list)
    steady: bool = False
    """It had always passed in memory."""
    adaptive: bool = False
    """How many pairs it got could depend on who won them."""
    failed_controls: list[str] = Field(default_factory=list)
    """Both releases failed it, and the baseline then failed these too, as if it were down."""
    shared_cause: str = ""
    """Both releases failed it, and this line of the change would explain that."""
    asked_after: str = ""
    """The case that was asked just before it, in its pairs of the stage `leak`."""
    old_forms: list[CaseResult] = Field(default_factory=list)
    """Without their text: this case as the base has it, and deleted cases that ran beside it."""
    called_as_before: list[CaseResult] = Field(default_factory=list)
    """Likewise the base's forms and an intended change, on the candidate alone. In their pairs it
    is called in today's way as the baseline, and in the base's way as the candidate.
    """
    intended: list[str] = Field(default_factory=list)
    """Its fixed assertions that took the place of ones that broke in its old form."""
    broken_in_both_forms: list[str] = Field(default_factory=list)
    """Likewise, its assertions that the candidate fails too."""
    replaced: list[str] = Field(default_factory=list)
    """In an old form: the broken assertions whose place those took."""
    memory_key: str = ""
    """Where its outcomes are to be remembered. Empty when memory is off."""
    missing: Fault | None = None
    """Why the case could not be finished."""
    diagnosis: Diagnosis | None = None
    conduct: Conduct | None = None
    reused: Reused | None = None
    same_answers: bool = False
    """Both releases gave the very same answers."""
    repeats: dict[Side, Repeats] = Field(default_factory=dict)
    """How alike a release's own answers were, where it gave several."""
    spending: Spending = Field(default_factory=Spending)
    calls_are_journalled: bool = False
    """Its calls have records of their own, so `spending` must not be added to the run's again."""

    def trials(self, side: Side, *stages: Stage) -> Iterator[Trial]:
        """One release's trials in these stages, or in all if none is given."""
        for pair in self.pairs:
            if (not stages or pair.stage in stages) and (trial := pair.trial(side)):
                yield trial
