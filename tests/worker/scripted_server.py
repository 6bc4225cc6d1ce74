"""A server whose every reply is written by the test."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import grpc
import grpc_testing

from evalplane import errors, limits
from evalplane.connection import Endpoint
from evalplane.v1 import leases_pb2 as pb
from evalplane.v1.datasets_pb2 import SPLIT_DEV, Item
from evalplane.worker import EvalWorker

SERVICE = pb.DESCRIPTOR.services_by_name["LeaseService"]
VERSION = pb.AssignedVersion(
    id="harness:desk@2", subject="harness:desk", number=2, content_json='{"tools":["refund"]}'
)
# Bounds the waits of a failing test; a passing one never gets near it.
PATIENCE = 30


def claim(run, attempt=1):
    return pb.ClaimId(experiment_id=7, run=run, attempt=attempt)


def assigned(run, input=None, *, attempt=1, timeout=600, **item):
    return pb.AssignedRun(
        claim=claim(run, attempt),
        version_id=VERSION.id,
        item=Item(input_json=json.dumps(input), **{"split": SPLIT_DEV} | item),
        timeout_seconds=timeout,
    )


class ScriptedStream:
    def __init__(self, channel):
        self.metadata, self._rpc = channel.take_stream_stream(SERVICE.methods_by_name["Work"])
        self.hello = self._rpc.take_request().hello
        self.frames = []
        self._results = []
        self._ended = False

    def send(self, **parts):
        self._rpc.send_response(pb.ServerFrame(**parts))

    def welcome(self, lease=30, heartbeat=3600, batch_bytes=limits.BATCH_BYTES):
        self.send(
            welcome=pb.Welcome(
                lease=timedelta(seconds=lease),
                heartbeat_interval=timedelta(seconds=heartbeat),
                limits=pb.Limits(batch_bytes=batch_bytes),
            )
        )
        return self

    def assign(self, *runs, answered=False):
        self.send(assign=pb.Assign(versions=[VERSION], runs=runs, answered=answered))

    def abort(self, aborted, reason=pb.ABORT_REASON_REASSIGNED):
        self.send(aborts=[pb.Abort(claim=aborted, reason=reason)])

    def ack(self, *results):
        self.send(ack=pb.Ack(stored=[result.claim for result in results]))

    def next(self, *parts):
        """The next frame that has one of `parts`."""
        while True:
            frame = self._rpc.take_request()
            self.frames.append(frame)
            self._results += frame.complete.results
            if any(map(frame.HasField, parts)):
                return frame

    def results(self, count):
        while len(self._results) < count:
            self.next("complete")
        taken, self._results = self._results[:count], self._results[count:]
        return taken

    def result(self):
        return self.results(1)[0]

    def settle(self):
        """Read until the worker has had its say about all that was sent to it so far."""
        self.send(assign=pb.Assign(runs=[assigned(-1)]))  # past its credit, so it comes back
        while claim(-1) not in self.next("release").release.claims:
            pass

    @property
    def credit(self):
        """All that the frames read so far have granted."""
        return sum(frame.claim.credit for frame in self.frames)

    def end(self, status=grpc.StatusCode.OK, details=""):
        if not self._ended:
            self._ended = True
            self._rpc.terminate(((errors.SERVER_MARK, "1"),), status, details)

    def see_off(self):
        self.next("goodbye")
        self.end()


class ScriptedServer:
    def __init__(self):
        channel = self._channel = grpc_testing.channel([SERVICE], grpc_testing.strict_real_time())

        class ScriptedEndpoint(Endpoint):
            def open_channel(self):
                return channel

        self.endpoint = ScriptedEndpoint("scripted:1", "the-key")
        self.in_background = ThreadPoolExecutor().submit
        self._streams = []
        self._workers = []

    def accept(self):
        self._streams.append(ScriptedStream(self._channel))
        return self._streams[-1]

    def worker(self, run, kind=EvalWorker, **options):
        options = {"subjects": ["harness:desk"], "code_revision": "abc"} | options
        self._workers.append(kind(self.endpoint, run=run, **options))
        return self._workers[-1]

    def start(self, run, *, welcome=(), **options):
        """A started worker and its stream, read up to its first credit."""
        worker = self.worker(run, **options)
        starting = self.in_background(worker.start)
        stream = self.accept().welcome(**dict(welcome))
        starting.result(PATIENCE)
        stream.next("claim")
        return worker, stream

    def result_of(self, run, one=None, **options):
        _, stream = self.start(run, **options)
        stream.assign(one or assigned(0))
        return stream.result()

    def close(self):
        for stream in self._streams:
            stream.end(grpc.StatusCode.UNAUTHENTICATED, "the test is over")
        for worker in self._workers:
            if isinstance(worker, EvalWorker):
                worker.stop(0)
