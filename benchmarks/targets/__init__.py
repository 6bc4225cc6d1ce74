"""Each target for speed, beside its reference from the same run."""

import itertools

from benchmarks import markdown
from benchmarks.targets import commands, million, pages, rates, waiting

OTHERS = {
    "slots": waiting.slots,
    "dispatch": waiting.dispatch,
    "looks": waiting.looks,
    "million": million.rows,
    "pages": pages.rows,
    "help": commands.help_text,
    "cold": commands.cold_experiment,
}
THROUGHPUT = ["postgres", "postgres-512", "sqlite", "def"]
NAMES = [*rates.ROWS, *OTHERS]


def measure(setting, names, runs):
    print(f"\nMedians of {setting.rounds}, on PostgreSQL, unless a row says otherwise.")
    markdown.header("Name", "What", "evalplane", "Reference", "Ratio", "Target", "Result")
    of_rates = rates.rows(setting, [name for name in names if name in rates.ROWS], runs)
    others = ((name, row) for name in names if name in OTHERS for row in OTHERS[name](setting))
    for name, row in itertools.chain(of_rates, others):
        markdown.line(name, *row.cells())
