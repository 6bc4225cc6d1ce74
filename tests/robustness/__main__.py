"""Run real servers and workers under faults, and check the lease promises."""

import argparse
import asyncio
import signal
import sys
from pathlib import Path

import uvloop

from tests.robustness import harness, report
from tests.robustness.cluster import TYPESCRIPT_WORKER
from tests.robustness.flawed_server import FLAWS
from tests.support.postgres import find_programs

DATABASES = ("postgres", "sqlite")


def parse():
    parser = argparse.ArgumentParser("make robustness ARGS=", description=__doc__)
    parser.add_argument("--database", choices=DATABASES, help="default: one after the other")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=1000, help="at least this many")
    parser.add_argument("--runs", type=int, default=200_000, help="at least this many")
    parser.add_argument("--time-limit", type=float, default=1200, metavar="SECONDS")
    parser.add_argument("--flaw", choices=FLAWS, help="patch it into the servers")
    parser.add_argument("--keep-logs", type=Path, metavar="DIR", help="copy logs and frames there")
    options = parser.parse_args()
    if options.database != "sqlite" and not find_programs():
        parser.error("PostgreSQL is not installed; install it, or pass --database sqlite")
    if not TYPESCRIPT_WORKER.exists():
        parser.error("the TypeScript worker is not built; run `make typescript-worker`")
    return options


async def main(options):
    for number in (signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, asyncio.current_task().cancel)
    is_broken = False
    for database in [options.database] if options.database else DATABASES:
        print(f"\n{database}, seed {options.seed}\n", flush=True)
        logs = options.keep_logs and options.keep_logs / f"{database}-{options.seed}"
        settings = harness.Settings(**vars(options) | {"database": database, "keep_logs": logs})
        outcome = await harness.run(settings)
        print(*report.lines(outcome), sep="\n", flush=True)
        is_broken |= bool(outcome.breaches)
    return is_broken


try:
    sys.exit(uvloop.run(main(parse())))
except (KeyboardInterrupt, asyncio.CancelledError):
    sys.exit("Interrupted.")
