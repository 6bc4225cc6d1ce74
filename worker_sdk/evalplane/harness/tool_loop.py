"""One turn on one version: the model and its tools, in alternation, until there is an answer."""

import contextlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from evalplane import json_text
from evalplane.errors import InvalidInput
from evalplane.free_text import quoted, storable
from evalplane.harness.chat import Chat, Completion, Message, RequestedCall
from evalplane.harness.content import Content
from evalplane.harness.reply import Reply, StepLimitReached, ToolCall
from evalplane.harness.tools import BadToolCall, Tool, tools_by_name
from evalplane.tracing import HarnessTracer, record_error
from evalplane.v1.runs_pb2 import ERROR_KIND_AGENT
from evalplane.worker import RunAborted, Usage, failures
from evalplane.worker.waiting import Waiter


class ToolLoop:
    def __init__(self, chat: Chat, tools: Iterable[Callable[..., Any]], max_steps: int) -> None:
        if not isinstance(max_steps, int) or max_steps < 1:
            raise InvalidInput(f"max_steps is {max_steps!r}; it must be 1 or more")
        self.tools = tools_by_name(tools)
        self._chat = chat
        self._max_steps = max_steps

    async def answer(
        self,
        waiter: Waiter,
        tracer: HarnessTracer,
        content: Content,
        version_id: str | None,
        conversation: Sequence[Message],
    ) -> Reply:
        """Answer the conversation's last message."""
        chosen = self.tools if content.tools is None else content.tools
        tools = {name: self.tools[name] for name in chosen}
        system = [{"role": "system", "content": content.system}] if content.system else []
        earlier, added = [*system, *conversation[:-1]], [conversation[-1]]
        completions: list[Completion] = []
        calls: list[ToolCall] = []
        for step in range(1, self._max_steps + 1):
            last = await self._ask(waiter, tracer, content, tools, earlier + added, step)
            completions.append(last)
            added.append(last.message)
            # At the last step, a tool would act and the model never hear of it.
            if not last.requested_calls or step == self._max_steps:
                break
            for requested in last.requested_calls:
                calls.append(call := await _use_tool(waiter, tracer, tools, requested))
                added.append({"role": "tool", "tool_call_id": requested.id, "content": call.result})
        reply = Reply(last.text, added, calls, _total(completions), version_id, last.finish_reason)
        if last.requested_calls:
            raise StepLimitReached(
                f"the turn has no answer after {step} model calls, which is its max_steps", reply
            )
        return reply

    async def _ask(
        self,
        waiter: Waiter,
        tracer: HarnessTracer,
        content: Content,
        tools: Mapping[str, Tool],
        messages: list[Message],
        step: int,
    ) -> Completion:
        parameters = content.parameters.model_dump(exclude_none=True)
        # Endpoints refuse these without tools, and a tool forced at every step allows no answer.
        if not tools:
            parameters.pop("parallel_tool_calls", None)
        if not tools or step > 1:
            parameters.pop("tool_choice", None)
        offered = [tools[name].definition(content.tool_descriptions.get(name)) for name in tools]
        with tracer.model_call(content.model, messages) as traced:
            said = await self._chat.complete(
                waiter, content.model, messages, parameters=parameters, tools=offered
            )
            traced.set_output(said.message)
            traced.set_response(id=said.response_id, model=said.model)
            traced.set_usage(
                said.input_tokens, said.output_tokens, cached_input_tokens=said.cached_tokens
            )
        return said


async def _use_tool(
    waiter: Waiter, tracer: HarnessTracer, tools: Mapping[str, Tool], requested: RequestedCall
) -> ToolCall:
    name, arguments = requested.function.name, requested.function.arguments
    with contextlib.suppress(InvalidInput):
        arguments = json_text.load(arguments, "the arguments")
    with tracer.tool_call(name, arguments, id=requested.id) as traced:
        try:
            if name not in tools:
                known = ", ".join(tools) or "none"
                raise BadToolCall(f"there is no tool {quoted(name)}; the tools are {known}")
            result, failed = await tools[name].call(waiter, requested.function.arguments), False
        except Exception as error:
            if not _is_agents_to_handle(error):
                raise
            record_error(traced.span, error)
            result, failed = storable(f"{type(error).__name__}: {error}"), True
        traced.set_output(result)
    return ToolCall(name, arguments, result, failed)


def _is_agents_to_handle(error: Exception) -> bool:
    """Told of an outage, the model would answer badly, and its version would take the blame."""
    kind = failures.describe(error, ERROR_KIND_AGENT).kind
    return kind == ERROR_KIND_AGENT and not isinstance(error, RunAborted)


def _total(completions: Sequence[Completion]) -> Usage:
    def known_sum(counts: list[int | None]) -> int | None:
        return None if None in counts else sum(filter(None, counts))

    return Usage(
        input_tokens=known_sum([one.input_tokens for one in completions]),
        output_tokens=known_sum([one.output_tokens for one in completions]),
    )
