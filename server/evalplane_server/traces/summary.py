"""What a trace's spans add up to. No I/O."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from evalplane_server.traces.otlp import Span

_NEAREST_WORKFLOWS = 8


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


@dataclass(frozen=True, slots=True)
class _Spend:
    calls: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float = 0  # NaN once a call has no price
    has_response_id: bool = False

    @classmethod
    def of(cls, span: Span) -> "_Spend":
        cost_usd = math.nan if span.cost_usd is None else span.cost_usd
        return cls(1, span.input_tokens, span.output_tokens, cost_usd, bool(span.response_id))

    @property
    def tokens(self) -> int:
        return (self.input_tokens or 0) + (self.output_tokens or 0)

    def __add__(self, other: "_Spend") -> "_Spend":
        if not (self.calls and other.calls):
            return self if self.calls else other
        return _Spend(
            self.calls + other.calls,
            _sum(self.input_tokens, other.input_tokens),
            _sum(self.output_tokens, other.output_tokens),
            self.cost_usd + other.cost_usd,
            self.has_response_id or other.has_response_id,
        )


_NOTHING = _Spend()


class Tree:
    """Spans may lack their parents, and their parents may form a cycle."""

    def __init__(self, spans: Sequence[Span]) -> None:
        self._spans = sorted(spans, key=lambda span: (span.started_at, -span.ended_at))
        unplaced, children = {span.span_id for span in spans}, defaultdict(list)
        for span in self._spans:
            children[span.parent_id].append(span)
        orphans = [span for span in self._spans if span.parent_id not in unplaced]
        self._tops: list[Span] = []
        self._downwards: list[Span] = []  # each after its parent
        for top in orphans + self._spans:
            if top.span_id in unplaced:
                unplaced.remove(top.span_id)
                self._tops.append(top)
                branch = [top]
                for span in branch:
                    for child in children.get(span.span_id, ()):
                        if child.span_id in unplaced:
                            unplaced.remove(child.span_id)
                            branch.append(child)
                self._downwards += branch
        self._top_ids = {span.span_id for span in self._tops}

    def summary(self) -> Summary:
        spans, tops, spend = self._spans, self._tops, self._spend()
        named = next((span for span in [*tops, *spans] if span.subject), spans[0])
        return Summary(
            name=tops[0].name,
            subject=named.subject,
            version=named.version,
            session=next((span.session for span in spans if span.session), ""),
            started_at=spans[0].started_at,
            seconds=max(span.ended_at for span in spans) - spans[0].started_at,
            span_count=len(spans),
            failed=any(span.failed for span in tops),
            input_tokens=spend.input_tokens,
            output_tokens=spend.output_tokens,
            cost_usd=spend.cost_usd if spend.calls and not math.isnan(spend.cost_usd) else None,
        )

    def agent_calls(self) -> set[tuple[str, str]]:
        """Each agent with each of the nearest workflows that it ran under."""
        calls: set[tuple[str, str]] = set()
        workflows: dict[bytes, tuple[str, ...]] = {}
        for span in self._downwards:
            above = workflows.get(span.parent_id, ())
            if span.subject.startswith("harness:"):
                calls.update((span.subject, workflow) for workflow in above)
            elif span.subject.startswith("workflow:"):
                above = (span.subject, *above)[:_NEAREST_WORKFLOWS]
            workflows[span.span_id] = above
        return calls

    def _spend(self) -> _Spend:
        """A parent may repeat its children's usage, and two instrumentations may see one call."""
        reports = [s for s in self._spans if (s.input_tokens, s.output_tokens) != (None, None)]
        if not reports:
            return _NOTHING
        # The fullest report of a call stands for it. Some endpoints reuse a response id.
        reports.sort(key=lambda span: (span.output_tokens is not None, span.cost_usd is not None))
        calls = {(span.response_id or span.span_id, span.input_tokens): span for span in reports}
        counted = {span.span_id for span in calls.values()}
        uses = Counter(span.response_id for span in calls.values())

        total, below = _NOTHING, defaultdict[bytes, _Spend](lambda: _NOTHING)
        for span in reversed(self._downwards):
            spend = below.pop(span.span_id, _NOTHING)
            if span.span_id in counted:
                own = _Spend.of(span)
                is_another_call = spend.has_response_id and own.has_response_id
                if is_another_call and uses[span.response_id] == 1:
                    spend += own
                elif own.tokens > spend.tokens or not spend.calls:
                    spend = own
            if span.span_id in self._top_ids:
                total += spend
            else:
                below[span.parent_id] += spend
        return total


def _sum(one: int | None, other: int | None) -> int | None:
    return None if one is None and other is None else (one or 0) + (other or 0)
