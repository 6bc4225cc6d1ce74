"""Takes a new proposal, or finds that it exists."""

import json
from typing import Any

from sqlalchemy import insert, select

from evalplane import json_text, limits
from evalplane.errors import InvalidInput, PermissionDenied, WrongState
from evalplane.free_text import storable
from evalplane.v1 import proposals_pb2 as pb
from evalplane_server import subjects
from evalplane_server.access import Caller, Role, retries
from evalplane_server.db import NOW, Database, Row, Transaction
from evalplane_server.fields import DEFAULT_POOL, check_name, json_body
from evalplane_server.policies import catalog as policies
from evalplane_server.policies.policy import Policy
from evalplane_server.proposals import catalog, changes, evidence, rebasing
from evalplane_server.proposals.dossier import OPEN, opened
from evalplane_server.proposals.tables import proposals
from evalplane_server.trials import lifecycle as trials
from evalplane_server.versions import catalog as versions

LONGEST_BODY = 65_536


class _Rehearsed(Exception):
    """Rolls a dry run back, and carries its answer out."""

    def __init__(self, answer: pb.SubmitProposalResponse) -> None:
        self.answer = answer


async def submit(
    db: Database, caller: Caller, request: pb.SubmitProposalRequest
) -> pb.SubmitProposalResponse:
    try:
        return await db.write(_submit_once, caller, request)
    except _Rehearsed as rehearsal:
        answer = rehearsal.answer
        if not answer.existed:
            answer.proposal.ClearField("id")
            if answer.proposal.HasField("evidence"):
                answer.proposal.evidence.ClearField("experiment_id")
        return answer


def choose_pool(caller: Caller, policy: Policy, asked: str) -> str:
    """Whoever picks the workers picks the grader."""
    usual = policy.experiment.pool or DEFAULT_POOL
    if not asked or asked == usual:
        return usual
    if policy.experiment.pool:
        raise PermissionDenied(
            f'the policy has proposals run in the pool "{usual}"; leave out --worker and --pool'
        )
    caller.require(Role.WORKER, to="choose the pool of a proposal's runs")
    return check_name(asked, "pool")


def _submit_once(
    tx: Transaction, caller: Caller, request: pb.SubmitProposalRequest
) -> pb.SubmitProposalResponse:
    if request.dry_run:
        raise _Rehearsed(_submit(tx, caller, request))
    return retries.once(
        tx, caller, request, pb.SubmitProposalResponse, lambda: _submit(tx, caller, request)
    )


def _submit(
    tx: Transaction, caller: Caller, request: pb.SubmitProposalRequest
) -> pb.SubmitProposalResponse:
    title = storable(" ".join(request.title.split()), limits.NAME_CHARACTERS)
    if not title:
        raise InvalidInput("the title is empty; say in a line what the change is for")
    if request.aim not in pb.Aim.values():
        raise InvalidInput(f"the aim {request.aim} is unknown; use score, cost or speed")
    subject = subjects.lock(tx, subjects.find(tx, caller.project_id, request.subject).id)
    base = versions.number_of(subject, request.base_version_id or versions.LIVE)
    if subject.live_version is None:
        raise WrongState(
            f"{subject.name} has no live version to replace; "
            "choose one with `evalplane version set-live`"
        )
    content, content_json = _candidate(tx, request, subject, base)
    policy = policies.in_force(tx, caller.project_id, subject.id)
    pool = choose_pool(caller, policy, request.pool)

    change = changes.fingerprint(subject.id, base, content)
    existing = _existing(tx, change, base_is_live=base == subject.live_version)
    if existing and not request.dry_run:
        _join(tx, caller, existing, request.hold, pool)
    proposal_id = existing or _add(
        tx,
        caller,
        subject,
        base,
        change,
        content_json,
        title=title,
        body=storable(request.body, LONGEST_BODY),
        aim=request.aim or pb.AIM_SCORE,
        hold=request.hold,
        pool=pool,
        policy_json=policy.to_json(),
        is_draft=False,
    )
    proposal = catalog.get(tx, caller.project_id, proposal_id)
    return pb.SubmitProposalResponse(proposal=proposal, existed=bool(existing))


def _join(tx: Transaction, caller: Caller, proposal_id: int, hold: bool, pool: str) -> None:
    """A repeat can put an open proposal on hold, and takes over a draft. It lifts no hold."""
    with opened(tx, caller.project_id, proposal_id) as dossier:
        if not dossier.is_open:
            return
        if hold and not dossier.row.hold:
            dossier.change(hold=True)
            dossier.record(caller, "hold", "it was submitted again, with a hold")
            if trials.open_trial(tx, proposal_id):
                evidence.conclude(dossier, [])
        if dossier.row.is_draft and dossier.base_is_live:
            dossier.change(is_draft=False, key_id=caller.key_id, pool=pool)
            dossier.move(caller, pb.PROPOSAL_STATE_GATHERING, "submit", "it is gathering evidence")
            evidence.gather(dossier)


def draft(tx: Transaction, caller: Caller, subject: Row, content: Any, title: str) -> None:
    """Propose on a locked subject's live version, for a person to start."""
    base, policy = subject.live_version, policies.in_force(tx, caller.project_id, subject.id)
    change = changes.fingerprint(subject.id, base, content)
    if not _existing(tx, change, base_is_live=True):
        _add(
            tx,
            caller,
            subject,
            base,
            change,
            json_text.dump(content, "the candidate"),
            title=title,
            body="",
            aim=pb.AIM_SCORE,
            hold=False,
            pool=choose_pool(caller, policy, ""),
            policy_json=policy.to_json(),
            is_draft=True,
        )


def _add(
    tx: Transaction,
    caller: Caller,
    subject: Row,
    base: int,
    change: bytes,
    content_json: str,
    **columns: Any,
) -> int:
    statement = insert(proposals).values(
        project_id=caller.project_id,
        subject_id=subject.id,
        key_id=caller.key_id,
        state=pb.PROPOSAL_STATE_GATHERING,
        reason="",
        base=base,
        candidate=_version_for(tx, caller, subject, content_json, columns["title"]),
        live_seen=base,
        submitted_change=change,
        change=change,
        has_looked=False,
        has_failed_trial=not caller.has(Role.APPROVER) and _has_failed_trial(tx, change),
        findings=b"",
        created_by=caller.actor,
        created_at=NOW,
        decided_by="",
        **columns,
    )
    proposal_id: int = tx.scalar(statement.returning(proposals.c.id))
    with opened(tx, caller.project_id, proposal_id) as dossier:
        dossier.move(caller, pb.PROPOSAL_STATE_GATHERING, "submit", "it is gathering evidence")
        if not rebasing.follow_live(dossier):
            evidence.gather(dossier)
    return proposal_id


def _has_failed_trial(tx: Transaction, change: bytes) -> bool:
    """Withdrawing a change and submitting it again does not earn it another trial."""
    failed = select(proposals.c.id).where(proposals.c.has_failed_trial)
    columns = (proposals.c.submitted_change, proposals.c.change)
    return any(tx.first(failed.where(column == change)) for column in columns)


def _version_for(
    tx: Transaction, caller: Caller, subject: Row, content_json: str, title: str
) -> int:
    """The latest version, when that is the draft being proposed; else a new one."""
    latest = json.loads(versions.content_of(tx, subject.id, subject.versions))
    is_draft = subject.versions != subject.live_version
    # Key order counts here, because the content that goes live must be the one that was sent.
    if is_draft and json.dumps(latest) == json.dumps(json.loads(content_json)):
        return int(subject.versions)
    return versions.add(tx, caller, subject, content_json, title)


def _candidate(
    tx: Transaction, request: pb.SubmitProposalRequest, subject: Row, base: int
) -> tuple[Any, str]:
    is_patch = str(request.WhichOneof("change")).startswith("changes")
    what = "the patch in changes" if is_patch else "the candidate"
    text = json_body(request, "change", what)
    if text is None:
        raise InvalidInput("the proposal has no change; give changes or candidate")
    content = json_text.load(text, what)
    base_id = versions.version_id(subject.name, base)
    base_content = json.loads(versions.content_of(tx, subject.id, base))
    if is_patch:
        if not isinstance(content, dict):
            raise InvalidInput(f'{what} must be a JSON object, such as {{"system": "…"}}')
        if not isinstance(base_content, dict):
            raise InvalidInput(f"{base_id} is no JSON object to patch; give a whole candidate")
        content = changes.patched(base_content, content)
    # Whatever is stored here must survive being written again, in a diff or a merge.
    rewritten = json_text.dump(content, "the candidate")
    if changes.same(content, base_content):
        raise InvalidInput(f"the change is empty: the candidate equals {base_id}")
    return content, rewritten if is_patch else text


def _existing(tx: Transaction, change: bytes, base_is_live: bool) -> int | None:
    outlived = [pb.PROPOSAL_STATE_WITHDRAWN]
    if base_is_live:
        # Someone has put the base back by hand, so these would claim what is no longer so.
        outlived += [pb.PROPOSAL_STATE_PROMOTED, pb.PROPOSAL_STATE_ALREADY_LIVE]
    standing = select(proposals.c.id).where(proposals.c.state.not_in(outlived))
    if base_is_live:
        # Nor does a verdict on another base speak of this one.
        standing = standing.where(proposals.c.state.in_(OPEN) | (proposals.c.change == change))
    columns = (proposals.c.submitted_change, proposals.c.change)
    found = [id for column in columns for id in tx.scalars(standing.where(column == change))]
    return max(found, default=None)
