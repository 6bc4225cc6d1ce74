"""How long workers wait for the server: between runs, for a first run, and at a look."""

import queue
import statistics
import time

from benchmarks import agents, peers, plane, proposals, workload
from benchmarks.targets.row import Row

WORKERS, SLOTS = 10, 500


def slots(setting):
    """Only the time asked for counts as busy, so a sleep that ends late counts as waiting."""
    runs = setting.sized(40_000, least=2 * SLOTS)
    command = plane.worker_command("sleeping_run", SLOTS // WORKERS)
    with plane.fresh_server(setting.postgres.new_database()) as (client, _):
        client.create_version(plane.SUBJECT, {})
        plane.upload(client, runs)

        def busy_slots():
            seconds, experiment = plane.timed(client.wait_for_experiment, plane.start(client).id)
            plane.check_stored(client, experiment)
            return [runs * agents.SLEEP_SECONDS / seconds]

        with plane.worker_processes(client, command, WORKERS):
            (busy,) = setting.medians(busy_slots)
    what = f"Busy slots, with {runs:,} runs that sleep 100 ms on {WORKERS} worker processes"
    yield Row(what, "slots", busy, "all", SLOTS, ("≥", 0.95))


def dispatch(setting):
    samples, starts, seconds = setting.sized(50, least=3), queue.Queue(), []

    async def run(run):
        starts.put(time.perf_counter())
        return agents.sync_run(run)

    with plane.fresh_server(setting.postgres.new_database()) as (client, _):
        client.create_version(plane.SUBJECT, {})
        plane.upload(client, 1)
        with plane.worker(client, run):
            for pause in workload.idle_pauses(samples):
                time.sleep(pause)
                sent = time.perf_counter()
                experiment = plane.start(client)
                seconds.append(starts.get(timeout=60) - sent)
                plane.check_stored(client, client.wait_for_experiment(experiment.id))
    ours = 1000 * statistics.median(seconds[-samples:])
    theirs = peers.figure("pgqueuer", setting.postgres.new_database(), samples, "dispatch")
    what = f"From starting an experiment to its first run, median of {samples}"
    yield Row(what, "ms", ours, "PgQueuer's idle dispatch", theirs, ("≤", 2))


def looks(setting):
    items = setting.sized(25_000)

    def one_proposal():
        with plane.fresh_server(setting.postgres.new_database()) as (client, _):
            timing = proposals.through_every_look(client, items)
        return max(timing.looks), sum(timing.looks), timing.runs

    slowest, together, runs = setting.medians(one_proposal)
    what = f"The slowest look of a proposal on {items:,} items"
    yield Row(what, "s", slowest, "all of its runs", runs, ("≤", 0.05))
    yield Row("All of its looks together", "s", together, "all of its runs", runs)
