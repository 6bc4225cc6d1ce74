"""Takes spans that come over OTLP. Those of a run fall under its fence and its seal."""

import asyncio
from collections import Counter

from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as otlp_pb
from sqlalchemy import exists, or_, select

from evalplane import limits
from evalplane.errors import InvalidInput
from evalplane.v1.experiments_pb2 import RUN_STATUS_COMPLETED
from evalplane_server.db import Database, Row, Transaction, among
from evalplane_server.experiments import trace_ids
from evalplane_server.experiments.plan import Layout
from evalplane_server.experiments.tables import experiments, failed_attempts, open_runs, runs
from evalplane_server.subjects import subjects
from evalplane_server.traces import otlp, storing
from evalplane_server.traces.storing import Incoming, Origin

MOST_SPANS = 50_000

_BY_KEY = (
    select(experiments, subjects.c.name.label("subject"))
    .join(subjects, subjects.c.id == experiments.c.subject_id)
    .where(among(experiments.c.trace_key, "keys"))
)


async def ingest(
    db: Database, project_id: int, request: otlp_pb.ExportTraceServiceRequest
) -> otlp_pb.ExportTraceServiceResponse:
    scopes = (scope for resource in request.resource_spans for scope in resource.scope_spans)
    if (
        len(request.resource_spans) > MOST_SPANS
        or sum(1 + len(s.spans) for s in scopes) > MOST_SPANS
    ):
        raise InvalidInput(f"an export may have {MOST_SPANS:,} spans; send smaller batches")
    batch = await asyncio.to_thread(otlp.read, request)
    rejected = batch.rejected + await db.write(_store, project_id, batch)
    response = otlp_pb.ExportTraceServiceResponse()
    if rejected:
        response.partial_success.rejected_spans = rejected.total()
        response.partial_success.error_message = "; ".join(rejected)
    return response


def origin_of(experiment: Row, subject: str, run: int, attempt: int) -> Origin:
    version = (experiment.candidate, experiment.baseline)[Layout.of(experiment).locate(run)[1]]
    return Origin(experiment.split, experiment.id, run, attempt, subject, version)


def _store(tx: Transaction, project_id: int, batch: otlp.Batch) -> Counter[str]:
    meanings = {trace_id: trace_ids.read(trace_id) for trace_id in batch.by_trace}
    keys = list({meaning.trace_key for meaning in meanings.values()})
    by_key = {row.trace_key: row for row in tx.all(_BY_KEY, keys=keys)}
    incoming, rejected = [], Counter[str]()
    for trace_id, arrivals in batch.by_trace.items():
        trace_key, run, attempt = meanings[trace_id]
        experiment = by_key.get(trace_key)
        if experiment is None and meanings[trace_id].looks_like_a_runs:
            # Perhaps a holdout's, which a restore has forgotten.
            rejected["their run's experiment is unknown here"] += len(arrivals)
        elif experiment is None:
            incoming.append(Incoming(trace_id, Origin(), arrivals))
        elif experiment.project_id == project_id and _stands(tx, experiment, run, attempt):
            origin = origin_of(experiment, experiment.subject, run, attempt)
            incoming.append(Incoming(trace_id, origin, arrivals))
        else:
            rejected["their run's claim has ended"] += len(arrivals)
    over_limit = storing.store(tx, project_id, incoming, tx.now()).spans_over_limit
    rejected[f"a trace may have {limits.SPANS_PER_TRACE:,} spans"] += over_limit
    return rejected


def _stands(tx: Transaction, experiment: Row, run: int, attempt: int) -> bool:
    """Whether the attempt still has its claim, or its worker's result was accepted."""
    places = (
        (open_runs, open_runs.c.worker.is_not(None)),
        (runs, runs.c.status == RUN_STATUS_COMPLETED),
        (failed_attempts, failed_attempts.c.is_workers_word),
    )
    found = (
        exists().where(
            table.c.experiment_id == experiment.id,
            table.c.number == run,
            table.c.attempt == attempt,
            condition,
        )
        for table, condition in places
    )
    return bool(tx.scalar(select(or_(*found))))
