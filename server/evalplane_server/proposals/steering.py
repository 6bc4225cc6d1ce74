"""What people do to a proposal."""

from collections.abc import Callable

from evalplane.errors import InvalidInput, WrongState
from evalplane.free_text import storable
from evalplane.v1 import proposals_pb2 as pb
from evalplane.v1.experiments_pb2 import EXPERIMENT_STATE_PAUSED
from evalplane_server.access import Caller, Role
from evalplane_server.db import Transaction
from evalplane_server.experiments import lifecycle
from evalplane_server.proposals import (
    catalog,
    evidence,
    rebasing,
    revisions,
    submitting,
    trial_gates,
)
from evalplane_server.proposals.dossier import OPEN, Dossier, opened, state_word
from evalplane_server.proposals.standing_gates import LIVE_TRIAL, trial_to_come, waits
from evalplane_server.trials import lifecycle as trials

_TURNED_DOWN = (pb.PROPOSAL_STATE_REJECTED, pb.PROPOSAL_STATE_ROLLED_BACK)
_TRIAL_GATES = (LIVE_TRIAL, trial_gates.ERRORS, trial_gates.SPLIT)

Step = Callable[[Dossier, Caller, str], None]


def steer(
    tx: Transaction, caller: Caller, proposal_id: int, step: Step, text: str, revision: str
) -> pb.Proposal:
    with opened(tx, caller.project_id, proposal_id) as dossier:
        if revision:
            revisions.require(
                catalog.get(tx, caller.project_id, proposal_id, whole=False), revision
            )
        step(dossier, caller, text.strip())
    return catalog.get(tx, caller.project_id, proposal_id)


def promote(dossier: Dossier, caller: Caller, _: str) -> None:
    _require_owner(dossier, caller, "promote")
    rebasing.follow_live(dossier)
    if dossier.row.state in (pb.PROPOSAL_STATE_PROMOTED, pb.PROPOSAL_STATE_ALREADY_LIVE):
        return
    _require_state(dossier, OPEN, "promoted")
    dossier.change(hold=False)
    if dossier.row.state == pb.PROPOSAL_STATE_HELD and dossier.awaits_trial:
        dossier.go_on_trial(caller)
    elif dossier.row.state == pb.PROPOSAL_STATE_HELD:
        dossier.promote(caller, "promote", f"{dossier.row.reason}, and its hold was lifted")
    else:
        dossier.record(caller, "lift_hold", "it goes live when it passes or is approved")


def approve(dossier: Dossier, caller: Caller, reason: str) -> None:
    row = dossier.row
    if row.state == pb.PROPOSAL_STATE_PROMOTED:
        return
    _require_state(dossier, (*OPEN, *_TURNED_DOWN), "approved")
    if not dossier.base_is_live:
        raise WrongState(
            f"proposal {row.id} changes version {row.base}, but version "
            f"{dossier.subject.live_version} is live now; submit the change on that"
        )
    gates = dossier.findings.gates
    unmet = [gate.name for gate in gates if gate.outcome != pb.GATE_OUTCOME_PASSED]
    if row.state == pb.PROPOSAL_STATE_ROLLED_BACK:
        unmet.append("its time live")
    if unmet and not reason:
        raise InvalidInput(
            f"proposal {row.id} has not passed {', '.join(unmet)}; give a reason to approve it"
        )
    dossier.stop_experiment()
    dossier.change(live_seen=row.base)
    if dossier.awaits_trial:
        dossier.set_gates([waits(LIVE_TRIAL, "the approval took its place")])
    said = _said("approved against the gates" if unmet else "approved", reason)
    if row.hold:
        dossier.move(caller, pb.PROPOSAL_STATE_HELD, "approve", said)
    else:
        dossier.promote(caller, "approve", said)


def reject(dossier: Dossier, caller: Caller, reason: str) -> None:
    _close(dossier, caller, pb.PROPOSAL_STATE_REJECTED, "reject", reason, OPEN)


def withdraw(dossier: Dossier, caller: Caller, reason: str) -> None:
    _require_owner(dossier, caller, "withdraw")
    row = dossier.row
    if row.state in _TURNED_DOWN and (
        row.decided_by != dossier.gates.actor or row.state == pb.PROPOSAL_STATE_ROLLED_BACK
    ):
        caller.require(
            Role.APPROVER, to="clear the way for a change that a person or a watch undid"
        )
    _close(dossier, caller, pb.PROPOSAL_STATE_WITHDRAWN, "withdraw", reason, (*OPEN, *_TURNED_DOWN))


def resume(dossier: Dossier, caller: Caller, pool: str) -> None:
    _require_owner(dossier, caller, "resume")
    _require_state(dossier, OPEN, "resumed")
    if pool:
        dossier.change(pool=submitting.choose_pool(caller, dossier.policy, pool))
    if rebasing.follow_live(dossier):
        return
    row, experiment = dossier.row, dossier.experiment()
    if not dossier.base_is_live:
        raise WrongState(f"proposal {row.id} cannot be resumed: {row.reason}")
    if trials.open_trial(dossier.tx, row.id) or row.state == pb.PROPOSAL_STATE_HELD:
        return
    if _lacks_only_a_trial(dossier):
        # Each further trial is another chance for a change that is no better.
        caller.require(Role.APPROVER, to="start another trial")
        kept = [gate for gate in dossier.findings.gates if gate.name not in _TRIAL_GATES]
        dossier.findings.ClearField("gates")
        dossier.set_gates([*kept, trial_to_come("an approver has asked for another")])
        dossier.change(has_failed_trial=False)
        dossier.record(caller, "resume", "another trial was asked for")
        evidence.conclude(dossier, [])
        return
    if all(gate.outcome == pb.GATE_OUTCOME_PASSED for gate in dossier.findings.gates):
        raise WrongState(f"proposal {row.id} has passed every gate, and only waits for approval")
    if experiment is None:
        dossier.change(is_draft=False)
        dossier.move(caller, pb.PROPOSAL_STATE_GATHERING, "resume", "it is gathering evidence")
        evidence.gather(dossier)
        return
    is_own = experiment.id == row.experiment_id
    pool = row.pool if is_own else experiment.pool
    if experiment.ended_at is not None:
        if not lifecycle.has_invalid_runs(dossier.tx, experiment):
            raise WrongState(
                f"proposal {row.id} has no run to start or to try again; to gather all of its "
                "evidence anew, withdraw it and submit it again"
            )
        if not row.has_looked:
            evidence.take_level(dossier, experiment)
    elif experiment.state != EXPERIMENT_STATE_PAUSED and experiment.pool == pool:
        return
    if is_own:
        dossier.findings.evidence.stopped_early = False
    lifecycle.reopen(dossier.tx, experiment, pool)
    dossier.move(caller, pb.PROPOSAL_STATE_GATHERING, "resume", "it is gathering evidence")


def roll_back(dossier: Dossier, caller: Caller, reason: str) -> None:
    row = dossier.row
    if row.state == pb.PROPOSAL_STATE_ROLLED_BACK:
        return
    _require_state(dossier, (pb.PROPOSAL_STATE_PROMOTED,), "rolled back")
    if dossier.subject.live_version != row.candidate:
        raise WrongState(
            f"version {dossier.subject.live_version} is live now, not this proposal's "
            f"{row.candidate}; roll the later change back, or use `evalplane version set-live`"
        )
    dossier.roll_back(caller, reason)


def stop_trial(dossier: Dossier, caller: Caller, reason: str) -> None:
    _require_owner(dossier, caller, "stop the trial of")
    trial = trials.open_trial(dossier.tx, dossier.row.id)
    if trial is None:
        raise WrongState(f"proposal {dossier.row.id} has no trial or watch going on")
    said = _said(f"stopped by {caller.actor}", reason)
    if trial.is_watch:
        caller.require(Role.APPROVER, to="end the watch after a promotion")
        trials.end(dossier.tx, trial, said)
        dossier.record(caller, "end_watch", said)
    else:
        dossier.set_gates([waits(LIVE_TRIAL, storable(said))])
        dossier.move(caller, pb.PROPOSAL_STATE_WAITING, "stop_trial", f"its live trial was {said}")


def _lacks_only_a_trial(dossier: Dossier) -> bool:
    unmet = {g.name for g in dossier.findings.gates if g.outcome != pb.GATE_OUTCOME_PASSED}
    return bool(unmet) and unmet.issubset(_TRIAL_GATES) and not dossier.awaits_trial


def _close(
    dossier: Dossier, caller: Caller, state: int, action: str, reason: str, allowed: tuple[int, ...]
) -> None:
    if dossier.row.state != state:
        _require_state(dossier, allowed, state_word(state))
        dossier.stop_experiment()
        dossier.move(caller, state, action, _said(f"{state_word(state)} by {caller.actor}", reason))


def _said(what: str, reason: str) -> str:
    return f"{what}: {reason}" if reason else what


def _require_owner(dossier: Dossier, caller: Caller, verb: str) -> None:
    if caller.key_id != dossier.row.key_id:
        caller.require(Role.APPROVER, to=f"{verb} a proposal that another key submitted")


def _require_state(dossier: Dossier, states: tuple[int, ...], participle: str) -> None:
    row = dossier.row
    if row.state not in states:
        raise WrongState(
            f"proposal {row.id} is {state_word(row.state)}, so it cannot be {participle}"
        )
