"""Prints the tables of docs/benchmarks.md. Run it on an otherwise idle machine."""

import argparse
import sys

from benchmarks import in_app, leases, scale, throughput, trials, verdicts
from tests.support.postgres import find_programs, throwaway_postgres

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
tables = ["throughput", "scale", "in-app", "leases", "verdicts", "trials"]
parser.add_argument("table", nargs="?", choices=tables, default="throughput")
parser.add_argument("--size", type=int, help="runs, items or proposals, as the table has it")
parser.add_argument("--rounds", type=int, default=3)
options = parser.parse_args()

if options.table == "verdicts":
    verdicts.measure(options.size or 2_000)
elif options.table == "trials":
    trials.measure(options.size or 1_000)
elif not find_programs():
    sys.exit("This benchmark starts its own PostgreSQL, and none is installed.")
else:
    with throwaway_postgres() as postgres:
        if options.table == "throughput":
            throughput.measure(postgres, options.size or 50_000, options.rounds)
        elif options.table == "leases":
            leases.measure(postgres, options.size or 1_000)
        elif options.table == "in-app":
            in_app.measure(postgres)
        else:
            scale.measure(postgres, options.size or 100_000)
