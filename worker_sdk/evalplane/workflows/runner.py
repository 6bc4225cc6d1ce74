"""Runs a JSON definition's steps in order. It is not durable: a run that dies starts over."""

import asyncio
import functools
import inspect
import json
from collections.abc import Callable
from typing import Any

from evalplane import json_text
from evalplane.errors import InvalidInput
from evalplane.v1.runs_pb2 import ERROR_KIND_AGENT
from evalplane.worker import AbortSignal, RunAborted, current_run, failures
from evalplane.worker.job import UserFunction
from evalplane.workflows.conditions import holds
from evalplane.workflows.definition import LONGEST_PAUSE_SECONDS, Functions, Step, parse_definition
from evalplane.workflows.local_world import LocalWorld
from evalplane.workflows.recording import RunRecording, record_run
from evalplane.workflows.references import fill
from evalplane.workflows.world import World


class _Blocking:
    """Waits without ever suspending, so that the runner's coroutine needs no event loop."""

    def __init__(self, signal: AbortSignal | None) -> None:
        run = current_run()
        self.signal = signal or (run.signal if run else AbortSignal())

    async def call(self, function: Callable[[], Any]) -> Any:
        value = function()
        if inspect.iscoroutine(value):
            value.close()
            raise InvalidInput("its function is async, so the workflow needs run_async")
        return value

    async def pause(self, seconds: float) -> None:
        self.signal.wait(seconds)


class _Awaiting(_Blocking):
    async def call(self, function: Callable[[], Any]) -> Any:
        is_async = UserFunction(function, "a step").is_async
        value = function() if is_async else await asyncio.to_thread(function)
        return await value if inspect.isawaitable(value) else value

    async def pause(self, seconds: float) -> None:
        await self.signal.wait_async(seconds)


class Workflow:
    """A definition, checked against the only functions that it may call.

    A tool gets its step's input as keyword arguments; a model or an agent gets it as one argument.
    """

    def __init__(
        self,
        definition: object,
        *,
        tools: Functions | None = None,
        models: Functions | None = None,
        agents: Functions | None = None,
    ) -> None:
        functions = {"tool": tools or {}, "model": models or {}, "agent": agents or {}}
        self._definition = parse_definition(definition, functions)

    def run(
        self, input: object, *, world: World | None = None, signal: AbortSignal | None = None
    ) -> Any:
        """Return the output, or raise RunFailedError. `signal` defaults to the current run's."""
        try:
            self._run(input, world, _Blocking(signal)).send(None)
        except StopIteration as finished:
            return finished.value

    async def run_async(
        self, input: object, *, world: World | None = None, signal: AbortSignal | None = None
    ) -> Any:
        """As `run`. Async functions are awaited, and the others run on a thread."""
        return await self._run(input, world, _Awaiting(signal))

    async def _run(self, input: object, world: World | None, waits: _Blocking) -> Any:
        outputs: dict[str, Any] = {}
        filled = functools.partial(fill, input=_json_copy(input, "the input"), outputs=outputs)
        with record_run(LocalWorld() if world is None else world, input) as run:
            for step in self._definition.steps:
                with run.blaming(step.id):
                    if holds(step.when, filled):
                        outputs[step.id] = await _with_retries(step, filled, run, waits)
            waits.signal.raise_if_aborted()
            run.output = filled(self._definition.output)
        return run.output


async def _with_retries(
    step: Step, filled: Callable[[Any], Any], run: RunRecording, waits: _Blocking
) -> Any:
    for retry in range(step.retries):
        input = filled(step.input)
        try:
            return await _attempt(step, input, run, waits)
        except RunAborted:
            raise
        except Exception as error:
            asked = failures.describe(error, ERROR_KIND_AGENT).retry_after_seconds
        await waits.pause(min(max(step.backoff * 2**retry, asked), LONGEST_PAUSE_SECONDS))
    return await _attempt(step, filled(step.input), run, waits)


async def _attempt(step: Step, input: Any, run: RunRecording, waits: _Blocking) -> Any:
    waits.signal.raise_if_aborted()
    with run.step(step.id, input) as attempt:
        if step.kind == "tool":
            output = await waits.call(functools.partial(step.function, **input))
        else:
            output = await waits.call(functools.partial(step.function, input))
        if step.parse_json and isinstance(output, str):
            attempt.output = json_text.load(output, "its output")
        else:
            attempt.output = _json_copy(output, "its output")
    return attempt.output


def _json_copy(value: object, what: str) -> Any:
    return json.loads(json_text.dump(value, what))
