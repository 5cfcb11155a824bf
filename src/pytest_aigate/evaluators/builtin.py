"""The checks that need no judge, registered through the same hook as a user's."""

from __future__ import annotations

from typing import Any

from pytest_aigate.evaluators import text
from pytest_aigate.evaluators.base import Evaluator


def pytest_aigate_evaluators() -> list[Evaluator[Any]]:
    return [*text.EVALUATORS]
