"""Turning a trace into a dev item."""

import contextlib
import json

from opentelemetry.proto.trace.v1 import trace_pb2
from sqlalchemy import select

from evalplane import json_text
from evalplane.errors import InvalidInput, WrongState
from evalplane.v1 import datasets_pb2
from evalplane.v1 import traces_pb2 as pb
from evalplane_server.access import Caller, Sight
from evalplane_server.datasets import catalog as datasets
from evalplane_server.datasets import importing
from evalplane_server.db import Database, Transaction
from evalplane_server.fields import json_body
from evalplane_server.traces import otlp, reading
from evalplane_server.traces.tables import spans

_INPUTS = ("evalplane.input", "gen_ai.input.messages", "input.value")


async def add_item(
    db: Database, caller: Caller, request: pb.AddTraceItemRequest
) -> pb.AddTraceItemResponse:
    # Never unsealed, or a holdout input could be copied to another subject's dev items.
    input_json = await db.read(_input_of, Sight(caller.project_id), request)
    item = datasets_pb2.NewItem(
        input_json=input_json, split=datasets_pb2.SPLIT_DEV, tags=request.tags
    )
    if (expected := json_body(request, "expected_body", "the expected value")) is not None:
        item.expected_json = expected
    adding = datasets_pb2.AddItemsRequest(
        dataset=request.dataset, items=[item], request_id=request.request_id
    )
    added = await importing.add_items(db, caller, adding)
    return pb.AddTraceItemResponse(
        dataset=added.dataset, changes=added.changes, input_json=input_json
    )


def _input_of(tx: Transaction, sight: Sight, request: pb.AddTraceItemRequest) -> str:
    subject = datasets.find(tx, sight.project_id, request.dataset).subject
    own = spans.c.trace == reading.find(tx, sight, request.trace_id).id
    ranked = select(spans.c.position).where(own)
    ranked = ranked.order_by(
        spans.c.subject != subject, spans.c.started_at, spans.c.ended_at.desc()
    )
    for position in tx.scalars(ranked):
        wire = tx.scalar(select(spans.c.otlp).where(own, spans.c.position == position))
        attributes = otlp.plain_attributes(trace_pb2.Span.FromString(wire).attributes)
        for name in _INPUTS:
            if name in attributes:
                return _as_json(attributes[name])
    raise WrongState(f"no span of the trace {request.trace_id} has any of {', '.join(_INPUTS)}")


def _as_json(value: object) -> str:
    if isinstance(value, str):
        with contextlib.suppress(InvalidInput):
            json_text.load(value, "the input")
            return value
    return json.dumps(value)
