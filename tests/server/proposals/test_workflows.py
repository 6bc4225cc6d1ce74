"""An agent inside the workflows that call it, and workflows that an agent made."""

import pytest

from tests.support.raw import SUBJECT, failure, item, result
from tests.support.spans import of, send, span

GOOD = {"skill": 90}
TRIAGE = "workflow:triage"
GATE = f"calling {TRIAGE}"


@pytest.fixture
def triage(api, desk):
    desk.dataset()
    api.CreateVersion(subject=TRIAGE, content_json="{}", live=True)
    api.import_items([item(n) for n in range(100)], "triage", TRIAGE, holdout_fraction=1)
    send(api, span(3, parent=2, **of(SUBJECT)))
    send(api, span(1, **of(TRIAGE)), span(2, parent=1))


def has_candidate(run):
    return run.pinned_version_ids == [f"{SUBJECT}@2"]


@pytest.mark.parametrize(
    ("outcome", "state", "saying"),
    [
        (result, "PROMOTED", '"correct" shows no harm: 1 against 1 over 100 items'),
        (lambda run: result(run, not has_candidate(run)), "WAITING", '"correct" is worse'),
        (
            lambda run: failure(run) if has_candidate(run) else result(run, 0),
            "WAITING",
            "errors rose",
        ),
        (lambda run: failure(run, "GRADER", final=True), "WAITING", "lack a valid run"),
    ],
)
@pytest.mark.usefixtures("triage")
def test_agents_change_is_tried_in_the_workflow_that_calls_it(api, desk, outcome, state, saying):
    proposal, caller = desk.submit(GOOD), api.worker("caller", [TRIAGE])
    assert not caller.claim_now()
    desk.worker.finish(desk.answer)

    given = caller.finish(outcome)

    decided = api.verdict(proposal)
    assert desk.state(decided) == state
    assert saying in next(gate.sentence for gate in decided.gates if gate.name == GATE)
    assert {(run.version_id, *run.pinned_version_ids) for run in given} == {
        (f"{TRIAGE}@1", f"{SUBJECT}@1"),
        (f"{TRIAGE}@1", f"{SUBJECT}@2"),
    }
    assert len(caller.versions) == 3
    assert decided.spent_runs == decided.evidence.finished_runs + len(given)


@pytest.mark.usefixtures("triage")
def test_rejected_change_costs_the_workflow_no_run(api, desk):
    assert desk.state(desk.decide({"skill": 5})) == "REJECTED"
    assert not api.worker("caller", [TRIAGE]).claim_now()


@pytest.mark.usefixtures("triage")
def test_workflow_that_nobody_serves_in_time_makes_the_proposal_wait(api, desk):
    desk.policy('calling_workflows.wait = "0s"')
    proposal = desk.decide(GOOD)
    assert f"no worker has served the calling {TRIAGE}" in proposal.reason

    caller = api.worker("caller", [TRIAGE])
    api.ResumeProposal(id=proposal.id)
    caller.finish()

    assert desk.state(api.verdict(proposal)) == "PROMOTED"


@pytest.mark.usefixtures("triage")
def test_workflows_runs_come_out_of_the_same_budget(desk):
    desk.policy("budget.runs = 230")
    assert "the next look takes 200 more runs" in desk.decide(GOOD).reason


def test_experiment_traffic_teaches_no_calls(api, desk):
    desk.dataset(split="SPLIT_DEV")
    api.CreateVersion(subject=TRIAGE, content_json="{}", live=True)
    api.CreateExperiment(subject=SUBJECT, dataset="cases", candidate="1")
    trace_id = desk.worker.claim_now(1)[0].trace_id

    send(api, span(1, trace_id, **of(TRIAGE)), span(2, trace_id, parent=1, **of(SUBJECT)))

    assert GATE not in desk.gates(desk.submit(GOOD))


def test_change_to_an_agents_workflow_always_waits_for_a_person(api, desk):
    made = "workflow:desk/refund"
    api.Resolve(subject=made, bootstrap_json="{}")
    api.import_items([item(n) for n in range(200)], "refunds", made, holdout_fraction=1)
    proposal = desk.submit({"steps": []}, subject=made)

    api.worker("caller", [made]).finish(lambda run: result(run, desk.is_candidate(run)))

    decided = api.verdict(proposal)
    assert decided.reason == "agent-made workflow: a person must approve each change to one"
    assert desk.gates(decided)["improvement"] == "PASSED"
