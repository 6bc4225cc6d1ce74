"""The group commit: many streams' results, and their next runs, in one transaction."""

import contextlib
from collections import defaultdict, deque
from dataclasses import dataclass, field

from sqlalchemy import select

from evalplane.v1 import leases_pb2 as pb
from evalplane.v1.experiments_pb2 import EXPERIMENT_STATE_RUNNING
from evalplane.v1.runs_pb2 import ERROR_KIND_INFRASTRUCTURE
from evalplane_server.db import Database, Outdated, Transaction
from evalplane_server.experiments import trace_ids
from evalplane_server.experiments.tables import OpenRun
from evalplane_server.leases import rules
from evalplane_server.leases.assigning import Delivery, assign
from evalplane_server.leases.ledger import Holder, Ledger, locked
from evalplane_server.leases.memory import Memory
from evalplane_server.leases.read_ahead import ReadAhead
from evalplane_server.leases.submissions import ClaimKey, Submission, claim_id
from evalplane_server.subjects import subjects
from evalplane_server.traces import ingesting, storing
from evalplane_server.traces.summary import Summary

# Each number of experiments makes another statement for the database to plan.
_MOST_EXPERIMENTS_A_STATEMENT = 4
_CLAIM_ENDED = "this claim has ended: its run was handed on, timed out or is no longer wanted"


@dataclass
class Order:
    """What the streams bring to one experiment, and want of it."""

    results: list[tuple[Holder, list[Submission]]] = field(default_factory=list)
    releases: list[tuple[Holder, ClaimKey]] = field(default_factory=list)
    wants: list[tuple[Holder, int]] = field(default_factory=list)
    subject: str = ""
    read_ahead: ReadAhead = field(default_factory=ReadAhead)
    retries_are_due: bool = False
    memory: Memory | None = None


@dataclass
class Progress:
    ledger: Ledger
    fresh_runs: int = 0
    completed: bool = False
    outages: list[str] = field(default_factory=list)  # each run's first infrastructure error


@dataclass
class Receipt:
    deliveries: dict[int, Delivery] = field(default_factory=lambda: defaultdict(Delivery))
    progress: dict[int, Progress] = field(default_factory=dict)


async def commit(db: Database, orders: dict[int, Order]) -> Receipt:
    """From memory where that will do, in one round trip, and otherwise under the locks."""
    if len(orders) <= _MOST_EXPERIMENTS_A_STATEMENT and all(map(_is_routine, orders.values())):
        with contextlib.suppress(Outdated):
            return await db.lone_write(_from_memory, orders)
    return await db.write(_under_lock, orders)


def _is_routine(order: Order) -> bool:
    """Whether it has only outputs of remembered runs, and fresh claims: then nothing is read."""
    memory = order.memory
    if memory is None or order.releases or order.retries_are_due or memory.spending.is_blind:
        return False
    if memory.experiment.regraded_experiment_id:
        return False
    may_finish = memory.cursor == memory.experiment.run_limit and not memory.experiment.proposal_id
    known = memory.open_runs
    return not may_finish and all(
        result.claim[1] in known and result.error is None and not result.spans
        for _, results in order.results
        for result in results
    )


def _from_memory(tx: Transaction, orders: dict[int, Order]) -> Receipt:
    receipt = Receipt()
    memories = (order.memory for order in orders.values() if order.memory)
    _exchange(tx, [Ledger(tx, memory, is_locked=False) for memory in memories], orders, receipt)
    return receipt


def _under_lock(tx: Transaction, orders: dict[int, Order]) -> Receipt:
    receipt, ledgers = Receipt(), locked(tx, orders)
    for ledger in ledgers:
        _exchange(tx, [ledger], orders, receipt)
    for unknown in orders.keys() - receipt.progress.keys():
        for holder, submissions in orders[unknown].results:
            for submission in submissions:
                _refuse(receipt, holder, submission.claim)
    return receipt


def _exchange(
    tx: Transaction, ledgers: list[Ledger], orders: dict[int, Order], receipt: Receipt
) -> None:
    unmatched = {}
    for ledger in ledgers:
        experiment = ledger.experiment
        order = orders[experiment.id]
        progress = receipt.progress[experiment.id] = Progress(ledger)
        unmatched[ledger] = _settle(tx, ledger, order, receipt)
        if experiment.state == EXPERIMENT_STATE_RUNNING:
            if granted := _grant(ledger, order):
                assign(tx, ledger, order.subject, order.read_ahead, granted, receipt.deliveries)
            progress.fresh_runs = ledger.fresh_runs
    Ledger.close(tx, ledgers)
    for ledger, claims in unmatched.items():
        for (holder, key), stored in zip(claims, ledger.already_stored(claims), strict=True):
            if stored:
                receipt.deliveries[holder.stream_id].frame.ack.stored.append(claim_id(key))
            else:
                _refuse(receipt, holder, key)


def _settle(
    tx: Transaction, ledger: Ledger, order: Order, receipt: Receipt
) -> list[tuple[Holder, ClaimKey]]:
    """Apply results and releases. Return the results that met no claim."""
    numbers = [result.claim[1] for _, results in order.results for result in results]
    ledger.take(numbers + [key[1] for _, key in order.releases])
    progress, unmatched = receipt.progress[ledger.experiment.id], []
    traced = _store_spans(tx, ledger, order)
    for holder, submissions in order.results:
        ack = receipt.deliveries[holder.stream_id].frame.ack
        add_stored = ack.stored.add
        for submission in submissions:
            key, error = submission.claim, submission.error
            run = ledger.claimed(holder, key)
            if run is None:
                unmatched.append((holder, key))
                continue
            if traced and key in traced:
                submission = _with_usage(submission, traced[key])
            ledger.submit(holder, run, submission)
            if error is None:
                progress.completed = True
            elif submission.is_malformed:
                malformed = pb.REFUSAL_REASON_MALFORMED
                ack.refused.add(claim=claim_id(key), reason=malformed, message=error.message)
                continue
            elif not run.failures and (
                rules.effective_kind(run, error, ledger.now) == ERROR_KIND_INFRASTRUCTURE
            ):
                progress.outages.append(error.message)
            add_stored(experiment_id=key[0], run=key[1], attempt=key[2])
    for holder, key in order.releases:
        if run := ledger.claimed(holder, key):
            ledger.put(rules.waiting(run, ledger.now))
    return unmatched


def _store_spans(tx: Transaction, ledger: Ledger, order: Order) -> dict[ClaimKey, Summary]:
    """Of the results that pass the fence, in the transaction that stores them."""
    with_spans = {
        submission.claim: submission.spans
        for holder, submissions in order.results
        for submission in reversed(submissions)
        if submission.spans and ledger.claimed(holder, submission.claim)
    }
    if not with_spans:
        return {}
    experiment = ledger.experiment
    subject = tx.scalar(select(subjects.c.name).where(subjects.c.id == experiment.subject_id))
    ids = {key: trace_ids.of_run(experiment.trace_key, *key[1:]) for key in with_spans}
    incoming = [
        storing.Incoming(ids[key], ingesting.origin_of(experiment, subject, *key[1:]), spans)
        for key, spans in with_spans.items()
    ]
    summaries = storing.store(tx, experiment.project_id, incoming, ledger.now).summaries
    return {key: summaries[trace_id] for key, trace_id in ids.items()}


def _with_usage(submission: Submission, trace: Summary) -> Submission:
    """The worker's own figures come first."""
    input_tokens, output_tokens, cost_usd = submission.spend
    if input_tokens is None and output_tokens is None:
        input_tokens, output_tokens = trace.input_tokens, trace.output_tokens
    cost_usd = trace.cost_usd if cost_usd is None else cost_usd
    return submission._replace(spend=(input_tokens, output_tokens, cost_usd))


def _grant(ledger: Ledger, order: Order) -> list[OpenRun]:
    """Runs that wait for another attempt go before fresh ones."""
    wanted = sum(count for _, count in order.wants)
    due = deque(ledger.take_due(wanted) if order.retries_are_due else ())
    granted, turned_away = [], set()
    for holder, count in order.wants:
        passed_over = []
        while count and due:
            waiting = due.popleft()
            if not ledger.may_join(holder, waiting):
                passed_over.append(waiting)
                turned_away.add(waiting)
            elif run := ledger.grant_again(holder, waiting):
                granted.append(run)
                count -= 1
        due.extend(passed_over)
        granted += ledger.grant_fresh(holder, count)
    for waiting in turned_away.intersection(due):
        ledger.put(rules.lapsed(waiting, ledger.now + rules.COMPANY_WAIT_SECONDS))
    if not ledger.originals:
        return granted
    # A run with no output to grade ends here, as it ended the first time.
    ledger.originals.load([run.number for run in granted])
    holders = {holder.stream_id: holder for holder, _ in order.wants}
    for run in granted:
        if ledger.originals.output_of(run.number) is None and run.stream_id:
            ledger.submit(holders[run.stream_id], run, Submission(run[:3], is_workers_word=False))
    return [run for run in granted if ledger.open_run(run.number)]


def _refuse(receipt: Receipt, holder: Holder, key: ClaimKey) -> None:
    receipt.deliveries[holder.stream_id].frame.ack.refused.add(
        claim=claim_id(key), reason=pb.REFUSAL_REASON_CLAIM_ENDED, message=_CLAIM_ENDED
    )
