"""The managed harness as a coding agent: its tool loop, with tools for the workspace."""

import asyncio
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from opentelemetry.trace import Tracer

from evalplane.harness import Awaiting, Chat, Completion, Reply, StepLimitReached, ToolLoop
from evalplane.harness.chat import Message
from evalplane.harness.content import read_content
from evalplane.suites.sessions.session import AgentSession, Effort, OutOfTurns, Setting
from evalplane.suites.sessions.workspace_tools import workspace_tools
from evalplane.tracing import HarnessTracer
from evalplane.tracing.runs import RunProcessor
from evalplane.worker.waiting import Waiter

T = TypeVar("T")

_SYSTEM = (
    "You build small Python apps. Use the tools to write the files into the workspace and to try "
    "them. Code that is only in your reply is not saved. Reply without a tool call when done."
)


class HarnessSession(AgentSession):
    """The version is a managed harness's: `model`, `system`, `parameters` and so on."""

    def __init__(self, setting: Setting, max_steps: int) -> None:
        super().__init__(setting)
        self._loop = ToolLoop(_RecordingChat(self.history), workspace_tools(setting), max_steps)
        self._content = read_content(setting.content, self._loop.tools, "the agent's version")
        self._content.system = self._content.system or _SYSTEM

    def send(self, prompt: str) -> Effort:
        earlier = [message for message in self.history if message["role"] != "system"]
        answering = self._answer([*earlier, {"role": "user", "content": prompt}])
        try:
            # `asyncio.run` would put Ctrl-C off until a tool had returned.
            with asyncio.Runner() as runner:
                return _effort(runner.get_loop().run_until_complete(answering))
        except StepLimitReached as limit:
            raise OutOfTurns(str(limit), _effort(limit.reply)) from None

    async def _answer(self, messages: list[Message]) -> Reply:
        signal, spans = self.setting.signal, _run_spans()
        with HarnessTracer(spans, lambda: spans.tracer.start_span("turn")) as tracer:
            answering = asyncio.create_task(
                self._loop.answer(_ToolsInLine(), tracer, self._content, None, messages)
            )
            aborting = asyncio.create_task(signal.wait_async())
            aborting.add_done_callback(lambda _: answering.cancel())
            try:
                return await answering
            except asyncio.CancelledError:
                signal.raise_if_aborted()
                raise


def _effort(reply: Reply) -> Effort:
    return Effort(
        reply.usage.input_tokens,
        reply.usage.output_tokens,
        tool_calls=len(reply.tool_calls),
        tool_errors=sum(call.failed for call in reply.tool_calls),
    )


class _RecordingChat(Chat):
    """Keeps the history call by call, since a turn that dies has no reply to take it from."""

    def __init__(self, history: list[Message]) -> None:
        super().__init__()
        self._history = history

    async def complete(
        self, waiter: Waiter, model: str, messages: Sequence[Message], **options: Any
    ) -> Completion:
        self._history[:] = messages
        completion = await super().complete(waiter, model, messages, **options)
        self._history.append(completion.message)
        return completion


class _ToolsInLine(Awaiting):
    """A tool on another thread could go on writing to the workspace after its turn was ended."""

    async def call(self, function: Callable[[], T]) -> T:
        return function()


class _RunSpans:
    """Needs no client: spans go with the run, to be priced, and are dropped outside one."""

    def __init__(self) -> None:
        provider = TracerProvider(ALWAYS_ON, shutdown_on_exit=False)
        provider.add_span_processor(RunProcessor())
        self.tracer: Tracer = provider.get_tracer("evalplane")


_run_spans = cache(_RunSpans)
