"""The HTTP port: OTLP at /v1/traces, health and metrics, and the console."""

import asyncio
import base64
import contextlib
import json
import socket
import zlib
from collections.abc import AsyncIterator, Iterator
from typing import Any

import uvicorn
from google.protobuf import json_format
from google.protobuf.message import DecodeError, Message
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Mount, Route

from evalplane import errors, limits
from evalplane.free_text import storable
from evalplane_server import console
from evalplane_server.access import Role
from evalplane_server.db import Database
from evalplane_server.serving.admission import CALLS, TRANSFER_SECONDS, Admission
from evalplane_server.serving.calls import Calls
from evalplane_server.serving.settings import ServerSettings
from evalplane_server.traces import ingesting

_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
_STATUSES = {
    errors.Unauthenticated: 401,
    errors.PermissionDenied: 403,
    errors.LimitExceeded: 413,
    errors.Unavailable: 503,  # which exporters retry
}
_TOO_LARGE = f"a request may have {limits.FRAME_BYTES // limits.MIB} MiB, unpacked"


def application(
    db: Database, admission: Admission, calls: Calls, monitoring: list[Route]
) -> Starlette:
    async def export(request: Request) -> Response:
        kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        try:
            caller = await admission.authenticate(request.headers.get("authorization", ""))
            caller.require(Role.APP, to="send traces")
            if kind not in (_PROTOBUF, _JSON):
                return _reply(Status(message=f"send {_PROTOBUF} or {_JSON}"), _JSON, 415)
            async with admission.turn(caller, CALLS):
                async with asyncio.timeout(TRANSFER_SECONDS):
                    body = await _body(request)
                spans = await asyncio.to_thread(_parse, body, kind)
                return _reply(await ingesting.ingest(db, caller.project_id, spans), kind)
        except errors.EvalplaneError as error:
            return _reply(
                Status(message=storable(str(error))), kind, _STATUSES.get(type(error), 400)
            )
        except (ClientDisconnect, TimeoutError):
            return Response(status_code=408)

    return Starlette(
        routes=[
            Route("/v1/traces", export, methods=["POST"]),
            *monitoring,
            Mount("", console.application(calls, admission)),  # last: it takes every other path
        ]
    )


@contextlib.asynccontextmanager
async def listening(
    app: Starlette, bound: socket.socket, settings: ServerSettings
) -> AsyncIterator[None]:
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,  # a sign-in link is in a URL
        server_header=False,
        lifespan="off",
        ws="none",
        ssl_certfile=settings.tls_cert,
        ssl_keyfile=settings.tls_key,
        timeout_graceful_shutdown=5,
    )
    server = _Server(config)
    serving = asyncio.create_task(server.serve([bound]))
    try:
        yield
    finally:
        server.should_exit = True
        await serving


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the signals are the whole server's


async def _body(request: Request) -> bytes:
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip", "deflate"):
        raise errors.InvalidInput("the content encoding must be gzip, deflate or none")
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limits.FRAME_BYTES:
            raise errors.LimitExceeded(_TOO_LARGE)
    return bytes(body) if encoding == "identity" else await asyncio.to_thread(_unpacked, body)


def _unpacked(packed: bytearray) -> bytes:
    unpacker = zlib.decompressobj(wbits=32 + zlib.MAX_WBITS)  # gzip or zlib, by its header
    try:
        body = unpacker.decompress(packed, limits.FRAME_BYTES + 1)
    except zlib.error as error:
        raise errors.InvalidInput(f"the body cannot be unpacked: {error}") from None
    if len(body) > limits.FRAME_BYTES:
        raise errors.LimitExceeded(_TOO_LARGE)
    if not unpacker.eof or unpacker.unused_data:
        raise errors.InvalidInput("the body is not one whole compressed stream")
    return body


def _parse(body: bytes, kind: str) -> ExportTraceServiceRequest:
    try:
        if kind == _PROTOBUF:
            return ExportTraceServiceRequest.FromString(body)
        fields = json.loads(body, object_hook=_ids_as_base64)
        return json_format.ParseDict(
            fields, ExportTraceServiceRequest(), ignore_unknown_fields=True
        )
    except (DecodeError, json_format.Error, ValueError, TypeError, RecursionError) as error:
        raise errors.InvalidInput(f"the body is no OTLP trace export: {error!s:.300}") from None


def _ids_as_base64(fields: dict[str, Any]) -> dict[str, Any]:
    """OTLP writes ids in hex, where protobuf's JSON has base64."""
    for name in ("traceId", "spanId", "parentSpanId", "trace_id", "span_id", "parent_span_id"):
        if fields.get(name):
            fields[name] = base64.b64encode(bytes.fromhex(fields[name])).decode()
    return fields


def _reply(message: Message, kind: str, status: int = 200) -> Response:
    if kind == _PROTOBUF:
        return Response(message.SerializeToString(), status, media_type=_PROTOBUF)
    return Response(json_format.MessageToJson(message), status, media_type=_JSON)
