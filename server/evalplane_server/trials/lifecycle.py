"""Queueing, starting, judging and ending a trial. The caller holds the lock on its subject."""

import secrets
from collections.abc import Sequence

import msgspec
import numpy as np
from sqlalchemy import ColumnElement, exists, insert, select, update

from evalplane import durations
from evalplane.free_text import storable
from evalplane.v1 import proposals_pb2 as pb
from evalplane_server import subjects
from evalplane_server.db import NOW, Row, Transaction, among
from evalplane_server.fields import timestamp
from evalplane_server.paging import unindexed
from evalplane_server.policies.policy import Policy
from evalplane_server.traces.tables import trace_subjects, traces
from evalplane_server.trials.tables import trial_sessions, trials
from evalplane_server.trials.tally import Arm, Tally
from evalplane_server.versions import catalog as versions

SESSIONS_PER_PASS = 20_000

IS_OPEN = trials.c.state.in_([pb.TRIAL_STATE_QUEUED, pb.TRIAL_STATE_RUNNING])
IS_RUNNING = trials.c.state == pb.TRIAL_STATE_RUNNING
TAKES_SESSIONS: ColumnElement[bool] = (trials.c.assigned < trials.c.most_sessions) & (
    trials.c.started_at + trials.c.longest > NOW
)
HAS_RUN_OUT = ~TAKES_SESSIONS & (trials.c.judged == trials.c.assigned)
HAS_CLOSED_WINDOWS = exists().where(
    trial_sessions.c.trial_id == trials.c.id,
    trial_sessions.c.position == trials.c.judged,
    trial_sessions.c.assigned_at + trials.c.window <= NOW,
)
_OF_PROPOSALS = select(trials).where(among(trials.c.proposal_id, "proposals")).order_by(trials.c.id)


def add(tx: Transaction, proposal: Row, policy: Policy, is_watch: bool) -> None:
    """Queue a trial of the proposal's candidate against its base. It starts when it is next."""
    rules = policy.trial
    limits = policy.watch if is_watch else rules
    share = 1 - (policy.watch.share or 0) if is_watch else rules.share
    tally = Tally(share, rules.alpha, rules.gain, seeks_gain=not is_watch)
    tx.execute(
        insert(trials).values(
            subject_id=proposal.subject_id,
            proposal_id=proposal.id,
            is_watch=is_watch,
            state=pb.TRIAL_STATE_QUEUED,
            reason="",
            candidate=proposal.candidate,
            baseline=proposal.base,
            share=share,
            salt=new_salt(),
            outcome=rules.outcome or "",
            window=durations.seconds(rules.window),
            most_sessions=limits.sessions,
            longest=durations.seconds(limits.time),
            assigned=0,
            judged=0,
            tally_json=msgspec.json.encode(tally).decode(),
        )
    )
    start_next(tx, proposal.subject_id)


def new_salt() -> bytes:
    return secrets.token_bytes(16)


def start_next(tx: Transaction, subject_id: int) -> None:
    """One at a time. A new trial ends a watch, as does any move of the live version."""
    live = subjects.lock(tx, subject_id).live_version
    waiting = tx.all(
        select(trials).where(IS_OPEN, trials.c.subject_id == subject_id).order_by(trials.c.id)
    )
    current = [trial for trial in waiting if live_version_of(trial) == live]
    chosen = next(
        (trial for trial in current if not trial.is_watch), current[0] if current else None
    )
    for trial in waiting:
        if trial.is_watch and trial != chosen:
            end(tx, trial, "a new trial began" if trial in current else "another version went live")
    # A trial on an outdated base runs until its proposal has followed the live version.
    is_blocked = any(t.state == pb.TRIAL_STATE_RUNNING and not t.is_watch for t in waiting)
    if chosen and chosen.state == pb.TRIAL_STATE_QUEUED and not is_blocked:
        _change(tx, chosen, state=pb.TRIAL_STATE_RUNNING, started_at=NOW)


def live_version_of(trial: Row) -> int:
    """The version that must be live for the trial to go on."""
    return int(trial.candidate if trial.is_watch else trial.baseline)


def open_trial(tx: Transaction, proposal_id: int) -> Row | None:
    query = select(trials, HAS_RUN_OUT.label("has_run_out"))
    return tx.first(
        query.where(trials.c.proposal_id == proposal_id, IS_OPEN).with_for_update(key_share=True)
    )


def end(tx: Transaction, trial: Row, reason: str) -> None:
    _change(tx, trial, state=pb.TRIAL_STATE_ENDED, reason=storable(reason))
    tx.announce(versions.LIVE_MOVED)  # the next in the queue may start


def judge(tx: Transaction, trial: Row, subject: Row, default_outcome: float) -> Tally:
    """Add the sessions whose windows have closed since the last call."""
    sessions, tally = trial_sessions.c, tally_of(trial)
    last = min(trial.judged + SESSIONS_PER_PASS, _first_open_position(tx, trial)) - 1
    unjudged = select(
        sessions.on_candidate, sessions.outcome, has_error(subject, trial.window)
    ).where(
        sessions.trial_id == trial.id,
        sessions.position.between(trial.judged, last),
    )
    if rows := tx.all(unjudged.order_by(sessions.position)):
        on_candidate, outcomes, errors = zip(*rows, strict=True)
        # A silent session is not dropped, since a candidate can change who answers.
        given = np.nan_to_num(np.array(outcomes, float), nan=default_outcome)
        tally = tally.plus(np.array(on_candidate, bool), given, np.array(errors, bool))
        _change(tx, trial, judged=tally.sessions, tally_json=msgspec.json.encode(tally).decode())
    return tally


def has_error(subject: Row, window: float) -> ColumnElement[bool]:
    """Of a trial's session."""
    session = trial_sessions.c
    subject_failed = select(trace_subjects.c.trace).where(
        trace_subjects.c.trace == traces.c.id,
        trace_subjects.c.subject == subject.name,
        trace_subjects.c.failed,
    )
    return exists().where(
        traces.c.session == session.sticky_key,
        unindexed(
            traces.c.project_id == subject.project_id,
            traces.c.experiment_id.is_(None),
            traces.c.arrived_at.between(session.assigned_at, session.assigned_at + window),
        ),
        subject_failed.limit(1).scalar_subquery().is_not(None),
    )


def tally_of(trial: Row) -> Tally:
    return msgspec.json.decode(trial.tally_json, type=Tally)


def of_proposals(tx: Transaction, proposal_ids: Sequence[int]) -> Sequence[Row]:
    """Oldest first."""
    return tx.all(_OF_PROPOSALS, proposals=proposal_ids)


def message(trial: Row) -> pb.Trial:
    tally = tally_of(trial)

    return pb.Trial(
        state=trial.state,
        share=trial.share,
        outcome=trial.outcome,
        assigned_sessions=trial.assigned,
        most_sessions=trial.most_sessions,
        candidate=_arm(tally.candidate),
        baseline=_arm(tally.baseline),
        evidence_of_gain=tally.gain.evidence,
        evidence_of_loss=tally.loss.evidence,
        evidence_of_errors=tally.errors.evidence,
        threshold=1 / tally.alpha,
        reason=trial.reason,
        started_at=timestamp(trial.started_at),
        closes_at=timestamp(trial.started_at and trial.started_at + trial.longest),
    )


def _arm(arm: Arm) -> pb.TrialArm:
    if not arm.sessions:
        return pb.TrialArm()
    return pb.TrialArm(
        sessions=arm.sessions,
        outcome=arm.outcomes / arm.sessions,
        error_rate=arm.errors / arm.sessions,
    )


def _first_open_position(tx: Transaction, trial: Row) -> int:
    sessions = trial_sessions.c
    still_open = select(sessions.position).where(
        sessions.trial_id == trial.id,
        sessions.position.between(trial.judged, trial.judged + SESSIONS_PER_PASS),
        sessions.assigned_at + trial.window > NOW,
    )
    position = tx.scalar(still_open.order_by(sessions.position).limit(1))
    return int(trial.assigned if position is None else position)


def _change(tx: Transaction, trial: Row, **values: object) -> None:
    tx.execute(update(trials).where(trials.c.id == trial.id).values(values))
