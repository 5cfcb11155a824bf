"""What the judged checks share: a pass mark, each judge's opinion, and how a panel decides."""

from collections import Counter
from collections.abc import Awaitable, Iterable, Mapping, Sequence
from statistics import fmean, median
from typing import Any, NamedTuple, TypeVar

from pydantic import Field, JsonValue

from pytest_aigate.calls.caller import together
from pytest_aigate.checks.base import Evaluator, Sample
from pytest_aigate.checks.judge import prompts
from pytest_aigate.checks.judge.client import Judge, judges
from pytest_aigate.checks.judge.question import Question, answer_text, request_text
from pytest_aigate.checks.judge.settings import JUDGE, judge_settings
from pytest_aigate.checks.rules.shorthand import true_or
from pytest_aigate.config.settings import Settings
from pytest_aigate.records.check_result import Caveat, CheckResult, Outcome
from pytest_aigate.util.models import PASS_MARK_NAMES, Key, Share, Strict
from pytest_aigate.util.text import digest

USUAL_MINIMUM = 0.8


# The expectation of a check that scores from 0 to 1.
class Minimum(Strict):
    min: Share = Field(default=USUAL_MINIMUM, validation_alias=PASS_MARK_NAMES)
    """The score from which it passes."""


def or_number(model: Any) -> Any:
    """`0.9` stands for `{min_score: 0.9}`, and `true` for the usual minimum."""
    return true_or(model, "min", Share, if_false="write a minimum from 0 to 1")


def against(score: float, minimum: float) -> str:
    return f"scored {score:.3g}, and needs {minimum:g}"


T = TypeVar("T")

_TOLERANCE = 1e-9


class Opinion(NamedTuple):
    """One judge's view of one answer."""

    score: float | None
    """None when the check does not apply."""
    minimum: float
    reason: str
    veto: bool = False
    """If set, the answer fails whatever its score."""
    hard: bool = False
    metrics: Mapping[str, float] = {}
    details: Any = None
    failed: Sequence[str] = ()
    """The assertions that it fails, if the check has several."""

    @property
    def outcome(self) -> Outcome:
        if self.score is None:
            return "not_applicable"
        return "failed" if self.veto or self.score < self.minimum - _TOLERANCE else "passed"


def majority(votes: Sequence[T]) -> T | None:
    """What more than half chose."""
    choice, count = Counter(votes).most_common(1)[0]
    return choice if 2 * count > len(votes) else None


def combined(opinions: Sequence[Opinion], models: Sequence[str], by: str) -> CheckResult:
    scored = [each for each in opinions if each.score is not None]
    middle = fmean if by == "mean" else median
    score = middle([each.score or 0.0 for each in scored]) if scored else None
    outcome = majority([each.outcome for each in opinions]) or "undecided"
    if by == "mean" and 2 * len(scored) > len(opinions):
        veto = majority([each.veto for each in scored])
        outcome = Opinion(score, scored[0].minimum, "", bool(veto)).outcome
        outcome = "undecided" if veto is None and outcome == "passed" else outcome
    if outcome == "not_applicable":
        score, opinions_counted = None, [each for each in opinions if each.score is None]
    else:
        opinions_counted = scored
    names = dict.fromkeys(name for each in opinions_counted for name in each.metrics)
    message, details = opinions[0].reason, opinions[0].details
    if len(opinions) > 1:
        voices = list(zip(models, opinions, strict=True))
        message = "; ".join(f"{model} {_VERBS[o.outcome]}: {o.reason}" for model, o in voices)
        details = [
            {"judge": model, "outcome": o.outcome, "score": o.score, "details": o.details}
            for model, o in voices
        ]
    return CheckResult(
        outcome=outcome,
        score=score,
        message=f"the panel is split: {message}" if outcome == "undecided" else message,
        hard=bool(majority([each.hard for each in opinions])),
        metrics={name: middle([o.metrics[name] for o in opinions_counted]) for name in names},
        details=details,
        assertions=dict.fromkeys(_failed_assertions(opinions), False),
    )


def _failed_assertions(opinions: Sequence[Opinion]) -> list[str]:
    """Those that most judges fail. If they agree on none, those that any judge fails."""
    votes = Counter(name for opinion in opinions for name in opinion.failed)
    return [name for name in votes if 2 * votes[name] > len(opinions)] or list(votes)


_VERBS = {"passed": "passes it", "failed": "fails it", "not_applicable": "abstains"}


E = TypeVar("E")


class Judged(Evaluator[E]):
    """A check that gets one opinion from each judge."""

    judged = True
    tables: Sequence[Key[Any]] = (JUDGE,)
    tasks: Sequence[str] = ()
    """The prompts that it uses."""
    calls_per_judge = 1

    async def assess(self, judge: Judge, expected: E, sample: Sample) -> Opinion:
        raise NotImplementedError

    def evaluate(self, expected: E, sample: Sample) -> CheckResult | Awaitable[CheckResult]:
        return self.ask_each_judge(expected, sample)

    async def ask_each_judge(self, expected: E, sample: Sample) -> CheckResult:
        panel = sample.resources.get(judges)
        opinions = await together(self.assess(judge, expected, sample) for judge in panel)
        by = judge_settings(sample.resources.settings).combine
        return combined(opinions, [judge.settings.model for judge in panel], by)

    def prepare(self, expected: E, task_type: str | None, settings: Settings) -> None:
        for member in judge_settings(settings).members if self.is_judged(expected) else ():
            member.require_usable(settings)

    def judge_calls(self, expected: E, settings: Settings) -> int:
        panel_size = max(len(self.judge_names(settings)), 1) if self.is_judged(expected) else 0
        return self.calls_per_judge * panel_size

    def judge_names(self, settings: Settings) -> list[str]:
        """The models that decide this check. Empty when gate.toml names none."""
        table = settings[JUDGE]
        return [member.model for member in table.members] if table else []

    def waits_for_batches(self, expected: E, settings: Settings) -> bool:
        """Whether a judge that it asks has `batch = true`."""
        table = settings[JUDGE] if self.judge_calls(expected, settings) else None
        return table is not None and any(member.batch for member in table.members)

    def manifest(self, settings: Settings) -> dict[str, JsonValue]:
        manifest: dict[str, Any] = {"prompts": digest([*self.tasks, prompts.FENCE, prompts.FORM])}
        if table := settings[JUDGE]:
            manifest["judges"] = [member.identity(settings) for member in table.members]
            if len(table.members) > 1:
                manifest["combine"] = table.combine
        return manifest

    def pass_mark(self, expected: E, task_type: str | None, settings: Settings) -> float:
        """The score from which this expectation passes."""
        return expected.min if isinstance(expected, Minimum) else self.scale[1]

    def subject(self, expected: E, task_type: str | None, settings: Settings) -> str:
        """The name of what one calibration covers."""
        return self.key

    def manifest_hash(self, subject: str, settings: Settings) -> str:
        return digest([subject, self.version, self.manifest(settings)])

    def caveats(
        self, settings: Settings, uses: Iterable[tuple[E, str | None]] = ()
    ) -> Iterable[Caveat]:
        from pytest_aigate.checks.judge import approvals

        if not self.judge_names(settings):
            return []
        subjects = {self.subject(expected, task_type, settings) for expected, task_type in uses}
        return [
            approvals.caveat(subject, self.manifest_hash(subject, settings), settings)
            for subject in sorted(subjects or {self.key})
        ]


async def yes_or_no(
    judge: Judge, sample: Sample, task: str, verdict: str, *, name: str, calls: str | None = None
) -> tuple[bool, str]:
    """The judge's answer under the key `verdict`, and its reason."""
    request, answer = request_text(sample), answer_text(sample.reply)
    material = {"request": request, "tool_calls": calls, "answer": answer}
    shape = {"reason": str, verdict: ("yes", "no")}
    question = Question(name, task, material, shape, files=sample.files)
    reply = await judge.ask(question, sample.spend, sample.draw)
    return reply[verdict] == "yes", reply["reason"]
