import asyncio
import queue
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import evalplane
from evalplane import AsyncClient, Client, errors, limits
from evalplane.v1 import datasets_pb2, datasets_pb2_grpc
from evalplane.v1.experiments_pb2 import EXPERIMENT_STATE_CANCELLED, EXPERIMENT_STATE_DONE
from evalplane.v1.proposals_pb2 import PROPOSAL_STATE_HELD
from tests.support.postgres import free_port
from tests.support.processes import ServerProcess

SUBJECT = "harness:echo"


@pytest.fixture
def plane(sqlite_endpoint):
    with Client(sqlite_endpoint.address, sqlite_endpoint.api_key) as client:
        yield client


def start_experiment(plane):
    plane.import_items("echo", [{"input": n} for n in range(3)], subject=SUBJECT)
    plane.create_version(SUBJECT, {})
    return plane.create_experiment(SUBJECT, dataset="echo", candidate=1)


def loaded_by(program):
    command = [sys.executable, "-c", f"import sys, evalplane; {program}; print(*sys.modules)"]
    return set(subprocess.check_output(command, text=True).split())


def test_import_is_light_and_no_export_loads_the_server_or_the_cli():
    assert "grpc" not in loaded_by("pass")
    assert not {"evalplane_server", "typer", "rich"} & loaded_by("from evalplane import *")


def test_both_clients_have_the_same_methods():
    blocking, awaitable = (
        {name for name in dir(kind) if not name.startswith("_")} for kind in (Client, AsyncClient)
    )
    assert blocking - {"resolve_async"} == awaitable


def test_client_needs_no_server_until_it_is_used():
    plane = Client(f"127.0.0.1:{free_port()}", "some-key")

    with pytest.raises(errors.Unavailable, match="cannot reach the server"):
        plane.get_project()
    with pytest.raises(errors.Unavailable, match="cannot reach the server"):
        plane.import_items("echo", [{"input": 1}])


def test_retried_create_carries_the_same_request_id():
    request_ids = []

    class AwayOnce(datasets_pb2_grpc.DatasetServiceServicer):
        def CreateDataset(self, request, context):
            request_ids.append(request.request_id)
            if len(request_ids) == 1:
                context.abort(grpc.StatusCode.UNAVAILABLE, "away")
            return datasets_pb2.CreateDatasetResponse(dataset={"name": request.name})

    server = grpc.server(ThreadPoolExecutor(1))
    datasets_pb2_grpc.add_DatasetServiceServicer_to_server(AwayOnce(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        with Client(f"127.0.0.1:{port}", "some-key") as plane:
            assert plane.create_dataset("faq", subject=SUBJECT).name == "faq"
    finally:
        server.stop(None)

    first, second = request_ids
    assert first == second != ""


def test_lists_page_by_themselves(plane):
    plane.import_items("many", ({"input": n} for n in range(250)), subject=SUBJECT)

    assert [item.input_json for item in plane.list_items("many")] == list(map(str, range(250)))


def test_import_that_breaks_after_several_batches_raises_its_own_error_and_stores_nothing(plane):
    def rows():
        yield from ({"input": str(n) * limits.MIB} for n in range(5))
        raise OSError("the disk is gone")

    plane.create_dataset("big", subject=SUBJECT)

    with pytest.raises(OSError, match="the disk is gone"):
        plane.import_items("big", rows())
    assert plane.get_dataset("big").dev_items == 0


def test_mistakes_are_named(plane):
    plane.create_dataset("faq", subject=SUBJECT)

    with pytest.raises(errors.InvalidInput, match='item 2 has no "input"'):
        plane.add_items("faq", [{"input": 1}, {"expected": 1}])
    with pytest.raises(errors.InvalidInput, match="must be one of dev, holdout"):
        list(plane.list_items("faq", split="test"))
    with pytest.raises(errors.NotFound, match="missing"):
        list(plane.export_items("missing"))


def test_no_numbers_means_no_runs_rather_than_all(plane):
    experiment = start_experiment(plane)
    plane.eval_worker(subjects=[SUBJECT], run=lambda run: 1).run_once()

    assert len(list(plane.list_runs(experiment.id))) == 3
    assert list(plane.list_runs(experiment.id, numbers=[])) == []


def test_wait_gives_up_at_its_timeout(plane):
    with pytest.raises(TimeoutError):
        plane.wait_for_experiment(start_experiment(plane).id, timeout=0.1)


def test_watch_outlives_a_restart_and_says_so(tmp_path):
    notes = queue.Queue()
    with ThreadPoolExecutor(1) as thread, ServerProcess(tmp_path, None) as server:
        plane = Client(server.endpoint.address, server.endpoint.api_key)
        experiment = start_experiment(plane)
        watch = plane.watch_experiment(experiment.id, timeout=60, on_note=notes.put)
        next(watch)
        assert "no worker has asked" in notes.get_nowait()
        rest = thread.submit(list, watch)

        server.kill()
        assert "lost the server" in notes.get(timeout=30)
        server.start()
        assert notes.get(timeout=30) == "the server is back"
        plane.cancel_experiment(experiment.id)

        assert rest.result()[-1].state == EXPERIMENT_STATE_CANCELLED
        assert notes.empty()


async def test_async_client_runs_an_experiment(plane):
    async def answer(run):
        return evalplane.Result(run.item.input, scores={"correct": True})

    experiment = start_experiment(plane)
    async with (
        AsyncClient(plane.endpoint.address, plane.endpoint.api_key) as client,
        client.eval_worker(subjects=[SUBJECT], run=answer),
    ):
        ended = await client.wait_for_experiment(experiment.id)
        outputs = [run.output_json async for run in client.list_runs(experiment.id)]

    assert ended.state == EXPERIMENT_STATE_DONE
    assert sorted(outputs) == ["0", "1", "2"]


def test_proposal_takes_changes_or_a_candidate_but_not_both(plane):
    for content in ({}, {"changes": {"a": 1}, "candidate": {"a": 1}}):
        with pytest.raises(errors.InvalidInput, match="either changes or a candidate"):
            plane.propose(SUBJECT, title="Either", **content)


def test_proposed_json_arrives_unchanged(plane):
    plane.create_version(SUBJECT, {}, live=True)

    proposal = plane.propose(SUBJECT, changes={"z": 2**63 + 1, "a": 1.0}, title="Exact")

    candidate = plane.get_version(SUBJECT, proposal.candidate_version_id)
    assert candidate.content_json == '{"z":9223372036854775809,"a":1.0}'


async def test_async_client_holds_promotes_and_rolls_back(plane):
    async def answer(run):
        return evalplane.Result(None, scores={"correct": run.version.content["good"]})

    items = [{"input": n, "split": "holdout"} for n in range(100)]
    plane.import_items("echo", items, subject=SUBJECT)
    plane.create_version(SUBJECT, {"good": False}, live=True)
    async with AsyncClient(plane.endpoint.address, plane.endpoint.api_key) as client:
        proposal = await client.propose(SUBJECT, changes={"good": True}, title="Good", hold=True)
        with pytest.raises(TimeoutError, match="proposal 1 has not ended"):
            await client.wait_for_proposal(proposal.id, timeout=0.1)
        async with client.eval_worker(subjects=[SUBJECT], run=answer):
            held = await client.wait_for_proposal(proposal.id)
        assert (held.state, len(held.diff)) == (PROPOSAL_STATE_HELD, 1)
        assert [found.id async for found in client.list_proposals(state="held")] == [held.id]

        await client.promote_proposal(held.id)
        assert plane.get_version(SUBJECT).number == 2
        await client.roll_back_proposal(held.id, reason="A drill")
        assert plane.get_version(SUBJECT).number == 1


@pytest.mark.timeout(30)
def test_cancelled_wait_lets_the_event_loop_close(plane):
    experiment = start_experiment(plane)
    client = AsyncClient(plane.endpoint.address, plane.endpoint.api_key)

    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(client.wait_for_experiment(experiment.id), 0.3))


@pytest.mark.timeout(30)
async def test_async_waits_hold_up_neither_other_calls_nor_the_loops_executor(plane, monkeypatch):
    monkeypatch.setattr("evalplane.client.asynchronous.CALLS_AT_ONCE", 1)
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
    experiment = start_experiment(plane)
    async with AsyncClient(plane.endpoint.address, plane.endpoint.api_key) as client:
        waits = asyncio.gather(*(client.wait_for_experiment(experiment.id) for _ in range(3)))
        await asyncio.sleep(0)
        await asyncio.to_thread(int)
        await client.cancel_experiment(experiment.id)
        assert {ended.state for ended in await waits} == {EXPERIMENT_STATE_CANCELLED}
