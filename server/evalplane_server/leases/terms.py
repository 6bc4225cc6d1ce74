"""A stream's lease: opening, renewing, shortening and ending it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlalchemy import bindparam, delete, exists, func, insert, select, update

from evalplane import limits
from evalplane.errors import EvalplaneError, InvalidInput, Unavailable
from evalplane.free_text import check_label, quoted
from evalplane.v1 import leases_pb2 as pb
from evalplane.v1.experiments_pb2 import EXPERIMENT_STATE_CANCELLED, EXPERIMENT_STATE_STOPPED
from evalplane.v1.runs_pb2 import ERROR_KIND_AGENT, RunError
from evalplane_server import subjects
from evalplane_server.db import NOW, Row, Transaction, among
from evalplane_server.experiments import demand, topics
from evalplane_server.experiments.tables import experiments, open_runs
from evalplane_server.fields import DEFAULT_POOL, check_name, timestamp
from evalplane_server.leases import rules
from evalplane_server.leases.ledger import Holder, each_claim
from evalplane_server.leases.submissions import ClaimKey, Submission, key_of
from evalplane_server.leases.tables import streams
from evalplane_server.paging import Page

BROKEN_STREAM_SECONDS = 5
MOST_SUBJECTS = 1000
MOST_CLAIMS = 2 * limits.CREDIT  # as many running as it may hold, and as many unacknowledged

Aborts = dict[ClaimKey, "pb.AbortReason.ValueType"]

_REASONS = {
    EXPERIMENT_STATE_CANCELLED: pb.ABORT_REASON_CANCELLED,
    EXPERIMENT_STATE_STOPPED: pb.ABORT_REASON_NO_LONGER_NEEDED,
}
_THIS = streams.c.id == bindparam("stream")
_RENEW = update(streams).where(_THIS).values(expires_at=NOW + streams.c.lease)
_CLAIMS = select(
    *(open_runs.c.experiment_id, open_runs.c.number, open_runs.c.attempt, open_runs.c.due_at),
    (NOW - open_runs.c.claimed_at).label("age"),
    select(experiments.c.timeout)
    .where(experiments.c.id == open_runs.c.experiment_id)
    .scalar_subquery()
    .label("timeout"),
).where(open_runs.c.stream_id == bindparam("stream"))


@dataclass(frozen=True)
class Admission:
    holder: Holder
    queues: frozenset[demand.Kind]


def admit(tx: Transaction, project_id: int, hello: pb.Hello, lease: float) -> Admission:
    """Open a lease. It takes over the claims that the worker lists; its others will lapse."""
    worker = check_label(hello.worker_id, "the worker id")
    revision = hello.code_revision and check_label(hello.code_revision, "the code revision")
    pool = check_name(hello.pool or DEFAULT_POOL, "pool")
    names = sorted(set(hello.subjects))
    if not 0 < len(names) <= MOST_SUBJECTS:
        raise InvalidInput(f"a worker must name from 1 to {MOST_SUBJECTS:,} subjects")
    if len(hello.claims) > MOST_CLAIMS:
        raise InvalidInput(f"a worker may list at most {MOST_CLAIMS:,} claims")
    ids = (subjects.find(tx, project_id, name).id for name in names)
    queues = frozenset(demand.Kind(subject_id, pool, hello.regrades) for subject_id in ids)

    earlier = delete(streams).where(streams.c.project_id == project_id, streams.c.worker == worker)
    for stream_id in tx.scalars(earlier.returning(streams.c.id)):
        tx.announce(topics.claims_of(stream_id))
    opening = insert(streams).values(
        project_id=project_id,
        worker=worker,
        process=hello.process,
        subjects=" ".join(names),
        pool=pool,
        code_revision=revision,
        lease=lease,
        connected_at=NOW,
        expires_at=NOW + lease,
    )
    holder = Holder(
        tx.scalar(opening.returning(streams.c.id)), project_id, worker, hello.process, revision
    )
    for ledger, key in each_claim(tx, map(key_of, hello.claims)):
        if run := ledger.claimed(holder, key):
            ledger.put(rules.held(run, holder.stream_id, worker, ledger.now))
    demand.note(tx, queues)
    return Admission(holder, queues)


def renew(
    tx: Transaction,
    holder: Holder,
    lease: float,
    listed: Collection[ClaimKey],
    unfinished: Collection[ClaimKey],
    doubted: Collection[ClaimKey],
) -> tuple[Aborts, set[ClaimKey]]:
    """A heartbeat. Return the claims to abort, and those that look overdue or dropped.

    `unfinished` are the claims sent on this stream whose result has not come. Timeouts are judged
    here, because only a worker that is alive and still has no result proves that the agent is slow.
    After a stall a heartbeat can be old news, so only claims `doubted` before this one are ended.
    """
    if not tx.execute(_RENEW, stream=holder.stream_id).rowcount:
        raise _superseded(tx, holder)
    revived, doubts = set(), set()
    for row in tx.all(_CLAIMS, stream=holder.stream_id):
        key: ClaimKey = (row.experiment_id, row.number, row.attempt)
        if row.due_at is not None:
            if key in listed:
                revived.add(key)
        elif key in unfinished and row.age > (row.timeout if key in listed else lease):
            doubts.add(key)

    timed_out: Aborts = {}
    for ledger, key in each_claim(tx, revived | doubts.intersection(doubted)):
        if not (run := ledger.claimed(holder, key)):
            continue
        if key in revived:
            ledger.put(rules.held(run, holder.stream_id, holder.worker, ledger.now))
        elif key not in listed:
            ledger.put(rules.lapsed(run, ledger.now))
        else:
            timeout = ledger.experiment.timeout
            message = f"the run timed out after {timeout:g} s"
            error = RunError(kind=ERROR_KIND_AGENT, message=message, final=True)
            ledger.submit(
                holder, run, Submission(key, error, seconds=timeout, is_workers_word=False)
            )
            timed_out[key] = pb.ABORT_REASON_TIMED_OUT
    return ended_claims(tx, holder, unfinished) | timed_out, doubts


def ended_claims(tx: Transaction, holder: Holder, claims: Collection[ClaimKey]) -> Aborts:
    """Those of the claims that are no longer the stream's, each with the reason."""
    if not tx.first(select(streams.c.id).where(_THIS), stream=holder.stream_id):
        raise _superseded(tx, holder)
    ended = set(claims) - set(_keys(tx.all(_CLAIMS, stream=holder.stream_id)))
    if not ended:
        return {}
    states = select(experiments.c.id, experiments.c.state).where(
        experiments.c.project_id == holder.project_id, among(experiments.c.id, "ids")
    )
    reasons = {
        experiment_id: _REASONS.get(state)
        for experiment_id, state in tx.all(states, ids=list({key[0] for key in ended}))
    }
    return {key: reasons.get(key[0]) or pb.ABORT_REASON_REASSIGNED for key in ended}


def shorten(tx: Transaction, holder: Holder) -> None:
    soon = NOW + BROKEN_STREAM_SECONDS
    shortening = update(streams).where(_THIS, streams.c.expires_at > soon).values(expires_at=soon)
    tx.execute(shortening, stream=holder.stream_id)


def leave(tx: Transaction, holder: Holder) -> None:
    """A Goodbye: end the lease, and release its claims."""
    tx.execute(delete(streams).where(_THIS), stream=holder.stream_id)
    for ledger, key in each_claim(tx, _keys(tx.all(_CLAIMS, stream=holder.stream_id))):
        if run := ledger.claimed(holder, key):
            ledger.put(rules.waiting(run, ledger.now))


def list_workers(tx: Transaction, project_id: int, page: Page) -> pb.ListWorkersResponse:
    claims = select(func.count()).where(open_runs.c.stream_id == streams.c.id).scalar_subquery()
    query = select(streams, claims.label("claims")).where(
        streams.c.project_id == project_id, streams.c.expires_at > NOW
    )
    rows = tx.all(page.narrow(query, streams.c.id))
    rows, token = page.cut(rows, lambda row: row.id, lambda row: len(row.subjects))
    workers = [
        pb.Worker(
            worker_id=row.worker,
            subjects=row.subjects.split(),
            pool=row.pool,
            code_revision=row.code_revision,
            claims=row.claims,
            connected_at=timestamp(row.connected_at),
        )
        for row in rows
    ]
    return pb.ListWorkersResponse(workers=workers, next_page_token=token)


def _superseded(tx: Transaction, holder: Holder) -> EvalplaneError:
    rival = exists().where(
        streams.c.project_id == holder.project_id,
        streams.c.worker == holder.worker,
        streams.c.process != holder.process,
    )
    if tx.scalar(select(rival)):
        # Final, or the two would evict each other for ever and repeat each other's runs.
        return InvalidInput(f"another process has taken the worker id {quoted(holder.worker)}")
    return Unavailable("this stream's lease is gone, or belongs to a newer stream")


def _keys(claims: Sequence[Row]) -> list[ClaimKey]:
    return [(row.experiment_id, row.number, row.attempt) for row in claims]
