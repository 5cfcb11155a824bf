"""Reads OpenAI's Responses API: a response, its items, and its stream of events.

The run results of the OpenAI Agents SDK are made of the same items.
"""

from collections import Counter
from typing import Any

from pytest_aigate.guest.snapshot import library_name
from pytest_aigate.replies.content import content_text, read_content, reasoning_text
from pytest_aigate.replies.endings import ending_of_item
from pytest_aigate.replies.failures import ENDED_EARLY
from pytest_aigate.replies.transcript import Message, Transcript, document, tool_result
from pytest_aigate.replies.usage import read_usage, remainder
from pytest_aigate.replies.values import Json, all_objects, as_object, kind_of, objects

_ENDINGS = ("response.completed", "response.incomplete", "response.failed")
_UNITS_OF_PAID_TOOLS = {
    "web_search_call": "web_searches",
    "file_search_call": "storage_searches",
    "code_interpreter_call": "code_executions",
    "image_generation_call": "generated_images",
}
_CALLS = (
    *("function_call", "custom_tool_call", "web_search_call", "file_search_call", "computer_call"),
    *("code_interpreter_call", "image_generation_call", "shell_call", "local_shell_call"),
    *("apply_patch_call", "tool_search_call", "mcp_call", "mcp_list_tools", "mcp_approval_request"),
)
_ARGUMENTS = ("arguments", "input", "action", "operation", "queries", "code")
_TOOL_FAILED = "An error occurred while running the tool"
"""The text that the Agents SDK puts in place of a tool's exception."""


def read(value: Json) -> Transcript | None:
    items = value.get("output")
    if isinstance(items, list) and (value.get("object") == "response" or _has_an_item(items)):
        return _response(value)
    if _is_item(value):
        message = read_item(value)
        message.is_request = bool(message.calls)
        return Transcript([message])
    return None


def _has_an_item(items: list[Any]) -> bool:
    return any(_is_item(each) or (kind_of(each) == "message" and "role" in each) for each in items)


def _is_item(value: object) -> bool:
    """Whether it is a reasoning or tool item. Messages are left to the chat reader."""
    kind, fields = kind_of(value), as_object(value)
    if kind == "reasoning":
        return isinstance(fields.get("summary"), list)
    return kind.removesuffix("_output") in _CALLS and bool(fields.keys() & {"id", "call_id"})


def _paid_unit(item: Json) -> str | None:
    """The unit in which OpenAI bills this use of one of its own tools. Reading a page is free."""
    is_free = kind_of(item.get("action")) in ("open_page", "find_in_page")
    return None if is_free else _UNITS_OF_PAID_TOOLS.get(kind_of(item))


def _response(response: Json) -> Transcript:
    status = response.get("status") or "completed"
    reason = as_object(response.get("incomplete_details")).get("reason")
    tool_uses = Counter(filter(None, map(_paid_unit, objects(response["output"]))))
    request = Message(
        usage=read_usage(response.get("usage"), response.get("service_tier"), tool_uses),
        model=response.get("model"),
        finish=reason or (status if status == "incomplete" else None),
    )
    failure = response.get("error")
    if status not in ("completed", "incomplete"):
        failure = failure or f"the response has the status '{status}'"
    messages = [*map(read_item, all_objects(response["output"])), request]
    return Transcript(messages, is_a_response=True, failure=failure)


def read_item(item: Json) -> Message:
    kind, call_id = kind_of(item), _id(item)
    message = Message()
    if "role" in item and "content" in item:
        message = read_content(item["content"], item["role"])
        message.finish = ending_of_item(item)
    elif kind == "reasoning":
        message.reasoning = reasoning_text(item)
    elif kind.endswith("_output"):
        message.role = "tool"
        message.results.append((call_id, _outcome(item)))
    elif kind.endswith("_call") or kind in ("mcp_approval_request", "program"):
        key = next((key for key in _ARGUMENTS if item.get(key) is not None), None)
        arguments = {key: item[key]} if key in ("queries", "code") else item.get(key or "")
        name = item.get("name") or kind.removesuffix("_call")
        message.calls.append({"id": call_id, "name": name, "arguments": arguments} | _outcome(item))
        if kind == "file_search_call" and item.get("results") is not None:
            message.evidence = list(map(_document, objects(item["results"])))
    message.is_request = False
    return message


def _document(found: Json) -> Json:
    names = found.get("filename"), found.get("file_id")
    return document(names, found.get("text"), found.get("score"))


def _outcome(item: Json) -> Json:
    output = item.get("error") or item.get("output") or item.get("outputs")
    if objects(output) and all("text" in each for each in output or ()):
        output = content_text(output)
    failed = item.get("error") or item.get("status") == "failed"
    if output is None and not failed:
        return {"result": ""} if item.get("output") == "" else {}
    has_raised = isinstance(output, str) and output.startswith(_TOOL_FAILED)
    return tool_result(output, failed or has_raised)


def read_stream(events: list[Any]) -> Transcript | None:
    ours = [each for each in events if kind_of(each).startswith("response.")]
    if not ours:
        return None
    whole = Transcript([], is_a_response=True, failure=ENDED_EARLY)
    done: list[Json] = []
    pieces: list[str] = []
    for event in ours:
        if event["type"] == "response.output_item.done":
            done.append(event["item"])
        elif event["type"] == "response.output_text.delta":
            pieces.append(event["delta"])
        if event["type"] in _ENDINGS:
            # Some servers do not repeat the items at the end.
            response = as_object(event.get("response"))
            said = [{"role": "assistant", "content": pieces}] if pieces else []
            one = _response(response | {"output": response.get("output") or done or said})
            whole.messages += one.messages
            whole.failure, done, pieces = one.failure, [], []
        elif event["type"] == "response.created":
            whole.failure = ENDED_EARLY
    return whole


def read_agents_run(value: Json) -> Transcript | None:
    if not library_name(value).startswith("agents.RunResult"):
        return None
    # A call that waits for approval is listed twice.
    items = [
        each for each in all_objects(value["new_items"]) if each["type"] != "tool_approval_item"
    ]
    # A response does not name its model, but its items name their agent's.
    models = {_id(each["raw_item"]): each["model"] for each in items}
    requests = []
    for response in value["raw_responses"]:
        usage = read_usage(response["usage"])
        named = (models.get(_id(item)) for item in reversed(objects(response["output"])))
        counted = usage if usage and usage["input_tokens"] else None  # zeros stand for no counts
        requests.append(Message(usage=counted, model=next(filter(None, named), None)))
    if left := remainder(read_usage(value["usage"]), [each.usage for each in requests]):
        requests.insert(0, Message(usage=left))
    output = value["final_output"]
    # The model's own responses keep a call that was taken out of the items.
    said = (item for response in value["raw_responses"] for item in objects(response["output"]))
    unlisted = [read_item(item) for item in said if _id(item) not in models]
    listed = [read_item(each["raw_item"]) for each in items]
    messages = [*(each for each in unlisted if each.calls), *listed, *requests]
    fields = {} if output is None else {"output": output}
    return Transcript(messages, fields, has_inner_agent=bool(left))


def _id(item: Json) -> object:
    return item.get("call_id") or item.get("id")
