"""Staying with a proposal until its verdict: its progress, its exit code and what to do next."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import typer

from evalplane.cli import exit_codes, options
from evalplane.cli.attending import Attending, is_private, tell_how_to_follow
from evalplane.cli.files import check_writable
from evalplane.cli.progress import progress_bar
from evalplane.cli.proposals import markdown, wording
from evalplane.cli.proposals.plain import print_proposal
from evalplane.cli.records import print_json
from evalplane.cli.report import sentence
from evalplane.cli.tables import print_outcome
from evalplane.cli.terminal import say_steps, tell, tell_note
from evalplane.client import Client
from evalplane.errors import EvalplaneError
from evalplane.v1 import proposals_pb2 as pb
from evalplane.v1.experiments_pb2 import EXPERIMENT_STATE_PAUSED

_EXIT_CODES = {
    pb.PROPOSAL_STATE_WAITING: exit_codes.WAITS_FOR_A_PERSON,
    pb.PROPOSAL_STATE_REJECTED: exit_codes.REJECTED,
    pb.PROPOSAL_STATE_WITHDRAWN: exit_codes.REJECTED,
    pb.PROPOSAL_STATE_ROLLED_BACK: exit_codes.REJECTED,
}


@dataclass(frozen=True)
class Awaiting(Attending):
    """The options of a command that submits, promotes, resumes or watches a proposal."""

    wait: bool = False
    timeout: str | None = None
    markdown: Path | None = None
    as_json: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.timeout_seconds()
        if self.markdown:
            check_writable(self.markdown)

    @property
    def waits(self) -> bool:
        return bool(self.wait or self.worker or self.timeout)

    def timeout_seconds(self) -> float | None:
        return options.seconds(self.timeout, "--timeout") if self.timeout else None

    def command(self, verb: str, proposal: pb.Proposal) -> str:
        more = {"--markdown": self.markdown, "--json": self.as_json}
        return self.command_line("proposal", verb, proposal.id, proposal.evidence.pool, more)

    def command_to_go_on(self, proposal: pb.Proposal) -> str:
        is_unserved = self.worker or is_private(proposal.evidence.pool)
        return self.command("resume" if is_unserved else "watch", proposal)


def follow(
    plane: Client, subject: str, start: Callable[[str | None], pb.Proposal], how: Awaiting
) -> pb.Proposal:
    """Call `start` with the pool to use, and report on its proposal: at the verdict, if asked."""
    if not how.waits:
        proposal = start(how.pool)
        if proposal.state == pb.PROPOSAL_STATE_GATHERING:
            _announce(plane, proposal, how)
        else:
            show(plane, proposal, how)
        return proposal

    def tell_how_to_go_on(proposal: pb.Proposal) -> None:
        tell(f"Proposal {proposal.id} keeps its results. To go on:")
        tell("  " + how.command_to_go_on(proposal))

    started = how.attend(
        plane, subject, start, lambda started: _wait(plane, started, how), tell_how_to_go_on
    )
    proposal = plane.get_proposal(started.id)
    show(plane, proposal, how)
    if proposal.state == pb.PROPOSAL_STATE_GATHERING:
        after = f" after {how.timeout}" if how.timeout else ""
        raise EvalplaneError(
            f"proposal {proposal.id} has no verdict{after}; it stays open, and keeps its results"
        )
    return proposal


def exit_by_state(proposal: pb.Proposal) -> None:
    raise typer.Exit(_EXIT_CODES.get(proposal.state, exit_codes.DONE))


def taken_over(plane: Client, proposal: pb.Proposal, pool: str | None) -> pb.Proposal:
    """Move into `pool` the runs that an earlier command left behind in its private one."""
    earlier = proposal.evidence.pool
    if pool and pool != earlier and is_private(earlier) and _has_runs_left(plane, proposal):
        return plane.resume_proposal(proposal.id, pool=pool)
    return proposal


def show(plane: Client, proposal: pb.Proposal, how: Awaiting) -> None:
    _write_summary(plane, proposal, how)
    if how.as_json:
        print_json(proposal)
        return
    print_proposal(proposal)
    say_steps(dict(_next_steps(plane, proposal, how)))


def summary(plane: Client, proposal: pb.Proposal) -> str:
    # Its reader is elsewhere, so this command's own options mean nothing to them.
    return markdown.summary(proposal, dict(_next_steps(plane, proposal, Awaiting())))


def tell_warnings(proposal: pb.Proposal) -> None:
    for warning in proposal.warnings:
        tell_note(warning)


def _write_summary(plane: Client, proposal: pb.Proposal, how: Awaiting) -> None:
    if how.markdown:
        how.markdown.write_text(summary(plane, proposal), encoding="utf-8")


def _announce(plane: Client, proposal: pb.Proposal, how: Awaiting) -> None:
    _write_summary(plane, proposal, how)
    print_outcome(proposal, _forecast(proposal), as_json=how.as_json)
    tell_warnings(proposal)
    tell_how_to_follow(plane, Awaiting().command_to_go_on(proposal))


def _forecast(proposal: pb.Proposal) -> str:
    return sentence(f"{wording.standing(proposal)}: {proposal.evidence.forecast}")


def _wait(plane: Client, proposal: pb.Proposal, how: Awaiting) -> None:
    if proposal.state != pb.PROPOSAL_STATE_GATHERING:
        return
    how.check_reachable(plane)
    tell(_forecast(proposal))
    base = proposal.base_version_id
    updates = plane.watch_proposal(proposal.id, timeout=how.timeout_seconds(), on_note=tell_note)
    with contextlib.suppress(TimeoutError), progress_bar("Running", "runs") as advance:
        for update in updates:
            if update.base_version_id != base:
                base = update.base_version_id
                tell_note(f"{base} went live meanwhile, and is now the base")
            advance(update.evidence.finished_runs, update.evidence.planned_runs)


def _has_runs_left(plane: Client, proposal: pb.Proposal) -> bool:
    experiment_id = proposal.evidence.experiment_id
    if proposal.state == pb.PROPOSAL_STATE_WAITING and experiment_id:
        answer = plane.get_report(experiment_id)
        invalid = answer.report.candidate.invalid + answer.report.baseline.invalid
        return answer.experiment.state == EXPERIMENT_STATE_PAUSED or invalid > 0
    return proposal.state == pb.PROPOSAL_STATE_GATHERING


def _next_steps(plane: Client, proposal: pb.Proposal, how: Awaiting) -> Iterator[tuple[str, str]]:
    def decision(verb: str) -> str:
        return f"evalplane proposal {verb} {proposal.id} --reason TEXT"

    def base_is_live() -> bool:
        return plane.get_version(proposal.subject).id == proposal.base_version_id

    if not proposal.id:
        return
    match proposal.state:
        case pb.PROPOSAL_STATE_GATHERING:
            yield "To go on with it", how.command_to_go_on(proposal)
        case pb.PROPOSAL_STATE_WAITING if not base_is_live():
            yield "To make way for a new proposal on the live version", decision("withdraw")
        case pb.PROPOSAL_STATE_WAITING:
            if not proposal.evidence.experiment_id or _has_runs_left(plane, proposal):
                yield "To run what is missing", how.command("resume", proposal)
            yield "To approve it", decision("approve")
            yield "To reject it", decision("reject")
        case pb.PROPOSAL_STATE_HELD:
            yield "To make it live", f"evalplane proposal promote {proposal.id}"
        case pb.PROPOSAL_STATE_PROMOTED:
            yield "To undo it", decision("rollback")
        case pb.PROPOSAL_STATE_REJECTED if base_is_live():
            yield "To approve it all the same", decision("approve")
