"""Calls an evaluator, and turns its crash or its unusable result into an evaluator error."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable

from pytest_aigate.checks.base import Check
from pytest_aigate.records.check_result import CheckResult
from pytest_aigate.records.stops import RunStopped
from pytest_aigate.util.errors import CallError, EvaluatorError
from pytest_aigate.util.text import describe, encodable


async def guarded_result(
    check: Check, evaluate: Callable[[], CheckResult | Awaitable[CheckResult]]
) -> tuple[CheckResult, bool]:
    """An evaluator's crash is an evaluator error: not a pass, and not the release's fault.

    Also returns whether the evaluator said that trying again would not help.
    """
    try:
        result = evaluate()
        if not isinstance(result, CheckResult) and inspect.isawaitable(result):
            result = await result
        return _sound(result, check), False
    except (RunStopped, asyncio.CancelledError, GeneratorExit):
        raise
    except (EvaluatorError, CallError) as error:
        is_final = isinstance(error, EvaluatorError) and not error.retryable
        return CheckResult(outcome="error", message=encodable(str(error))), is_final
    except BaseException as error:  # sys.exit() and pytest.skip() too
        return CheckResult(outcome="error", message=describe(error)), False


def _sound(result: object, check: Check) -> CheckResult:
    if not isinstance(result, CheckResult):
        raise EvaluatorError(
            f"it returned {type(result).__name__}, not CheckResult", retryable=False
        )
    low, high = check.evaluator.scale
    if result.score is not None and not low <= result.score <= high:
        raise EvaluatorError(f"its score {result.score:g} is outside {low:g} to {high:g}")
    if check.evaluator.compares and result.winner is None and result.outcome != "error":
        raise EvaluatorError("its comparison names no winner", retryable=False)
    return result
