"""Lapses the claims whose leases have ended."""

from opentelemetry.metrics import Meter
from sqlalchemy import delete, exists, select, update

from evalplane_server.background import every, log
from evalplane_server.db import NOW, Database, Transaction
from evalplane_server.experiments.tables import open_runs
from evalplane_server.leases import rules
from evalplane_server.leases.ledger import each_claim
from evalplane_server.leases.tables import expiry_clock, streams

KEPT_SECONDS = 3600


def interval(lease: float) -> float:
    return min(0.5, lease / 6)


async def run(db: Database, lease: float, meter: Meter) -> None:
    lost = meter.create_counter("evalplane.leases.lost", description="Runs whose lease ended")
    lost.add(0)

    async def one_pass() -> None:
        if lapsed := await db.write(expire_leases, lease):
            lost.add(lapsed)
            log.warning("leases ended", extra={"runs": lapsed})

    await every(interval(lease), one_pass)


def expire_leases(tx: Transaction, lease: float) -> int:
    """Free every run whose stream has no lease, and return how many."""
    now = tx.now()
    checked_at = tx.scalar(select(expiry_clock.c.checked_at).with_for_update())
    tx.execute(
        tx.upsert(expiry_clock)
        .values(id=1, checked_at=now)
        .on_conflict_do_update(index_elements=["id"], set_={"checked_at": now})
    )
    if checked_at is not None and now - checked_at > 3 * interval(lease):
        # No server was there to hear a heartbeat, so the silence is not the workers' fault.
        running_then = update(streams).where(streams.c.expires_at > checked_at)
        tx.execute(running_then.values(expires_at=now + streams.c.lease))

    has_lease = exists().where(streams.c.id == open_runs.c.stream_id, streams.c.expires_at > now)
    orphans = select(
        open_runs.c.experiment_id, open_runs.c.number, open_runs.c.attempt, open_runs.c.stream_id
    ).where(open_runs.c.stream_id.is_not(None), open_runs.c.due_at.is_(None), ~has_lease)
    former_streams = {(row[0], row[1], row[2]): row[3] for row in tx.all(orphans)}
    lapsed = 0
    for ledger, key in each_claim(tx, former_streams):
        run = ledger.open_run(key[1])
        if run and run.stream_id == former_streams[key] and run.due_at is None:
            ledger.put(rules.lapsed(run, now))
            lapsed += 1
    return lapsed


def forget_old_streams(tx: Transaction) -> None:
    tx.execute(delete(streams).where(streams.c.expires_at < NOW - KEPT_SECONDS))
