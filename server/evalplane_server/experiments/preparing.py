"""Reads a large experiment while it runs, and works its figures out when it ends.

So their first reader waits for little.
"""

import contextlib
import json
import math

from sqlalchemy import Double, bindparam, exists, select

from evalplane import limits
from evalplane.errors import InvalidInput, Unavailable
from evalplane.v1.experiments_pb2 import EXPERIMENT_STATE_RUNNING
from evalplane_server.access import Sight
from evalplane_server.background import every, log
from evalplane_server.db import NOW, Database, Row, Transaction
from evalplane_server.experiments import catalog, memory, ranking, regressions, reports, results
from evalplane_server.experiments.tables import experiments, prepared
from evalplane_server.policies.policy import Policy

POLL_SECONDS = 1
_RECENT_SECONDS = 3600
# The rankings of other scores are worked out and kept when somebody asks.
_MOST_RANKED_SCORES = 8

_UNPREPARED = select(experiments.c.project_id, experiments.c.id).where(
    experiments.c.ended_at > select(NOW - bindparam("seconds", type_=Double)).scalar_subquery(),
    experiments.c.cursor >= bindparam("large"),
    ~exists().where(
        prepared.c.experiment_id == experiments.c.id, prepared.c.resumes == experiments.c.resumes
    ),
)
# A proposal's looks do the reading for its experiment.
_RUNNING = select(experiments, catalog.FINISHED_BELOW).where(
    experiments.c.state == EXPERIMENT_STATE_RUNNING,
    experiments.c.cursor >= bindparam("large"),
    experiments.c.proposal_id.is_(None),
)


async def run(db: Database) -> None:
    seconds = math.inf  # at first, for those that ended just before a server stopped
    read_to: dict[tuple[int, int], int] = {}

    async def one_pass() -> None:
        nonlocal seconds, read_to
        await prepare_ended(db, seconds)
        read_to = await read_running(db, read_to)
        seconds = _RECENT_SECONDS

    await every(POLL_SECONDS, one_pass, memory.of(db).has_seen_an_end)


async def read_running(
    db: Database, read_to: dict[tuple[int, int], int]
) -> dict[tuple[int, int], int]:
    """Go on from these positions, so that what memory has let go of is not read again and again."""
    further = {}
    for experiment in await db.lone_read(lambda tx: tx.all(_RUNNING, large=memory.LARGE_RUNS)):
        key = experiment.trace_key, experiment.resumes
        start = read_to.get(key, experiment.required_items)
        further[key] = await results.read_ahead(db, experiment, start, experiment.finished_below)
    return further


async def prepare_ended(db: Database, seconds: float) -> None:
    """Those that ended within the last `seconds`."""
    ended = await db.read(lambda tx: tx.all(_UNPREPARED, seconds=seconds, large=memory.LARGE_RUNS))
    for project_id, experiment_id in ended:
        experiment = await db.read(catalog.find, project_id, experiment_id)
        if not catalog.has_ended(experiment):
            continue
        names = None
        try:
            names = await _prepare(db, experiment)
        except Unavailable:
            raise
        except Exception:
            # Not tried again: it would read every run each second, and hold up the others.
            log.exception("preparing the figures of experiment %d failed", experiment_id)
        await db.write(_mark, experiment, names)
        memory.of(db).forget_blocks(experiment)


async def _prepare(db: Database, experiment: Row) -> list[str]:
    """Return the names of its scores."""
    for unsealed in {Sight(experiment.project_id).sees(experiment.split), True}:
        await reports.report_of(db, experiment, unsealed)
    if experiment.baseline is None:
        return []
    names = (await results.load(db, experiment)).score_names()
    scores = names[:_MOST_RANKED_SCORES]
    with contextlib.suppress(InvalidInput):
        scores.insert(0, ranking.choose("", names, Policy.from_json(experiment.policy_json)))
    for score in dict.fromkeys(scores):
        await regressions.ranked(db, experiment, score if score in names else "")
    return names


def _mark(tx: Transaction, experiment: Row, names: list[str] | None) -> None:
    listed = None if names is None or len(names) > limits.SCORES_PER_RUN else json.dumps(names)
    row = {"experiment_id": experiment.id, "resumes": experiment.resumes, "score_names": listed}
    tx.execute(tx.upsert(prepared).values(row).on_conflict_do_nothing())
