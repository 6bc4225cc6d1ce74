"""Items and results of several shapes through each kind of worker, and over slow links."""

import asyncio
import functools
import json
import os
import secrets
import shutil
import tempfile
from pathlib import Path

from benchmarks import agents, peers, plane, workload
from benchmarks.plane import SUBJECT
from benchmarks.wide import traces
from benchmarks.wide.case import ASYNC, CLI, STUBS, SYNC, Skipped, Step, async_step, step
from evalplane import batching
from tests.support import raw

CONVERSATIONS = "tau_bench_airline_gpt4o.jsonl"
TYPESCRIPT = peers.ROOT / "examples" / "typescript_worker" / "dist" / "worker.js"
LARGE_BYTES = 1_000_000


def has_typescript_worker():
    return TYPESCRIPT.exists() and shutil.which("node")


def drained(door, client, scores, finish=plane.finish):
    """Time an experiment on the workers that are connected."""
    seconds, experiment = plane.timed(finish, client)
    plane.check_stored(client, experiment, scores)
    return Step("Runs", door, experiment.finished_runs, seconds)


def on_stubs(worker, client):
    """The plainest worker: it claims, answers all that it got, and waits for each Ack."""
    shape = json.loads(client.get_version(SUBJECT, "latest").content_json)
    scores = [{"name": f"score{number}", "value": number % 2} for number in range(shape["scores"])]

    def echo(run):
        output = {"input": json.loads(run.item.input_json), "padding": shape["padding"]}
        return raw.result(run, output_json=json.dumps(output), scores=scores)

    experiment = plane.start(client)
    while claimed := worker.claim_now(workload.CONCURRENCY):
        for results in batching.by_bytes(map(echo, claimed), lambda result: result.ByteSize()):
            worker.complete(*results)
    return client.wait_for_experiment(experiment.id)


def through_each_worker(place, scores):
    client = place.client

    async def on_this_loop(other):
        async with plane.worker(other, agents.async_echo):
            return await asyncio.to_thread(drained, ASYNC, client, scores)

    with plane.worker(client, agents.sync_echo):
        yield drained(SYNC, client, scores)
    yield place.with_async_client(on_this_loop)
    with place.stubs() as api:
        worker = api.worker(subjects=[SUBJECT]).keep_alive()
        yield drained(STUBS, client, scores, functools.partial(on_stubs, worker))
    commands = {CLI: plane.worker_command("async_echo")}
    if has_typescript_worker():
        script = Path(__file__).with_name("echo_worker.mjs")
        commands["TypeScript"] = ["node", script, SUBJECT, str(workload.CONCURRENCY)]
    for door, command in commands.items():
        with plane.worker_processes(client, command):
            yield drained(door, client, scores)


def shaped(place, size, padding=0, scores=1):
    plane.upload(place.client, size)
    yield from run_and_export(place, size, padding, scores)


def run_and_export(place, size, padding=0, scores=1):
    client = place.client
    # Random, so that the database cannot compress it away.
    client.create_version(SUBJECT, {"padding": secrets.token_hex(padding // 2), "scores": scores})
    yield from through_each_worker(place, scores)
    id = next(client.list_experiments()).id
    yield from export(place, "runs", size, f"experiment export {id}", id=id)


def export(place, noun, count, command_line, **field):
    client, what, (named,) = place.client, f"Export {noun}", field.values()

    async def awaited(sdk):
        return len([None async for _ in getattr(sdk, f"export_{noun}")(named)])

    yield step(what, SYNC, count, plane.count, getattr(client, f"export_{noun}")(named))
    yield async_step(place, what, count, awaited)
    with place.stubs() as api:
        call = getattr(api, f"Export{noun.title()}")
        yield step(what, STUBS, count, lambda: sum(len(getattr(b, noun)) for b in call(**field)))
    yield step(what, CLI, count, lambda: plane.command(client, *command_line.split()).count("\n"))


def small(place, size, make_input=workload.make_input):
    """Items too, in and out."""
    client, what = place.client, "Import items"
    yield Step(what, SYNC, size, plane.timed(plane.upload, client, size, make_input=make_input)[0])
    with tempfile.NamedTemporaryFile("w", suffix=".jsonl") as file:
        file.writelines(json.dumps({"input": make_input(n)}) + "\n" for n in range(size))
        file.flush()
        line = f"dataset import --name copy --subject {SUBJECT}"
        yield Step(what, CLI, size, plane.timed(plane.command, client, *line.split(), file.name)[0])
    yield from export(place, "items", size, "dataset export copy", dataset="copy")
    yield from run_and_export(place, size)


def large(place, size):
    yield from shaped(place, size, padding=LARGE_BYTES)
    yield from traces.ingest(place, max(size // 5, 1), [secrets.token_hex(LARGE_BYTES // 2)])


def conversations(place, size):
    folder = os.environ.get("EVALPLANE_TEST_DATA")
    if not folder:
        raise Skipped(f"name the folder of {CONVERSATIONS} in EVALPLANE_TEST_DATA")
    with (Path(folder) / CONVERSATIONS).open(encoding="utf-8") as file:
        lines = list(file)
    rows = list(map(json.loads, lines))
    yield from small(place, size, lambda number: rows[number % len(rows)] | {"id": number})
    yield from traces.ingest(place, max(size // 4, 1), lines)
