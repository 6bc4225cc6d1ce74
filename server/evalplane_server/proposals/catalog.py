"""Reading and watching proposals."""

import asyncio
import itertools
import json
from collections import defaultdict
from collections.abc import AsyncGenerator, Sequence

from sqlalchemy import select

from evalplane import json_text, limits
from evalplane.errors import InvalidInput
from evalplane.free_text import storable
from evalplane.v1 import proposals_pb2 as pb
from evalplane_server import subjects
from evalplane_server.background import wait_for
from evalplane_server.db import Database, Row, Transaction
from evalplane_server.experiments import catalog as experiments
from evalplane_server.fields import timestamp
from evalplane_server.paging import Page
from evalplane_server.policies.policy import Policy
from evalplane_server.proposals import changes, evidence
from evalplane_server.proposals.dossier import not_found, topic_of
from evalplane_server.proposals.tables import proposals
from evalplane_server.trials import lifecycle as trials
from evalplane_server.versions import catalog as versions

MOST_CHANGES = 1000

_WITH_SUBJECT = select(proposals, subjects.subjects.c.name.label("subject")).join(subjects.subjects)


def get(tx: Transaction, project_id: int, proposal_id: int, whole: bool = True) -> pb.Proposal:
    this = (proposals.c.project_id == project_id) & (proposals.c.id == proposal_id)
    row = tx.first(_WITH_SUBJECT.where(this))
    if row is None:
        raise not_found(proposal_id)
    (proposal,) = _summaries(tx, [row])
    if whole:
        proposal.body = row.body
        proposal.policy_toml = Policy.from_json(row.policy_json).to_toml()
        contents = (versions.content_of(tx, row.subject_id, n) for n in (row.base, row.candidate))
        proposal.diff.extend(_diff(*contents))
    return proposal


def _diff(base_json: str, candidate_json: str) -> list[pb.FieldChange]:
    found = changes.differences(json.loads(base_json), json.loads(candidate_json))
    listed = list(itertools.islice(found, MOST_CHANGES + 1))
    if (
        len(listed) > MOST_CHANGES
        or sum(len(key) for one in listed for key in one.path) > limits.MIB
    ):
        return [pb.FieldChange(before_json=base_json, after_json=candidate_json)]
    return [
        pb.FieldChange(path=map(storable, path), before_json=_json(before), after_json=_json(after))
        for path, before, after in listed
    ]


def list_proposals(
    tx: Transaction, project_id: int, request: pb.ListProposalsRequest
) -> pb.ListProposalsResponse:
    query = _WITH_SUBJECT.where(proposals.c.project_id == project_id)
    if request.subject:
        subject = subjects.find(tx, project_id, request.subject)
        query = query.where(proposals.c.subject_id == subject.id)
    if request.state:
        if request.state not in pb.ProposalState.values():
            raise InvalidInput(f"the state {request.state} is unknown")
        query = query.where(proposals.c.state == request.state)
    page = Page.of(request)
    rows = tx.all(page.narrow(query, proposals.c.id, newest_first=True))
    rows, token = page.cut(
        rows, lambda row: row.id, lambda row: len(row.findings) + len(row.reason)
    )
    return pb.ListProposalsResponse(proposals=_summaries(tx, rows), next_page_token=token)


async def watch(db: Database, project_id: int, proposal_id: int) -> AsyncGenerator[pb.Proposal]:
    changed, last = asyncio.Event(), None
    with db.signals.subscribed(topic_of(proposal_id), changed.set):
        while True:
            changed.clear()
            summary, whole = await db.read(_for_watch, project_id, proposal_id, last is None)
            if summary != last:
                yield whole or summary
            if summary.state != pb.PROPOSAL_STATE_GATHERING:
                return
            last = summary
            await wait_for(changed, experiments.PROGRESS_SECONDS)


def _for_watch(
    tx: Transaction, project_id: int, proposal_id: int, is_first: bool
) -> tuple[pb.Proposal, pb.Proposal | None]:
    summary = get(tx, project_id, proposal_id, whole=False)
    is_last = summary.state != pb.PROPOSAL_STATE_GATHERING
    return summary, get(tx, project_id, proposal_id) if is_first or is_last else None


def _summaries(tx: Transaction, rows: Sequence[Row]) -> list[pb.Proposal]:
    ids = [row.id for row in rows]
    own_experiments, own_trials = defaultdict[int, dict[int, Row]](dict), defaultdict(list)
    for experiment in experiments.of_proposals(tx, ids):
        own_experiments[experiment.proposal_id][experiment.id] = experiment
    for trial in trials.of_proposals(tx, ids):
        own_trials[trial.proposal_id, trial.candidate].append(trial)
    return [
        _summary(row, own_experiments[row.id], own_trials[row.id, row.candidate]) for row in rows
    ]


def _summary(row: Row, own_experiments: dict[int, Row], own_trials: list[Row]) -> pb.Proposal:
    spent_runs, spent_usd = evidence.spent(own_experiments.values())
    proposal = pb.Proposal(
        id=row.id,
        subject=row.subject,
        title=row.title,
        state=row.state,
        reason=row.reason,
        base_version_id=versions.version_id(row.subject, row.base),
        candidate_version_id=versions.version_id(row.subject, row.candidate),
        aim=row.aim,
        hold=row.hold,
        spent_runs=spent_runs,
        spent_usd=spent_usd,
        created_by=row.created_by,
        created_at=timestamp(row.created_at),
        decided_by=row.decided_by,
        decided_at=timestamp(row.decided_at),
    )
    proposal.MergeFromString(row.findings)
    if row.experiment_id:
        _add_progress(proposal, own_experiments[row.experiment_id])
    for trial in own_trials:
        (proposal.watch if trial.is_watch else proposal.trial).CopyFrom(trials.message(trial))
    if row.active_experiment_id != row.experiment_id:
        active = experiments.message(own_experiments[row.active_experiment_id])
        proposal.warnings.extend(active.warnings)
    return proposal


def _add_progress(proposal: pb.Proposal, row: Row) -> None:
    experiment = experiments.message(row)
    proposal.warnings.extend(experiment.warnings)
    proposal.evidence.MergeFrom(
        pb.Evidence(
            experiment_id=row.id,
            dataset=row.dataset,
            split=row.split,
            pool=row.pool,
            items=row.item_count,
            required_items=row.required_items,
            trials=row.trials,
            planned_runs=experiment.planned_runs,
            finished_runs=row.finished_runs,
            saved_runs=experiment.planned_runs - row.cursor if experiments.has_ended(row) else 0,
        )
    )


def _json(value: object) -> str | None:
    return None if value is changes.ABSENT else json_text.dump(value, "a changed field")
