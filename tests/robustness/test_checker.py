"""Each check passes a sound history, and finds one thing wrong with it."""

from dataclasses import replace

import pytest

from evalplane.v1 import experiments_pb2 as pb
from evalplane.v1.leases_pb2 import ServerFrame, WorkerFrame
from evalplane.v1.proposals_pb2 import PROPOSAL_STATE_GATHERING, PROPOSAL_STATE_PROMOTED
from tests.robustness import checker, history
from tests.robustness.final_state import Experiment, FinalState, Proposal, Result
from tests.robustness.history import Attempt, Claim, History

RUN = (1, 0)
FAILED = Attempt(Claim(*RUN, 1), "ann", 1, sent_at=2, error=history.PLANNED_FAILURE, stored=True)
LATE = Attempt(Claim(*RUN, 2), "ann", 3, sent_at=5, output="ann 2", refused=True)
KEPT = Attempt(Claim(*RUN, 3), "bob", 4, sent_at=6, output="bob 3", stored=True)
RESULT = Result(3, "bob", pb.RUN_STATUS_COMPLETED, True, "bob 3")
PROMOTED = Proposal("desk", PROPOSAL_STATE_PROMOTED, base=1, candidate=2)

SOUND = (
    History([FAILED, LATE, KEPT], most_held={"ann": 1, "bob": 1}),
    FinalState(
        results={RUN: RESULT},
        errors={FAILED.claim: FAILED.error},
        experiments={1: Experiment(pb.EXPERIMENT_STATE_DONE, run_limit=1, proposal_id=7)},
        proposals={7: PROMOTED},
        live_versions={"desk": 2},
    ),
    checker.Orders(1, planned_runs={1: 1}, run_budgets={7: 3}, made_live={"desk": [1]}),
)

FLAWS = {
    checker.one_result_per_run: [
        {"attempts": [FAILED, replace(LATE, stored=True), KEPT]},
        {"open_attempts": {RUN: 3}},
        {"planned_runs": {1: 2}},
    ],
    checker.acknowledged_results_are_present: [
        {"results": {}},
        {"results": {RUN: RESULT._replace(output="ann 2")}},
        {"errors": {}},
    ],
    checker.stored_results_were_sent: [
        {"attempts": [FAILED, LATE]},
        {"attempts": [FAILED, LATE, replace(KEPT, stored=False, refused=True)]},
    ],
    checker.superseded_claims_are_refused: [
        {"results": {RUN: RESULT._replace(attempt=2, worker="ann", output="ann 2")}},
        {"attempts": [replace(FAILED, sent_at=3.5), LATE, KEPT]},
    ],
    checker.no_attempt_is_given_twice: [{"attempts": [LATE, replace(LATE, worker="bob")]}],
    checker.workers_keep_to_their_concurrency: [{"most_held": {"ann": 2}}],
    checker.budgets_are_respected: [{"run_budgets": {7: 2}}],
    checker.nothing_is_stuck: [
        {"experiments": {}},
        {"proposals": {}},
        {"experiments": {1: Experiment(pb.EXPERIMENT_STATE_RUNNING, 1, 7)}},
        {"proposals": {7: PROMOTED._replace(state=PROPOSAL_STATE_GATHERING)}},
    ],
    checker.one_live_version_per_subject: [
        {"live_versions": {"desk": 1}},
        {"proposals": {6: PROMOTED._replace(candidate=3), 7: PROMOTED}},
        {"proposals": {7: PROMOTED, 8: PROMOTED._replace(base=5, candidate=6)}},
    ],
    checker.agents_are_blamed_only_for_their_failures: [
        {"attempts": [replace(FAILED, error="the run timed out"), LATE, KEPT]}
    ],
}


def test_sound_history_passes():
    assert checker.check(*SOUND) == {}


@pytest.mark.parametrize(
    ("name", "flaw"), [(check.__name__, flaw) for check in checker.CHECKS for flaw in FLAWS[check]]
)
def test_check_finds_its_flaw(name, flaw):
    flawed = [replace(part, **flaw) if flaw.keys() <= vars(part).keys() else part for part in SOUND]
    assert name in checker.check(*flawed)


def test_history_counts_the_runs_held_and_outlives_a_torn_line(tmp_path):
    def claim(number):
        return {"claim": {"experiment_id": 1, "run": number, "attempt": 1}}

    path = tmp_path / "ann.frames"
    history.record(path, ServerFrame(assign={"runs": [claim(0), claim(1)]}))
    history.record(path, WorkerFrame(complete={"results": [claim(0)]}))
    history.record(path, ServerFrame(assign={"runs": [claim(2), claim(3)]}))
    path.write_bytes(path.read_bytes() + b"123 ser")

    assert history.read(tmp_path).most_held == {"ann": 3}
