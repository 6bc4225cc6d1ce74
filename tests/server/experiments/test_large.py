"""What keeps reading cheap at any size. Here 20 runs are many, and a block has 8."""

import queue

import pytest
from sqlalchemy import event, select

from evalplane.v1 import experiments_pb2 as pb
from evalplane.v1.runs_pb2 import Score
from evalplane_server.access import Sight
from evalplane_server.experiments import blocks, memory, preparing, ranking, results, runs
from evalplane_server.experiments.tables import rankings
from evalplane_server.leases import rules
from tests.support.raw import failure, refused, result


@pytest.fixture(autouse=True)
def small_is_large(monkeypatch):
    monkeypatch.setattr(rules.random, "uniform", lambda low, high: 0)
    monkeypatch.setattr(memory, "LARGE_RUNS", 20)
    monkeypatch.setattr(memory, "REST_FACTOR", 0)
    monkeypatch.setattr(results, "RUNS_PER_BLOCK", 8)
    monkeypatch.setattr(ranking, "PLACES_PER_PART", 4)
    monkeypatch.setattr(preparing, "POLL_SECONDS", 0.02)


@pytest.fixture
def runs_read(monkeypatch):
    numbers, read = [], blocks.read

    def noting(tx, experiment, span):
        numbers.extend(span)
        return read(tx, experiment, span)

    monkeypatch.setattr(blocks, "read", noting)
    return numbers


@pytest.fixture
def once_prepared(monkeypatch, runs_read):
    """Waits for the background, and then leaves the server no better off than another replica."""
    done, forget = queue.SimpleQueue(), memory.Memory.forget_blocks

    def noting(self, experiment):
        forget(self, experiment)
        done.put(experiment.resumes)

    def wait(resumes=0):
        while done.get(timeout=30) != resumes:
            pass
        memory._MEMORIES.clear()
        runs_read.clear()

    monkeypatch.setattr(memory.Memory, "forget_blocks", noting)
    return wait


def number(run):
    return int(run.item.input_json)


def worse_below_15(run):
    return result(run, number(run) / 30 if run.version_id.endswith("@2") else 0.5)


def every_regression(api, experiment, page_token="", **fields):
    page = api.ListRegressions(id=experiment.id, page_token=page_token, **fields)
    found = [number(regression) for regression in page.regressions]
    if page.next_page_token:
        found += every_regression(api, experiment, page.next_page_token, **fields)
    return found


def test_first_view_of_an_ended_experiment_reads_no_results(api, runs_read, once_prepared):
    experiment = api.experiment(20, baseline="1")
    api.worker().finish(worse_below_15)
    once_prepared()

    assert api.GetReport(id=experiment.id).report.comparisons[0].losses == 15
    for size in (1, 3, 4, 5, 100):
        assert every_regression(api, experiment, page_size=size) == list(range(15))
    with refused("INVALID_ARGUMENT", "the scores are correct"):
        api.ListRegressions(id=experiment.id, score="typo")
    assert not runs_read


def test_score_that_was_not_prepared_is_ranked_once(api, runs_read, once_prepared):
    def nine_scores(run):
        value = worse_below_15(run).scores[0].value
        return result(run, scores=[Score(name=f"s{n}", value=value) for n in range(9)])

    experiment = api.experiment(20, baseline="1")
    api.worker().finish(nine_scores)
    once_prepared()

    for _ in range(2):
        assert every_regression(api, experiment, score="s8") == list(range(15))
        memory._MEMORIES.clear()
    assert sorted(runs_read) == list(range(40))


def test_nothing_kept_outlives_a_resume(api, backstage, once_prepared):
    experiment, worker = api.experiment(20, baseline="1"), api.worker()
    worker.finish(lambda run: failure(run, "GRADER") if number(run) < 2 else worse_below_15(run))
    once_prepared()
    assert every_regression(api, experiment) == list(range(2, 15))
    token = api.ListRegressions(id=experiment.id, page_size=3).next_page_token

    api.ResumeExperiment(id=experiment.id)
    worker.finish(worse_below_15)
    once_prepared(resumes=1)

    assert api.GetReport(id=experiment.id).report.candidate.invalid == 0
    assert every_regression(api, experiment) == list(range(15))
    assert every_regression(api, experiment, token, page_size=2) == list(range(5, 15))
    assert backstage.rows(select(rankings.c.resumes).distinct()) == [(1,)]


def test_what_is_prepared_or_remembered_of_a_holdout_stays_sealed(api, once_prepared):
    def rare_on_one(run):
        scores = [Score(name="rare", value=1)] * (number(run) == 0)
        return result(run, scores=[*worse_below_15(run).scores, *scores])

    def names(**fields):
        return [s.name for s in api.GetReport(id=experiment.id, **fields).report.candidate.scores]

    experiment, worker = api.experiment(20, baseline="1", split="SPLIT_HOLDOUT"), api.worker()
    worker.complete(*map(rare_on_one, worker.claim_now(30)))
    assert "correct" in names(unseal=True)
    assert names() == []
    worker.finish(rare_on_one)
    once_prepared()

    assert (names(unseal=True), names()) == (["correct", "rare"], ["correct"])
    assert len(every_regression(api, experiment, score="correct", unseal=True)) == 15
    for score in ("correct", "typo"):
        with refused("PERMISSION_DENIED", "sealed"):
            api.ListRegressions(id=experiment.id, score=score)


def test_unsealed_report_that_a_server_remembers_is_not_given_to_others(api):
    experiment = api.experiment(3, split="SPLIT_HOLDOUT")
    api.worker().finish()

    assert api.GetReport(id=experiment.id, unseal=True).report.candidate.runs == 3
    assert api.GetReport(id=experiment.id).report.withheld


def test_first_view_of_a_running_experiment_reads_only_its_newest_runs(api, runs_read, monkeypatch):
    reached, read_ahead = queue.SimpleQueue(), results.read_ahead

    async def noting(*arguments):
        reached.put(end := await read_ahead(*arguments))
        return end

    monkeypatch.setattr(results, "read_ahead", noting)
    experiment, worker = api.experiment(50), api.worker()
    worker.complete(*map(result, worker.claim_now(35)))
    while reached.get(timeout=30) < 32:
        pass
    assert sorted(runs_read) == list(range(32))

    assert api.GetReport(id=experiment.id).report.candidate.runs == 35
    assert sorted(runs_read) == list(range(35))


def test_polling_a_report_reads_only_the_blocks_that_were_not_whole(api, runs_read, monkeypatch):
    monkeypatch.setattr(memory, "LARGE_RUNS", 1000)  # so that nothing is read ahead
    experiment, worker = api.experiment(50), api.worker()
    straggler, *others = sorted(worker.claim_now(32), key=lambda run: run.claim.run)
    worker.complete(*map(result, others))
    assert api.GetReport(id=experiment.id).report.candidate.runs == 31
    runs_read.clear()

    api.GetReport(id=experiment.id)
    assert not runs_read
    worker.complete(result(straggler, 0), *map(result, worker.claim_now(8)))

    assert api.GetReport(id=experiment.id).report.candidate.scores[0].mean == 39 / 40
    assert sorted(runs_read) == [*range(8), *range(32, 40)]


def test_large_report_rests_while_it_runs_and_not_once_it_has_stopped(api, monkeypatch):
    monkeypatch.setattr(memory, "REST_FACTOR", 1e12)
    monkeypatch.setattr(memory, "LONGEST_REST_SECONDS", 3600)
    experiment, worker = api.experiment(50), api.worker()

    def after(more):
        worker.complete(*map(result, worker.claim_now(more)))
        return api.GetReport(id=experiment.id).report.candidate.runs

    assert [after(5), after(5), after(10), after(10)] == [5, 10, 20, 20]
    api.CancelExperiment(id=experiment.id)
    assert api.GetReport(id=experiment.id).report.candidate.runs == 30


def test_measures_come_back_from_the_database_to_the_last_digit(api):
    experiment, seconds = api.experiment(1), 0.1 + 0.2
    usage = {"input_tokens": 2**40 + 1, "cost_usd": 1e-7 / 3}
    api.worker().finish(lambda run: result(run, seconds=seconds, usage=usage))

    arm = api.GetReport(id=experiment.id).report.candidate

    assert (arm.seconds.total, arm.tokens.total, arm.cost_usd.total) == (seconds, *usage.values())


@pytest.mark.parametrize("status", [pb.RUN_STATUS_FAILED, pb.RUN_STATUS_INVALID])
def test_rare_statuses_are_listed_from_their_own_index(api, backstage, status):
    experiment = api.experiment(300)
    api.worker().finish()

    def plans(tx):
        sent = []
        event.listen(tx.connection, "before_cursor_execute", lambda *a: sent.append(a[2:4]))
        runs.list_runs(tx, Sight(1), pb.ListRunsRequest(id=experiment.id, status=status))
        explain = "EXPLAIN QUERY PLAN" if tx.connection.dialect.name == "sqlite" else "EXPLAIN"
        return [tx.connection.exec_driver_sql(f"{explain} {s}", p).all() for s, p in list(sent)]

    assert "runs_experiment_id_status_number_index" in str(backstage.write(plans))
