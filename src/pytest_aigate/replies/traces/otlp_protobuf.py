"""Reads OTLP requests in protobuf, with OpenTelemetry's own definitions."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from google.protobuf.message import DecodeError, Message
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from pytest_aigate.guest.span import Span
from pytest_aigate.replies.traces.json_formats import KINDS, STATUS_ERROR, log_record

M = TypeVar("M", bound=Message)


def spans_in(body: bytes, is_wanted: Callable[[str], bool]) -> Iterator[Span]:
    """Those of the traces whose ids are wanted. Raises ValueError."""
    for resource in _parsed(ExportTraceServiceRequest(), body).resource_spans:
        for group in resource.scope_spans:
            for span in group.spans:
                if is_wanted(trace_id := span.trace_id.hex()):
                    yield Span(
                        trace_id=trace_id,
                        span_id=span.span_id.hex(),
                        parent_id=span.parent_span_id.hex(),
                        name=span.name,
                        kind=KINDS.get(span.kind, "internal"),
                        start_ns=span.start_time_unix_nano,
                        end_ns=span.end_time_unix_nano,
                        attributes=_mapping(span.attributes),
                        events=tuple(
                            (event.name, _mapping(event.attributes)) for event in span.events
                        ),
                        error=span.status.message if span.status.code == STATUS_ERROR else None,
                        dropped_attributes=span.dropped_attributes_count,
                        library=group.scope.name,
                    )


def log_records_in(body: bytes, is_wanted: Callable[[str], bool]) -> Iterator[Span]:
    """Raises ValueError."""
    for resource in _parsed(ExportLogsServiceRequest(), body).resource_logs:
        for record in (each for group in resource.scope_logs for each in group.log_records):
            if is_wanted(trace_id := record.trace_id.hex()):
                yield from log_record(
                    trace_id,
                    record.span_id.hex(),
                    getattr(record, "event_name", ""),  # older definitions lack it
                    _mapping(record.attributes),
                    _value(record.body),
                )


def _parsed(message: M, body: bytes) -> M:
    try:
        message.ParseFromString(body)
    except DecodeError:
        raise ValueError("not an OTLP request in protobuf") from None
    return message


def _mapping(pairs: Iterable[KeyValue]) -> dict[str, Any]:
    return {pair.key: pair.value.string_value or _value(pair.value) for pair in pairs}


def _value(value: AnyValue) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_value(each) for each in value.array_value.values]
    if kind == "kvlist_value":
        return _mapping(value.kvlist_value.values)
    return None if kind in (None, "bytes_value") else getattr(value, str(kind))
