"""Answers Resolve: the live version, or a session's."""

from collections.abc import Sequence

from google.protobuf.duration_pb2 import Duration

from evalplane.v1 import resolving_pb2 as pb
from evalplane_server import subjects
from evalplane_server.access import Caller, Role
from evalplane_server.db import Database, Row, Transaction
from evalplane_server.db.grouping import Grouping
from evalplane_server.resolving import bootstraps
from evalplane_server.trials import sessions
from evalplane_server.versions import catalog as versions

_RENEW_AFTER = Duration(seconds=int(sessions.RENEW_SECONDS))


class Answering:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._sessions = Grouping(db.write, for_sessions)

    async def resolve(self, caller: Caller, request: pb.ResolveRequest) -> pb.ResolveResponse:
        # Any other key could fill a trial with sessions of its own making.
        is_app = caller.has(Role.APP)
        if is_app and request.HasField("bootstrap_json"):
            await bootstraps.offer(self._db, caller, request)
        if is_app and request.sticky_key:
            sessions.check_key(request.sticky_key)
            return await self._sessions.ask((caller.project_id, request.subject), request)
        return await self._db.read(_live, caller.project_id, request)


def for_sessions(
    tx: Transaction, named: subjects.Named, requests: Sequence[pb.ResolveRequest]
) -> list[pb.ResolveResponse]:
    subject = subjects.find(tx, *named, sessions.WITH_TRIAL)
    versions.number_of(subject, versions.LIVE)  # refuses a subject without one
    given = sessions.versions_for(tx, subject, {request.sticky_key for request in requests})
    responses = _responses(tx, subject, [(each, given[each.sticky_key]) for each in requests])
    for response in responses:
        response.renew_after.CopyFrom(_RENEW_AFTER)
    return responses


def _live(tx: Transaction, project_id: int, request: pb.ResolveRequest) -> pb.ResolveResponse:
    subject = subjects.find(tx, project_id, request.subject, versions.WITH_LIVE)
    return _responses(tx, subject, [(request, versions.number_of(subject, versions.LIVE))])[0]


def _responses(
    tx: Transaction, subject: Row, given: Sequence[tuple[pb.ResolveRequest, int]]
) -> list[pb.ResolveResponse]:
    """Each request with the number of its version. Content that it knows is left out."""
    wanted = [
        (number, versions.version_id(subject.name, number) not in request.known_version_ids)
        for request, number in given
    ]
    read = {(subject.live_version, False): versions.message(subject, subject)}
    read |= {each: versions.read(tx, subject, *each) for each in set(wanted) - set(read)}
    # Shared, so that a group holds a large content once.
    shared = {each: pb.ResolveResponse(version=read[each], epoch=subject.epoch) for each in read}
    return [shared[each] for each in wanted]
