"""Request ids, which make it safe to send a create twice."""

import hashlib
from collections.abc import Callable
from typing import Protocol, TypeVar

from google.protobuf.message import Message
from sqlalchemy import delete, select, update

from evalplane.errors import InvalidInput
from evalplane.free_text import check_label, quoted
from evalplane_server.access.callers import Caller
from evalplane_server.access.tables import answers
from evalplane_server.db import NOW, Transaction

Answer = TypeVar("Answer", bound=Message)

KEPT_SECONDS = 24 * 3600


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
    this = (answers.c.key_id == caller.key_id) & (answers.c.request_id == request_id)

    # A concurrent twin waits at this insert until the first has committed.
    is_first = tx.first(
        tx.upsert(answers)
        .values(
            key_id=caller.key_id, request_id=request_id, request_hash=request_hash, created_at=NOW
        )
        .on_conflict_do_nothing()
        .returning(answers.c.key_id)
    )
    if is_first:
        answer = create()
        tx.execute(update(answers).where(this).values(answer=answer.SerializeToString()))
        return answer

    earlier = tx.one(select(answers).where(this))
    if earlier.request_hash != request_hash:
        raise InvalidInput(
            f"the request id {quoted(request_id)} was used for another request; choose a new one"
        )
    return answer_type.FromString(earlier.answer)


def forget_old_answers(tx: Transaction) -> None:
    tx.execute(delete(answers).where(answers.c.created_at < tx.now() - KEPT_SECONDS))
