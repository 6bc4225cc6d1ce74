"""Recording traces. OpenTelemetry is loaded on first use, since it is slow to import."""

from typing import TYPE_CHECKING

from evalplane.client.transport import Transport
from evalplane.worker import Run

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer

    from evalplane.tracing import HarnessTracer, PlaneTracerProvider

FLUSH_SECONDS = 5.0


class TracingCalls(Transport):
    _provider_in_use: "PlaneTracerProvider | None" = None

    @property
    def tracer_provider(self) -> "PlaneTracerProvider":
        """This client's own OpenTelemetry provider, to hand to instrumentations."""
        if (provider := self._provider_in_use) is None:
            from evalplane.tracing import PlaneTracerProvider

            # Of threads that race here, all get the first one's.
            provider = vars(self).setdefault("_provider_in_use", PlaneTracerProvider(self))
        return provider

    @property
    def tracer(self) -> "Tracer":
        """Its spans join the current run's trace. Outside a run they are sent as production."""
        return self.tracer_provider.tracer

    def harness_tracer(
        self,
        harness: str,
        *,
        name: str = "episode",
        version_id: str | None = None,
        session: str | None = None,
        input: object = ...,
        run: Run | None = None,
    ) -> "HarnessTracer":
        """A context manager that traces one use of an agent. `**run.trace` supplies `run`."""
        from evalplane.tracing import HarnessTracer, start_subject_span

        subject = f"harness:{harness.removeprefix('harness:')}"
        return HarnessTracer(
            self,
            lambda: start_subject_span(
                self,
                subject,
                name=name,
                version_id=version_id,
                session=session,
                input=input,
                run=run,
            ),
            run,
        )

    def flush(self, timeout: float = FLUSH_SECONDS) -> bool:
        """Send the production spans that have ended, and return whether none is lost or left."""
        provider = self._provider_in_use
        return provider is None or provider.outbox.flush(timeout)

    def close(self) -> None:
        if provider := self._provider_in_use:
            provider.outbox.close()
        super().close()
