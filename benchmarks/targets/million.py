"""One experiment of a million items, from import to report, beside one of a tenth the size."""

import re
import statistics
from pathlib import Path
from typing import NamedTuple

from benchmarks import peers, plane
from benchmarks.targets.row import Row
from evalplane.v1.experiments_pb2 import EXPERIMENT_STATE_RUNNING

SMALL_RUNS, SMALL_SAMPLES = 50, 9
LINEAR, FLAT = ("≥", 0.8), ("≤", 1.5)


class Figures(NamedTuple):
    """Rates are per second, and a peak is the server's, in MiB, from its start to that step."""

    import_rate: float
    import_peak: float
    export_rate: float
    export_peak: float
    start_rate: float
    run_rate: float
    run_peak: float
    report_seconds: float
    report_peak: float
    alone_ms: float
    behind_ms: float


def peak(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


def small_milliseconds(client, behind=None):
    """The median time of a small experiment, over those that end before `behind` does."""
    samples = []
    for _ in range(SMALL_SAMPLES):
        seconds, experiment = plane.timed(plane.finish, client, "small")
        assert experiment.finished_runs == SMALL_RUNS
        samples.append(1000 * seconds)
        if behind and client.get_experiment(behind.id).state != EXPERIMENT_STATE_RUNNING:
            # The first is kept: a small experiment that is starved ends only after the large one.
            samples = samples[:-1] or samples
            break
    return statistics.median(samples)


def figures(database_url, items):
    with plane.fresh_server(database_url) as (client, server):
        client.create_version(plane.SUBJECT, {})
        importing, _ = plane.timed(plane.upload, client, items)
        imported = items / importing, peak(server)
        exporting, count = plane.timed(plane.count, client.export_items("bench"))
        assert count == items
        exported = items / exporting, peak(server)

        plane.upload(client, SMALL_RUNS, "small")
        # In its own process, so that the small experiment's client does not wait for its GIL.
        with plane.worker_processes(client, plane.worker_command("async_run")):
            alone = small_milliseconds(client)
            starting, large = plane.timed(plane.start, client)
            draining, (behind, _) = plane.timed(
                lambda: (small_milliseconds(client, large), client.wait_for_experiment(large.id))
            )
        ran = items / starting, items / draining, peak(server)
        reporting, _ = plane.timed(plane.check_stored, client, large)
        return Figures(*imported, *exported, *ran, reporting, peak(server), alone, behind)


def rows(setting):
    new, items = setting.postgres.new_database, setting.sized(1_000_000)
    tenth = Figures(*setting.medians(lambda: figures(new(), items // 10)))
    whole = figures(new(), items)
    once = f"{items:,} items, one run"

    for what, unit, figure, target in [
        ("Import", "items/s", "import_rate", LINEAR),
        ("Server's peak memory after import", "MiB", "import_peak", FLAT),
        ("Export", "items/s", "export_rate", LINEAR),
        ("Server's peak memory after export", "MiB", "export_peak", FLAT),
        ("Starting the experiment", "items/s", "start_rate", None),
        ("Running it", "runs/s", "run_rate", LINEAR),
        ("Server's peak memory after the runs", "MiB", "run_peak", FLAT),
        ("Server's peak memory after the report", "MiB", "report_peak", FLAT),
    ]:
        ours, reference = getattr(whole, figure), getattr(tenth, figure)
        yield Row(f"{what}, {once}", unit, ours, f"{items // 10:,} items", reference, target)

    running = items / whole.run_rate
    yield Row(f"The report, {once}", "s", whole.report_seconds, "its runs", running, ("≤", 0.05))
    what = f"{SMALL_RUNS} runs behind {items:,}, median of up to {SMALL_SAMPLES}"
    yield Row(what, "ms", whole.behind_ms, "alone", whole.alone_ms, ("≤", 3))
    theirs = peers.figure("pgqueuer", new(), items, "enqueue")
    yield Row(
        f"Import, {once}", "items/s", whole.import_rate, "PgQueuer's enqueue", theirs, ("≥", 0.5)
    )
