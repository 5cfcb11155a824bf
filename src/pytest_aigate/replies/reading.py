"""Turns whatever a release returned into a `Reply`, or refuses it."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from pydantic import ValidationError

from pytest_aigate.guest.snapshot import CLASS, DATA, Finished, Stream, snapshot
from pytest_aigate.records.reply import REPLY_KEYS, Reply, Usage
from pytest_aigate.records.stored_json import read_for_the_journal
from pytest_aigate.replies import chat, unknown
from pytest_aigate.replies.bodies import stream_in
from pytest_aigate.replies.content import set_reasoning_apart
from pytest_aigate.replies.failures import error_in_stream, failure_error, is_a_block, is_an_error
from pytest_aigate.replies.transcript import Transcript, reply_fields
from pytest_aigate.replies.usage import read_usage
from pytest_aigate.replies.values import Json, UnreadableReply, as_object, plain, stand_in
from pytest_aigate.util.errors import MAX_REPLY_BYTES, ApplicationError, CallError, too_large
from pytest_aigate.util.text import as_text, describe, encodable
from pytest_aigate.util.validation import flaws

ReplyHooks = Sequence[Callable[..., object]]
"""The users' implementations of `pytest_aigate_read_reply`."""

_OWN_KEYS = frozenset({*REPLY_KEYS, "reasoning"})
_STORED_KEYS = frozenset(Reply.model_fields)
_NO_PROVIDERS_KEYS = ("evidence", "manifest", "structured_output", "latency_ms")
_USAGE_KEYS = frozenset(Usage.model_fields)
_MALFORMED = (ValueError, TypeError, AttributeError, LookupError, RecursionError)


class Snapshot:
    """What a release returned in another process."""

    def __init__(self, value: object) -> None:
        self.value = value


def read_reply(
    returned: object, asked: object = None, hooks: ReplyHooks = (), *, as_written: bool = False
) -> Reply:
    """Read what a release returned, after any stream in it has been drained.

    `asked` is the input, which a returned history may repeat. Raises a CallError for a reply that
    is malformed or reports a failure, and UnreadableReply for one that no reader knows.
    With `as_written`, reasoning that is inside the text stays there.
    """
    finished = (lambda reply: reply) if as_written else set_reasoning_apart
    if hooks and returned is not None:
        returned = _through_hooks(returned, hooks)
    is_a_snapshot = isinstance(returned, Snapshot)
    if isinstance(returned, Snapshot):
        returned = returned.value
    if returned is None:
        raise ApplicationError("the release returned nothing; return text or an object")
    if isinstance(returned, str):
        if len(returned) > MAX_REPLY_BYTES:
            raise too_large()
        if not (events := stream_in(returned)):
            return finished(Reply(output=encodable(returned)))
        returned = events
    try:
        fields, failure = _read(returned, asked, is_a_snapshot)
        reply = finished(Reply.model_validate(fields))
    except ValidationError as error:
        problems = "; ".join(map(str, flaws(error, fields)))
        raise ApplicationError(f"the reply is malformed: {problems}") from None
    except _MALFORMED as error:
        raise ApplicationError(f"the reply cannot be read: {describe(error)}") from None
    if not failure:
        return reply
    if is_a_block(failure):
        return reply.model_copy(update={"refused": True})
    lost = failure_error(failure)
    lost.partial_reply = reply
    raise lost


def _through_hooks(returned: object, hooks: ReplyHooks) -> object:
    value = stand_in(returned.value) if isinstance(returned, Snapshot) else returned
    value = value.result if isinstance(value, Finished) else value
    for hook in hooks:
        try:
            read = hook(value=value)
        except CallError:
            raise
        except Exception as error:
            what, fix = "made pytest_aigate_read_reply raise", "mend that hook"
            raise UnreadableReply(what, describe(error), fix) from None
        if read is not None:
            if isinstance(value, Stream) and (failure := error_in_stream(value)):
                raise failure_error(failure)
            return read
    return returned


def _read(returned: object, asked: object, is_a_snapshot: bool) -> tuple[Json, object]:
    if isinstance(returned, Reply):
        return _checked_copy(returned.model_dump(warnings=False), default=_as_data), None
    if not is_a_snapshot and not _holds_a_stream(returned):
        try:
            copy = _checked_copy(returned)
        except TypeError:
            pass  # it holds objects
        else:
            fields, failure = _fields(copy, asked)
            return _with_output(fields), failure
    taken = returned if is_a_snapshot else snapshot(returned)
    if str(as_object(taken).get(CLASS)).startswith(f"{Reply.__module__}.Reply"):
        return _checked_copy(plain(taken)), None
    if isinstance(taken, dict) and not unknown.is_an_sdk_object(taken):
        unknown.refuse_opaque([taken.get(key) for key in _OWN_KEYS if key != "output"])
    fields, failure = _fields(taken, asked)
    return _with_output(_checked_copy(plain(fields))), failure


def _holds_a_stream(value: object) -> bool:
    return isinstance(value, Stream) or isinstance(as_object(value).get("output"), Stream)


def _as_data(value: object) -> object:
    taken = snapshot(value)
    unknown.refuse_opaque(taken)
    return plain(taken)


def _checked_copy(value: object, default: Callable[[object], object] | None = None) -> Any:
    """A copy in plain JSON values, checked so that the journal can write it and read it back."""
    text = encodable(json.dumps(value, ensure_ascii=False, default=default))
    if len(text) > MAX_REPLY_BYTES:
        raise too_large()
    return read_for_the_journal(text)


def _fields(value: Any, asked: object) -> tuple[Json, object]:
    """The reply keys in a snapshot or in JSON, and the failure that it reports."""
    if isinstance(as_object(value).get("output"), str) and value.keys() <= _STORED_KEYS:
        return _own_keys(value), None
    if chat.first_choice(value, "message"):  # the commonest shape, so it is tried first
        known: Transcript | Json | None = chat.read(value)
    else:
        from pytest_aigate.replies.dialects import read_known

        known = read_known(value)
    if isinstance(known, Transcript):
        fields, failure = reply_fields(known, asked)
        return _with_what_is_beside(fields, as_object(value), is_a_state=known.is_a_state), failure
    if known is not None:
        return _fields(known, asked)
    if not isinstance(value, dict) or (DATA in value and not isinstance(value[DATA], dict)):
        unknown.refuse_unless_plain(value)
        return {"output": value}, None
    return _read_own(value, asked)


def _read_own(value: Json, asked: object) -> tuple[Json, object]:
    """Read a mapping that has our reply keys, keys of the application's own, or both."""
    data = value.get(DATA, value)
    names_the_answer = "output" in data or data.get("structured_output") is not None
    rest = {key: value.get(key, each) for key, each in data.items() if key not in REPLY_KEYS}
    if not names_the_answer or unknown.is_an_sdk_object(value):
        # The answer is under keys of the application's own, as in {"answer": ..., "usage": ...}.
        unknown.refuse_unless_plain(value if unknown.is_an_sdk_object(value) else rest)
        own = _own_keys({key: each for key, each in data.items() if key in REPLY_KEYS})
        if answer := {key: data[key] for key in rest if key != CLASS}:
            own["structured_output"] = answer
        return own if answer or own else {"structured_output": {}}, None
    own, failure = _own_keys(data), None
    if isinstance(output := value.get("output", data.get("output")), dict | list):
        inner, failure = _inner_fields(output, asked)
        if inner and "tool_calls" in own:  # the application's own list is the whole of it
            inner.pop("traced", None)
            inner.pop("is_one_response", None)
        own = own if inner is None else inner | {k: v for k, v in own.items() if k != "output"}
    if is_an_error(data.get("error")) and not isinstance(own.get("output"), dict | list):
        error = {"error": data["error"]}
        if "structured_output" in own:
            return own, error
        own["structured_output"] = error  # it is no answer, unless a check expects it
    return own, failure


def _inner_fields(output: object, asked: object) -> tuple[Json | None, object]:
    """The reply keys in a framework's result that stands under `output`. None for plain data."""
    from pytest_aigate.replies.dialects import read_known

    if read_known(output) is not None:
        return _fields(output, asked)
    unknown.refuse_unless_plain(output)
    return None, None


def _own_keys(value: Json) -> Json:
    own = {key: value[key] for key in _OWN_KEYS if value.get(key) is not None}
    if isinstance(usage := own.get("usage"), dict) and not usage.keys() <= _USAGE_KEYS:
        own["usage"] = read_usage(usage)
    if isinstance(evidence := own.get("evidence"), list):
        own["evidence"] = list(map(_as_evidence, evidence))
    return own


def _as_evidence(item: object) -> object:
    if not as_object(item).keys() & {"page_content", "node"}:
        return item
    from pytest_aigate.replies.dialects import read_known

    known = read_known(item)
    documents = known.messages[0].evidence if isinstance(known, Transcript) else None
    own = {key: each for key, each in as_object(item).items() if key in ("text", "score") and each}
    return documents[0] | own if documents else item


def _with_what_is_beside(fields: Json, value: Json, *, is_a_state: bool) -> Json:
    """Add any reply keys that the application put beside a completion or its messages."""
    if not is_a_state and value.keys().isdisjoint((*_NO_PROVIDERS_KEYS, "tool_calls", "refused")):
        return fields
    keys = REPLY_KEYS if is_a_state else _NO_PROVIDERS_KEYS
    own = _own_keys({key: value.get(key) for key in keys})
    if is_a_state and not isinstance(own.get("output"), str):
        own.pop("output", None)
    elif not is_a_state and ("choices" in value or not fields["tool_calls"]):
        own |= {key: value[key] for key in ("tool_calls", "refused") if value.get(key)}
    if isinstance(own.get("manifest"), dict):
        own["manifest"] = fields.get("manifest", {}) | own["manifest"]
    return fields | own | ({"is_one_response": False} if "tool_calls" in own else {})


def _with_output(fields: Json) -> Json:
    """Make `output` text. Structured output is given as JSON, for text checks and judges."""
    output = fields.get("output", fields.get("structured_output"))
    if isinstance(output, dict | list):
        fields.setdefault("structured_output", output)
    fields["output"] = "" if output is None else as_text(output)
    return fields
