"""Production spans on their way to the server.

OpenTelemetry's batch processor bounds spans rather than bytes, and its flush has no time limit and
reports success regardless.
"""

import atexit
import logging
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable

import grpc
from opentelemetry import context
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from evalplane import batching, limits
from evalplane.errors import EvalplaneError, Unavailable
from evalplane.resolving.follower import Connection

log = logging.getLogger("evalplane")

EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
WAITING_BYTES = 32 * limits.MIB
GATHER_SECONDS = 0.5  # also the pause before a retry
DEADLINE_SECONDS = 30.0
CLOSE_SECONDS = 2.0


class Outbox:
    """Keeps spans through an outage, up to a bound. Its thread lives while any are waiting."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._process = os.getpid()
        self._changed = threading.Condition()
        self._waiting: deque[bytes] = deque()
        self._bytes = 0
        self._settled = 0  # spans that have left the queue, stored or not
        self._hurry_until = 0  # that count, once the latest flush is served
        self._failures = 0
        self._dropped = False  # since the last flush
        self._sending = self._complained = False
        _outboxes.add(self)

    def add(self, span: bytes) -> None:
        with self._changed:
            if self._bytes + len(span) > WAITING_BYTES:
                self._complain("too many spans are waiting for the server; new ones are dropped")
                self._dropped = True
                return
            self._waiting.append(span)
            self._bytes += len(span)
            if not self._sending:
                threading.Thread(target=self._send, name="evalplane-spans", daemon=True).start()
                self._sending = True
            elif self._bytes >= limits.BATCH_BYTES:
                self._changed.notify_all()

    def flush(self, timeout: float) -> bool:
        with self._changed:
            failures = self._failures
            goal = self._hurry_until = self._settled + len(self._waiting)
            self._changed.notify_all()
            self._changed.wait_for(
                lambda: self._settled >= goal or self._failures > failures, timeout
            )
            dropped, self._dropped = self._dropped, False
            return self._settled >= goal and not dropped

    def close(self) -> None:
        """Flush briefly, and give up on the rest."""
        self.flush(CLOSE_SECONDS)
        with self._changed:
            if self._waiting:
                self._complain(f"{len(self._waiting):,} spans did not reach the server")
            self._settle(self._settled + len(self._waiting))

    def _send(self) -> None:
        # An instrumented gRPC would make a span of each export, for ever.
        context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
        retrying = False
        while True:
            with self._changed:
                self._changed.wait_for(self._wanted_now(retrying), GATHER_SECONDS)
                batch = next(batching.by_bytes(tuple(self._waiting), len), None)
                if batch is None:
                    self._sending = False
                    return
                end = self._settled + len(batch)
            error = self._export(b"".join(batch))
            retrying = isinstance(error, Unavailable)
            with self._changed:
                if error:
                    self._failures += 1
                    self._dropped |= not retrying
                    self._hurry_until = 0
                    self._complain(f"{error}; spans are {'kept' if retrying else 'dropped'}")
                else:
                    self._complained = False
                self._settle(self._settled if retrying else end)

    def _wanted_now(self, retrying: bool) -> Callable[[], bool]:
        return lambda: (
            self._settled < self._hurry_until
            or (self._bytes >= limits.BATCH_BYTES and not retrying)
        )

    def _export(self, request: bytes) -> Exception | None:
        try:
            endpoint = self._connection.endpoint
            export: grpc.UnaryUnaryMultiCallable[bytes, bytes]
            export = self._connection._channel.unary_unary(EXPORT)
            reply = export(request, timeout=DEADLINE_SECONDS, metadata=endpoint.metadata)
            partly = ExportTraceServiceResponse.FromString(reply).partial_success
        except grpc.RpcError as failure:
            return endpoint.explain(failure)
        except Exception as error:
            return error
        return EvalplaneError(partly.error_message) if partly.rejected_spans else None

    def _settle(self, end: int) -> None:
        while self._settled < end:
            self._bytes -= len(self._waiting.popleft())
            self._settled += 1
        self._changed.notify_all()

    def _complain(self, message: str) -> None:
        if not self._complained:
            self._complained = True
            log.warning("%s", message)


_outboxes: weakref.WeakSet[Outbox] = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    for outbox in list(_outboxes):
        if outbox._process == os.getpid():
            outbox.close()
