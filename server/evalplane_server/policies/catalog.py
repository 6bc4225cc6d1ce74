"""Storing policies, and finding the one in force."""

from sqlalchemy import BigInteger, Column, ForeignKey, Table, Text, bindparam, select

from evalplane.errors import InvalidInput
from evalplane.v1 import policies_pb2 as pb
from evalplane_server import subjects
from evalplane_server.access import Caller, audit
from evalplane_server.access.tables import lock_project, projects
from evalplane_server.db import Transaction, metadata
from evalplane_server.policies.policy import Policy, combine

_WHOLE_PROJECT = 0

policies = Table(
    "policies",
    metadata,
    Column("project_id", ForeignKey(projects.c.id), primary_key=True),
    Column("subject_id", BigInteger, primary_key=True),
    Column("toml", Text, nullable=False),
)

_STORED = select(policies.c.subject_id, policies.c.toml).where(
    policies.c.project_id == bindparam("project"),
    (policies.c.subject_id == _WHOLE_PROJECT) | (policies.c.subject_id == bindparam("subject")),
)


def in_force(tx: Transaction, project_id: int, subject_id: int) -> Policy:
    stored = tx.mapping(_STORED, project=project_id, subject=subject_id)
    return combine(stored.get(_WHOLE_PROJECT, ""), stored.get(subject_id, ""))


def get(tx: Transaction, project_id: int, subject: str) -> pb.Policy:
    subject_id = subjects.find(tx, project_id, subject).id if subject else _WHOLE_PROJECT
    return pb.Policy(
        subject=subject,
        toml=_toml(tx, project_id, subject_id),
        effective_toml=in_force(tx, project_id, subject_id).to_toml(),
    )


def set_policy(tx: Transaction, caller: Caller, request: pb.SetPolicyRequest) -> pb.Policy:
    project_id, subject_id = caller.project_id, _WHOLE_PROJECT
    lock_project(tx, project_id)
    if request.subject:
        combine(_toml(tx, project_id, _WHOLE_PROJECT), request.toml)
        subject_id = subjects.ensure(tx, project_id, request.subject).id
    else:
        combine(request.toml)
        _check_against_subjects(tx, project_id, request.toml)
    row = tx.upsert(policies).values(
        project_id=project_id, subject_id=subject_id, toml=request.toml
    )
    tx.execute(
        row.on_conflict_do_update(
            index_elements=list(policies.primary_key), set_={"toml": request.toml}
        )
    )
    audit.record(tx, caller, "policy.set", request.subject or "the project", request.toml)
    return get(tx, project_id, request.subject)


def _check_against_subjects(tx: Transaction, project_id: int, project_toml: str) -> None:
    overrides = select(subjects.subjects.c.name, policies.c.toml).where(
        policies.c.project_id == project_id, subjects.subjects.c.id == policies.c.subject_id
    )
    for name, toml in tx.all(overrides):
        try:
            combine(project_toml, toml)
        except InvalidInput as error:
            raise InvalidInput(f"together with the keys of {name}, {error}") from None


def _toml(tx: Transaction, project_id: int, subject_id: int) -> str:
    return str(tx.mapping(_STORED, project=project_id, subject=subject_id).get(subject_id, ""))
