"""OTLP messages, built by hand."""

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

TRACE = bytes(range(1, 17))


def span(number, trace_id=TRACE, *, name="step", parent=0, failed=False, **attributes):
    built = Span(
        trace_id=trace_id,
        span_id=number.to_bytes(8),
        parent_span_id=parent.to_bytes(8) if parent else b"",
        name=name,
        start_time_unix_nano=number * 10**9,
        end_time_unix_nano=(number + 1) * 10**9,
        status={"code": 2 * failed},
    )
    for key, value in attributes.items():
        kind = {int: "int_value", float: "double_value", str: "string_value"}[type(value)]
        built.attributes.add(key=key, value={kind: value})
    return built


def usage(input_tokens, output_tokens, model="gpt-4o", **more):
    return {
        "gen_ai.usage.input_tokens": input_tokens,
        "gen_ai.usage.output_tokens": output_tokens,
        "gen_ai.request.model": model,
    } | more


def of(subject, version=None):
    return {"evalplane.subject": subject} | ({"evalplane.version": version} if version else {})


def export(*spans):
    return ExportTraceServiceRequest(resource_spans=[{"scope_spans": [{"spans": spans}]}])


def send(api, *spans):
    return api.Export(resource_spans=export(*spans).resource_spans).partial_success
