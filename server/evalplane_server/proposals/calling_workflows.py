"""The gate that tries an agent's change inside each workflow that calls the agent.

It runs once the agent's own experiment has passed, one workflow at a time, on all of its items.
"""

from dataclasses import replace

import numpy as np

from evalplane import limits
from evalplane.v1 import proposals_pb2 as pb
from evalplane_server import subjects
from evalplane_server.db import Row
from evalplane_server.experiments import lifecycle
from evalplane_server.experiments.results import Results
from evalplane_server.fields import DEFAULT_POOL
from evalplane_server.policies import catalog as policies
from evalplane_server.policies.policy import Policy
from evalplane_server.proposals import designs, gates, standing_gates
from evalplane_server.proposals.dossier import Dossier
from evalplane_server.proposals.schedule import Schedule
from evalplane_server.traces import agent_calls

_PREFIX = "calling "


def gate_name(workflow: str) -> str:
    return _PREFIX + workflow


def gates_to_come(dossier: Dossier) -> list[pb.Gate]:
    sentence = "it is tried once the agent's own experiment has passed"
    return [
        pb.Gate(name=gate_name(workflow.name), outcome=pb.GATE_OUTCOME_UNDECIDED, sentence=sentence)
        for workflow in agent_calls.workflows_calling(dossier.tx, dossier.subject.id)
    ]


def start_next(dossier: Dossier) -> Row | None:
    """Start the experiment of the next workflow that is still undecided, if one can be tried."""
    tx, row = dossier.tx, dossier.row
    for gate in dossier.findings.gates:
        if not gate.name.startswith(_PREFIX) or gate.outcome != pb.GATE_OUTCOME_UNDECIDED:
            continue
        name = gate.name.removeprefix(_PREFIX)
        workflow = subjects.lock(tx, subjects.find(tx, row.project_id, name).id)
        policy = policies.in_force(tx, row.project_id, workflow.id)
        dataset, _ = designs.dataset_for(tx, workflow, policy)
        if dataset is None or workflow.live_version is None:
            lack = "no dataset" if dataset is None else "no live version"
            gate.CopyFrom(standing_gates.passed(gate.name, f"not tried, as it has {lack}"))
            continue
        design = replace(
            designs.design(dossier, dataset, policy),
            candidate=workflow.live_version,
            baseline=workflow.live_version,
            pool=policy.experiment.pool or DEFAULT_POOL,
            pins=lifecycle.Pins(dossier.subject, row.candidate, row.base),
        )
        experiment = lifecycle.start(tx, row.created_by, design)
        gate.sentence = f"it is being tried in experiment {experiment.id}"
        return experiment
    return None


def judge(
    experiment: Row, workflow: str, results: Results, policy: Policy, fewest_items: int
) -> pb.Gate:
    """Passes unless harm is shown, on the workflow's own scores or in its errors. No I/O."""
    look = gates.Look(
        results, Schedule(experiment.item_count, policy.experiment.alpha), fewest_items
    )
    names = results.score_names()
    scored = [name for name in names if not np.isnan(results.values(name)).all()]
    scores = [*policy.primary_candidates(scored[: limits.SCORES_PER_RUN]), *policy.guardrails]
    readings = [gates.no_harm(look, name, policy.scale_of(name, names)) for name in scores]
    readings.append(gates.errors(look, policy.errors.margin))
    if not scores:
        readings.append(gates.Reading("", "no run has a score"))
    unmet = [reading for reading in readings if not reading.passes]
    said = "; ".join(reading.sentence for reading in (unmet or readings)[:3])
    outcome = standing_gates.waits if unmet else standing_gates.passed
    return outcome(gate_name(workflow), f"in experiment {experiment.id}, {said}")
