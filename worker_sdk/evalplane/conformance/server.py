"""A lease server that decides nothing: it records what it hears and sends what it is given."""

import contextlib
import queue
import secrets
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import grpc

from evalplane import limits
from evalplane.connection import Endpoint
from evalplane.v1 import leases_pb2 as pb

_MOST_STREAMS = 8


@dataclass(eq=False)
class Call:
    authorization: object
    # A status ends the call.
    outbox: queue.SimpleQueue[pb.ServerFrame | grpc.StatusCode] = field(
        default_factory=queue.SimpleQueue
    )


# A frame of a call, or None at the end of its frames.
Heard = tuple[Call, pb.WorkerFrame | None]


@contextlib.contextmanager
def scripted_server(hear: Callable[[Heard], None]) -> Iterator[Endpoint]:
    def listen(call: Call, frames: Iterator[pb.WorkerFrame]) -> None:
        with contextlib.suppress(grpc.RpcError):
            for frame in frames:
                hear((call, frame))
        hear((call, None))

    def work(frames: Iterator[pb.WorkerFrame], context: Any) -> Iterator[pb.ServerFrame]:
        call = Call(dict(context.invocation_metadata()).get("authorization"))
        if not context.add_callback(lambda: call.outbox.put(grpc.StatusCode.CANCELLED)):
            return
        threading.Thread(target=listen, args=(call, frames), daemon=True).start()
        while isinstance(outgoing := call.outbox.get(), pb.ServerFrame):
            yield outgoing
        if outgoing is not grpc.StatusCode.OK:
            context.abort(outgoing, "the scenario ends this stream")

    method: grpc.RpcMethodHandler[pb.WorkerFrame, pb.ServerFrame] = (
        grpc.stream_stream_rpc_method_handler(
            work, pb.WorkerFrame.FromString, pb.ServerFrame.SerializeToString
        )
    )
    with ThreadPoolExecutor(_MOST_STREAMS) as threads:
        server = grpc.server(
            threads,
            [grpc.method_handlers_generic_handler("evalplane.v1.LeaseService", {"Work": method})],
            options=[
                ("grpc.max_receive_message_length", limits.FRAME_BYTES),
                ("grpc.so_reuseport", 0),
                ("grpc.http2.max_ping_strikes", 0),
            ],
        )
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        try:
            yield Endpoint(f"127.0.0.1:{port}", secrets.token_urlsafe())
        finally:
            server.stop(None).wait()
