"""Prints the tables of docs/benchmarks.md. Run it on an otherwise idle machine."""

import argparse
import os
import sys
import tempfile

from benchmarks import in_app, leases, targets, trials, verdicts, wide
from benchmarks.setting import Setting
from tests.support.postgres import find_programs, throwaway_postgres

ROWS = {
    "targets": targets.NAMES,
    "throughput": targets.THROUGHPUT,
    "wide": list(wide.CASES),
    "in-app": [],
    "leases": [],
    "verdicts": [],
    "trials": [],
}

parser = argparse.ArgumentParser(
    prog="python -m benchmarks",
    usage="%(prog)s [TABLE] [ROW ...] [options]",
    description=__doc__,
    epilog=" ".join(f"Rows of {name}: {', '.join(ROWS[name])}." for name in ("targets", "wide")),
)
parser.add_argument(
    "names", nargs="*", help=f"a table ({', '.join(ROWS)}; by default the first), then its rows"
)
parser.add_argument("--size", type=int, help="runs, items or proposals, as the table has it")
parser.add_argument("--rounds", type=int, help="of targets: 3, or 1 with --quick")
parser.add_argument("--quick", action="store_true", help="tiny sizes, to try targets or wide")
parser.add_argument("--sqlite", action="store_true", help="wide on SQLite, not PostgreSQL")
options = parser.parse_intermixed_args()

names = options.names
table = names.pop(0) if names and names[0] in ROWS else "targets"
if unknown := [name for name in names if name not in ROWS[table]]:
    parser.error(
        f"{table} has no row {unknown[0]}; its rows are {', '.join(ROWS[table]) or 'fixed'}"
    )

if table == "verdicts":
    verdicts.measure(options.size or 2_000)
elif table == "trials":
    trials.measure(options.size or 1_000)
elif not find_programs():
    sys.exit("This benchmark starts its own PostgreSQL, and none is installed.")
else:
    with throwaway_postgres() as postgres, tempfile.TemporaryDirectory() as scratch:
        # The user's own settings must not redirect a measurement, nor their folders be written to.
        for name in list(os.environ):
            if name.startswith(("EVALPLANE_", "INSPECT_", "OTEL_")) and "_TEST_" not in name:
                del os.environ[name]
        os.environ |= {"EVALPLANE_CACHE_DIR": scratch, "XDG_DATA_HOME": scratch}
        setting = Setting(postgres, options.rounds or (1 if options.quick else 3), options.quick)
        if table == "leases":
            leases.measure(postgres, options.size or 1_000)
        elif table == "in-app":
            in_app.measure(postgres)
        elif table == "wide":
            wide.measure(setting, names or ROWS[table], options.sqlite)
        else:
            targets.measure(setting, names or ROWS[table], options.size or setting.sized(50_000))
