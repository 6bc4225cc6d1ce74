"""A trace's conversation and spans."""

import asyncio
from collections.abc import AsyncIterator
from typing import NamedTuple

from starlette.responses import Response

from evalplane import limits
from evalplane.client.words import value_for
from evalplane.errors import NotFound
from evalplane.transcripts.conversation import conversation
from evalplane.transcripts.messages import Remark, as_text
from evalplane.transcripts.tree import Node, attributes_of, depth_first
from evalplane.v1 import traces_pb2 as pb
from evalplane_server.console.charts import Axis
from evalplane_server.console.pages import datasets
from evalplane_server.console.visit import Visit, record_file

_ROWS = 50
_BARS = 200
_BYTES_READ = 16 * limits.MIB


class Bar(NamedTuple):
    depth: int
    span: pb.Span
    start: float  # seconds into the trace
    attributes: dict[str, str]


class Reading(NamedTuple):
    trace: pb.Trace
    remarks: list[Remark]
    bars: list[Bar]
    first_bar: int
    spans_read: int
    axis: Axis


async def show_all(visit: Visit) -> Response:
    request = pb.ListTracesRequest(
        subject=visit.asked("subject"),
        session=visit.asked("session"),
        source=value_for(pb.TraceSource.DESCRIPTOR, visit.asked("source") or None, "source"),
        failed=True if visit.asked("failed") else None,
        page_size=_ROWS,
        page_token=visit.asked("page"),
    )
    return await visit.show("traces.html", listed=await visit.ask(request))


async def show(visit: Visit, trace_id: str) -> Response:
    reading = await read(visit, trace_id)
    choices = [] if visit.unseals else await datasets.open_datasets(visit)
    return await visit.show("trace.html", reading=reading, datasets=choices)


async def download_span(visit: Visit, trace_id: str, span_id: str) -> Response:
    async for page in _pages(visit, trace_id):
        for span in page.spans:
            if span.id == span_id:
                return await record_file(f"span-{span.id}", span)
    raise NotFound("the trace has no such span")


async def add_to_dataset(visit: Visit, trace_id: str) -> Response:
    request = pb.AddTraceItemRequest(trace_id=trace_id, dataset=visit.form.get("dataset", ""))
    if expected := datasets.expected_json(visit):
        request.expected_json = expected
    added = await visit.ask(request)
    return datasets.after_adding(added.dataset, added.changes)


async def read(visit: Visit, trace_id: str) -> Reading:
    spans: list[pb.Span] = []
    size = 0
    async for page in _pages(visit, trace_id):
        spans += page.spans
        if (size := size + page.ByteSize()) > _BYTES_READ:
            break
    asked = visit.asked("span")
    first = int(asked) if asked.isdecimal() and len(asked) < 9 else 0
    return await asyncio.to_thread(_reading, page.trace, spans, first)


async def _pages(visit: Visit, trace_id: str) -> AsyncIterator[pb.GetTraceResponse]:
    request = pb.GetTraceRequest(trace_id=trace_id, unseal=visit.unseals, page_size=1000)
    while True:
        page = await visit.ask(request)
        yield page
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token


def _reading(trace: pb.Trace, spans: list[pb.Span], first: int) -> Reading:
    nodes, began = depth_first(spans), trace.started_at.ToNanoseconds()

    def bar(node: Node) -> Bar:
        attributes = {name: as_text(value) for name, value in attributes_of(node.span).items()}
        return Bar(*node, (node.span.started_at.ToNanoseconds() - began) / 1e9, attributes)

    bars = [bar(node) for node in nodes[first : first + _BARS]]
    axis = Axis(0, max([trace.seconds, 1e-6, *(one.start + one.span.seconds for one in bars)]))
    return Reading(trace, conversation(nodes), bars, first, len(nodes), axis)
