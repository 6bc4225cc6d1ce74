"""Runs per second, beside PgQueuer on the same PostgreSQL."""

import statistics
import subprocess
from pathlib import Path

from benchmarks import plane

PEER_PYTHON = Path(__file__).parents[1] / ".venv-pgqueuer" / "bin" / "python"
PLAIN = "PgQueuer, plain"


def pgqueuer(url, runs, mode):
    command = [PEER_PYTHON, "-m", "benchmarks.pgqueuer_peer", url, str(runs), mode]
    return float(subprocess.check_output(command))


def measure(postgres, runs, rounds):
    new = postgres.new_database
    contenders = {
        PLAIN: lambda: pgqueuer(new(), runs, "plain"),
        "PgQueuer, hand-batched": lambda: pgqueuer(new(), runs, "batched"),
        "evalplane, PostgreSQL": lambda: plane.runs_per_second(new(), runs),
        "evalplane, SQLite": lambda: plane.runs_per_second(None, runs),
        "evalplane, PostgreSQL, plain `def`": lambda: plane.runs_per_second(
            new(), runs, run=plane.sync_run
        ),
        "evalplane, PostgreSQL, concurrency 512": lambda: plane.runs_per_second(
            new(), runs, concurrency=512
        ),
    }
    # Rounds, not blocks, so that a slow minute falls on every contender.
    rates = [{name: run() for name, run in contenders.items()} for _ in range(rounds)]
    medians = {name: statistics.median(rate[name] for rate in rates) for name in contenders}
    print(f"\n| {runs:,} runs, median of {rounds} | Runs/s | Times plain PgQueuer |\n|---|---|---|")
    for name, median in medians.items():
        print(f"| {name} | {median:,.0f} | {median / medians[PLAIN]:.2f} |")
