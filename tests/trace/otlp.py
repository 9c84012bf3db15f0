"""Decodes an OTLP JSON file by OpenTelemetry's protobuf definitions, checks its spans, and prints them as JSON."""

import base64
import json
import sys
from pathlib import Path
from typing import Any

from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Status


def with_base64_ids(fields: dict[str, Any]) -> dict[str, Any]:
    """OTLP writes ids in hex, where protobuf's own JSON has base64."""
    for key in fields.keys() & {"traceId", "spanId", "parentSpanId"}:
        fields[key] = base64.b64encode(bytes.fromhex(fields[key])).decode()
    return fields


document = json.loads(Path(sys.argv[1]).read_bytes(), object_hook=with_base64_ids)
wire = json_format.ParseDict(document, ExportTraceServiceRequest()).SerializeToString()
spans = ExportTraceServiceRequest.FromString(wire).resource_spans[0].scope_spans[0].spans
ids = {span.span_id for span in spans}
assert len(ids) == len(spans) and not spans[0].parent_span_id
assert all(span.parent_span_id in ids for span in spans[1:])
decoded = []
for span in spans:
    assert (len(span.trace_id), len(span.span_id)) == (16, 8) and span.trace_id == spans[0].trace_id
    assert 0 < span.start_time_unix_nano <= span.end_time_unix_nano
    attributes = {item.key: getattr(item.value, item.value.WhichOneof("value")) for item in span.attributes}
    decoded.append({"name": span.name, "failed": span.status.code == Status.STATUS_CODE_ERROR, **attributes})
print(json.dumps(decoded))
