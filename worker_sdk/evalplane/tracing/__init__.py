"""Traces on OpenTelemetry. Nothing imports this package until a process uses OpenTelemetry."""

from evalplane.tracing.harness import HarnessTracer, ModelCall, Step
from evalplane.tracing.provider import PlaneTracerProvider
from evalplane.tracing.spans import record_error, set_json, set_output, start_subject_span

__all__ = [
    "HarnessTracer",
    "ModelCall",
    "PlaneTracerProvider",
    "Step",
    "record_error",
    "set_json",
    "set_output",
    "start_subject_span",
]
