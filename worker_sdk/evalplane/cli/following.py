"""Staying with an experiment until it ends: its worker, its progress and what to do next."""

import contextlib
import secrets
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import typer

from evalplane.cli import exit_codes
from evalplane.cli.discovery import SoleClient
from evalplane.cli.progress import progress_bar
from evalplane.cli.records import print_json, record, run_line
from evalplane.cli.report import print_report, state_word
from evalplane.cli.tables import counted
from evalplane.cli.terminal import say, tell, tell_note
from evalplane.cli.user_code import running_user_code, worker_arguments
from evalplane.client import Client
from evalplane.errors import InvalidInput, WrongState
from evalplane.v1 import experiments_pb2 as pb
from evalplane.v1.datasets_pb2 import SPLIT_HOLDOUT

_PRIVATE_POOL = "private-"


@dataclass(frozen=True)
class Following:
    """The options of a command that starts, resumes or watches an experiment."""

    worker: str | None = None
    grade: str | None = None
    concurrency: int | None = None
    pool: str | None = None
    detach: bool = False
    out: Path | None = None
    unseal: bool = False
    as_json: bool = False

    def __post_init__(self) -> None:
        if not self.worker and (self.grade or self.concurrency):
            raise typer.BadParameter("--grade and --concurrency need --worker")
        if self.worker and self.pool:
            raise typer.BadParameter("--worker has a private pool, so it cannot go with --pool")
        if self.detach and (self.worker or self.out):
            raise typer.BadParameter("--detach does not wait, so it takes no --worker or --out")

    def check_out(self, *, holdout: bool) -> None:
        """Fail now, rather than after the runs are paid for."""
        if not self.out:
            return
        if holdout and not self.unseal:
            raise InvalidInput("a holdout's runs are sealed; add --unseal, or leave out --out")
        existed = self.out.exists()
        try:
            self.out.open("a").close()
        except OSError as error:
            raise InvalidInput(f"cannot write {self.out}: {error.strerror}") from None
        if not existed:
            self.out.unlink()

    def check_reachable(self, plane: Client) -> None:
        if isinstance(plane, SoleClient) and not self.worker and not self.detach:
            raise WrongState(
                "no worker can connect while this command has .evalplane to itself; give "
                "`experiment run` or `resume` --worker MODULE:FUNCTION, or start `evalplane serve`"
            )

    def command(self, verb: str, experiment: pb.Experiment) -> str:
        """The command line that goes on with the experiment under the same options."""
        needs_worker = verb == "resume" and has_private_pool(experiment)
        given = {
            "--worker": self.worker or (needs_worker and "MODULE:FUNCTION"),
            "--grade": self.grade,
            "--concurrency": self.concurrency,
            "--out": self.out,
        }
        words = [str(word) for pair in given.items() if pair[1] for word in pair]
        words += ["--unseal"] * self.unseal + ["--json"] * self.as_json
        return shlex.join(["evalplane", "experiment", verb, str(experiment.id), *words])


def has_private_pool(experiment: pb.Experiment) -> bool:
    return experiment.pool.startswith(_PRIVATE_POOL)


def follow(
    plane: Client, subject: str, start: Callable[[str | None], pb.Experiment], how: Following
) -> None:
    """Call `start` with the pool to use, wait for its experiment, and report on it."""
    if how.detach:
        _announce_detached(plane, start(how.pool), how)
        return
    experiment = None
    try:
        with _own_worker(plane, subject, how) as private_pool:
            experiment = start(private_pool or how.pool)
            _wait(plane, experiment)
    except KeyboardInterrupt:
        if experiment:
            tell(f"Experiment {experiment.id} keeps its results. To go on:")
            tell("  " + how.command("resume" if how.worker else "watch", experiment))
        raise
    if how.out:
        _write_runs(plane, experiment.id, how.out, unseal=how.unseal)
    ended = show(plane, experiment.id, how)
    if ended.state != pb.EXPERIMENT_STATE_DONE:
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
    if steps := list(_next_steps(answer.experiment, answer.report, how)):
        say()
        for purpose, command in steps:
            say(f"{purpose}:")
            say(f"  {command}")
    return answer.experiment


def _announce_detached(plane: Client, experiment: pb.Experiment, how: Following) -> None:
    if how.as_json:
        print_json({"experiment": record(experiment)})
    else:
        say(str(experiment.id))
    if isinstance(plane, SoleClient):
        tell("Nothing runs until `evalplane serve` and a worker are started here.")
    tell(f"To follow it: evalplane experiment watch {experiment.id}")


@contextlib.contextmanager
def _own_worker(plane: Client, subject: str, how: Following) -> Iterator[str | None]:
    """Run `--worker`, if there is one, and give the name of its pool."""
    if not how.worker:
        yield None
        return
    pool = _PRIVATE_POOL + secrets.token_hex(4)
    arguments = worker_arguments(how.worker, how.grade, how.concurrency)
    worker = plane.eval_worker(subjects=[subject], pool=pool, **arguments)
    with running_user_code(), worker:
        try:
            yield pool
        except KeyboardInterrupt:
            tell("Finishing the runs in flight; Ctrl-C again gives them back.")
            worker.stop()  # its own exit would give no grace after Ctrl-C
            raise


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
    with out.open("w", encoding="utf-8") as file:
        for run in plane.export_runs(experiment_id, unseal=unseal):
            print(run_line(run), file=file)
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
    served = experiment.state == pb.EXPERIMENT_STATE_RUNNING and not has_private_pool(experiment)
    if not served and (invalid or experiment.state != pb.EXPERIMENT_STATE_DONE):
        yield "To run only what is missing", how.command("resume", experiment)
