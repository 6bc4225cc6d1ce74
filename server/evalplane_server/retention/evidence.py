"""What must stay, however old it is.

Proposals, trials, versions, items, splits, keys and the audit log are never pruned at all.
"""

from typing import Any

from sqlalchemy import Column, ColumnElement, Table, Text, cast, exists, or_, select

from evalplane.v1.datasets_pb2 import SPLIT_DEV
from evalplane_server.access.tables import audit_events
from evalplane_server.db import metadata
from evalplane_server.experiments.tables import experiments
from evalplane_server.proposals.tables import proposals
from evalplane_server.subjects import subjects
from evalplane_server.traces.tables import traces
from evalplane_server.trials.tables import trial_sessions, trials


def was_in_a_trial(sticky_key: ColumnElement[str], project_id: int) -> ColumnElement[bool]:
    """Of any subject: a trial counts the errors in all of its sessions' traces."""
    return exists().where(
        trial_sessions.c.sticky_key == sticky_key,
        trials.c.id == trial_sessions.c.trial_id,
        subjects.c.id == trials.c.subject_id,
        subjects.c.project_id + 0 == project_id,  # so that the planner starts from the key
    )


def experiment_stays() -> ColumnElement[bool]:
    this, newer = experiments.c, experiments.alias().c
    return or_(
        this.proposal_id.is_not(None),
        # Whoever approved a proposal may have gone by any experiment on its candidate.
        exists().where(
            proposals.c.subject_id == this.subject_id, proposals.c.candidate == this.candidate
        ),
        _preceded_going_live(this.candidate),
        _preceded_going_live(this.baseline),
        # Without its row, a late span of one of its runs would pass for production's, unsealed.
        this.split != SPLIT_DEV,
        # SQLite would give the highest id out again.
        ~exists().where(newer.subject_id == this.subject_id, newer.id > this.id),
        *(exists().where(column.table.alias().c[column.name] == this.id) for column in referrers()),
    )


def parts_of_an_experiment() -> list[Table]:
    """The tables whose key starts with an experiment. Their rows go with it."""
    return [table for table in reversed(metadata.sorted_tables) if _is_part(table)]


def referrers() -> list[Column[Any]]:
    """Any other column that names an experiment keeps it, so a new one is safe by default."""
    return [
        column
        for table in metadata.sorted_tables
        for column in table.c
        if column.references(experiments.c.id) or column.name.endswith("experiment_id")
        if column is not traces.c.experiment_id
        if not (_is_part(table) and column is table.primary_key.columns[0])
    ]


def _preceded_going_live(version: Column[int]) -> ColumnElement[bool]:
    """Whoever makes a version live by hand decides too, and only the audit log remembers it."""
    event = audit_events.c
    name = select(subjects.c.name).where(subjects.c.id == experiments.c.subject_id)
    return exists().where(
        event.project_id == experiments.c.project_id,
        event.target == name.correlate(experiments).scalar_subquery() + "@" + cast(version, Text),
        event.action == "version.set_live",
        event.at >= experiments.c.created_at,
    )


def _is_part(table: Table) -> bool:
    return table.primary_key.columns[0].name == "experiment_id"
