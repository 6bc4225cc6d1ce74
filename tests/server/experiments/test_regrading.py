"""A regrade scores stored outputs, and keeps all else of their runs."""

import pytest

from evalplane.v1 import experiments_pb2 as pb
from evalplane.v1.runs_pb2 import ERROR_KIND_GRADER, Score
from evalplane_server.leases import queues
from tests.support.raw import failure, refused, result

COMPLETED, FAILED, INVALID = pb.RUN_STATUS_COMPLETED, pb.RUN_STATUS_FAILED, pb.RUN_STATUS_INVALID


def named(run):
    output = f'"{run.version_id} {run.item.input_json} {run.trial}"'
    return result(run, 0, output_json=output, usage={"cost_usd": 0.5}, seconds=7)


def rescored(run):
    score = Score(name="new", value=1, comment=run.output_json)
    return result(run, scores=[score], output_json='"other"', usage={"cost_usd": 9}, seconds=1)


def regrade(api, source, outcome=rescored):
    experiment = api.RegradeExperiment(id=source.id).experiment
    return experiment, api.worker("grader", regrades=True).finish(outcome)


def test_each_run_keeps_its_output_and_cost_and_gets_the_score_of_that_output(api):
    source = api.experiment(4, baseline="1", trials=2)
    api.worker().finish(named)
    before = api.runs(source)

    experiment, _ = regrade(api, source)

    def kept(run):
        return run.item, run.arm, run.trial, run.output_json, run.usage, run.seconds

    after = api.runs(experiment)
    assert api.settled(experiment).state == pb.EXPERIMENT_STATE_DONE
    assert experiment.regraded_experiment_id == source.id
    assert list(map(kept, after)) == list(map(kept, before))
    assert [list(run.scores) for run in after] == [
        [Score(name="new", value=1, comment=run.output_json)] for run in before
    ]
    assert api.GetReport(id=experiment.id).report.baseline.scores[0].mean == 1
    assert api.runs(source) == before


@pytest.mark.parametrize("retried", ["agent", "grader"])
def test_report_has_the_first_experiments_cost_however_often_either_was_tried(api, retried):
    def at_second_attempt(outcome):
        usage = {"cost_usd": 2, "input_tokens": 30}
        return lambda run: failure(run, usage=usage) if run.claim.attempt == 1 else outcome(run)

    def spend(experiment):
        arm = api.GetReport(id=experiment.id).report.candidate
        return arm.cost_usd, arm.tokens

    source = api.experiment(2)
    api.worker().finish(at_second_attempt(named) if retried == "agent" else named)
    outcome = at_second_attempt(rescored) if retried == "grader" else rescored

    first, _ = regrade(api, source, outcome)
    second, _ = regrade(api, first, outcome)

    assert spend(source)[0].total == (5 if retried == "agent" else 1)
    assert spend(first) == spend(second) == spend(source)


def test_large_outputs_can_be_regraded_again_and_again(api, monkeypatch):
    monkeypatch.setattr(queues, "_BYTES_PER_TURN", 4000)  # four times the largest output
    experiment = api.experiment(1)
    api.worker().finish(lambda run: result(run, output_json=f'"{"x" * 998}"'))

    for _ in range(5):
        experiment = api.RegradeExperiment(id=experiment.id).experiment
        grader = api.worker("grader", regrades=True)
        grader.complete(*map(result, grader.wait_for_runs(1)))


def test_workers_that_run_agents_and_those_that_regrade_get_only_their_own(api):
    source, agent = api.experiment(1), api.worker()
    grader = api.worker("grader", regrades=True)
    assert not grader.claim_now()
    agent.finish()

    api.RegradeExperiment(id=source.id)

    assert not agent.claim_now()
    assert len(grader.claim_now()) == 1


def test_agents_failures_still_count_and_an_unread_output_gets_another_chance(api):
    def first_time(run):
        match run.claim.run, run.claim.attempt:
            case 0, _:
                return failure(run, final=True)
            case 1, _:
                return failure(run, "INFRASTRUCTURE", final=True)
            case 2, 1:
                return failure(run)
            case 3, _:
                return result(run, error={"kind": ERROR_KIND_GRADER, "final": True})
        return result(run)

    source = api.experiment(4)
    api.worker().finish(first_time)

    experiment, given = regrade(api, source)

    assert sorted(run.claim.run for run in given) == [2, 3]
    assert [(run.status, run.agent_failed) for run in api.runs(experiment)] == [
        (FAILED, True),
        (INVALID, False),
        (COMPLETED, True),
        (COMPLETED, False),
    ]
    assert api.GetReport(id=experiment.id).report.candidate.scores[0].mean == 1 / 3


def test_regrade_ends_when_no_run_has_an_output(api):
    source = api.experiment(3)
    api.worker().finish(lambda run: failure(run, final=True))

    experiment, given = regrade(api, source)

    assert not given
    assert api.settled(experiment).state == pb.EXPERIMENT_STATE_DONE


def test_error_in_a_regrade_is_never_the_agents_and_a_resume_grades_again(api):
    source = api.experiment(1)
    api.worker().finish(named)

    experiment, _ = regrade(api, source, lambda run: failure(run, "AGENT", final=True))

    (run,) = api.runs(experiment)
    assert (run.status, run.agent_failed) == (INVALID, False)
    assert run.failed_attempts[0].error.kind == ERROR_KIND_GRADER
    api.ResumeExperiment(id=experiment.id)
    api.worker("second", regrades=True).finish(rescored)
    assert api.runs(experiment)[0].status == COMPLETED


def test_score_is_not_stored_beside_an_output_that_came_later(api):
    source, agent = api.experiment(1), api.worker()
    agent.finish(lambda run: result(run, error={"kind": ERROR_KIND_GRADER, "final": True}))
    experiment = api.RegradeExperiment(id=source.id).experiment
    grader = api.worker("grader", regrades=True)
    (grading,) = grader.claim_now()
    api.ResumeExperiment(id=source.id)
    agent.finish(named)

    grader.complete(rescored(grading))

    (run,) = api.runs(experiment)
    assert (run.status, list(run.scores)) == (INVALID, [])


def test_cancelled_experiment_is_regraded_up_to_its_first_gap(api):
    source, worker = api.experiment(5, baseline="1"), api.worker()
    with refused("FAILED_PRECONDITION", "has not ended"):
        api.RegradeExperiment(id=source.id)
    worker.complete(*(named(run) for run in worker.claim_now() if run.claim.run != 5))
    api.CancelExperiment(id=source.id)

    experiment, given = regrade(api, source)

    assert (experiment.items, len(given)) == (2, 4)


def test_experiment_that_finished_nothing_is_refused(api):
    source = api.experiment(1)
    api.CancelExperiment(id=source.id)
    with refused("FAILED_PRECONDITION", "nothing to grade"):
        api.RegradeExperiment(id=source.id)


def test_only_an_admin_regrades_a_holdout_and_its_runs_stay_sealed(api):
    source = api.experiment(10, split="SPLIT_HOLDOUT")
    api.worker().finish(named)
    with refused("PERMISSION_DENIED", "holdout"):
        api.as_role("approver").RegradeExperiment(id=source.id)

    experiment, _ = regrade(api, source)

    with refused("PERMISSION_DENIED"):
        api.ListRuns(id=experiment.id)
    assert "holdout.regrade" in [event.action for event in api.ListAuditEvents().events]
