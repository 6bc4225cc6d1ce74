from evalplane.v1.proposals_pb2 import PROPOSAL_STATE_WAITING
from evalplane.workflows import LocalWorld, Workflow
from tests.review.desk import data_in, suggests

TOOLS = {"strip": lambda text: text.strip(), "upper": lambda text: text.upper()}
STRIP = {"id": "a", "tool": "strip", "input": {"text": "{{input}}"}}
UPPER = {"id": "b", "tool": "upper", "input": {"text": "{{steps.a}}"}}


def test_agent_made_workflow_is_revised_and_a_faulty_revision_costs_no_run(desk, chat, review):
    made = desk.register_workflow("desk", "shout", {"steps": [STRIP]})
    words = [{"input": f" {word} ", "expected": word.upper()} for word in ("a", "b", "c")]
    desk.import_items("words", words, subject=made.subject)
    chat.script(
        suggests({"steps": [UPPER, STRIP]}),
        suggests({"steps": [STRIP, UPPER | {"tool": "shell"}]}),
        suggests({"steps": [STRIP, UPPER]}),
    )

    with desk.agent_workflow_eval_worker(
        "desk",
        world=LocalWorld,
        run=lambda run: Workflow(run.definition, tools=TOOLS).run(run.input, world=run.world),
        grade=lambda output, expected: {"correct": output == expected},
    ):
        found = review(subject=made.subject, functions=["tool:upper"])
        proposal = desk.wait_for_proposal(found.proposal.id, timeout=60)

    out_of_order, unknown = data_in(chat.requests[-1])["earlier"]
    assert 'step "b"' in out_of_order["refused"]
    assert 'no tool "shell"' in unknown["refused"]
    assert (found.spent.runs, proposal.state) == (3 + 6, PROPOSAL_STATE_WAITING)
