"""Reads LangChain's messages and documents, and what a LangGraph state holds, or their JSON.

It also reads the streams of LangChain's models, and of LangGraph in each of its modes.
"""

from typing import Any

from pytest_aigate.records.reply import REPLY_KEYS
from pytest_aigate.replies.chat import StreamedCalls
from pytest_aigate.replies.content import read_content
from pytest_aigate.replies.endings import ending_of_item
from pytest_aigate.replies.transcript import Message, Transcript, document, tool_result
from pytest_aigate.replies.usage import read_usage
from pytest_aigate.replies.values import Json, all_objects, as_object, either_case, kind_of, objects

_ROLES = {
    **dict.fromkeys(("ai", "AIMessageChunk"), "assistant"),
    **dict.fromkeys(("human", "HumanMessageChunk"), "user"),
    **dict.fromkeys(("tool", "ToolMessageChunk", "function"), "tool"),
    **dict.fromkeys(("system", "remove"), "system"),
}
_ANSWER_KEYS = ("answer", "result", "generation", "response", "output")


def read(value: Json) -> Transcript | None:
    value = _unwrapped(value)
    if is_message(value):
        # A lone message, as from `state["messages"][-1]`, does not show earlier tool calls.
        return Transcript([read_message(value)], shows_every_call=False)
    if _is_document(value):
        return Transcript([Message("tool", evidence=[_document(value)])], shows_every_call=False)
    if value.keys() >= {"raw", "parsed", "parsing_error"} and is_message(value["raw"]):
        message = read_message(value["raw"])
        message.calls = []  # the schema is offered to the model as a tool
        fields = {"output": value["parsed"]}
        failure = value["parsing_error"] and "the model's answer does not fit the schema"
        return Transcript([message], fields, shows_every_call=False, failure=failure)
    fields = state_fields(value)
    answer = next(filter(None, map(value.get, _ANSWER_KEYS)), None)
    if "evidence" in fields and answer and "messages" not in value:
        said = read_message(answer) if is_message(answer) else read_content(answer)
        return Transcript([said], fields, shows_every_call=False, is_a_state=True)
    return None


def state_fields(state: Json) -> Json:
    """The reply keys that a graph's state, or a chain's result, holds beside its messages."""
    fields: Json = {}
    held = [each for key, each in state.items() if key not in REPLY_KEYS and _are_documents(each)]
    if held:
        fields["evidence"] = [_document(found) for each in held for found in each]
    if state.get("structured_response") is not None:
        fields["output"] = state["structured_response"]
    return fields


def _unwrapped(value: Json) -> Json:
    """The object's own fields, taken out of either wrapper that LangChain stores them in."""
    if value.get("lc") == 1 and isinstance(value.get("kwargs"), dict):
        return as_object(value["kwargs"])
    if value.keys() == {"type", "data"} and is_message(value["data"]):
        return as_object(value["data"])
    return value


def is_message(value: object) -> bool:
    fields = as_object(value)
    if kind_of(value) not in _ROLES or "content" not in fields or "role" in fields:
        return False
    return kind_of(value) in ("ai", "human", "AIMessageChunk") or not fields.keys().isdisjoint(
        ("additional_kwargs", "tool_call_id", "id")
    )


def _is_document(value: object) -> bool:
    return isinstance(_unwrapped(as_object(value)).get("page_content"), str)


def _are_documents(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(map(_is_document, value))


def _document(given: Json) -> Json:
    fields = _unwrapped(given)
    about = as_object(fields.get("metadata"))
    names = fields.get("id"), about.get("id"), about.get("source")
    return document(names, fields["page_content"], about.get("relevance_score"))


def read_message(given: Json) -> Message:
    message = read_content(given["content"], _ROLES[given["type"]])
    if message.role == "tool":
        outcome = tool_result(message.text, given.get("status") == "error")
        message.results.append((given.get("tool_call_id"), outcome))
        if _are_documents(given.get("artifact")):
            message.evidence = list(map(_document, given["artifact"]))
    if message.role != "assistant":
        return message
    about = as_object(given.get("response_metadata"))
    more = as_object(given.get("additional_kwargs"))
    calls = [*all_objects(given.get("tool_calls")), *all_objects(given.get("invalid_tool_calls"))]
    calls = calls or all_objects(more.get("tool_calls"))
    if not calls and more.get("function_call"):
        calls = [{"function": more["function_call"]}]
    # The content repeats these calls in the provider's format, beside any that the provider ran
    # itself.
    listed = {call.get("id") for call in calls}
    message.calls = [call for call in message.calls if call["id"] not in listed] + calls
    message.has_unread_calls = False
    for part in objects(given["content"]):
        kind, known = kind_of(part), listed | {call.get("id") for call in message.calls}
        if kind.endswith("_call") and known.isdisjoint((part.get("call_id"), part.get("id"))):
            name = part.get("name") or kind.removesuffix("_call")
            message.calls.append({"name": name, "arguments": part.get("arguments")})
    if refusal := more.get("refusal"):
        message.text, message.refused = message.text or refusal, True
    message.reasoning = message.reasoning or kind_of(more, "reasoning_content")
    message.usage = read_usage(given.get("usage_metadata"), about.get("service_tier"))
    message.model = about.get("model_name") or about.get("model")
    is_local = about.get("system_fingerprint") == "fp_ollama"
    message.provider = "ollama" if is_local else about.get("model_provider")
    message.finish = (
        as_object(about.get("incomplete_details")).get("reason")
        or about.get("finish_reason")
        or either_case(about, "stop_reason")
        or about.get("done_reason")
        or ending_of_item(about)
    )
    message.is_request = bool(about or message.usage)  # a node may write a message by itself
    return message


_STREAM_MODES = ("values", "updates", "messages", "custom", "debug", "tasks", "checkpoints")


def read_stream(events: list[Any]) -> Transcript | Json | None:
    """A stream of states, or of events that end in one, is read as that state."""
    if finished := [each for each in events if kind_of(each, "event") == "on_chain_end"]:
        last = finished[-1]
        return None if last.get("parent_ids") else {"output": last["data"].get("output")}
    payloads = [payload for each in events if (payload := _payload(each)) is not None]
    if states := [each for each in objects(payloads) if isinstance(each.get("messages"), list)]:
        # Updates that are shaped like states hold only what is new.
        is_growing = all(state["messages"][:1] == states[0]["messages"][:1] for state in states)
        everything = [message for state in states for message in state["messages"]]
        return states[-1] if is_growing else states[-1] | {"messages": everything}
    updates = [
        update
        for each in objects(payloads)
        if not is_message(each)
        for change in each.values()
        for update in (change if isinstance(change, list) else [change])
        if isinstance(update, dict) and "messages" in update
    ]
    if updates:
        state: Json = {key: each for update in updates for key, each in update.items()}
        added = [update["messages"] for update in updates]
        listed = [m for each in added for m in (each if isinstance(each, list) else [each])]
        # A node that is itself a graph repeats the messages that it was given.
        by_id = {as_object(each).get("id") or index: each for index, each in enumerate(listed)}
        # The updates start after the question, so even one message is the whole turn.
        return state | {"messages": [["system", ""], *by_id.values()]}
    chunks = [each for each in objects(payloads) if is_message(each)]
    if not chunks:
        return None
    messages = [read_message(_joined(each)) for each in _by_message(chunks)]
    is_a_graphs = any(isinstance(each, list) or kind_of(each) == "messages" for each in events)
    return Transcript(messages, shows_every_call=is_a_graphs)


def _payload(event: object) -> object:
    """An event without its namespace, its mode and its metadata."""
    if kind_of(event) in _STREAM_MODES and "ns" in as_object(event):
        event = [event["ns"], event["type"], event["data"]]  # type: ignore[index]
    if isinstance(event, list) and len(event) > 1 and isinstance(event[0], list):
        if event[0] and not is_message(next(iter(objects(event[-1])), None)):
            return None  # a subgraph's state, which its parent's state takes in
        event = event[1:] if len(event) > 2 else event[1]
    if isinstance(event, list) and len(event) == 2 and event[0] in _STREAM_MODES:
        event = event[1] if event[0] in _STREAM_MODES[:3] else None
    if isinstance(event, list) and event and is_message(event[0]):
        event = event[0]
    return event


def _by_message(chunks: list[Json]) -> list[list[Json]]:
    """The chunks, grouped by message. Their ids cannot be used: only one may have the real id."""
    messages: list[list[Json]] = []
    ended = False
    for before, chunk in zip([{}, *chunks], chunks, strict=False):
        is_piece = chunk["type"] == before.get("type") == "AIMessageChunk"
        if not is_piece or (ended and (chunk["content"] or chunk.get("tool_call_chunks"))):
            messages.append([])
            ended = False
        about = as_object(chunk.get("response_metadata"))
        ended |= chunk.get("chunk_position") == "last" or bool(about.get("finish_reason"))
        messages[-1].append(chunk)
    return messages


def _joined(chunks: list[Json]) -> Json:
    if chunks[0]["type"] != "AIMessageChunk":
        return chunks[0]
    calls, content = StreamedCalls(), []
    about: Json = {}
    more = {"refusal": "", "reasoning_content": ""}
    usage: Json = {}
    for chunk in chunks:
        given = chunk["content"]
        content += given if isinstance(given, list) else [given]
        for part in all_objects(chunk.get("tool_call_chunks")):
            calls.add(part.get("index"), part.get("id"), part.get("name"), part.get("args"))
        about |= {k: each for k, each in as_object(chunk.get("response_metadata")).items() if each}
        for key in more:
            more[key] += kind_of(chunk.get("additional_kwargs"), key)
        usage = _added(usage, as_object(chunk.get("usage_metadata")))
    # Pieces of calls in the content have no id, and are among `tool_call_chunks` too.
    whole = [each for each in content if kind_of(each) != "function_call"]
    return {
        "type": "ai",
        "content": whole,
        "tool_calls": calls.whole(),
        "response_metadata": about,
        "additional_kwargs": more,
        "usage_metadata": usage or None,
    }


def _added(counts: Json, more: Json) -> Json:
    return counts | {
        key: _added(as_object(counts.get(key)), each)
        if isinstance(each, dict)
        else counts.get(key, 0) + each
        for key, each in more.items()
        if each is not None
    }
