"""Writes granted runs into the frames that will carry them."""

from dataclasses import dataclass, field

from evalplane import limits
from evalplane.v1 import leases_pb2 as pb
from evalplane.v1.datasets_pb2 import Item
from evalplane_server.access import Sight
from evalplane_server.db import Row, Transaction
from evalplane_server.experiments import runs, trace_ids
from evalplane_server.experiments.plan import Layout
from evalplane_server.experiments.tables import OpenRun
from evalplane_server.leases.ledger import Ledger
from evalplane_server.leases.submissions import ClaimKey
from evalplane_server.versions import catalog as versions

# The subject's id and name, and the version's number.
VersionKey = tuple[int, str, int]

_ITEMS_AHEAD = 512
_BYTES_AHEAD = limits.MIB


@dataclass
class Delivery:
    """What one stream is told, once the transaction has committed."""

    frame: pb.ServerFrame = field(default_factory=pb.ServerFrame)
    claims: list[ClaimKey] = field(default_factory=list)
    versions: dict[str, VersionKey] = field(default_factory=dict)


class ReadAhead:
    """An experiment's next items. They never change, so one query can serve many batches."""

    def __init__(self) -> None:
        self._items: dict[int, Item] = {}

    def at(self, tx: Transaction, experiment: Row, positions: set[int]) -> dict[int, Item]:
        if not (missing := positions - self._items.keys()):
            return self._items
        # Only as far as it has come, so that a new or slow experiment's runs wait for nothing.
        furthest = max(positions)
        count = min(_ITEMS_AHEAD, _BYTES_AHEAD // max(experiment.largest_item, 1), min(positions))
        is_fresh = furthest >= Layout.of(experiment).locate(experiment.cursor)[0]
        ahead = range(furthest + 1, furthest + 1 + count * is_fresh)
        # A worker sees the items of the runs that it holds, holdout or not.
        sight = Sight(experiment.project_id, unsealed=True)
        found = self._items | runs.items_at(tx, sight, experiment, missing.union(ahead))
        if ahead:
            self._items = {
                position: item for position, item in found.items() if position >= furthest
            }
        return found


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
