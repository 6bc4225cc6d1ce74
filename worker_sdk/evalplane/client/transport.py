"""What every call shares: the channel, deadlines, retries, paging and errors."""

import contextlib
import functools
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future
from contextvars import ContextVar
from typing import Any, Protocol, TypeVar

import grpc

from evalplane.connection import Endpoint
from evalplane.errors import EvalplaneError, Unavailable

DEADLINE_SECONDS = 60.0
RETRY_SECONDS = 1.5
RETRY_PAUSE_SECONDS = 0.25
# The first page is short, to come soon. Whoever reads past it is better off with few round trips.
LATER_PAGE_SIZE = 1000

# Done once the task that awaits this thread's call is cancelled: a thread cannot be interrupted.
abandoned: ContextVar[Future[None]] = ContextVar("abandoned")


class _Paged(Protocol):
    page_size: int
    page_token: str


class _Page(Protocol):
    next_page_token: str


Request = TypeVar("Request")
Response = TypeVar("Response")
Element = TypeVar("Element")
Paged = TypeVar("Paged", bound=_Paged)
Page = TypeVar("Page", bound=_Page)


def new_request_id() -> str:
    return os.urandom(16).hex()


class Transport:
    def __init__(self, address: str | None = None, api_key: str | None = None) -> None:
        self._find_endpoint = functools.cache(lambda: Endpoint.find(address, api_key))
        # Settled now if it can be. If not, an app still starts, and resolves from its bootstraps.
        with contextlib.suppress(EvalplaneError):
            self._find_endpoint()
        self._opening = threading.Lock()
        self._channels: dict[int, grpc.Channel] = {}

    @property
    def endpoint(self) -> Endpoint:
        return self._find_endpoint()

    @property
    def _channel(self) -> grpc.Channel:
        """Opened on first use, and by each process for itself: a channel cannot cross a fork."""
        with self._opening:
            if os.getpid() not in self._channels:
                self._channels[os.getpid()] = self.endpoint.open_channel()
            return self._channels[os.getpid()]

    def close(self) -> None:
        """Close the connection. A later call opens a new one."""
        if channel := self._channels.pop(os.getpid(), None):
            channel.close()

    def _call(
        self,
        method: "grpc.UnaryUnaryMultiCallable[Request, Response]",
        request: Request,
        deadline: float | None = DEADLINE_SECONDS,
    ) -> Response:
        give_up = time.monotonic() + RETRY_SECONDS
        while True:
            try:
                return method(request, timeout=deadline, metadata=self.endpoint.metadata)
            except grpc.RpcError as failure:
                error = self.endpoint.explain(failure)
            if not isinstance(error, Unavailable) or time.monotonic() > give_up:
                raise error
            time.sleep(RETRY_PAUSE_SECONDS)

    def _list(
        self,
        method: "grpc.UnaryUnaryMultiCallable[Paged, Page]",
        request: Paged,
        elements: Callable[[Page], Iterable[Element]],
    ) -> Iterator[Element]:
        while True:
            page = self._call(method, request)
            yield from elements(page)
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token
            request.page_size = LATER_PAGE_SIZE

    def _download(
        self,
        method: "grpc.UnaryStreamMultiCallable[Request, Response]",
        request: Request,
        deadline: float | None = None,
    ) -> Iterator[Response]:
        call = method(request, timeout=deadline, metadata=self.endpoint.metadata)
        with self._attending(call):
            yield from call

    def _upload(
        self,
        method: "grpc.StreamUnaryMultiCallable[Request, Response]",
        requests: Iterator[Request],
    ) -> Response:
        own_errors: list[Exception] = []

        # gRPC would log what `requests` raises, and report UNKNOWN in its place.
        def until_error() -> Iterator[Request]:
            try:
                yield from requests
            except Exception as error:
                own_errors.append(error)

        call = method.future(until_error(), metadata=self.endpoint.metadata)
        try:
            with self._attending(call):
                return call.result()
        finally:
            if own_errors:
                raise own_errors[0] from None

    @contextlib.contextmanager
    def _attending(self, call: Any) -> Iterator[None]:
        """Explain a stream's failure, and end the stream when its caller leaves."""
        caller_left = abandoned.get(None) or Future()
        caller_left.add_done_callback(lambda _: call.cancel())
        try:
            yield
        except grpc.RpcError as failure:
            if caller_left.done():
                raise CancelledError from None
            raise self.endpoint.explain(failure) from None
        finally:
            call.cancel()
