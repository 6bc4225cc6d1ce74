"""A run that waits for its first claim has no row: it is a number at or past the cursor.

Below the cursor, each run is in `open_runs` or in `runs`, never both. Whoever changes an
experiment's rows in either also updates the experiment's own row, under its lock.
"""

import secrets
from typing import NamedTuple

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
    text,
)

from evalplane.v1.experiments_pb2 import RUN_STATUS_FAILED, RUN_STATUS_INVALID
from evalplane_server.access.tables import projects
from evalplane_server.datasets.tables import datasets
from evalplane_server.db import Id, Moment, metadata
from evalplane_server.subjects import subjects


def new_stamp() -> int:
    # Not a count, which a database that was restored or failed over could reach a second time.
    return secrets.randbits(63)


experiments = Table(
    "experiments",
    metadata,
    Column("id", Id, primary_key=True),
    Column("project_id", ForeignKey(projects.c.id), nullable=False),
    Column("subject_id", ForeignKey(subjects.c.id), nullable=False),
    Column("dataset_id", ForeignKey(datasets.c.id), nullable=False),
    Column("split", SmallInteger, nullable=False),
    Column("candidate", Integer, nullable=False),
    Column("baseline", Integer),
    # The agent that a proposal tries inside this workflow, and its version in each arm.
    Column("pinned_subject_id", BigInteger),
    Column("pinned_subject", Text),
    Column("candidate_pin", Integer),
    Column("baseline_pin", Integer),
    Column("trials", Integer, nullable=False),
    Column("pool", Text, nullable=False),
    Column("timeout", Double, nullable=False),
    Column("seed", BigInteger, nullable=False),
    Column("trace_key", BigInteger, nullable=False, unique=True),
    Column("policy_json", Text, nullable=False),  # as it stood at the start, for the scores' scales
    Column("required_items", BigInteger, nullable=False),  # set apart only for a proposal
    Column("item_count", BigInteger, nullable=False),  # the others
    Column("largest_item", Integer, nullable=False),
    Column("state", SmallInteger, nullable=False, index=True),
    Column("state_reason", Text, nullable=False),
    Column("cursor", BigInteger, nullable=False),  # the next run to hand out
    Column("run_limit", BigInteger, nullable=False),  # where the cursor stops
    Column("stamp", BigInteger, nullable=False, default=new_stamp, onupdate=new_stamp),
    Column("resumes", Integer, nullable=False),
    Column("proposal_id", BigInteger, index=True),
    Column("regraded_experiment_id", BigInteger, index=True),  # whose outputs this one scores
    Column("look_end", BigInteger),  # the runs below this make up the next look
    Column("looked_at_items", BigInteger, nullable=False),  # what a proposal's report covers
    Column("run_budget", BigInteger),
    Column("cost_budget", Double),
    Column("claims", BigInteger, nullable=False),  # without those that met a rate limit
    Column("cost_usd", Double, nullable=False),
    Column("costed_claims", BigInteger, nullable=False),
    Column("created_by", Text, nullable=False),
    Column("created_at", Moment, nullable=False),
    Column("running_since", Moment, nullable=False),
    Column("ended_at", Moment, index=True),
    Index(None, "project_id", "id"),
    Index(None, "subject_id", "id"),
)

# The experiment's snapshot of its dataset, shuffled.
planned_items = Table(
    "planned_items",
    metadata,
    Column("experiment_id", BigInteger, primary_key=True),
    Column("position", BigInteger, primary_key=True),
    Column("item_id", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)


class OpenRun(NamedTuple):
    """A run that is claimed, or waits for another claim.

    | worker | due_at | The run is                                                          |
    | set    | None   | held                                                                |
    | set    | set    | lapsed: free to hand on, yet its worker's result is still welcome   |
    | None   | set    | waiting                                                             |
    """

    experiment_id: int
    number: int
    attempt: int
    stream_id: int | None
    worker: str | None
    claimed_at: float
    due_at: float | None = None
    failures: int = 0
    losses: int = 0
    agent_failed: bool = False
    rate_limited_since: float | None = None


_IS_DUE_SOMETIME = text("due_at IS NOT NULL")

open_runs = Table(
    "open_runs",
    metadata,
    Column("experiment_id", BigInteger, primary_key=True),
    Column("number", BigInteger, primary_key=True),
    Column("attempt", Integer, nullable=False),
    Column("stream_id", BigInteger, index=True),
    Column("worker", Text),
    Column("claimed_at", Moment, nullable=False),
    Column("due_at", Moment),
    Column("failures", SmallInteger, nullable=False),
    Column("losses", SmallInteger, nullable=False),
    Column("agent_failed", Boolean, nullable=False),
    Column("rate_limited_since", Moment),
    Index(
        None,
        "experiment_id",
        "due_at",
        postgresql_where=_IS_DUE_SOMETIME,
        sqlite_where=_IS_DUE_SOMETIME,
    ),
    sqlite_with_rowid=False,
)

_IS_FAILED_OR_INVALID = text(f"status = {RUN_STATUS_FAILED} OR status = {RUN_STATUS_INVALID}")

# Results. A row is never updated; an invalid one is deleted when its run is tried again.
runs = Table(
    "runs",
    metadata,
    Column("experiment_id", BigInteger, primary_key=True),
    Column("number", BigInteger, primary_key=True),
    Column("attempt", Integer, nullable=False),
    Column("status", SmallInteger, nullable=False),
    Column("agent_failed", Boolean, nullable=False),
    Column("worker", Text, nullable=False),
    Column("code_revision", Text, nullable=False),
    Column("finished_at", Moment, nullable=False),
    Column("input_tokens", BigInteger),
    Column("output_tokens", BigInteger),
    Column("cost_usd", Double),
    Column("seconds", Double),
    Column("size", Integer, nullable=False),
    Column("scores_json", Text, nullable=False),  # name to value, or to null when unscored
    Column("comments_json", Text),  # name to comment
    Column("output_json", Text),
    Index(
        None,
        "experiment_id",
        "status",
        "number",
        postgresql_where=_IS_FAILED_OR_INVALID,
        sqlite_where=_IS_FAILED_OR_INVALID,
    ),
)

failed_attempts = Table(
    "failed_attempts",
    metadata,
    Column("experiment_id", BigInteger, primary_key=True),
    Column("number", BigInteger, primary_key=True),
    Column("attempt", Integer, primary_key=True),
    Column("worker", Text, nullable=False),
    Column("kind", SmallInteger, nullable=False),
    Column("is_workers_word", Boolean, nullable=False),  # not a loss or timeout that the server saw
    Column("input_tokens", BigInteger),
    Column("output_tokens", BigInteger),
    Column("cost_usd", Double),
    Column("message", Text, nullable=False),
)

# A cache of the reports that can no longer change, as serialised messages.
reports = Table(
    "reports",
    metadata,
    Column("experiment_id", ForeignKey(experiments.c.id), primary_key=True),
    Column("unsealed", Boolean, primary_key=True),
    Column("resumes", Integer, primary_key=True),
    Column("looked_at_items", BigInteger, primary_key=True),
    Column("report", LargeBinary, nullable=False),
)

# A cache of large, ended experiments' regressions, worst first, in parts of equal length.
rankings = Table(
    "rankings",
    metadata,
    Column("experiment_id", ForeignKey(experiments.c.id, ondelete="CASCADE"), primary_key=True),
    Column("resumes", Integer, primary_key=True),
    Column("score", Text, primary_key=True),
    Column("part", Integer, primary_key=True),
    Column("places", LargeBinary, nullable=False),
)

# The large, ended experiments whose reports and rankings have been put in those caches.
prepared = Table(
    "prepared",
    metadata,
    Column("experiment_id", ForeignKey(experiments.c.id, ondelete="CASCADE"), primary_key=True),
    Column("resumes", Integer, primary_key=True),
    Column("score_names", Text),  # a JSON list, unless there are too many
)

# When a worker last asked for a subject's runs.
demand = Table(
    "demand",
    metadata,
    Column("subject_id", BigInteger, primary_key=True),
    Column("pool", Text, primary_key=True),
    Column("regrades", Boolean, primary_key=True),
    Column("asked_at", Moment, nullable=False),
)
