"""An agent's turns, model calls and tool calls, as spans with the standard GenAI attributes."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

from opentelemetry import trace
from opentelemetry.trace import Span, SpanKind

from evalplane.tracing import attributes
from evalplane.tracing.faults import contained, harmless
from evalplane.tracing.spans import Traced, inside, record_error, set_json, set_output
from evalplane.worker.run import Run, current_run

_OPERATION = "gen_ai.operation.name"


class Step:
    """A turn or a tool call. `span` takes any further attributes."""

    def __init__(self, span: Span, output_key: str) -> None:
        self.span = span
        self._output_key = output_key

    def set_output(self, value: object) -> None:
        set_json(self.span, self._output_key, value)


class ModelCall(Step):
    def set_output(self, value: object) -> None:
        """Take the reply's text, its message, or a list of messages."""
        if isinstance(value, str):
            value = {"role": "assistant", "content": value}
        super().set_output(value if isinstance(value, list | tuple) else [value])

    def set_usage(
        self,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        *,
        cached_input_tokens: int | None = None,
    ) -> None:
        """Cached tokens are a part of `input_tokens`."""
        usage = {
            "gen_ai.usage.input_tokens": input_tokens,
            "gen_ai.usage.output_tokens": output_tokens,
            "gen_ai.usage.cache_read.input_tokens": cached_input_tokens,
        }
        _set_given(self.span, usage)

    def set_response(self, *, id: str | None = None, model: str | None = None) -> None:
        _set_given(self.span, {"gen_ai.response.id": id, "gen_ai.response.model": model})


class HarnessTracer:
    """One use of an agent. It and each of its steps is the current span while it is open."""

    def __init__(self, plane: Traced, start: Callable[[], Span], run: Run | None = None) -> None:
        self.span: Span = trace.INVALID_SPAN
        self._plane = plane
        self._start = start
        self._run = run

    def __enter__(self) -> Self:
        self.span = self._start()
        self._run = self._run or current_run()
        self._open = _current(self.span, self._run)
        self._open.__enter__()
        return self

    def __exit__(self, *outcome: Any) -> None:
        self._open.__exit__(*outcome)

    def set_output(self, value: object) -> None:
        set_output(self.span, value)

    @contextlib.contextmanager
    def turn(self, input: object = ...) -> Iterator[Step]:
        with self._child("turn", {_OPERATION: "invoke_agent"}) as span:
            set_json(span, attributes.INPUT, input)
            yield Step(span, attributes.OUTPUT)

    @contextlib.contextmanager
    def model_call(
        self, model: str, messages: object = ..., provider: str | None = None
    ) -> Iterator[ModelCall]:
        named = {
            _OPERATION: "chat",
            "gen_ai.request.model": model,
            "gen_ai.provider.name": provider,
        }
        with self._child(f"chat {model}", named, SpanKind.CLIENT) as span:
            set_json(span, attributes.INPUT_MESSAGES, messages)
            yield ModelCall(span, attributes.OUTPUT_MESSAGES)

    @contextlib.contextmanager
    def tool_call(
        self, name: str, arguments: object = ..., *, id: str | None = None
    ) -> Iterator[Step]:
        named = {_OPERATION: "execute_tool", "gen_ai.tool.name": name, "gen_ai.tool.call.id": id}
        with self._child(f"execute_tool {name}", named) as span:
            set_json(span, attributes.TOOL_ARGUMENTS, arguments)
            yield Step(span, attributes.TOOL_RESULT)

    def _child(
        self, name: str, named: Mapping[str, str | None], kind: SpanKind = SpanKind.INTERNAL
    ) -> contextlib.AbstractContextManager[Span]:
        span: Span = trace.INVALID_SPAN
        with contained():
            parent = trace.get_current_span()
            # On another thread, the current span is none or someone else's.
            if parent.get_span_context().trace_id != self.span.get_span_context().trace_id:
                parent = self.span
            span = self._plane.tracer.start_span(name, trace.set_span_in_context(parent), kind)
            _set_given(span, named)
        return _current(span, self._run)


@contextlib.contextmanager
def _current(span: Span, run: Run | None) -> Iterator[Span]:
    try:
        with inside(span, run):
            yield span
    except BaseException as error:
        if not isinstance(error, GeneratorExit):
            record_error(span, error)
        raise
    finally:
        with contained():
            span.end()


@harmless
def _set_given(span: Span, named: Mapping[str, str | int | None]) -> None:
    span.set_attributes({key: value for key, value in named.items() if value is not None})
