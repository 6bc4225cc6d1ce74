"""What waits for a person, and why."""

from starlette.responses import Response

from evalplane.v1 import proposals_pb2 as pb
from evalplane.v1.experiments_pb2 import (
    EXPERIMENT_STATE_PAUSED,
    EXPERIMENT_STATE_RUNNING,
    ListExperimentsRequest,
)
from evalplane.v1.versions_pb2 import ListSubjectsRequest
from evalplane_server.console.pages.proposals import is_steered_by
from evalplane_server.console.visit import Visit

_EACH_STATE = 25
_DECIDED = 8
_OPEN = (pb.PROPOSAL_STATE_WAITING, pb.PROPOSAL_STATE_HELD, pb.PROPOSAL_STATE_GATHERING)


async def show(visit: Visit) -> Response:
    waiting, held, gathering = pages = [
        await visit.ask(pb.ListProposalsRequest(state=state, page_size=_EACH_STATE))
        for state in _OPEN
    ]
    latest = await visit.ask(pb.ListProposalsRequest(page_size=_EACH_STATE))
    experiments = [
        experiment
        for experiment in (await visit.ask(ListExperimentsRequest())).experiments
        if experiment.state in (EXPERIMENT_STATE_RUNNING, EXPERIMENT_STATE_PAUSED)
        and not experiment.HasField("proposal_id")
    ]
    mine = [*waiting.proposals] if visit.may("ApproveProposal") else []
    mine += [proposal for proposal in held.proposals if is_steered_by(visit, proposal)]
    return await visit.show(
        "inbox.html",
        mine=mine,
        others=[one for one in (*waiting.proposals, *held.proposals) if one not in mine],
        gathering=gathering.proposals,
        experiments=experiments,
        decided=[one for one in latest.proposals if one.state not in _OPEN][:_DECIDED],
        has_more=any(page.next_page_token for page in pages),
        is_new=not (await visit.ask(ListSubjectsRequest(page_size=1))).subjects,
    )
