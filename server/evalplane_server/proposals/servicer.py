from collections.abc import AsyncIterator
from contextlib import aclosing

from evalplane.v1 import proposals_pb2 as pb
from evalplane_server.access import Caller, Role, allow
from evalplane_server.db import Database
from evalplane_server.proposals import catalog, revisions, steering, submitting


class ProposalServicer:
    service = pb.DESCRIPTOR.services_by_name["ProposalService"]

    def __init__(self, db: Database) -> None:
        self._db = db

    async def _steer(
        self,
        caller: Caller,
        proposal_id: int,
        step: steering.Step,
        text: str = "",
        revision: str = "",
    ) -> pb.Proposal:
        proposal = await self._db.write(steering.steer, caller, proposal_id, step, text, revision)
        return revisions.stamped(proposal)

    @allow(Role.PROPOSER)
    async def SubmitProposal(
        self, request: pb.SubmitProposalRequest, caller: Caller
    ) -> pb.SubmitProposalResponse:
        submitted = await submitting.submit(self._db, caller, request)
        revisions.stamped(submitted.proposal)
        return submitted

    @allow(Role.PROPOSER)
    async def GetProposal(
        self, request: pb.GetProposalRequest, caller: Caller
    ) -> pb.GetProposalResponse:
        proposal = await self._db.read(catalog.get, caller.project_id, request.id)
        return pb.GetProposalResponse(proposal=revisions.stamped(proposal))

    @allow(Role.PROPOSER)
    async def ListProposals(
        self, request: pb.ListProposalsRequest, caller: Caller
    ) -> pb.ListProposalsResponse:
        listed = await self._db.read(catalog.list_proposals, caller.project_id, request)
        for proposal in listed.proposals:
            revisions.stamped(proposal)
        return listed

    @allow(Role.PROPOSER)
    async def WatchProposal(
        self, request: pb.WatchProposalRequest, caller: Caller
    ) -> AsyncIterator[pb.WatchProposalResponse]:
        async with aclosing(catalog.watch(self._db, caller.project_id, request.id)) as changes:
            async for proposal in changes:
                yield pb.WatchProposalResponse(proposal=revisions.stamped(proposal))

    @allow(Role.PROPOSER)
    async def PromoteProposal(
        self, request: pb.PromoteProposalRequest, caller: Caller
    ) -> pb.PromoteProposalResponse:
        proposal = await self._steer(
            caller, request.id, steering.promote, revision=request.revision
        )
        return pb.PromoteProposalResponse(proposal=proposal)

    @allow(Role.APPROVER)
    async def ApproveProposal(
        self, request: pb.ApproveProposalRequest, caller: Caller
    ) -> pb.ApproveProposalResponse:
        proposal = await self._steer(
            caller, request.id, steering.approve, request.reason, request.revision
        )
        return pb.ApproveProposalResponse(proposal=proposal)

    @allow(Role.APPROVER)
    async def RejectProposal(
        self, request: pb.RejectProposalRequest, caller: Caller
    ) -> pb.RejectProposalResponse:
        proposal = await self._steer(caller, request.id, steering.reject, request.reason)
        return pb.RejectProposalResponse(proposal=proposal)

    @allow(Role.PROPOSER)
    async def WithdrawProposal(
        self, request: pb.WithdrawProposalRequest, caller: Caller
    ) -> pb.WithdrawProposalResponse:
        proposal = await self._steer(caller, request.id, steering.withdraw, request.reason)
        return pb.WithdrawProposalResponse(proposal=proposal)

    @allow(Role.PROPOSER)
    async def ResumeProposal(
        self, request: pb.ResumeProposalRequest, caller: Caller
    ) -> pb.ResumeProposalResponse:
        proposal = await self._steer(caller, request.id, steering.resume, request.pool)
        return pb.ResumeProposalResponse(proposal=proposal)

    @allow(Role.APPROVER)
    async def RollBackProposal(
        self, request: pb.RollBackProposalRequest, caller: Caller
    ) -> pb.RollBackProposalResponse:
        proposal = await self._steer(caller, request.id, steering.roll_back, request.reason)
        return pb.RollBackProposalResponse(proposal=proposal)

    @allow(Role.PROPOSER)
    async def StopTrial(self, request: pb.StopTrialRequest, caller: Caller) -> pb.StopTrialResponse:
        proposal = await self._steer(caller, request.id, steering.stop_trial, request.reason)
        return pb.StopTrialResponse(proposal=proposal)
