"""What waiting for an experiment and for a proposal share: the command's own worker, and Ctrl-C."""

import contextlib
import secrets
import shlex
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

import typer

from evalplane.cli.discovery import SoleClient
from evalplane.cli.terminal import tell
from evalplane.cli.user_code import running_user_code, worker_arguments
from evalplane.client import Client
from evalplane.errors import WrongState

Started = TypeVar("Started")

_PRIVATE_POOL = "private-"


def is_private(pool: str) -> bool:
    """Whether the pool is some command's own, and so has no worker once that has ended."""
    return pool.startswith(_PRIVATE_POOL)


@dataclass(frozen=True)
class Attending:
    """The options that say who does the runs."""

    worker: str | None = None
    grade: str | None = None
    concurrency: int | None = None
    pool: str | None = None
    regrades: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        if self.regrades and self.worker:
            raise typer.BadParameter("a regrade runs no agent, so it takes --grade and no --worker")
        if not self.works and (self.grade or self.concurrency):
            raise typer.BadParameter(f"--grade and --concurrency need {self._own}")
        if self.works and self.pool:
            raise typer.BadParameter(f"{self._own} has a private pool, so it cannot go with --pool")

    @property
    def works(self) -> bool:
        """Whether the command does the runs itself."""
        return bool(self.grade if self.regrades else self.worker)

    @property
    def _own(self) -> str:
        return "--grade" if self.regrades else "--worker"

    def check_reachable(self, plane: Client) -> None:
        if isinstance(plane, SoleClient) and not self.works:
            raise WrongState(
                "no worker can connect while this command has .evalplane to itself; start or "
                f"resume the runs with {self._own} MODULE:FUNCTION, or start `evalplane serve`"
            )

    def check_resumable(self, name: str, pool: str) -> None:
        if is_private(pool) and not self.works and not self.pool:
            raise WrongState(
                f"{name} is in a private pool; add {self._own} MODULE:FUNCTION, or --pool default"
            )

    def command_line(
        self, noun: str, verb: str, number: int, pool: str, more: Mapping[str, object]
    ) -> str:
        """The command that goes on under the same options, and those of `more` that are set."""
        needs_worker = verb == "resume" and is_private(pool)
        given = {
            "--worker": self.worker,
            "--grade": self.grade,
            "--concurrency": self.concurrency,
            **more,
        }
        if needs_worker and not self.works:
            given[self._own] = "MODULE:FUNCTION"
        words = ["evalplane", noun, verb, str(number)]
        for option, value in given.items():
            if value:
                words += [option] if value is True else [option, str(value)]
        return shlex.join(words)

    def attend(
        self,
        plane: Client,
        subject: str,
        start: Callable[[str | None], Started],
        wait: Callable[[Started], None],
        tell_how_to_go_on: Callable[[Started], None],
    ) -> Started:
        """Call `start` with the pool to use, and `wait`, while `--worker` runs if there is one."""
        started = None
        try:
            with self._own_worker(plane, subject) as private_pool:
                started = start(private_pool or self.pool)
                wait(started)
        except KeyboardInterrupt:
            if started is not None:
                tell_how_to_go_on(started)
            raise
        return started

    @contextlib.contextmanager
    def _own_worker(self, plane: Client, subject: str) -> Iterator[str | None]:
        if not self.works:
            yield None
            return
        pool = _PRIVATE_POOL + secrets.token_hex(4)
        arguments = worker_arguments(self.worker, self.grade, self.concurrency)
        worker = plane.eval_worker(subjects=[subject], pool=pool, **arguments)
        with running_user_code(), worker:
            try:
                yield pool
            except KeyboardInterrupt:
                tell("Finishing the runs in flight; Ctrl-C again gives them back.")
                worker.stop()  # its own exit would give no grace after Ctrl-C
                raise


def tell_how_to_follow(plane: Client, command: str) -> None:
    """For a command that leaves without waiting."""
    if isinstance(plane, SoleClient):
        tell("Nothing runs until `evalplane serve` and a worker are started here.")
    tell(f"To follow it: {command}")
