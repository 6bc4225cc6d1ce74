"""From a submitted change to a verdict, through a real server."""

import pytest

from evalplane.v1 import experiments_pb2, leases_pb2
from evalplane.v1.runs_pb2 import Score
from evalplane_server.experiments import looks
from tests.support.raw import SUBJECT, failure, item, refused, result

GOOD, BAD, SAME = {"skill": 90}, {"skill": 5}, {"note": "no effect"}


def test_good_change_goes_live_early_and_shows_its_evidence(api, desk):
    desk.dataset(1000)

    proposal = desk.decide(GOOD)

    assert (desk.state(proposal), proposal.decided_by) == ("PROMOTED", "the gates")
    assert desk.live() == {"skill": 90, "tools": ["a"]}
    assert set(desk.gates(proposal).items()) == {
        ("improvement", "PASSED"),
        ("errors", "PASSED"),
        ("sealed evidence", "PASSED"),
    }
    assert [(c.path, c.before_json, c.after_json) for c in proposal.diff] == [
        (["skill"], "40", "90")
    ]
    evidence, last = proposal.evidence, proposal.evidence.looks[-1]
    assert (evidence.score, evidence.holdout_use, evidence.alpha) == ("correct", 1, 0.025)
    assert evidence.stopped_early
    assert (
        len(desk.given)
        == proposal.spent_runs
        == 2 * last.items
        == 2000 - evidence.saved_runs
        <= 200
    )
    assert evidence.forecast.startswith("at most 2,000 runs are planned; 1,000 items will likely")
    report = api.as_role("proposer").GetReport(id=evidence.experiment_id).report
    assert report.comparisons[0].difference == last.difference
    assert "biased" in report.notes[0]
    (event,) = [e for e in api.ListAuditEvents().events if e.action == "proposal.promote"]
    assert f"experiment {evidence.experiment_id}" in event.detail
    assert proposal.gates[0].sentence in event.detail


def test_bad_change_is_rejected_early(desk):
    desk.dataset(1000)
    proposal = desk.decide(BAD)
    assert (desk.state(proposal), desk.live()["skill"]) == ("REJECTED", 40)
    assert proposal.reason.startswith('improvement: "correct" is worse')
    assert proposal.spent_runs <= 100


def test_change_without_effect_waits_for_a_person(desk):
    desk.dataset()
    proposal = desk.decide(SAME)
    assert (desk.state(proposal), desk.gates(proposal)["improvement"]) == ("WAITING", "WAITS")
    assert proposal.evidence.saved_runs


def test_look_waits_for_its_whole_prefix_and_no_more_is_handed_out(api, desk):
    desk.dataset()
    proposal = desk.submit(GOOD)
    slow, *quick = desk.worker.claim_now(1000)
    desk.worker.complete(*map(desk.answer, quick))

    assert len(quick) == 39
    assert not desk.worker.claim_now()
    assert not api.GetProposal(id=proposal.id).proposal.evidence.looks
    assert api.GetReport(id=proposal.evidence.experiment_id).report.withheld
    desk.worker.complete(desk.answer(slow))
    desk.worker.finish(desk.answer)
    assert api.verdict(proposal).evidence.looks[0].items == 20


def test_straggler_lets_the_next_stage_start_and_unneeded_runs_are_aborted(api, desk, backstage):
    desk.dataset()
    proposal = desk.submit(GOOD)
    slow, *quick = desk.worker.claim_now()
    desk.worker.complete(*(result(run, desk.is_candidate(run), seconds=1) for run in quick))

    backstage.age_runs(looks.STRAGGLER_SECONDS + 1)
    desk.worker.send(claim={"credit": 1000})
    ahead = desk.worker.next_runs()
    desk.worker.complete(result(slow, desk.is_candidate(slow)))

    assert len(ahead) == 20
    assert [look.items for look in api.verdict(proposal).evidence.looks] == [20]
    aborts = desk.worker.next("aborts")
    assert [abort.claim for abort in aborts] == [run.claim for run in ahead]
    assert aborts[0].reason == leases_pb2.ABORT_REASON_NO_LONGER_NEEDED
    assert api.verdict(proposal).spent_runs == 60


def test_run_is_no_straggler_while_the_others_are_as_slow(desk, backstage):
    desk.dataset()
    experiment_id = desk.submit(GOOD).evidence.experiment_id
    _, *quick = desk.worker.claim_now()
    desk.worker.complete(*(desk.answer(run, seconds=5) for run in quick))
    experiment = experiments_pb2.Experiment(id=experiment_id)

    backstage.age_runs(11)
    assert not backstage.write(looks.has_straggler, experiment)
    backstage.age_runs(5)
    assert backstage.write(looks.has_straggler, experiment)


@pytest.mark.parametrize(
    ("items", "split", "cause"),
    [(200, "SPLIT_DEV", "has no holdout"), (29, "SPLIT_HOLDOUT", "29 items; promotion needs 30")],
)
def test_pass_without_a_large_enough_holdout_waits_for_a_person(desk, items, split, cause):
    desk.dataset(items, split)
    proposal = desk.decide(GOOD)
    assert (desk.state(proposal), desk.gates(proposal)["improvement"]) == ("WAITING", "PASSED")
    assert cause in proposal.reason
    assert proposal.evidence.trials == (3 if items < 100 else 1)


def test_tiny_holdout_gives_a_verdict_without_figures(desk):
    desk.dataset(9)
    proposal = desk.decide(GOOD)
    assert "withholds" in proposal.gates[0].sentence
    assert not proposal.evidence.looks


def test_proposal_without_a_dataset_waits_and_resumes_under_its_own_policy(api, desk):
    proposal = desk.submit(GOOD)
    assert (desk.state(proposal), proposal.reason) == (
        "WAITING",
        f"dataset: {SUBJECT} has no dataset; import one; then resume",
    )
    desk.policy('autonomy = "review"')
    desk.dataset()

    api.ResumeProposal(id=proposal.id)
    desk.worker.finish(desk.answer)

    assert desk.state(api.verdict(proposal)) == "PROMOTED"


def test_most_recent_dataset_is_used_unless_the_policy_names_one(desk):
    desk.dataset(name="old")
    desk.dataset(name="new")
    assert desk.submit(GOOD).evidence.dataset == "new"
    desk.policy('experiment.dataset = "old"')
    assert desk.submit(BAD).evidence.dataset == "old"


def test_protected_field_and_review_wait_without_prolonging_the_experiment(desk):
    desk.dataset(1000)
    desk.policy('protected = ["tools"]\nautonomy = "review"')

    protected, reviewed = desk.decide(GOOD | {"tools": []}), desk.decide(GOOD)

    assert protected.reason == 'protected fields: it changes the protected "tools"'
    assert protected.evidence.stopped_early
    assert (desk.state(reviewed), set(desk.gates(reviewed).values())) == ("WAITING", {"PASSED"})
    assert desk.live()["skill"] == 40


def test_several_scores_stop_the_proposal_at_its_first_results(api, desk):
    desk.dataset(split="SPLIT_DEV")
    proposal = desk.submit(GOOD)
    (run,) = desk.worker.claim_now(1)

    desk.worker.complete(result(run, scores=[Score(name="a", value=1), Score(name="b", value=1)]))

    assert 'several scores ("a", "b"); set experiment.score' in api.verdict(proposal).reason
    assert not desk.worker.claim_now()


def test_lower_is_better_on_declared_bounds(api, desk):
    desk.dataset()

    def seconds_waited(run):
        return result(run, 10 if desk.is_right(run) else 50)

    assert "leaves its bounds" in desk.decide(GOOD, seconds_waited).reason
    desk.policy('[experiment]\nbetter = "lower"\nbounds = [0, 60]')
    assert desk.state(desk.decide(BAD, seconds_waited)) == "REJECTED"
    promoted = desk.decide({"skill": 95}, seconds_waited)
    assert desk.state(promoted) == "PROMOTED"
    (comparison,) = api.GetReport(id=promoted.evidence.experiment_id).report.comparisons
    assert (comparison.difference < 0, comparison.finding) == (True, experiments_pb2.FINDING_BETTER)


@pytest.mark.parametrize(("violations", "state"), [(False, "PROMOTED"), (True, "REJECTED")])
def test_guardrail_must_be_shown_to_be_no_worse(desk, violations, state):
    desk.dataset(1000)
    desk.policy('guardrails.violation = { better = "lower", margin = 0.02 }')

    def outcome(run):
        violated = violations and desk.is_candidate(run) and run.claim.run % 3 == 0
        scores = {"correct": desk.is_right(run), "violation": violated}
        return result(run, scores=[Score(name=name, value=value) for name, value in scores.items()])

    proposal = desk.decide(GOOD, outcome)

    assert desk.state(proposal) == state
    assert violations or proposal.evidence.looks[-1].items >= 400


def test_better_candidate_that_crashes_more_waits(desk):
    desk.dataset()
    desk.policy("experiment.trials = 3")

    def outcome(run):
        crashes = desk.is_candidate(run) and run.trial == 0 and run.claim.attempt == 1
        return failure(run) if crashes else result(run, desk.is_candidate(run))

    proposal = desk.decide(GOOD, outcome)

    assert (desk.state(proposal), desk.gates(proposal)["errors"]) == ("WAITING", "WAITS")
    assert "33.3% of runs against 0.0%" in proposal.reason


@pytest.mark.parametrize(
    ("changes", "candidate_cost", "state"),
    [
        (SAME, 0.5, "PROMOTED"),
        (SAME, 0.9, "WAITING"),
        (SAME, None, "WAITING"),
        (BAD, 0.5, "REJECTED"),
    ],
)
def test_cost_change_must_save_and_be_no_worse(desk, changes, candidate_cost, state):
    desk.dataset(400)

    def outcome(run):
        cost = candidate_cost if desk.is_candidate(run) else 1
        return desk.answer(run, usage={"cost_usd": cost and cost * (1 + run.claim.run % 7 / 50)})

    assert desk.state(desk.decide(changes, outcome, aim="AIM_COST")) == state


def test_latency_gate_holds_back_a_slower_candidate(desk):
    desk.dataset()
    desk.policy("latency.ratio = 1.5")
    proposal = desk.decide(GOOD, lambda run: desk.answer(run, seconds=1 + desk.is_candidate(run)))
    assert (
        "latency is not shown to be below 1.5 times the baseline's: 2 against 1 s"
        in proposal.reason
    )


def test_required_items_run_first_on_the_candidate_whatever_their_split(api, desk):
    desk.dataset()
    api.import_items([item(n, required=True) for n in (1000, 1035)])  # difficulties 0 and 95

    rejected = desk.decide(GOOD)
    assert (desk.state(rejected), desk.gates(rejected)["required items"]) == (
        "REJECTED",
        "REJECTED",
    )
    assert [run.version_id for run in desk.given] == [f"{SUBJECT}@2"] * 2

    promoted = desk.decide({"skill": 99})
    assert (desk.state(promoted), promoted.evidence.holdout_use) == ("PROMOTED", 1)
    runs = api.runs(experiments_pb2.Experiment(id=promoted.evidence.experiment_id), unseal=True)
    assert [(run.item.required, run.arm) for run in runs[:3]] == [(True, 1), (True, 1), (False, 1)]
    assert len(runs) == 2 + 2 * promoted.evidence.looks[-1].items


def test_required_item_without_a_valid_trial_waits_until_resumed(api, desk):
    desk.dataset()
    api.import_items([item(1000, required=True)])
    proposal = desk.decide(GOOD, lambda run: failure(run, "GRADER"))
    assert "no valid, scored trial" in proposal.reason

    api.ResumeProposal(id=proposal.id)
    desk.worker.finish(desk.answer)

    assert desk.state(api.verdict(proposal)) == "PROMOTED"


def test_missing_runs_are_inconclusive_and_resume_runs_only_those(api, desk):
    desk.dataset(100)

    def outcome(run):
        is_lost = desk.is_candidate(run) and run.claim.run < 12
        return (
            failure(run, "GRADER", final=True) if is_lost else result(run, desk.is_candidate(run))
        )

    proposal = desk.decide(GOOD, outcome)
    assert (desk.state(proposal), "6 of 20 items lack" in proposal.reason) == ("WAITING", True)

    api.ResumeProposal(id=proposal.id)
    assert api.GetReport(id=proposal.evidence.experiment_id).report.withheld
    assert len(desk.worker.finish(result)) == 6
    resumed = api.verdict(proposal)
    assert (desk.state(resumed), resumed.evidence.holdout_use) == ("PROMOTED", 1)


def test_outage_makes_the_proposal_wait_and_resume_goes_on(api, desk):
    desk.dataset()
    proposal = desk.submit(GOOD)
    desk.worker.complete(*(failure(run, "INFRASTRUCTURE") for run in desk.worker.claim_now()))
    assert "paused" in api.verdict(proposal).reason

    api.ResumeProposal(id=proposal.id)
    desk.worker.finish(desk.answer)

    assert desk.state(api.verdict(proposal)) == "PROMOTED"


def test_run_budget_counts_failed_attempts_and_is_never_passed(desk):
    desk.dataset()
    desk.policy("budget.runs = 50")

    flaky = desk.decide(
        GOOD, lambda run: failure(run) if run.claim.attempt == 1 else desk.answer(run)
    )
    assert (len(desk.given), flaky.spent_runs) == (50, 50)
    assert flaky.reason == "budget: the budget is used up: 50 runs spent, of 50 runs"

    steady = desk.decide(SAME)
    assert len(desk.given) == 40
    assert "the next look takes 20 more runs" in steady.reason


def test_cost_budget_stops_the_handing_out_of_runs(api, desk):
    desk.dataset()
    desk.policy("budget.cost = 2.5")
    proposal = desk.submit(GOOD)

    while runs := desk.worker.claim_now(4):
        desk.worker.complete(*(desk.answer(run, usage={"cost_usd": 0.1}) for run in runs))

    stopped = api.verdict(proposal)
    assert (stopped.spent_runs, stopped.spent_usd) == (25, pytest.approx(2.5))
    assert desk.gates(stopped)["budget"] == "WAITS"
    assert "report no cost" in desk.decide(BAD | {"skill": 99}).reason


def test_few_runs_go_out_until_a_cost_is_known_and_an_overspent_pass_waits(api, desk):
    desk.dataset()
    desk.policy("budget.cost = 10")
    proposal = desk.submit(GOOD)
    first = desk.worker.claim_now()
    assert (len(first), desk.worker.claim_now()) == (4, [])

    desk.worker.complete(
        *(result(run, desk.is_candidate(run), usage={"cost_usd": 0.01}) for run in first)
    )
    desk.worker.finish(lambda run: result(run, desk.is_candidate(run), usage={"cost_usd": 1}))

    decided = api.verdict(proposal)
    assert (desk.gates(decided)["improvement"], desk.state(decided)) == ("PASSED", "WAITING")


def test_workers_that_ask_together_share_what_is_left_of_the_budget(api, desk):
    desk.dataset()
    desk.policy("budget.runs = 42")
    desk.submit(GOOD)
    failed = desk.worker.claim_now(5)
    desk.worker.complete(*map(failure, failed))

    assert len(desk.worker.claim_now(1000)) == 37


def test_gain_that_the_missing_runs_could_explain_does_not_pass(desk):
    desk.dataset()
    desk.policy("experiment.trials = 2")

    def outcome(run):
        if run.trial == 1 and not desk.is_candidate(run):
            return failure(run, "GRADER", final=True)
        return result(run, 0.5 * desk.is_candidate(run))

    proposal = desk.decide(GOOD, outcome)

    assert desk.gates(proposal)["improvement"] == "WAITS"
    assert "with missing runs at their worst" in proposal.gates[0].sentence


@pytest.mark.parametrize(("changes", "state"), [(GOOD, "WAITING"), ({"skill": 0}, "REJECTED")])
def test_steadily_missing_runs_end_the_experiment_early(desk, changes, state):
    desk.dataset(1000)

    def outcome(run):
        is_lost = run.claim.run % 20 == 0
        return failure(run, "GRADER", final=True) if is_lost else desk.answer(run)

    proposal = desk.decide(changes, outcome)

    assert desk.state(proposal) == state
    assert proposal.spent_runs <= 200


def test_required_items_do_not_count_towards_the_sealed_evidence(api, desk):
    desk.dataset(29)
    api.import_items([item(1000, required=True, split="SPLIT_HOLDOUT")])
    assert "29 items that are not required ones; promotion needs 30" in desk.decide(GOOD).reason


def test_holdout_wears_with_each_look_and_restarts_at_a_promotion(api, desk):
    desk.dataset()

    def use(proposal):
        return proposal.evidence.holdout_use, pytest.approx(proposal.evidence.alpha)

    assert use(desk.decide(BAD)) == (1, 0.05 / 2)
    assert use(desk.submit(SAME, dry_run=True)) == (2, 0.05 / 6)
    unseen = desk.submit(SAME)
    desk.worker.complete(*map(desk.answer, desk.worker.claim_now(38)))
    api.WithdrawProposal(id=unseen.id)
    assert api.GetReport(id=unseen.evidence.experiment_id).report.withheld
    assert use(desk.decide(GOOD)) == (2, 0.05 / 6)
    assert use(desk.decide(BAD)) == (1, 0.05 / 2)
    desk.policy("experiment.flat_alpha = true")
    assert use(desk.decide(SAME)) == (2, 0.05)


def test_wear_restarts_when_half_of_the_holdout_is_new(api, desk):
    desk.dataset(100)
    desk.decide(BAD)
    api.import_items([item(n, expected="corrected") for n in range(100)])
    desk.dataset(199, name="renamed")
    assert desk.submit(SAME, dry_run=True).evidence.holdout_use == 2
    desk.dataset(1, name="renamed", start=199)
    assert desk.submit(SAME).evidence.holdout_use == 1


def test_only_its_proposal_steers_a_proposals_experiment(api, desk):
    desk.dataset()
    with refused("FAILED_PRECONDITION", "evidence of proposal"):
        api.CancelExperiment(id=desk.submit(GOOD).evidence.experiment_id)
