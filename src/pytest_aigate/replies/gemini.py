"""Reads Gemini's responses, contents and streams, from its Python SDK or as JSON."""

from itertools import groupby
from typing import Any

from pydantic.alias_generators import to_camel

from pytest_aigate.replies.transcript import Message, Transcript, tool_result
from pytest_aigate.replies.usage import read_usage
from pytest_aigate.replies.values import Json, all_objects, as_object, either_case, kind_of, objects

_HISTORY = "automatic_function_calling_history"


def read(value: Json) -> Transcript | None:
    if _is_response(value):
        transcript = _responses([[value]])
        # The SDK's chat runs tools, and then returns the last response with no history.
        transcript.shows_every_call = value.get(_HISTORY, []) is not None
        return transcript
    parts = objects(value.get("parts"))
    if kind_of(value, "role") in ("model", "user", "function", "tool") and parts:
        return None if any("type" in part for part in parts) else Transcript([_content(value)])
    return None


def read_stream(events: list[Any]) -> Transcript | None:
    chunks = [each for each in objects(events) if _is_response(each)]
    if not chunks:
        return None
    responses: list[list[Json]] = [[]]
    for before, chunk in zip([{}, *chunks], chunks, strict=False):
        if either_case(_candidate(before), "finish_reason") and _parts(chunk):
            responses.append([])
        responses[-1].append(chunk)
    return _responses(responses)


def _is_response(value: Json) -> bool:
    candidate = _candidate(value)
    return bool(
        "parts" in as_object(candidate.get("content"))
        or either_case(candidate, "finish_reason")
        or either_case(either_case(value, "prompt_feedback"), "block_reason")
        or either_case(either_case(value, "usage_metadata"), "prompt_token_count")
    )


def _candidate(response: Json) -> Json:
    return next(iter(objects(response.get("candidates"))), {})


def _parts(response: Json) -> list[Json]:
    return all_objects(as_object(_candidate(response).get("content")).get("parts"))


def _responses(responses: list[list[Json]]) -> Transcript:
    """Each response is a list of chunks. The SDK lists the tools that it ran in the last."""
    answers = list(map(_response, responses))
    histories = (either_case(chunk, _HISTORY) for chunk in reversed(responses[-1]))
    history = next(filter(None, histories), None)
    earlier: list[Message] = []
    for role, contents in groupby(all_objects(history), lambda each: each.get("role")):
        if role == "model":  # a streamed response is listed chunk by chunk
            parts = [part for each in contents for part in all_objects(each.get("parts"))]
            earlier.append(_content({"role": role, "parts": parts}))
        else:
            earlier += map(_content, contents)
    if earlier and earlier[-1].role == "assistant" and (answers[-1].calls or not earlier[-1].calls):
        earlier.pop()  # the history ends with this very response
    if not earlier:
        return Transcript(answers, is_a_response=True)
    # Only a stream tells the tokens of the calls before the last.
    counted = [each for each in earlier if each.role == "assistant"]
    for message, answer in zip(reversed(counted), reversed(answers[:-1]), strict=False):
        message.usage, message.model = answer.usage, answer.model
    return Transcript([*earlier, answers[-1]])


def _response(chunks: list[Json]) -> Message:
    message = _content({"role": "model", "parts": [part for c in chunks for part in _parts(c)]})
    for chunk in chunks:
        candidate = _candidate(chunk)
        message.finish = either_case(candidate, "finish_reason") or message.finish
        if either_case(either_case(chunk, "prompt_feedback"), "block_reason"):
            message.finish = "safety"
        message.model = either_case(chunk, "model_version") or message.model
        message.usage = _usage(either_case(chunk, "usage_metadata")) or message.usage
        grounds = either_case(either_case(candidate, "grounding_metadata"), "grounding_chunks")
        if grounds:
            message.evidence = [*(message.evidence or ()), *map(_document, objects(grounds))]
    return message


def _document(chunk: Json) -> Json:
    source = as_object(either_case(chunk, "retrieved_context") or chunk.get("web"))
    return {"id": source.get("title") or source.get("uri"), "text": source.get("text")}


def _usage(counts: object) -> Json | None:
    fields = _in_camel_case(as_object(counts))
    if not (fields.get("promptTokenCount") or fields.get("candidatesTokenCount")):
        return None
    return read_usage({"promptTokenCount": 0} | fields, str(fields.get("serviceTier", "")).lower())


def _in_camel_case(value: Any) -> Any:
    """The client's objects, in the API's own spelling."""
    if isinstance(value, dict):
        return {to_camel(k): _in_camel_case(each) for k, each in value.items() if each is not None}
    return list(map(_in_camel_case, value)) if isinstance(value, list) else value


def _content(content: Json) -> Message:
    message = Message("assistant" if content.get("role") == "model" else "user")
    said: list[str] = []
    thought: list[str] = []
    for part in all_objects(content.get("parts")):
        if call := either_case(part, "function_call"):
            name = call.get("name")
            message.calls.append({"id": name, "name": name, "arguments": call.get("args") or {}})
        elif answer := either_case(part, "function_response"):
            given = as_object(answer.get("response"))
            outcome = given.get("error") or given.get("result", given.get("output", given))
            message.results.append((answer.get("name"), tool_result(outcome, given.get("error"))))
            message.role = "tool"
        elif code := either_case(part, "executable_code"):
            arguments = {"code": code.get("code")}
            message.calls.append({"id": "code", "name": "code_execution", "arguments": arguments})
        elif ran := either_case(part, "code_execution_result"):
            failed = ran.get("outcome") != "OUTCOME_OK"
            message.results.append(("code", tool_result(ran.get("output"), failed)))
        elif either_case(part, "tool_call"):
            message.has_unread_calls = True
        else:
            (thought if part.get("thought") else said).append(part.get("text") or "")
    message.text, message.reasoning = "".join(said), "".join(thought)
    return message
