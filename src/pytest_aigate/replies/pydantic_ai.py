"""Reads pydantic-ai's run results, and its messages or their JSON."""

from typing import Any

from pytest_aigate.calls.spending import provider_at
from pytest_aigate.guest.snapshot import library_name
from pytest_aigate.records.stored_json import decoded
from pytest_aigate.replies.transcript import Message, Transcript, tool_result
from pytest_aigate.replies.usage import read_usage, remainder
from pytest_aigate.replies.values import Json, all_objects, kind_of
from pytest_aigate.util.text import as_text

_OUTPUT_TOOL = "final_result"
"""A structured answer reaches the agent as a call to a tool whose name starts so."""


def read(value: Json) -> Transcript | None:
    if library_name(value).startswith("pydantic_ai.") and "new_messages" in value:
        return _run(value)
    if kind_of(value, "kind") in ("request", "response") and _has_parts(value):
        message, fields = _message(value), {}
        for call in _take_output_calls(message, None):
            fields["output"] = decoded(call["arguments"])
        return Transcript([message], fields, shows_every_call=False)
    return None


def read_stream(events: list[Any]) -> Transcript | None:
    last = events[-1] if events else {}
    return _run(last["result"]) if kind_of(last, "event_kind") == "agent_run_result" else None


def _has_parts(value: Json) -> bool:
    parts = value.get("parts")
    return isinstance(parts, list) and all(kind_of(part, "part_kind") for part in parts)


def _run(run: Json) -> Transcript:
    messages = [_message(each, run["output_tool"]) for each in run["new_messages"]]
    for message in messages:
        _take_output_calls(message, run["output_tool"])
        # Every message here is from this turn.
        message.role = "system" if message.role == "user" else message.role
    whole, counted = read_usage(run["usage"]), list(map(read_usage, run["every_usage"]))
    # A run that continues a conversation may start from that conversation's usage, or from none.
    if sum(_input_tokens(each) for each in counted) > _input_tokens(whole):
        counted = [each.usage for each in messages]
    if left := remainder(whole, counted):
        messages.insert(0, Message(usage=left))
    output = run["output"]
    is_waiting = library_name(output) == "pydantic_ai.DeferredToolRequests"
    fields = {} if output is None or is_waiting else {"output": output}
    return Transcript(messages, fields, has_inner_agent=bool(left))


def _input_tokens(usage: Json | None) -> int:
    return int(usage["input_tokens"] or 0) if usage else 0


def _take_output_calls(message: Message, named: str | None) -> list[Json]:
    taken = [call for call in message.calls if _is_for_output(call["name"], named)]
    if taken:
        message.calls = [call for call in message.calls if call not in taken]
        message.finish = None if message.finish == "tool_call" else message.finish
    return taken


def _is_for_output(tool: str, output_tool: str | None) -> bool:
    return tool == output_tool or tool.startswith(_OUTPUT_TOOL)


def _message(given: Json, output_tool: str | None = None) -> Message:
    message = Message("assistant" if given["kind"] == "response" else "tool")
    for part in all_objects(given["parts"]):
        kind, content, call_id = part["part_kind"], part.get("content"), part.get("tool_call_id")
        if kind == "user-prompt":
            message.role, message.text = "user", as_text(content)
        elif kind == "text":
            message.text += content or ""
        elif kind == "thinking":
            message.reasoning += content or ""
        elif kind.endswith("tool-call"):
            arguments = part.get("args") or {}
            message.calls.append({"id": call_id, "name": part["tool_name"], "arguments": arguments})
        elif kind.endswith("tool-return") or (kind == "retry-prompt" and part.get("tool_name")):
            failed = kind == "retry-prompt" or part.get("outcome", "success") != "success"
            if not _is_for_output(part["tool_name"], output_tool):
                message.results.append((call_id, tool_result(content, failed)))
    if message.role == "assistant":
        usage = read_usage(given.get("usage"))
        # pydantic-ai reports zeros if the model gave no counts. Its cost is only its own estimate.
        message.usage = usage | {"cost": None} if usage and usage["input_tokens"] else None
        message.model, message.finish = given.get("model_name"), _finish_reason(given)
        address, named = given.get("provider_url"), given.get("provider_name")
        message.provider = provider_at(address) if address and named == "openai" else named
    return message


def _finish_reason(response: Json) -> str | None:
    """pydantic-ai gives None for a word that it does not know, and `stop` for a pause."""
    if response.get("state") in ("suspended", "interrupted"):
        return str(response["state"])
    own_word = kind_of(response.get("provider_details"), "finish_reason")
    return response.get("finish_reason") or own_word or None
