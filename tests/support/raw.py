"""The server as a program on generated stubs meets it, with no SDK in between."""

import contextlib
import json
import queue
import threading

import grpc
import pytest
from google.protobuf.message_factory import GetMessageClass
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2

from evalplane.connection import Endpoint
from evalplane.v1 import (
    datasets_pb2,
    experiments_pb2,
    feedback_pb2,
    leases_pb2,
    policies_pb2,
    projects_pb2,
    proposals_pb2,
    resolving_pb2,
    retention_pb2,
    runs_pb2,
    traces_pb2,
    versions_pb2,
    webhooks_pb2,
)

SUBJECT = "harness:desk"
PATIENCE = 30

RPCS = {
    rpc.name: rpc
    for module in (
        datasets_pb2,
        experiments_pb2,
        leases_pb2,
        policies_pb2,
        projects_pb2,
        proposals_pb2,
        resolving_pb2,
        retention_pb2,
        traces_pb2,
        versions_pb2,
        trace_service_pb2,
        feedback_pb2,
        webhooks_pb2,
    )
    for service in module.DESCRIPTOR.services_by_name.values()
    for rpc in service.methods
}


@contextlib.contextmanager
def refused(status, saying=""):
    with pytest.raises(grpc.RpcError) as caught:
        yield
    assert caught.value.code().name == status, caught.value.details()
    assert saying in caught.value.details()


def item(value, **fields):
    if "expected" in fields:
        fields["expected_json"] = json.dumps(fields.pop("expected"))
    return datasets_pb2.NewItem(input_json=json.dumps(value), **fields)


class Api:
    """`api.GetDataset(dataset="faq")` calls that RPC."""

    def __init__(self, endpoint, channel=None):
        self.endpoint = endpoint
        self.channel = channel or endpoint.open_channel()
        self._workers = []

    def call(self, rpc, request, **options):
        kind = "_".join(
            "stream" if s else "unary" for s in (rpc.client_streaming, rpc.server_streaming)
        )
        return getattr(self.channel, kind)(
            f"/{rpc.containing_service.full_name}/{rpc.name}",
            request_serializer=lambda message: message.SerializeToString(),
            response_deserializer=GetMessageClass(rpc.output_type).FromString,
        )(request, metadata=self.endpoint.metadata, **options)

    def __getattr__(self, name):
        rpc = RPCS[name]
        if rpc.client_streaming:
            return lambda requests: self.call(rpc, iter(requests))
        return lambda **fields: self.call(
            rpc, GetMessageClass(rpc.input_type)(**fields), timeout=4 * PATIENCE
        )

    def with_key(self, secret):
        return Api(Endpoint(self.endpoint.address, secret), self.channel)

    def as_role(self, role):
        return self.with_key(self.CreateKey(roles=[f"ROLE_{role.upper()}"]).secret)

    def import_items(self, items, dataset="cases", subject=SUBJECT, **target):
        target = datasets_pb2.ImportTarget(dataset=dataset, subject=subject, **target)
        return self.ImportItems(
            [datasets_pb2.ImportItemsRequest(target=target, items=items, last=True)]
        )

    def items(self, dataset="cases", **fields):
        return [i for batch in self.ExportItems(dataset=dataset, **fields) for i in batch.items]

    def experiment(self, items=3, *, subject=SUBJECT, dataset="cases", baseline="", **fields):
        """Start an experiment on the inputs 0, 1, 2…, with two new versions."""
        split = fields.get("split", "SPLIT_DEV")
        self.import_items([item(n, split=split) for n in range(items)], dataset, subject)
        for content in ('{"tone":"old"}', '{"tone":"new"}'):
            self.CreateVersion(subject=subject, content_json=content)
        return self.CreateExperiment(
            subject=subject, dataset=dataset, candidate="2", baseline=baseline, **fields
        ).experiment

    def runs(self, experiment, **fields):
        return [run for batch in self.ExportRuns(id=experiment.id, **fields) for run in batch.runs]

    def settled(self, experiment):
        """The experiment once it is no longer running."""
        return list(self.WatchExperiment(id=experiment.id))[-1].experiment

    def verdict(self, proposal):
        """The proposal once it is no longer gathering."""
        return list(self.WatchProposal(id=proposal.id))[-1].proposal

    def worker(self, name="w", subjects=(SUBJECT,), **hello):
        self._workers.append(RawWorker(self, name, subjects, **hello))
        return self._workers[-1]

    def close(self):
        for worker in self._workers:
            worker.vanish()
        self.channel.close()


def result(run, score=1.0, **fields):
    score = float(score)
    fields.setdefault("output_json", '"ok"')
    fields.setdefault("scores", [runs_pb2.Score(name="correct", value=score)])
    return leases_pb2.RunResult(claim=run.claim, **fields)


def failure(run, kind="AGENT", message="boom", usage=None, **fields):
    error = runs_pb2.RunError(kind=f"ERROR_KIND_{kind}", message=message, **fields)
    return leases_pb2.RunResult(claim=run.claim, error=error, usage=usage)


class RawWorker:
    """Sends only what a test tells it to: not even heartbeats, until `keep_alive`."""

    def __init__(self, api, name, subjects, **hello):
        self._outbox = queue.SimpleQueue()
        self._parts = {name: queue.SimpleQueue() for name in ("ack", "assign", "aborts", "drain")}
        self._ended = queue.SimpleQueue()
        self._gone = threading.Event()
        self._given = []
        self.versions = []
        self._call = api.Work(iter(self._outbox.get, None))
        self.send(hello=leases_pb2.Hello(worker_id=name, subjects=subjects, **hello))
        try:
            self.welcome = next(self._call).welcome
        except grpc.RpcError:
            self._outbox.put(None)
            raise
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with contextlib.suppress(grpc.RpcError):
            for frame in self._call:
                self.versions += frame.assign.versions
                self._given += frame.assign.runs
                for field, part in frame.ListFields():
                    self._parts[field.name].put(part)
        self._ended.put((self._call.code().name, self._call.details()))

    def send(self, **parts):
        self._outbox.put(leases_pb2.WorkerFrame(**parts))

    def next(self, part):
        return self._parts[part].get(timeout=PATIENCE)

    def claim_now(self, credit=100):
        self.send(claim={"credit": credit, "answer_now": True})
        runs = []
        while True:
            assign = self.next("assign")
            runs += assign.runs
            if assign.answered:
                return runs

    def wait_for_runs(self, count):
        self.send(claim={"credit": count})
        runs = []
        while len(runs) < count:
            runs += self.next_runs()
        return runs

    def next_runs(self):
        return list(self.next("assign").runs) or self.next_runs()

    def complete(self, *results):
        self.send(complete={"results": results})
        return self.next("ack")

    def heartbeat(self, *runs):
        self.send(heartbeat={"claims": [run.claim for run in runs]})

    def keep_alive(self):
        """Heartbeat from now on."""

        def beat():
            while not self._gone.wait(
                self.welcome.heartbeat_interval.ToTimedelta().total_seconds()
            ):
                self.heartbeat(*self._given)

        threading.Thread(target=beat, daemon=True).start()
        return self

    def finish(self, outcome=result):
        """Work until nothing is left, and return the runs that it was given."""
        given = []
        while runs := self.claim_now():
            given += runs
            self.complete(*map(outcome, runs))
        return given

    def ending(self):
        """The status and details with which the stream ends."""
        return self._ended.get(timeout=PATIENCE)

    def vanish(self):
        self._gone.set()
        self._call.cancel()
        self._outbox.put(None)
