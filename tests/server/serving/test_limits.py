"""Clients that send too much, or read too little, against a real server process."""

import contextlib
import queue
import re
from pathlib import Path

import grpc
import pytest

from evalplane import limits
from evalplane.v1 import datasets_pb2, leases_pb2
from evalplane.v1.resolving_pb2 import ResolveRequest
from evalplane_server.serving import admission
from tests.support.processes import ServerProcess
from tests.support.raw import RPCS, SUBJECT, Api, refused
from tests.support.spans import export, span

HEADROOM_MIB = 400
ADD_ITEMS = "/evalplane.v1.DatasetService/AddItems"


@pytest.fixture
def api(tmp_path):
    """Fails the test if the server's peak memory has grown past the headroom."""
    if not Path("/proc/self/status").exists():
        pytest.skip("peak memory is read from /proc")
    with ServerProcess(tmp_path, None) as server, contextlib.closing(Api(server.endpoint)) as admin:

        def peak():
            status = Path(f"/proc/{server.process.pid}/status").read_text()
            return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024

        admin.experiment(20)
        before = peak()
        yield admin
        assert len(admin.worker("bystander").finish()) == 20
        assert peak() - before < HEADROOM_MIB


def unlimited_channel(api):
    return grpc.insecure_channel(api.endpoint.address, [("grpc.max_send_message_length", -1)])


@pytest.mark.parametrize("compression", [grpc.Compression.NoCompression, grpc.Compression.Gzip])
def test_message_that_is_too_large_once_unpacked_is_refused(api, compression):
    with unlimited_channel(api) as channel, refused("RESOURCE_EXHAUSTED"):
        call = channel.unary_unary(ADD_ITEMS)
        call(bytes(450 * limits.MIB), metadata=api.endpoint.metadata, compression=compression)


def test_deep_nesting_is_refused_in_text_and_in_a_value(api):
    with refused("INVALID_ARGUMENT", "200 levels"):
        api.CreateVersion(subject=SUBJECT, content_json="[" * limits.PAYLOAD_BYTES)
    request = datasets_pb2.AddItemsRequest(dataset="cases")
    value = request.items.add().input
    for _ in range(500):
        value = value.list_value.values.add()
    with refused("INVALID_ARGUMENT", "nested too deep"):
        api.call(RPCS["AddItems"], request)


@pytest.mark.parametrize("key", ["wrong", "valid"])
def test_flood_of_large_calls_takes_bounded_memory(api, key):
    flooder = api.as_role("proposer") if key == "valid" else api.with_key("ep_wrong")
    wire = datasets_pb2.AddItemsRequest(dataset="none", request_id="x" * 4 * limits.MIB)
    wire = wire.SerializeToString()
    with unlimited_channel(api) as channel:
        call = channel.unary_unary(ADD_ITEMS)
        calls = [call.future(wire, metadata=flooder.endpoint.metadata) for _ in range(200)]
        assert api.GetDataset(dataset="cases").dataset.dev_items == 20
        statuses = {call.exception().code().name for call in calls}
    assert statuses == {"NOT_FOUND" if key == "valid" else "UNAUTHENTICATED"}


def test_key_whose_calls_stall_holds_up_no_other_key(api):
    stalled, never = api.as_role("proposer"), queue.SimpleQueue()
    lane = admission.TRANSFERS
    importing = api.channel.stream_unary("/evalplane.v1.DatasetService/ImportItems")
    calls = [
        importing.future(iter(never.get, None), metadata=stalled.endpoint.metadata)
        for _ in range(lane.at_once + lane.most_waiting + 1)
    ]
    ended = queue.SimpleQueue()
    for call in calls:
        call.add_done_callback(ended.put)

    assert "too many imports" in ended.get(timeout=30).details()
    assert len(api.items()) == 20

    for call in calls:
        call.cancel()
        never.put(None)


def test_worker_that_floods_and_never_reads_is_no_longer_read(api):
    api.CreateVersion(subject="harness:other", content_json="{}")
    invented = [{"claim": {"experiment_id": 10**6 + n, "attempt": 1}} for n in range(10_000)]
    flood = leases_pb2.WorkerFrame(complete={"results": invented})
    sent = queue.SimpleQueue()

    def frames():
        yield leases_pb2.WorkerFrame(hello={"worker_id": "flood", "subjects": ["harness:other"]})
        for n in range(5000):
            sent.put(n)
            yield flood

    call, last = api.Work(frames()), 0
    with contextlib.suppress(queue.Empty):
        while last < 200:
            last = sent.get(timeout=3)

    assert last < 200
    assert api.GetDataset(dataset="cases").dataset.dev_items == 20
    call.cancel()


def test_too_many_parts_in_one_message_are_refused(api):
    worker = api.worker()
    worker.send(release={"claims": [{}] * 100_000})
    assert worker.ending() == (
        "INVALID_ARGUMENT",
        "a part of a frame may name at most 20,000 claims",
    )
    with refused("INVALID_ARGUMENT", "50,000 spans"):
        api.call(RPCS["Export"], export(*[span(1)] * 50_001))


def test_sessions_that_gather_for_one_commit_take_bounded_memory_for_their_replies(api):
    api.CreateVersion(subject="harness:big", content_json=f'"{"x" * 4 * limits.MIB}"', live=True)
    call = api.channel.unary_unary("/evalplane.v1.ResolveService/Resolve", None, len)
    requests = (ResolveRequest(subject="harness:big", sticky_key=str(n)) for n in range(200))
    calls = [call.future(r.SerializeToString(), metadata=api.endpoint.metadata) for r in requests]

    assert min(call.result() for call in calls) > 4 * limits.MIB
