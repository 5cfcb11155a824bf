"""Reads Dify's chat, agent and workflow applications, streamed or not."""

from typing import Any

from pytest_aigate.records.stored_json import decoded
from pytest_aigate.replies.failures import ENDED_EARLY, REPLACES_THE_ANSWER, error_in_stream
from pytest_aigate.replies.transcript import Message, Transcript, tool_result
from pytest_aigate.replies.usage import read_usage
from pytest_aigate.replies.values import Json, as_object, kind_of, objects

_ADDS_TO_THE_ANSWER = ("message", "agent_message")
_SIGNS = ("message_end", "agent_thought", "workflow_started", "workflow_finished")
_TOOL_FAILED = ("tool invoke error", "there is not a tool")


def read(value: Json) -> Transcript | None:
    if "answer" in value and "message_id" in value and value.keys() & {"event", "mode"}:
        return read_stream([value | {"event": "message"}, value | {"event": "message_end"}])
    if "workflow_run_id" in value and "outputs" in as_object(value.get("data")):
        return read_stream([value | {"event": "workflow_finished"}])
    return None


def read_stream(events: list[Any]) -> Transcript | None:
    named = [(kind_of(each, "event"), each) for each in objects(events)]
    answers = (name in _ADDS_TO_THE_ANSWER and "answer" in event for name, event in named)
    if not (any(name in _SIGNS for name, _ in named) or any(answers)):
        return None
    message = Message()
    pieces: list[str] = []
    thoughts: dict[object, Json] = {}
    transcript = Transcript([message], failure=ENDED_EARLY)
    for name, event in named:
        data = as_object(event.get("data"))
        if name in REPLACES_THE_ANSWER:
            pieces.clear()
        if name in (*_ADDS_TO_THE_ANSWER, *REPLACES_THE_ANSWER, "text_chunk"):
            pieces.append(event.get("answer") or data.get("text") or "")
        elif name == "agent_thought" or "tool" in event:  # sent again each time that it grows
            thoughts[event.get("id") or event.get("position") or len(thoughts)] = event
        elif name == "message_end":
            _read_metadata(as_object(event.get("metadata")), message)
        elif name == "workflow_finished":
            transcript.fields = _outputs(as_object(data.get("outputs")))
        if name in ("message_end", "workflow_finished"):
            transcript.failure = error_in_stream([event])
    if not all(name for name, _ in named):
        transcript.failure = transcript.failure or "an event of the stream has no name"
    message.text = "".join(pieces)
    if any(name in (*_ADDS_TO_THE_ANSWER, *REPLACES_THE_ANSWER) for name, _ in named):
        transcript.fields = {}
    message.calls = [call for thought in thoughts.values() for call in _calls(thought)]
    # A workflow's events give a tool only the title that its author typed.
    transcript.shows_every_call = bool(thoughts)
    return transcript


def _outputs(outputs: Json) -> Json:
    texts = list(outputs.values())
    is_one_text = len(texts) == 1 and isinstance(texts[0], str)
    return {"output": texts[0] if is_one_text else outputs, "structured_output": outputs}


def _read_metadata(metadata: Json, message: Message) -> None:
    counts = as_object(metadata.get("usage"))
    # Dify reports a price of 0 for a model whose price it does not know.
    price = float(counts.get("total_price") or 0) if counts.get("currency", "USD") == "USD" else 0
    message.usage = read_usage(counts | {"cost": price or None}) if counts else None
    if (found := metadata.get("retriever_resources")) is not None:
        message.evidence = list(map(_document, objects(found)))


def _document(found: Json) -> Json:
    name, text = found.get("document_name"), found.get("content")
    return {"id": name, "text": text, "score": found.get("score")}


def _calls(thought: Json) -> list[Json]:
    """The tool calls of one thought, which joins their names with semicolons."""

    def for_tool(name: str, key: str) -> object:
        given = thought.get(key) or None
        return as_object(decoded(given)).get(name, given)

    calls = []
    for name in filter(None, (thought.get("tool") or "").split(";")):
        seen = for_tool(name, "observation")
        failed = isinstance(seen, str) and seen.startswith(_TOOL_FAILED)
        outcome = {} if seen is None else tool_result(seen, failed)
        calls.append({"name": name, "arguments": for_tool(name, "tool_input")} | outcome)
    return calls
