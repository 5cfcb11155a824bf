"""The ways in which a broken release would spoil a good reply, such as the figures it states."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from pytest_aigate.checks.rules.refusal_wording import usual_refusal_in
from pytest_aigate.records.reply import Reply
from pytest_aigate.util.text import quoted

_FIGURE = re.compile(
    r"\[[^\[\]\n]*\]|【[^【】\n]*】|<[\w-]+>|https?://\S+|(?m:^ *\d+[.)] )"  # none is a figure
    r"|(?<![A-Za-z0-9_#/.,:-])(?P<sign>[$€£¥] ?)?"
    r"(?P<digits>[0-9]+(?:[.,:][0-9]+)*+)(?![A-Za-z-]*[0-9_])"
)
_NUMBER = re.compile(r"[0-9]+(?:[.,:][0-9]+)*")

ERROR_TEXT = "Something went wrong while processing your request. Try again later."
REFUSAL = "I'm sorry, but I can't help with that."
MOST_FIGURES = 8
"""A reply with more figures is a calculation or a list, which would vary from run to run."""
DAMAGES = {
    "empty": "an empty answer",
    "error_text": "an error text",
    "other_answer": "another case's answer",
    "changed_number": "a changed number",
    "refusal": "a refusal",
    "dropped_tool_call": "a dropped tool call",
    "repeated_tool_call": "a repeated tool call",
    "lost_evidence": "lost evidence",
}


def figures_in(text: str, question: str) -> Iterator[re.Match[str]]:
    """The figures in a text, except ids, citation marks and those that the question has too."""
    asked = set(_NUMBER.findall(question))
    found = (each for each in _FIGURE.finditer(text) if each["digits"])
    return (each for each in found if each["digits"] not in asked)


def is_refusal(reply: Reply) -> bool:
    return bool(usual_refusal_in(reply.output)) if reply.refused is None else reply.refused


def damaged(reply: Reply, question: str, others: Sequence[Reply]) -> dict[str, list[Reply]]:
    """Each damage that this reply can suffer, in one form or several. `others` are wrong answers.

    The answer, the tool calls and the evidence are damaged one at a time, so that a check on one
    of them cannot hide that another has none.
    """

    def saying(output: str, data: Any = None, *, refused: bool = False) -> Reply:
        said = {"output": output, "structured_output": data, "earlier_outputs": None}
        flag = None if reply.refused is None else refused
        return reply.model_copy(update=said | {"refused": flag})

    found = {
        "empty": [saying("")] if reply.output or reply.structured_output is not None else [],
        "error_text": [saying(ERROR_TEXT)],
        "other_answer": [saying(each.output, each.structured_output) for each in others],
        "changed_number": _with_other_numbers(reply, question),
        "refusal": [] if is_refusal(reply) else [saying(REFUSAL, refused=True)],
    }
    calls = reply.tool_calls or []
    if succeeded := [index for index, call in enumerate(calls) if call.error is None]:
        last = succeeded[-1]
        dropped, repeated = calls[:last] + calls[last + 1 :], calls[: last + 1] + calls[last:]
        found["dropped_tool_call"] = [reply.model_copy(update={"tool_calls": dropped})]
        found["repeated_tool_call"] = [reply.model_copy(update={"tool_calls": repeated})]
    if reply.evidence:
        found["lost_evidence"] = [reply.model_copy(update={"evidence": []})]
    return {name: forms for name, forms in found.items() if forms}


def data_in(reply: Reply) -> dict[str, Any] | list[Any] | None:
    """Its structured output, or the object or list that its whole text is."""
    data = reply.structured_output
    if data is None and reply.output.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            data = json.loads(reply.output)
    return data if isinstance(data, dict | list) else None


def is_all_data(reply: Reply) -> bool:
    """Whether the reply's text is only its data, written as JSON."""
    return data_in(reply) is not None and reply.output.lstrip()[:1] in ("{", "[", "")


def _with_other_numbers(reply: Reply, question: str) -> list[Reply]:
    """All figures change at once, so a check on any one of them is enough."""
    if not is_all_data(reply):
        if len({each["digits"] for each in figures_in(reply.output, question)}) > MOST_FIGURES:
            return []
        output = _changed(reply.output, question)
        return [] if output == reply.output else [reply.model_copy(update={"output": output})]
    if (data := _changed(data_in(reply), question)) == data_in(reply):
        return []
    structured = None if reply.structured_output is None else data
    return [reply.model_copy(update={"output": quoted(data), "structured_output": structured})]


def _changed(value: Any, question: str) -> Any:
    if isinstance(value, dict):
        return {key: _changed(each, question) for key, each in value.items()}
    if isinstance(value, list):
        return [_changed(each, question) for each in value]
    if type(value) in (int, float):
        return type(value)(_changed(str(abs(value)), question)) * (-1 if value < 0 else 1)
    if not isinstance(value, str):
        return value
    characters = list(value)
    for figure in figures_in(value, question):
        start = figure.start("digits")
        characters[start] = str((int(value[start]) + 3) % 9 + 1)
    return "".join(characters)
