"""Decodes a batch of OpenTelemetry spans, from protobuf or from JSON."""

from base64 import b64encode
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from sessions_app.errors import Refusal
from sessions_app.values import JsonObject, well_formed

_STATUS_ERROR = 2
_DETAILS_EVENT = "gen_ai.client.inference.operation.details"


class BadBatch(Refusal):
    code = "bad_batch"


@dataclass(frozen=True)
class Span:
    trace: str
    id: str
    parent: str
    name: str
    start: int
    end: int
    error: str
    """Empty unless it failed."""
    attributes: JsonObject


def decode_batch(given: bytes | JsonObject) -> list[Span]:
    """Protobuf's parsers refuse what is nested more than 100 levels deep."""
    # These take a tenth of a second to import, which most commands would spend for nothing.
    from google.protobuf import json_format
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    batch = ExportTraceServiceRequest()
    try:
        if isinstance(given, bytes):
            batch.ParseFromString(given)
        else:
            json_format.ParseDict(given, batch, ignore_unknown_fields=True)
    except (DecodeError, json_format.ParseError, RecursionError, TypeError, ValueError) as error:
        cause = well_formed(str(error))[-200:]
        raise BadBatch(f"This is not a batch of spans, or is nested too deeply: {cause}") from None
    scopes = (scope for resource in batch.resource_spans for scope in resource.scope_spans)
    return [_span(span) for scope in scopes for span in scope.spans]


def _span(span: Any) -> Span:
    events = {event.name: _attributes(event.attributes) for event in span.events}
    attributes = events.get(_DETAILS_EVENT, {}) | _attributes(span.attributes)
    error = ""
    if span.status.code == _STATUS_ERROR or "error.type" in attributes:
        thrown = events.get("exception", {}).get("exception.message")
        error = str(span.status.message or thrown or attributes.get("error.type") or "It failed.")
    start = span.start_time_unix_nano % 2**63
    end = max(start, span.end_time_unix_nano % 2**63)
    trace, own, parent = map(_id, (span.trace_id, span.span_id, span.parent_span_id))
    return Span(trace, own, parent, span.name, start, end, error, attributes)


def _id(raw: bytes) -> str:
    """OTLP's JSON has ids in hexadecimal, which protobuf's parser has read as base64."""
    return b64encode(raw).decode().lower() if len(raw) in (12, 24) else raw[:16].hex()


def _attributes(pairs: Iterable[Any]) -> JsonObject:
    return {pair.key: _value(pair.value) for pair in pairs}


def _value(value: Any) -> Any:
    match kind := value.WhichOneof("value"):
        case "array_value":
            return [_value(each) for each in value.array_value.values]
        case "kvlist_value":
            return _attributes(value.kvlist_value.values)
        case "bytes_value":
            return b64encode(value.bytes_value).decode()
    return getattr(value, kind) if kind else None
