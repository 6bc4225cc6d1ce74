"""Items and results of several shapes through each kind of worker, and over slow links."""

import asyncio
import json
import os
import secrets
import shutil
import tempfile
from pathlib import Path

import evalplane
from benchmarks import agents, peers, plane, workload
from benchmarks.plane import SUBJECT
from benchmarks.wide.case import Skipped, Step, step
from benchmarks.wide.proxy import delayed

CONVERSATIONS = "tau_bench_airline_gpt4o.jsonl"
TYPESCRIPT = peers.ROOT / "examples" / "typescript_worker" / "dist" / "worker.js"
WORKER_ROUND_TRIP, DATABASE_ROUND_TRIP = 0.020, 0.002


def has_typescript_worker():
    return TYPESCRIPT.exists() and shutil.which("node")


def drained(what, client, scores=1):
    """Time an experiment on the workers that are connected."""
    seconds, experiment = plane.timed(plane.finish, client)
    plane.check_stored(client, experiment, scores)
    return Step(what, experiment.finished_runs, seconds)


def through_each_worker(place, scores):
    client = place.client

    async def on_this_loop(other):
        async with plane.worker(other, agents.async_echo):
            return await asyncio.to_thread(drained, "Runs, async SDK", client, scores)

    with plane.worker(client, agents.sync_echo):
        yield drained("Runs, sync SDK", client, scores)
    yield place.with_async_client(on_this_loop)
    commands = {"`evalplane worker`": plane.worker_command("async_echo")}
    if has_typescript_worker():
        script = Path(__file__).with_name("echo_worker.mjs")
        commands["TypeScript worker"] = ["node", script, SUBJECT, str(workload.CONCURRENCY)]
    for name, command in commands.items():
        with plane.worker_processes(client, command):
            yield drained(f"Runs, {name}", client, scores)


def shaped(place, size, make_input=workload.make_input, padding=0, scores=1):
    client = place.client
    # Random, so that the database cannot compress it away.
    client.create_version(SUBJECT, {"padding": secrets.token_hex(padding // 2), "scores": scores})

    def lines(*arguments):
        return plane.command(client, *arguments).count("\n")

    if not padding and scores == 1:
        seconds, _ = plane.timed(plane.upload, client, size, make_input=make_input)
        yield Step("Import, sync SDK", size, seconds)
        yield step("Export items, sync SDK", size, plane.count, client.export_items("bench"))
        yield from through_a_file(client, size)
    else:
        plane.upload(client, size)
    yield from through_each_worker(place, scores)
    id = next(client.list_experiments()).id
    yield step("Export runs, sync SDK", size, plane.count, client.export_runs(id))
    yield step("Export runs, CLI", size, lines, "experiment", "export", id)


def through_a_file(client, size):
    seconds, exported = plane.timed(plane.command, client, "dataset", "export", "bench")
    yield Step("Export items, CLI", size, seconds)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "items.jsonl"
        file.write_text(exported, encoding="utf-8")
        options = ["--name", "copy", "--subject", SUBJECT]
        seconds, _ = plane.timed(plane.command, client, "dataset", "import", file, *options)
    assert plane.count(client.export_items("copy")) == size
    yield Step("Import, CLI", size, seconds)


def conversations(place, size):
    folder = os.environ.get("EVALPLANE_TEST_DATA")
    if not folder:
        raise Skipped(f"name the folder of {CONVERSATIONS} in EVALPLANE_TEST_DATA")
    with (Path(folder) / CONVERSATIONS).open(encoding="utf-8") as file:
        rows = list(map(json.loads, file))
    yield from shaped(place, size, lambda number: rows[number % len(rows)] | {"id": number})


def no_op(what, client, workers_client, size):
    client.create_version(SUBJECT, {})
    plane.upload(client, size)
    with plane.worker(workers_client):
        return drained(what, client)


def far_worker(place, size):
    endpoint = place.client.endpoint
    with (
        delayed(int(endpoint.address.rpartition(":")[2]), WORKER_ROUND_TRIP) as port,
        evalplane.Client(f"127.0.0.1:{port}", endpoint.api_key) as far,
    ):
        most = workload.CONCURRENCY / WORKER_ROUND_TRIP
        what = f"No-op runs, 20 ms round trip to the server, which allows {most:,.0f} a second"
        yield no_op(what, place.client, far, size)


def far_database(place, size):
    postgres = place.postgres
    with delayed(postgres.port, DATABASE_ROUND_TRIP) as port:
        url = postgres.new_database().replace(f":{postgres.port}/", f":{port}/")
        with plane.fresh_server(url) as (client, _):
            yield no_op("No-op runs, 2 ms round trip to PostgreSQL", client, client, size)
