"""One stream, from Hello to its end."""

import asyncio
import contextlib
import functools
import time
from collections.abc import AsyncGenerator, AsyncIterator, Coroutine
from datetime import timedelta

from evalplane.errors import InvalidInput, Unavailable
from evalplane.lease_limits import LEASE_LIMITS
from evalplane.v1 import leases_pb2 as pb
from evalplane_server.db import Database
from evalplane_server.experiments import topics
from evalplane_server.leases import terms
from evalplane_server.leases.dispatcher import Dispatcher
from evalplane_server.leases.stream import Stream
from evalplane_server.leases.submissions import key_of

# Long enough to read the frames that piled up in a stall, and for the worker's own timeout to fire.
DOUBT_SECONDS = 1


class Conversations:
    def __init__(self, db: Database, dispatcher: Dispatcher, lease: float) -> None:
        self._db = db
        self._dispatcher = dispatcher
        self._lease = lease
        self._is_draining = False
        self._tasks: set[asyncio.Task[None]] = set()

    async def hold(
        self, project_id: int, frames: AsyncIterator[pb.WorkerFrame]
    ) -> AsyncGenerator[pb.ServerFrame]:
        first = await anext(frames, None)
        if first is None or not first.HasField("hello") or len(first.ListFields()) > 1:
            raise InvalidInput("a worker's first frame must be a hello, alone")
        admission = await self._db.write(terms.admit, project_id, first.hello, self._lease)
        if self._is_draining:
            raise Unavailable("the server is stopping")
        stream = Stream(admission, self._lease, first.hello.claims)
        stream.send(self._welcome())
        self._dispatcher.add(stream)
        tasks = [self._spawn(self._listen(stream, frames)), self._spawn(self._push_aborts(stream))]
        for task in tasks:
            task.add_done_callback(functools.partial(_end_on_error, stream))
        try:
            while frame := await stream.next_frame():
                yield frame
        finally:
            stream.end()
            self._dispatcher.remove(stream)
            for task in tasks:
                task.cancel()
            if not self._is_draining:
                # The handler's own task may be under cancellation.
                self._spawn(self._shorten(stream))

    async def drain(self) -> None:
        """Store what has come, and send every worker elsewhere with its lease intact."""
        self._is_draining = True
        for stream in self._dispatcher.streams:
            stream.credit = 0
        await self._dispatcher.flush()
        for stream in self._dispatcher.streams:
            stream.send(pb.ServerFrame(drain=pb.Drain()))
            stream.end()

    def _spawn(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def _welcome(self) -> pb.ServerFrame:
        welcome = pb.Welcome(limits=LEASE_LIMITS)
        welcome.lease.FromTimedelta(timedelta(seconds=self._lease))
        welcome.heartbeat_interval.FromTimedelta(timedelta(seconds=self._lease / 3))
        return pb.ServerFrame(welcome=welcome)

    async def _listen(self, stream: Stream, frames: AsyncIterator[pb.WorkerFrame]) -> None:
        async for frame in frames:
            if frame.HasField("hello"):
                raise InvalidInput("a stream has one hello, in its first frame")
            stream.receive(frame)
            if self._is_draining or not stream.is_open or frame.HasField("goodbye"):
                stream.credit = 0
            self._dispatcher.attend(stream)
            if frame.HasField("heartbeat"):
                await self._renew(stream, frame.heartbeat)
            if frame.HasField("goodbye"):
                await self._dispatcher.flush()
                await self._db.write(terms.leave, stream.holder)
                break
            await stream.room_for_more()
        else:
            # Without a Goodbye this may be a broken stream, so its claims stay.
            if not stream.awaits_answer:
                stream.credit = 0
            await self._dispatcher.flush()
        stream.end()

    async def _renew(self, stream: Stream, heartbeat: pb.Heartbeat) -> None:
        heard_at = time.monotonic()
        listed, unfinished = set(map(key_of, heartbeat.claims)), set(stream.unfinished)
        doubted = {key for key, at in stream.doubts.items() if heard_at - at >= DOUBT_SECONDS}
        aborts, doubts = await self._db.write(
            terms.renew, stream.holder, self._lease, listed, unfinished, doubted
        )
        stream.doubts = {key: stream.doubts.get(key, time.monotonic()) for key in doubts}
        stream.renewed_at = heard_at
        stream.abort(aborts)
        self._dispatcher.attend(stream)

    async def _push_aborts(self, stream: Stream) -> None:
        """Heartbeats are the poll behind this signal."""
        lost_some = asyncio.Event()
        with self._db.signals.subscribed(topics.claims_of(stream.holder.stream_id), lost_some.set):
            while True:
                lost_some.clear()
                # A claim that was granted just now is among the stream's only after this.
                await self._dispatcher.flush()
                claims = set(stream.unfinished)
                stream.abort(await self._db.read(terms.ended_claims, stream.holder, claims))
                await lost_some.wait()

    async def _shorten(self, stream: Stream) -> None:
        with contextlib.suppress(Unavailable):
            await self._db.write(terms.shorten, stream.holder)


def _end_on_error(stream: Stream, task: asyncio.Task[None]) -> None:
    if not task.cancelled() and (failure := task.exception()):
        stream.fail(failure)
