"""Making, naming and reading versions."""

import re

from sqlalchemy import ColumnElement, bindparam, insert, select, update

from evalplane import json_text
from evalplane.errors import InvalidInput, NotFound
from evalplane.free_text import quoted, storable
from evalplane.v1 import versions_pb2 as pb
from evalplane_server import subjects
from evalplane_server.access import Caller, Role, audit, retries
from evalplane_server.db import NOW, Row, Transaction
from evalplane_server.fields import json_body, timestamp
from evalplane_server.paging import Page
from evalplane_server.versions.tables import versions

LIVE = "live"

# The topic: some subject has a new live version, or a new epoch.
LIVE_MOVED = "live"

_WITHOUT_CONTENT = select(
    versions.c.number, versions.c.note, versions.c.created_by, versions.c.created_at
)
_THIS = (versions.c.subject_id == bindparam("subject")) & (versions.c.number == bindparam("number"))
_READ = _WITHOUT_CONTENT.where(_THIS)
_READ_WHOLE = _READ.add_columns(versions.c.content_json)
_CONTENT = select(versions.c.content_json).where(_THIS)

# A subject, and its live version without the content.
WITH_LIVE = subjects.BY_NAME.add_columns(*_WITHOUT_CONTENT.selected_columns).outerjoin_from(
    subjects.subjects,
    versions,
    (versions.c.subject_id == subjects.subjects.c.id)
    & (versions.c.number == subjects.subjects.c.live_version),
)


def topic_of(project_id: int, subject: str) -> str:
    """As `LIVE_MOVED`, for one subject."""
    return f"{LIVE_MOVED} {project_id} {subject}"


def version_id(subject: str, number: int) -> str:
    return f"{subject}@{number}"


def number_of(subject: Row, reference: str) -> int:
    """The number of the version that a person named as `2`, `v2`, `live`, `latest` or by id."""
    owner, _, name = reference.strip().rpartition("@")
    if owner and owner != subject.name:
        raise InvalidInput(f"the version {quoted(reference)} is not one of {subject.name}")
    name = name.lower()
    if name == LIVE:
        if subject.live_version is None:
            raise NotFound(
                f"{subject.name} has no live version; name a number, "
                "or choose one with `evalplane version set-live`"
            )
        return int(subject.live_version)
    if name != "latest" and not re.fullmatch("v?[0-9]{1,9}", name):
        raise InvalidInput(f"{quoted(reference)} names no version; write a number, live or latest")
    number = subject.versions if name == "latest" else int(name.removeprefix("v"))
    if not 1 <= number <= subject.versions:
        has = f"its latest is {subject.versions}" if subject.versions else "it has none yet"
        raise NotFound(f"{subject.name} has no version {name}; {has}")
    return int(number)


def add(tx: Transaction, caller: audit.Actor, subject: Row, content_json: str, note: str) -> int:
    """Store the next version of a locked subject, and return its number."""
    number = int(subject.versions) + 1
    tx.execute(
        insert(versions).values(
            subject_id=subject.id,
            number=number,
            revoked_in=0,
            note=storable(note),
            created_by=caller.actor,
            created_at=NOW,
            content_json=content_json,
        )
    )
    _change_subject(tx, subject, versions=number)
    return number


def create(
    tx: Transaction, caller: Caller, request: pb.CreateVersionRequest
) -> pb.CreateVersionResponse:
    if request.live:
        caller.require(Role.APPROVER, to="make a version live")
    content_json = json_body(request, "body", "the version")
    if content_json is None:
        raise InvalidInput("the version has no content; give content_json or content")
    json_text.load(content_json, "the version")

    def first_time() -> pb.CreateVersionResponse:
        subject = subjects.ensure(tx, caller.project_id, request.subject)
        number = add(tx, caller, subject, content_json, request.note)
        if request.live:
            _make_live_by_hand(tx, caller, subject, number, request.note)
        return pb.CreateVersionResponse(version=get(tx, caller, subject.name, str(number)))

    return retries.once(tx, caller, request, pb.CreateVersionResponse, first_time)


def set_live(tx: Transaction, caller: Caller, request: pb.SetLiveVersionRequest) -> pb.Version:
    subject = subjects.lock(tx, subjects.find(tx, caller.project_id, request.subject).id)
    number = number_of(subject, request.version)
    if number != subject.live_version:
        _make_live_by_hand(tx, caller, subject, number, request.reason)
    return get(tx, caller, subject.name, str(number))


def get(tx: Transaction, caller: Caller, subject_name: str, reference: str) -> pb.Version:
    subject = subjects.find(tx, caller.project_id, subject_name)
    number = number_of(subject, reference or LIVE)
    if number != subject.live_version:
        caller.require(Role.PROPOSER, to="read a version that is not live")
    return read(tx, subject, number)


def read(tx: Transaction, subject: Row, number: int, with_content: bool = True) -> pb.Version:
    row = tx.one(_READ_WHOLE if with_content else _READ, subject=subject.id, number=number)
    return message(subject, row, row.content_json if with_content else "")


def content_of(tx: Transaction, subject_id: int, number: int) -> str:
    return str(tx.scalar(_CONTENT, subject=subject_id, number=number))


def list_versions(
    tx: Transaction, project_id: int, subject_name: str, page: Page
) -> pb.ListVersionsResponse:
    subject = subjects.find(tx, project_id, subject_name)
    query = _WITHOUT_CONTENT.where(versions.c.subject_id == subject.id)
    rows = tx.all(page.narrow(query, versions.c.number, newest_first=True))
    rows, token = page.cut(rows, lambda row: row.number, lambda row: json_text.size(row.note))
    return pb.ListVersionsResponse(
        versions=[message(subject, row) for row in rows], next_page_token=token
    )


def make_live(tx: Transaction, subject: Row, number: int) -> None:
    """The subject must be locked, and the caller writes the audit log."""
    _change_subject(tx, subject, live_version=number)
    _announce(tx, subject)


def revoke(tx: Transaction, subject_id: int, which: ColumnElement[bool]) -> None:
    """Move these versions' sessions to the live version. The subject must be locked."""
    table = subjects.subjects
    advance = update(table).where(table.c.id == subject_id).values(epoch=table.c.epoch + 1)
    subject = tx.one(advance.returning(table))
    tx.execute(
        update(versions)
        .where(versions.c.subject_id == subject_id, which)
        .values(revoked_in=subject.epoch)
    )
    _announce(tx, subject)


def numbered(number: int) -> ColumnElement[bool]:
    return versions.c.number == number


def _make_live_by_hand(
    tx: Transaction, caller: Caller, subject: Row, number: int, reason: str
) -> None:
    make_live(tx, subject, number)
    revoke(tx, subject.id, ~numbered(number))  # whoever does this wants everyone on it
    before = f"was {subject.live_version}" if subject.live_version else "the first"
    detail = f"{before}: {reason}" if reason else before
    audit.record(tx, caller, "version.set_live", version_id(subject.name, number), detail)


def _announce(tx: Transaction, subject: Row) -> None:
    tx.announce(LIVE_MOVED)
    tx.announce(topic_of(subject.project_id, subject.name))


def _change_subject(tx: Transaction, subject: Row, **values: int) -> None:
    table = subjects.subjects
    tx.execute(update(table).where(table.c.id == subject.id).values(values))


def message(subject: Row, row: Row, content_json: str = "") -> pb.Version:
    return pb.Version(
        id=version_id(subject.name, row.number),
        subject=subject.name,
        number=row.number,
        content_json=content_json,
        live=row.number == subject.live_version,
        note=row.note,
        created_by=row.created_by,
        created_at=timestamp(row.created_at),
    )
