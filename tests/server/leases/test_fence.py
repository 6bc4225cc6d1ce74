"""One valid claim and one accepted result per run, whatever the workers do."""

import pytest
from sqlalchemy import select

from evalplane.v1 import experiments_pb2, leases_pb2, runs_pb2
from evalplane_server.db import NOW
from evalplane_server.experiments.tables import open_runs
from evalplane_server.leases import expiry
from evalplane_server.leases.tables import expiry_clock, streams
from tests.support.raw import failure, refused, result


def test_result_is_acknowledged_and_stored_once_however_often_it_is_sent(api):
    experiment, worker = api.experiment(1), api.worker()
    (run,) = worker.claim_now()

    assert worker.complete(result(run, 1), result(run, 0)).stored == [run.claim, run.claim]
    assert worker.complete(result(run, 0)).stored == [run.claim]

    assert [run.scores[0].value for run in api.runs(experiment)] == [1]


def test_error_sent_twice_costs_one_attempt(api):
    experiment, worker = api.experiment(1), api.worker()
    (run,) = worker.claim_now()

    for _ in range(3):
        assert worker.complete(failure(run)).stored == [run.claim]
    worker.finish()

    (stored,) = api.runs(experiment)
    assert (stored.attempts, len(stored.failed_attempts)) == (2, 1)


def test_late_result_from_reassigned_claim_is_refused(api, backstage):
    experiment, first, second = api.experiment(1), api.worker("first"), api.worker("second")
    (lost,) = first.claim_now()

    backstage.end_lease("first")
    (again,) = second.wait_for_runs(1)

    assert again.claim.attempt == 2
    (abort,) = first.next("aborts")
    assert (abort.claim, abort.reason) == (lost.claim, leases_pb2.ABORT_REASON_REASSIGNED)
    (refusal,) = first.complete(result(lost, 0)).refused
    assert refusal.reason == leases_pb2.REFUSAL_REASON_CLAIM_ENDED
    second.complete(result(again, 1))
    assert first.complete(result(lost, 0)).refused
    (stored,) = api.runs(experiment)
    assert (stored.worker_id, stored.scores[0].value) == ("second", 1)
    assert stored.failed_attempts[0].error.kind == runs_pb2.ERROR_KIND_WORKER_LOST


def test_earlier_attempt_of_the_same_worker_is_refused(api):
    api.experiment(1)
    worker = api.worker()
    (first,) = worker.claim_now()
    worker.send(release={"claims": [first.claim]})
    (second,) = worker.claim_now()

    assert worker.complete(result(first)).refused
    assert worker.complete(result(second)).stored


def test_another_workers_claim_cannot_be_completed_or_released(api):
    api.experiment(1)
    holder, other = api.worker("holder"), api.worker("other")
    (run,) = holder.claim_now()

    other.send(release={"claims": [run.claim]})

    assert other.complete(result(run)).refused
    assert holder.complete(result(run)).stored


def test_another_projects_worker_of_the_same_name_is_refused(api):
    api.experiment(2)
    holder = api.worker("w")
    held, done = holder.claim_now()
    holder.complete(result(done))
    other = api.with_key(api.CreateProject(name="other").secret)
    other.CreateVersion(subject="harness:desk", content_json="{}")

    stranger = other.worker("w", claims=[held.claim])

    assert len(stranger.complete(result(held), result(done)).refused) == 2
    assert not stranger.claim_now()
    assert holder.complete(result(held)).stored
    stranger.vanish()


def test_claim_that_never_was_is_refused_and_the_stream_lives_on(api):
    api.experiment(1)
    worker = api.worker()
    invented = leases_pb2.AssignedRun(claim={"experiment_id": 2**62, "run": -1, "attempt": 1})

    assert worker.complete(result(invented)).refused
    assert len(worker.finish()) == 1


def test_late_result_is_accepted_while_the_run_has_not_been_handed_on(api, backstage):
    experiment, worker = api.experiment(1), api.worker()
    (run,) = worker.claim_now()
    backstage.end_lease("w")
    backstage.write(expiry.expire_leases, 30)
    assert backstage.rows(select(open_runs))[0].due_at is not None

    assert worker.complete(result(run)).stored

    (stored,) = api.runs(experiment)
    assert (stored.attempts, list(stored.failed_attempts)) == (1, [])


def test_heartbeat_wins_back_a_claim_that_has_not_been_handed_on(api, backstage):
    api.experiment(2)
    worker = api.worker()
    kept, done = worker.claim_now()
    backstage.end_lease("w")
    backstage.write(expiry.expire_leases, 30)

    worker.heartbeat(kept, done)
    worker.complete(result(done))

    assert not api.worker("other").claim_now()
    assert worker.complete(result(kept)).stored


def test_reconnected_worker_keeps_the_claims_that_it_lists_and_loses_the_rest(api):
    api.experiment(2)
    earlier = api.worker()
    kept, forgotten = earlier.claim_now()

    later = api.worker(claims=[kept.claim])

    assert earlier.ending()[0] == "UNAVAILABLE"
    (again,) = api.worker("other").wait_for_runs(1)
    assert (again.claim.run, again.claim.attempt) == (forgotten.claim.run, 2)
    assert later.complete(result(kept)).stored


def test_reconnected_worker_is_told_of_a_claim_that_was_handed_on_meanwhile(api, backstage):
    api.experiment(1)
    (run,) = api.worker().claim_now()
    backstage.end_lease("w")
    api.worker("other").wait_for_runs(1)

    (abort,) = api.worker(claims=[run.claim]).next("aborts")

    assert abort.claim == run.claim


def test_broken_stream_shortens_its_lease_to_five_seconds(api, backstage):
    api.experiment(1)
    worker = api.worker()
    worker.claim_now()

    worker.vanish()

    api.worker("other").wait_for_runs(1)
    lease = select(streams.c.expires_at - streams.c.connected_at).where(streams.c.worker == "w")
    assert 5 <= backstage.rows(lease)[0][0] < 30


def test_every_lease_gets_a_fresh_term_after_a_time_without_a_server(api, backstage):
    api.experiment(1)
    api.worker().claim_now()

    def after_an_hour_of_outage(tx):
        tx.execute(expiry_clock.update().values(checked_at=NOW - 3600))
        tx.execute(streams.update().values(expires_at=NOW - 3590))
        return expiry.expire_leases(tx, 30), tx.scalar(select(streams.c.expires_at - NOW))

    lapsed, term = backstage.write(after_an_hour_of_outage)

    assert lapsed == 0
    assert 25 < term <= 30


def test_goodbye_releases_claims_at_no_cost(api):
    experiment, worker = api.experiment(2), api.worker()
    done, _ = worker.claim_now()

    worker.send(complete={"results": [result(done)]}, goodbye={})

    assert worker.ending()[0] == "OK"
    assert worker.next("ack").stored == [done.claim]
    assert len(api.worker("other").finish()) == 1
    assert not any(run.failed_attempts for run in api.runs(experiment))


@pytest.mark.usefixtures("doubts_ripen_at_once")
def test_claim_left_out_of_heartbeats_is_handed_on(api, backstage):
    api.experiment(2)
    worker = api.worker()
    kept, dropped = worker.claim_now()
    backstage.age_runs(31)

    worker.heartbeat(kept)
    worker.heartbeat(kept)

    assert [run.claim.run for run in api.worker("other").wait_for_runs(1)] == [dropped.claim.run]
    assert worker.complete(result(kept)).stored


def test_cancel_aborts_runs_in_flight_and_refuses_their_results(api):
    experiment, worker = api.experiment(5), api.worker()
    done, running = worker.claim_now(2)
    worker.complete(result(done))

    cancelled = api.CancelExperiment(id=experiment.id).experiment

    assert (cancelled.state, cancelled.finished_runs) == (
        experiments_pb2.EXPERIMENT_STATE_CANCELLED,
        1,
    )
    (abort,) = worker.next("aborts")
    assert (abort.claim, abort.reason) == (running.claim, leases_pb2.ABORT_REASON_CANCELLED)
    assert worker.complete(result(running)).refused
    assert not worker.claim_now()
    api.ResumeExperiment(id=experiment.id)
    assert len(worker.finish()) == 4


def test_process_whose_worker_id_is_taken_over_is_told_for_good(api):
    api.experiment(1)
    first = api.worker(process=1)
    api.worker(process=2)
    assert first.ending() == ("INVALID_ARGUMENT", 'another process has taken the worker id "w"')


def test_unknown_subject_is_refused_by_name(api):
    with refused("NOT_FOUND", '"harness:typo"'):
        api.worker(subjects=["harness:typo"])


def test_stream_must_begin_with_a_hello(api):
    with refused("INVALID_ARGUMENT", "hello"):
        list(api.Work([leases_pb2.WorkerFrame(claim={"credit": 1})]))
