"""Finds a page of traces along the narrowest filter's index, and tests the others on the way."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Select, bindparam, select

from evalplane.errors import InvalidInput
from evalplane.free_text import storable
from evalplane.v1 import traces_pb2 as pb
from evalplane.v1.datasets_pb2 import SPLIT_HOLDOUT, SPLIT_UNSPECIFIED
from evalplane_server import subjects
from evalplane_server.access import Sight
from evalplane_server.db import Row, Transaction
from evalplane_server.experiments import trace_ids
from evalplane_server.fields import seconds_of
from evalplane_server.paging import Page, unindexed
from evalplane_server.traces.tables import KINDS, trace_subjects, traces
from evalplane_server.versions import catalog as versions

_Query = Select[*tuple[Any, ...]]

# Ids follow arrivals, but for the time that a transaction takes, which is well within this.
_DISORDER_SECONDS = 600
_MOST_RUNS = 2**39

IS_VISIBLE = (traces.c.project_id == bindparam("project")) & traces.c.split.in_(
    bindparam("splits", expanding=True)
)


def seen_by(sight: Sight) -> dict[str, Any]:
    """The parameters of `IS_VISIBLE`."""
    return {"project": sight.project_id, "splits": sight.splits(SPLIT_UNSPECIFIED)}


def search(
    tx: Transaction, sight: Sight, request: pb.ListTracesRequest, page: Page
) -> Sequence[Row]:
    """Newest first, and with more than the page holds if it is not the last."""
    checks, after_id = [IS_VISIBLE, *_own_filters(request)], 0
    if request.HasField("since"):
        moment = tx.now() - seconds_of(request.since)
        checks.append(traces.c.started_at >= moment)
        after_id = _last_before(tx, moment)
    of_subject = _of_subject(tx, sight, request)
    key = traces.c.id
    if (narrow := _along_own_index(sight.project_id, request, page)) is not None:
        queries = [narrow]
        if of_subject:
            used = select(trace_subjects.c.trace).where(trace_subjects.c.trace == key, *of_subject)
            checks.append(used.limit(1).scalar_subquery().is_not(None))
    elif of_subject:
        key = trace_subjects.c.trace
        joined = select(traces).where(key == traces.c.id, *of_subject[1:])
        queries = [page.along(joined, trace_subjects.c.subject, request.subject, key)]
    else:
        queries = [_of_kind(kind, sight.project_id, page) for kind in _kinds(sight, request.source)]
    conditions = [unindexed(*checks), key > after_id] if after_id else [unindexed(*checks)]
    rows = (row for query in queries for row in tx.all(query.where(*conditions), **seen_by(sight)))
    return sorted(rows, key=lambda row: -row.id)[: page.size + 1]


def _own_filters(request: pb.ListTracesRequest) -> list[ColumnElement[bool]]:
    filters = [
        traces.c[field] == getattr(request, field)
        for field in ("experiment_id", "run", "failed")
        if request.HasField(field)
    ]
    for column, text in ((traces.c.session, request.session), (traces.c.name, request.name)):
        if text:
            filters.append(column == storable(text))
    if request.source:
        filters.append(
            traces.c.experiment_id.is_(None) == (request.source == pb.TRACE_SOURCE_PRODUCTION)
        )
    return filters


def _of_subject(
    tx: Transaction, sight: Sight, request: pb.ListTracesRequest
) -> list[ColumnElement[bool]]:
    if not request.subject:
        if request.version:
            raise InvalidInput("to filter by version, name the subject too")
        return []
    conditions = [trace_subjects.c.subject == subjects.check_form(request.subject)]
    if request.version:
        subject = subjects.find(tx, sight.project_id, request.subject)
        conditions.append(trace_subjects.c.version == versions.number_of(subject, request.version))
    return conditions


def _along_own_index(project_id: int, request: pb.ListTracesRequest, page: Page) -> _Query | None:
    """For the filters that are likely narrower than a subject."""
    query, own = select(traces), traces.c
    if request.HasField("run"):  # with which a run's trace id starts
        run = min(max(request.run, 0), _MOST_RUNS)
        ids = own.trace_id.between(trace_ids.of_run(0, run, 0), trace_ids.of_run(0, run + 1, 0))
        return page.narrow(query.where(ids), own.id + 0, newest_first=True)
    if request.session:
        return page.along(query, own.session, storable(request.session), own.id)
    if request.failed:
        return _of_kind("failed", project_id, page)
    if request.HasField("experiment_id"):
        return page.along(query, own.experiment_id, request.experiment_id, own.id)
    if request.name:
        query = query.where(own.project_id == project_id)
        return page.along(query, own.name, storable(request.name), own.id)
    return None


def _of_kind(kind: str, project_id: int, page: Page) -> _Query:
    return page.along(
        select(traces).where(KINDS[kind]), traces.c.project_id, project_id, traces.c.id
    )


def _kinds(sight: Sight, source: int) -> list[str]:
    of_runs = ["dev", "holdout"] if sight.sees(SPLIT_HOLDOUT) else ["dev"]
    if source == pb.TRACE_SOURCE_PRODUCTION:
        return ["production"]
    return of_runs if source else ["production", *of_runs]


def _last_before(tx: Transaction, moment: float) -> int:
    """An id up to which all traces had arrived, and so started, before the moment."""
    earlier = select(traces.c.id).where(traces.c.arrived_at < moment - _DISORDER_SECONDS)
    return int(tx.scalar(earlier.order_by(traces.c.arrived_at.desc()).limit(1)) or 0)
