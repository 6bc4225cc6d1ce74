import pytest

from evalplane.v1 import experiments_pb2 as pb
from evalplane.v1.runs_pb2 import Score
from evalplane_server.leases import rules
from tests.support.raw import SUBJECT, failure, refused, result


@pytest.fixture(autouse=True)
def no_backoff(monkeypatch):
    monkeypatch.setattr(rules.random, "uniform", lambda low, high: 0)


def is_candidate(run):
    return run.version_id.endswith("@2")


def number(run):
    return int(run.item.input_json)


def twelve_wins_four_losses(run):
    return result(run, number(run) < 12 if is_candidate(run) else 12 <= number(run) < 16)


def test_report_gives_the_paired_difference_and_its_interval(api):
    experiment = api.experiment(50, baseline="1")
    api.worker().finish(twelve_wins_four_losses)

    report = api.GetReport(id=experiment.id).report

    assert [arm.scores[0].mean for arm in (report.candidate, report.baseline)] == [0.24, 0.08]
    (paired,) = report.comparisons
    assert (paired.wins, paired.losses, paired.ties) == (12, 4, 34)
    figures = [paired.difference, paired.interval.low, paired.interval.high]
    assert figures == pytest.approx([0.16, 0.00349, 0.31498], abs=1e-4)
    assert paired.finding == pb.FINDING_BETTER
    assert paired.conclusion.startswith('version 2 is better than version 1 on "correct"')
    assert not report.candidate.HasField("tokens")
    assert not report.notes
    assert api.GetReport(id=experiment.id).report == report


def test_every_item_runs_each_trial_of_each_arm_once(api):
    experiment = api.experiment(4, baseline="1", trials=3)
    api.worker().finish(lambda run: result(run, run.trial < 2, output_json=f'"{run.version_id}"'))

    runs = api.runs(experiment)

    assert len({(run.item.number, run.arm, run.trial) for run in runs}) == len(runs) == 24
    assert all((run.arm == pb.ARM_CANDIDATE) == ("@2" in run.output_json) for run in runs)
    score = api.GetReport(id=experiment.id).report.candidate.scores[0]
    assert score.items == 4
    assert list(score.pass_k) == pytest.approx([2 / 3, 1 / 3, 0])


def test_failed_runs_score_the_worst_and_invalid_ones_are_out_of_every_rate(api):
    experiment = api.experiment(5)

    def outcome(run):
        match number(run), run.claim.attempt:
            case (0, _) | (1, 1):
                return failure(run, "AGENT")
            case (2, _) | (3, 1):
                return failure(run, "INFRASTRUCTURE")
        return result(run)

    api.worker().finish(outcome)

    arm = api.GetReport(id=experiment.id).report.candidate
    assert (arm.runs, arm.failed, arm.recovered, arm.invalid) == (5, 2, 1, 1)
    (score,) = arm.scores
    assert (score.items, score.mean, score.mean_after_retries) == (4, 0.5, 0.75)


def test_unscored_run_is_not_a_zero(api):
    experiment = api.experiment(3)
    scores = [[Score(name="s", value=1, comment="fine")], [Score(name="s")], []]
    api.worker().finish(lambda run: result(run, scores=scores[number(run)]))

    (score,) = api.GetReport(id=experiment.id).report.candidate.scores

    assert (score.mean, score.items, score.invalid) == (1, 1, 2)
    assert all(list(run.scores) == scores[number(run)] for run in api.runs(experiment))


def test_usage_counts_failed_attempts_and_leaves_out_what_was_not_measured(api):
    experiment = api.experiment(3)

    def outcome(run):
        if number(run) == 2:
            return result(run)
        usage = {"input_tokens": 10, "output_tokens": 0}
        if (number(run), run.claim.attempt) == (0, 1):
            return failure(run, "GRADER", usage=usage)
        return result(run, usage=usage, seconds=2)

    api.worker().finish(outcome)

    arm = api.GetReport(id=experiment.id).report.candidate
    assert (arm.tokens.measured, arm.tokens.total, arm.tokens.mean) == (2, 30, 15)
    assert (arm.seconds.measured, arm.seconds.median) == (2, 2)
    assert not arm.HasField("cost_usd")


def test_report_says_when_code_revisions_were_mixed(api):
    experiment = api.experiment(3)
    old = api.worker("old", code_revision="aaa")
    old.complete(*map(result, old.claim_now(1)))
    api.worker("new", code_revision="bbb").finish()

    report = api.GetReport(id=experiment.id).report

    assert report.code_revisions == ["aaa", "bbb"]
    assert "mixed: bbb (2 runs), aaa (1 run)" in report.notes[0]


def test_resume_runs_only_the_invalid_runs_and_the_report_follows(api):
    experiment, worker = api.experiment(6), api.worker()
    kinds = {0: "GRADER", 1: "INFRASTRUCTURE", 2: "AGENT"}
    worker.finish(lambda run: failure(run, kinds[number(run)]) if number(run) < 3 else result(run))
    assert api.GetReport(id=experiment.id).report.candidate.invalid == 2

    assert api.ResumeExperiment(id=experiment.id).experiment.finished_runs == 4
    again = worker.finish()

    assert sorted((number(run), run.claim.attempt) for run in again) == [(0, 4), (1, 4)]
    arm = api.GetReport(id=experiment.id).report.candidate
    assert (arm.runs, arm.invalid, arm.failed) == (6, 0, 1)
    assert api.ResumeExperiment(id=experiment.id).experiment.state == pb.EXPERIMENT_STATE_DONE


def test_items_that_got_worse_are_listed_worst_first(api):
    experiment = api.experiment(8, baseline="1")
    api.worker().finish(lambda run: result(run, number(run) / 10 if is_candidate(run) else 0.5))

    first = api.ListRegressions(id=experiment.id, page_size=3)
    rest = api.ListRegressions(id=experiment.id, page_token=first.next_page_token)

    worse = [*first.regressions, *rest.regressions]
    assert [(r.item.input_json, r.candidate, r.baseline) for r in worse] == [
        (str(n), n / 10, 0.5) for n in range(5)
    ]
    runs = api.ListRuns(id=experiment.id, numbers=worse[0].runs).runs
    assert [run.item.input_json for run in runs] == ["0", "0"]
    with refused("INVALID_ARGUMENT", "the scores are correct"):
        api.ListRegressions(id=experiment.id, score="typo")


def test_experiment_warns_when_no_worker_has_asked_in_two_minutes(api, backstage):
    experiment = api.experiment(1)
    assert f"--subject {SUBJECT}" in experiment.warnings[0]

    api.worker("elsewhere", pool="laptop")
    assert api.GetExperiment(id=experiment.id).experiment.warnings
    api.worker().vanish()
    assert not api.GetExperiment(id=experiment.id).experiment.warnings
    backstage.age_demand(121)
    assert api.GetExperiment(id=experiment.id).experiment.warnings


def test_watch_follows_an_experiment_to_its_end(api):
    experiment, worker = api.experiment(2), api.worker()
    watch = api.WatchExperiment(id=experiment.id)
    assert next(watch).experiment.finished_runs == 0
    first, second = worker.claim_now()

    worker.complete(result(first))
    assert next(watch).experiment.finished_runs == 1
    worker.complete(result(second))

    assert [change.experiment.state for change in watch] == [pb.EXPERIMENT_STATE_DONE]


def test_required_items_run_first_and_the_rest_are_shuffled(api):
    api.CancelExperiment(id=api.experiment(200).id)
    api.UpdateItems(dataset="cases", items=[api.items()[150].number], required=True)
    orders = []
    for _ in range(2):
        api.CreateExperiment(subject=SUBJECT, dataset="cases", candidate="1")
        orders.append([number(run) for run in api.worker().claim_now(200)])

    assert orders[0][0] == orders[1][0] == 150
    assert orders[0] != orders[1]
    assert sorted(orders[0]) == list(range(200))


def test_bad_designs_are_refused_with_the_cause(api):
    api.experiment(1)
    for status, saying, fields in [
        ("NOT_FOUND", 'no dataset "typo"', {"dataset": "typo"}),
        ("NOT_FOUND", "no version 7", {"baseline": "7"}),
        ("FAILED_PRECONDITION", "1 dev and 0 holdout items", {"split": "SPLIT_HOLDOUT"}),
        ("INVALID_ARGUMENT", "trials is 101", {"trials": 101}),
        ("INVALID_ARGUMENT", "the timeout is -1 s", {"timeout": {"seconds": -1}}),
        ("INVALID_ARGUMENT", "no pool name", {"pool": "a b"}),
    ]:
        with refused(status, saying):
            api.CreateExperiment(
                **{"subject": SUBJECT, "dataset": "cases", "candidate": "1"} | fields
            )
