"""Writes granted runs into the frames that will carry them."""

from dataclasses import dataclass, field

from evalplane.v1 import leases_pb2 as pb
from evalplane_server.db import Row, Transaction
from evalplane_server.experiments import trace_ids
from evalplane_server.experiments.plan import Layout
from evalplane_server.experiments.tables import OpenRun
from evalplane_server.leases.ledger import Ledger
from evalplane_server.leases.read_ahead import ReadAhead
from evalplane_server.leases.submissions import ClaimKey
from evalplane_server.versions import catalog as versions

# The subject's id and name, and the version's number.
VersionKey = tuple[int, str, int]


@dataclass
class Delivery:
    """What one stream is told, once the transaction has committed."""

    frame: pb.ServerFrame = field(default_factory=pb.ServerFrame)
    claims: list[ClaimKey] = field(default_factory=list)
    versions: dict[str, VersionKey] = field(default_factory=dict)


def assign(
    tx: Transaction,
    ledger: Ledger,
    subject: str,
    read_ahead: ReadAhead,
    granted: list[OpenRun],
    deliveries: dict[int, Delivery],
) -> None:
    experiment, originals = ledger.experiment, ledger.originals
    layout = Layout.of(experiment)
    places = [layout.locate(run.number) for run in granted]
    items = read_ahead.at(tx, experiment, {place[0] for place in places})
    needed = [_versions_of(experiment, subject, arm) for arm in range(layout.arms)]
    version_ids = [(own, pins) for own, *pins in needed]
    timeout, trace_key, stream_id = experiment.timeout, experiment.trace_key, None
    for run, (position, arm, trial) in zip(granted, places, strict=True):
        assert run.stream_id is not None
        if run.stream_id != stream_id:
            stream_id, delivery = run.stream_id, deliveries[run.stream_id]
            add_run = delivery.frame.assign.runs.add
        delivery.claims.append(key := run[:3])
        delivery.versions |= needed[arm]
        # Field by field and in place, which takes half the time of nested constructors.
        assigned = add_run()
        claim = assigned.claim
        claim.experiment_id, claim.run, claim.attempt = key
        assigned.version_id, pins = version_ids[arm]
        if pins:
            assigned.pinned_version_ids.extend(pins)
        assigned.item.CopyFrom(items[position])
        assigned.trace_id = trace_ids.of_run(trace_key, run.number, run.attempt)
        assigned.trial, assigned.timeout_seconds = trial, timeout
        if originals:
            assigned.output_json = originals.output_of(run.number) or ""


def _versions_of(experiment: Row, subject: str, arm: int) -> dict[str, VersionKey]:
    """By id: the arm's own version, and then the pinned one."""
    keys = [(experiment.subject_id, subject, (experiment.candidate, experiment.baseline)[arm])]
    if experiment.pinned_subject:
        number = (experiment.candidate_pin, experiment.baseline_pin)[arm]
        keys.append((experiment.pinned_subject_id, experiment.pinned_subject, number))
    return {versions.version_id(*key[1:]): key for key in keys}
