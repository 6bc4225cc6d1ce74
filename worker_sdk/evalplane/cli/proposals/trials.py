"""What is said of a proposal's live trial, and of the watch after its promotion."""

import tomllib

from evalplane.cli.report import amount, figure
from evalplane.cli.tables import counted, local_time
from evalplane.v1 import proposals_pb2 as pb


def is_open(trial: pb.Trial) -> bool:
    return trial.state in (pb.TRIAL_STATE_QUEUED, pb.TRIAL_STATE_RUNNING)


def is_on_trial(proposal: pb.Proposal) -> bool:
    return proposal.state == pb.PROPOSAL_STATE_GATHERING and is_open(proposal.trial)


def needs_trial(proposal: pb.Proposal) -> bool:
    asked = tomllib.loads(proposal.policy_toml).get("evidence", ())
    return "trial" in asked and not proposal.HasField("trial")


def judged_sessions(trial: pb.Trial) -> int:
    return trial.candidate.sessions + trial.baseline.sessions


def progress(trial: pb.Trial) -> str:
    if not trial.state:
        return ""
    if trial.state == pb.TRIAL_STATE_QUEUED:
        return "queued behind another trial"
    most = f" of at most {trial.most_sessions:,}" if trial.most_sessions else ""
    sessions = (
        f"{counted(trial.assigned_sessions, 'session')}{most}, {judged_sessions(trial):,} judged"
    )
    if trial.state == pb.TRIAL_STATE_ENDED:
        return f"ended after {sessions}" + (f": {trial.reason}" if trial.reason else "")
    until = f" until {local_time(trial.closes_at)}" if trial.HasField("closes_at") else ""
    return f"running{until}, with {trial.share * 100:g}% on the candidate; {sessions}"


def figures(trial: pb.Trial) -> str:
    if not judged_sessions(trial):
        return progress(trial)
    gain, loss, errors = (
        f"{evidence:.3g}" if evidence >= 1e6 else amount(evidence, "0.01")
        for evidence in (trial.evidence_of_gain, trial.evidence_of_loss, trial.evidence_of_errors)
    )
    return (
        f"{progress(trial)}. Candidate: {_arm(trial.candidate, trial.outcome)}. "
        f"Base: {_arm(trial.baseline, trial.outcome)}. Evidence of a gain {gain}, "
        f"of a loss {loss}, of more errors {errors}; each is shown at {trial.threshold:g}."
    )


def _arm(arm: pb.TrialArm, outcome: str) -> str:
    sessions = counted(arm.sessions, "session")
    if not arm.sessions:
        return sessions
    return f"{outcome} {figure(arm.outcome)} and {arm.error_rate:.1%} errors over {sessions}"
