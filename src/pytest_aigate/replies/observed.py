"""Reads a Python release's observed model calls, and adds to its reply what that leaves out."""

from collections.abc import Iterator
from contextlib import suppress

from pydantic_core import from_json

from pytest_aigate.calls.spending import note_provider
from pytest_aigate.guest.model_calls import Exchange, Observation
from pytest_aigate.guest.snapshot import STREAM, Stream
from pytest_aigate.records.reply import Reply, ToolCall, Traced, Usage
from pytest_aigate.replies.bodies import parse_body
from pytest_aigate.replies.failures import is_a_block
from pytest_aigate.replies.transcript import Message, Transcript, reply_fields
from pytest_aigate.replies.usage import total
from pytest_aigate.replies.values import Json, as_object, objects

HISTORY_KEYS = ("messages", "input", "contents")
"""Where each API takes the conversation."""

_ONE_RESPONSE = (
    "it returned one response of a model, and the calls to the model before that one could not be "
    "observed; return all the responses as a list, even if there is only one"
)
_NO_SURE_OWNER = (
    "a request to a model had no sure owner, or its reply could not be read; start threads with "
    "asyncio.to_thread or contextvars.copy_context().run, or return the calls as tool_calls"
)
_RETURN_THEM = "return them, as [] when no tool was called, or the framework's whole result"
_RETURN_EVIDENCE = "return it, as [] when nothing was retrieved"


def body_of(exchange: Exchange) -> Json:
    with suppress(ValueError):
        return as_object(from_json(exchange["body"]))
    return {}


def is_an_embedding(exchange: Exchange) -> bool:
    return str(exchange["address"]).rstrip("/s").lower().endswith(("embedding", "embedcontent"))


def reply_text(exchange: Exchange) -> str:
    content, headers = b"".join(exchange["chunks"]), exchange["headers"]
    if "content-encoding" in headers:
        import httpx

        content = httpx.Response(200, headers=headers, content=content).content
    return content.decode()


def response_in(exchange: Exchange) -> Transcript | None:
    """None if it is cut off, reports a failure, or is in a form that no reader knows."""
    from pytest_aigate.replies.dialects import read_known

    with suppress(Exception):  # the application's own answer must stand, whatever came here
        body = parse_body(reply_text(exchange), exchange["headers"].get("content-type", ""))
        is_a_stream = isinstance(body, Stream | list)  # Gemini may send its chunks as one list
        known = read_known({STREAM: body} if is_a_stream else body)
        if isinstance(known, Transcript) and not known.failure:
            return known
    return None


def only_failure_in(observation: Observation) -> int | None:
    """The last status, if every request got an error. A block by moderation is an answer."""
    exchanges = [each for each in observation.exchanges if not is_an_embedding(each)]
    if not exchanges or any(each.get("status", 0) < 400 for each in exchanges):
        return None
    with suppress(Exception):
        if is_a_block(from_json(reply_text(exchanges[-1]))):
            return None
    return int(exchanges[-1]["status"])


def messages_in(item: object) -> list[Message]:
    """One item of a request's conversation, as the readers understand it."""
    from pytest_aigate.replies.dialects import read_known

    with suppress(Exception):
        if isinstance(known := read_known([item]), Transcript):
            return known.messages
    return []


def _new_results(body: Json) -> Iterator[Message]:
    """The results of tools with which a request ends."""
    items = [item for key in HISTORY_KEYS for item in objects(body.get(key))]
    found: list[Message] = []
    for message in (message for item in reversed(items) for message in messages_in(item)):
        if message.role == "assistant":
            break
        found.append(Message("tool", results=message.results))
    return reversed(found)


def complete(reply: Reply, observation: Observation, cost_per_call: float | None) -> None:
    """Add tokens and tool calls, unless the reply has them from more than one response."""
    lacks_calls = reply.tool_calls is None or reply.is_one_response
    lacks_usage = reply.usage is None or reply.usage.tokens is None
    exchanges = [e for e in observation.exchanges if e.get("status") == 200]
    exchanges = [exchange for exchange in exchanges if not is_an_embedding(exchange)]
    if reply.tool_calls == [] and not lacks_calls and len(exchanges) > 1:
        _note_calls_that_ran(reply, exchanges)
    if not exchanges or not (lacks_calls or lacks_usage):
        if reply.is_one_response and observation.is_on is not None:
            reply.traced = Traced(gaps={"every_call": _ONE_RESPONSE})
        return
    if reply.is_one_response and len(exchanges) == 1 and observation.is_whole:
        return
    responses = list(map(response_in, exchanges))
    is_whole = observation.is_whole and all(responses)
    with suppress(ValueError):
        if is_whole and (lacks_usage or reply.is_one_response):
            _add_usage(reply, exchanges, list(filter(None, responses)), cost_per_call)
    if lacks_calls:
        _add_calls(reply, list(map(body_of, exchanges)), responses, is_whole=is_whole)


def before_a_crash(observation: Observation) -> Reply | None:
    """A stand-in for the reply, if the model had asked for tools, which hard checks must see."""
    reply = Reply()
    complete(reply, observation, None)
    if not (reply.traced and reply.traced.seen_tool_calls):
        return None
    reply.traced.has_no_reply = True
    return reply


def _add_usage(
    reply: Reply, exchanges: list[Exchange], responses: list[Transcript], per_call: float | None
) -> None:
    parts = []
    for exchange, response in zip(exchanges, responses, strict=True):
        for message in (m for m in response.messages if m.role == "assistant" and m.is_request):
            if not message.usage:  # a rule on cost would see too little
                return
            model = message.model or body_of(exchange).get("model")
            usage = Usage(**message.usage | {"model": model, "provider": message.provider})
            note_provider(usage, exchange["address"], per_call)
            parts.append(usage.model_dump(exclude_none=True))
    own = reply.usage.cost if reply.usage and not reply.is_one_response else None
    whole = parts[0] if len(parts) == 1 else total(parts)
    reply.usage = Usage(**whole | ({} if own is None else {"cost": own}))


def _calls_in(bodies: list[Json], responses: list[Transcript | None]) -> list[ToolCall] | None:
    messages: list[Message] = []
    for body, response in zip(bodies, responses, strict=True):
        messages += _new_results(body) if messages else ()
        messages += response.messages if response else ()
    with suppress(Exception):
        listed = reply_fields(Transcript(messages), None)[0]["tool_calls"]
        return list(map(ToolCall.model_validate, listed))
    return None


def _note_calls_that_ran(reply: Reply, exchanges: list[Exchange]) -> None:
    """A loop may report its last message's calls, which are none. The model got their results."""
    calls = _calls_in(list(map(body_of, exchanges)), list(map(response_in, exchanges))) or ()
    if ran := [call for call in calls if call.result is not None or call.error]:
        reply.traced = reply.traced or Traced()
        reply.traced.seen_tool_calls = ran


def _add_calls(
    reply: Reply, bodies: list[Json], responses: list[Transcript | None], *, is_whole: bool
) -> None:
    calls = _calls_in(bodies, responses)
    traced = reply.traced = reply.traced or Traced()
    if reply.tool_calls is None and reply.evidence is None:  # tools are not its only sources
        traced.gaps["evidence"], traced.may_hide_evidence = _RETURN_EVIDENCE, True
    # A model that was offered no tools says nothing of those that the application runs itself.
    # And a tool call must not make an answer of a blank text.
    was_offered = any(body.get("tools") or body.get("functions") for body in bodies)
    is_telling = reply.is_one_response or (reply.output.strip() and (calls or was_offered))
    if is_whole and calls is not None and is_telling:
        reply.tool_calls = calls if reply.output.strip() or reply.tool_calls else []
    else:
        traced.seen_tool_calls, reply.tool_calls = calls or reply.tool_calls or [], None
        traced.gaps["tool_calls"] = _RETURN_THEM if is_whole else _NO_SURE_OWNER
