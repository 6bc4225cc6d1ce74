"""Any sequence of steps leaves the real ledger, on a real database, where a plain model is."""

import asyncio
import contextlib
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from sqlalchemy import select, update

from evalplane.data_dir import DataDir
from evalplane.v1 import experiments_pb2 as pb
from evalplane.v1.leases_pb2 import Hello, RunResult
from evalplane.v1.runs_pb2 import RunError
from evalplane_server.access import keys
from evalplane_server.db import open_database
from evalplane_server.experiments import lifecycle
from evalplane_server.experiments.tables import experiments, open_runs, runs
from evalplane_server.leases import expiry, submissions, terms
from evalplane_server.leases.exchange import Order, commit
from evalplane_server.leases.submissions import claim_id
from evalplane_server.leases.tables import streams
from evalplane_server.serving import ServerSettings, embedded
from tests.support.raw import SUBJECT, Api

RUNS = 3
LEASE = 3600  # so that only a step ends a lease
ATTEMPTS, LOSSES, SUSPECT_LOSSES = 3, 5, 3
WORKERS = ("ann", "bob")

workers = st.sampled_from(WORKERS)
error_kinds = st.sampled_from(["AGENT", "INFRASTRUCTURE", "RATE_LIMITED"])
ages = st.integers(0, 4)  # of a claim, in claims made since


@dataclass
class Run:
    """The model of one run."""

    attempt: int = 0
    worker: str | None = None  # whose result is welcome
    stream: int | None = None  # whose lease holds it; None when it may be handed on
    failures: int = 0
    losses: int = 0
    agent_failed: bool = False
    status: int | None = None
    output: str | None = None

    @property
    def is_free(self):
        return not (self.status or self.stream)

    @property
    def losses_if_handed_on(self):
        return self.losses + (self.worker is not None)

    def let_go(self):
        self.worker = self.stream = None

    def finish(self, status, output=None):
        self.let_go()
        self.status, self.output = status, output

    def give_up(self):
        self.finish(pb.RUN_STATUS_FAILED if self.agent_failed else pb.RUN_STATUS_INVALID)


class LeaseRules(RuleBasedStateMachine):
    def __init__(self, write, caller):
        super().__init__()
        self.write, self.caller = write, caller
        request = pb.CreateExperimentRequest(subject=SUBJECT, dataset="cases", candidate="1")
        self.id = write(lifecycle.create, caller, request).experiment.id
        self.runs = [Run() for _ in range(RUNS)]
        self.is_cancelled = False
        self.claims, self.accepted = [], set()  # each a worker and a claim's key
        self.holders, self.memories, self.leased_streams = {}, {}, set()
        for worker in WORKERS:
            self.reconnect(worker, lists_its_claims=False)

    def teardown(self):
        self.write(lifecycle.cancel, self.caller, self.id)

    @rule(worker=workers, credit=st.integers(1, RUNS))
    def claim(self, worker, credit):
        self.end_backoffs()
        free = [run for run in self.runs if run.is_free and not self.is_cancelled]
        holder = self.holders[worker]
        retries_are_due = any(run.attempt for run in free)
        order = Order(wants=[(holder, credit)], subject=SUBJECT, retries_are_due=retries_are_due)

        granted = self.exchange(worker, order).claims

        assert len(granted) <= credit
        if all(run.losses_if_handed_on < SUSPECT_LOSSES for run in self.runs):
            assert len(granted) == min(credit, len(free))
        for key in granted:
            run = self.runs[key[1]]
            assert run.is_free
            assert not self.is_cancelled
            assert run.losses_if_handed_on < LOSSES
            run.attempt, run.losses = run.attempt + 1, run.losses_if_handed_on
            run.worker, run.stream = worker, holder.stream_id
            assert key[2] == run.attempt
            self.claims.append((worker, key))
        # A run that is out of losses ends in its turn, which this claim may not have reached.
        for number in self.stored_results():
            run = self.runs[number]
            if run.is_free and run.losses_if_handed_on == LOSSES:
                run.give_up()

    @precondition(lambda self: self.claims)
    @rule(age=ages, by_its_worker=st.booleans())
    def send_output(self, age, by_its_worker):
        worker, key = self.past_claim(age)
        sender = worker if by_its_worker else next(w for w in WORKERS if w != worker)
        output = f'"{sender}, attempt {key[2]}"'
        if run := self.send(sender, key, output_json=output):
            run.finish(pb.RUN_STATUS_COMPLETED, output)

    @precondition(lambda self: self.claims)
    @rule(age=ages, kind=error_kinds)
    def send_error(self, age, kind):
        if run := self.send(*self.past_claim(age), error=RunError(kind=f"ERROR_KIND_{kind}")):
            run.let_go()
            run.failures += kind != "RATE_LIMITED"
            run.agent_failed |= kind == "AGENT"
            if run.failures == ATTEMPTS:
                run.give_up()

    @precondition(lambda self: self.claims)
    @rule(age=ages)
    def release(self, age):
        worker, key = self.past_claim(age)
        self.exchange(worker, Order(releases=[(self.holders[worker], key)]))
        if run := self.claimed(worker, key):
            run.let_go()

    @rule(worker=workers)
    def expire(self, worker):
        stream = self.holders[worker].stream_id
        self.execute(update(streams).where(streams.c.id == stream).values(expires_at=0))
        self.leased_streams.discard(stream)
        self.write(expiry.expire_leases, LEASE)
        for run in self.runs:
            if run.stream not in self.leased_streams:
                run.stream = None

    @rule(worker=workers, lists_its_claims=st.booleans())
    def reconnect(self, worker, lists_its_claims):
        listed = [key for _, key in self.claims if lists_its_claims]  # stale ones and others' too
        hello = Hello(worker_id=worker, subjects=[SUBJECT], claims=map(claim_id, listed))
        holder = self.write(terms.admit, self.caller.project_id, hello, LEASE).holder
        if earlier := self.holders.get(worker):
            self.leased_streams.discard(earlier.stream_id)
        self.holders[worker] = holder
        self.leased_streams.add(holder.stream_id)
        for key in listed:
            if run := self.claimed(worker, key):
                run.stream = holder.stream_id

    @precondition(lambda self: self.claims and not self.is_cancelled)
    @rule()
    def cancel(self):
        self.write(lifecycle.cancel, self.caller, self.id)
        self.is_cancelled = not all(run.status for run in self.runs)
        for run in self.runs:
            run.let_go()

    @precondition(lambda self: self.is_cancelled or self.invalid_runs())
    @rule()
    def resume(self):
        self.write(lifecycle.resume, self.caller, pb.ResumeExperimentRequest(id=self.id))
        self.is_cancelled = False
        for number in self.invalid_runs():
            self.runs[number] = Run(attempt=self.runs[number].attempt)

    @precondition(lambda self: not self.is_cancelled)
    @rule(worker=workers, times=st.integers(2, LOSSES))
    def lose_a_run_repeatedly(self, worker, times):
        """Single steps seldom reach the end of a budget."""
        for _ in range(times):
            self.claim(worker, RUNS)
            self.expire(worker)

    @precondition(lambda self: self.claims and not self.is_cancelled)
    @rule(worker=workers, kind=error_kinds)
    def fail_a_run_repeatedly(self, worker, kind):
        for _ in range(ATTEMPTS):
            self.claim(worker, 1)
            self.send_error(0, kind)

    @invariant()
    def results_are_the_models(self):
        assert self.stored_results() == {
            number: (run.attempt, run.status, run.agent_failed, run.output)
            for number, run in enumerate(self.runs)
            if run.status
        }

    @invariant()
    def claims_are_the_models(self):
        rows = self.rows(select(open_runs).where(open_runs.c.experiment_id == self.id))
        assert {
            row.number: (row.attempt, row.worker, row.stream_id if row.due_at is None else None)
            for row in rows
        } == {
            number: (run.attempt, run.worker, run.stream)
            for number, run in enumerate(self.runs)
            if run.attempt and not run.status
        }

    @invariant()
    def experiment_is_done_once_every_run_is(self):
        ((state,),) = self.rows(select(experiments.c.state).where(experiments.c.id == self.id))
        assert (state == pb.EXPERIMENT_STATE_DONE) == all(run.status for run in self.runs)

    def past_claim(self, age):
        return self.claims[-1 - age % len(self.claims)]

    def claimed(self, worker, key):
        run = self.runs[key[1]]
        return run if (run.worker, run.attempt) == (worker, key[2]) else None

    def invalid_runs(self):
        return [n for n, run in enumerate(self.runs) if run.status == pb.RUN_STATUS_INVALID]

    def send(self, worker, key, **result):
        """Check the Ack, and return the run if this result is news."""
        submission = submissions.accept(RunResult(claim=claim_id(key), **result))
        ack = self.exchange(worker, Order(results=[(self.holders[worker], [submission])])).frame.ack
        if run := self.claimed(worker, key):
            self.accepted.add((worker, key))
        is_stored = (worker, key) in self.accepted
        assert (len(ack.stored), len(ack.refused)) == (is_stored, not is_stored)
        return run

    def exchange(self, worker, order):
        """Each worker is on a server of its own, whose memory the other steps leave stale."""
        order.memory = self.memories.get(worker)
        receipt = self.write.commit({self.id: order})
        self.memories[worker] = receipt.progress[self.id].ledger.memory(order.memory)
        return receipt.deliveries[self.holders[worker].stream_id]

    def end_backoffs(self):
        waiting = update(open_runs).where(open_runs.c.experiment_id == self.id)
        # In the order of their numbers, as Hypothesis must be able to repeat a sequence.
        waiting = waiting.where(open_runs.c.due_at.is_not(None))
        self.execute(waiting.values(due_at=open_runs.c.number))

    def stored_results(self):
        rows = self.rows(select(runs).where(runs.c.experiment_id == self.id))
        return {r.number: (r.attempt, r.status, r.agent_failed, r.output_json) for r in rows}

    def rows(self, query):
        return self.write(lambda tx: tx.all(query))

    def execute(self, statement):
        self.write(lambda tx: tx.execute(statement).rowcount)


@pytest.fixture
def admin_key(tmp_path, database_url):
    """A server makes the dataset and the version, and then stops, to leave the ledger alone."""
    settings = ServerSettings(tmp_path, database_url=database_url)
    with embedded(settings) as endpoint, contextlib.closing(Api(endpoint)) as api:
        api.experiment(RUNS)
    return endpoint.api_key


@pytest.fixture
def write(tmp_path, database_url, admin_key):
    with asyncio.Runner() as runner:
        stack = contextlib.AsyncExitStack()
        opening = open_database(database_url, DataDir(tmp_path).database_file)
        db = runner.run(stack.enter_async_context(opening))

        def write(*call):
            return runner.run(db.write(*call))

        write.commit = lambda orders: runner.run(commit(db, orders))
        yield write
        runner.run(stack.aclose())


def test_ledger_follows_the_lease_rules(write, admin_key):
    caller = write(keys.authenticate, admin_key)
    run_state_machine_as_test(
        lambda: LeaseRules(write, caller),
        settings=settings(
            max_examples=30, stateful_step_count=25, suppress_health_check=[HealthCheck.too_slow]
        ),
    )
