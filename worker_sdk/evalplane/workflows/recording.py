"""How any engine writes a run and its steps to a World."""

import contextlib
import itertools
import uuid
from collections.abc import Iterator
from typing import Any

from evalplane.free_text import quoted
from evalplane.worker import RunAborted
from evalplane.workflows.world import Event, EventKind, World, blaming_the_world


class RunFailedError(Exception):
    """A workflow run failed. Its `__cause__` tells a worker whose fault that was."""

    def __init__(self, message: str, run_id: str = "", step: str | None = None) -> None:
        super().__init__(message)
        self.run_id = run_id
        self.step = step


class Recording:
    """Set `output` before the block ends."""

    output: Any = None


class RunRecording(Recording):
    def __init__(self, world: World) -> None:
        self.id = uuid.uuid4().hex
        self._world = world
        self._attempts: dict[str, Iterator[int]] = {}
        self._failures: list[tuple[BaseException, str]] = []

    @contextlib.contextmanager
    def step(self, name: str, input: Any = None) -> Iterator[Recording]:
        """Record one attempt. A name that comes again is that step's next attempt."""
        attempt = next(self._attempts.setdefault(name, itertools.count(1)))  # steps may race
        recording = Recording()
        started = Event(EventKind.STARTED, self.id, name, attempt, input)
        with self.blaming(name), _recorded(self._world, started, recording):
            yield recording

    @contextlib.contextmanager
    def blaming(self, step: str) -> Iterator[None]:
        """Name `step` if an error in this block goes on to end the run."""
        try:
            yield
        except Exception as error:
            self._failures.append((error, step))
            raise

    def _failure(self, error: Exception) -> RunFailedError:
        step = next((step for failure, step in self._failures if failure is error), None)
        what = "the workflow" if step is None else f"step {quoted(step)}"
        return RunFailedError(f"{what} failed: {_in_words(error)}", self.id, step)


@contextlib.contextmanager
def record_run(world: World, input: Any = None) -> Iterator[RunRecording]:
    """Record a workflow run. An error leaves as RunFailedError, and an abort as itself."""
    run = RunRecording(world)
    try:
        with _recorded(world, Event(EventKind.STARTED, run.id, value=input), run):
            yield run
    except RunAborted:
        raise
    except Exception as error:
        raise run._failure(error) from error


@contextlib.contextmanager
def _recorded(world: World, started: Event, recording: Recording) -> Iterator[None]:
    append = blaming_the_world()(world.append)

    def end(kind: EventKind, value: Any) -> None:
        append(Event(kind, started.run_id, started.step, started.attempt, value))

    append(started)
    try:
        with getattr(world, "inside", contextlib.nullcontext)(started):
            yield
    except BaseException as error:
        end(EventKind.FAILED, _in_words(error))
        raise
    end(EventKind.COMPLETED, recording.output)


def _in_words(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")
