"""Each step of pruning is one short transaction, which checks afresh what must stay."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Table, and_, delete, false, insert, select, tuple_

from evalplane.v1 import retention_pb2 as pb
from evalplane_server.db import Row, Transaction, among
from evalplane_server.experiments.tables import experiments
from evalplane_server.paging import unindexed
from evalplane_server.retention import evidence
from evalplane_server.retention.tables import remains
from evalplane_server.subjects import subjects
from evalplane_server.traces.tables import KINDS, spans, trace_subjects, traces
from evalplane_server.trials.tables import feedback

ROWS_AT_ONCE = 500
SPANS_AT_ONCE = 5000
_EXPERIMENTS_AT_ONCE = 20


@dataclass(frozen=True)
class Scope:
    project_id: int
    before: float
    kinds: frozenset[int]
    is_dry: bool


@dataclass(frozen=True)
class Step:
    last_id: int
    gone: dict[str, int]


def prune_feedback(tx: Transaction, after: int, scope: Scope, subject_id: int) -> Step | None:
    if not (ids := _next_ids(tx, feedback, feedback.c.subject_id == subject_id, after)):
        return None
    going = among(feedback.c.id, "ids") & _feedback_goes(scope)
    statement = (
        select(feedback.c.id).where(going)
        if scope.is_dry
        else delete(feedback).where(going).returning(feedback.c.id)
    )
    return Step(ids[-1], {"feedback": len(tx.all(statement, ids=list(ids)))})


def prune_traces(tx: Transaction, after: int, scope: Scope) -> Step | None:
    own = and_(traces.c.project_id == scope.project_id, KINDS["production"])
    if not (ids := _next_ids(tx, traces, own, after)):
        return None
    old = select(traces.c.id, traces.c.span_count, traces.c.trace_id).where(
        among(traces.c.id, "ids"),
        unindexed(traces.c.arrived_at <= scope.before),
        ~evidence.was_in_a_trial(traces.c.session, scope.project_id),
    )
    rows = tx.all(old.order_by(traces.c.id), ids=list(ids))
    some = _within_span_budget(rows)
    rated = _with_lasting_feedback(tx, scope, [row.trace_id.hex() for row in some])
    going = [row.id for row in some if row.trace_id.hex() not in rated]
    if not scope.is_dry:
        _delete_traces(tx, going)
    return Step(ids[-1] if len(some) == len(rows) else some[-1].id, {"traces": len(going)})


def prune_experiments(tx: Transaction, after: int, scope: Scope) -> Step | None:
    """An experiment vanishes at once, so that nobody reports on half of it. Its rows follow.

    Its traces go before it, because a list of traces looks up the experiment of each.
    """
    own = experiments.c.project_id == scope.project_id
    if not (ids := _next_ids(tx, experiments, own, after)[:_EXPERIMENTS_AT_ONCE]):
        return None
    old = select(experiments.c.id, experiments.c.cursor).where(
        among(experiments.c.id, "ids"),
        unindexed(experiments.c.ended_at <= scope.before),
        ~evidence.experiment_stays(),
    )
    started = tx.mapping(old, ids=list(ids))
    if started and not scope.is_dry:
        # Judged again under the locks, since one may have been resumed meanwhile.
        locking = select(experiments.c.id).where(among(experiments.c.id, "ids"))
        tx.execute(locking.order_by(experiments.c.id).with_for_update(), ids=list(started))
        started = tx.mapping(old, ids=list(started))
        going = list(started)
        if any(_delete_some_traces(tx, experiment_id) for experiment_id in going):
            return Step(after, {})
        for table in evidence.parts_of_an_experiment():
            if table.c.experiment_id.foreign_keys:
                tx.execute(delete(table).where(among(table.c.experiment_id, "ids")), ids=going)
        tx.execute(delete(experiments).where(among(experiments.c.id, "ids")), ids=going)
        for experiment_id in going:
            tx.execute(insert(remains).values(pruned_id=experiment_id))
    return Step(ids[-1], {"experiments": len(started), "runs": sum(started.values())})


def clear_remains(tx: Transaction) -> bool:
    """Delete some rows of a pruned experiment. Return whether there was any such experiment."""
    first = select(remains.c.pruned_id).order_by(remains.c.pruned_id).limit(1)
    if (experiment_id := tx.scalar(first.with_for_update())) is None:
        return False
    if _delete_some_traces(tx, experiment_id):  # that arrived as it went
        return True
    for table in evidence.parts_of_an_experiment():
        own = table.c.experiment_id == experiment_id
        key = list(table.primary_key)[1:] or list(table.primary_key)
        if some := tx.all(select(*key).where(own).order_by(*key).limit(ROWS_AT_ONCE)):
            tx.execute(delete(table).where(own, tuple_(*key) <= tuple(some[-1])))
            return True
    tx.execute(delete(remains).filter_by(pruned_id=experiment_id))
    return True


def subject_ids(tx: Transaction, project_id: int) -> Sequence[int]:
    return tx.scalars(select(subjects.c.id).filter_by(project_id=project_id))


def _next_ids(tx: Transaction, table: Table, own: ColumnElement[bool], after: int) -> Sequence[int]:
    """A step looks at this many rows, however few of them may go."""
    following = select(table.c.id).where(own, table.c.id > after)
    return tx.scalars(following.order_by(table.c.id).limit(ROWS_AT_ONCE))


def _feedback_goes(scope: Scope) -> ColumnElement[bool]:
    if pb.PRUNABLE_FEEDBACK not in scope.kinds:
        return false()
    in_trial = evidence.was_in_a_trial(feedback.c.sticky_key, scope.project_id)
    return (feedback.c.at <= scope.before) & ~in_trial


def _with_lasting_feedback(tx: Transaction, scope: Scope, trace_ids: list[str]) -> set[str]:
    lasting = select(feedback.c.trace_id).where(
        feedback.c.subject_id.in_(select(subjects.c.id).filter_by(project_id=scope.project_id)),
        feedback.c.trace_id.in_(trace_ids),
        ~_feedback_goes(scope),
    )
    return set(tx.scalars(lasting)) if trace_ids else set()


def _within_span_budget(rows: Sequence[Row]) -> Sequence[Row]:
    total = 0
    for count, row in enumerate(rows, 1):
        total += row.span_count
        if total >= SPANS_AT_ONCE:
            return rows[:count]
    return rows


def _delete_some_traces(tx: Transaction, experiment_id: int) -> bool:
    its_traces = select(traces.c.id, traces.c.span_count).filter_by(experiment_id=experiment_id)
    rows = tx.all(its_traces.order_by(traces.c.id).limit(ROWS_AT_ONCE))
    _delete_traces(tx, [row.id for row in _within_span_budget(rows)])
    return bool(rows)


def _delete_traces(tx: Transaction, ids: list[int]) -> None:
    # The trace goes first: that waits for whoever is adding spans to it.
    for key in (traces.c.id, spans.c.trace, trace_subjects.c.trace) if ids else ():
        tx.execute(delete(key.table).where(among(key, "ids")), ids=ids)
