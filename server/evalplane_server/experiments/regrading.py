"""A regrade: an experiment whose runs take an ended one's outputs, and only score them."""

from collections.abc import Sequence

from sqlalchemy import BigInteger, bindparam, func, insert, literal, select

from evalplane.errors import WrongState
from evalplane.v1 import experiments_pb2 as pb
from evalplane_server.access import Caller, retries
from evalplane_server.db import Row, Transaction, among
from evalplane_server.experiments import catalog, lifecycle, topics
from evalplane_server.experiments.plan import Layout
from evalplane_server.experiments.tables import experiments, failed_attempts, planned_items, runs
from evalplane_server.fields import DEFAULT_POOL, check_name
from evalplane_server.policies import catalog as policies

_AS_IN_THE_SOURCE = (
    *("project_id", "subject_id", "dataset_id", "split", "candidate", "baseline", "trials"),
    *("pinned_subject_id", "pinned_subject", "candidate_pin", "baseline_pin"),
    *("timeout", "seed", "required_items"),
)
# A resume of the source may have replaced a run since, and a score must stay with its own output.
_ORIGINALS = select(runs).where(
    runs.c.experiment_id == bindparam("source"),
    among(runs.c.number, "numbers"),
    runs.c.finished_at <= bindparam("since"),
)
_FAILED_ATTEMPTS = select(
    *failed_attempts.c["number", "attempt", "input_tokens", "output_tokens", "cost_usd"]
).where(
    failed_attempts.c.experiment_id == bindparam("source"),
    among(failed_attempts.c.number, "numbers"),
)


def create(
    tx: Transaction, caller: Caller, request: pb.RegradeExperimentRequest
) -> pb.RegradeExperimentResponse:
    def first_time() -> pb.RegradeExperimentResponse:
        source = lifecycle.lock(tx, catalog.find(tx, caller.project_id, request.id).id)
        assert source is not None
        lifecycle.check_steering(tx, caller, source, "regrade")
        regrade = _start(tx, caller.actor, source, check_name(request.pool or DEFAULT_POOL, "pool"))
        return pb.RegradeExperimentResponse(
            experiment=catalog.get(tx, caller.project_id, regrade.id)
        )

    return retries.once(tx, caller, request, pb.RegradeExperimentResponse, first_time)


def originals(tx: Transaction, regrade: Row, numbers: Sequence[int]) -> dict[int, list[Row]]:
    """The source's runs as they were when the regrade began, each with its earlier attempts."""
    source, since = regrade.regraded_experiment_id, regrade.created_at
    rows = tx.all(_ORIGINALS, source=source, since=since, numbers=numbers)
    found = {row.number: [row] for row in rows}
    retried = [row.number for row in rows if row.attempt > 1]
    for failed in tx.all(_FAILED_ATTEMPTS, source=source, numbers=retried) if retried else ():
        if failed.attempt < found[failed.number][0].attempt:
            found[failed.number].append(failed)
    return found


def first_experiment(tx: Transaction, experiment: Row) -> Row:
    """The one whose agent gave the outputs."""
    while experiment.regraded_experiment_id:
        experiment = catalog.find(tx, experiment.project_id, experiment.regraded_experiment_id)
    return experiment


def _start(tx: Transaction, actor: str, source: Row, pool: str) -> Row:
    if not catalog.has_ended(source):
        raise WrongState(f"experiment {source.id} has not ended; wait for it, or cancel it")
    if not (items := _finished_items(tx, source)):
        raise WrongState(f"experiment {source.id} has finished no item, so it has nothing to grade")
    # What a worker is sent: an item and its output. A source that is a regrade has counted both.
    largest = source.largest_item
    if not source.regraded_experiment_id:
        largest += tx.scalar(select(func.max(runs.c.size)).where(runs.c.experiment_id == source.id))
    regrade = lifecycle.add(
        tx,
        actor,
        **{name: getattr(source, name) for name in _AS_IN_THE_SOURCE},
        regraded_experiment_id=source.id,
        pool=pool,
        policy_json=policies.in_force(tx, source.project_id, source.subject_id).to_json(),
        item_count=items,
        largest_item=largest,
        run_limit=Layout.of(source).runs_through(items),
    )
    plan = select(literal(regrade.id, BigInteger), *planned_items.c["position", "item_id"]).where(
        planned_items.c.experiment_id == source.id,
        planned_items.c.position < source.required_items + items,
    )
    tx.execute(insert(planned_items).from_select(list(planned_items.c), plan))
    tx.announce(topics.WORK)
    return regrade


def _finished_items(tx: Transaction, source: Row) -> int:
    """A whole prefix of the shuffle, since the runs that finished beyond it were the quick ones."""
    end = tx.scalar(select(catalog.FINISHED_BELOW).where(experiments.c.id == source.id))
    finished = max(0, Layout.of(source).locate(end)[0] - source.required_items)
    return int(min(finished, source.looked_at_items or finished))
