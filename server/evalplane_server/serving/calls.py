"""The one path of every RPC: its key, its access rule, and its errors as status codes."""

import asyncio
import contextlib
import traceback
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass

from evalplane import errors
from evalplane.free_text import storable
from evalplane.v1.feedback_pb2 import SendFeedbackRequest
from evalplane.v1.resolving_pb2 import ResolveRequest
from evalplane_server.access import Caller, Role, keys
from evalplane_server.access.callers import allowed_roles, check_rule
from evalplane_server.background import log
from evalplane_server.db import Database
from evalplane_server.serving import admission
from evalplane_server.serving.telemetry import Telemetry

T = TypeVar("T")
Context = grpc.aio.ServicerContext[bytes, Message]

# Status details must stay under 8 KiB once percent-encoded.
_DETAIL_CHARACTERS = 600
_SMALL_BYTES = 16 * 1024
_STOPPING = "the server is stopping"


class Servicer(Protocol):
    """Has a method per RPC, which takes the request or requests and the Caller."""

    service: ServiceDescriptor


@dataclass(eq=False)
class _OpenCall:
    key_id: int
    task: asyncio.Task[Any]
    is_watch: bool
    interruption: errors.EvalplaneError | None = None

    def interrupt(self, why: errors.EvalplaneError) -> None:
        if self.interruption is None:
            self.interruption = why
            self.task.cancel()


class Calls:
    def __init__(self, db: Database, gate: admission.Admission, telemetry: Telemetry) -> None:
        self._admission = gate
        self._db = db
        self._telemetry = telemetry
        self._is_stopping = False
        self._open: set[_OpenCall] = set()
        self._methods: dict[str, tuple[MethodDescriptor, Any]] = {}

    def handler(self, servicer: Servicer) -> grpc.GenericRpcHandler:
        """Also opens the servicer's methods to `call` and `stream`."""
        for rpc in servicer.service.methods:
            self._methods[rpc.name] = rpc, getattr(servicer, rpc.name, None)
        handlers: dict[str, grpc.RpcMethodHandler[bytes, Message]] = {
            # On the wire every kind is a stream. As one, it is not read before its key is checked.
            rpc.name: grpc.stream_stream_rpc_method_handler(
                self._behaviour(*self._methods[rpc.name]),
                response_serializer=lambda response: response.SerializeToString(),
            )
            for rpc in servicer.service.methods
        }
        return grpc.method_handlers_generic_handler(servicer.service.full_name, handlers)

    def allows(self, rpc: str, caller: Caller) -> bool:
        return any(map(caller.has, allowed_roles(self._methods[rpc][1])))

    async def call(self, request: Message, caller: Caller) -> Any:
        """Make a call from inside this process, as the console does."""
        async with self._admitted(request, caller, admission.CALLS) as method:
            return await method(request, caller)

    async def stream(self, request: Message, caller: Caller) -> AsyncGenerator[Any, None]:
        async with (
            self._admitted(request, caller, admission.TRANSFERS) as method,
            contextlib.aclosing(method(request, caller)) as responses,
        ):
            async for response in responses:
                if await self._db.read(keys.revoked_among, [caller.key_id]):
                    raise errors.Unauthenticated(keys.REVOKED)
                yield response

    @contextlib.asynccontextmanager
    async def _admitted(
        self, request: Message, caller: Caller, lane: admission.Lane
    ) -> AsyncIterator[Any]:
        rpc, method = self._methods[request.DESCRIPTOR.name.removesuffix("Request")]
        with self._telemetry.call(f"{rpc.containing_service.full_name}/{rpc.name}"):
            check_rule(method, rpc.name, caller)
            async with self._admission.turn(caller, lane):
                yield method

    async def end_revoked(self) -> None:
        if key_ids := list({call.key_id for call in self._open}):
            revoked = set(await self._db.read(keys.revoked_among, key_ids))
            for call in self._open:
                if call.key_id in revoked:
                    call.interrupt(errors.Unauthenticated(keys.REVOKED))

    def end_watches(self) -> None:
        """A watch would otherwise outlast any grace period."""
        self._is_stopping = True
        for call in self._open:
            if call.is_watch:
                call.interrupt(errors.Unavailable(_STOPPING))

    def _behaviour(self, rpc: MethodDescriptor, method: Any) -> Callable[..., Any]:
        request_type, is_watch = GetMessageClass(rpc.input_type), rpc.name.startswith("Watch")
        lane = (
            admission.TRANSFERS if rpc.client_streaming or rpc.server_streaming else admission.CALLS
        )
        if is_watch or (rpc.client_streaming and rpc.server_streaming):
            lane = admission.STREAMS

        def parse(wire: object) -> Message:
            # Parsed here, so that a stranger's bytes are never parsed, and bad ones get a reason.
            if not isinstance(wire, bytes):
                raise errors.InvalidInput(f"the call has no {rpc.input_type.name}")
            try:
                return request_type.FromString(wire)
            except DecodeError:
                raise errors.InvalidInput(
                    f"the message is no valid {rpc.input_type.name}: it is damaged, nested too "
                    "deep, or has text that is not UTF-8"
                ) from None

        async def parse_each(context: Context) -> AsyncIterator[Message]:
            while isinstance(wire := await context.read(), bytes):
                yield parse(wire)

        async def respond(context: Context) -> None:
            metadata: Any = context.invocation_metadata() or ()
            caller = await self._admission.authenticate(dict(metadata).get("authorization", ""))
            check_rule(method, rpc.name, caller)
            async with self._admission.turn(caller, lane) as turn:
                request: Any = parse_each(context)
                if not rpc.client_streaming:
                    request = parse(await _promptly(context.read()))
                if lane is admission.CALLS:
                    if _joins_a_group(request, caller):
                        turn.pass_on()
                    response = await method(request, caller)
                    await turn.take()  # the reply may be large
                    await _promptly(_write(context, response))
                    return
                async with self._interruptible(caller, is_watch):
                    if not rpc.server_streaming:
                        await _write(context, await method(request, caller))
                        return
                    async with contextlib.aclosing(method(request, caller)) as responses:
                        async for response in responses:
                            await _write(context, response)

        async def behaviour(_: object, context: Context) -> Any:
            try:
                with self._telemetry.call(f"{rpc.containing_service.full_name}/{rpc.name}"):
                    return await respond(context)
            except errors.EvalplaneError as error:
                status, details = error.status, str(error)
                # Or a cycle through its frames keeps the request until the collector comes by.
                traceback.clear_frames(error.__traceback__)
            except Exception:
                log.exception("%s failed", rpc.name)
                status, details = "INTERNAL", f"{rpc.name} failed in the server, whose log says why"
            details = storable(details, _DETAIL_CHARACTERS)
            mark = ((errors.SERVER_MARK, "1"),)
            return await context.abort(grpc.StatusCode[status], details, mark)

        return behaviour

    @contextlib.asynccontextmanager
    async def _interruptible(self, caller: Caller, is_watch: bool) -> AsyncIterator[None]:
        if self._is_stopping:
            raise errors.Unavailable(_STOPPING)
        task = asyncio.current_task()
        assert task is not None
        call = _OpenCall(caller.key_id, task, is_watch)
        self._open.add(call)
        try:
            yield
        except asyncio.CancelledError:
            if call.interruption is None or task.uncancel():
                raise
            raise call.interruption from None
        finally:
            self._open.remove(call)


def _joins_a_group(request: Message, caller: Caller) -> bool:
    """Such a call waits in little memory, and the more that wait, the fewer commits they take."""
    if isinstance(request, ResolveRequest):
        is_session = caller.has(Role.APP) and bool(request.sticky_key)
        is_grouped = is_session and not request.HasField("bootstrap_json")
    else:
        is_grouped = isinstance(request, SendFeedbackRequest)
    return is_grouped and request.ByteSize() <= _SMALL_BYTES


async def _promptly(transfer: Awaitable[T]) -> T:
    """A client that stalls must not keep its key's turn."""
    try:
        async with asyncio.timeout(admission.TRANSFER_SECONDS):
            return await transfer
    except TimeoutError:
        raise errors.Unavailable("the message took too long on its way") from None


async def _write(context: Context, response: Message) -> None:
    try:
        await context.write(response)
    except (grpc.aio.InternalError, grpc.aio.UsageError):
        raise asyncio.CancelledError from None  # the client has gone
