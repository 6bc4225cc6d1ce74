"""Answers from the current run, else from what is known, else after a bounded wait."""

import asyncio
import contextlib
import copy
import json
import os
import weakref
from concurrent.futures import Future

from evalplane.errors import EvalplaneError, Unavailable
from evalplane.resolving import disk
from evalplane.resolving.entry import Entry
from evalplane.resolving.follower import Connection, Follower
from evalplane.resolving.resolution import Answer, Resolution
from evalplane.resolving.sessions import Sessions
from evalplane.resolving.sticky_keys import wire_key
from evalplane.worker import strays
from evalplane.worker.run import current_run
from evalplane.worker.threads import on_thread

PATIENCE_SECONDS = 1.0
PATIENCE_WITHOUT_FALLBACK_SECONDS = 5.0


class Resolver:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._follower = Follower(connection)
        self._sessions = Sessions(connection, self._follower.fail, {})
        self._remembered: dict[str, Answer] = {}  # from before a close or a fork
        _resolvers.add(self)

    def resolve(self, subject: str, bootstrap: object, sticky_key: object) -> Resolution:
        if named := _named_by_run(subject):
            return named
        live = self._at_once(subject, bootstrap) or self._after_asking(subject, bootstrap)
        answer = self._for_session(subject, sticky_key, live)
        return (answer.result() if isinstance(answer, Future) else answer).resolution(subject)

    async def resolve_async(
        self, subject: str, bootstrap: object, sticky_key: object
    ) -> Resolution:
        if named := _named_by_run(subject):
            return named
        live = self._at_once(subject, bootstrap) or await on_thread(
            lambda: self._after_asking(subject, bootstrap)
        )
        answer = self._for_session(subject, sticky_key, live)
        if isinstance(answer, Future):
            answer = await asyncio.wrap_future(answer)
        return answer.resolution(subject)

    def _for_session(
        self, subject: str, sticky_key: object, live: Answer
    ) -> Answer | Future[Answer]:
        if current_run() or not (key := wire_key(sticky_key)):
            return live
        return self._sessions.answer((subject, key), live, PATIENCE_SECONDS)

    def _at_once(self, subject: str, bootstrap: object) -> Answer | None:
        entry = self._follower.entries.get(subject)
        if not entry or not entry.settled:
            return None
        if current_run():
            return entry.live
        return entry.answer if bootstrap is ... or bootstrap == entry.bootstrap else None

    def _after_asking(self, subject: str, bootstrap: object) -> Answer:
        follower, unshared, in_run = self._follower, None, current_run() is not None
        found = follower.entries.get(subject)
        found = found or Entry(subject, self._last_known(subject), provisional=True)
        with follower.changed:
            is_news = subject not in follower.entries
            entry = follower.entries.setdefault(subject, found)
            entry.provisional &= in_run
            if in_run:  # whose bootstrap could quote a holdout item
                unshared, bootstrap = entry.unshared(bootstrap), ...
            is_news |= entry.offer(bootstrap)
            if is_news or (entry.settled and not (entry.answer or unshared)):
                follower.ask_soon(entry)
            can_fall_back = entry.live if in_run else entry.answer
            patience = PATIENCE_SECONDS if can_fall_back else PATIENCE_WITHOUT_FALLBACK_SECONDS
            if not follower.changed.wait_for(lambda: entry.settled, patience):
                follower.fail(Unavailable(f"the server has not answered within {patience:g} s"))
            if in_run and follower.outage and not entry.live:
                raise Unavailable(
                    f"{follower.outage}; a run needs the live version of {subject}, or a pin"
                )
            if answer := entry.live or unshared or entry.answer:
                return answer
            error = entry.bootstrap_error or follower.outage or entry.refusal
        # A copy, since an error's traceback grows each time that it is raised.
        raise copy.copy(error or Unavailable(f"the server has not said what is live for {subject}"))

    def close(self) -> None:
        self._start_afresh().close()

    def _start_afresh(self) -> Follower:
        follower, self._follower = self._follower, Follower(self._connection)
        self._sessions = Sessions(self._connection, self._follower.fail, self._sessions.known)
        for entry in list(follower.entries.values()):
            self._remembered.pop(entry.subject, None)
            if live := entry.live:
                self._remembered[entry.subject] = live.outdated()
        return follower

    def _last_known(self, subject: str) -> Answer | None:
        with contextlib.suppress(EvalplaneError):  # there is no key
            return self._remembered.get(subject) or disk.read(self._connection.endpoint, subject)
        return None


def _named_by_run(subject: str) -> Resolution | None:
    strays.check(subject, run := current_run())
    if run and (version := run.version_of(subject)):
        return Resolution(subject, json.loads(version.content_json), version.id, "run")
    return None


_resolvers: weakref.WeakSet[Resolver] = weakref.WeakSet()
_parents_followers: list[Follower] = []  # kept, since collecting a stream cancels it


def _after_fork() -> None:
    _parents_followers.extend(resolver._start_afresh() for resolver in _resolvers)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
