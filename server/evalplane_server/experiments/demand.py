"""Whether any worker has been asking for a subject's runs."""

from collections.abc import Iterable

from sqlalchemy import delete, exists

from evalplane_server.db import NOW, Transaction
from evalplane_server.experiments.tables import demand, experiments

PATIENCE_SECONDS = 120

IS_SERVED = exists().where(
    demand.c.subject_id == experiments.c.subject_id,
    demand.c.pool == experiments.c.pool,
    demand.c.asked_at > NOW - PATIENCE_SECONDS,
)


def note(tx: Transaction, subjects_and_pools: Iterable[tuple[int, str]]) -> None:
    for subject_id, pool in sorted(subjects_and_pools):
        statement = tx.upsert(demand).values(subject_id=subject_id, pool=pool, asked_at=NOW)
        tx.execute(
            statement.on_conflict_do_update(
                index_elements=list(demand.primary_key), set_={"asked_at": NOW}
            )
        )


def forget_old(tx: Transaction) -> None:
    tx.execute(delete(demand).where(demand.c.asked_at < NOW - PATIENCE_SECONDS))
