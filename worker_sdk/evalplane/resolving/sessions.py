"""The versions that this process's sessions have, and the requests that find them out."""

import math
import threading
import time
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass

import grpc

from evalplane.errors import EvalplaneError
from evalplane.resolving.follower import DEADLINE_SECONDS, Connection
from evalplane.resolving.resolution import Answer
from evalplane.v1.resolving_pb2 import ResolveRequest, ResolveResponse
from evalplane.v1.resolving_pb2_grpc import ResolveServiceStub

MOST_SESSIONS = 50_000
KEPT_CONTENTS = 4  # per subject, beside the live one
TRUSTED_RENEWALS = 12  # half of those that the server lets a session miss
IDLE_SECONDS = 24 * 3600

Name = tuple[str, str]  # subject and sticky key


@dataclass(slots=True)
class Session:
    """Its times are the wall clock's, which goes on while the machine sleeps, as the server's."""

    # None if the server gave it no version. It then follows the live one for as long as it is in
    # use, since asking later could move it to a trial's candidate midway.
    given: Answer | None = None
    trusted_until: float = -math.inf
    renew_at: float = math.inf

    def serve(self, live: Answer, now: float) -> Answer:
        """Its own version, unless that may have been revoked."""
        given = self.given
        if given is None:
            self.trusted_until = now + IDLE_SECONDS
        if given is None or given.epoch < live.epoch:
            return live
        return given if live.source == "server" else given.outdated()

    def must_ask(self, live: Answer, now: float) -> bool:
        given = self.given
        in_doubt = given and given.epoch < live.epoch and given.version_id != live.version_id
        return in_doubt or now > self.trusted_until


class Sessions:
    def __init__(
        self,
        connection: Connection,
        fail: Callable[[EvalplaneError], None],
        known: Mapping[Name, Session],
    ) -> None:
        self.known = OrderedDict(list(known.items()))  # the least recently used first
        self._connection = connection
        self._fail = fail
        self._lock = threading.Lock()
        self._asking: dict[Name, Future[Answer]] = {}
        self._contents: dict[str, deque[Answer]] = defaultdict(lambda: deque(maxlen=KEPT_CONTENTS))

    def answer(self, name: Name, live: Answer, patience: float) -> Answer | Future[Answer]:
        """Never blocks. A future has its answer within `patience`, and never an error."""
        now, can_ask = time.time(), live.source == "server"
        with self._lock:
            if answered := self._asking.get(name):
                return answered
            session = self._use(name)
            if can_ask and session.must_ask(live, now):
                answered = self._asking[name] = Future()
                answered.set_running_or_notify_cancel()  # so that no one waiter cancels it for all
            elif can_ask and now >= session.renew_at:
                session.renew_at = now + DEADLINE_SECONDS
            else:
                return session.serve(live, now)
        if answered is None:
            self._ask(name, session, live, DEADLINE_SECONDS, then=lambda: None)
            return session.serve(live, now)

        def settle() -> None:
            with self._lock:
                answer = session.serve(live, now)
                del self._asking[name]
            answered.set_result(answer)

        self._ask(name, session, live, patience, then=settle)
        return answered

    def _use(self, name: Name) -> Session:
        if session := self.known.get(name):
            self.known.move_to_end(name)
            return session
        if len(self.known) >= MOST_SESSIONS:
            self.known.popitem(last=False)
        return self.known.setdefault(name, Session())

    def _ask(
        self, name: Name, session: Session, live: Answer, seconds: float, then: Callable[[], None]
    ) -> None:
        subject, sticky_key = name
        with self._lock:
            contents = {one.version_id or "": one for one in (*self._contents[subject], live)}
        request = ResolveRequest(subject=subject, sticky_key=sticky_key, known_version_ids=contents)

        def finish(call: "grpc.Future[ResolveResponse]") -> None:
            try:
                self._take(session, call.result(), contents)
            except Exception as error:
                self._report(error)
            finally:
                then()

        try:
            ResolveServiceStub(self._connection._channel).Resolve.future(
                request, timeout=seconds, metadata=self._connection.endpoint.metadata
            ).add_done_callback(finish)
        except Exception as error:  # such as that the client was closed meanwhile
            self._report(error)
            then()

    def _report(self, error: Exception) -> None:
        if isinstance(error, grpc.RpcError):
            self._fail(self._connection.endpoint.explain(error))
        else:
            self._fail(EvalplaneError(repr(error)))

    def _take(self, session: Session, reply: ResolveResponse, contents: dict[str, Answer]) -> None:
        if not reply.HasField("renew_after"):  # only an app's key has sessions
            return
        version, now = reply.version, time.time()
        content = contents.get(version.id) or Answer.of(version.content_json, version.id, "server")
        renew_after = reply.renew_after.ToNanoseconds() / 1e9
        with self._lock:
            if version.id not in contents and content not in self._contents[version.subject]:
                self._contents[version.subject].append(content)
            session.given = content._replace(epoch=reply.epoch)
            session.renew_at = now + renew_after
            session.trusted_until = now + TRUSTED_RENEWALS * renew_after
