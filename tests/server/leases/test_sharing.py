"""Which worker is given which runs, and when."""

import json

from evalplane import limits
from tests.support.raw import SUBJECT, failure, item, result


def test_work_is_pushed_to_a_waiting_worker_up_to_its_credit(api):
    api.CreateVersion(subject=SUBJECT, content_json="{}")
    worker = api.worker()
    worker.send(claim={"credit": 4})

    api.experiment(10)

    assert len(worker.next_runs()) == 4
    assert len(api.worker("other").claim_now()) == 6


def test_each_version_is_sent_once(api):
    api.experiment(10, baseline="1")
    worker = api.worker()

    given = worker.claim_now(3) + worker.claim_now()

    assert {run.version_id for run in given} == {f"{SUBJECT}@1", f"{SUBJECT}@2"}
    contents = sorted(version.content_json for version in worker.versions)
    assert contents == ['{"tone":"new"}', '{"tone":"old"}']


def test_worker_serves_only_its_subjects_and_pool(api):
    api.experiment(1, pool="laptop")
    api.experiment(2, subject="harness:other", dataset="other")

    assert not api.worker("team").claim_now()
    assert len(api.worker("laptop", pool="laptop").claim_now()) == 1


def test_small_experiment_is_not_starved_by_a_huge_one(api):
    api.experiment(5000, dataset="huge")
    worker = api.worker()
    worker.complete(*map(result, worker.claim_now(5)))
    small = api.experiment(10, dataset="small")

    turns = [worker.claim_now(5)[0].claim.experiment_id == small.id for _ in range(4)]

    assert turns == [True, False, True, False]


def test_answer_now_waits_for_a_run_that_is_backing_off(api):
    api.experiment(1)
    worker = api.worker()
    worker.complete(failure(worker.claim_now()[0], "INFRASTRUCTURE"))

    assert [run.claim.attempt for run in worker.claim_now()] == [2]
    assert not worker.claim_now()


def test_credit_lapses_with_its_answer_and_can_be_withdrawn(api):
    api.experiment(1, dataset="first")
    answered, withdrawn = api.worker("answered"), api.worker("withdrawn")
    (run,) = answered.claim_now(50)
    withdrawn.send(claim={"credit": 50})
    withdrawn.send(claim={"withdraw": True})
    assert withdrawn.complete(result(run)).refused

    api.experiment(7, dataset="second")

    assert len(api.worker("third").claim_now()) == 7


def test_large_items_travel_in_frames_that_fit(api):
    large = "x" * (limits.PAYLOAD_BYTES - 100)
    api.experiment(1)
    for n in range(5):
        api.import_items([item(f"{n}{large}")], "large")
    experiment = api.CreateExperiment(subject=SUBJECT, dataset="large", candidate="1").experiment
    worker = api.worker()

    while runs := worker.claim_now():
        for run in runs:
            worker.complete(result(run, output_json=run.item.input_json))

    outputs = sorted(json.loads(run.output_json) for run in api.runs(experiment))
    assert outputs == [f"{n}{large}" for n in range(5)]


def test_connected_workers_are_listed_with_what_they_hold(api):
    api.experiment(3)
    api.worker(code_revision="abc").claim_now(2)

    (worker,) = api.ListWorkers().workers

    assert (worker.worker_id, worker.code_revision, worker.claims) == ("w", "abc", 2)
