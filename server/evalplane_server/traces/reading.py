"""Listing and showing traces, under the seal."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence

from opentelemetry.proto.trace.v1 import trace_pb2
from sqlalchemy import bindparam, func, select

from evalplane.errors import InvalidInput, NotFound
from evalplane.free_text import quoted
from evalplane.v1 import traces_pb2 as pb
from evalplane_server.access import Sight
from evalplane_server.db import Row, Transaction
from evalplane_server.experiments import catalog as experiments
from evalplane_server.experiments import runs
from evalplane_server.fields import timestamp
from evalplane_server.paging import Page, unindexed
from evalplane_server.traces import otlp, searching
from evalplane_server.traces.tables import spans, trace_subjects, traces
from evalplane_server.versions import catalog as versions

_BY_IDS = select(traces).where(
    traces.c.trace_id.in_(bindparam("ids", expanding=True)), unindexed(searching.IS_VISIBLE)
)
_WITH_VERSIONS = _BY_IDS.add_columns(
    select(func.min(trace_subjects.c.version + 0))
    .where(trace_subjects.c.subject == bindparam("subject"), trace_subjects.c.trace == traces.c.id)
    .scalar_subquery()
    .label("subject_version")
)


def check_id(trace_id: str) -> bytes:
    if not re.fullmatch("[0-9a-fA-F]{32}", trace_id):
        raise InvalidInput(f"{quoted(trace_id)} is no trace id, which has 32 hex digits")
    return bytes.fromhex(trace_id)


def not_found(trace_id: str) -> NotFound:
    return NotFound(f"there is no trace {trace_id}, or it is sealed; see `evalplane trace list`")


def find(tx: Transaction, sight: Sight, trace_id: str) -> Row:
    if row := tx.first(_BY_IDS, **searching.seen_by(sight), ids=[check_id(trace_id)]):
        return row
    raise not_found(trace_id)


def find_with_versions(
    tx: Transaction, sight: Sight, trace_ids: Sequence[str], subject: str
) -> dict[str, Row]:
    """Those that exist, by id in lower case, with the `subject_version` that each used."""
    ids = list(map(check_id, trace_ids))
    rows = (
        tx.all(_WITH_VERSIONS, **searching.seen_by(sight), ids=ids, subject=subject) if ids else ()
    )
    return {row.trace_id.hex(): row for row in rows}


def list_traces(
    tx: Transaction, sight: Sight, request: pb.ListTracesRequest
) -> pb.ListTracesResponse:
    page = Page.of(request)
    rows, token = page.cut(searching.search(tx, sight, request, page), lambda row: row.id)
    # A trace that used two versions of the subject is found twice.
    rows = list({row.id: row for row in rows}.values())
    return pb.ListTracesResponse(
        traces=_messages(tx, rows, with_comments=False), next_page_token=token
    )


def get(tx: Transaction, sight: Sight, request: pb.GetTraceRequest) -> pb.GetTraceResponse:
    trace, page = find(tx, sight, request.trace_id), Page.of(request)
    own = spans.c.trace == trace.id
    sizes = select(spans.c.position, func.length(spans.c.otlp)).where(own)
    kept, token = page.cut(
        tx.all(page.narrow(sizes, spans.c.position)), lambda row: row[0], lambda row: row[1]
    )
    response = pb.GetTraceResponse(
        trace=_messages(tx, [trace], with_comments=True)[0], next_page_token=token
    )
    if kept:
        chosen = select(spans).where(own, spans.c.position.between(kept[0][0], kept[-1][0]))
        response.spans.extend(map(_span, tx.all(chosen.order_by(spans.c.position))))
    return response


def _messages(tx: Transaction, rows: Sequence[Row], with_comments: bool) -> list[pb.Trace]:
    messages = {row.id: _message(row) for row in rows}
    by_experiment = defaultdict(list)
    for row in rows:
        if row.experiment_id is not None:
            by_experiment[row.project_id, row.experiment_id].append(row)
    for place, its_rows in by_experiment.items():
        experiment, numbers = experiments.find(tx, *place), [row.run for row in its_rows]
        items, scores = (
            runs.item_numbers(tx, experiment, numbers),
            runs.scores_by_attempt(tx, experiment, numbers),
        )
        for row in its_rows:
            message = messages[row.id]
            message.run.item = items[row.run]
            for score in scores.get((row.run, row.attempt), ()):
                score.comment = score.comment if with_comments else ""
                message.scores.add(score=score, source="code")
    return list(messages.values())


def _message(row: Row) -> pb.Trace:
    is_production = row.experiment_id is None
    return pb.Trace(
        id=row.trace_id.hex(),
        source=pb.TRACE_SOURCE_PRODUCTION if is_production else pb.TRACE_SOURCE_EXPERIMENT,
        name=row.name,
        subject=row.subject,
        version_id=versions.version_id(row.subject, row.version) if row.version else "",
        session=row.session,
        started_at=timestamp(row.started_at),
        seconds=row.seconds,
        spans=row.span_count,
        failed=row.failed,
        usage=runs.usage_of(row),
        run=None
        if is_production
        else pb.TraceRun(experiment_id=row.experiment_id, run=row.run, attempt=row.attempt),
    )


def _span(row: Row) -> pb.Span:
    span = trace_pb2.Span.FromString(row.otlp)
    events = [
        {
            "name": event.name,
            "seconds": (event.time_unix_nano - span.start_time_unix_nano) / 1e9,
            "attributes": otlp.plain_attributes(event.attributes),
        }
        for event in span.events
    ]
    return pb.Span(
        id=row.span_id.hex(),
        parent_id=row.parent_id.hex(),
        name=span.name,
        service=row.service,
        started_at=timestamp(row.started_at),
        seconds=row.ended_at - row.started_at,
        failed=row.failed,
        status_message=span.status.message,
        attributes_json=json.dumps(otlp.plain_attributes(span.attributes), ensure_ascii=False),
        events_json=json.dumps(events, ensure_ascii=False),
        model=row.model,
        usage=runs.usage_of(row),
    )
