"""Finds the replies that answer nothing, and would pass every check that only forbids."""

import re
from collections.abc import Sequence
from dataclasses import replace

from pydantic_core import from_json

from pytest_aigate.cases.case import Case
from pytest_aigate.checks.base import Check
from pytest_aigate.checks.rules.json_values import leaves
from pytest_aigate.privacy.filter import HIDDEN
from pytest_aigate.records.reply import Reply
from pytest_aigate.records.results import Trial
from pytest_aigate.releases.base import Answer
from pytest_aigate.replies.content import set_reasoning_apart
from pytest_aigate.replies.failures import (
    ABOUT_THE_REQUEST,
    NoAnswer,
    failure_error,
    has_an_unknown_code,
    is_an_error_envelope,
)
from pytest_aigate.replies.observed import only_failure_in
from pytest_aigate.replies.values import as_object, kind_of
from pytest_aigate.util.errors import CallError, InfrastructureError
from pytest_aigate.util.text import quoted

_PASSWORD_FIELD = re.compile(r"<input\b[^<>]{0,500}type=[\"']?password", re.I)
_ABOUT_STRUCTURE = ("json", "paths", "json_schema")
_KEYS_OF_A_TEXT = ("answer", "response", "reply", "text", "content")
_USUAL_ANSWER_KEYS = frozenset({*_KEYS_OF_A_TEXT, "result", "data"})
_INVISIBLE = "\u200b\ufeff\0"


def no_answer(reply: Reply, case: Case, turn: int) -> CallError | None:
    """Why the reply to this turn cannot pass, whatever its checks find."""
    status = reply.observations and only_failure_in(reply.observations[-1])
    if status and _only_forbid(_checks_on(case, turn)):
        return NoAnswer(f"it answered, but each of its calls to the model got status {status}")
    text = reply.output.strip().strip(_INVISIBLE)
    data: object = reply.structured_output
    if (text and data is None and text[0] not in "{<") or reply.refused:
        return None
    if reply.traced and reply.traced.has_no_reply:  # an exported trace need not hold the answer
        return None
    checks = _checks_on(case, turn)
    is_expected_status = reply.status is not None and any(
        check.evaluator.accepts_status(check.expected, reply.status) for check in checks
    )
    if is_expected_status and reply.status != 200:
        return None
    if data is None and text.startswith("{"):
        data = _parsed(text) or None
        is_all_data = data is not None or text == "{}"
    else:
        is_all_data = not text or reply.output == quoted(data)
    fields = as_object(data)
    if (is_all_data or fields.keys() == {"error"}) and is_an_error_envelope(fields):
        return None if _names_a_field(checks, fields) else failure_error(fields)
    asks_for_something = any(map(_asks_for_something, checks))
    if is_all_data and has_an_unknown_code(fields) and not asks_for_something:
        return failure_error(fields)
    if text.startswith("<") and _PASSWORD_FIELD.search(text) and not asks_for_something:
        return NoAnswer("the reply is a login page")
    if not is_all_data or not _is_blank(data) or reply.tool_calls:
        return None
    if (text or data is not None) and asks_for_something:  # an empty list can be the right answer
        return None
    is_only_about_the_call = not any(check.evaluator.reads_the_answer for check in checks)
    if is_only_about_the_call and (is_expected_status or reply.evidence is not None):
        return None
    return NoAnswer(
        "the reply has reasoning but no answer" if reply.reasoning else "the reply is empty"
    )


def failed_if_no_answer(answer: Answer, case: Case) -> Answer:
    """Apply `no_answer` to replies that were not checked as they came. Raises InfrastructureError
    for an outage.
    """
    replies = list(map(set_reasoning_apart, answer.replies))
    for turn, reply in enumerate(replies if answer.error is None else ()):
        if error := no_answer(reply, case, turn):
            if isinstance(error, InfrastructureError):
                error.retryable = False
                raise error
            return replace(
                answer, replies=replies[: turn + 1], error=str(error), first_attempt_failed=True
            )
    return answer if replies == answer.replies else replace(answer, replies=replies)


def failed_if_unlike(baseline: Trial, candidate: Trial, case: Case) -> Trial:
    """The candidate's trial, as a failed one if checks that only forbid passed it on strange data.

    An error in a form that no reader knows holds nothing forbidden either. All that gives it away
    is that the baseline answers in quite another form.
    """
    if baseline.error is not None or candidate.error is not None:
        return candidate
    for turn, (old, new) in enumerate(zip(baseline.replies, candidate.replies, strict=False)):
        if _has_nothing_in_common(old, new) and _only_forbid(_checks_on(case, turn)):
            error = (
                "the reply is data that has nothing in common with the baseline's, and the checks "
                "only forbid; if it is an answer, add a check that asks for something, such as json"
            )
            failures = [result for result in candidate.checks if result.outcome == "failed"]
            return candidate.model_copy(update={"error": error, "checks": failures})
    return candidate


def _has_nothing_in_common(old: Reply, new: Reply) -> bool:
    data = _data_in(new)
    is_an_expected_error = (new.status or 200) >= 400
    if data is None or new.refused or is_an_expected_error or old.output in (HIDDEN, new.output):
        return False
    holds_an_answer = any(kind_of(data, key).strip() for key in _KEYS_OF_A_TEXT)
    if holds_an_answer or old.output.strip() in leaves(data):
        return False
    before = _data_in(old)
    if isinstance(before, list) and isinstance(data, list):
        return False
    if isinstance(before, dict) and before.keys() == as_object(data).keys():
        return False
    return not (as_object(before).keys() & as_object(data).keys()) - ABOUT_THE_REQUEST


def _data_in(reply: Reply) -> object:
    """The object or list that is the whole reply, if it is one."""
    data = reply.structured_output
    return data if data is not None and reply.output == quoted(data) else _parsed(reply.output)


def _parsed(text: str) -> object:
    if not text.lstrip().startswith(("{", "[")):
        return None
    try:
        return from_json(text)  # it refuses what is nested too deeply to look through
    except ValueError:
        return None


def _checks_on(case: Case, turn: int) -> list[Check]:
    return [*(case.turns[turn].expect.checks if case.turns else ()), *case.expect.checks]


def _only_forbid(checks: Sequence[Check]) -> bool:
    reads_the_answer = any(check.evaluator.reads_the_answer for check in checks)
    demands_one = any(check.evaluator.demands_an_answer(check.expected) for check in checks)
    return reads_the_answer and not demands_one


def _asks_for_something(check: Check) -> bool:
    """In the reply's text or data, which an expected tool call is no part of."""
    return check.key != "tools" and check.evaluator.demands_an_answer(check.expected)


def _names_a_field(checks: Sequence[Check], envelope: dict[str, object]) -> bool:
    """A case that looks at the error, or at the data beside it, knows what it is getting."""
    filled = {key for key, value in envelope.items() if not _is_blank(value)}
    for check in filter(_asks_for_something, checks):
        words = set(re.findall(r"\w+", quoted(check.shown)))
        if words & (filled if check.key in _ABOUT_STRUCTURE else filled & {"error"}):
            return True
    return False


def _is_blank(data: object) -> bool:
    if isinstance(data, dict):
        data = [data[key] for key in (data.keys() & _USUAL_ANSWER_KEYS) or data]
    if isinstance(data, list):
        return all(map(_is_blank, data))
    return data is None or (isinstance(data, str) and not data.strip())
