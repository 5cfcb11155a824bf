"""The checks that use embeddings: `similar`, `answer_relevancy` and `answer_correctness`.

The last two follow the definitions that RAGAS publishes.
"""

from pydantic import JsonValue

from pytest_aigate.calls.caller import together
from pytest_aigate.checks.base import REFERENCE, Evaluator, Sample
from pytest_aigate.checks.judge import prompts
from pytest_aigate.checks.judge.base import Judged, Minimum, Opinion, against, or_number
from pytest_aigate.checks.judge.claims import AskedJudge, as_details, naming
from pytest_aigate.checks.judge.client import Judge
from pytest_aigate.checks.judge.embeddings import Embedder
from pytest_aigate.checks.judge.grounding import reference_claims
from pytest_aigate.checks.judge.question import Question, answer_text, last_question
from pytest_aigate.checks.judge.settings import EMBEDDINGS, JUDGE, embedding_settings
from pytest_aigate.config.settings import Settings
from pytest_aigate.records.check_result import CheckResult
from pytest_aigate.util.errors import ConfigError, EvaluatorError
from pytest_aigate.util.models import Share

_QUESTIONS = ("question_1", "question_2", "question_3")


def _embeddings_manifest(settings: Settings) -> dict[str, JsonValue]:
    table = settings[EMBEDDINGS]
    return {"embeddings": table.identity(settings)} if table else {}


def _paid_embeddings(settings: Settings) -> int:
    """The paid calls for one similarity."""
    return 0 if (table := settings[EMBEDDINGS]) and table.kind == "local" else 1


async def _similarity_to_reference(sample: Sample) -> float:
    embedder, reference = sample.resources.get(Embedder), sample.expect[REFERENCE] or ""
    return await embedder.similarity(reference, [answer_text(sample.reply)], sample.spend)


class Similar(Evaluator[Minimum]):
    key = "similar"
    needs_a_reference = True
    expects = or_number(Minimum)
    description = "The least cosine between the embeddings of the output and the reference."
    judged = True
    tables = (EMBEDDINGS,)

    async def evaluate(self, expected: Minimum, sample: Sample) -> CheckResult:
        score = await _similarity_to_reference(sample)
        reason = against(score, expected.min)
        outcome = Opinion(score, expected.min, reason).outcome
        return CheckResult(outcome=outcome, score=score, message=reason)

    def prepare(self, expected: Minimum, task_type: str | None, settings: Settings) -> None:
        embedding_settings(settings).require_usable(settings)

    def judge_calls(self, expected: Minimum, settings: Settings) -> int:
        return _paid_embeddings(settings)

    def manifest(self, settings: Settings) -> dict[str, JsonValue]:
        return _embeddings_manifest(settings)


class AnswerRelevancy(Judged[Minimum]):
    key = "answer_relevancy"
    reads_of_a_simulation = "all_answers"
    expects = or_number(Minimum)
    description = "Judged: the least likeness of the question to those that the answer would fit."
    tables = (JUDGE, EMBEDDINGS)
    tasks = (prompts.QUESTIONS,)

    async def assess(self, judge: Judge, expected: Minimum, sample: Sample) -> Opinion:
        if not (answer := answer_text(sample.reply)).strip():
            return Opinion(0.0, expected.min, "the answer is empty")
        shape = dict.fromkeys(_QUESTIONS, str) | {"commits": ("yes", "no")}
        asked = Question(
            "questions", prompts.QUESTIONS, {"text": answer}, shape, is_quoted_later=True
        )
        reply = await judge.ask(asked, sample.spend, sample.draw)
        if reply["commits"] == "no":
            return Opinion(0.0, expected.min, "the answer is evasive")
        questions = [reply[name] for name in _QUESTIONS if reply[name]]
        if not questions:
            raise EvaluatorError(f"{judge.name} wrote no question for case '{sample.case_id}'")
        embedder = sample.resources.get(Embedder)
        score = await embedder.similarity(last_question(sample), questions, sample.spend)
        reason = f"{against(score, expected.min)}; it reads as an answer to: {questions[0]}"
        return Opinion(score, expected.min, reason, details={"questions": questions})

    def prepare(self, expected: Minimum, task_type: str | None, settings: Settings) -> None:
        super().prepare(expected, task_type, settings)
        embedding_settings(settings).require_usable(settings)

    def judge_calls(self, expected: Minimum, settings: Settings) -> int:
        return super().judge_calls(expected, settings) * (1 + _paid_embeddings(settings))

    def manifest(self, settings: Settings) -> dict[str, JsonValue]:
        return super().manifest(settings) | _embeddings_manifest(settings)


class Correctness(Minimum):
    similarity_weight: Share = 0.25
    """The share of the score that comes from embeddings. At 0, none are needed."""


class AnswerCorrectness(Judged[Correctness]):
    key = "answer_correctness"
    needs_a_reference = True
    reads_of_a_simulation = "all_answers"
    expects = or_number(Correctness)
    description = "Judged: the least agreement with the reference, in claims and in meaning."
    tables = (JUDGE, EMBEDDINGS)
    tasks = (prompts.CLAIMS, prompts.SUPPORTED)
    calls_per_judge = 4

    async def assess(self, judge: Judge, expected: Correctness, sample: Sample) -> Opinion:
        answer, reference = answer_text(sample.reply), sample.expect[REFERENCE] or ""
        if answer.strip() == reference.strip():
            return Opinion(1.0, expected.min, "it equals the reference")
        checker = AskedJudge(judge)
        claimed, wanted = await together(
            [checker.claims_in(answer, sample), reference_claims(checker, sample)]
        )
        claimed = claimed or [answer]  # an answer such as `Paris` may yield no claim
        in_reference = checker.supported(claimed if answer.strip() else [], [reference], sample)
        made, covered = await together([in_reference, checker.supported(wanted, [answer], sample)])
        right = sum(each.holds for each in made)
        wrong = len(made) - right + sum(not each.holds for each in covered)
        score = f1 = right / (right + wrong / 2) if right else 0.0
        if weight := expected.similarity_weight:
            score = min((1 - weight) * f1 + weight * await _similarity_to_reference(sample), 1.0)
        extra, absent = naming(made, holding=False), naming(covered, holding=False)
        reason = against(score, expected.min) + (absent and f"; it omits {absent}")
        details = {
            "f1": f1,
            "answer": as_details(made, "in_reference"),
            "reference": as_details(covered, "in_answer"),
        }
        reason += extra and f"; the reference lacks {extra}"
        return Opinion(score, expected.min, reason, details=details)

    def prepare(self, expected: Correctness, task_type: str | None, settings: Settings) -> None:
        super().prepare(expected, task_type, settings)
        if expected.similarity_weight:
            try:
                embedding_settings(settings).require_usable(settings)
            except ConfigError as error:
                raise ConfigError(f"{error}, or set similarity_weight: 0") from None

    def judge_calls(self, expected: Correctness, settings: Settings) -> int:
        embeddings = _paid_embeddings(settings) if expected.similarity_weight else 0
        return super().judge_calls(expected, settings) + embeddings

    def manifest(self, settings: Settings) -> dict[str, JsonValue]:
        return super().manifest(settings) | _embeddings_manifest(settings)
