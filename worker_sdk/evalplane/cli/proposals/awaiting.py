"""Staying with a proposal until its verdict: its progress, its exit code and what to do next."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import typer

from evalplane.cli import exit_codes, options
from evalplane.cli.attending import Attending, is_private, tell_how_to_follow
from evalplane.cli.discovery import SoleClient
from evalplane.cli.files import check_writable
from evalplane.cli.progress import progress_bar
from evalplane.cli.proposals import markdown, trials, wording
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

    @property
    def waits_for_trial(self) -> bool:
        """A trial can take days and needs no worker, so `--worker` alone does not stay for it."""
        return bool(self.wait or self.timeout)

    def without_worker(self) -> "Awaiting":
        return replace(self, worker=None, grade=None, concurrency=None)

    def timeout_seconds(self) -> float | None:
        return options.seconds(self.timeout, "--timeout") if self.timeout else None

    def command(self, verb: str, proposal: pb.Proposal) -> str:
        more = {"--markdown": self.markdown, "--json": self.as_json}
        return self.command_line("proposal", verb, proposal.id, proposal.evidence.pool, more)

    def command_to_go_on(self, proposal: pb.Proposal) -> str:
        if trials.is_on_trial(proposal):
            return self.without_worker().command("watch", proposal)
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
    proposal = stay_with(plane, subject, start, how)
    show(plane, proposal, how)
    check_wait_is_over(proposal, how)
    return proposal


def stay_with(
    plane: Client, subject: str, start: Callable[[str | None], pb.Proposal], how: Awaiting
) -> pb.Proposal:
    """Call `start` with the pool to use, and return its proposal as it stands after the wait."""

    def tell_how_to_go_on(proposal: pb.Proposal) -> None:
        tell(f"Proposal {proposal.id} keeps its results. To go on:")
        tell("  " + how.command_to_go_on(proposal))

    started = how.attend(
        plane, subject, start, lambda started: _wait(plane, started, how), tell_how_to_go_on
    )
    return plane.get_proposal(started.id)


def check_wait_is_over(proposal: pb.Proposal, how: Awaiting) -> None:
    if trials.is_on_trial(proposal) and not how.waits_for_trial:
        return
    if proposal.state == pb.PROPOSAL_STATE_GATHERING:
        after = f" after {how.timeout}" if how.timeout else ""
        raise EvalplaneError(
            f"proposal {proposal.id} has no verdict{after}; it stays open, and keeps its results"
        )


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
    ahead = trials.progress(proposal.trial) or proposal.evidence.forecast
    return sentence(f"{wording.standing(proposal)}: {ahead}")


def _wait(plane: Client, proposal: pb.Proposal, how: Awaiting) -> None:
    if proposal.state != pb.PROPOSAL_STATE_GATHERING:
        return
    if not trials.is_on_trial(proposal):
        how.check_reachable(plane)
        tell(_forecast(proposal))
    base, told_stage = proposal.base_version_id, None
    updates = plane.watch_proposal(proposal.id, timeout=how.timeout_seconds(), on_note=tell_note)
    with contextlib.suppress(TimeoutError), progress_bar("Running", "runs") as advance:
        for update in updates:
            if update.base_version_id != base:
                base = update.base_version_id
                tell_note(f"{base} went live meanwhile, and is now the base")
            if not trials.is_on_trial(update):
                advance(update.evidence.finished_runs, update.evidence.planned_runs)
                continue
            if isinstance(plane, SoleClient):
                tell_note("the trial gets no session until `evalplane serve` runs here")
                return
            if not how.waits_for_trial:
                return
            # A line whenever the sessions have doubled keeps the log of a long trial short.
            stage = (update.trial.state, trials.judged_sessions(update.trial).bit_length())
            if stage != told_stage:
                told_stage = stage
                tell(_forecast(update))


def _has_runs_left(plane: Client, proposal: pb.Proposal) -> bool:
    if proposal.HasField("trial"):
        return False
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

    as_read = f"--revision {proposal.revision}"
    if not proposal.id:
        return
    match proposal.state:
        case pb.PROPOSAL_STATE_GATHERING:
            yield "To go on with it", how.command_to_go_on(proposal)
            if trials.is_on_trial(proposal):
                yield "To stop its trial", decision("stop-trial")
        case pb.PROPOSAL_STATE_WAITING if not base_is_live():
            yield "To make way for a new proposal on the live version", decision("withdraw")
        case pb.PROPOSAL_STATE_WAITING:
            if proposal.HasField("trial"):
                yield "To start another trial", f"evalplane proposal resume {proposal.id}"
            elif not proposal.evidence.experiment_id or _has_runs_left(plane, proposal):
                yield "To run what is missing", how.command("resume", proposal)
            yield "To approve it", f"{decision('approve')} {as_read}"
            yield "To reject it", decision("reject")
        case pb.PROPOSAL_STATE_HELD:
            purpose = "To start its trial" if trials.needs_trial(proposal) else "To make it live"
            yield purpose, f"evalplane proposal promote {proposal.id} {as_read}"
        case pb.PROPOSAL_STATE_PROMOTED:
            if trials.is_open(proposal.watch):
                yield "To end the watch", decision("stop-trial")
            yield "To undo it", decision("rollback")
        case pb.PROPOSAL_STATE_REJECTED if base_is_live():
            yield "To approve it all the same", f"{decision('approve')} {as_read}"
