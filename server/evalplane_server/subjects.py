"""Subjects: what versions, datasets and experiments belong to."""

import re
from typing import Any

from sqlalchemy import (
    Column,
    Executable,
    ForeignKey,
    Integer,
    Select,
    Table,
    Text,
    UniqueConstraint,
    bindparam,
    func,
    select,
)

from evalplane.errors import InvalidInput, NotFound
from evalplane.free_text import quoted
from evalplane.v1 import versions_pb2 as pb
from evalplane_server.access.tables import projects
from evalplane_server.db import Id, Row, Transaction, metadata
from evalplane_server.fields import NAME, NAME_RULE
from evalplane_server.paging import Page

subjects = Table(
    "subjects",
    metadata,
    Column("id", Id, primary_key=True),
    Column("project_id", ForeignKey(projects.c.id), nullable=False),
    Column("name", Text, nullable=False),
    Column("versions", Integer, nullable=False),
    Column("live_version", Integer),
    Column("epoch", Integer, nullable=False),  # rises whenever versions are revoked
    UniqueConstraint("project_id", "name"),
)

_FORM = re.compile(f"harness:{NAME}|workflow:{NAME}(/{NAME})?")


Named = tuple[int, str]  # a project, and a name that has yet to be found in it

BY_NAME: Select[*tuple[Any, ...]] = select(subjects).where(
    subjects.c.project_id == bindparam("project"), subjects.c.name == bindparam("name")
)
_LOCK = select(subjects).where(subjects.c.id == bindparam("id")).with_for_update(key_share=True)


def find(tx: Transaction, project_id: int, name: str, query: Executable = BY_NAME) -> Row:
    """A `query` that builds on `BY_NAME` reads more in the same round trip."""
    row = tx.first(query, project=project_id, name=check_form(name))
    if row is None:
        raise NotFound(
            f'there is no subject "{name}"; see `evalplane subject list`, '
            "or start it with `evalplane version create`"
        )
    return row


def ensure(tx: Transaction, project_id: int, name: str) -> Row:
    """Find or make the subject, and lock it."""
    new = tx.upsert(subjects).values(
        project_id=project_id, name=check_form(name), versions=0, epoch=0
    )
    tx.execute(new.on_conflict_do_nothing())
    return lock(tx, find(tx, project_id, name).id)


def lock(tx: Transaction, subject_id: int) -> Row:
    """Changes to one subject's versions and items happen one at a time."""
    return tx.one(_LOCK, id=subject_id)


def maker_of(name: str) -> str | None:
    """The harness whose agent made this workflow, if one did."""
    harness, slash, _ = check_form(name).removeprefix("workflow:").partition("/")
    return f"harness:{harness}" if slash else None


def list_subjects(
    tx: Transaction, project_id: int, page: Page, made_by: str | None = None
) -> pb.ListSubjectsResponse:
    query = select(subjects).where(subjects.c.project_id == project_id)
    if made_by is not None:
        if not find(tx, project_id, made_by).name.startswith("harness:"):
            raise InvalidInput(f"{made_by} is no harness")
        prefix = f"workflow:{made_by.removeprefix('harness:')}/"
        query = query.where(func.substr(subjects.c.name, 1, len(prefix)) == prefix)
    rows, token = page.cut(tx.all(page.narrow(query, subjects.c.id)), lambda row: row.id)
    return pb.ListSubjectsResponse(
        subjects=[
            pb.Subject(name=row.name, versions=row.versions, live_version=row.live_version)
            for row in rows
        ],
        next_page_token=token,
    )


def check_form(name: str) -> str:
    if not _FORM.fullmatch(name):
        raise InvalidInput(
            f"{quoted(name)} is no subject; write harness:NAME, workflow:NAME or "
            f"workflow:HARNESS/HANDLE, with names of {NAME_RULE}"
        )
    return name
