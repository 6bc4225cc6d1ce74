"""The gates that no run can change. They are settled before an experiment, and never prolong it."""

from typing import Any

from evalplane.free_text import quoted
from evalplane.v1 import proposals_pb2 as pb
from evalplane.v1.datasets_pb2 import SPLIT_HOLDOUT
from evalplane_server import subjects
from evalplane_server.db import Row
from evalplane_server.fields import counted
from evalplane_server.policies.policy import Policy
from evalplane_server.proposals import changes

LIVE_TRIAL = "live trial"


def trial_to_come(sentence: str) -> pb.Gate:
    return pb.Gate(name=LIVE_TRIAL, outcome=pb.GATE_OUTCOME_UNDECIDED, sentence=sentence)


def passed(name: str, sentence: str) -> pb.Gate:
    return pb.Gate(name=name, outcome=pb.GATE_OUTCOME_PASSED, sentence=sentence)


def waits(name: str, sentence: str) -> pb.Gate:
    return pb.Gate(name=name, outcome=pb.GATE_OUTCOME_WAITS, sentence=sentence)


def on_the_change(
    subject: str, policy: Policy, base: Any, candidate: Any, has_failed_trial: bool
) -> list[pb.Gate]:
    gates = []
    if touched := [field for field in policy.protected if changes.touches(base, candidate, field)]:
        gates.append(waits("protected fields", f"it changes the protected {_listed(touched)}"))
    elif policy.protected:
        gates.append(passed("protected fields", f"it leaves {_listed(policy.protected)} alone"))
    if subjects.maker_of(subject):
        gates.append(waits("agent-made workflow", "a person must approve each change to one"))
    if "trial" in policy.evidence and has_failed_trial:
        gates.append(waits(LIVE_TRIAL, "an earlier one did not pass; an approver can resume it"))
    elif "trial" in policy.evidence:
        gates.append(trial_to_come("it begins once every other gate has passed"))
    return gates


def sealed_evidence(policy: Policy, dataset: str, experiment: Row) -> pb.Gate:
    name, needed = "sealed evidence", policy.experiment.min_holdout_items
    holdout_items = experiment.item_count
    if experiment.split != SPLIT_HOLDOUT:
        return waits(name, f'the dataset "{dataset}" has no holdout, so the runs are on dev items')
    has = f'the holdout of "{dataset}" has {counted(holdout_items, "item")}'
    has += " that are not required ones" if experiment.required_items else ""
    if holdout_items < needed:
        return waits(name, f"{has}; promotion needs {needed:,}")
    return passed(name, has)


def _listed(fields: Any) -> str:
    return ", ".join(map(quoted, fields))
