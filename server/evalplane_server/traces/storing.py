"""Adds spans to their traces. A span that is there already is dropped."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import bindparam, delete, select, update

from evalplane import limits
from evalplane.errors import Unavailable
from evalplane.v1.datasets_pb2 import SPLIT_DEV
from evalplane_server.db import Transaction, among
from evalplane_server.traces import agent_calls, pricing
from evalplane_server.traces.otlp import Arrival, Span
from evalplane_server.traces.summary import Summary, Tree
from evalplane_server.traces.tables import spans, trace_subjects, traces

_TRACES_PER_STATEMENT = 1000

_OUTLINES = select(spans.c.trace, *(spans.c[name] for name in Span._fields[:-2])).where(
    among(spans.c.trace, "traces")
)
_SUMMARISE = update(traces).where(traces.c.id == bindparam("trace"))


class Origin(NamedTuple):
    """Production, by default. A run's trace is of the run's subject whatever its spans say."""

    split: int = SPLIT_DEV
    experiment_id: int | None = None
    run: int | None = None
    attempt: int | None = None
    subject: str = ""
    version: int | None = None


class Incoming(NamedTuple):
    trace_id: bytes
    origin: Origin
    arrivals: Sequence[Arrival]


class Stored(NamedTuple):
    summaries: dict[bytes, Summary]
    spans_over_limit: int


def store(tx: Transaction, project_id: int, incoming: Sequence[Incoming], now: float) -> Stored:
    has_calls = any(call for trace in incoming for _, call in trace.arrivals)
    own_prices = pricing.overrides(tx, project_id) if has_calls else {}
    batch = _Batch(tx, project_id, now)
    # In one order, because two exporters may send spans of the same traces at once.
    ordered = sorted(incoming, key=lambda trace: trace.trace_id)
    for start in range(0, len(ordered), _TRACES_PER_STATEMENT):
        priced = [
            _Trace(
                trace.trace_id,
                trace.origin,
                [
                    span._replace(cost_usd=pricing.cost(span, call, own_prices)) if call else span
                    for span, call in trace.arrivals
                ],
            )
            for trace in ordered[start : start + _TRACES_PER_STATEMENT]
        ]
        batch.add(priced)
    agent_calls.note(tx, project_id, batch.agent_calls)
    return Stored(batch.summaries, batch.spans_over_limit)


class _Trace:
    def __init__(self, trace_id: bytes, origin: Origin, arrived: list[Span]) -> None:
        self.trace_id = trace_id
        self.origin = origin
        self._arrived = list({span.span_id: span for span in arrived}.values())
        self.join([])

    def join(self, earlier: list[Span]) -> None:
        known = {span.span_id for span in earlier}
        unseen = [span for span in self._arrived if span.span_id not in known]
        self.first_position = len(earlier)
        self.new = unseen[: limits.SPANS_PER_TRACE - len(earlier)]
        self.over_limit = len(unseen) - len(self.new)
        self.tree = Tree(earlier + self.new)
        self.summary = self.tree.summary()
        if self.origin.subject:
            self.summary = self.summary._replace(
                subject=self.origin.subject, version=self.origin.version
            )
        named: list[Summary | Span] = [self.summary, *earlier, *self.new]
        self.subjects: dict[tuple[str, int], bool] = defaultdict(bool)
        for each in named:
            if each.subject:
                self.subjects[each.subject, each.version or 0] |= each.failed


class _Batch:
    def __init__(self, tx: Transaction, project_id: int, now: float) -> None:
        self._tx = tx
        self._project_id = project_id
        self._now = now
        self.summaries: dict[bytes, Summary] = {}
        self.spans_over_limit = 0
        self.agent_calls: set[tuple[str, str]] = set()

    def add(self, batch: list[_Trace]) -> None:
        # Most traces come whole, so each is first offered as a new one.
        offers = [
            (self._project_id, trace.trace_id, self._now, *trace.origin[:4], *trace.summary)
            for trace in batch
        ]
        ids = self._tx.insert_new_rows(traces, offers, key="trace_id")
        if known := [trace for trace in batch if trace.trace_id not in ids]:
            ids |= self._extend(known)
        span_rows: list[tuple[Any, ...]] = []
        subject_rows = []
        for trace in batch:
            row_id = ids[trace.trace_id]
            span_rows += [
                (row_id, n, *span) for n, span in enumerate(trace.new, trace.first_position)
            ]
            subject_rows += [
                (subject, row_id, version, failed)
                for (subject, version), failed in trace.subjects.items()
            ]
            self.summaries[trace.trace_id] = trace.summary
            self.spans_over_limit += trace.over_limit
            if trace.origin.experiment_id is None:
                self.agent_calls |= trace.tree.agent_calls()
        self._tx.insert_rows(spans, span_rows)
        self._tx.insert_rows(trace_subjects, subject_rows)

    def _extend(self, batch: list[_Trace]) -> dict[bytes, int]:
        tx = self._tx
        existing = select(traces.c.trace_id, traces.c.id).where(
            traces.c.project_id == self._project_id,
            traces.c.trace_id.in_([trace.trace_id for trace in batch]),
        )
        ids = tx.mapping(existing.order_by(traces.c.trace_id).with_for_update(key_share=True))
        if len(ids) < len(batch):
            raise Unavailable("a trace was pruned while its spans arrived; send them again")
        earlier = defaultdict(list)
        for row in tx.all(_OUTLINES, traces=list(ids.values())):
            earlier[row[0]].append(Span(*row[1:]))
        for trace in batch:
            trace.join(earlier[ids[trace.trace_id]])
        summaries = [{"trace": ids[trace.trace_id], **trace.summary._asdict()} for trace in batch]
        tx.connection.execute(_SUMMARISE, summaries)
        listed = delete(trace_subjects).where(among(trace_subjects.c.trace, "traces"))
        tx.execute(listed, traces=list(ids.values()))
        return ids
