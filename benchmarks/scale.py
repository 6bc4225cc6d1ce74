"""Each step's time, and the server's peak memory, at one size and at ten times that."""

import re
from pathlib import Path

from benchmarks import plane


def steps(database_url, runs):
    with plane.fresh_server(database_url) as (client, server):
        figures = {}
        figures["Import, s"], _ = plane.timed(lambda: plane.upload(client, runs))
        figures["Export, s"], _ = plane.timed(lambda: sum(1 for _ in client.export_items("bench")))
        figures["Start, s"], experiment = plane.timed(lambda: plane.start(client))
        figures["Drain, s"], _ = plane.timed(lambda: plane.drain(client, experiment))
        figures["Report, s"], _ = plane.timed(lambda: plane.check_stored(client, experiment))
        status = Path(f"/proc/{server.pid}/status").read_text()
        figures["Server's peak, MiB"] = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024
    return figures


def measure(postgres, runs):
    rows = {
        f"{name}, {size:,}": steps(database(), size)
        for name, database in (("SQLite", lambda: None), ("PostgreSQL", postgres.new_database))
        for size in (runs, 10 * runs)
    }
    columns = next(iter(rows.values()))
    print(f"\n| Items | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    for name, figures in rows.items():
        print(f"| {name} | {' | '.join(f'{value:.3g}' for value in figures.values())} |")
