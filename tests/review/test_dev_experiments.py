import threading

import pytest

import evalplane
from evalplane.errors import LimitExceeded, WrongState
from evalplane.review import Budget, dev_experiments
from evalplane.v1.experiments_pb2 import EXPERIMENT_STATE_CANCELLED
from tests.review.desk import FIX, LIVE, SUBJECT, answer, items, suggests


def run_live(plane, dataset="tickets", **options):
    started = plane.create_experiment(SUBJECT, dataset=dataset, candidate="live", **options)
    plane.wait_for_experiment(started.id, timeout=60)


@pytest.mark.parametrize("since", ["nothing", "new version", "new items", "new dataset", "time"])
def test_experiment_is_reused_only_while_it_stands_for_the_live_version(
    desk, serving, chat, review, since
):
    run_live(desk)
    if since == "new version":
        desk.create_version(SUBJECT, LIVE | {"tone": "kind"}, live=True)
    elif since == "new items":
        desk.add_items("tickets", items(1, mark="new"))
    elif since == "new dataset":
        desk.import_items("others", items(8, mark="new"), subject=SUBJECT)
    chat.script(suggests(FIX))

    found = review(**({"reuse": 1e-9} if since == "time" else {}))

    assert found.failures[0].startswith("run:1/") == (since == "nothing")


def test_first_experiment_is_not_started_unless_a_round_can_follow(desk, serving, review):
    with pytest.raises(LimitExceeded, match="needs 24 runs, and the budget has 23 left"):
        review(budget=Budget(runs=23))

    assert list(desk.list_experiments()) == []


@pytest.mark.parametrize("budget", [Budget(runs=39), Budget(cost_usd=0.39)])
def test_round_that_the_budget_cannot_finish_is_not_begun(serving, chat, review, budget):
    chat.script(suggests({"tone": "kind"}), suggests(FIX))

    found = review(budget=budget)

    assert (found.ending, found.spent.runs, len(chat.requests)) == ("no_help", 24, 1)
    assert "left" in found.reason


def test_experiment_that_costs_more_than_foreseen_is_cancelled(desk, chat, review, monkeypatch):
    monkeypatch.setattr(dev_experiments, "_CHECK_SECONDS", 0.05)
    has_spent = threading.Event()

    def dear_candidate(run):
        if run.version.number == 1:
            return answer(run)
        if has_spent.is_set():
            run.signal.wait(10)
        has_spent.set()
        return evalplane.Result("", {"correct": 1}, evalplane.Usage(cost_usd=10))

    chat.script(suggests(FIX))
    with desk.eval_worker(subjects=[SUBJECT], run=dear_candidate, concurrency=1):
        found = review()

    assert (found.ending, found.spent.cost_usd >= 10) == ("no_help", True)
    assert desk.get_experiment(2).state == EXPERIMENT_STATE_CANCELLED


def test_review_gives_up_and_cancels_when_nobody_claims(desk, review):
    with pytest.raises(WrongState, match='no worker in the pool "default"'):
        review(patience=0.1)

    assert desk.get_experiment(1).state == EXPERIMENT_STATE_CANCELLED


def test_slow_run_is_waited_for_past_the_patience(desk, proposer, review, monkeypatch):
    desk.create_version(SUBJECT, FIX, live=True)
    claimed, checks = threading.Event(), threading.Semaphore(0)
    list_workers = proposer.list_workers
    monkeypatch.setattr(proposer, "list_workers", lambda: checks.release() or list_workers())

    def slow(run):
        if not claimed.is_set():
            claimed.set()
            for _ in range(3):
                assert checks.acquire(timeout=30)
        return answer(run)

    with desk.eval_worker(subjects=[SUBJECT], run=slow, concurrency=1):
        found = review(patience=0.5, on_note=lambda _: claimed.wait(30))

    assert found.ending == "nothing_to_fix"


def test_unscored_runs_do_not_pass_for_nothing_to_fix(desk, review):
    worker = desk.eval_worker(subjects=[SUBJECT], run=lambda run: "no score")
    with worker, pytest.raises(WrongState, match="has the primary score"):
        review()
