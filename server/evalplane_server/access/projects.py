"""Projects: the unit of isolation."""

from sqlalchemy import select

from evalplane.errors import AlreadyExists, PermissionDenied
from evalplane.v1 import projects_pb2 as pb
from evalplane_server.access import audit, keys, retries
from evalplane_server.access.callers import Caller, Role
from evalplane_server.access.tables import projects
from evalplane_server.db import NOW, Row, Transaction
from evalplane_server.fields import check_name, timestamp

DEFAULT = "default"


def ensure_default(tx: Transaction) -> tuple[int, bool]:
    """Return the default project's id, and whether this call made it."""
    if row := _add(tx, DEFAULT):
        return row.id, True
    return tx.scalar(select(projects.c.id).where(projects.c.name == DEFAULT)), False


def create(
    tx: Transaction, caller: Caller, request: pb.CreateProjectRequest
) -> pb.CreateProjectResponse:
    if get(tx, caller).project.name != DEFAULT:
        raise PermissionDenied(f'only an admin of the project "{DEFAULT}" may create projects')
    name = check_name(request.name, "project")

    def first_time() -> pb.CreateProjectResponse:
        row = _add(tx, name)
        if row is None:
            raise AlreadyExists(f'the project "{name}" exists; choose another name')
        audit.record(tx, caller, "project.create", f"project {name}")
        key = keys.add(tx, row.id, "", [Role.ADMIN], keys.new_secret())
        return pb.CreateProjectResponse(project=_message(row), key=key)

    answer = retries.once(tx, caller, request, pb.CreateProjectResponse, first_time)
    answer.secret = keys.issue_secret(tx, answer.key)
    return answer


def get(tx: Transaction, caller: Caller) -> pb.GetProjectResponse:
    row = tx.one(select(projects).where(projects.c.id == caller.project_id))
    key = keys.get(tx, caller.project_id, caller.key_id)
    return pb.GetProjectResponse(project=_message(row), key=key)


def _add(tx: Transaction, name: str) -> Row | None:
    statement = tx.upsert(projects).values(name=name, created_at=NOW).on_conflict_do_nothing()
    return tx.first(statement.returning(projects))


def _message(row: Row) -> pb.Project:
    return pb.Project(name=row.name, created_at=timestamp(row.created_at))
