"""Which workflows call an agent, as production traces have shown."""

from collections.abc import Collection, Sequence

from sqlalchemy import select

from evalplane_server.db import NOW, Row, Transaction
from evalplane_server.subjects import subjects
from evalplane_server.traces.tables import agent_calls

REMEMBERED_SECONDS = 30 * 24 * 3600


def note(tx: Transaction, project_id: int, calls: Collection[tuple[str, str]]) -> None:
    """Each call is an agent's name and a workflow's. Those that are no subjects are left out."""
    if not calls:
        return
    ids = tx.mapping(
        select(subjects.c.name, subjects.c.id).where(subjects.c.project_id == project_id)
    )
    for agent, workflow in sorted(calls):
        if agent in ids and workflow in ids:
            row = tx.upsert(agent_calls).values(
                agent_id=ids[agent], workflow_id=ids[workflow], seen_at=NOW
            )
            key = list(agent_calls.primary_key)
            tx.execute(row.on_conflict_do_update(index_elements=key, set_={"seen_at": NOW}))


def workflows_calling(tx: Transaction, agent_id: int) -> Sequence[Row]:
    recent = select(subjects).where(
        agent_calls.c.agent_id == agent_id,
        agent_calls.c.seen_at > NOW - REMEMBERED_SECONDS,
        subjects.c.id == agent_calls.c.workflow_id,
    )
    return tx.all(recent.order_by(subjects.c.id))
