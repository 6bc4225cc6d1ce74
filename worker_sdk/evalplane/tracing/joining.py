"""Brings the spans of the app's own instrumentation into the current run's trace."""

import functools
import threading
import weakref
from collections.abc import Callable
from typing import Any

from opentelemetry import context, trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_ON, Decision, Sampler, SamplingResult

from evalplane.tracing import runs
from evalplane.tracing.faults import harmless
from evalplane.tracing.provider import PlaneTracerProvider
from evalplane.worker.run import Run

_lock = threading.Lock()
_joined: weakref.WeakSet[TracerProvider] = weakref.WeakSet()


def join(run: Run) -> Callable[[], None]:
    """Make the run's trace the current one, and return how to undo that."""
    _join_provider()
    return functools.partial(context.detach, context.attach(runs.run_context(run)))


@harmless
def _join_provider() -> None:
    provider = trace.get_tracer_provider()
    if not _is_the_apps(type(provider)):
        return
    assert isinstance(provider, TracerProvider)
    with _lock:
        if provider not in _joined:
            _joined.add(provider)
            provider.add_span_processor(runs.RunProcessor())
            _record_runs(provider.sampler)


@functools.cache
def _is_the_apps(kind: type) -> bool:
    return issubclass(kind, TracerProvider) and not issubclass(kind, PlaneTracerProvider)


def _record_runs(sampler: Sampler) -> None:
    """Have a run's spans recorded even where they are dropped. The app's exporters skip those."""
    decide = sampler.should_sample

    def should_sample(parent_context: Any, *args: Any, **kwargs: Any) -> SamplingResult:
        result = decide(parent_context, *args, **kwargs)
        if result.decision is not Decision.DROP or not runs.run_trace_id_under(parent_context):
            return result
        kept = ALWAYS_ON.should_sample(parent_context, *args, **kwargs)
        return SamplingResult(Decision.RECORD_ONLY, kept.attributes, kept.trace_state)

    # In place, since each tracer that exists already holds the sampler itself.
    vars(sampler)["should_sample"] = should_sample
