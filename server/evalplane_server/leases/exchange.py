"""The group commit: many streams' results, and their next runs, in one transaction."""

from collections import defaultdict, deque
from dataclasses import dataclass, field

from sqlalchemy import select

from evalplane.v1 import leases_pb2 as pb
from evalplane.v1.experiments_pb2 import EXPERIMENT_STATE_RUNNING
from evalplane.v1.runs_pb2 import ERROR_KIND_INFRASTRUCTURE
from evalplane_server.db import Transaction
from evalplane_server.experiments import trace_ids
from evalplane_server.experiments.tables import OpenRun
from evalplane_server.leases import rules
from evalplane_server.leases.assigning import Delivery, ReadAhead, assign
from evalplane_server.leases.ledger import Holder, Ledger, locked, opened
from evalplane_server.leases.submissions import ClaimKey, Submission, claim_id
from evalplane_server.subjects import subjects
from evalplane_server.traces import ingesting, storing
from evalplane_server.traces.summary import Summary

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


@dataclass
class Progress:
    fresh_runs: int = 0
    completed: bool = False
    outages: list[str] = field(default_factory=list)  # each run's first infrastructure error


@dataclass
class Receipt:
    deliveries: dict[int, Delivery] = field(default_factory=lambda: defaultdict(Delivery))
    progress: dict[int, Progress] = field(default_factory=lambda: defaultdict(Progress))


def exchange(tx: Transaction, orders: dict[int, Order]) -> Receipt:
    receipt = Receipt()
    unknown = dict(orders)
    for experiment in locked(tx, orders):
        order, progress = unknown.pop(experiment.id), receipt.progress[experiment.id]
        with opened(tx, experiment) as ledger:
            unmatched = _settle(tx, ledger, order, receipt)
            if experiment.state == EXPERIMENT_STATE_RUNNING:
                if granted := _grant(ledger, order):
                    assign(
                        tx, experiment, order.subject, order.read_ahead, granted, receipt.deliveries
                    )
                progress.fresh_runs = ledger.fresh_runs
        for (holder, key), stored in zip(unmatched, ledger.already_stored(unmatched), strict=True):
            if stored:
                receipt.deliveries[holder.stream_id].frame.ack.stored.append(claim_id(key))
            else:
                _refuse(receipt, holder, key)
    for order in unknown.values():
        for holder, submissions in order.results:
            for submission in submissions:
                _refuse(receipt, holder, submission.claim)
    return receipt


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
    return granted


def _refuse(receipt: Receipt, holder: Holder, key: ClaimKey) -> None:
    receipt.deliveries[holder.stream_id].frame.ack.refused.add(
        claim=claim_id(key), reason=pb.REFUSAL_REASON_CLAIM_ENDED, message=_CLAIM_ENDED
    )
