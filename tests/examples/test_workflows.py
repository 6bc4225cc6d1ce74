import subprocess
import sys
from pathlib import Path

import pytest

from evalplane import Client
from evalplane.v1 import proposals_pb2
from tests.support.processes import environment_for

EXAMPLES = Path(__file__).parents[2] / "examples" / "workflows"


@pytest.fixture
def plane(sqlite_endpoint):
    with Client(sqlite_endpoint.address, sqlite_endpoint.api_key) as client:
        yield client


def run_example(name, plane):
    environment = {
        variable: value
        for variable, value in environment_for(plane.endpoint).items()
        if not variable.startswith(("LANGSMITH", "LANGCHAIN"))  # which would turn their tracing on
    }
    done = subprocess.run(
        [sys.executable, EXAMPLES / name], env=environment, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_langgraph_workflow_is_compared_and_its_nodes_are_traced(plane):
    printed = run_example("langgraph_triage.py", plane)

    assert "routes 62%" in printed
    assert "routes 100%" in printed
    spans = plane.get_trace(next(plane.list_traces()).id).spans
    assert {span.name for span in spans} == {"workflow triage", "step classify", "step route"}


def test_change_that_breaks_the_calling_workflow_waits_and_the_other_passes(plane):
    printed = run_example("agent_in_workflow.py", plane)

    assert printed.startswith("{'refund': 'opened'}")
    assert {proposal.title: proposal.state for proposal in plane.list_proposals()} == {
        "Capitalised labels": proposals_pb2.PROPOSAL_STATE_WAITING,
        "More keywords": proposals_pb2.PROPOSAL_STATE_HELD,
    }
