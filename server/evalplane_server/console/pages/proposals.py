"""A proposal's evidence, and the decisions on it."""

import tomllib
from collections.abc import Iterator
from typing import Any

from starlette.responses import Response

from evalplane.cli.proposals import trials
from evalplane.client.words import value_for
from evalplane.errors import NotFound
from evalplane.v1 import proposals_pb2 as pb
from evalplane_server.console.pages.project import events_about
from evalplane_server.console.pages.subjects import live_version
from evalplane_server.console.visit import Visit, go_to

_PAGE = 50
_REQUESTS: dict[str, Any] = {
    "approve": pb.ApproveProposalRequest,
    "promote": pb.PromoteProposalRequest,
    "reject": pb.RejectProposalRequest,
    "resume": pb.ResumeProposalRequest,
    "rollback": pb.RollBackProposalRequest,
    "stop-trial": pb.StopTrialRequest,
    "withdraw": pb.WithdrawProposalRequest,
}


async def show_all(visit: Visit) -> Response:
    request = pb.ListProposalsRequest(
        subject=visit.asked("subject"),
        state=value_for(pb.ProposalState.DESCRIPTOR, visit.asked("state") or None, "state"),
        page_size=_PAGE,
        page_token=visit.asked("page"),
    )
    return await visit.show("proposals.html", listed=await visit.ask(request))


async def show(visit: Visit, proposal_id: int) -> Response:
    proposal = (await visit.ask(pb.GetProposalRequest(id=proposal_id))).proposal
    live = await live_version(visit, proposal.subject)
    live_id = live.id if live else ""
    rules = tomllib.loads(proposal.policy_toml).get("experiment", {})
    return await visit.show(
        "proposal.html",
        proposal=proposal,
        live_id=live_id,
        better=-1 if rules.get("better") == "lower" else 1,
        verbs=list(_offered(visit, proposal, live_id)),
        history=await events_about(visit, [f"proposal {proposal.id}"]),
    )


async def decide(visit: Visit, proposal_id: int, verb: str) -> Response:
    if verb not in _REQUESTS:
        raise NotFound(f"a proposal takes one of {', '.join(_REQUESTS)}")
    request = _REQUESTS[verb](id=proposal_id)
    for name in ("reason", "revision"):
        if name in request.DESCRIPTOR.fields_by_name:
            setattr(request, name, visit.form.get(name, ""))
    await visit.ask(request)
    return go_to(f"/proposals/{proposal_id}")


def is_steered_by(visit: Visit, proposal: pb.Proposal) -> bool:
    return proposal.created_by == visit.caller.actor or visit.may("ApproveProposal")


def _offered(visit: Visit, proposal: pb.Proposal, live_id: str) -> Iterator[str]:
    """The buttons worth showing. It is the API that allows or refuses."""
    state, steers = proposal.state, is_steered_by(visit, proposal)
    is_held, waits = state == pb.PROPOSAL_STATE_HELD, state == pb.PROPOSAL_STATE_WAITING
    is_open = is_held or waits or state == pb.PROPOSAL_STATE_GATHERING
    is_turned_down = state in (pb.PROPOSAL_STATE_REJECTED, pb.PROPOSAL_STATE_ROLLED_BACK)
    base_is_live = live_id == proposal.base_version_id
    has_passed = all(gate.outcome == pb.GATE_OUTCOME_PASSED for gate in proposal.gates)
    if steers and is_open:
        yield "withdraw"
    if steers and waits and base_is_live and not has_passed:
        yield "resume"
    if (steers and trials.is_on_trial(proposal)) or (
        visit.may("ApproveProposal") and trials.is_open(proposal.watch)
    ):
        yield "stop-trial"
    if visit.may("RejectProposal") and is_open:
        yield "reject"
    if steers and is_held:
        yield "promote"
    elif visit.may("ApproveProposal") and base_is_live and (is_open or is_turned_down):
        yield "approve"
    is_live = state == pb.PROPOSAL_STATE_PROMOTED and live_id == proposal.candidate_version_id
    if visit.may("RollBackProposal") and is_live:
        yield "rollback"
