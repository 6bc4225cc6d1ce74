"""Starting, pausing, ending and resuming an experiment."""

import secrets
from dataclasses import dataclass

from sqlalchemy import (
    ColumnElement,
    and_,
    bindparam,
    delete,
    exists,
    false,
    insert,
    literal,
    null,
    select,
    update,
)

from evalplane.errors import InvalidInput, WrongState
from evalplane.v1 import experiments_pb2 as pb
from evalplane.v1.datasets_pb2 import SPLIT_DEV, SPLIT_HOLDOUT
from evalplane_server import subjects
from evalplane_server.access import Caller, Role, audit, retries
from evalplane_server.access.seal import check_split
from evalplane_server.datasets import catalog as datasets
from evalplane_server.db import NOW, Row, Transaction
from evalplane_server.experiments import catalog, looks, plan, topics, trace_ids
from evalplane_server.experiments.tables import experiments, open_runs, runs
from evalplane_server.fields import DEFAULT_POOL, check_name, seconds_of
from evalplane_server.policies import catalog as policies
from evalplane_server.policies.policy import MOST_TRIALS, Policy, check_timeout
from evalplane_server.versions import catalog as versions

DEFAULT_TIMEOUT_SECONDS = 600

_COUNTERS = ("cursor", "resumes", "looked_at_items", "claims", "cost_usd", "costed_claims")
_INSERT = (
    insert(experiments)
    .values(dict.fromkeys(_COUNTERS, 0))
    .values(state=pb.EXPERIMENT_STATE_RUNNING, state_reason="", created_at=NOW, running_since=NOW)
    .returning(experiments)
)
_HAS_OPEN_RUNS = select(exists().where(open_runs.c.experiment_id == bindparam("experiment")))
_LOCK = (
    select(experiments, NOW.label("now"))
    .where(experiments.c.id == bindparam("experiment"))
    .with_for_update(key_share=True)
)


@dataclass(frozen=True)
class Pins:
    subject: Row
    candidate: int
    baseline: int


@dataclass(frozen=True)
class Design:
    """What an experiment compares, on what, and how."""

    dataset: Row
    split: int
    candidate: int
    baseline: int | None
    trials: int
    pool: str
    timeout: float
    policy: Policy
    proposal_id: int | None = None
    pins: Pins | None = None
    run_budget: int | None = None
    cost_budget: float | None = None


def lock(tx: Transaction, experiment_id: int) -> Row | None:
    """The experiment's row, with the time as `now`. Lock several in the order of their ids."""
    return tx.first(_LOCK, experiment=experiment_id)


def create(
    tx: Transaction, caller: Caller, request: pb.CreateExperimentRequest
) -> pb.CreateExperimentResponse:
    def first_time() -> pb.CreateExperimentResponse:
        design = _design(tx, caller.project_id, request)
        experiment = start(tx, caller.actor, design)
        check_steering(tx, caller, experiment, "start")
        return pb.CreateExperimentResponse(
            experiment=catalog.get(tx, caller.project_id, experiment.id)
        )

    return retries.once(tx, caller, request, pb.CreateExperimentResponse, first_time)


def start(tx: Transaction, actor: str, design: Design) -> Row:
    """The design's dataset must be locked. A proposal's experiment waits for `looks.aim_at`."""
    dataset, pins, is_gated = design.dataset, design.pins, design.proposal_id is not None
    requires = is_gated and not pins
    total, required, largest = plan.count(tx, dataset.id, design.split, requires)
    if not total:
        raise WrongState(
            f'the dataset "{dataset.name}" has {dataset.dev_items:,} dev and '
            f"{dataset.holdout_items:,} holdout items; choose a split that has some"
        )
    required = required if requires else 0
    layout = plan.Layout(1 if design.baseline is None else 2, design.trials)
    experiment = add(
        tx,
        actor,
        project_id=dataset.project_id,
        subject_id=dataset.subject_id,
        dataset_id=dataset.id,
        split=design.split,
        candidate=design.candidate,
        baseline=design.baseline,
        trials=design.trials,
        pool=design.pool,
        timeout=design.timeout,
        seed=new_seed(),
        policy_json=design.policy.to_json(),
        required_items=required,
        item_count=total - required,
        largest_item=largest,
        run_limit=0 if is_gated else layout.runs_through(total),
        proposal_id=design.proposal_id,
        run_budget=design.run_budget,
        cost_budget=design.cost_budget,
        pinned_subject_id=pins and pins.subject.id,
        pinned_subject=pins and pins.subject.name,
        candidate_pin=pins and pins.candidate,
        baseline_pin=pins and pins.baseline,
    )
    plan.store(tx, experiment)
    tx.announce(topics.WORK)
    return experiment


def add(tx: Transaction, actor: str, **columns: object) -> Row:
    """A running experiment, which has yet to get its plan."""
    return tx.one(_INSERT, created_by=actor, trace_key=trace_ids.new_key(), **columns)


def new_seed() -> int:
    return secrets.randbits(62)


def finish_if_complete(tx: Transaction, experiment: Row) -> None:
    """For a locked experiment whose cursor is at its limit."""
    if not tx.scalar(_HAS_OPEN_RUNS, experiment=experiment.id):
        _set_state(tx, experiment, pb.EXPERIMENT_STATE_DONE, ended_at=NOW)


def pause_for_outage(tx: Transaction, experiment_id: int, errors: int, last_error: str) -> None:
    experiment = lock(tx, experiment_id)
    if experiment is None or experiment.state != pb.EXPERIMENT_STATE_RUNNING:
        return
    reason = f"{errors} runs in a row met an infrastructure error"
    if experiment.split == SPLIT_DEV:
        reason += f", the last: {last_error.strip().partition(chr(10))[0][:300]}"
    pause(tx, experiment, reason)


def pause(tx: Transaction, experiment: Row, reason: str) -> None:
    _set_state(tx, experiment, pb.EXPERIMENT_STATE_PAUSED, reason)
    tx.announce(topics.LOOKS)


def cancel(tx: Transaction, caller: Caller, experiment_id: int) -> pb.Experiment:
    experiment = _lock_to_steer(tx, caller, experiment_id, "cancel")
    if not catalog.has_ended(experiment):
        end_early(tx, experiment, pb.EXPERIMENT_STATE_CANCELLED, f"cancelled by {caller.actor}")
    return catalog.get(tx, caller.project_id, experiment_id)


def end_early(tx: Transaction, experiment: Row, state: int, reason: str) -> None:
    """End a locked experiment. Its runs in flight lose their claims, and wait for a resume."""
    claimed = (open_runs.c.experiment_id == experiment.id) & open_runs.c.worker.is_not(None)
    for stream_id in tx.scalars(select(open_runs.c.stream_id).where(claimed).distinct()):
        tx.announce(topics.claims_of(stream_id))
    tx.execute(update(open_runs).where(claimed).values(worker=None, stream_id=None, due_at=NOW))
    _set_state(tx, experiment, state, reason, ended_at=NOW)
    tx.announce(topics.WORK)  # for the streams that await an answer


def resume(tx: Transaction, caller: Caller, request: pb.ResumeExperimentRequest) -> pb.Experiment:
    experiment = _lock_to_steer(tx, caller, request.id, "resume")
    reopen(tx, experiment, check_name(request.pool or experiment.pool, "pool"))
    return catalog.get(tx, caller.project_id, request.id)


def has_invalid_runs(tx: Transaction, experiment: Row) -> bool:
    return bool(tx.scalar(select(exists().where(_invalid_runs_of(experiment)))))


def _invalid_runs_of(experiment: Row) -> ColumnElement[bool]:
    return and_(runs.c.experiment_id == experiment.id, runs.c.status == pb.RUN_STATUS_INVALID)


def reopen(tx: Transaction, experiment: Row, pool: str) -> None:
    """Set a locked experiment going, if any run is missing. Invalid runs get fresh attempts."""
    invalid = _invalid_runs_of(experiment)
    waiting = select(
        *(runs.c.experiment_id, runs.c.number, runs.c.attempt, null(), null()),
        *(runs.c.finished_at, NOW, literal(0), literal(0), false(), null()),
    ).where(invalid)
    tx.execute(insert(open_runs).from_select(list(open_runs.c), waiting))
    reopened = tx.execute(delete(runs).where(invalid)).rowcount
    if reopened:
        looks.change(tx, experiment, looked_at_items=0)  # that look's prefix has holes now
    if reopened or experiment.state != pb.EXPERIMENT_STATE_DONE:
        running = pb.EXPERIMENT_STATE_RUNNING
        _set_state(
            tx,
            experiment,
            running,
            ended_at=None,
            running_since=NOW,
            pool=pool,
            resumes=experiment.resumes + 1,
        )
        tx.announce(topics.WORK)


def _design(tx: Transaction, project_id: int, request: pb.CreateExperimentRequest) -> Design:
    subject = subjects.find(tx, project_id, request.subject)
    dataset = datasets.lock(tx, project_id, request.dataset)
    datasets.check_usable(dataset, subject.name)
    if not request.candidate:
        raise InvalidInput("the experiment has no candidate; name a version, such as 2")
    if not 0 <= request.trials <= MOST_TRIALS:
        raise InvalidInput(f"trials is {request.trials}; it must be from 1 to {MOST_TRIALS}")
    timeout: float = DEFAULT_TIMEOUT_SECONDS
    if request.HasField("timeout"):
        timeout = seconds_of(request.timeout)
    return Design(
        dataset=dataset,
        split=check_split(request.split) or SPLIT_DEV,
        candidate=versions.number_of(subject, request.candidate),
        baseline=versions.number_of(subject, request.baseline) if request.baseline else None,
        trials=request.trials or 1,
        pool=check_name(request.pool or DEFAULT_POOL, "pool"),
        timeout=check_timeout(timeout),
        policy=policies.in_force(tx, project_id, subject.id),
    )


def _lock_to_steer(tx: Transaction, caller: Caller, experiment_id: int, verb: str) -> Row:
    experiment = lock(tx, catalog.find(tx, caller.project_id, experiment_id).id)
    assert experiment is not None
    if experiment.proposal_id is not None:
        raise WrongState(
            f"experiment {experiment_id} is the evidence of proposal {experiment.proposal_id}; "
            "withdraw or resume that"
        )
    check_steering(tx, caller, experiment, verb)
    return experiment


def check_steering(tx: Transaction, caller: Caller, experiment: Row, verb: str) -> None:
    """Reports taken a few runs apart would give single items away, so this is audited."""
    if experiment.split == SPLIT_HOLDOUT:
        caller.require(Role.ADMIN, to=f"{verb} an experiment on a holdout")
        audit.record(tx, caller, f"holdout.{verb}", f"experiment {experiment.id}")


def _set_state(
    tx: Transaction, experiment: Row, state: int, reason: str = "", **values: object
) -> None:
    this = update(experiments).where(experiments.c.id == experiment.id)
    tx.execute(this.values(state=state, state_reason=reason, **values))
    tx.announce(topics.state_of(experiment.id))
