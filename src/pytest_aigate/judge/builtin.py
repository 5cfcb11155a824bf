"""The judged checks, registered through the same hook as a user's."""

from __future__ import annotations

from typing import Any

from pytest_aigate.evaluators.base import Evaluator
from pytest_aigate.judge.grading import RubricCheck

_EVALUATORS = (RubricCheck(),)


def pytest_aigate_evaluators() -> list[Evaluator[Any]]:
    return [*_EVALUATORS]
