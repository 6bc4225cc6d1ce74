"""From a production trace to a verdict, through the SDK alone."""

import pytest

from evalplane import Client
from evalplane.v1 import proposals_pb2 as pb
from evalplane.workflows import LocalWorld, Workflow

AGENT, WORKFLOW = "harness:adder", "workflow:count"
ASK = {"steps": [{"id": "ask", "agent": "adder"}]}
HOLDOUT = [{"input": n, "expected": n + 1, "split": "holdout"} for n in range(120)]


@pytest.fixture
def plane(endpoint):
    with Client(endpoint.address, endpoint.api_key) as client:
        yield client


def grade(output, expected):
    return {"correct": output == expected}


def gates_not_passed(proposal):
    return [gate for gate in proposal.gates if gate.outcome != pb.GATE_OUTCOME_PASSED]


@pytest.mark.parametrize("harmful", [True, False])
def test_proposal_for_an_agent_is_tried_in_the_workflow_that_calls_it(plane, harmful):
    pins = set()

    def adder(number):
        """Right on one number in `every`. Its own grader also accepts text."""
        version = plane.resolve(AGENT, bootstrap={"every": 2, "as_text": False})
        with plane.harness_tracer("adder", version_id=version.version_id):
            answer = number + (number % version.content["every"] == 0)
        return str(answer) if version.content["as_text"] else answer

    def count(run):
        pins.add(run.pins[AGENT].id if run.pins else None)
        return Workflow(run.content, agents={"adder": adder}).run(run.input, world=run.world)

    live = plane.resolve(WORKFLOW, bootstrap=ASK)
    world = plane.tracing_world(LocalWorld(), workflow="count", version_id=live.version_id)
    Workflow(live.content, agents={"adder": adder}).run(0, world=world)
    assert plane.flush()
    plane.import_items("sums", HOLDOUT, subject=AGENT)
    plane.import_items("counts", HOLDOUT, subject=WORKFLOW)

    with (
        plane.eval_worker(subjects=[AGENT], run=lambda r: int(adder(r.item.input)), grade=grade),
        plane.workflow_eval_worker("count", LocalWorld, count, grade),
    ):
        submitted = plane.propose(AGENT, changes={"every": 1, "as_text": harmful}, title="Add")
        proposal = plane.wait_for_proposal(submitted.id)

    assert proposal.candidate_version_id in pins
    assert len(list(plane.list_traces(source="production"))) == 1
    if harmful:
        assert proposal.state == pb.PROPOSAL_STATE_WAITING
        (gate,) = gates_not_passed(proposal)
        assert WORKFLOW in gate.name + gate.sentence
    else:
        assert proposal.state == pb.PROPOSAL_STATE_PROMOTED


def test_proposal_for_a_workflow_that_an_agent_made_waits_however_good(plane):
    def adding(amount):
        return {"steps": [{"id": "add", "tool": "add", "input": {"a": "{{input}}", "b": amount}}]}

    def run(run):
        workflow = Workflow(run.definition, tools={"add": lambda a, b: a + b})
        return workflow.run(run.input, world=run.world)

    plane.create_version(AGENT, {})
    made = plane.register_workflow("adder", "next", adding(0))
    plane.import_items("nexts", HOLDOUT, subject=made.subject)

    with plane.agent_workflow_eval_worker("adder", LocalWorld, run, grade):
        submitted = plane.propose(made.subject, candidate=adding(1), title="Add one")
        proposal = plane.wait_for_proposal(submitted.id)

    assert proposal.state == pb.PROPOSAL_STATE_WAITING
    assert proposal.evidence.looks[-1].difference == 1
    (gate,) = gates_not_passed(proposal)
    assert "agent" in gate.name + gate.sentence
    assert plane.get_version(made.subject).id == made.version_id
