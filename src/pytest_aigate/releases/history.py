"""Writes a conversation's earlier turns as the messages that a release takes."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from pytest_aigate.cases.case import Case
from pytest_aigate.providers.messages import as_anthropic_messages, as_response_items, as_tool_use
from pytest_aigate.records.reply import Reply, ToolCall
from pytest_aigate.replies.values import Json
from pytest_aigate.util.text import as_text

HistoryFormat = Literal["chat", "responses", "anthropic", "gemini", "text", "none"]

_NO_RESULT = "(The tool's result was not reported.)"
"""Stands in for a missing result, since providers refuse a tool call that has none."""


def history_until(case: Case, replies: Sequence[Reply], written_as: HistoryFormat) -> Any:
    """The conversation so far, ending with the turn after the last of `replies`."""
    if written_as == "none":
        return case.turns[len(replies)].input
    messages: list[Json] = []
    start = case.conversation_start(len(replies))
    earlier = zip(case.turns[start:], replies[start:], strict=False)
    for number, (turn, reply) in enumerate(earlier, 1):
        messages.append({"role": "user", "content": turn.input})
        calls = (reply.tool_calls or []) if written_as != "text" else []
        # DeepSeek requires its reasoning back. Others refuse the key, but never send it either.
        is_sent_back = written_as == "chat" and reply.reasoning_content is not None
        reasoning = {"reasoning_content": reply.reasoning_content} if is_sent_back else {}
        for position, call in enumerate(calls, 1):
            # Mistral takes only ids of nine letters and digits.
            made, result = _call_and_result(call, f"c{number:03}t{position:04}")
            messages += [made | reasoning, result]
        if reply.output or not calls:
            messages.append({"role": "assistant", "content": reply.output} | reasoning)
    messages.append({"role": "user", "content": case.turns[len(replies)].input})
    if written_as == "responses":
        return as_response_items(messages)
    if written_as == "gemini":
        return list(_gemini_contents(messages))
    return as_anthropic_messages(messages) if written_as == "anthropic" else messages


def _call_and_result(call: ToolCall, call_id: str) -> list[Json]:
    given = {} if call.arguments is None else call.arguments
    arguments = json.dumps(
        given if isinstance(given, dict) else {"input": given}, ensure_ascii=False
    )
    made = {
        "id": call_id,
        "type": "function",
        "function": {"name": call.name, "arguments": arguments},
    }
    result = _NO_RESULT if call.result is None else as_text(call.result)
    if call.error:
        result = call.error if call.error.startswith("Error:") else f"Error: {call.error}"
    return [
        {"role": "assistant", "content": "", "tool_calls": [made]},
        {"role": "tool", "tool_call_id": call_id, "content": result},
    ]


def _gemini_contents(messages: list[Json]) -> Iterator[Json]:
    """Only for the messages that `history_until` writes, in which a result follows its call."""
    name = None
    for message in messages:
        part: Json = {"text": as_text(message["content"])}
        if "tool_calls" in message:
            call = as_tool_use(message["tool_calls"][0])
            name = call["name"]
            part = {"function_call": {"name": name, "args": call["input"]}}
        elif message["role"] == "tool":
            part = {"function_response": {"name": name, "response": {"result": part["text"]}}}
        yield {"role": "model" if message["role"] == "assistant" else "user", "parts": [part]}
