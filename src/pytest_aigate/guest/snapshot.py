"""Turns whatever an application returned into plain JSON values that keep their class names.

This file imports only the standard library and nothing of ours, so that it can run in an
application's own interpreter. There, call `drain` in the thread that called the function, then
`drain_async` on the application's event loop while `is_pending`, and then `snapshot`.
"""

from __future__ import annotations

import dataclasses
import datetime
import enum
import inspect
import json
import os
import re
import traceback
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import cache
from itertools import groupby, islice
from typing import Any

CLASS = "__class__"
"""The key of an object's classes: `module.Name` for it and each of its bases, joined by spaces."""
DATA = "__data__"
"""The key of the JSON that an application's own pydantic model gives for itself."""
OPAQUE = "__opaque__"
"""Marks an object that is not data, such as a client. Its public attributes are still kept."""
STREAM = "__stream__"
"""The key of a stream's events."""

_LIBRARIES = frozenset(
    {
        *("agents", "agno", "anthropic", "autogen_agentchat", "autogen_core", "claude_agent_sdk"),
        *("cohere", "crewai", "dspy", "fastmcp", "google", "groq", "haystack", "huggingface_hub"),
        *("langchain", "langchain_core", "langgraph", "litellm", "llama_index", "mcp", "mcp_types"),
        *("mistralai", "ollama", "openai", "pydantic_ai", "semantic_kernel", "smolagents"),
        *("strands", "together", "workflows"),
    }
)
# An application may well have a package of its own with one of these names.
_SHARED_NAMES = {
    "agents": ("agents.result.Run", "agents.items.", "agents.usage.", "agents.stream_events."),
    "workflows": ("workflows.events.", "workflows.handler."),
}
_STREAMING_RESULTS = ("pydantic_ai.StreamedRunResultSync", "llama_index.Streaming")
_SAYS_NOTHING = frozenset({"builtins", "abc", "typing", "collections", "pydantic"})
_NOT_PART_OF_A_REPLY = frozenset({"sdk_http_response", "embedding", "logprobs", "snapshot"})
_SPELLED_AS_TEXT = ("uuid", "pathlib", "ipaddress", "fractions", "pydantic", "pydantic_core")
_MOST_PIECES = 1_000_000
_MOST_VALUES = 3_000_000
_OPAQUE_LEVELS = 2
_MOST_FRAMES = 200
_LIBRARY_FRAME = re.compile(
    rf'  File "(?:[^"]*(?:site|dist)-packages|{re.escape(os.path.dirname(os.__file__))})'
)
_OUR_FOLDER = os.sep + "pytest_aigate" + os.sep


class Stream(list[Any]):
    """The events of a stream that has been read to its end."""


@cache
def class_names(kind: type) -> str:
    # Libraries have a BaseModel of their own, which applications import by accident.
    bases = [
        each
        for each in kind.__mro__[1:]
        if each.__module__.partition(".")[0] not in _SAYS_NOTHING and each.__name__ != "BaseModel"
    ]
    return " ".join(f"{each.__module__}.{each.__name__}" for each in (kind, *bases))


@cache
def _library_class(names: str) -> str:
    """The first of these classes that belongs to an AI library, as `package.Name`, or empty."""
    for name in names.split():
        package = name.partition(".")[0]
        if package in _LIBRARIES and name.startswith(_SHARED_NAMES.get(package, "")):
            return f"{package}.{name.rpartition('.')[2].partition('[')[0]}"
    return ""


def _library_class_of(value: object) -> str:
    return _library_class(class_names(type(value)))  # type: ignore[arg-type]


def library_name(taken: object) -> str:
    """`package.Name` for the snapshot of an AI library's object, and otherwise empty."""
    names = taken.get(CLASS) if isinstance(taken, dict) else None
    return _library_class(names) if isinstance(names, str) else ""


def needs_draining(value: Any) -> bool:
    """Whether it is a stream that `drain` can read."""
    if isinstance(value, (str, dict, list)) or is_pending(value):
        return False
    return (
        isinstance(value, Iterator)
        or _opens_a_stream(value)
        or _library_class_of(value).startswith(_STREAMING_RESULTS)
    )


def drain(value: Any) -> Any:
    """Read a stream to its end. Anything else, an async stream too, is returned as it is."""
    if not needs_draining(value):
        return value
    name = _library_class_of(value)
    if name.startswith("pydantic_ai.Streamed"):
        return Finished(value, output=value.get_output())
    if name.startswith(_STREAMING_RESULTS):
        return Finished(value, response="".join(value.response_gen))
    if _opens_a_stream(value):
        with value as opened:
            return drain(opened)
    if name.startswith("anthropic.") and hasattr(value, "generate_tool_call_response"):
        value = _with_tool_results(value)
    return _joined(list(islice(value, _MOST_PIECES + 1)))


def _with_tool_results(runner: Any) -> Iterator[Any]:
    """Anthropic's tool runner's messages, with the tool results that it would leave out."""
    for step in runner:
        message = step.get_final_message() if hasattr(step, "get_final_message") else step
        yield message
        if message.stop_reason == "tool_use":
            yield runner.generate_tool_call_response()


async def _with_tool_results_async(runner: Any) -> AsyncIterator[Any]:
    async for step in runner:
        message = await step.get_final_message() if hasattr(step, "get_final_message") else step
        yield message
        if message.stop_reason == "tool_use":
            yield await runner.generate_tool_call_response()


def is_pending(value: Any) -> bool:
    """Whether only `drain_async` can finish it."""
    if isinstance(value, (str, dict, list)):
        return False
    name = _library_class_of(value)
    if name == "llama_index.StreamingAgentChatResponse":
        return value.achat_stream is not None
    return (
        isinstance(value, AsyncIterator)
        or inspect.isawaitable(value)
        or (_opens_a_stream(value) and hasattr(value, "__aenter__"))
        or name in ("agents.RunResultStreaming", "pydantic_ai.StreamedRunResult")
        or name == "llama_index.AsyncStreamingResponse"
    )


async def drain_async(value: Any) -> Any:
    """Finish a value that `is_pending`. What comes of it may still need `drain`."""
    while is_pending(value):
        value = await _next_stage(value)
    return value


async def _next_stage(value: Any) -> Any:
    name = _library_class_of(value)
    if name == "agents.RunResultStreaming":
        async for _ in value.stream_events():
            pass
        return Finished(value)
    if name == "pydantic_ai.StreamedRunResult":
        return Finished(value, output=await value.get_output())
    if name == "workflows.WorkflowHandler":
        # Only its events tell the tokens of every model call.
        steps = [each async for each in value.stream_events() if _is_agent_output(each)]
        result = await value
        return Finished(result, steps=steps) if _is_agent_output(result) else result
    if name.startswith("llama_index.") and hasattr(value, "async_response_gen"):
        pieces = [piece async for piece in value.async_response_gen()]
        return Finished(value, response="".join(pieces))
    if _opens_a_stream(value):
        async with value as opened:
            return await drain_async(opened)
    if inspect.isawaitable(value):
        return await value
    if name.startswith("anthropic.") and hasattr(value, "generate_tool_call_response"):
        value = _with_tool_results_async(value)
    pieces = []
    async for piece in value:
        pieces.append(piece)
        if len(pieces) > _MOST_PIECES:
            break
    return _joined(pieces)


def _is_agent_output(value: object) -> bool:
    return _library_class_of(value) == "llama_index.AgentOutput"


def _opens_a_stream(value: object) -> bool:
    return type(value).__name__.endswith(
        ("StreamManager", "GeneratorContextManager", "EventsContext")
    )


def _joined(pieces: list[Any]) -> Any:
    if len(pieces) > _MOST_PIECES:
        raise ValueError(f"the stream has over {_MOST_PIECES:,} pieces")
    pieces = [piece for piece in pieces if piece is not None]
    if all(isinstance(piece, str) for piece in pieces):
        return "".join(pieces)
    if all(isinstance(piece, bytes) for piece in pieces):
        return b"".join(pieces).decode(errors="replace")
    return Stream(pieces)


class Finished:
    """A library's streaming result after its end, with the fields that only the stream gave."""

    def __init__(self, result: Any, **fields: Any) -> None:
        self.result, self.fields = result, fields


def _pydantic_ai_run(run: Any) -> dict[str, Any]:
    return {
        "output": getattr(run, "output", None),
        "new_messages": run.new_messages(),
        "usage": run.usage() if inspect.ismethod(run.usage) else run.usage,  # by its version
        "every_usage": [each.usage for each in run.all_messages() if hasattr(each, "usage")],
        "output_tool": getattr(run, "_output_tool_name", None),
    }


def _agents_run(run: Any) -> dict[str, Any]:
    def model_of(agent: Any) -> str | None:
        model = getattr(agent, "model", None)
        name = getattr(model, "model", model)
        return name if isinstance(name, str) else None

    return {
        "final_output": run.final_output,
        "new_items": [
            {"type": item.type, "raw_item": item.raw_item, "model": model_of(item.agent)}
            for item in run.new_items
        ],
        "raw_responses": run.raw_responses,
        "usage": run.context_wrapper.usage,
    }


def _llama_index_stream(response: Any) -> dict[str, Any]:
    names = ("source_nodes", "sources")
    return {name: getattr(response, name) for name in names if hasattr(response, name)}


# These classes keep their results behind methods, or beside a whole agent and its clients. So their
# fields are picked one by one.
_FIELDS_BY_CLASS: dict[str, Callable[[Any], dict[str, Any]]] = {
    "pydantic_ai.AgentRunResult": _pydantic_ai_run,
    "pydantic_ai.StreamedRunResult": _pydantic_ai_run,
    "pydantic_ai.StreamedRunResultSync": _pydantic_ai_run,
    "agents.RunResult": _agents_run,
    "agents.RunResultStreaming": _agents_run,
    "llama_index.StreamingResponse": _llama_index_stream,
    "llama_index.AsyncStreamingResponse": _llama_index_stream,
    "llama_index.StreamingAgentChatResponse": _llama_index_stream,
}


def snapshot(value: object) -> Any:
    """A drained value as JSON values. Raises ValueError or RecursionError if it is too large."""
    return _Walk().value(value, _OPAQUE_LEVELS)


class _Walk:
    def __init__(self) -> None:
        self._room = _MOST_VALUES
        self._inside: set[int] = set()

    def value(self, value: Any, levels: int) -> Any:
        """`levels` is how many more opaque objects, one inside another, may be looked into."""
        self._room -= 1
        if self._room < 0:
            raise ValueError(f"it holds over {_MOST_VALUES:,} values")
        if value is None or type(value) in (str, int, float, bool):
            return value
        if id(value) in self._inside:
            return {CLASS: class_names(value.__class__), OPAQUE: True}
        self._inside.add(id(value))
        try:
            return self._contents(value, levels)
        finally:
            self._inside.remove(id(value))

    def _contents(self, value: Any, levels: int) -> Any:
        if isinstance(value, enum.Enum):
            return self.value(value.value, levels)
        if isinstance(value, (str, int, float)):
            return next(kind for kind in (str, int, float) if isinstance(value, kind))(value)
        is_lazy = inspect.isgenerator(value) or isinstance(value, (map, filter))
        if isinstance(value, Stream) or (is_lazy and levels == _OPAQUE_LEVELS):
            return {STREAM: [self.value(each, levels) for each in value]}
        if isinstance(value, Mapping):
            return {self._key(key): self.value(each, levels) for key, each in value.items()}
        if isinstance(value, (list, tuple, set, frozenset, deque)):
            return [self.value(each, levels) for each in value]
        if isinstance(value, Finished):
            return self._object(value.result, levels) | self.value(value.fields, levels)
        spelled = _spelled(value)
        return self._object(value, levels) if spelled is None else spelled

    def _key(self, key: object) -> str:
        plain = self.value(key, 0)
        return {True: "true", False: "false"}[plain] if isinstance(plain, bool) else str(plain)

    def _object(self, value: Any, levels: int) -> Any:
        # A stand-in keeps the snapshot that it came from.
        if taken := getattr(type(value), "__snapshot__", None):
            return taken
        names = class_names(value.__class__)
        library, node = _library_class(names), dict[str, Any]({CLASS: names})
        if library in _FIELDS_BY_CLASS:
            fields = _FIELDS_BY_CLASS[library](value)
        elif hasattr(type(value), "model_dump"):
            fields = _public(vars(value)) | (getattr(value, "__pydantic_extra__", None) or {})
            if not library:
                with suppress(Exception):  # if that fails, the fields are used
                    node[DATA] = value.model_dump(mode="json", by_alias=True)
        elif hasattr(type(value), "__fields__") and hasattr(type(value), "json"):  # pydantic 1
            fields = _public(vars(value))
            if not library:
                with suppress(Exception):
                    node[DATA] = json.loads(value.json(by_alias=True))
        elif dataclasses.is_dataclass(value) and not isinstance(value, type):
            fields = {
                each.name: getattr(value, each.name, None) for each in dataclasses.fields(value)
            }
            fields = _public(getattr(value, "__dict__", {}) | fields) if library else fields
        else:
            node[OPAQUE] = True
            fields = _public(getattr(value, "__dict__", {})) if levels else {}
            levels -= 1
        for name, each in fields.items():
            if not (library and name in _NOT_PART_OF_A_REPLY):
                node[name] = self.value(each, levels)
        return node


def _public(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: each for name, each in attributes.items() if not name.startswith("_")}


def _spelled(value: Any) -> Any:
    """The JSON for a single value, such as a date or a decimal. None for any other object."""
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, datetime.timedelta):
        return _duration(value)
    if isinstance(value, (bytes, bytearray)):
        return value.decode(errors="replace")
    package = type(value).__module__.partition(".")[0]
    if package == "numpy":
        return value.tolist()
    is_model = hasattr(type(value), "model_dump")
    if isinstance(value, Decimal) or (package in _SPELLED_AS_TEXT and not is_model):
        return str(value)
    return None


def _duration(span: datetime.timedelta) -> str:
    """In ISO 8601, as pydantic writes it."""
    sign, span = "-" * (span.days < 0), abs(span)
    years, days = divmod(span.days, 365)
    hours, rest = divmod(span.seconds, 3600)
    seconds = f"{rest % 60}.{span.microseconds:06}".rstrip("0").rstrip(".")
    date = "".join(f"{n}{unit}" for n, unit in ((years, "Y"), (days, "D")) if n)
    parts = ((str(hours), "H"), (str(rest // 60), "M"), (seconds, "S"))
    time = "".join(n + unit for n, unit in parts if n != "0")
    return f"{sign}P{date}" + (f"T{time or '0S'}" if time or not date else "")


def traceback_text(error: BaseException) -> str:
    """The traceback of an application's exception, from its own first frame on."""
    first = frames = error.__traceback__
    while frames:
        file, frames = frames.tb_frame.f_code.co_filename, frames.tb_next
        if _OUR_FOLDER in file or file == __file__:
            first = frames
    entries = traceback.format_exception(type(error), error, first, limit=-_MOST_FRAMES)
    shown: list[str] = []
    for is_library, grouped in groupby(entries, lambda entry: bool(_LIBRARY_FRAME.match(entry))):
        run = list(grouped)
        if is_library and len(run) > 3:  # a framework's own frames would bury the application's
            run[1:-1] = [f"  [{len(run) - 2} more frames in libraries]\n"]
        shown += run
    return "".join(shown).rstrip()
