"""What one check found."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal

from pydantic import Field, FiniteFloat, JsonValue

from pytest_aigate.privacy.filter import Private

Outcome = Literal["passed", "failed", "error", "not_applicable", "undecided"]
Component = Literal[
    "judge", "operations", "permission", "retrieval", "tool", "citation", "generation"
]
Winner = Literal["baseline", "candidate", "tie", "undecided"]


class CheckResult(Private):
    text_fields = frozenset({"message", "details"})

    outcome: Outcome
    message: str = ""
    """What was wrong, or the judge's reason. It may quote users' text."""
    score: FiniteFloat | None = None
    """A score on the evaluator's scale. By default a pass gets the top, a failure the bottom."""
    hard: bool = False
    """This failure blocks the release by itself."""
    component: Component | None = None
    """The part of the application at fault, if not the evaluator's usual one."""
    metrics: dict[str, FiniteFloat] = Field(default_factory=dict)
    details: JsonValue = None
    winner: Winner | None = None
    """Set by evaluators that compare the two releases."""
    winners: dict[str, Winner] | None = None
    """The winner in each dimension of a comparison. One that is absent goes with `winner`."""
    assertions: dict[str, bool] = Field(default_factory=dict)
    """In a failed check that has several assertions: whether each of them passed.

    An evaluator need only give those that failed. If it gives none, they all failed.
    """
    check: str = ""
    """The `expect` key. The runner fills this in, and `turn`."""
    turn: int | None = None

    @classmethod
    def of(cls, problem: str | None, **fields: Any) -> CheckResult:
        """Failed for that reason, or passed when there is none."""
        if problem:
            return cls(outcome="failed", message=problem, **fields)
        return cls(outcome="passed", **fields)

    @classmethod
    def of_all(cls, problems: Iterable[str], **fields: Any) -> CheckResult:
        """Failed for the first few of these reasons, or passed when there is none."""
        found = list(dict.fromkeys(islice(problems, 100)))
        if not found:
            fields.pop("hard", None)
        return cls.of("; ".join(found[:5]) + ("; and more" if found[5:] else ""), **fields)

    @classmethod
    def of_assertions(cls, problems: Iterable[tuple[str, str]], **fields: Any) -> CheckResult:
        """Like `of_all`, for problems that each come after the name of their assertion."""
        found = list(problems)
        failed = {name: False for name, _ in found}
        return cls.of_all((problem for _, problem in found), assertions=failed, **fields)


BARE_PASS = CheckResult.model_construct(outcome="passed")
"""A pass that says nothing more. It is shared, so it must not be changed."""


@dataclass(frozen=True)
class Caveat:
    """Something that every report must say about an evaluator."""

    message: str
    needs_review: bool = False
