"""Starting, reconnecting and stopping: the one implementation behind both kinds of worker."""

import logging
import math
import random
import threading
import time
from collections.abc import Callable

from evalplane import errors
from evalplane.connection import Endpoint
from evalplane.errors import EvalplaneError
from evalplane.v1.leases_pb2 import Hello, ServerFrame
from evalplane.worker.exchange import Demand, Exchange
from evalplane.worker.ledger import ABORT_SECONDS, RunSummary
from evalplane.worker.run import current_run
from evalplane.worker.stream import Stream

log = logging.getLogger("evalplane")

FIRST_RECONNECT_PAUSE = 0.05
LONGEST_RECONNECT_PAUSE = 1.0  # a broken stream's lease has 5 s left
STAY_SECONDS = 2.0  # after run_once, so that the next call finds the stream open
GOODBYE_SECONDS = 2.0

_FINAL = (errors.Unauthenticated, errors.PermissionDenied, errors.NotFound, errors.InvalidInput)


class Lifecycle:
    """Keeps a stream open for as long as the exchange needs one. Safe to call from any thread."""

    def __init__(self, endpoint: Endpoint, hello: Callable[[], Hello], exchange: Exchange) -> None:
        self.exchange = exchange
        self._endpoint = endpoint
        self._hello = hello
        self._ledger = exchange.ledger
        self._changed = exchange.changed
        self._one_at_a_time = threading.Lock()
        self._stopped = threading.Event()
        self._stopped.set()
        self._connecting = False  # the thread that opens streams is alive
        self._lease_seconds = 0.0  # 0 until the first Welcome
        self._failure: EvalplaneError | None = None  # why the last stream ended
        self._failing_since = math.inf
        self._fatal: EvalplaneError | None = None

    @property
    def started(self) -> bool:
        return not self._stopped.is_set()

    @property
    def summary(self) -> RunSummary:
        with self._changed:
            return self._ledger.summary

    def start(self) -> None:
        exchange = self.exchange
        with self._one_at_a_time, self._changed:
            if self.started:
                return
            self._ask(Demand.STEADY)
            self._changed.wait_for(
                lambda: exchange.connected or self._failure or exchange.demand is Demand.NONE
            )
            if self._failure:
                self.stop_claiming()
                raise self._failure
            if exchange.demand is Demand.STEADY:
                self._stopped.clear()

    def run_once(self) -> RunSummary:
        exchange, ledger = self.exchange, self._ledger
        with self._one_at_a_time, self._changed:
            if self.started:
                raise errors.WrongState(
                    "run_once is for a worker that is not started; stop it first"
                )
            before = ledger.summary
            self._ask(Demand.ONCE)
            exchange.stay_until = math.inf
            unanswered = self._await_answer(before)
            self._changed.wait_for(lambda: not ledger.running)
            if not self._changed.wait_for(lambda: ledger.settled, self._lease_seconds):
                ledger.write_off()
            after = ledger.summary
            claimed = after.claimed - before.claimed
            if exchange.stay_until:  # unless it was stopped meanwhile
                exchange.stay_until = time.monotonic() + STAY_SECONDS if claimed else 0.0
            exchange.announce()
            if failure := self._fatal or unanswered:
                raise failure
            completed = after.completed - before.completed
            return RunSummary(claimed, completed, claimed - completed)

    def stop_claiming(self) -> None:
        with self._changed:
            self.exchange.demand, self.exchange.stay_until = Demand.NONE, 0.0
            self.exchange.announce()

    def stop(self, grace: float) -> None:
        ledger, run = self._ledger, current_run()
        with self._changed:
            self.stop_claiming()
            if any(job.run is run for job in ledger.running.values()):
                # The caller is one of the runs to wait for.
                threading.Thread(target=self.stop, args=(grace,), daemon=True).start()
                return
            try:
                self._changed.wait_for(
                    lambda: not ledger.holds_claims, min(grace, threading.TIMEOUT_MAX)
                )
            finally:
                self._leave()

    def wait(self) -> None:
        self._stopped.wait()
        if self._fatal:
            raise self._fatal

    def _ask(self, demand: Demand) -> None:
        self.exchange.demand = demand
        self._failure = self._fatal = None
        self._failing_since = math.inf
        self.exchange.announce()
        if not self._connecting:
            threading.Thread(target=self._stay_connected, name="evalplane", daemon=True).start()
            self._connecting = True

    def _await_answer(self, before: RunSummary) -> EvalplaneError | None:
        """Ride out an outage for one lease. After that, no answer must not pass for no work."""
        exchange = self.exchange
        while exchange.demand is Demand.ONCE:
            patience = self._failing_since + self._lease_seconds - time.monotonic()
            partly_answered = self._failure and self._ledger.summary.claimed > before.claimed
            if partly_answered or patience <= 0:
                exchange.demand = Demand.NONE
                return None if partly_answered else self._failure
            self._changed.wait(min(patience, threading.TIMEOUT_MAX))
        return None

    def _leave(self) -> None:
        exchange, ledger = self.exchange, self._ledger
        ledger.release_running(time.monotonic())
        exchange.announce()
        # Aborted runs get a moment to clean up; those already reported have had theirs.
        self._changed.wait_for(lambda: not ledger.awaits_time, ABORT_SECONDS)
        if not self._changed.wait_for(lambda: not self._connecting, GOODBYE_SECONDS):
            ledger.drop_results()
            if exchange.stream:
                exchange.stream.cancel()
            exchange.announce()
            self._changed.wait_for(lambda: not self._connecting, GOODBYE_SECONDS)
        ledger.pass_time(time.monotonic())
        exchange.runner.end_loop()
        self._stopped.set()

    def _stay_connected(self) -> None:
        exchange, pause = self.exchange, FIRST_RECONNECT_PAUSE
        with self._changed:
            while exchange.needs_stream:
                opened_at = time.monotonic()
                if not self._serve_a_stream():
                    continue
                if time.monotonic() - opened_at > LONGEST_RECONNECT_PAUSE:
                    pause = FIRST_RECONNECT_PAUSE
                self._changed.wait_for(
                    lambda: not exchange.needs_stream, pause * random.uniform(0.5, 1)
                )
                pause = min(pause * 2, LONGEST_RECONNECT_PAUSE)
            self._connecting = False
            self._changed.notify_all()
            exchange.runner.end_threads()

    def _serve_a_stream(self) -> EvalplaneError | None:
        """Serve one stream, without the lock meanwhile, and return what broke it."""
        exchange = self.exchange
        stream = exchange.stream = Stream(self._endpoint)
        hello = self._hello()
        hello.claims.extend(self._ledger.claims())
        failure, final = None, False
        self._changed.release()
        try:
            stream.serve(hello, exchange.next_frame, self._receive)
        except EvalplaneError as error:
            failure, final = error, isinstance(error, _FINAL)
        except Exception as error:
            failure, final = EvalplaneError(f"the worker cannot go on: {error!r}"), True
            failure.__cause__ = error
        finally:
            self._changed.acquire()
        exchange.stream = None
        self._ledger.collect()
        self._changed.notify_all()
        if failure is None or stream.said_goodbye:
            return None
        if final:
            self._give_up(failure)
        elif self._failure is None and self._lease_seconds and exchange.needs_stream:
            log.warning("%s; the worker keeps its runs and reconnects", str(failure).split("; ")[0])
        self._failure = failure
        self._failing_since = min(self._failing_since, time.monotonic())
        return failure

    def _receive(self, stream: Stream, frame: ServerFrame) -> None:
        with self._changed:
            if frame.HasField("welcome"):
                if self._failure:
                    log.info("the worker has reconnected to %s", self._endpoint.address)
                self._lease_seconds = frame.welcome.lease.ToNanoseconds() / 1e9
                self._failure, self._failing_since = None, math.inf
            self.exchange.receive(stream, frame)

    def _give_up(self, failure: EvalplaneError) -> None:
        if self.started:
            log.error("the worker has stopped: %s", failure)
        self._fatal = failure
        self.stop_claiming()
        self._ledger.release_running(time.monotonic())
        self._ledger.drop_results()
        self._stopped.set()
