"""What each kind of error costs a run."""

import json

import pytest

from evalplane import limits
from evalplane.v1 import experiments_pb2 as pb
from evalplane.v1 import leases_pb2, runs_pb2
from evalplane.v1.runs_pb2 import RunError, Score
from evalplane_server.experiments.tables import OpenRun, open_runs
from evalplane_server.leases import rules
from evalplane_server.leases.pace import Pace
from tests.support.raw import failure, result


@pytest.fixture(autouse=True)
def no_jitter_or_backoff(monkeypatch):
    monkeypatch.setattr(rules.random, "uniform", lambda low, high: 0)


@pytest.mark.parametrize(
    ("kind", "status"),
    [
        ("AGENT", pb.RUN_STATUS_FAILED),
        ("UNSPECIFIED", pb.RUN_STATUS_FAILED),
        ("GRADER", pb.RUN_STATUS_INVALID),
        ("INFRASTRUCTURE", pb.RUN_STATUS_INVALID),
    ],
)
def test_run_that_always_throws_gets_three_attempts(api, kind, status):
    experiment = api.experiment(1)

    given = api.worker().finish(lambda run: failure(run, kind, "no\0luck" + "!" * 20_000))

    assert [run.claim.attempt for run in given] == [1, 2, 3]
    (run,) = api.runs(experiment)
    assert run.status == status
    message = run.failed_attempts[2].error.message
    assert (message[:10], len(message)) == ("no\\x00luck", limits.ERROR_CHARACTERS)
    assert api.settled(experiment).state == pb.EXPERIMENT_STATE_DONE


def test_agent_error_is_not_hidden_by_later_outages(api):
    experiment = api.experiment(1)

    api.worker().finish(
        lambda run: failure(run, "AGENT" if run.claim.attempt == 1 else "INFRASTRUCTURE")
    )

    assert api.runs(experiment)[0].status == pb.RUN_STATUS_FAILED


def test_rate_limits_and_releases_cost_no_attempt(api):
    experiment, worker = api.experiment(1), api.worker()
    for _ in range(4):
        (run,) = worker.claim_now()
        worker.complete(failure(run, "RATE_LIMITED", retry_after_seconds=0.01))
        (run,) = worker.claim_now()
        worker.send(release={"claims": [run.claim]})

    worker.finish()

    (run,) = api.runs(experiment)
    assert (run.status, run.agent_failed, run.attempts) == (pb.RUN_STATUS_COMPLETED, False, 9)


def test_rate_limit_that_never_lifts_makes_the_run_invalid(api, backstage):
    experiment, worker = api.experiment(1), api.worker()
    (run,) = worker.claim_now()
    worker.complete(failure(run, "RATE_LIMITED"))
    backstage.age_runs(rules.RATE_LIMIT_PATIENCE_SECONDS + 1)

    given = worker.finish(lambda run: failure(run, "RATE_LIMITED", retry_after_seconds=0.01))

    assert len(given) == 3
    assert api.runs(experiment)[0].status == pb.RUN_STATUS_INVALID


def test_rate_limit_halves_the_runs_that_a_worker_is_given(api):
    api.experiment(40)
    worker = api.worker()

    worker.complete(*(failure(run, "RATE_LIMITED") for run in worker.claim_now(16)))

    assert len(worker.claim_now(16)) == 8


def test_pace_obeys_retry_after_and_recovers():
    pace = Pace()
    pace.rate_limited(RunError(retry_after_seconds=7), in_flight=10, now=100)
    assert (pace.paused_until, pace.window) == (107, 5)
    pace.completed(20)
    assert pace.window == 10


def test_backoff_grows_with_each_failure(monkeypatch):
    monkeypatch.setattr(rules.random, "uniform", lambda low, high: high)
    outage = RunError(kind=runs_pb2.ERROR_KIND_INFRASTRUCTURE)
    once, _ = rules.after_error(OpenRun(1, 0, 1, 1, "w", 0), outage, now=0)
    twice, _ = rules.after_error(once, outage, now=0)
    assert (once.due_at, twice.due_at) == (1, 4)


@pytest.mark.usefixtures("doubts_ripen_at_once")
def test_run_past_its_timeout_is_aborted_and_has_failed(api, backstage):
    experiment, worker = api.experiment(2), api.worker()
    slow, done = worker.claim_now()
    backstage.age_runs(602)

    worker.heartbeat(slow, done)
    worker.complete(result(done))
    worker.heartbeat(slow, done)

    (abort,) = worker.next("aborts")
    assert (abort.claim, abort.reason) == (slow.claim, leases_pb2.ABORT_REASON_TIMED_OUT)
    api.settled(experiment)
    timed_out, completed = api.runs(experiment)
    assert (timed_out.status, completed.status) == (pb.RUN_STATUS_FAILED, pb.RUN_STATUS_COMPLETED)
    assert timed_out.failed_attempts[0].error.message == "the run timed out after 600 s"
    assert timed_out.seconds == 600
    assert worker.complete(result(slow)).refused


def test_heartbeats_that_piled_up_in_a_stall_time_nothing_out(api, backstage, monkeypatch):
    monkeypatch.setattr("evalplane_server.leases.conversation.DOUBT_SECONDS", 60)
    experiment, worker = api.experiment(1), api.worker()
    (run,) = worker.claim_now()
    backstage.age_runs(602)

    for _ in range(3):
        worker.heartbeat(run)

    assert worker.complete(result(run)).stored
    assert api.runs(experiment)[0].status == pb.RUN_STATUS_COMPLETED


def test_result_kept_through_a_long_outage_is_not_timed_out(api, backstage):
    experiment = api.experiment(1)
    (run,) = api.worker().claim_now()
    backstage.age_runs(3600)

    worker = api.worker(claims=[run.claim])
    worker.heartbeat(run)
    worker.complete(result(run))

    assert api.runs(experiment)[0].status == pb.RUN_STATUS_COMPLETED


def test_run_that_kills_its_workers_does_not_take_its_neighbours_along(api):
    experiment, worker = api.experiment(6), api.worker()
    while api.GetExperiment(id=experiment.id).experiment.state == pb.EXPERIMENT_STATE_RUNNING:
        runs = worker.claim_now()
        if any(run.item.input_json == "0" for run in runs):
            worker = api.worker()  # the same process id, back without its claims
        elif runs:
            worker.complete(*map(result, runs))

    stored = {run.item.input_json: run for run in api.runs(experiment)}
    killer = stored.pop("0")
    assert (killer.status, killer.attempts) == (pb.RUN_STATUS_INVALID, rules.LOSSES)
    assert {run.status for run in stored.values()} == {pb.RUN_STATUS_COMPLETED}


def test_often_lost_run_joins_no_other_such_run_and_has_its_last_chance_alone(api, backstage):
    api.experiment(3)
    worker = api.worker()
    worker.send(release={"claims": [run.claim for run in worker.claim_now()]})
    worker.complete(result(leases_pb2.AssignedRun()))  # answered after the release
    for number, losses in enumerate([3, 3, 4]):
        this = open_runs.update().where(open_runs.c.number == number)
        backstage.execute(this.values(losses=losses, due_at=number))
    (first,) = worker.claim_now(1)
    worker.send(claim={"credit": 5})

    (second,) = api.worker("second").claim_now()
    (last,) = api.worker("third").claim_now()

    assert {first.claim.run, second.claim.run, last.claim.run} == {0, 1, 2}
    assert not rules.may_join(0, company=4, has_fresh_runs=False)
    assert not rules.may_join(4, company=None, has_fresh_runs=True)


def test_streak_of_outages_pauses_the_experiment_and_says_why(api):
    experiment, worker = api.experiment(100), api.worker()

    worker.complete(
        *(failure(run, "INFRASTRUCTURE", "HTTP 401\ntrace") for run in worker.claim_now(12))
    )

    paused = api.settled(experiment)
    assert paused.state == pb.EXPERIMENT_STATE_PAUSED
    assert paused.state_reason == "12 runs in a row met an infrastructure error, the last: HTTP 401"
    assert not worker.claim_now()
    api.ResumeExperiment(id=experiment.id)
    assert len(worker.finish()) == 100


def test_quick_outages_among_slow_answers_do_not_pause(api):
    experiment, worker = api.experiment(64), api.worker()
    runs = worker.claim_now()

    worker.complete(*(failure(run, "INFRASTRUCTURE") for run in runs[:15]))
    worker.complete(*map(result, runs[15:]))
    worker.finish()

    assert api.settled(experiment).state == pb.EXPERIMENT_STATE_DONE


MALFORMED = {
    "NaN": ({"scores": [Score(name="s", value=float("nan"))]}, pb.RUN_STATUS_INVALID),
    "twice": ({"scores": [Score(name="s", value=1)] * 2}, pb.RUN_STATUS_INVALID),
    "printable": ({"scores": [Score(name="a\0", value=1)]}, pb.RUN_STATUS_INVALID),
    "257 scores": ({"scores": [Score(name=f"s{n}") for n in range(257)]}, pb.RUN_STATUS_INVALID),
    "cost_usd": ({"usage": {"cost_usd": float("inf")}}, pb.RUN_STATUS_INVALID),
    "not JSON": ({"output_json": "{'a': NaN}"}, pb.RUN_STATUS_FAILED),
    "200 levels": ({"output_json": "[" * 201 + "]" * 201}, pb.RUN_STATUS_FAILED),
    "16 MiB": ({"output_json": json.dumps("x" * limits.PAYLOAD_BYTES)}, pb.RUN_STATUS_FAILED),
}


def test_malformed_result_fails_its_own_run_and_the_stream_lives_on(api):
    experiment, worker = api.experiment(len(MALFORMED) + 1), api.worker()
    *runs, sound = worker.claim_now()
    deepest = "[" * 200 + "]" * 200

    ack = worker.complete(
        *(result(run, **fields) for run, (fields, _) in zip(runs, MALFORMED.values(), strict=True)),
        result(sound, output_json=deepest),
    )

    assert ack.stored == [sound.claim]
    *stored, last = api.runs(experiment)
    assert last.output_json == deepest
    for cause, refusal, run in zip(MALFORMED, ack.refused, stored, strict=True):
        assert cause in refusal.message
        assert (run.status, run.attempts) == (MALFORMED[cause][1], 1)
        assert run.failed_attempts[0].error.message == refusal.message
    assert stored[0].output_json == '"ok"'
