"""A proposal changes only under the lock on its subject."""

from sqlalchemy import (
    Boolean,
    Column,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    SmallInteger,
    Table,
    Text,
)

from evalplane_server.access.tables import keys, projects
from evalplane_server.db import Id, Moment, metadata
from evalplane_server.experiments.tables import experiments
from evalplane_server.subjects import subjects

proposals = Table(
    "proposals",
    metadata,
    Column("id", Id, primary_key=True),
    Column("project_id", ForeignKey(projects.c.id), nullable=False),
    Column("subject_id", ForeignKey(subjects.c.id), nullable=False),
    Column("key_id", ForeignKey(keys.c.id), nullable=False),
    Column("title", Text, nullable=False),
    Column("aim", SmallInteger, nullable=False),
    Column("hold", Boolean, nullable=False),
    Column("pool", Text, nullable=False),
    Column("policy_json", Text, nullable=False),
    Column("state", SmallInteger, nullable=False, index=True),
    Column("reason", Text, nullable=False),
    Column("base", Integer, nullable=False),
    Column("candidate", Integer, nullable=False),
    Column("live_seen", Integer, nullable=False),  # differs from the base after a conflict
    # Hashes of a base's number with a candidate's content: as submitted, and as merged since.
    Column("submitted_change", LargeBinary, nullable=False, index=True),
    Column("change", LargeBinary, nullable=False, index=True),
    Column("experiment_id", ForeignKey(experiments.c.id)),
    # That one, or after it a calling workflow's.
    Column("active_experiment_id", ForeignKey(experiments.c.id)),
    # A trial of this change ended without a pass, so another takes an approver.
    Column("has_failed_trial", Boolean, nullable=False),
    Column("is_draft", Boolean, nullable=False),  # gathers nothing until a person resumes it
    Column("has_looked", Boolean, nullable=False),  # at its own experiment, which wears the holdout
    Column("findings", LargeBinary, nullable=False),  # a Proposal message: gates and evidence
    Column("created_by", Text, nullable=False),
    Column("created_at", Moment, nullable=False),
    Column("decided_by", Text, nullable=False),
    Column("decided_at", Moment),
    Column("body", Text, nullable=False),
    Index(None, "project_id", "id"),
    Index(None, "subject_id", "id"),
)

# The proposals gated on a subject's holdout, under any dataset's name, since the count restarted.
holdout_uses = Table(
    "holdout_uses",
    metadata,
    Column("subject_id", ForeignKey(subjects.c.id), primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("experiment_id", ForeignKey(experiments.c.id), nullable=False, unique=True),
    Column("taken_at", Moment, nullable=False),
)
