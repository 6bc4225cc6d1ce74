"""Each feature through each interface, at one size and at ten times that. One run of each.

A case is a generator. Given a `Place` and a size, it yields a `Step` for each thing that it timed.
"""

import contextlib
import functools

import evalplane
from benchmarks import markdown, plane
from benchmarks.wide import lists, runs, sessions, traces, verdicts
from benchmarks.wide.case import Place, Skipped
from tests.support.postgres import free_port

FACTOR = 10
TOLERANCE = 1.5

# Each case with its smaller size, and the least size that it can have.
CASES = {
    "sessions": (sessions.keys_and_feedback, 100, 2),
    "traces": (traces.ingest_and_search, 300, 3),
    "lists": (lists.of_records, 50, 2),
    "long-lists": (lists.of_results, 1_000, 10),
    "proposal": (verdicts.proposal, 1_000, 100),
    "suite": (verdicts.suite, 2, 1),
    "200-bytes": (runs.shaped, 1_000, 1),
    "tau-bench": (runs.conversations, 200, 1),
    "1-mb": (functools.partial(runs.shaped, padding=1_000_000), 10, 1),
    "50-scores": (functools.partial(runs.shaped, scores=50), 500, 1),
    "far-worker": (runs.far_worker, 1_000, 1),
    "far-database": (runs.far_database, 2_000, 1),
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
                yield from CASES[name][0](Place(client, http, setting.postgres), size)

        yield steps


def cells(small, large):
    growth = large.seconds / small.seconds
    is_steep = growth > TOLERANCE * large.count / small.count
    return (
        small.what,
        f"{small.count:,} in {markdown.number(1000 * small.seconds)} ms",
        f"{large.count:,} in {markdown.number(1000 * large.seconds)} ms",
        markdown.number(large.count / large.seconds),
        f"**{growth:.1f}, faster than its job**" if is_steep else f"{growth:.1f}",
    )


def measure(setting, names, sqlite):
    print(f"\nOne run of each, on {'SQLite' if sqlite else 'PostgreSQL'}.")
    if not runs.has_typescript_worker():
        print("The TypeScript worker is left out: `make typescript-worker` builds it.")
    markdown.header("Name", "What", "Small", "Ten times the data", "Per second, there", "Growth")
    # Two servers, so that everything around the larger case is ten times as large too.
    with server(setting, sqlite) as on_small, server(setting, sqlite) as on_large:
        for name in names:
            size = setting.sized(*CASES[name][1:])
            try:
                smaller = list(on_small(name, size))
            except Skipped as reason:
                markdown.line(name, f"Skipped: {reason}", *[""] * 4)
                continue
            for small, large in zip(smaller, on_large(name, FACTOR * size), strict=True):
                markdown.line(name, *cells(small, large))
