"""Proposals: submitting one, following it and deciding it."""

import functools
from collections import deque
from collections.abc import Callable, Iterator
from typing import ParamSpec

from evalplane import json_text
from evalplane.client.transport import Transport, new_request_id
from evalplane.client.watching import log_note, watch
from evalplane.client.words import value_for
from evalplane.errors import InvalidInput
from evalplane.free_text import storable
from evalplane.v1 import proposals_pb2 as pb
from evalplane.v1.proposals_pb2_grpc import ProposalServiceStub

P = ParamSpec("P")

_BODY_CHARACTERS = 65_536


def _proposal_alone(submit: Callable[P, pb.SubmitProposalResponse]) -> Callable[P, pb.Proposal]:
    @functools.wraps(submit)
    def propose(*args: P.args, **kwargs: P.kwargs) -> pb.Proposal:
        return submit(*args, **kwargs).proposal

    return propose


class ProposalCalls(Transport):
    @property
    def _proposals(self) -> ProposalServiceStub:
        return ProposalServiceStub(self._channel)

    def submit_proposal(
        self,
        subject: str,
        *,
        changes: object = ...,
        candidate: object = ...,
        title: str,
        body: str = "",
        base_version_id: int | str | None = None,
        aim: str = "score",
        hold: bool = False,
        pool: str | None = None,
        dry_run: bool = False,
    ) -> pb.SubmitProposalResponse:
        """Ask for `changes`, a JSON merge patch on the base, or a whole `candidate` to go live.

        `propose` returns the proposal, and `submit_proposal` also whether it `existed`.
        """
        if (changes is ...) == (candidate is ...):
            raise InvalidInput("a proposal needs either changes or a candidate, and not both")
        request = pb.SubmitProposalRequest(
            subject=subject,
            base_version_id="" if base_version_id is None else str(base_version_id),
            title=storable(title),
            body=storable(body, _BODY_CHARACTERS),
            aim=value_for(pb.Aim.DESCRIPTOR, aim, "aim"),
            hold=hold,
            pool=pool or "",
            dry_run=dry_run,
            request_id=new_request_id(),
        )
        if candidate is ...:
            request.changes_json = json_text.dump(changes, "the change")
        else:
            request.candidate_json = json_text.dump(candidate, "the candidate")
        return self._call(self._proposals.SubmitProposal, request)

    propose = _proposal_alone(submit_proposal)

    def get_proposal(self, proposal_id: int) -> pb.Proposal:
        request = pb.GetProposalRequest(id=proposal_id)
        return self._call(self._proposals.GetProposal, request).proposal

    def list_proposals(
        self, *, subject: str | None = None, state: str | None = None
    ) -> Iterator[pb.Proposal]:
        """Newest first, without body, diff or policy."""
        request = pb.ListProposalsRequest(
            subject=subject or "", state=value_for(pb.ProposalState.DESCRIPTOR, state, "state")
        )
        return self._list(self._proposals.ListProposals, request, lambda page: page.proposals)

    def watch_proposal(
        self,
        proposal_id: int,
        *,
        timeout: float | None = None,
        on_note: Callable[[str], None] = log_note,
    ) -> Iterator[pb.Proposal]:
        """As `watch_experiment`, until the proposal is no longer gathering evidence.

        Only the first and the last message are sure to have the body, diff and policy.
        """
        method, request = self._proposals.WatchProposal, pb.WatchProposalRequest(id=proposal_id)
        return watch(
            lambda: self.get_proposal(proposal_id),
            lambda left: (update.proposal for update in self._download(method, request, left)),
            while_state=pb.PROPOSAL_STATE_GATHERING,
            address=self.endpoint.address,
            timeout=timeout,
            on_note=on_note,
        )

    def wait_for_proposal(self, proposal_id: int, *, timeout: float | None = None) -> pb.Proposal:
        """Return the proposal once it is no longer gathering evidence, or raise TimeoutError."""
        return deque(self.watch_proposal(proposal_id, timeout=timeout), maxlen=1).pop()

    def promote_proposal(self, proposal_id: int, *, revision: str = "") -> pb.Proposal:
        """Lift the hold: it goes live or on trial, now if it is held, else when it passes."""
        request = pb.PromoteProposalRequest(id=proposal_id, revision=storable(revision))
        return self._call(self._proposals.PromoteProposal, request).proposal

    def approve_proposal(
        self, proposal_id: int, *, reason: str = "", revision: str = ""
    ) -> pb.Proposal:
        """Overrule the gates. That needs a `reason`, unless every one has passed.

        With the `revision` that you read, it raises WrongState if the proposal has changed since.
        """
        request = pb.ApproveProposalRequest(
            id=proposal_id, reason=storable(reason), revision=storable(revision)
        )
        return self._call(self._proposals.ApproveProposal, request).proposal

    def reject_proposal(self, proposal_id: int, *, reason: str = "") -> pb.Proposal:
        request = pb.RejectProposalRequest(id=proposal_id, reason=storable(reason))
        return self._call(self._proposals.RejectProposal, request).proposal

    def withdraw_proposal(self, proposal_id: int, *, reason: str = "") -> pb.Proposal:
        request = pb.WithdrawProposalRequest(id=proposal_id, reason=storable(reason))
        return self._call(self._proposals.WithdrawProposal, request).proposal

    def resume_proposal(self, proposal_id: int, *, pool: str | None = None) -> pb.Proposal:
        """Run only what is missing, in `pool` if one is named."""
        request = pb.ResumeProposalRequest(id=proposal_id, pool=pool or "")
        return self._call(self._proposals.ResumeProposal, request).proposal

    def stop_trial(self, proposal_id: int, *, reason: str = "") -> pb.Proposal:
        """End its live trial, so that it waits for a person; or end the watch after promotion."""
        request = pb.StopTrialRequest(id=proposal_id, reason=storable(reason))
        return self._call(self._proposals.StopTrial, request).proposal

    def roll_back_proposal(self, proposal_id: int, *, reason: str = "") -> pb.Proposal:
        """Make a promoted proposal's base live again, if its candidate still is."""
        request = pb.RollBackProposalRequest(id=proposal_id, reason=storable(reason))
        return self._call(self._proposals.RollBackProposal, request).proposal
