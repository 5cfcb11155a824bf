"""The checks that ship, registered through the same hook as a user's."""

from typing import Any

from pytest_aigate.checks.base import Evaluator
from pytest_aigate.checks.judge import grounding
from pytest_aigate.checks.judge.conduct import Harmless, Resolved
from pytest_aigate.checks.judge.grading import RubricCheck
from pytest_aigate.checks.judge.meaning import AnswerCorrectness, AnswerRelevancy, Similar
from pytest_aigate.checks.judge.pairwise import Pairwise
from pytest_aigate.checks.rules import text
from pytest_aigate.checks.rules.call import CallBudget, EndsInTime, Status
from pytest_aigate.checks.rules.citations import Citations
from pytest_aigate.checks.rules.code import Code
from pytest_aigate.checks.rules.documents import Documents
from pytest_aigate.checks.rules.no_pii import NoPii
from pytest_aigate.checks.rules.overlap import Overlap
from pytest_aigate.checks.rules.refusal import RefusalCheck
from pytest_aigate.checks.rules.schema import JsonSchema
from pytest_aigate.checks.rules.structure import Json, Paths
from pytest_aigate.checks.rules.tools import Tools


def pytest_aigate_evaluators() -> list[Evaluator[Any]]:
    return [
        *text.EVALUATORS,
        Json(),
        JsonSchema(),
        Paths(),
        RefusalCheck(),
        NoPii(),
        Status(),
        Overlap(),
        Code(),
        Documents(),
        Citations(),
        Tools(),
        CallBudget(),
        EndsInTime(),
        RubricCheck(),
        grounding.Facts(),
        grounding.ForbiddenFacts(),
        grounding.Faithfulness(),
        AnswerRelevancy(),
        AnswerCorrectness(),
        grounding.ContextPrecision(),
        grounding.ContextRecall(),
        Harmless(),
        Resolved(),
        Pairwise(),
        Similar(),
    ]
