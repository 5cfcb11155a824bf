"""Reads what LlamaIndex's models, query engines, chat engines and agents return."""

from typing import Any

from pytest_aigate.guest.snapshot import library_name
from pytest_aigate.replies import anthropic, chat, gemini, responses
from pytest_aigate.replies.transcript import Message, Transcript, document, tool_result
from pytest_aigate.replies.usage import read_usage
from pytest_aigate.replies.values import Json, all_objects, as_object, kind_of, objects

_MODEL_RESPONSES = ("llama_index.ChatResponse", "llama_index.CompletionResponse")


def read(value: Json) -> Transcript | None:
    name = library_name(value)
    if "current_agent_name" in value and _is_message(value.get("response")):
        return _agent_output(value)
    if isinstance(value.get("source_nodes"), list) and "response" in value:
        return _engine_response(value)
    if name in _MODEL_RESPONSES or (_is_message(value.get("message")) and "raw" in value):
        said = _message(value["message"]) if "message" in value else Message(text=value["text"])
        return Transcript([_with_counts(said, value)])
    if _is_message(value):
        return Transcript([_message(value)], shows_every_call=False)
    if name == "llama_index.NodeWithScore":
        return Transcript([Message("tool", evidence=[_document(value)])], shows_every_call=False)
    return None


def read_stream(events: list[Any]) -> Transcript | None:
    """Each response in a model's stream holds all that was said so far."""
    if not events or not all(library_name(each) in _MODEL_RESPONSES for each in events):
        return None
    transcript = read(events[-1])
    for message in transcript.messages if transcript else ():
        finishes = (_with_counts(Message(), each).finish for each in events[-3:])
        message.finish = next(filter(None, finishes), None)
    return transcript


def _is_message(value: object) -> bool:
    return bool(kind_of(value, "role")) and isinstance(as_object(value).get("blocks"), list)


def _message(given: Json) -> Message:
    role = "assistant" if given["role"] in ("model", "chatbot") else given["role"]
    message, more = Message(role, _text(given)), as_object(given.get("additional_kwargs"))
    for block in all_objects(given["blocks"]):
        if block.get("block_type") == "thinking":
            message.reasoning += block.get("content") or ""
        elif block.get("block_type") == "tool_call":
            call = {"name": block["tool_name"], "arguments": block.get("tool_kwargs")}
            message.calls.append(call | {"id": block.get("tool_call_id")})
    message.calls = message.calls or all_objects(more.get("tool_calls"))
    if role == "tool":
        message.results.append((more.get("tool_call_id"), tool_result(message.text)))
    return message


def _text(holder: Json) -> str:
    blocks = objects(holder.get("blocks"))
    return "\n".join(block["text"] for block in blocks if block.get("block_type") == "text")


def _with_counts(message: Message, response: Json) -> Message:
    """Add usage, model and finish reason from the provider's response, which is under `raw`."""
    raw = as_object(response.get("raw"))
    whole = anthropic.read(raw) or responses.read(raw) or gemini.read(raw) or chat.read(raw)
    if whole and whole.messages:
        last = whole.messages[-1]
        message.usage, message.model, message.provider = last.usage, last.model, last.provider
        message.finish = last.finish
    else:
        message.usage, message.model = chat.read_usage(raw), raw.get("model")
        message.finish = (chat.first_choice(raw, "delta") or {}).get("finish_reason")
    counts = as_object(response.get("additional_kwargs"))
    if message.usage is None and "prompt_tokens" in counts:
        message.usage = read_usage(counts)
    return message


def _agent_output(output: Json) -> Transcript:
    ran = [each for each in all_objects(output.get("tool_calls")) if "tool_name" in each]
    outputs = [as_object(each.get("tool_output")) for each in ran]
    calls = [
        {"name": call["tool_name"], "arguments": call.get("tool_kwargs")} | _outcome(result)
        for call, result in zip(ran, outputs, strict=True)
    ]
    nodes = [as_object(each.get("raw_output")).get("source_nodes") for each in outputs]
    documents = [_document(node) for each in nodes for node in objects(each)]
    tools = Message(calls=calls, evidence=documents if any(nodes) else None, is_request=False)
    # Without its steps, the result of a run that called tools counts only the last model call.
    steps = objects(output.get("steps")) or [*([{}] if ran else []), output]
    requests = [
        _with_counts(Message(text=_text(as_object(each.get("response")))), each) for each in steps
    ]
    for request, step in zip(requests, steps, strict=True):
        if _is_message(step.get("response")) and _message(step["response"]).calls:
            request.finish = "tool_calls"  # a stream's last chunk does not say so
    answer = _message(output["response"])
    requests[-1].text, requests[-1].reasoning = answer.text, answer.reasoning
    structured = output.get("structured_response")
    return Transcript([tools, *requests], {"structured_output": structured} if structured else {})


def _outcome(output: Json) -> Json:
    if not output:
        return {}
    return tool_result(_text(output) or output.get("content"), output.get("is_error"))


def _engine_response(response: Json) -> Transcript:
    # A chat engine lists its retriever among the tools, though no model chose to call it.
    sources = all_objects(response.get("sources"))
    used = [each for each in sources if each["tool_name"] != "retriever"]
    calls = [
        {"name": each["tool_name"], "arguments": _arguments(each)} | _outcome(each) for each in used
    ]
    documents = list(map(_document, objects(response["source_nodes"])))
    answer = response["response"]
    # LlamaIndex answers "Empty Response" when nothing was retrieved.
    fields = {"output": "" if answer in (None, "Empty Response") else answer}
    message = Message(calls=calls, evidence=documents)
    return Transcript([message], fields, shows_every_call="sources" in response)


def _arguments(output: Json) -> object:
    given = as_object(output.get("raw_input"))
    return given.get("kwargs", given)


def _document(scored: Json) -> Json:
    node = as_object(scored.get("node"))
    source = as_object(as_object(node.get("relationships")).get("1"))  # what it was cut from
    names = node.get("id_"), source.get("node_id"), as_object(node.get("metadata")).get("file_name")
    text = node.get("text") or as_object(node.get("text_resource")).get("text")
    return document(names, text, scored.get("score"))
