"""The built-in readers, in the order in which they are asked. Each goes by shape or class name."""

from collections.abc import Callable
from typing import Any

from pytest_aigate.guest.snapshot import STREAM, library_name
from pytest_aigate.replies import (
    anthropic,
    chat,
    dify,
    gemini,
    langchain,
    llama_index,
    mcp,
    pydantic_ai,
    responses,
    vercel,
)
from pytest_aigate.replies.bodies import read_pieces
from pytest_aigate.replies.endings import stops_short
from pytest_aigate.replies.failures import ENDED_EARLY, error_in_stream
from pytest_aigate.replies.transcript import Message, Transcript
from pytest_aigate.replies.values import Json, UnreadableReply, as_object, kind_of, objects

_OBJECT_READERS: tuple[Callable[[Json], Transcript | None], ...] = (
    responses.read_agents_run,
    pydantic_ai.read,
    llama_index.read,
    anthropic.read,
    chat.read,
    responses.read,
    gemini.read,
    langchain.read,
    mcp.read,
    dify.read,
)
# These may return a value to read in place of the whole stream, such as its last state.
_STREAM_READERS: tuple[Callable[[list[Any]], Transcript | Json | None], ...] = (
    chat.read_stream,
    responses.read_stream,
    anthropic.read_stream,
    vercel.read_stream,
    dify.read_stream,
    pydantic_ai.read_stream,
    llama_index.read_stream,
    mcp.read_stream,
    gemini.read_stream,
)
_ANSWER_KEYS = ("output", "answer", "final_answer", "generation", "response")
_SPEAKERS = {"user": "user", "human": "user", "assistant": "assistant", "ai": "assistant"}


def read_known(value: object) -> Transcript | Json | None:
    """A transcript, or a simpler value to read in its place. None if no reader knows it."""
    if isinstance(value, list):
        return _read_list(value) or _read_events(value, is_a_list=True)
    if not isinstance(value, dict):
        return None
    if STREAM in value:
        return _read_events(value[STREAM]) or read_pieces(value[STREAM])
    if library_name(value) == "langgraph.GraphOutput":
        return {"output": value["value"]}
    found = _read_object(value)
    # By itself, {"role": "developer", "content": ...} may as well describe a job.
    if found and not any(each.role == "assistant" or each.evidence for each in found.messages):
        return None
    return found or _read_state(value)


def _read_object(value: Json) -> Transcript | None:
    return next(filter(None, (read(value) for read in _OBJECT_READERS)), None)


def _read_list(items: list[Any]) -> Transcript | None:
    """Messages, items or whole responses, of any mix of dialects."""
    parts = []
    for item in items:
        part = _read_object(item) if isinstance(item, dict) else _read_pair(item)
        if part is None or _is_a_chunk(item, items):
            return None
        parts.append(part)
    if not parts or not objects(items):
        return None
    messages = [message for part in parts for message in part.messages]
    is_only_documents = all(message.evidence and not message.text for message in messages)
    # A structured answer may be followed by the message that acknowledges it.
    fields = next((part.fields for part in parts[:-3:-1] if part.fields), {})
    is_alone = len(parts) == 1 and not parts[0].shows_every_call
    shows_every_call = not (is_only_documents or is_alone)
    return Transcript(messages, fields, shows_every_call, failure=parts[-1].failure)


def _is_a_chunk(item: object, items: list[Any]) -> bool:
    """Whether a list starts with a stream's chunk. Those look like whole responses."""
    fields = as_object(item)
    is_a_piece = fields.get("type") == "AIMessageChunk" or isinstance(fields.get("delta"), str)
    is_gemini = "candidates" in fields or ("event" in fields and "answer" in fields)
    is_first = item is items[0]
    return len(items) > 1 and is_first and (is_a_piece or is_gemini)


def _read_pair(item: object) -> Transcript | None:
    """LangChain's short form of a message, as in `("user", "Hello")`."""
    if not isinstance(item, list) or len(item) != 2 or not all(isinstance(s, str) for s in item):
        return None
    role = _SPEAKERS.get(item[0], item[0])
    return Transcript([Message(role, item[1], is_request=False)]) if role in chat.ROLES else None


def _read_state(state: Json) -> Transcript | None:
    messages = state.get("messages")
    if not isinstance(messages, list):
        return None
    # Beside an `output`, plain messages may be a history that leaves out the tool calls.
    if state.get("output") is not None and not any(map(langchain.is_message, messages)):
        return None
    transcript = _read_list(messages)
    if transcript is None:
        return None
    transcript.is_a_state = True
    transcript.fields = transcript.fields | langchain.state_fields(state)
    # A graph may keep its answer under a key of its own, and only its steps in the messages.
    last = transcript.messages[-1]
    said = last.text.strip() if last.role == "assistant" else ""
    key = next((key for key in _ANSWER_KEYS if kind_of(state, key).strip()), None)
    if key and state[key].strip() != said:
        if said and key != "output":
            raise UnreadableReply(f"has one answer under `{key}` and another in its last message")
        transcript.messages.append(Message(text=state[key], is_request=False))
    return transcript


def _read_events(events: list[Any], *, is_a_list: bool = False) -> Transcript | Json | None:
    if not any(isinstance(each, dict | list) for each in events):
        return None
    found = next(filter(None, (read(events) for read in _STREAM_READERS)), None)
    if found and any(map(_is_a_damaged_event, events)):
        raise ValueError("an event of the stream is damaged, and may have held a part of the reply")
    if found is None and not is_a_list and (listed := _read_list(events)):
        # LangChain's models stream pieces of one message, and a generator may yield whole ones.
        found = listed if not any(map(langchain.is_message, events)) else None
    found = found or langchain.read_stream(events)
    if isinstance(found, Transcript):
        ended_early = ENDED_EARLY if stops_short(events) else None
        found.failure = error_in_stream(events) or found.failure or ended_early
    elif (found or not is_a_list) and (failure := error_in_stream(events)):
        return Transcript([], failure=failure)
    return found


def _is_a_damaged_event(event: object) -> bool:
    """Other text among the events only keeps the connection open."""
    return isinstance(event, list) or (isinstance(event, str) and event.lstrip(' "[')[:1] == "{")
