"""The connected workers, with the experiments whose runs each holds."""

from sqlalchemy import func, select

from evalplane.v1 import leases_pb2 as pb
from evalplane_server.db import Transaction
from evalplane_server.experiments.tables import open_runs
from evalplane_server.leases import terms
from evalplane_server.leases.tables import streams
from evalplane_server.paging import Page


def list_workers(tx: Transaction, project_id: int, page: Page) -> pb.ListWorkersResponse:
    listed = terms.list_workers(tx, project_id, page)
    workers = {worker.worker_id: worker for worker in listed.workers}
    place = (streams.c.worker, open_runs.c.experiment_id)
    held = select(*place, func.count()).where(
        open_runs.c.stream_id == streams.c.id,
        streams.c.project_id == project_id,
        streams.c.worker.in_(list(workers)),
    )
    for worker, experiment_id, runs in tx.all(held.group_by(*place).order_by(*place)):
        workers[worker].holdings.add(experiment_id=experiment_id, runs=runs)
    return listed
