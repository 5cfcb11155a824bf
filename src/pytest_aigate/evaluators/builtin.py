"""The checks that need no judge, registered through the same hook as a user's."""

from __future__ import annotations

from typing import Any

from pytest_aigate.evaluators import text
from pytest_aigate.evaluators.base import Evaluator
from pytest_aigate.evaluators.call import Budget, Status
from pytest_aigate.evaluators.citations import Citations
from pytest_aigate.evaluators.code import Code
from pytest_aigate.evaluators.documents import Documents
from pytest_aigate.evaluators.no_pii import NoPii
from pytest_aigate.evaluators.overlap import Overlap
from pytest_aigate.evaluators.refusal import Refusal
from pytest_aigate.evaluators.schema import JsonSchema
from pytest_aigate.evaluators.structure import Json, Paths
from pytest_aigate.evaluators.tools import Tools


def pytest_aigate_evaluators() -> list[Evaluator[Any]]:
    return [
        *text.EVALUATORS,
        Json(),
        JsonSchema(),
        Paths(),
        Refusal(),
        NoPii(),
        Status(),
        Overlap(),
        Code(),
        Documents(),
        Citations(),
        Tools(),
        Budget(),
    ]
