"""Managed harnesses. openai is loaded on first use, since it is optional and slow to import."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from evalplane.client.resolving import ResolveCalls
from evalplane.client.tracing import TracingCalls

if TYPE_CHECKING:
    from evalplane.harness import Harness
    from evalplane.harness.chat import OpenAIClient

DEFAULT_MAX_STEPS = 10


class HarnessCalls(ResolveCalls, TracingCalls):
    def harness(
        self,
        name: str,
        *,
        bootstrap: Mapping[str, Any] | None = None,
        tools: Iterable[Callable[..., Any]] = (),
        client: "OpenAIClient | None" = None,
        max_steps: int = DEFAULT_MAX_STEPS,
    ) -> "Harness":
        """An agent whose prompt, model and parameters are the live version of `harness:NAME`.

        It calls `client`'s endpoint, else OPENAI_BASE_URL's, at most `max_steps` times in a turn.
        Making one sends no request.
        """
        from evalplane.harness import Chat, Harness, ToolLoop

        return Harness(self, name, bootstrap, ToolLoop(Chat(client), tools, max_steps))
