"""Prints the tables of docs/benchmarks.md. Run it on an otherwise idle machine."""

import argparse
import sys

from benchmarks import scale, throughput
from tests.support.postgres import find_programs, throwaway_postgres

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("table", nargs="?", choices=["throughput", "scale"], default="throughput")
parser.add_argument("--runs", type=int, help="default: 50,000, or 100,000 for scale")
parser.add_argument("--rounds", type=int, default=3)
options = parser.parse_args()

if not find_programs():
    sys.exit("The benchmarks start their own PostgreSQL, and none is installed.")
with throwaway_postgres() as postgres:
    if options.table == "throughput":
        throughput.measure(postgres, options.runs or 50_000, options.rounds)
    else:
        scale.measure(postgres, options.runs or 100_000)
