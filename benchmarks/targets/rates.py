"""Runs per second, beside the peers and beside our own plainest case."""

import statistics

from benchmarks import agents, peers, plane, workload
from benchmarks.targets.row import Row

PLAIN, BATCHED, BEST = "plain PgQueuer", "hand-batched PgQueuer", "PgQueuer's best"
INSPECT, NO_OP = "Inspect AI", "async no-op"

# What each row measures, and its references with their targets.
ROWS = {
    "postgres": ("Concurrency 64", {PLAIN: ("≥", 2), BATCHED: (">", 1)}),
    "postgres-512": ("Concurrency 512", {BEST: ("≥", 2)}),
    "sqlite": ("SQLite, concurrency 64", {INSPECT: ("≥", 50), PLAIN: None}),
    "def": ("A plain `def` run function", {NO_OP: ("≥", 1 / 3)}),
    "spans": (f"{agents.SPANS} spans a run", {NO_OP: ("≥", 1 / 5)}),
    "history": ("After {finished:,} finished experiments", {NO_OP: ("≥", 0.8)}),
    "at-once": ("{at_once} experiments at once", {NO_OP: ("≥", 0.8)}),
}

# Slow contenders get a share of the runs.
FEWER = {"spans": 5, INSPECT: 10}


def runs_per_second(
    database_url,
    runs,
    run=agents.async_run,
    concurrency=workload.CONCURRENCY,
    traced=False,
    finished=0,
    at_once=1,
):
    with plane.fresh_server(database_url) as (client, _):
        client.create_version(plane.SUBJECT, {})
        if finished:
            plane.upload(client, 10, "earlier")
            with plane.worker(client):
                for _ in range(finished):
                    assert plane.finish(client, "earlier").finished_runs == 10
        plane.upload(client, runs // at_once)
        experiments = [plane.start(client) for _ in range(at_once)]
        worker = plane.worker(client, agents.traced(client.tracer) if traced else run, concurrency)

        def drain():
            with worker:
                return sum(client.wait_for_experiment(e.id).finished_runs for e in experiments)

        seconds, drained = plane.timed(drain)
        for experiment in experiments:
            plane.check_stored(client, experiment)
        if traced:
            assert sum(trace.spans for trace in client.list_traces()) == runs * agents.SPANS
    return drained / seconds


def rows(setting, names, runs):
    """Yield each of these names with each of its rows."""
    new = setting.postgres.new_database
    finished, at_once = setting.sized(1_000), setting.sized(100, least=10)
    contenders = {
        PLAIN: lambda size: peers.figure("pgqueuer", new(), size, "plain"),
        BATCHED: lambda size: peers.figure("pgqueuer", new(), size, "batched"),
        BEST: lambda size: peers.figure("pgqueuer", new(), size, "best"),
        INSPECT: lambda size: peers.figure("inspect", "rate", size),
        "postgres": lambda size: runs_per_second(new(), size),
        "postgres-512": lambda size: runs_per_second(new(), size, concurrency=512),
        "sqlite": lambda size: runs_per_second(None, size),
        "def": lambda size: runs_per_second(new(), size, run=agents.sync_run),
        "spans": lambda size: runs_per_second(new(), size, traced=True),
        "history": lambda size: runs_per_second(new(), size, finished=finished),
        "at-once": lambda size: runs_per_second(new(), size, at_once=at_once),
    }
    rates = {name: [] for name in contenders}

    def size_of(name):
        return max(runs // FEWER.get(name, 1), 1)

    def median_after(rounds, name):
        name = "postgres" if name == NO_OP else name
        while len(rates[name]) < rounds:
            rates[name].append(contenders[name](size_of(name)))
        return statistics.median(rates[name])

    # Rounds, not blocks, so that a slow minute falls on every contender.
    for rounds in range(1, setting.rounds + 1):
        for name in names:
            what, references = ROWS[name]
            what = f"{what.format(finished=finished, at_once=at_once)}, {size_of(name):,} runs"
            for other, target in references.items():
                ours, theirs = median_after(rounds, name), median_after(rounds, other)
                if rounds == setting.rounds:
                    label = f"{other} ({size_of(other):,} runs)"
                    yield name, Row(what, "runs/s", ours, label, theirs, target)
