"""Staying with an experiment until it ends: its progress, its report and what to do next."""

import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import typer

from evalplane.cli import exit_codes
from evalplane.cli.attending import Attending, is_private, tell_how_to_follow
from evalplane.cli.csv_out import write_csv
from evalplane.cli.files import check_writable
from evalplane.cli.progress import progress_bar
from evalplane.cli.records import print_json, record, run_line
from evalplane.cli.report import print_report, state_word
from evalplane.cli.tables import counted
from evalplane.cli.terminal import say, say_steps, tell, tell_note
from evalplane.client import Client
from evalplane.errors import InvalidInput
from evalplane.v1 import experiments_pb2 as pb
from evalplane.v1.datasets_pb2 import SPLIT_HOLDOUT

_COMPLETE = (pb.EXPERIMENT_STATE_DONE, pb.EXPERIMENT_STATE_STOPPED)


@dataclass(frozen=True)
class Following(Attending):
    """The options of a command that starts, resumes or watches an experiment."""

    detach: bool = False
    out: Path | None = None
    unseal: bool = False
    as_json: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.detach and (self.works or self.out):
            raise typer.BadParameter(f"--detach does not wait, so it takes no {self._own} or --out")

    def check_out(self, *, holdout: bool) -> None:
        if not self.out:
            return
        if holdout and not self.unseal:
            raise InvalidInput("a holdout's runs are sealed; add --unseal, or leave out --out")
        check_writable(self.out)

    def check_reachable(self, plane: Client) -> None:
        if not self.detach:
            super().check_reachable(plane)

    def command(self, verb: str, experiment: pb.Experiment) -> str:
        more = {"--out": self.out, "--unseal": self.unseal, "--json": self.as_json}
        how = replace(self, regrades=experiment.HasField("regraded_experiment_id"))
        return how.command_line("experiment", verb, experiment.id, experiment.pool, more)


def follow(
    plane: Client, subject: str, start: Callable[[str | None], pb.Experiment], how: Following
) -> None:
    """Call `start` with the pool to use, wait for its experiment, and report on it."""
    if how.detach:
        _announce_detached(plane, start(how.pool), how)
        return

    def tell_how_to_go_on(experiment: pb.Experiment) -> None:
        tell(f"Experiment {experiment.id} keeps its results. To go on:")
        tell("  " + how.command("resume" if how.works else "watch", experiment))

    experiment = how.attend(
        plane, subject, start, lambda started: _wait(plane, started), tell_how_to_go_on
    )
    if how.out:
        _write_runs(plane, experiment.id, how.out, unseal=how.unseal)
    ended = show(plane, experiment.id, how)
    if ended.state not in _COMPLETE:
        reason = f": {ended.state_reason}" if ended.state_reason else ""
        # A report for people has just said so.
        if how.as_json:
            tell(f"Experiment {ended.id} is {state_word(ended)}{reason}")
        raise typer.Exit(exit_codes.ERROR)


def show(plane: Client, experiment_id: int, how: Following) -> pb.Experiment:
    answer = plane.get_report(experiment_id, unseal=how.unseal)
    if how.as_json:
        print_json(answer)
        return answer.experiment
    print_report(answer.experiment, answer.report)
    say_steps(dict(_next_steps(answer.experiment, answer.report, how)))
    return answer.experiment


def _announce_detached(plane: Client, experiment: pb.Experiment, how: Following) -> None:
    if how.as_json:
        print_json({"experiment": record(experiment)})
    else:
        say(str(experiment.id))
    tell_how_to_follow(plane, f"evalplane experiment watch {experiment.id}")


def _wait(plane: Client, experiment: pb.Experiment) -> None:
    if experiment.state != pb.EXPERIMENT_STATE_RUNNING:
        return
    to_go = counted(experiment.planned_runs - experiment.finished_runs, "run")
    tell(f"Experiment {experiment.id} is running, with {to_go} to go.")
    with progress_bar("Running", "runs") as advance:
        for update in plane.watch_experiment(experiment.id, on_note=tell_note):
            advance(update.finished_runs, update.planned_runs)


def _write_runs(plane: Client, experiment_id: int, out: Path, *, unseal: bool) -> None:
    written = 0
    with out.open("wb") as file:
        if out.suffix.lower() == ".csv":
            written = write_csv(plane, experiment_id, file, unseal=unseal)
        else:
            for run in plane.export_runs(experiment_id, unseal=unseal):
                file.write(f"{run_line(run)}\n".encode())
                written += 1
    tell(f"Wrote {counted(written, 'run')} to {out}.")


def _next_steps(
    experiment: pb.Experiment, report: pb.Report, how: Following
) -> Iterator[tuple[str, str]]:
    arms = (report.candidate, report.baseline)
    invalid = any(arm.invalid for arm in arms)
    if experiment.split != SPLIT_HOLDOUT or how.unseal:
        target = f"{experiment.id} --unseal" if how.unseal else str(experiment.id)
        if worse := [comparison.score for comparison in report.comparisons if comparison.losses]:
            score = f" --score {shlex.quote(worse[0])}" if len(report.comparisons) > 1 else ""
            yield "To see what got worse", f"evalplane experiment regressions {target}{score}"
        if any(arm.failed > arm.recovered for arm in arms):
            yield "To see why runs failed", f"evalplane experiment runs {target} --status failed"
        if invalid:
            yield "To see the invalid runs", f"evalplane experiment runs {target} --status invalid"
    if experiment.state == pb.EXPERIMENT_STATE_RUNNING:
        yield "To follow it", how.command("watch", experiment)
    if experiment.HasField("proposal_id"):
        yield "To see its proposal", f"evalplane proposal show {experiment.proposal_id}"
        return
    served = experiment.state == pb.EXPERIMENT_STATE_RUNNING and not is_private(experiment.pool)
    if not served and (invalid or experiment.state not in _COMPLETE):
        yield "To run only what is missing", how.command("resume", experiment)
