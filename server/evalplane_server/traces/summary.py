"""What a trace's spans add up to. No I/O."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from evalplane_server.traces.otlp import Span


class Summary(NamedTuple):
    """The last columns of `traces`."""

    name: str
    subject: str
    version: int | None
    session: str
    started_at: float
    seconds: float
    span_count: int
    failed: bool
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None


class Tree:
    """Spans may lack their parents, and their parents may form a cycle."""

    def __init__(self, spans: Sequence[Span]) -> None:
        self._spans = sorted(spans, key=lambda span: (span.started_at, -span.ended_at))
        self._by_id = {span.span_id: span for span in spans}

    def summary(self) -> Summary:
        spans = self._spans
        tops = [span for span in spans if span.parent_id not in self._by_id] or spans[:1]
        named = next((span for span in [*tops, *spans] if span.subject), spans[0])
        counted = self._counted()
        costs = [span.cost_usd for span in counted if span.cost_usd is not None]
        return Summary(
            name=tops[0].name,
            subject=named.subject,
            version=named.version,
            session=next((span.session for span in spans if span.session), ""),
            started_at=spans[0].started_at,
            seconds=max(span.ended_at for span in spans) - spans[0].started_at,
            span_count=len(spans),
            failed=any(span.failed for span in tops),
            input_tokens=_total([span.input_tokens for span in counted]),
            output_tokens=_total([span.output_tokens for span in counted]),
            cost_usd=sum(costs) if costs and len(costs) == len(counted) else None,
        )

    def agent_calls(self) -> set[tuple[str, str]]:
        """Each agent with each workflow that it ran under."""
        calls = set()
        visited: dict[str, set[bytes]] = {}
        for span in self._spans:
            if span.subject.startswith("harness:"):
                for above in self._unvisited_ancestors(
                    span, visited.setdefault(span.subject, set())
                ):
                    if above.subject.startswith("workflow:"):
                        calls.add((span.subject, above.subject))
        return calls

    def _counted(self) -> list[Span]:
        """A parent may repeat its children's usage, and two instrumentations may see one call."""
        with_usage = [
            span
            for span in self._spans
            if span.input_tokens is not None or span.output_tokens is not None
        ]
        repeating: set[bytes] = set()
        for span in with_usage:
            for _ in self._unvisited_ancestors(span, repeating):
                pass
        calls: dict[object, Span] = {}
        for span in with_usage:
            if span.span_id not in repeating:
                # Some endpoints reuse a response id, so the usage must agree too.
                call = (span.response_id or span.span_id, span.input_tokens, span.output_tokens)
                calls.setdefault(call, span)
        return list(calls.values())

    def _unvisited_ancestors(self, span: Span, visited: set[bytes]) -> Iterator[Span]:
        while span.parent_id in self._by_id and span.parent_id not in visited:
            span = self._by_id[span.parent_id]
            visited.add(span.span_id)
            yield span


def _total(counts: list[int | None]) -> int | None:
    measured = [count for count in counts if count is not None]
    return sum(measured) if measured else None
