"""What running a case produces. The journal stores these."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Literal

from pydantic import Field, JsonValue

from pytest_aigate.calling.spending import Spending
from pytest_aigate.evaluators.result import CheckResult, Component
from pytest_aigate.models import Record
from pytest_aigate.privacy import Private
from pytest_aigate.releases.base import Side
from pytest_aigate.replies.reply import Reply

Stage = Literal[
    "screening",
    "confirmation",
    "solo",  # the live release alone, after the stored one ran out
    "high_risk",  # fresh pairs for a high-risk case, which enter no other figure
    "dropped",  # spoiled by a fault and run again
]


class Run(Private):
    """One run of a case on one release, with its checks."""

    text_fields = frozenset({"error"})

    replies: list[Reply] = Field(default_factory=list)
    """One for each turn that was answered."""
    error: str | None = None
    """Why the application gave no reply. The run has then failed."""
    erred: bool = False
    """The first attempt crashed, timed out or returned 5xx, whatever a retry did."""
    latency_ms: float | None = None
    cost: float | None = None
    tokens: int | None = None
    checks: list[CheckResult] = Field(default_factory=list)
    reused: bool = False
    """The replies of a deterministic release's earlier run."""
    masked: bool = False
    """The privacy filter changed the replies, so checking them again could mislead."""
    digest: str = ""
    """A hash of what the release answered, where a person may have to decide on it."""

    def passes(self, counted: Collection[str], *, if_undecided: bool = False) -> bool | None:
        """By the `counted` checks alone. With none, the run is outside the pass rate."""
        if not counted:
            return None
        outcomes = {check.outcome for check in self.checks if check.check in counted}
        if self.error is not None or "failed" in outcomes or "error" in outcomes:
            return False
        return if_undecided if "undecided" in outcomes else "passed" in outcomes


class Fault(Private):
    """Something that was not the application's doing, and left a pair unusable."""

    text_fields = frozenset({"message"})

    kind: Literal["infrastructure", "evaluator", "stopped"]
    side: Side
    message: str
    retryable: bool = True


class Pair(Record):
    stage: Stage
    baseline: Run | None = None
    candidate: Run | None = None
    comparisons: list[CheckResult] = Field(default_factory=list)
    fault: Fault | None = None

    def run(self, side: Side) -> Run | None:
        return self.baseline if side == "baseline" else self.candidate


class Diagnosis(Private):
    """Why the candidate failed a case."""

    text_fields = frozenset({"problem", "difference"})

    component: Component
    problem: str
    """The first thing that was wrong."""
    difference: str = ""
    """The first place where its trace parts from the baseline's."""


class CaseResult(Private):
    text_fields = frozenset({"input", "expected"})

    type: Literal["case"] = "case"
    id: str
    input_hash: str = ""
    """With `expect_hash`, it tells what was asked and checked even when the text is hidden."""
    expect_hash: str = ""
    input: JsonValue = None
    expected: dict[str, JsonValue] = Field(default_factory=dict)
    pairs: list[Pair] = Field(default_factory=list)
    missing: Fault | None = None
    """Why the case could not be finished."""
    diagnosis: Diagnosis | None = None
    spending: Spending = Field(default_factory=Spending)

    def runs(self, side: Side, *stages: Stage) -> Iterator[Run]:
        """Of these stages, or of all."""
        for pair in self.pairs:
            if (not stages or pair.stage in stages) and (run := pair.run(side)):
                yield run
