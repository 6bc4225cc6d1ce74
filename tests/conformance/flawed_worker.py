"""A small worker from the stubs alone. It is correct, but for the flaw that its argument names."""

import contextlib
import json
import os
import queue
import signal
import sys
import threading
import time

import grpc

from evalplane.v1 import leases_pb2 as pb
from evalplane.v1.leases_pb2_grpc import LeaseServiceStub
from evalplane.v1.runs_pb2 import RunError

FLAW = sys.argv[1]
SLOTS = 2

events = queue.SimpleQueue()  # functions, which the main thread calls in turn
running, results = {}, {}
stopping = False


def key(claim):
    return claim.run if FLAW == "ignores-attempt" else claim.SerializeToString()


def claims():
    return [claim for claim, _ in running.values()] + [result.claim for result in results.values()]


def execute(run, version, aborted):
    order, result = json.loads(run.item.input_json), pb.RunResult(claim=run.claim)
    timeout = order["wait"] if FLAW == "never-times-out" else run.timeout_seconds
    aborted.wait(min(order["wait"], timeout))
    output = json.dumps({"text": order["text"] * order["repeat"], "version": json.loads(version)})
    if order["wait"] > timeout:
        result.error.CopyFrom(RunError(message="timed out", final=True))
    elif order["fail"] and FLAW != "swallows-errors":
        result.error.message = order["fail"]
    elif len(output) > 2**24 and FLAW != "sends-any-size":
        result.error.message = "too large"
    else:
        result.output_json = output

    def finish():
        if running.pop(key(run.claim), None):
            results[key(run.claim)] = result

    events.put(finish)


class Stream:
    def __init__(self):
        self.outbox, self.versions, self.sent = queue.SimpleQueue(), {}, set()
        self.credit, self.interval, self.beat_at = 0, None, 0
        self.status, self.said_goodbye = None, False

    def serve(self):
        name = str(time.monotonic()) if FLAW == "changes-id" else "flawed"
        listed = [] if FLAW == "forgets-claims" else claims()
        self.send(hello=pb.Hello(worker_id=name, subjects=["harness:conformance"], claims=listed))
        if FLAW == "skips-welcome":
            self.send(claim=pb.Claim())
        if FLAW == "never-resends":
            self.sent = set(results)
        threading.Thread(target=self.read, daemon=True).start()
        while self.status is None:
            with contextlib.suppress(queue.Empty):
                events.get(timeout=0.02)()
            if self.interval and not self.said_goodbye:
                self.speak()
        self.outbox.put(None)

    def read(self):
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
        if FLAW != "default-receive-limit":
            options.append(("grpc.max_receive_message_length", 2**26))
        metadata = [("authorization", f"Bearer {os.environ['EVALPLANE_API_KEY']}")]
        with grpc.insecure_channel(os.environ["EVALPLANE_ADDRESS"], options) as channel:
            call = LeaseServiceStub(channel).Work(iter(self.outbox.get, None), metadata=metadata)
            with contextlib.suppress(grpc.RpcError):
                for frame in call:
                    events.put(lambda frame=frame: self.receive(frame))
            events.put(lambda: setattr(self, "status", call.code()))

    def receive(self, frame):
        if frame.HasField("welcome"):
            self.interval = frame.welcome.heartbeat_interval.ToMilliseconds() / 1000
        refused = [] if FLAW == "keeps-refused-results" else frame.ack.refused
        for claim in [*frame.ack.stored, *(refusal.claim for refusal in refused)]:
            results.pop(key(claim), None)
        self.versions |= {version.id: version.content_json for version in frame.assign.versions}
        for run in frame.assign.runs:
            version, aborted = self.versions[run.version_id], threading.Event()
            if FLAW == "uses-first-version":
                version = next(iter(self.versions.values()))
            running[key(run.claim)] = run.claim, aborted
            self.credit -= 1
            threading.Thread(target=execute, args=(run, version, aborted), daemon=True).start()
        for abort in frame.aborts:
            if FLAW != "ignores-aborts" and (entry := running.pop(key(abort.claim), None)):
                entry[1].set()
                if FLAW == "reports-aborted-runs":
                    results[key(abort.claim)] = pb.RunResult(claim=abort.claim)
        if frame.HasField("drain") and FLAW == "leaves-on-drain":
            os._exit(0)

    def speak(self):
        for unsent in results.keys() - self.sent:
            self.sent.add(unsent)
            self.send(complete=pb.Complete(results=[results[unsent]]))
        free = SLOTS - (0 if FLAW == "overclaims" else len(running))
        if free > self.credit and not stopping:
            self.send(claim=pb.Claim(credit=free - self.credit))
            self.credit = free
        if time.monotonic() > self.beat_at and (claims() or FLAW != "silent-when-idle"):
            self.beat_at = time.monotonic() + self.interval
            self.send(heartbeat=pb.Heartbeat(claims=claims()))
        if stopping and (not claims() or FLAW == "leaves-before-ack"):
            self.said_goodbye = True
            self.send(goodbye=pb.Goodbye())

    def send(self, **parts):
        self.outbox.put(pb.WorkerFrame(**parts))


def stop(*_):
    global stopping
    stopping = True


signal.signal(signal.SIGTERM, stop)
while True:
    stream = Stream()
    stream.serve()
    is_final = stream.status is grpc.StatusCode.UNAUTHENTICATED and FLAW != "retries-bad-key"
    if stream.said_goodbye or is_final:
        os._exit(0)
