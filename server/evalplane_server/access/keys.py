"""Keys: random, stored hashed, revocable."""

import hashlib
import secrets
from collections.abc import Iterable, Sequence
from typing import cast

from sqlalchemy import bindparam, insert, select, update

from evalplane.errors import InvalidInput, NotFound, Unauthenticated, WrongState
from evalplane.free_text import check_label
from evalplane.v1 import projects_pb2 as pb
from evalplane_server.access import audit, retries
from evalplane_server.access.callers import Caller, Role
from evalplane_server.access.tables import keys, lock_project
from evalplane_server.db import NOW, Row, Transaction, among
from evalplane_server.fields import timestamp
from evalplane_server.paging import Page

REVOCATIONS = "revocations"
REVOKED = "this key has been revoked; ask an admin for another"

_BY_HASH = select(keys).where(keys.c.secret_hash == bindparam("secret_hash"))


def new_secret() -> str:
    return f"ep_{secrets.token_hex(24)}"


def bearer(authorization: str) -> str:
    scheme, _, secret = authorization.partition(" ")
    if scheme.lower() != "bearer" or not secret.strip():
        raise Unauthenticated("the call has no key; send `authorization: Bearer KEY`")
    return secret.strip()


def authenticate(tx: Transaction, secret: str) -> Caller:
    row = tx.first(_BY_HASH, secret_hash=hashed(secret))
    if row is None:
        raise Unauthenticated("the server does not know this key; check EVALPLANE_API_KEY")
    return _caller(row)


def holder(tx: Transaction, key_id: int) -> Caller:
    return _caller(tx.one(select(keys).where(keys.c.id == key_id)))


def _caller(row: Row) -> Caller:
    if row.revoked_at is not None:
        raise Unauthenticated(REVOKED)
    return Caller(row.project_id, row.id, row.name, _roles(row))


def add(tx: Transaction, project_id: int, name: str, roles: Iterable[Role], secret: str) -> pb.Key:
    words = " ".join(role.word for role in sorted(roles))
    row = tx.one(
        insert(keys)
        .values(project_id=project_id, name=name or words, roles=words, created_at=NOW)
        .values(_stored(secret))
        .returning(keys)
    )
    return _message(row)


def create(tx: Transaction, caller: Caller, request: pb.CreateKeyRequest) -> pb.CreateKeyResponse:
    if not request.roles or not set(request.roles) <= set(Role):
        raise InvalidInput(f"give a key one or more of: {', '.join(role.word for role in Role)}")
    name = request.name and check_label(request.name, "the key's name")

    def first_time() -> pb.CreateKeyResponse:
        key = add(tx, caller.project_id, name, set(map(Role, request.roles)), new_secret())
        words = ", ".join(Role(role).word for role in key.roles)
        audit.record(tx, caller, "key.create", f"key {key.id}", words)
        return pb.CreateKeyResponse(key=key)

    answer = retries.once(tx, caller, request, pb.CreateKeyResponse, first_time)
    answer.secret = issue_secret(tx, answer.key)
    return answer


def issue_secret(tx: Transaction, key: pb.Key) -> str:
    """Give the key a new secret. This comes after `retries.once`, which must not store one."""
    secret = new_secret()
    row = tx.one(update(keys).where(keys.c.id == key.id).values(_stored(secret)).returning(keys))
    key.CopyFrom(_message(row))
    return secret


def get(tx: Transaction, project_id: int, key_id: int) -> pb.Key:
    row = tx.first(select(keys).where(keys.c.project_id == project_id, keys.c.id == key_id))
    if row is None:
        raise NotFound(f"there is no key {key_id}; see `evalplane key list`")
    return _message(row)


def list_keys(tx: Transaction, project_id: int, page: Page) -> pb.ListKeysResponse:
    rows = tx.all(page.narrow(select(keys).where(keys.c.project_id == project_id), keys.c.id))
    rows, token = page.cut(rows, lambda row: row.id)
    return pb.ListKeysResponse(keys=map(_message, rows), next_page_token=token)


def revoke(tx: Transaction, caller: Caller, key_id: int) -> pb.Key:
    lock_project(tx, caller.project_id)  # or two admins could revoke each other at once
    if get(tx, caller.project_id, key_id).HasField("revoked_at"):
        return get(tx, caller.project_id, key_id)
    others = select(keys).where(
        keys.c.project_id == caller.project_id, keys.c.revoked_at.is_(None), keys.c.id != key_id
    )
    if not any(Role.ADMIN in _roles(row) for row in tx.all(others)):
        raise WrongState(f"key {key_id} is the project's last admin key; create another first")
    row = tx.one(update(keys).where(keys.c.id == key_id).values(revoked_at=NOW).returning(keys))
    audit.record(tx, caller, "key.revoke", f"key {key_id}")
    tx.announce(REVOCATIONS)
    return _message(row)


def revoked_among(tx: Transaction, key_ids: Sequence[int]) -> Sequence[int]:
    query = select(keys.c.id).where(among(keys.c.id, "ids"), keys.c.revoked_at.is_not(None))
    return tx.scalars(query, ids=key_ids)


def hashed(secret: str) -> bytes:
    # A secret has 192 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="backslashreplace")).digest()


def _stored(secret: str) -> dict[str, object]:
    return {"prefix": secret[:9], "secret_hash": hashed(secret)}


def _roles(row: Row) -> frozenset[Role]:
    return frozenset(Role[word.upper()] for word in row.roles.split())


def _message(row: Row) -> pb.Key:
    return pb.Key(
        id=row.id,
        name=row.name,
        roles=cast("list[pb.Role.ValueType]", sorted(_roles(row))),
        prefix=row.prefix,
        created_at=timestamp(row.created_at),
        revoked_at=timestamp(row.revoked_at),
    )
