"""A World's events as spans: one for a workflow run, and a child for each attempt at a step."""

import contextlib
from dataclasses import dataclass, field

from opentelemetry import trace
from opentelemetry.trace import Span, StatusCode

from evalplane.tracing import attributes, set_json, set_output, start_subject_span
from evalplane.tracing.faults import harmless
from evalplane.tracing.spans import Traced, inside
from evalplane.worker import strays
from evalplane.worker.run import Run, as_current, current_run
from evalplane.workflows.world import Event, EventKind, World, blaming_the_world


@dataclass
class _OpenRun:
    span: Span
    steps: dict[tuple[str, int], Span] = field(default_factory=dict)


class TracingWorld:
    """Passes every event on to `world`. That one's errors reach the engine; tracing's never do."""

    def __init__(
        self,
        plane: Traced,
        world: World,
        subject: str,
        *,
        version_id: str | None,
        session: str | None,
        run: Run | None,
    ) -> None:
        self._plane = plane
        self._world = world
        self._subject = subject
        self._version_id = version_id
        self._session = session
        self._run = run
        self._open: dict[str, _OpenRun] = {}

    @blaming_the_world()
    def append(self, event: Event) -> None:
        # A span starts only if the engine goes on, and ends whatever the World does.
        if event.kind == EventKind.STARTED:
            if event.step is None and not (self._run or current_run()):
                strays.check(self._subject, None)
            self._world.append(event)
            self._start(event)
        else:
            self._end(event)
            self._world.append(event)

    @blaming_the_world()
    def events(self, run_id: str) -> list[Event]:
        return self._world.events(run_id)

    def inside(self, started: Event) -> contextlib.AbstractContextManager[object]:
        """Make the event's span the current one, so that what a step calls nests under it."""
        run = self._open.get(started.run_id)
        if run is None:
            return as_current(self._run)
        span = run.steps.get((started.step or "", started.attempt), run.span)
        return inside(span, self._run)

    @harmless
    def _start(self, event: Event) -> None:
        if event.step is None:
            span = start_subject_span(
                self._plane,
                self._subject,
                name=f"workflow {self._subject.removeprefix('workflow:')}",
                version_id=self._version_id,
                session=self._session,
                input=event.value,
                start_time=event.time_ns,
                run=self._run,
            )
            self._open[event.run_id] = _OpenRun(span)
            span.set_attribute("evalplane.workflow.run_id", event.run_id)
            return
        run = self._open[event.run_id]
        span = run.steps[event.step, event.attempt] = self._plane.tracer.start_span(
            f"step {event.step}",
            trace.set_span_in_context(run.span),
            attributes={"evalplane.step": event.step, "evalplane.step.attempt": event.attempt},
            start_time=event.time_ns,
        )
        set_json(span, attributes.INPUT, event.value)

    @harmless
    def _end(self, event: Event) -> None:
        if event.step is None:
            run = self._open.pop(event.run_id)
            span = run.span
            for unfinished in list(run.steps.values()):
                unfinished.set_status(StatusCode.ERROR, "still open when the workflow ended")
                unfinished.end(event.time_ns)
        else:
            span = self._open[event.run_id].steps.pop((event.step, event.attempt))
        if event.kind == EventKind.FAILED:
            span.set_status(StatusCode.ERROR, str(event.value))
        else:
            set_output(span, event.value)
        span.end(event.time_ns)
