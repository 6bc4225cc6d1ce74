"""Matches this server's streams with the running experiments, one transaction at a time.

Whatever the streams send while a transaction is in flight goes into the next one. There is no
timer, so a lone result waits for nothing and a busy server commits in large batches.
"""

import asyncio
import contextlib
import itertools
import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterable

from opentelemetry.metrics import Meter

from evalplane.errors import Unavailable
from evalplane.v1 import leases_pb2 as pb
from evalplane_server.background import wait_for
from evalplane_server.db import Database
from evalplane_server.experiments import demand, lifecycle, topics
from evalplane_server.leases import queues
from evalplane_server.leases.assigning import Delivery
from evalplane_server.leases.exchange import Order, Progress, commit
from evalplane_server.leases.queues import Queue
from evalplane_server.leases.stream import Stream
from evalplane_server.versions import catalog as versions

POLL_SECONDS = 1.0
SHORTEST_OUTAGE_STREAK = 10


class Dispatcher:
    def __init__(self, db: Database, meter: Meter) -> None:
        self._db = db
        self._claims = meter.create_counter("evalplane.claims")
        self._results = meter.create_counter("evalplane.results")
        self._workers = meter.create_up_down_counter("evalplane.workers")
        self._streams: dict[int, Stream] = {}
        self._queues: dict[int, Queue] = {}  # the one whose turn was longest ago comes first
        self._with_mail: dict[Stream, None] = {}  # dicts, to keep the order of arrival
        self._hungry: dict[Stream, None] = {}
        self._read_at = -math.inf
        self._wake = asyncio.Event()
        self._after_next_pass: list[asyncio.Future[None]] = []

    @property
    def streams(self) -> list[Stream]:
        return list(self._streams.values())

    def add(self, stream: Stream) -> None:
        self._streams[stream.holder.stream_id] = stream
        self._workers.add(1)

    def remove(self, stream: Stream) -> None:
        del self._streams[stream.holder.stream_id]
        self._workers.add(-1)

    def attend(self, stream: Stream) -> None:
        """The stream has new results, releases or credit, or may be given runs again."""
        if stream.results or stream.releases:
            self._with_mail[stream] = None
        if stream.credit or stream.awaits_answer:
            self._hungry[stream] = None
        if stream.awaits_answer:
            self._read_at = -math.inf
        self._wake.set()

    async def flush(self) -> None:
        """Return once all that the streams have sent so far is dealt with."""
        done = asyncio.get_running_loop().create_future()
        self._after_next_pass.append(done)
        self._wake.set()
        await done

    async def note_demand(self) -> None:
        now = time.monotonic()
        alive = [stream for stream in self.streams if now - stream.renewed_at < stream.lease]
        if served := {queue for stream in alive for queue in stream.queues}:
            await self._db.write(demand.note, served)

    async def run(self) -> None:
        with self._db.signals.subscribed(topics.WORK, self._read_again):
            while True:
                self._wake.clear()
                flushes, self._after_next_pass = self._after_next_pass, []
                await self._dispatch()
                for done in flushes:
                    if not done.done():
                        done.set_result(None)
                if not self._wake.is_set():
                    await wait_for(self._wake, self._idle_seconds())

    def _read_again(self) -> None:
        self._read_at = -math.inf
        self._wake.set()

    async def _dispatch(self) -> None:
        asking = await self._read_queues()
        orders: dict[int, Order] = defaultdict(Order)
        involved = self._collect_mail(orders) | self._share_out(orders)
        if not self._queues_are_stale():
            self._answer_the_unserved(stream for stream in asking if stream not in involved)
        if not orders:
            return
        self._wake.set()
        for experiment_id in orders.keys() & self._queues.keys():
            orders[experiment_id].memory = self._queues[experiment_id].memory
        try:
            receipt = await commit(self._db, orders)
            for stream in involved:
                await self._deliver(stream, receipt.deliveries[stream.holder.stream_id])
            for experiment_id, progress in receipt.progress.items():
                if queue := self._queues.get(experiment_id):
                    await self._follow(queue, progress)
        except Exception as failure:
            # Workers keep unacknowledged results, and a new Hello squares the claims.
            for stream in involved:
                stream.fail(failure)
        if any(order.retries_are_due for order in orders.values()) or any(
            stream.awaits_answer for stream in involved
        ):
            self._read_again()

    def _queues_are_stale(self) -> bool:
        return time.monotonic() - self._read_at >= POLL_SECONDS

    async def _read_queues(self) -> list[Stream]:
        """Read the queues if need be, and return the streams that this read can answer."""
        if not (self._hungry and self._queues_are_stale()):
            return []
        asking = [stream for stream in self._hungry if stream.awaits_answer]
        self._read_at = time.monotonic()
        try:
            read = await self._db.lone_read(queues.read)
        except Exception as failure:
            for stream in asking:
                stream.fail(failure)
            self._queues = {}
            return []
        for queue in read:
            earlier = self._queues.get(queue.experiment_id)
            if earlier and earlier.resumes == queue.resumes:
                queue.read_ahead = earlier.read_ahead
                queue.outages_in_a_row = earlier.outages_in_a_row
                if earlier.memory.stamp == queue.memory.stamp:
                    queue.memory.open_runs = earlier.memory.open_runs
        places = {experiment_id: place for place, experiment_id in enumerate(self._queues)}
        read.sort(key=lambda queue: (places.get(queue.experiment_id, -1), queue.experiment_id))
        self._queues = {queue.experiment_id: queue for queue in read}
        return asking

    def _collect_mail(self, orders: dict[int, Order]) -> set[Stream]:
        senders, self._with_mail = self._with_mail, {}
        for stream in senders:
            results, releases = stream.take_mail()
            for experiment_id, batch in itertools.groupby(results, lambda result: result.claim[0]):
                orders[experiment_id].results.append((stream.holder, list(batch)))
            for key in releases:
                orders[key[0]].releases.append((stream.holder, key))
        return set(senders)

    def _share_out(self, orders: dict[int, Order]) -> set[Stream]:
        """Spend each stream's credit on the experiment whose turn was longest ago."""
        now, served = time.monotonic(), set()
        waiting = [q for q in self._queues.values() if q.fresh_runs or q.retry_at <= now]
        given: Counter[int] = Counter()
        for stream in list(self._hungry) if waiting else ():
            appetite, turns = stream.appetite(now), []
            for queue in waiting:
                if not appetite:
                    break
                left = queue.available(now) - given[queue.experiment_id]
                if queue.serves in stream.queues and (count := min(appetite, left)):
                    order = orders[queue.experiment_id]
                    order.wants.append((stream.holder, count))
                    order.subject, order.retries_are_due = queue.subject, queue.retry_at <= now
                    order.read_ahead = queue.read_ahead
                    given[queue.experiment_id] += count
                    appetite -= count
                    turns.append(queue)
                    served.add(stream)
            for queue in turns:
                waiting.remove(queue)
                waiting.append(queue)
                self._queues[queue.experiment_id] = self._queues.pop(queue.experiment_id)
        # Those just served go to the back of the line.
        still_hungry = [stream for stream in self._hungry if stream.credit or stream.awaits_answer]
        self._hungry = dict.fromkeys(sorted(still_hungry, key=served.__contains__))
        return served

    def _answer_the_unserved(self, asking: Iterable[Stream]) -> None:
        for stream in asking:
            is_held_back = stream.credit and any(
                queue.is_held_back and queue.serves in stream.queues
                for queue in self._queues.values()
            )
            if stream.awaits_answer and not is_held_back:
                stream.answer_with_nothing()

    async def _deliver(self, stream: Stream, delivery: Delivery) -> None:
        new_versions = [
            pb.AssignedVersion(
                id=version_id,
                subject=subject,
                number=number,
                content_json=await self._db.read(versions.content_of, subject_id, number),
            )
            for version_id, (subject_id, subject, number) in delivery.versions.items()
            if version_id not in stream.versions_sent
        ]
        stream.deliver(delivery, new_versions)
        self._claims.add(len(delivery.claims))
        self._results.add(len(delivery.frame.ack.stored), {"outcome": "stored"})
        if refused := len(delivery.frame.ack.refused):
            self._results.add(refused, {"outcome": "refused"})

    async def _follow(self, queue: Queue, progress: Progress) -> None:
        queue.fresh_runs = progress.fresh_runs
        queue.memory = progress.ledger.memory(queue.memory)
        queue.read_ahead.keep_ahead_of(self._db, queue.memory.experiment, queue.memory.cursor)
        if progress.completed:
            queue.outages_in_a_row = 0
        elif progress.outages:
            queue.outages_in_a_row += len(progress.outages)
            # Failures return sooner than answers, so a streak must outnumber the runs still out.
            still_out = sum(
                key[0] == queue.experiment_id
                for stream in self._streams.values()
                for key in stream.unfinished
            )
            if queue.outages_in_a_row >= max(SHORTEST_OUTAGE_STREAK, still_out):
                with contextlib.suppress(Unavailable):
                    await self._db.write(
                        lifecycle.pause_for_outage,
                        queue.experiment_id,
                        queue.outages_in_a_row,
                        progress.outages[-1],
                    )
                self._read_again()

    def _idle_seconds(self) -> float:
        """Until the next backoff or pause ends, or the next poll."""
        now = time.monotonic()
        moments = itertools.chain(
            [self._read_at + POLL_SECONDS],
            (queue.retry_at for queue in self._queues.values()),
            (stream.pace.paused_until for stream in self._hungry),
        )
        return min((at - now for at in moments if at > now), default=POLL_SECONDS)
