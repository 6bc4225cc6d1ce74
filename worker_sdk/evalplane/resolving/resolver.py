"""Answers from the current run, else from what is known, else after a bounded wait."""

import contextlib
import copy
import json
import os
import weakref

from evalplane.errors import EvalplaneError, Unavailable
from evalplane.resolving import disk
from evalplane.resolving.entry import Entry
from evalplane.resolving.follower import Connection, Follower
from evalplane.resolving.resolution import Answer, Resolution
from evalplane.worker.run import current_run

PATIENCE_SECONDS = 1.0
PATIENCE_WITHOUT_FALLBACK_SECONDS = 5.0


class Resolver:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._follower = Follower(connection)
        self._remembered: dict[str, Answer] = {}  # from before a close or a fork
        _resolvers.add(self)

    def at_once(self, subject: str, bootstrap: object) -> Resolution | None:
        """The answer, if it takes no waiting."""
        if (run := current_run()) and (version := run.version_of(subject)):
            return Resolution(subject, json.loads(version.content_json), version.id, "run")
        entry = self._follower.entries.get(subject)
        if entry and entry.settled and (bootstrap is ... or bootstrap == entry.bootstrap):
            answer = entry.answer
            return answer.resolution(subject) if answer else None
        return None

    def after_asking(self, subject: str, bootstrap: object) -> Resolution:
        follower = self._follower
        new = None if subject in follower.entries else Entry(subject, self._last_known(subject))
        with follower.changed:
            entry = follower.entries.setdefault(subject, new) if new else follower.entries[subject]
            if entry.offer(bootstrap) or entry is new or (entry.settled and not entry.answer):
                follower.ask_soon(entry)
            patience = PATIENCE_SECONDS if entry.answer else PATIENCE_WITHOUT_FALLBACK_SECONDS
            if not follower.changed.wait_for(lambda: entry.settled, patience):
                follower.fail(Unavailable(f"the server has not answered within {patience:g} s"))
            if answer := entry.answer:
                return answer.resolution(subject)
            error = entry.bootstrap_error or follower.outage or entry.refusal
        # A copy, since an error's traceback grows each time that it is raised.
        raise copy.copy(error or Unavailable(f"the server has not said what is live for {subject}"))

    def close(self) -> None:
        self._start_afresh().close()

    def _start_afresh(self) -> Follower:
        follower, self._follower = self._follower, Follower(self._connection)
        for entry in list(follower.entries.values()):
            self._remembered.pop(entry.subject, None)
            if live := entry.live:
                self._remembered[entry.subject] = live.outdated()
        return follower

    def _last_known(self, subject: str) -> Answer | None:
        with contextlib.suppress(EvalplaneError):  # there is no key
            return self._remembered.get(subject) or disk.read(self._connection.endpoint, subject)
        return None


_resolvers: weakref.WeakSet[Resolver] = weakref.WeakSet()
_parents_followers: list[Follower] = []  # kept, since collecting a stream cancels it


def _after_fork() -> None:
    _parents_followers.extend(resolver._start_afresh() for resolver in _resolvers)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
