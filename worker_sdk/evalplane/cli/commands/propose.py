from enum import StrEnum
from typing import Annotated

import typer

from evalplane.cli import options
from evalplane.cli.discovery import connect
from evalplane.cli.files import read_text
from evalplane.cli.proposals.awaiting import Awaiting, exit_by_state, follow, show, taken_over
from evalplane.cli.proposals.change import read_change
from evalplane.cli.terminal import tell_note
from evalplane.v1.proposals_pb2 import Proposal

Hold = Annotated[bool, typer.Option("--hold", help="Leave promotion to `proposal promote`.")]


class Aim(StrEnum):
    score = "score"
    cost = "cost"
    speed = "speed"


def command(
    subject: options.Subject,
    title: Annotated[str, typer.Option(metavar="TEXT", help="The change, in one line.")],
    changes: options.Changes = None,
    candidate: options.Candidate = None,
    body: Annotated[str, typer.Option(metavar="TEXT", help="Why it should help.")] = "",
    body_file: Annotated[
        str | None, typer.Option(metavar="FILE", help="The body; - is stdin.")
    ] = None,
    base: Annotated[
        str | None, typer.Option(metavar="VERSION", help="What it changes. Default: live.")
    ] = None,
    aim: Annotated[
        Aim, typer.Option(help="Cost and speed must show a saving, at a score no worse.")
    ] = Aim.score,
    hold: Hold = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the diff and the forecast; store nothing.")
    ] = False,
    wait: options.Wait = False,
    timeout: options.WaitTimeout = None,
    worker: options.Worker = None,
    grade: options.Grade = None,
    concurrency: options.Concurrency = None,
    pool: options.Pool = None,
    markdown: options.MarkdownFile = None,
    as_json: options.Json = False,
) -> None:
    """Ask for a change to go live. The subject's policy gathers evidence, and its gates decide.

    After waiting, it exits 0 if promoted or held, 3 if rejected, and 4 if a person must decide.
    """
    how = Awaiting(worker, grade, concurrency, pool, wait, timeout, markdown, as_json)
    if body and body_file:
        raise typer.BadParameter("give either --body or --body-file")
    if body_file == "-" and "-" in (changes, candidate):
        raise typer.BadParameter("only one file can be stdin")
    change = read_change(changes, candidate)
    body = read_text(body_file) if body_file else body
    with connect() as plane:

        def submit(pool: str | None) -> Proposal:
            answer = plane.submit_proposal(
                subject,
                **change,
                title=title,
                body=body,
                base_version_id=base,
                aim=aim,
                hold=hold,
                pool=pool,
                dry_run=dry_run,
            )
            proposal = answer.proposal
            if answer.existed:
                tell_note(f"this change was proposed before, as proposal {proposal.id}")
            return proposal if dry_run else taken_over(plane, proposal, pool)

        if dry_run:
            show(plane, submit(pool), how)
        elif how.waits:
            how.check_reachable(plane)
            exit_by_state(follow(plane, subject, submit, how))
        else:
            follow(plane, subject, submit, how)
