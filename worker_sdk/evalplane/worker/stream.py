"""One Work call: its two directions, and the state that ends with it."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import grpc

from evalplane.connection import Endpoint
from evalplane.errors import Unavailable
from evalplane.v1.leases_pb2 import AssignedVersion, Hello, ServerFrame, Welcome, WorkerFrame
from evalplane.v1.leases_pb2_grpc import LeaseServiceStub

WELCOME_SECONDS = 5.0


class Stream:
    def __init__(self, endpoint: Endpoint) -> None:
        self.welcome: Welcome | None = None
        self.versions: dict[str, AssignedVersion] = {}
        self.credit = 0
        self.asking = False  # an answer_now has had no answer yet
        self.said_goodbye = False
        self.heartbeat_due = math.inf
        self.look_again_at = math.inf
        self._endpoint = endpoint
        self._bell = threading.Event()
        self._call: Any = None
        self._ended = False

    @property
    def open(self) -> bool:
        return self.welcome is not None and not self.said_goodbye and not self._ended

    def ring(self) -> None:
        """Have the sender look for something to send. Costs no lock while it is busy."""
        if not self._bell.is_set():
            self._bell.set()

    def cancel(self) -> None:
        self._ended = True
        self.ring()
        if self._call is not None:
            self._call.cancel()

    def serve(
        self,
        hello: Hello,
        next_frame: Callable[["Stream"], WorkerFrame | None],
        receive: Callable[["Stream", ServerFrame], None],
    ) -> None:
        """Exchange frames until the stream ends. Raise EvalplaneError unless Goodbye ended it."""
        address = self._endpoint.address
        impatience = threading.Timer(WELCOME_SECONDS, self.cancel)
        impatience.daemon = True
        with contextlib.ExitStack() as cleanup:
            channel = cleanup.enter_context(self._endpoint.open_channel())
            cleanup.callback(self.cancel)
            cleanup.callback(impatience.cancel)
            self._call = LeaseServiceStub(channel).Work(
                self._frames(hello, next_frame), metadata=self._endpoint.metadata
            )
            impatience.start()
            try:
                for frame in self._call:
                    if self.welcome is None:
                        impatience.cancel()
                    receive(self, frame)
                    if frame.HasField("drain"):
                        break
            except grpc.RpcError as failure:
                if self._ended:
                    raise Unavailable(f"the server at {address} does not answer") from None
                raise self._endpoint.explain(failure) from None
        if not self.said_goodbye:
            raise Unavailable(f"the server at {address} is stopping")

    def _frames(
        self, hello: Hello, next_frame: Callable[["Stream"], WorkerFrame | None]
    ) -> Iterator[WorkerFrame]:
        # gRPC asks for a frame when the last is written, so each has all that gathered meanwhile.
        yield WorkerFrame(hello=hello)
        while not self.said_goodbye:
            self._bell.clear()
            if self._ended:
                return
            if self.welcome is not None and (frame := next_frame(self)) is not None:
                yield frame
            else:
                due = min(self.heartbeat_due, self.look_again_at)
                self._bell.wait(None if due == math.inf else due - time.monotonic())
