"""One-time links and console sessions. Each stands for a key, and ends when that is revoked."""

import secrets

from sqlalchemy import ColumnElement, delete, insert, select

from evalplane.errors import Unauthenticated
from evalplane_server.access import audit, keys
from evalplane_server.access.callers import Caller, Role
from evalplane_server.access.tables import sign_ins
from evalplane_server.db import NOW, Transaction

LINK_SECONDS = 15 * 60
SESSION_SECONDS = 24 * 3600


def create_link(tx: Transaction, caller: Caller) -> str:
    """Return the link's path, which holds its secret."""
    return f"/sign-in?link={_add(tx, caller, is_link=True)}"


def redeem_link(tx: Transaction, secret: str) -> str:
    """Trade a link for a session. Of two that try at once, one deletes the row."""
    taken = delete(sign_ins).where(*_valid(secret, is_link=True)).returning(sign_ins.c.key_id)
    key_id = tx.scalar(taken)
    if key_id is None:
        raise Unauthenticated(
            "this link has been used or has expired; `evalplane console` prints another"
        )
    return start_session(tx, keys.holder(tx, key_id))


def start_session(tx: Transaction, caller: Caller) -> str:
    caller.require(Role.PROPOSER, to="use the console")
    audit.record(tx, caller, "console.sign_in", f"key {caller.key_id}")
    return _add(tx, caller, is_link=False)


def authenticate(tx: Transaction, secret: str) -> Caller:
    key_id = tx.scalar(select(sign_ins.c.key_id).where(*_valid(secret, is_link=False)))
    if key_id is None:
        raise Unauthenticated("the session has ended; sign in again")
    return keys.holder(tx, key_id)


def end_session(tx: Transaction, secret: str) -> None:
    tx.execute(delete(sign_ins).where(*_valid(secret, is_link=False)))
    tx.announce(keys.REVOCATIONS)


def _add(tx: Transaction, caller: Caller, is_link: bool) -> str:
    tx.execute(delete(sign_ins).where(sign_ins.c.expires_at < NOW))
    secret = secrets.token_hex(24)
    tx.execute(
        insert(sign_ins).values(
            secret_hash=keys.hashed(secret),
            key_id=caller.key_id,
            is_link=is_link,
            expires_at=tx.now() + (LINK_SECONDS if is_link else SESSION_SECONDS),
        )
    )
    return secret


def _valid(secret: str, is_link: bool) -> list[ColumnElement[bool]]:
    return [
        sign_ins.c.secret_hash == keys.hashed(secret),
        sign_ins.c.is_link == is_link,
        sign_ins.c.expires_at > NOW,
    ]
