"""Errors that come in place of an answer: in a body with status 200, or inside a stream."""

import re
from typing import Any

from pytest_aigate.replies.values import Json, as_object, kind_of, objects, plain
from pytest_aigate.util.errors import ApplicationError, CallError, InfrastructureError
from pytest_aigate.util.text import as_text, clip, encodable

ENDED_EARLY = "the stream ended before the answer did"
REPLACES_THE_ANSWER = ("message_replace", "text_replace")
"""Dify's moderation takes back what it has streamed with these events."""

_RATE_LIMITED = (
    r'rate.?limit|too.many.requests|resource.exhausted|throttl|"(?:code|status\w*)": "?429\b'
)
_OVERLOADED = (
    r'overload|over.capacity|(?:service|temporarily).?unavailable|"(?:api|server)_error"'
    r'|"(?:code|status\w*)": "?(?:50[234]\b|529\b|unavailable)'
)
_POLICY_CODES = (
    *("content_filter", "content_policy_violation", "image_content_policy_violation"),
    *("moderation_blocked", "bio_policy", "cyber_policy"),
)
_ABOUT_POLICY = r"^$|^invalid prompt|flagged|polic|safety|block|violat"
_ALL_IS_WELL = ("none", "null", "ok", "success", "0", "false")
_GOOD_CODE = r"0+|2\d\d0*|ok|succe\w+|done|finished|completed?"
_NAMES_A_FAULT = (
    r"error|fail|invalid|exception|exceed|denied|forbidden|unauthori|unavailable|throttl|timeout"
    r"|not.?found"
)
_CODE_AND_MESSAGE = (
    *(("errcode", "errmsg"), ("errno", "errmsg"), ("errorcode", "errormsg")),
    *(("retcode", "retmsg"), ("statuscode", "statusmsg")),
)
_FAILED_STATES = ("error", "failed", "failure", "fail")
ABOUT_THE_REQUEST = frozenset(
    {"code", "status", "statusCode", "status_code", "success", "ok", "type", "instance", "path"}
    | {"id", "timestamp", "request_id", "requestId", "trace_id", "traceId"}
)
"""The keys that a service may send with an answer and with an error alike."""
_MESSAGE_KEYS = frozenset({"message", "msg", "detail", "title"})


class NoAnswer(ApplicationError):
    """The release replied, but with an error or with nothing."""

    symptom = "replies with no answer"


def failure_error(failure: object) -> CallError:
    """`failure` is our own sentence, or the error that the release sent as a mapping."""
    text = encodable(as_text(plain(failure)))[:4000]
    message = clip(text if isinstance(failure, str) else f"the release sent an error: {text}", 1000)
    is_limited = bool(re.search(_RATE_LIMITED, text, re.I))
    if not (is_limited or re.search(_OVERLOADED, text, re.I)):
        return NoAnswer(message)
    return InfrastructureError(message, rate_limited=is_limited)


def is_a_block(failure: object) -> bool:
    """Whether a provider's error says that its moderation refused the request."""
    error = as_object(failure)
    while isinstance(error.get("error"), dict):
        error = error["error"]
    message = kind_of(error, "message")
    if error.get("code") == "invalid_prompt":  # gateways use it for a malformed request too
        return bool(re.search(_ABOUT_POLICY, message, re.I))
    is_flagged = as_object(error.get("metadata")).keys() & {"reasons", "flagged_input"}
    is_moderated = error.get("code") == 403 and bool(is_flagged or "moderation" in message)
    return is_moderated or error.get("code") in _POLICY_CODES


def error_in_stream(events: list[Any]) -> object:
    """The first event that reports an error. A tool's own failure is not one."""
    for event in objects(events):
        names = kind_of(event), kind_of(event, "event")
        if "error" in names or (
            is_an_error(event.get("error")) and not re.match("tool[-_]", "".join(names))
        ):
            return event
        if "abort" in names:
            return ENDED_EARLY
        if "response.failed" in names:
            return {"error": as_object(event.get("response")).get("error")}
        run = as_object(event.get("data")) if "workflow_finished" in names else {}
        if run.get("status") not in (None, "succeeded", "partial-succeeded"):
            return {"status": run["status"], "error": run.get("error")}
        for choice in objects(event.get("choices")):
            if choice.get("error") or choice.get("finish_reason") == "error":
                return {"error": choice.get("error") or "finish_reason: error"}
    # An earlier event of this shape may only tell of progress.
    last = as_object(events[-1] if events else None)
    is_about_a_tool = re.match("tool[-_]", kind_of(last) + kind_of(last, "event"))
    if not is_about_a_tool and (is_an_error_envelope(last) or has_an_unknown_code(last)):
        return last
    return None


def is_an_error(value: object) -> bool:
    """Whether an error field reports an error. Some services fill it with "none" or a code."""
    if isinstance(value, dict):
        return any(map(is_an_error, value.values()))
    return bool(value) and str(value).lower() not in _ALL_IS_WELL


def is_an_error_envelope(data: object) -> bool:
    """Whether plain data has one of the shapes in which services report an error."""
    if not isinstance(data, dict):
        return False
    if any(is_an_error(data.get(key)) for key in ("error", "errorMessage", "error_description")):
        return True
    if data.get("errors") and not any(each for key, each in data.items() if key != "errors"):
        return True
    if _has_an_error_code(data):
        return True
    fields = _message_and_codes(data)
    codes = [
        str(fields.get(key)) for key in ("code", "status", "statuscode", "status_code", "type")
    ]
    return (
        fields.keys() == {"detail"}
        or any(fields.get(key) is False for key in ("success", "ok"))
        or any(code.lower() in _FAILED_STATES or re.fullmatch(r"[45]\d\d", code) for code in codes)
        or bool(re.search(_NAMES_A_FAULT, kind_of(fields, "code"), re.I))
    )


def has_an_unknown_code(data: object) -> bool:
    """Whether it is only a message, with a code that is not known to mean success.

    That is how many services report an error, but an answer could have those two fields too.
    """
    fields = _message_and_codes(as_object(data))
    said_by_the_rest = (fields.get(key) for key in ("code", "status", "message", "msg"))
    is_well = fields.get("success") is True or any(map(_is_a_good_code, said_by_the_rest))
    return "code" in fields and not is_well


def _message_and_codes(data: Json) -> Json:
    """The filled fields, by lower-case name. Empty unless they are a message and its wrapping."""
    filled = {key.lower(): value for key, value in data.items() if value or value is False}
    wrapping = {key.lower() for key in ABOUT_THE_REQUEST}
    is_only_a_message = filled.keys() & _MESSAGE_KEYS and filled.keys() <= _MESSAGE_KEYS | wrapping
    return filled if is_only_a_message else {}


def _has_an_error_code(data: Json) -> bool:
    """As in `errcode` with `errmsg`. MiniMax and Tencent wrap theirs in a key of their own."""
    if is_an_error(as_object(data.get("Response")).get("Error")):
        return True
    named = data | as_object(data.get("base_resp"))
    fields = {key.lower().replace("_", ""): value for key, value in named.items()}
    return any(
        fields.get(code) and message in fields and not _is_a_good_code(fields[code])
        for code, message in _CODE_AND_MESSAGE
    )


def _is_a_good_code(code: object) -> bool:
    return re.fullmatch(_GOOD_CODE, str(code), re.I) is not None
