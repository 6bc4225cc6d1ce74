"""Keeps one process's entries current: a thread that asks, and one that reads the watch stream."""

import contextlib
import logging
import random
import threading
import time
from typing import Any, Protocol

import grpc

from evalplane import errors
from evalplane.connection import Endpoint
from evalplane.errors import EvalplaneError
from evalplane.free_text import storable
from evalplane.resolving import disk
from evalplane.resolving.entry import Entry
from evalplane.resolving.resolution import Answer
from evalplane.v1.resolving_pb2 import (
    ResolveRequest,
    ResolveResponse,
    WatchLiveRequest,
    WatchLiveResponse,
)
from evalplane.v1.resolving_pb2_grpc import ResolveServiceStub

log = logging.getLogger("evalplane")

DEADLINE_SECONDS = 10.0
RECONNECT_SECONDS = 0.5
REFUSED_SECONDS = 5.0
# The stream does not say that a subject has gone, and carries only so many.
RECHECK_SECONDS = 300.0
WATCHED_SUBJECTS = 1_000


class Connection(Protocol):
    @property
    def endpoint(self) -> Endpoint: ...

    @property
    def _channel(self) -> grpc.Channel: ...


class Follower:
    """`changed` guards all of it, and is never held while waiting for the server or the disk."""

    def __init__(self, connection: Connection) -> None:
        self.changed = threading.Condition()
        self.entries: dict[str, Entry] = {}
        self.outage: EvalplaneError | None = None
        self._connection = connection
        self._storing = threading.Lock()  # keeps the disk in the order of the answers
        self._started = self._closed = False
        self._stream: Any = None
        self._watched: list[str] = []

    def ask_soon(self, entry: Entry) -> None:
        """For the holder of `changed`. In an outage nobody waits for the answer."""
        entry.due_at, entry.settled = 0.0, self.outage is not None
        self.changed.notify_all()
        if not self._started:
            threading.Thread(target=self._follow, name="evalplane-resolve", daemon=True).start()
            self._started = True

    def fail(self, error: EvalplaneError) -> None:
        with self.changed:
            if self.outage is None and not self._closed:
                log.warning("%s; resolve uses the last known versions, else the bootstraps", error)
            self.outage = error
            for entry in self.entries.values():
                entry.live = entry.live and entry.live.outdated()
                entry.due_at, entry.settled = 0.0, True
            self.changed.notify_all()

    def close(self) -> None:
        with self.changed:
            self._closed = True
            self._end_stream()
            self.fail(errors.Unavailable("the client was closed"))

    def _follow(self) -> None:
        while due := self._await_due():
            try:
                for entry in due:
                    self._ask(entry)
                self._watch()
            except Exception as error:
                known = error if isinstance(error, EvalplaneError) else EvalplaneError(repr(error))
                self.fail(known)
                away = isinstance(error, errors.Unavailable)
                self._pause(RECONNECT_SECONDS if away else REFUSED_SECONDS)

    def _await_due(self) -> list[Entry]:
        with self.changed:
            while not self._closed:
                now, entries = time.monotonic(), list(self.entries.values())
                if due := [entry for entry in entries if entry.due_at <= now]:
                    return sorted(due, key=lambda entry: entry.settled)
                next_due = min((entry.due_at for entry in entries), default=None)
                self.changed.wait(None if next_due is None else next_due - now)
        return []

    def _pause(self, seconds: float) -> None:
        with self.changed:
            self.changed.wait_for(lambda: self._closed, seconds * random.uniform(0.5, 1))

    def _ask(self, entry: Entry) -> None:
        with self.changed:
            if self._closed:
                return
            entry.due_at, pushes = time.monotonic() + RECHECK_SECONDS, entry.pushes
            request = ResolveRequest(
                subject=storable(entry.subject), bootstrap_json=entry.bootstrap_json
            )
        reply, refusal = self._request(request)
        with self._storing:
            if entry.pushes == pushes:  # or else the reply may be the older news
                self._store(entry, reply)
        with self.changed:
            if self.outage and not self._closed:
                log.info("resolve has reached the server again")
            if refusal and not entry.refusal and entry.answer:
                log.warning("%s; resolve uses the bootstrap", refusal)
            if refusal and entry.bootstrap_json:
                entry.due_at = min(entry.due_at, time.monotonic() + REFUSED_SECONDS)
            entry.refusal, self.outage = refusal, None
            entry.provisional &= reply is None
            entry.watchable |= not (entry.provisional or isinstance(refusal, errors.InvalidInput))
            entry.settled |= entry.due_at > 0  # unless it was asked for again meanwhile
            if entry.provisional and entry.settled:  # runs can make up names without end
                del self.entries[entry.subject]
            self.changed.notify_all()

    def _request(
        self, request: ResolveRequest
    ) -> tuple[ResolveResponse | None, EvalplaneError | None]:
        """Return the live version, or why this subject has none. Raise what concerns them all."""
        endpoint, stub = self._connection.endpoint, ResolveServiceStub(self._connection._channel)
        try:
            reply = stub.Resolve(request, timeout=DEADLINE_SECONDS, metadata=endpoint.metadata)
        except grpc.RpcError as failure:
            error = endpoint.explain(failure)
        else:
            return reply, None
        if not isinstance(error, errors.NotFound | errors.InvalidInput):
            raise error
        if isinstance(error, errors.InvalidInput) and request.HasField("bootstrap_json"):
            # A refused bootstrap must not hide the live version.
            return self._request(ResolveRequest(subject=request.subject))[0], error
        return None, error

    def _store(self, entry: Entry, news: ResolveResponse | WatchLiveResponse | None) -> None:
        endpoint = self._connection.endpoint
        if news is None:
            entry.live = None
            disk.forget(endpoint, entry.subject)
            return
        answer = Answer.of(news.version.content_json, news.version.id, "server", news.epoch)
        if answer != entry.live:
            disk.write(endpoint, entry.subject, news.version)
            entry.live = answer

    def _watch(self) -> None:
        with self.changed:
            watchable = [entry.subject for entry in self.entries.values() if entry.watchable]
            subjects = watchable[:WATCHED_SUBJECTS]
            if self._closed or subjects == self._watched:
                return
            self._end_stream()
            stream = ResolveServiceStub(self._connection._channel).WatchLive(
                WatchLiveRequest(subjects=subjects), metadata=self._connection.endpoint.metadata
            )
            threading.Thread(
                target=self._read, args=(stream,), name="evalplane-watch", daemon=True
            ).start()
            self._stream, self._watched = stream, subjects

    def _end_stream(self) -> None:
        stream, self._stream, self._watched = self._stream, None, []
        if stream is not None:
            stream.cancel()

    def _read(self, stream: Any) -> None:
        # Whatever ended the stream, asking again will tell.
        with contextlib.suppress(Exception):
            for response in stream:
                with self.changed:  # `_watch` has finished
                    entry = self.entries[response.version.subject]
                with self._storing:
                    if stream is self._stream:
                        entry.pushes += 1
                        self._store(entry, response)
        with self.changed:
            if stream is self._stream:
                self._end_stream()
                due_at = time.monotonic() + RECONNECT_SECONDS * random.uniform(0.2, 1)
                for entry in self.entries.values():
                    entry.due_at = min(entry.due_at, due_at)
                self.changed.notify_all()
