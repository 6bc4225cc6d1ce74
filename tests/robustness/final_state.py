"""What the database holds once its servers have stopped."""

from dataclasses import dataclass, field
from typing import NamedTuple

from sqlalchemy import select

from evalplane.data_dir import DataDir
from evalplane_server.db import open_database
from evalplane_server.experiments.tables import experiments, failed_attempts, open_runs, runs
from evalplane_server.proposals.tables import proposals
from evalplane_server.subjects import subjects
from tests.robustness.history import Claim


class Result(NamedTuple):
    attempt: int
    worker: str
    status: int
    agent_failed: bool
    output: str | None


class Experiment(NamedTuple):
    state: int
    run_limit: int
    proposal_id: int | None


class Proposal(NamedTuple):
    subject: str
    state: int
    base: int
    candidate: int


@dataclass
class FinalState:
    results: dict[tuple[int, int], Result] = field(default_factory=dict)
    open_attempts: dict[tuple[int, int], int] = field(default_factory=dict)
    errors: dict[Claim, str] = field(default_factory=dict)
    experiments: dict[int, Experiment] = field(default_factory=dict)
    proposals: dict[int, Proposal] = field(default_factory=dict)
    live_versions: dict[str, int] = field(default_factory=dict)


async def read(database_url, data_dir):
    async with open_database(database_url, DataDir(data_dir).database_file) as db:
        return await db.read(query)


def query(tx):
    def rows(table, columns):
        return tx.all(select(*(table.c[name] for name in columns.split())))

    results = rows(runs, "experiment_id number attempt worker status agent_failed output_json")
    errors = rows(failed_attempts, "experiment_id number attempt message")
    names = dict(rows(subjects, "id name"))
    return FinalState(
        results={row[:2]: Result(*row[2:]) for row in results},
        open_attempts={row[:2]: row[2] for row in rows(open_runs, "experiment_id number attempt")},
        errors={Claim(*row[:3]): row.message for row in errors},
        experiments={
            row.id: Experiment(*row[1:])
            for row in rows(experiments, "id state run_limit proposal_id")
        },
        proposals={
            row.id: Proposal(names[row.subject_id], *row[2:])
            for row in rows(proposals, "id subject_id state base candidate")
        },
        live_versions=dict(rows(subjects, "name live_version")),
    )
