"""Moves open proposals on. It keeps no state, so any server can pick up where another stopped."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator, Sequence

from sqlalchemy import select

from evalplane import durations
from evalplane.errors import Unavailable
from evalplane.v1 import proposals_pb2 as pb
from evalplane.v1.datasets_pb2 import SPLIT_HOLDOUT
from evalplane.v1.experiments_pb2 import EXPERIMENT_STATE_PAUSED
from evalplane_server.access.seal import FEWEST_ITEMS_SHOWN
from evalplane_server.background import every, log
from evalplane_server.db import NOW, Database, Row, Transaction
from evalplane_server.experiments import demand, lifecycle, looks, results, topics
from evalplane_server.experiments.plan import Layout
from evalplane_server.experiments.spending import Spending
from evalplane_server.experiments.tables import experiments
from evalplane_server.policies.policy import Policy
from evalplane_server.proposals import (
    calling_workflows,
    evidence,
    rebasing,
    trial_decider,
    verdicts,
)
from evalplane_server.proposals.dossier import OPEN, Dossier, opened
from evalplane_server.proposals.gates import Look
from evalplane_server.proposals.schedule import Schedule
from evalplane_server.proposals.tables import proposals
from evalplane_server.proposals.verdicts import Verdict
from evalplane_server.subjects import subjects
from evalplane_server.versions.catalog import LIVE_MOVED

POLL_SECONDS = 1
_FIRST_RESULTS_ITEMS = 100

_OUTDATED = select(proposals.c.project_id, proposals.c.id).where(
    proposals.c.state.in_(OPEN),
    subjects.c.id == proposals.c.subject_id,
    subjects.c.live_version != proposals.c.live_seen,
)
_GATHERING = select(
    experiments,
    subjects.c.name.label("subject"),
    (NOW - experiments.c.running_since).label("running_seconds"),
    demand.IS_SERVED.label("is_served"),
    proposals.c.policy_json.label("proposals_policy_json"),
    proposals.c.aim,
    proposals.c.findings,
    looks.IS_DUE.label("look_is_due"),
    looks.HAS_RUNS_OUT.label("has_runs_out"),
).where(
    proposals.c.state == pb.PROPOSAL_STATE_GATHERING,
    experiments.c.id == proposals.c.active_experiment_id,
    subjects.c.id == experiments.c.subject_id,
    experiments.c.ended_at.is_(None),
)


async def run(db: Database) -> None:
    wake = asyncio.Event()
    with db.signals.subscribed(topics.LOOKS, wake.set), db.signals.subscribed(LIVE_MOVED, wake.set):
        await every(POLL_SECONDS, lambda: decide(db), wake)


async def decide(db: Database) -> None:
    outdated, gathering, on_trial = await db.read(_open_work)
    for project_id, proposal_id in outdated:
        with _contained(proposal_id):
            await db.write(_rebase, project_id, proposal_id)
    for experiment in gathering:
        with _contained(experiment.proposal_id):
            await _advance(db, experiment)
    for project_id, proposal_id in on_trial:
        with _contained(proposal_id):
            await db.write(trial_decider.advance, project_id, proposal_id)


@contextlib.contextmanager
def _contained(proposal_id: int) -> Iterator[None]:
    """A fault in one proposal does not hold up the others."""
    try:
        yield
    except Unavailable:
        raise
    except Exception:
        log.exception("deciding on proposal %d failed", proposal_id)


def _open_work(tx: Transaction) -> tuple[Sequence[Row], ...]:
    return (
        tx.all(_OUTDATED.order_by(proposals.c.id)),
        tx.all(_GATHERING.order_by(proposals.c.id)),
        trial_decider.due(tx),
    )


def _rebase(tx: Transaction, project_id: int, proposal_id: int) -> None:
    with opened(tx, project_id, proposal_id) as dossier:
        rebasing.follow_live(dossier)


async def _advance(db: Database, seen: Row) -> None:
    """The figures are worked out under no lock, and count only if nothing has moved since."""
    layout, policy = Layout.of(seen), Policy.from_json(seen.policy_json)
    schedule = Schedule(seen.item_count, pb.Proposal.FromString(seen.findings).evidence.alpha)
    fewest_items = FEWEST_ITEMS_SHOWN if seen.split == SPLIT_HOLDOUT else 0
    size = layout.items_below(seen.look_end)

    async def take(step: Callable[[Dossier, Row], None]) -> None:
        await db.write(_if_unmoved, seen, step)

    if seen.look_is_due and seen.pinned_subject:
        loaded = await results.load(db, seen, size)
        gate = await asyncio.to_thread(
            calling_workflows.judge, seen, seen.subject, loaded, policy, fewest_items
        )
        await take(
            lambda dossier, experiment: evidence.act_on_calling_workflow(dossier, experiment, gate)
        )
    elif seen.look_is_due:
        size, verdict = await _judge(db, seen, schedule, size, policy, fewest_items)
        await take(lambda dossier, experiment: evidence.act_on(dossier, experiment, size, verdict))
    elif seen.state == EXPERIMENT_STATE_PAUSED:
        await take(evidence.wait_out_outage)
    elif not (Spending.of(seen).runs_left or seen.has_runs_out):
        await take(lambda dossier, _: evidence.out_of_budget(dossier))
    elif seen.pinned_subject:
        wait = Policy.from_json(seen.proposals_policy_json).calling_workflows.wait
        if not seen.is_served and seen.running_seconds >= durations.seconds(wait):
            reason = f"no worker has served the calling {seen.subject} in {wait}"
            await take(lambda dossier, experiment: lifecycle.pause(dossier.tx, experiment, reason))
    elif ambiguity := await _first_results_ambiguity(db, seen, policy, fewest_items):
        await take(lambda dossier, experiment: evidence.act_on(dossier, experiment, 0, ambiguity))
    elif (
        seen.cursor == seen.look_end == seen.run_limit
        and (later := schedule.after(size))
        # Half of what is left stays for the retries of the look that is open.
        and 2 * (layout.runs_through(later) - seen.cursor) <= Spending.of(seen).runs_left
        and await db.read(looks.has_straggler, seen)
    ):
        await take(lambda dossier, experiment: looks.run_ahead(dossier.tx, experiment, later))


async def _judge(
    db: Database, seen: Row, schedule: Schedule, size: int, policy: Policy, fewest_items: int
) -> tuple[int, Verdict]:
    """The verdict, and the size of the look that it took."""
    required: list[pb.Gate] = []
    if seen.required_items:
        # At every look, because a resume can add trials to them.
        loaded = await results.load_required(db, seen)
        verdict = verdicts.on_required_items(loaded, policy, fewest_items)
        if not (size and verdict.goes_on):
            return 0, verdict
        required = verdict.gates
    look = Look(await results.load(db, seen, size), schedule, fewest_items)
    verdict = await asyncio.to_thread(verdicts.at_look, look, policy, seen.aim)
    verdict.gates.extend(required)
    return size, verdict


async def _first_results_ambiguity(
    db: Database, seen: Row, policy: Policy, fewest_items: int
) -> Verdict | None:
    if policy.experiment.score or seen.looked_at_items or not seen.cursor:
        return None
    loaded = await results.load(db, seen, min(seen.item_count, _FIRST_RESULTS_ITEMS))
    if len(policy.primary_candidates(loaded.score_names())) > 1:
        return verdicts.without_primary(loaded, policy, fewest_items)
    return None


def _if_unmoved(tx: Transaction, seen: Row, step: Callable[[Dossier, Row], None]) -> None:
    with opened(tx, seen.project_id, seen.proposal_id) as dossier:
        # Promotion holds only on the base that the evidence was gathered against.
        if rebasing.follow_live(dossier) or dossier.row.state != pb.PROPOSAL_STATE_GATHERING:
            return
        now = dossier.experiment()
        if (
            now
            and not now.ended_at
            and (now.id, now.resumes, now.look_end) == (seen.id, seen.resumes, seen.look_end)
        ):
            step(dossier, now)
