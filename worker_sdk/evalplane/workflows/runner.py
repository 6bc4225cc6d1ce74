"""Runs a JSON definition's steps in order. It is not durable: a run that dies starts over."""

import functools
import json
from collections.abc import Callable
from typing import Any

from evalplane import json_text
from evalplane.v1.runs_pb2 import ERROR_KIND_AGENT
from evalplane.worker import AbortSignal, RunAborted, failures
from evalplane.worker.waiting import Awaiting, Waiter, blocking
from evalplane.workflows.conditions import holds
from evalplane.workflows.definition import LONGEST_PAUSE_SECONDS, Functions, Step, parse_definition
from evalplane.workflows.local_world import LocalWorld
from evalplane.workflows.recording import RunRecording, record_run
from evalplane.workflows.references import fill
from evalplane.workflows.world import World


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
        return blocking(lambda waiter: self._run(input, world, waiter), signal)

    async def run_async(
        self, input: object, *, world: World | None = None, signal: AbortSignal | None = None
    ) -> Any:
        """As `run`, but async functions run on the caller's loop, and the others on threads."""
        return await self._run(input, world, Awaiting(signal))

    async def _run(self, input: object, world: World | None, waiter: Waiter) -> Any:
        outputs: dict[str, Any] = {}
        filled = functools.partial(fill, input=_json_copy(input, "the input"), outputs=outputs)
        with record_run(LocalWorld() if world is None else world, input) as run:
            for step in self._definition.steps:
                with run.blaming(step.id):
                    if holds(step.when, filled):
                        outputs[step.id] = await _with_retries(step, filled, run, waiter)
            waiter.raise_if_aborted()
            run.output = filled(self._definition.output)
        return run.output


async def _with_retries(
    step: Step, filled: Callable[[Any], Any], run: RunRecording, waiter: Waiter
) -> Any:
    for retry in range(step.retries):
        input = filled(step.input)
        try:
            return await _attempt(step, input, run, waiter)
        except RunAborted:
            raise
        except Exception as error:
            asked = failures.describe(error, ERROR_KIND_AGENT).retry_after_seconds
        await waiter.pause(min(max(step.backoff * 2**retry, asked), LONGEST_PAUSE_SECONDS))
    return await _attempt(step, filled(step.input), run, waiter)


async def _attempt(step: Step, input: Any, run: RunRecording, waiter: Waiter) -> Any:
    waiter.raise_if_aborted()
    with run.step(step.id, input) as attempt:
        if step.kind == "tool":
            output = await waiter.call_either(functools.partial(step.function, **input))
        else:
            output = await waiter.call_either(functools.partial(step.function, input))
        if step.parse_json and isinstance(output, str):
            attempt.output = json_text.load(output, "its output")
        else:
            attempt.output = _json_copy(output, "its output")
    return attempt.output


def _json_copy(value: object, what: str) -> Any:
    return json.loads(json_text.dump(value, what))
