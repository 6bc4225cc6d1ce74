"""Finding, listing and watching experiments."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from datetime import timedelta

from sqlalchemy import bindparam, case, func, select

from evalplane.errors import NotFound
from evalplane.v1 import experiments_pb2 as pb
from evalplane_server import subjects
from evalplane_server.background import wait_for
from evalplane_server.datasets.tables import datasets
from evalplane_server.db import Database, Row, Transaction, among
from evalplane_server.experiments import demand, topics
from evalplane_server.experiments.plan import Layout
from evalplane_server.experiments.tables import experiments, open_runs
from evalplane_server.fields import DEFAULT_POOL, timestamp
from evalplane_server.paging import Page
from evalplane_server.versions import catalog as versions

PROGRESS_SECONDS = 0.25

_FIRST_OPEN = select(func.min(open_runs.c.number)).where(
    open_runs.c.experiment_id == experiments.c.id
)
# Every run with a lower number has finished.
FINISHED_BELOW = func.coalesce(_FIRST_OPEN.scalar_subquery(), experiments.c.cursor).label(
    "finished_below"
)

_OPEN = select(func.count()).where(open_runs.c.experiment_id == experiments.c.id).scalar_subquery()
# Until a vacuum, counting no open runs still passes over every one that there has been.
_UNFINISHED = case((experiments.c.state == pb.EXPERIMENT_STATE_DONE, 0), else_=_OPEN)
_DESCRIBED = (
    select(
        experiments,
        subjects.subjects.c.name.label("subject"),
        datasets.c.name.label("dataset"),
        (experiments.c.cursor - _UNFINISHED).label("finished_runs"),
        demand.IS_SERVED.label("is_served"),
    )
    .join(subjects.subjects, subjects.subjects.c.id == experiments.c.subject_id)
    .join(datasets, datasets.c.id == experiments.c.dataset_id)
)
_OF_PROPOSALS = _DESCRIBED.where(among(experiments.c.proposal_id, "proposals"))
_FIND = _DESCRIBED.where(
    experiments.c.project_id == bindparam("project"), experiments.c.id == bindparam("experiment")
)


def find(tx: Transaction, project_id: int, experiment_id: int) -> Row:
    if row := tx.first(_FIND, project=project_id, experiment=experiment_id):
        return row
    raise NotFound(f"there is no experiment {experiment_id}; see `evalplane experiment list`")


def of_proposals(tx: Transaction, proposal_ids: Sequence[int]) -> Sequence[Row]:
    return tx.all(_OF_PROPOSALS, proposals=proposal_ids)


def get(tx: Transaction, project_id: int, experiment_id: int) -> pb.Experiment:
    return message(find(tx, project_id, experiment_id))


def list_experiments(
    tx: Transaction, project_id: int, request: pb.ListExperimentsRequest
) -> pb.ListExperimentsResponse:
    query = _DESCRIBED.where(experiments.c.project_id == project_id)
    if request.subject:
        subject = subjects.find(tx, project_id, request.subject)
        query = query.where(experiments.c.subject_id == subject.id)
    page = Page.of(request)
    rows = tx.all(page.narrow(query, experiments.c.id, newest_first=True))
    rows, token = page.cut(rows, lambda row: row.id)
    return pb.ListExperimentsResponse(experiments=map(message, rows), next_page_token=token)


async def watch(db: Database, project_id: int, experiment_id: int) -> AsyncGenerator[pb.Experiment]:
    changed, last = asyncio.Event(), None
    with db.signals.subscribed(topics.state_of(experiment_id), changed.set):
        while True:
            changed.clear()
            experiment = await db.read(get, project_id, experiment_id)
            if experiment != last:
                yield experiment
            if experiment.state != pb.EXPERIMENT_STATE_RUNNING:
                return
            last = experiment
            await wait_for(changed, PROGRESS_SECONDS)


def has_ended(experiment: Row) -> bool:
    return experiment.ended_at is not None


def was_resumed(tx: Transaction, experiment: Row) -> bool:
    """Since this row was read."""
    return bool(find(tx, experiment.project_id, experiment.id).resumes != experiment.resumes)


def message(row: Row) -> pb.Experiment:
    experiment = pb.Experiment(
        id=row.id,
        subject=row.subject,
        dataset=row.dataset,
        split=row.split,
        candidate=row.candidate,
        baseline=row.baseline,
        trials=row.trials,
        pool=row.pool,
        state=row.state,
        state_reason=row.state_reason,
        items=row.required_items + row.item_count,
        planned_runs=Layout.of(row).runs_through(row.item_count),
        finished_runs=row.finished_runs,
        created_by=row.created_by,
        created_at=timestamp(row.created_at),
        ended_at=timestamp(row.ended_at),
        proposal_id=row.proposal_id,
        regraded_experiment_id=row.regraded_experiment_id,
    )
    if row.pinned_subject:
        experiment.candidate_pin = versions.version_id(row.pinned_subject, row.candidate_pin)
        experiment.baseline_pin = versions.version_id(row.pinned_subject, row.baseline_pin)
    experiment.timeout.FromTimedelta(timedelta(seconds=row.timeout))
    if row.state == pb.EXPERIMENT_STATE_RUNNING and not row.is_served:
        experiment.warnings.append(_how_to_serve(row))
    return experiment


def _how_to_serve(row: Row) -> str:
    if row.regraded_experiment_id:
        return (
            "no worker has asked for this regrade in the last two minutes; go on with "
            f"`evalplane experiment resume {row.id} --grade MODULE:FUNCTION`"
        )
    pool = "" if row.pool == DEFAULT_POOL else f" --pool {row.pool}"
    return (
        f"no worker has asked for {row.subject} in the last two minutes; start one with "
        f"`evalplane worker MODULE:FUNCTION --subject {row.subject}{pool}`"
    )
