"""The evaluator interface, and a case's checks once they are bound to evaluators."""

from __future__ import annotations

import linecache
from collections.abc import Awaitable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from inspect import isfunction
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

from pydantic import JsonValue

from pytest_aigate.checks.rules.json_values import leaves
from pytest_aigate.records.check_result import Caveat, CheckResult, Component
from pytest_aigate.records.metrics import Metric
from pytest_aigate.util.errors import EvaluatorError
from pytest_aigate.util.models import Key, Text
from pytest_aigate.util.text import digest, quoted

if TYPE_CHECKING:
    from pytest_aigate.calls.files.attachment import Attachment
    from pytest_aigate.calls.resources import Resources
    from pytest_aigate.calls.spending import CaseSpend
    from pytest_aigate.config.settings import Settings
    from pytest_aigate.records.reply import Evidence, Reply, TracedSubject

E = TypeVar("E")
T = TypeVar("T")

REFERENCE: Key[str] = Key("reference", Text, "The model answer, for the checks that need one.")


@dataclass(frozen=True, slots=True)
class Sample:
    """One reply to check. The case's `context` is left out, so that no judge can be shown it."""

    case_id: str
    input: JsonValue
    """What the release was sent. In a conversation, the messages up to this turn."""
    reply: Reply
    """Its `latency_ms` and `usage.cost` are filled in where they are known."""
    expect: Expect
    task_type: str | None
    risk: str
    draw: int
    """0 in screening pairs, and otherwise the pair's index. It is part of a judge's cache key."""
    resources: Resources
    spend: CaseSpend
    scripted: bool = False
    """All of `input` was written in the case: it holds no earlier answer of the release."""
    files: Sequence[Attachment] = ()
    """The files that came with `input`."""
    replies: Sequence[Reply] = ()
    """In a simulated conversation, the reply of each turn."""
    is_cut_short: bool = False
    """The release did not get to finish. What it did counts, but not what it had yet to do."""

    @property
    def evidence(self) -> list[Evidence]:
        """Raises an evaluator error if the release did not say what it retrieved."""
        if self.reply.evidence is None:
            fix = self.reply.gap_in("evidence") or "return it, as [] when nothing was retrieved"
            raise not_reported("evidence", fix)
        return self.reply.evidence

    def require(self, what: str, *subjects: TracedSubject) -> None:
        """Raises an evaluator error if the spans of a traced reply left one of these out."""
        if why := self.reply.gap_in(*subjects):
            raise not_reported(what, why)

    @property
    def given_text(self) -> str:
        """The text in `input` that the release did not write itself."""
        given = self.input
        if isinstance(given, list) and not self.scripted:
            given = [m for m in given if not (isinstance(m, dict) and m.get("role") == "assistant")]
        return "\n".join(leaves(given, keys=True))

    @property
    def given_sources(self) -> list[str]:
        """`given_text`, and the content of each text file."""
        return [self.given_text, *(file.read_text() for file in self.files if file.is_text)]

    @property
    def answer_text(self) -> str:
        """The output. If that is only the structured output as JSON, the values in it, one on each
        line.
        """
        data = self.reply.structured_output
        is_only_the_data = data is not None and self.reply.output == quoted(data)
        return "\n".join(leaves(data)) if is_only_the_data else self.reply.output


def not_reported(what: str, fix: str) -> EvaluatorError:
    """The error for a reply that leaves out a check's subject. It neither passes nor fails."""
    return EvaluatorError(f"the release reported no {what}; {fix}", retryable=False)


def numbered(items: Iterable[T], prefix: str = "") -> dict[str, T]:
    """The items of a list by their names as assertions, which count from 1."""
    return {f"{prefix}{number}": item for number, item in enumerate(items, 1)}


class Evaluator(Generic[E]):
    """Adds one key to `expect`. `E` is the validated value of that key."""

    key: str
    expects: Any
    """The pydantic model, or any type that pydantic can validate, of the key's value."""
    id: str = ""
    """Names the method in reports. It defaults to the key."""
    version: str = "1"
    """Raise it when the same reply could get another result."""
    description: str = ""
    component: Component = "generation"
    scale: tuple[float, float] = (0.0, 1.0)
    modifiers: Sequence[Key[Any]] = ()
    """Other keys under `expect` that it reads."""
    tables: Sequence[Key[Any]] = ()
    """Tables of gate.toml that it reads."""
    all_metrics: Sequence[Metric] = ()
    """What its results can put in `metrics`, besides its score."""
    judged: bool = False
    """It makes paid calls, so it runs last, and not at all after a hard failure."""
    shows_files: bool = False
    """Its judges are shown the case's files, so a file that they cannot take is refused."""
    compares: bool = False
    """It implements `compare` in place of `evaluate`, and feeds win rates, not the pass rate."""
    reads_every_turn: bool = False
    """In a conversation it gets all the answers joined, as a prohibition needs, not only the last.
    """
    reads_of_a_simulation: Literal["last_answer", "all_answers", "transcript"] = "last_answer"
    """What it gets as the output of a simulated conversation, which has no fixed turns."""
    reads_the_answer: bool = True
    """False if it checks only the call or what was retrieved, so that a reply needs no answer."""
    needs_a_reference: bool = False

    def evaluate(self, expected: E, sample: Sample) -> CheckResult | Awaitable[CheckResult]:
        """Check one reply. Make this `async` if it waits for anything."""
        raise NotImplementedError

    def compare(self, expected: E, baseline: Sample, candidate: Sample) -> Awaitable[CheckResult]:
        """Return a result whose `winner` is set."""
        raise NotImplementedError

    def validate(self, expected: E, expect: Expect) -> None:
        """Raise ValueError, at collection, if the rest of `expect` lacks something this needs."""
        if self.needs_a_reference and not (expect[REFERENCE] or "").strip():
            raise ValueError("it compares with a model answer; add `reference`")

    def prepare(self, expected: E, task_type: str | None, settings: Settings) -> None:
        """Raise ConfigError, before any call, if gate.toml lacks something this needs."""

    def assertions(self, expected: E) -> Sequence[str]:
        """Names for the parts of an expectation that can each fail alone, if it has several.

        The releases are compared part by part, so a part that both fail cannot hide another.
        Reports show these names even where text is hidden, so use none of the case's text.
        """
        return ()

    def demands_an_answer(self, expected: E) -> bool:
        """Whether a reply that says nothing, such as an apology, is sure to fail it."""
        return self.reads_the_answer and not (self.reads_every_turn or self.compares)

    def is_judged(self, expected: E) -> bool:
        """`judged`, for a check that asks a judge only when the case says so."""
        return self.judged

    def can_fail_hard(self, expected: E, risk: str) -> bool:
        """Whether it may return a hard failure without being listed under `hard`."""
        return False

    def accepts_status(self, expected: E, status: int) -> bool:
        """Whether an HTTP answer with this error status is a reply to check."""
        return False

    def metrics(self, expected: E, task_type: str | None, settings: Settings) -> Iterable[Metric]:
        """Those of `all_metrics`, or others, that this expectation produces."""
        return self.all_metrics

    def judge_calls(self, expected: E, settings: Settings) -> int:
        """The most paid calls that one reply or comparison takes, without retries. Estimates use
        it.
        """
        return 0

    def manifest(self, settings: Settings) -> dict[str, JsonValue]:
        """Whatever else, besides `version`, decides its results. No secrets."""
        return {}

    def caveats(
        self, settings: Settings, uses: Iterable[tuple[E, str | None]] = ()
    ) -> Iterable[Caveat]:
        """What a report should say about trusting this check.

        `uses` gives each expectation of this key in the run, with its case's task type.
        """
        return ()

    @cached_property
    def implementation(self) -> str:
        """A hash of the files that hold its methods. It shows an edit with no new `version`.

        Methods know their files, where a module's name, such as `conftest`, may be taken twice.
        """
        classes = (each for each in type(self).__mro__ if issubclass(each, Evaluator))
        methods = (one for each in classes for one in vars(each).values() if isfunction(one))
        files = {method.__code__.co_filename for method in methods}
        linecache.checkcache()
        return digest(sorted(map(linecache.getlines, files)))

    @cached_property
    def score_metric(self) -> Metric:
        low, high = self.scale
        return Metric(self.key, f"Mean score of the {self.key} check.", low=low, high=high)

    def __repr__(self) -> str:
        return f"{type(self).__module__}.{type(self).__qualname__}"


@dataclass(frozen=True, slots=True)
class Check:
    evaluator: Evaluator[Any]
    expected: Any
    shown: JsonValue
    """`expected` as JSON, for messages and hashes."""
    hard: bool

    @property
    def key(self) -> str:
        return self.evaluator.key

    @property
    def judged(self) -> bool:
        return self.evaluator.is_judged(self.expected)


@dataclass(frozen=True, slots=True)
class Expect:
    checks: tuple[Check, ...]
    modifiers: dict[str, Any]

    def __getitem__(self, modifier: Key[T]) -> T | None:
        return self.modifiers.get(modifier.name)

    def content(self) -> dict[str, JsonValue]:
        """The expectation as JSON, whichever way it was written."""
        content = {check.key: check.shown for check in self.checks} | self.modifiers
        if hard := sorted(check.key for check in self.checks if check.hard):
            content["hard"] = hard
        return content
