"""Request ids, which make it safe to send a create twice."""

import functools
import hashlib
from collections.abc import Callable
from typing import Protocol, TypeVar

from google.protobuf.message import Message
from sqlalchemy import Executable, bindparam, delete, select, update

from evalplane.errors import InvalidInput
from evalplane.free_text import check_label, quoted
from evalplane_server.access.callers import Caller
from evalplane_server.access.tables import answers
from evalplane_server.db import NOW, Transaction, Upsert

Answer = TypeVar("Answer", bound=Message)

KEPT_SECONDS = 24 * 3600

_THIS = (answers.c.key_id == bindparam("key")) & (answers.c.request_id == bindparam("request"))
_ANSWER = update(answers).where(_THIS)


class Repeatable(Protocol):
    request_id: str

    def SerializeToString(self, *, deterministic: bool = ...) -> bytes: ...


def once(
    tx: Transaction,
    caller: Caller,
    request: Repeatable,
    answer_type: type[Answer],
    create: Callable[[], Answer],
    body_hash: bytes = b"",
) -> Answer:
    """Call `create`, unless this key has sent this request id before: then repeat that answer."""
    if not request.request_id:
        return create()
    request_id = check_label(request.request_id, "the request id")
    request_hash = hashlib.sha256(
        type(request).__name__.encode() + request.SerializeToString(deterministic=True) + body_hash
    ).digest()
    this: dict[str, object] = {"key": caller.key_id, "request": request_id}

    # A concurrent twin waits at this insert until the first has committed.
    if tx.first(_reserving(tx.upsert(answers)), **this, request_hash=request_hash):
        answer = create()
        tx.execute(_ANSWER, **this, answer=answer.SerializeToString())
        return answer

    earlier = tx.one(select(answers).where(_THIS), **this)
    if earlier.request_hash != request_hash:
        raise InvalidInput(
            f"the request id {quoted(request_id)} was used for another request; choose a new one"
        )
    return answer_type.FromString(earlier.answer)


@functools.cache
def _reserving(insert: Upsert) -> Executable:
    row = insert.values(key_id=bindparam("key"), request_id=bindparam("request"), created_at=NOW)
    return row.on_conflict_do_nothing().returning(answers.c.key_id)


def forget_old_answers(tx: Transaction) -> None:
    tx.execute(delete(answers).where(answers.c.created_at < tx.now() - KEPT_SECONDS))
