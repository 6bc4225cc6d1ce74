"""A proposal under its subject's lock, and the steps that every decision on it shares."""

import contextlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from sqlalchemy import select, update

from evalplane.errors import NotFound
from evalplane.free_text import storable
from evalplane.v1 import proposals_pb2 as pb
from evalplane.v1.experiments_pb2 import EXPERIMENT_STATE_DONE, EXPERIMENT_STATE_STOPPED
from evalplane_server import subjects
from evalplane_server.access import audit
from evalplane_server.db import NOW, Row, Transaction
from evalplane_server.experiments import lifecycle
from evalplane_server.policies.policy import Policy
from evalplane_server.proposals import wear
from evalplane_server.proposals.standing_gates import LIVE_TRIAL, trial_to_come
from evalplane_server.proposals.tables import proposals
from evalplane_server.trials import lifecycle as trials
from evalplane_server.versions import catalog as versions
from evalplane_server.webhooks import catalog as webhooks

OPEN = (pb.PROPOSAL_STATE_GATHERING, pb.PROPOSAL_STATE_WAITING, pb.PROPOSAL_STATE_HELD)


@dataclass(frozen=True)
class TheGates:
    """The actor of the decisions that no person takes."""

    project_id: int
    actor: str = "the gates"


def topic_of(proposal_id: int) -> str:
    return f"proposal {proposal_id}"


def state_word(state: int) -> str:
    name = pb.ProposalState.Name(pb.ProposalState.ValueType(state))
    return name.removeprefix("PROPOSAL_STATE_").replace("_", " ").lower()


def not_found(proposal_id: int) -> NotFound:
    return NotFound(f"there is no proposal {proposal_id}; see `evalplane proposal list`")


class Dossier:
    def __init__(self, tx: Transaction, subject: Row, row: Row) -> None:
        self.tx = tx
        self.subject = subject
        self.row = row
        self.policy = Policy.from_json(row.policy_json)
        self.findings = pb.Proposal.FromString(row.findings)
        self.gates = TheGates(row.project_id)

    @property
    def is_open(self) -> bool:
        return self.row.state in OPEN

    @property
    def base_is_live(self) -> bool:
        return bool(self.row.base == self.subject.live_version)

    def change(self, **values: object) -> None:
        this = update(proposals).where(proposals.c.id == self.row.id)
        self.row = self.tx.one(this.values(values).returning(proposals))

    def content(self, version: int) -> Any:
        return json.loads(versions.content_of(self.tx, self.subject.id, version))

    def experiment(self) -> Row | None:
        """The latest one, locked."""
        active = self.row.active_experiment_id
        return lifecycle.lock(self.tx, active) if active else None

    def set_gates(self, gates: Iterable[pb.Gate]) -> None:
        """Replace those of the same name, and add the others."""
        for gate in gates:
            known = next((known for known in self.findings.gates if known.name == gate.name), None)
            (known or self.findings.gates.add()).CopyFrom(gate)

    def stop_experiment(self) -> None:
        """Abort the runs that are no longer needed."""
        experiment, evidence = self.experiment(), self.findings.evidence
        if experiment is None or experiment.ended_at is not None:
            return
        is_whole = experiment.looked_at_items == experiment.item_count > 0
        state = EXPERIMENT_STATE_DONE if is_whole else EXPERIMENT_STATE_STOPPED
        reason = "" if is_whole else f"proposal {self.row.id} needs no more runs"
        lifecycle.end_early(self.tx, experiment, state, reason)
        if experiment.id != self.row.experiment_id:
            return
        evidence.stopped_early = 0 < experiment.looked_at_items < experiment.item_count
        if not self.row.has_looked:
            wear.give_back(self.tx, experiment)

    def move(self, by: audit.Actor, state: int, action: str, reason: str) -> None:
        """Every move ends the proposal's trial. Only a promotion leaves its sessions in place."""
        if trial := trials.open_trial(self.tx, self.row.id):
            trials.end(self.tx, trial, reason)
            is_live = (
                state == pb.PROPOSAL_STATE_PROMOTED or trial.candidate == self.subject.live_version
            )
            if trial.started_at and not trial.is_watch and not is_live:
                versions.revoke(self.tx, self.subject.id, versions.numbered(trial.candidate))
            gave_up = action in ("wait", "reject", "withdraw") and trial.started_at
            if action == "stop_trial" or (
                gave_up and not self.has_trial_gate(pb.GATE_OUTCOME_PASSED)
            ):
                self.change(has_failed_trial=True)
        is_decided = state != pb.PROPOSAL_STATE_GATHERING
        self.change(
            state=state,
            reason=storable(reason),
            decided_by=by.actor if is_decided else "",
            decided_at=NOW if is_decided else None,
        )
        self.record(by, action, reason)
        self._tell_webhooks()

    def _tell_webhooks(self) -> None:
        row, subject = self.row, self.subject.name
        event = f"proposal.{state_word(row.state).replace(' ', '_')}"
        if event in webhooks.EVENTS:
            data = {
                "id": row.id,
                "subject": subject,
                "title": row.title,
                "reason": row.reason,
                "decided_by": row.decided_by,
                "base_version_id": versions.version_id(subject, row.base),
                "candidate_version_id": versions.version_id(subject, row.candidate),
            }
            webhooks.post(self.tx, row.project_id, event, data)

    def record(self, by: audit.Actor, action: str, reason: str) -> None:
        """Write who acted, why and on what evidence to the audit log."""
        row = self.row
        lines = [storable(reason, 2000), f"version {row.candidate} on version {row.base}"]
        if row.state != pb.PROPOSAL_STATE_GATHERING:
            lines[1] += f", experiment {row.experiment_id}" if row.experiment_id else ""
            lines += [f"{gate.name}: {gate.sentence}" for gate in self.findings.gates]
        audit.record(self.tx, by, f"proposal.{action}", f"proposal {row.id}", "\n".join(lines))

    def promote(self, by: audit.Actor, action: str, reason: str) -> None:
        assert self.base_is_live
        versions.make_live(self.tx, self.subject, self.row.candidate)
        wear.restart(self.tx, self.subject.id)
        self.move(by, pb.PROPOSAL_STATE_PROMOTED, action, reason)
        if self.policy.watch.share:
            trials.add(self.tx, self.row, self.policy, is_watch=True)

    def roll_back(self, by: audit.Actor, reason: str) -> None:
        row = self.row
        assert self.subject.live_version == row.candidate
        versions.make_live(self.tx, self.subject, row.base)
        versions.revoke(self.tx, self.subject.id, versions.numbered(row.candidate))
        said = f"version {row.base} was made live again{reason and ': '}{reason}"
        self.move(by, pb.PROPOSAL_STATE_ROLLED_BACK, "roll_back", said)

    @property
    def awaits_trial(self) -> bool:
        return self.has_trial_gate(pb.GATE_OUTCOME_UNDECIDED)

    def has_trial_gate(self, outcome: int) -> bool:
        return any(
            (gate.name, gate.outcome) == (LIVE_TRIAL, outcome) for gate in self.findings.gates
        )

    def go_on_trial(self, by: audit.Actor) -> None:
        self.move(
            by, pb.PROPOSAL_STATE_GATHERING, "trial", "it is on live trial, or queued for one"
        )
        self.set_gates([trial_to_come("nothing is shown yet")])
        trials.add(self.tx, self.row, self.policy, is_watch=False)


@contextlib.contextmanager
def opened(tx: Transaction, project_id: int, proposal_id: int) -> Iterator[Dossier]:
    this = (proposals.c.project_id == project_id) & (proposals.c.id == proposal_id)
    subject_id = tx.scalar(select(proposals.c.subject_id).where(this))
    if subject_id is None:
        raise not_found(proposal_id)
    dossier = Dossier(tx, subjects.lock(tx, subject_id), tx.one(select(proposals).where(this)))
    yield dossier
    dossier.change(findings=dossier.findings.SerializeToString())
    tx.announce(topic_of(proposal_id))
