"""Each feature through each interface, at one size and at ten times that. One run of each.

A case is a generator. Given a `Place` and a size, it yields a `Step` for each thing that it timed.
"""

import contextlib
import functools
import statistics
import sys
import traceback

import evalplane
from benchmarks import markdown, plane
from benchmarks.wide import far, lists, runs, sessions, traces, verdicts
from benchmarks.wide.case import ASYNC, CLI, STUBS, SYNC, Place, Skipped
from tests.support.postgres import free_port

FACTOR = 10
TOLERANCE = 1.5
COLUMNS = (SYNC, ASYNC, STUBS, CLI)

# Each case with its smaller size, and the least size that it can have.
CASES = {
    "sessions": (sessions.keys_and_feedback, 40, 2),
    "watches": (sessions.watches, 100, 1),
    "traces": (traces.ingest_and_search, 300, 3),
    "lists": (lists.of_records, 30, 2),
    "long-lists": (lists.of_results, 1_000, 10),
    "proposal": (verdicts.proposal, 1_000, 100),
    "suite": (verdicts.suite, 2, 1),
    "200-bytes": (runs.small, 1_000, 1),
    "tau-bench": (runs.conversations, 200, 1),
    "1-mb": (runs.large, 10, 1),
    "50-scores": (functools.partial(runs.shaped, scores=50), 500, 1),
    "far-worker": (far.from_the_server, 500, 1),
    "far-database": (far.from_the_database, 500, 1),
}


@contextlib.contextmanager
def server(setting, sqlite):
    """Yield a function that runs a case there, in a project of its own."""
    http = f"127.0.0.1:{free_port()}"
    url = None if sqlite else setting.postgres.new_database()
    with plane.fresh_server(url, "--http-listen", http) as (admin, _):

        def steps(name, size):
            key = admin.create_project(f"case-{name}").secret
            with evalplane.Client(admin.endpoint.address, key) as client:
                return list(CASES[name][0](Place(client, http, setting.postgres), size))

        yield steps


def rates(steps):
    """By door. Of several steps through one door, the slowest."""
    return {door: min(s.rate for s in steps if s.door == door) for _, door, *_ in steps}


def cells(pairs):
    """For the smaller and the larger steps of one row."""
    small, large = map(rates, zip(*pairs, strict=True))
    shown = {door: markdown.number(rate) for door, rate in large.items()}
    usual = [shown.pop(door, "") for door in COLUMNS]
    growth = statistics.median(small[door] / large[door] for door in large)
    return (
        f"{max(larger.count for _, larger in pairs):,}",
        *usual,
        ", ".join(f"{door} {rate}" for door, rate in shown.items()),
        f"**{growth:.1f}**" if growth > TOLERANCE else f"{growth:.1f}",
    )


def show(name, smaller, larger):
    rows = {}
    for small, large in zip(smaller, larger, strict=True):
        rows.setdefault(small.what, []).append((small, large))
    for number, (what, pairs) in enumerate(rows.items()):
        markdown.line("" if number else name, what, *cells(pairs))


def measure(setting, names, sqlite):
    print(
        f"\nPer second, in one run on {'SQLite' if sqlite else 'PostgreSQL'}. The CLI's figures "
        "include its start, except for a worker.\nGrowth is the time for one, against that with a "
        "tenth of the data: the row's median."
    )
    if not runs.has_typescript_worker():
        print("The TypeScript worker is left out: `make typescript-worker` builds it.")
    markdown.header("Case", "What", "How many", *COLUMNS, "Others", "Growth")
    failed, blanks = [], [""] * (len(COLUMNS) + 3)
    # Two servers, so that everything around the larger case is ten times as large too.
    with server(setting, sqlite) as on_small, server(setting, sqlite) as on_large:
        for name in names:
            size = setting.sized(*CASES[name][1:])
            try:
                show(name, on_small(name, size), on_large(name, FACTOR * size))
            except Skipped as reason:
                markdown.line(name, f"Skipped: {reason}", *blanks)
            except (AssertionError, evalplane.EvalplaneError):
                # Such as a resolve that a stalled machine made fall back. The other cases stand.
                traceback.print_exc()
                markdown.line(name, "Failed", *blanks)
                failed.append(name)
    if failed:
        sys.exit(f"These cases failed: {' '.join(failed)}")
