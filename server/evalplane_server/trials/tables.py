from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    SmallInteger,
    Table,
    Text,
    UniqueConstraint,
)

from evalplane_server.db import Id, Moment, metadata
from evalplane_server.subjects import subjects

sessions = Table(
    "sessions",
    metadata,
    Column("subject_id", BigInteger, primary_key=True),
    Column("sticky_key", Text, primary_key=True),
    Column("version", Integer, nullable=False),
    Column("epoch", BigInteger, nullable=False),  # the subject's, when it was given that version
    Column("seen_at", Moment, nullable=False, index=True),
    Column("is_beginning", Boolean, nullable=False),  # it was new or idle when it was last seen
    sqlite_with_rowid=False,
)

# A trial's state changes only under the lock on its subject.
trials = Table(
    "trials",
    metadata,
    Column("id", Id, primary_key=True),
    Column("subject_id", ForeignKey(subjects.c.id), nullable=False),
    Column("proposal_id", BigInteger, nullable=False, index=True),
    Column("is_watch", Boolean, nullable=False),  # its candidate is live already
    Column("state", SmallInteger, nullable=False),
    Column("reason", Text, nullable=False),
    Column("candidate", Integer, nullable=False),
    Column("baseline", Integer, nullable=False),
    Column("share", Double, nullable=False),
    Column("salt", LargeBinary, nullable=False),
    Column("outcome", Text, nullable=False),
    Column("window", Double, nullable=False),
    Column("most_sessions", BigInteger, nullable=False),
    Column("longest", Double, nullable=False),
    Column("assigned", BigInteger, nullable=False),
    Column("judged", BigInteger, nullable=False),
    Column("tally_json", Text, nullable=False),
    Column("started_at", Moment),
    Index(None, "state", "subject_id"),
)

trial_sessions = Table(
    "trial_sessions",
    metadata,
    Column("trial_id", BigInteger, primary_key=True),
    Column("position", BigInteger, primary_key=True),  # in the order of assignment, from 0
    Column("sticky_key", Text, nullable=False),
    Column("on_candidate", Boolean, nullable=False),
    Column("assigned_at", Moment, nullable=False),
    Column("outcome", Double),  # follows the feedback until the window closes
    UniqueConstraint("sticky_key", "trial_id"),
)

feedback = Table(
    "feedback",
    metadata,
    Column("id", Id, primary_key=True),
    Column("subject_id", BigInteger, nullable=False),
    Column("sticky_key", Text, nullable=False),  # empty for a trace without a session
    Column("trace_id", Text, nullable=False),  # empty for a session
    Column("name", Text, nullable=False),
    Column("value", Double, nullable=False),
    Column("comment", Text, nullable=False),
    Column("version", Integer),
    Column("at", Moment, nullable=False),
    UniqueConstraint("sticky_key", "trace_id", "name", "subject_id"),
    Index(None, "trace_id", "subject_id", "id"),
    Index(None, "sticky_key", "subject_id", "id"),
    Index(None, "name", "subject_id", "id"),
    Index(None, "subject_id", "id"),
)
