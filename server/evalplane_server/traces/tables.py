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
    text,
)

from evalplane.v1.datasets_pb2 import SPLIT_DEV, SPLIT_HOLDOUT
from evalplane_server.access.tables import projects
from evalplane_server.db import Id, Moment, metadata
from evalplane_server.subjects import subjects

# Each kind can be rare among the rest, so it has an index. A trace is of one of the last three.
# The `+ 0` keeps a search off the index on `experiment_id`, whose rows it would have to sort.
KINDS = {
    "failed": text("failed"),
    "production": text("experiment_id + 0 IS NULL"),
    "dev": text(f"experiment_id + 0 IS NOT NULL AND split = {SPLIT_DEV}"),
    "holdout": text(f"split = {SPLIT_HOLDOUT}"),
}

traces = Table(
    "traces",
    metadata,
    Column("id", Id, primary_key=True),
    Column("project_id", BigInteger, nullable=False),
    Column("trace_id", LargeBinary, nullable=False),
    Column("arrived_at", Moment, nullable=False),
    Column("split", SmallInteger, nullable=False),  # dev, unless it is a holdout run's
    Column("experiment_id", BigInteger),
    Column("run", BigInteger),
    Column("attempt", Integer),
    # The rest is worked out anew from the spans whenever some arrive.
    Column("name", Text, nullable=False),
    Column("subject", Text, nullable=False),
    Column("version", Integer),
    Column("session", Text, nullable=False),
    Column("started_at", Moment, nullable=False),
    Column("seconds", Double, nullable=False),
    Column("span_count", Integer, nullable=False),
    Column("failed", Boolean, nullable=False),
    Column("input_tokens", BigInteger),
    Column("output_tokens", BigInteger),
    Column("cost_usd", Double),
    UniqueConstraint("trace_id", "project_id"),
    Index(None, "experiment_id", "id"),
    Index(None, "session", "id"),
    Index(None, "name", "project_id", "id"),
    Index(None, "arrived_at"),
    *(
        Index(f"traces_{name}_index", "project_id", "id", sqlite_where=kind, postgresql_where=kind)
        for name, kind in KINDS.items()
    ),
    sqlite_autoincrement=True,
)

spans = Table(
    "spans",
    metadata,
    Column("trace", BigInteger, primary_key=True),
    Column("position", Integer, primary_key=True),  # by arrival
    Column("span_id", LargeBinary, nullable=False),
    Column("parent_id", LargeBinary, nullable=False),
    Column("name", Text, nullable=False),
    Column("started_at", Moment, nullable=False),
    Column("ended_at", Moment, nullable=False),
    Column("failed", Boolean, nullable=False),
    Column("subject", Text, nullable=False),
    Column("version", Integer),
    Column("session", Text, nullable=False),
    Column("response_id", Text, nullable=False),
    Column("model", Text, nullable=False),
    Column("input_tokens", BigInteger),
    Column("output_tokens", BigInteger),
    Column("cost_usd", Double),
    Column("service", Text, nullable=False),
    Column("otlp", LargeBinary, nullable=False),  # the Span message, as it came
)

# Each subject and version that a trace used, the ones that were called included.
trace_subjects = Table(
    "trace_subjects",
    metadata,
    Column("subject", Text, primary_key=True),
    Column("trace", BigInteger, primary_key=True, index=True),
    Column("version", Integer, primary_key=True),  # 0 when the span names none
    Column("failed", Boolean, nullable=False),  # a span that names it has the status error
    sqlite_with_rowid=False,
)

# Which workflows have called which agents in production.
agent_calls = Table(
    "agent_calls",
    metadata,
    Column("agent_id", ForeignKey(subjects.c.id), primary_key=True),
    Column("workflow_id", ForeignKey(subjects.c.id), primary_key=True),
    Column("seen_at", Moment, nullable=False),
)

prices = Table(
    "prices",
    metadata,
    Column("project_id", ForeignKey(projects.c.id), primary_key=True),
    Column("model", Text, primary_key=True),  # in lower case
    Column("input", Double, nullable=False),
    Column("output", Double, nullable=False),
    Column("cached_input", Double),
)
