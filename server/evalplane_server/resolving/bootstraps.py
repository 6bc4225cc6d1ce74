"""The content in an app's code. The first becomes live, and each later one a proposal."""

import hashlib
import json
from typing import Any

from sqlalchemy import (
    Column,
    ForeignKey,
    LargeBinary,
    Table,
    Text,
    UniqueConstraint,
    insert,
    select,
)

from evalplane import json_text
from evalplane.v1 import resolving_pb2 as pb
from evalplane_server import subjects
from evalplane_server.access import Caller, audit
from evalplane_server.db import Database, Id, Row, Transaction, metadata
from evalplane_server.proposals import changes, submitting
from evalplane_server.versions import catalog as versions

bootstraps = Table(
    "bootstraps",
    metadata,
    Column("id", Id, primary_key=True),
    Column("subject_id", ForeignKey(subjects.subjects.c.id), nullable=False),
    Column("content_hash", LargeBinary, nullable=False),
    Column("content_json", Text, nullable=False),
    UniqueConstraint("subject_id", "content_hash"),
)


async def offer(db: Database, caller: Caller, request: pb.ResolveRequest) -> None:
    content = json_text.load(request.bootstrap_json, "the bootstrap")
    content_hash = hashlib.sha256(json_text.canonical(content).encode()).digest()
    if not await db.read(_is_known, caller.project_id, request.subject, content_hash):
        await db.write(_take, caller, request, content, content_hash)


def _is_known(tx: Transaction, project_id: int, subject: str, content_hash: bytes) -> bool:
    """An old process that restarts during a deploy sends the earlier bootstrap again."""
    table = subjects.subjects
    known = select(bootstraps.c.id).join(table)
    named = (table.c.project_id == project_id) & (table.c.name == subjects.check_form(subject))
    return bool(tx.first(known.where(named, bootstraps.c.content_hash == content_hash)))


def _take(
    tx: Transaction, caller: Caller, request: pb.ResolveRequest, content: Any, content_hash: bytes
) -> None:
    if harness := subjects.maker_of(request.subject):
        subjects.find(tx, caller.project_id, harness)
    subject = subjects.ensure(tx, caller.project_id, request.subject)
    if _is_known(tx, caller.project_id, subject.name, content_hash):
        return
    own = select(bootstraps.c.content_json).where(bootstraps.c.subject_id == subject.id)
    earlier = tx.scalar(own.order_by(bootstraps.c.id.desc()).limit(1))
    content_json = request.bootstrap_json
    tx.execute(
        insert(bootstraps).values(
            subject_id=subject.id, content_hash=content_hash, content_json=content_json
        )
    )
    if subject.live_version is None:
        number = versions.add(tx, caller, subject, content_json, "the bootstrap")
        versions.make_live(tx, subject, number)
        audit.record(tx, caller, "version.bootstrap", versions.version_id(subject.name, number))
    elif earlier is not None:
        _propose(tx, caller, subject, json.loads(earlier), content)


def _propose(tx: Transaction, caller: Caller, subject: Row, earlier: Any, later: Any) -> None:
    """Only the difference, so that what has been promoted since the earlier bootstrap stays."""
    live = json.loads(versions.content_of(tx, subject.id, subject.live_version))
    candidate = changes.merged(earlier, later, live, candidate_wins=True)
    if not changes.same(candidate, live):
        who = "agent's definition" if subjects.maker_of(subject.name) else "bootstrap in the code"
        submitting.draft(tx, caller, subject, candidate, f"The {who} changed")
