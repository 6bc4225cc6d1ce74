from collections.abc import Callable
from typing import Annotated

import typer

from evalplane.cli import options
from evalplane.cli.discovery import connect
from evalplane.cli.proposals import awaiting, wording
from evalplane.cli.proposals.awaiting import Awaiting, exit_by_state, follow
from evalplane.cli.proposals.change import find_proposal, read_change
from evalplane.cli.records import print_json
from evalplane.cli.tables import Figure, Prose, Row, print_list, print_outcome
from evalplane.cli.terminal import say
from evalplane.client import Client
from evalplane.v1 import proposals_pb2 as pb

verbs = typer.Typer()

_OPEN = (pb.PROPOSAL_STATE_GATHERING, pb.PROPOSAL_STATE_WAITING, pb.PROPOSAL_STATE_HELD)

Revision = Annotated[
    str, typer.Option(metavar="TEXT", help="Refuse if it has changed since `show` printed this.")
]


@verbs.command("list")
def list_proposals(
    subject: options.SubjectFilter = None,
    state: Annotated[
        str | None, typer.Option("--state", metavar="STATE", help="Such as waiting or held.")
    ] = None,
    limit: options.Limit = None,
    as_json: options.Json = False,
) -> None:
    """List proposals, newest first."""
    with connect() as plane:
        proposals = plane.list_proposals(subject=subject, state=state)
        print_list(proposals, _row, none="No proposals.", limit=limit, as_json=as_json)


@verbs.command()
def show(
    proposal_id: options.Id,
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Print a summary for a pull request.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Show a proposal's diff, evidence and gates."""
    if markdown and as_json:
        raise typer.BadParameter("give either --markdown or --json")
    with connect() as plane:
        proposal = plane.get_proposal(proposal_id)
        if markdown:
            print(awaiting.summary(plane, proposal), end="")
        else:
            awaiting.show(plane, proposal, Awaiting(as_json=as_json))
            awaiting.tell_warnings(proposal)


@verbs.command()
def watch(
    proposal_id: options.Id,
    timeout: options.WaitTimeout = None,
    markdown: options.MarkdownFile = None,
    as_json: options.Json = False,
) -> None:
    """Wait for the verdict, and exit by it."""
    how = Awaiting(wait=True, timeout=timeout, markdown=markdown, as_json=as_json)
    with connect() as plane:
        proposal = plane.get_proposal(proposal_id)
        exit_by_state(follow(plane, proposal.subject, lambda _: proposal, how))


@verbs.command()
def promote(
    target: Annotated[
        str,
        typer.Argument(metavar="ID|SUBJECT", help="A subject goes with --changes or --candidate."),
    ],
    changes: options.Changes = None,
    candidate: options.Candidate = None,
    revision: Revision = "",
    wait: options.Wait = False,
    timeout: options.WaitTimeout = None,
    worker: options.Worker = None,
    grade: options.Grade = None,
    concurrency: options.Concurrency = None,
    markdown: options.MarkdownFile = None,
    as_json: options.Json = False,
) -> None:
    """Lift the hold, so that it goes live or on trial once it has passed. Safe to repeat."""
    how = Awaiting(worker, grade, concurrency, None, wait, timeout, markdown, as_json)
    by_id = target.isdecimal() and int(target) <= options.LARGEST_ID
    if by_id == bool(changes or candidate):
        raise typer.BadParameter("give an ID, or a SUBJECT with --changes or --candidate")
    change = None if by_id else read_change(changes, candidate)
    with connect() as plane:
        found = find_proposal(plane, target, change) if change else plane.get_proposal(int(target))
        if found is None:
            _report_already_live(target, how)
            return

        def lift_hold(pool: str | None) -> pb.Proposal:
            if found.state not in _OPEN:
                return found
            lifted = plane.promote_proposal(found.id, revision=revision)
            return awaiting.taken_over(plane, lifted, pool)

        exit_by_state(follow(plane, found.subject, lift_hold, how))


@verbs.command()
def resume(
    proposal_id: options.Id,
    wait: options.Wait = False,
    timeout: options.WaitTimeout = None,
    worker: options.Worker = None,
    grade: options.Grade = None,
    concurrency: options.Concurrency = None,
    pool: options.Pool = None,
    markdown: options.MarkdownFile = None,
    as_json: options.Json = False,
) -> None:
    """Run only what is missing, as after an outage, or start another trial."""
    how = Awaiting(worker, grade, concurrency, pool, wait, timeout, markdown, as_json)
    with connect() as plane:
        proposal = plane.get_proposal(proposal_id)
        if not proposal.HasField("trial"):  # another trial needs no worker
            how.check_resumable(f"proposal {proposal_id}", proposal.evidence.pool)

        def restart(pool: str | None) -> pb.Proposal:
            return plane.resume_proposal(proposal_id, pool=pool)

        exit_by_state(follow(plane, proposal.subject, restart, how))


@verbs.command()
def approve(
    proposal_id: options.Id,
    reason: options.Reason = "",
    revision: Revision = "",
    as_json: options.Json = False,
) -> None:
    """Pass it, whatever the gates say."""
    with connect() as plane:
        proposal = plane.approve_proposal(proposal_id, reason=reason, revision=revision)
    print_outcome(proposal, wording.verdict(proposal), as_json=as_json)


def _add_decision(verb: str, decide: Callable[..., pb.Proposal], summary: str) -> None:
    @verbs.command(verb, help=summary)
    def command(
        proposal_id: options.Id, reason: options.Reason = "", as_json: options.Json = False
    ) -> None:
        with connect() as plane:
            proposal = decide(plane, proposal_id, reason=reason)
        print_outcome(proposal, wording.verdict(proposal), as_json=as_json)


_add_decision("reject", Client.reject_proposal, "Turn it down, whatever the gates say.")
_add_decision("withdraw", Client.withdraw_proposal, "Take it back, and stop its runs.")
_add_decision("stop-trial", Client.stop_trial, "End its live trial, or the watch after promotion.")
_add_decision("rollback", Client.roll_back_proposal, "Make its base live again.")


def _report_already_live(subject: str, how: Awaiting) -> None:
    line = "The live version has this change already."
    if how.markdown:
        how.markdown.write_text(line + "\n")
    if how.as_json:
        print_json(pb.Proposal(subject=subject, state=pb.PROPOSAL_STATE_ALREADY_LIVE))
    else:
        say(line)


def _row(proposal: pb.Proposal) -> Row:
    return {
        "id": Figure(proposal.id),
        "subject": proposal.subject,
        "versions": wording.versions_compared(proposal),
        "state": wording.state_word(proposal),
        "runs": proposal.spent_runs,
        "title": Prose(proposal.title),
    }
