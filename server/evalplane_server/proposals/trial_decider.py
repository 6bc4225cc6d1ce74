"""Moves live trials and watches on."""

from collections.abc import Sequence

from sqlalchemy import case, exists, or_, select

from evalplane.v1 import proposals_pb2 as pb
from evalplane_server.db import Row, Transaction
from evalplane_server.experiments import topics
from evalplane_server.proposals import evidence, rebasing, trial_gates
from evalplane_server.proposals.dossier import Dossier, opened
from evalplane_server.subjects import subjects
from evalplane_server.trials import lifecycle
from evalplane_server.trials.tables import trials
from evalplane_server.trials.tally import Finding

_other = trials.alias("other")
_IS_NEXT = (trials.c.state == pb.TRIAL_STATE_QUEUED) & ~exists().where(
    _other.c.state == pb.TRIAL_STATE_RUNNING,
    _other.c.subject_id == trials.c.subject_id,
    ~_other.c.is_watch,
)
_IS_OUTDATED = subjects.c.live_version != case(
    (trials.c.is_watch, trials.c.candidate), else_=trials.c.baseline
)
_DUE = select(subjects.c.project_id, trials.c.proposal_id).where(
    lifecycle.IS_OPEN,
    subjects.c.id == trials.c.subject_id,
    or_(_IS_NEXT, _IS_OUTDATED, lifecycle.HAS_CLOSED_WINDOWS, lifecycle.HAS_RUN_OUT),
)


def due(tx: Transaction) -> Sequence[Row]:
    """The projects and proposals whose trials have something new."""
    return tx.all(_DUE.order_by(trials.c.id))


def advance(tx: Transaction, project_id: int, proposal_id: int) -> None:
    with opened(tx, project_id, proposal_id) as dossier:
        rebasing.follow_live(dossier)
        lifecycle.start_next(tx, dossier.subject.id)
        trial = lifecycle.open_trial(tx, proposal_id)
        if trial is None or trial.state != pb.TRIAL_STATE_RUNNING:
            return
        tally = lifecycle.judge(tx, trial, dossier.subject, dossier.policy.trial.default)
        if tally.finding is Finding.NOTHING_YET and not trial.has_run_out:
            if tally.sessions > trial.judged:
                tx.announce(topics.LOOKS)  # more windows may have closed, or it may have run out
            return
        gates = trial_gates.at_the_end(tally, trial.outcome)
        if trial.is_watch:
            _end_watch(dossier, trial, gates[0])
        else:
            evidence.conclude(dossier, gates)


def _end_watch(dossier: Dossier, watch: Row, gate: pb.Gate) -> None:
    if gate.outcome == pb.GATE_OUTCOME_REJECTED:
        dossier.roll_back(dossier.gates, f"in the watch after its promotion, {gate.sentence}")
        return
    reason = gate.sentence if gate.name == trial_gates.SPLIT else "it ran out with no harm shown"
    lifecycle.end(dossier.tx, watch, reason)
    dossier.record(dossier.gates, "end_watch", reason)
