"""Compares two versions of a LangGraph workflow. It needs no model and no key."""

from typing import TypedDict

from langgraph.graph import START, StateGraph
from tickets import FEW_KEYWORDS, MORE_KEYWORDS, TICKETS, intent_of

import evalplane
from evalplane.workflows import LocalWorld, record_run

SUBJECT = "workflow:triage"
QUEUE_OF_INTENT = {"refund": "billing", "delivery": "shipping", "other": "front desk"}


class Ticket(TypedDict, total=False):
    text: str
    intent: str
    queue: str


def as_step(recording, node):
    def recorded(state):
        with recording.step(node.__name__, state) as step:
            step.output = node(state)
        return step.output

    return recorded


def build_graph(content, recording):
    def classify(ticket):
        return {"intent": intent_of(ticket["text"], content["keywords"])}

    def route(ticket):
        return {"queue": QUEUE_OF_INTENT[ticket["intent"]]}

    graph = StateGraph(Ticket)
    graph.add_sequence([(node.__name__, as_step(recording, node)) for node in (classify, route)])
    graph.add_edge(START, "classify")
    return graph.compile()


def triage(run):
    with record_run(run.world, run.input) as recording:
        graph = build_graph(run.content, recording)
        recording.output = graph.invoke({"text": run.input})["queue"]
    return recording.output


def grade(output, expected):
    return {"correct": output == expected}


with evalplane.Client() as plane:
    items = [{"input": text, "expected": QUEUE_OF_INTENT[intent]} for text, intent in TICKETS]
    plane.import_items("triage", items, subject=SUBJECT)
    baseline = plane.create_version(SUBJECT, {"keywords": FEW_KEYWORDS})
    candidate = plane.create_version(SUBJECT, {"keywords": MORE_KEYWORDS})

    with plane.workflow_eval_worker("triage", LocalWorld, triage, grade):
        experiment = plane.create_experiment(
            SUBJECT, dataset="triage", candidate=candidate.number, baseline=baseline.number
        )
        plane.wait_for_experiment(experiment.id)

    report = plane.get_report(experiment.id).report
    for version, arm in ((baseline, report.baseline), (candidate, report.candidate)):
        print(f"{version.id} routes {arm.scores[0].mean:.0%} of the tickets rightly")
    print(f"For the report: evalplane experiment show {experiment.id}")
    print(f"For the traces: evalplane trace list --experiment {experiment.id}")
