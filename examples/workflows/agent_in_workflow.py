"""A change that helps an agent, and breaks the workflow that calls it. It needs no model or key."""

import json
from pathlib import Path

from tickets import FEW_KEYWORDS, MORE_KEYWORDS, TICKETS, intent_of

import evalplane
from evalplane.workflows import LocalWorld, Workflow

AGENT, WORKFLOW = "harness:intent", "workflow:refunds"
DEFINITION = json.loads(Path(__file__).with_name("refunds.json").read_text())

plane = evalplane.Client()


def agent(text):
    version = plane.resolve(AGENT, bootstrap={"keywords": FEW_KEYWORDS})
    with plane.harness_tracer(AGENT, version_id=version.version_id, input=text) as tracer:
        intent = intent_of(text, version.content["keywords"])
        tracer.set_output(intent)
    return intent


def open_refund(reason):
    return {"status": "opened", "reason": reason}


def handle(definition, text, world):
    workflow = Workflow(definition, tools={"open_refund": open_refund}, agents={"intent": agent})
    return workflow.run(text, world=world)


# One ticket in production is enough for the server to learn that the workflow calls the agent.
live = plane.resolve(WORKFLOW, bootstrap=DEFINITION)
world = plane.tracing_world(LocalWorld(), workflow=WORKFLOW, version_id=live.version_id)
print(handle(live.content, "Could you refund my toaster?", world))
plane.flush()

intents = [{"input": text, "expected": intent} for text, intent in TICKETS]
refunds = [
    {"input": text, "expected": {"refund": "opened" if intent == "refund" else None}}
    for text, intent in TICKETS
]
plane.import_items("intents", intents, subject=AGENT, holdout_fraction=1)
plane.import_items("refunds", refunds, subject=WORKFLOW, holdout_fraction=1)

agent_worker = plane.eval_worker(
    subjects=[AGENT],
    run=lambda run: agent(run.item.input),
    grade=lambda output, expected: {"correct": output.lower() == expected},
)
workflow_worker = plane.workflow_eval_worker(
    WORKFLOW,
    world=LocalWorld,
    run=lambda run: handle(run.content, run.input, run.world),
    grade=lambda output, expected: {"correct": output == expected},
)

# The agent's grader forgives a capital letter. The workflow's condition does not.
capitalised = {word: intent.title() for word, intent in MORE_KEYWORDS.items()}
with plane, agent_worker, workflow_worker:
    for title, keywords in (("Capitalised labels", capitalised), ("More keywords", MORE_KEYWORDS)):
        submitted = plane.propose(AGENT, changes={"keywords": keywords}, title=title, hold=True)
        proposal = plane.wait_for_proposal(submitted.id)
        print(f"\nProposal {proposal.id}, {title}: {proposal.reason}")
        for gate in proposal.gates:
            print(f"  {gate.name}: {gate.sentence}")
