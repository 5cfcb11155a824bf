"""Finds the spans in a JSON document, whether OTLP, Tempo or Jaeger wrote it.

It may be a request to the receiver, an answer from a backend, or an exported file. Real OTLP files
depart from the standard in ways that protobuf's own reader refuses or misreads. Ids may be hex or
base64, enums may be names or numbers, and Tempo keeps the older names of the lists.
"""

import base64
from collections.abc import Iterator
from typing import Any

from pytest_aigate.guest.span import LOG_RECORD, Span
from pytest_aigate.replies.values import Json, all_objects, as_object, either_case, objects
from pytest_aigate.util.text import digest

_WRAPPERS = ("trace", "result")  # of Tempo's second API, and of Jaeger's third


def spans_in(document: object) -> list[Span] | None:
    """None if it is in none of these formats. Raises ValueError if it is, but is damaged."""
    outer = as_object(document)
    try:
        for each in (outer, *(as_object(outer.get(key)) for key in _WRAPPERS)):
            if any(_lists_resources(each.get(key)) for key in (*_SPAN_LISTS, *_LOG_LISTS)):
                return list(_otlp_spans_in(each))
        traces = [each for each in (outer, *objects(outer.get("data"))) if _is_jaegers(each)]
        spans = [_from_jaeger(span) for trace in traces for span in all_objects(trace["spans"])]
    except (ValueError, TypeError, OverflowError):
        raise ValueError("its spans are damaged; export them again") from None
    return spans if traces else None


def _lists_resources(value: object) -> bool:
    """An application's own log may have a key called `batches`."""
    keys = {"resource", "scopeSpans", "scope_spans", "instrumentationLibrarySpans", "scopeLogs"}
    return any(each.keys() & keys for each in objects(value))


def _is_jaegers(trace: Json) -> bool:
    return "traceID" in trace and "spans" in trace


def _from_jaeger(span: Json) -> Span:
    tags, trace_id = _tags(span.get("tags")), _hex_id(span.get("traceID"), 32)
    references = all_objects(span.get("references"))
    parents = [each for each in references if _hex_id(each.get("traceID"), 32) == trace_id]
    parent = min(parents, key=lambda each: each.get("refType") != "CHILD_OF", default={})
    # Through Zipkin's protocol, the tag `error` holds the message.
    has_failed = tags.get("error", False) not in (False, "false")
    message = tags.get("otel.status_description") or tags.get("error.message") or ""
    events = (_tags(each.get("fields")) for each in all_objects(span.get("logs")))
    start_ns = _whole_number(span.get("startTime")) * 1000
    return Span(
        trace_id=trace_id,
        span_id=_hex_id(span.get("spanID"), 16),
        parent_id=_hex_id(parent.get("spanID") or span.get("parentSpanID"), 16),
        name=str(span.get("operationName", "")),
        kind=str(tags.get("span.kind", "internal")),
        start_ns=start_ns,
        end_ns=start_ns + _whole_number(span.get("duration")) * 1000,
        attributes=tags,
        events=tuple((str(each.get("event")), each) for each in events),
        error=str(message) if has_failed or tags.get("otel.status_code") == "ERROR" else None,
        dropped_attributes=_whole_number(tags.get("otel.dropped_attributes_count")),
        library=str(tags.get("otel.scope.name") or tags.get("otel.library.name") or ""),
    )


def _tags(pairs: object) -> Json:
    return {str(each.get("key")): each.get("value") for each in all_objects(pairs)}


KINDS = {1: "internal", 2: "server", 3: "client", 4: "producer", 5: "consumer"}
_KINDS_AS_TEXT = {str(number): kind for number, kind in KINDS.items()}
STATUS_ERROR = 2
_SPAN_LISTS = ("resourceSpans", "resource_spans", "batches")
_LOG_LISTS = ("resourceLogs", "resource_logs")


def _otlp_spans_in(document: Json) -> Iterator[Span]:
    """With its log records. Raises ValueError or TypeError for a value of the wrong type."""
    for resource in (each for key in _SPAN_LISTS for each in all_objects(document.get(key))):
        groups = either_case(resource, "scope_spans") or resource.get("instrumentationLibrarySpans")
        for group in all_objects(groups):
            library = as_object(group.get("scope") or group.get("instrumentationLibrary"))
            for span in all_objects(group.get("spans")):
                yield _from_otlp(span, str(library.get("name", "")))
    for resource in (each for key in _LOG_LISTS for each in all_objects(document.get(key))):
        for group in all_objects(either_case(resource, "scope_logs")):
            for record in all_objects(either_case(group, "log_records")):
                yield from log_record(
                    _hex_id(either_case(record, "trace_id"), 32),
                    _hex_id(either_case(record, "span_id"), 16),
                    either_case(record, "event_name"),
                    _mapping(record.get("attributes")),
                    _value(record.get("body")),
                )


def log_record(
    trace_id: str, span_id: str, name: object, attributes: Json, body: object
) -> Iterator[Span]:
    """Nothing, unless it is one of those in which the GenAI conventions put messages."""
    name = str(name or attributes.get("event.name"))
    if span_id and name.startswith("gen_ai."):
        content = attributes | as_object(body)
        own_id = f"{span_id}-{digest([name, content])}"
        yield Span(
            trace_id=trace_id,
            span_id=own_id,
            parent_id=span_id,
            name=name,
            kind=LOG_RECORD,
            start_ns=0,
            end_ns=0,
            attributes=content,
        )


def _hex_id(written: object, digits: int) -> str:
    """Empty for none. Some tools leave out an id's leading zeros."""
    text = str(written or "")
    if text.endswith("="):
        text = base64.b64decode(text, altchars=b"-_").hex()
    number = int(text or "0", 16)
    return f"{number:0{digits}x}" if number else ""


def _whole_number(written: Any) -> int:
    """A time or a count, which OTLP keeps in 64 bits. Raises ValueError or TypeError."""
    if not 0 <= (number := int(written or 0)) < 2**64:
        raise ValueError("out of range")
    return number


def _from_otlp(span: Json, library: str) -> Span:
    status, kind = as_object(span.get("status")), str(span.get("kind", 1))
    has_failed = str(status.get("code")) in (str(STATUS_ERROR), "STATUS_CODE_ERROR")
    trace_id, span_id = either_case(span, "trace_id"), either_case(span, "span_id")
    if not (trace_id and span_id):
        raise ValueError("a span has no id")
    return Span(
        trace_id=_hex_id(trace_id, 32),
        span_id=_hex_id(span_id, 16),
        parent_id=_hex_id(either_case(span, "parent_span_id"), 16),
        name=str(span.get("name", "")),
        kind=_KINDS_AS_TEXT.get(kind) or kind.removeprefix("SPAN_KIND_").lower(),
        start_ns=_whole_number(either_case(span, "start_time_unix_nano")),
        end_ns=_whole_number(either_case(span, "end_time_unix_nano")),
        attributes=_mapping(span.get("attributes")),
        events=tuple(
            (str(event.get("name")), _mapping(event.get("attributes")))
            for event in all_objects(span.get("events"))
        ),
        error=str(status.get("message", "")) if has_failed else None,
        dropped_attributes=_whole_number(either_case(span, "dropped_attributes_count")),
        library=library,
    )


def _mapping(pairs: object) -> Json:
    return {str(pair.get("key")): _value(pair.get("value")) for pair in all_objects(pairs)}


def _value(value: object) -> Any:
    for kind, held in all_objects([value or {}])[0].items():
        if held is None or kind.startswith("bytes"):
            continue
        if kind.startswith("int"):
            return int(held)
        if kind.startswith("array"):
            return [_value(each) for each in all_objects(as_object(held).get("values"))]
        return _mapping(as_object(held).get("values")) if kind.startswith("kvlist") else held
    return None
