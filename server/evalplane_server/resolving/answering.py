"""Answers Resolve: the live version, or a session's."""

from datetime import timedelta

from evalplane.v1 import resolving_pb2 as pb
from evalplane_server import subjects
from evalplane_server.access import Caller, Role
from evalplane_server.db import Database, Transaction
from evalplane_server.resolving import bootstraps
from evalplane_server.trials import sessions
from evalplane_server.versions import catalog as versions


async def resolve(db: Database, caller: Caller, request: pb.ResolveRequest) -> pb.ResolveResponse:
    # Any other key could fill a trial with sessions of its own making.
    is_app = caller.has(Role.APP)
    if is_app and request.HasField("bootstrap_json"):
        await bootstraps.offer(db, caller, request)
    if is_app and request.sticky_key:
        sticky_key = sessions.check_key(request.sticky_key)
        return await db.write(answer, caller.project_id, request, sticky_key)
    return await db.read(answer, caller.project_id, request)


def answer(
    tx: Transaction, project_id: int, request: pb.ResolveRequest, sticky_key: str = ""
) -> pb.ResolveResponse:
    subject = subjects.find(tx, project_id, request.subject)
    number, response = (
        versions.number_of(subject, versions.LIVE),
        pb.ResolveResponse(epoch=subject.epoch),
    )
    if sticky_key:
        number = sessions.version_for(tx, subject, sticky_key)
        response.renew_after.FromTimedelta(timedelta(seconds=sessions.RENEW_SECONDS))
    is_known = versions.version_id(subject.name, number) in request.known_version_ids
    response.version.CopyFrom(versions.read(tx, subject, number, with_content=not is_known))
    return response
