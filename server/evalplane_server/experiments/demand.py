"""Whether any worker has been asking for a subject's runs."""

from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import delete, exists

from evalplane_server.db import NOW, Transaction
from evalplane_server.experiments.tables import demand, experiments

PATIENCE_SECONDS = 120


class Kind(NamedTuple):
    """The runs that a worker asks for."""

    subject_id: int
    pool: str
    regrades: bool


IS_SERVED = exists().where(
    demand.c.subject_id == experiments.c.subject_id,
    demand.c.pool == experiments.c.pool,
    demand.c.regrades == experiments.c.regraded_experiment_id.is_not(None),
    demand.c.asked_at > NOW - PATIENCE_SECONDS,
)


def note(tx: Transaction, kinds: Iterable[Kind]) -> None:
    for kind in sorted(kinds):
        statement = tx.upsert(demand).values(**kind._asdict(), asked_at=NOW)
        tx.execute(
            statement.on_conflict_do_update(
                index_elements=list(demand.primary_key), set_={"asked_at": NOW}
            )
        )


def forget_old(tx: Transaction) -> None:
    tx.execute(delete(demand).where(demand.c.asked_at < NOW - PATIENCE_SECONDS))
