"""A proposal's experiment can be regraded, which leaves the proposal as it was."""

from evalplane.v1 import experiments_pb2 as pb
from tests.support.raw import item, result


def test_regrade_of_an_early_stop_has_its_items_and_its_caution(api, desk):
    desk.dataset(400)
    api.import_items([item(n, split="SPLIT_DEV", required=True) for n in (1000, 1100, 1200)])
    proposal = desk.decide({"skill": 95})
    source = api.GetReport(id=proposal.evidence.experiment_id)
    looked_at = source.report.comparisons[0].pairs
    assert looked_at < 400
    grader = api.worker("grader", regrades=True)
    is_right = {run.claim.run: desk.is_right(run) for run in desk.given}

    latest = source
    for _ in range(2):
        regrade = api.RegradeExperiment(id=latest.experiment.id).experiment
        grader.finish(lambda run: result(run, is_right[run.claim.run]))
        latest = api.as_role("proposer").GetReport(id=regrade.id)

        assert latest.experiment.state == pb.EXPERIMENT_STATE_DONE
        assert latest.experiment.finished_runs == 3 + 2 * looked_at
        assert latest.report.comparisons == source.report.comparisons
        assert latest.report.notes == [
            f"these are the first {looked_at} of 400 items, "
            "and an estimate from an early stop is biased"
        ]
    assert api.GetProposal(id=proposal.id).proposal == proposal
