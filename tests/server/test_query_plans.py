"""What a query reads follows its answer, however much else the tables hold."""

import contextlib
import functools
import itertools

from sqlalchemy import text

from evalplane.v1.datasets_pb2 import SPLIT_DEV, SPLIT_HOLDOUT
from evalplane.v1.experiments_pb2 import ListRunsRequest
from evalplane.v1.feedback_pb2 import ListFeedbackRequest, SendFeedbackRequest
from evalplane.v1.resolving_pb2 import ResolveRequest
from evalplane.v1.traces_pb2 import ListTracesRequest
from evalplane_server import subjects
from evalplane_server.access import Sight
from evalplane_server.experiments import runs, trace_ids
from evalplane_server.paging import Page
from evalplane_server.resolving import answering
from evalplane_server.traces import searching
from evalplane_server.traces.tables import trace_subjects, traces
from evalplane_server.trials import feedback, lifecycle, tables
from tests.support.raw import SUBJECT, result

ROWS = 5_000
MOST_READ = ROWS // 25
NAMED = 1, SUBJECT
OLD_ID = trace_ids.of_run(9, 10**6, 0).hex()

# What these look for is among the oldest rows, where a walk from the newest comes last.
SEARCHES = [
    ({}, 6),
    ({"session": "s3"}, 1),
    ({"session": "s3", "subject": SUBJECT, "source": "TRACE_SOURCE_PRODUCTION"}, 1),
    ({"name": "rare"}, 1),
    ({"name": "rare", "subject": SUBJECT}, 1),
    ({"name": "usual", "page_token": "30"}, 6),
    ({"failed": True}, 1),
    ({"failed": True, "subject": SUBJECT, "source": "TRACE_SOURCE_PRODUCTION"}, 1),
    ({"subject": "harness:rare"}, 1),
    ({"subject": SUBJECT, "version": "1", "unseal": True}, 6),
    ({"unseal": True}, 6),
    ({"source": "TRACE_SOURCE_PRODUCTION"}, 6),
    ({"source": "TRACE_SOURCE_EXPERIMENT", "page_token": str(ROWS // 3)}, 0),
    ({"experiment_id": 1}, 6),
    ({"experiment_id": 1, "run": ROWS // 3 + 5}, 1),
    ({"run": -1}, 0),
    ({"run": 2**62}, 0),
    ({"since": {"seconds": 150}, "unseal": True}, 3),
    ({"since": {"seconds": 150}, "subject": SUBJECT}, 0),
    ({"since": {"seconds": 150}, "name": "usual", "unseal": True}, 3),
]
LISTS = [
    ({}, 5),
    ({"name": "rare"}, 1),
    ({"name": "resolved", "sticky_key": "s4"}, 1),
    ({"name": "resolved", "trace_id": "ab" * 16}, 0),
]


def fill(tx):
    """Traces a minute apart, a third each of production, dev and holdout; and as many sessions."""
    now, trace_rows = tx.now(), []
    for n in range(ROWS):
        experiment, at = 3 * n // ROWS or None, now - 60 * (ROWS - 1 - n)
        run = (experiment, n, 1) if experiment else (None, None, None)
        trace_id = trace_ids.of_run(9, n if experiment else 10**6 + n, 0)
        summary = "rare" if n == 1 else "usual", SUBJECT, 1, f"s{n}", at, 1, 1, n == 2, 0, 0, 0
        split = SPLIT_HOLDOUT if experiment == 2 else SPLIT_DEV
        trace_rows.append((n + 1, 1, trace_id, at, split, *run, *summary))
    tx.insert_rows(traces, trace_rows)
    used = [(SUBJECT if n else "harness:rare", n + 1, 1, False) for n in range(ROWS)]
    tx.insert_rows(trace_subjects, used)
    said = [(-n, 1, f"s{n}", "", "resolved", 1, "", 1, now) for n in range(4, ROWS)]
    tx.insert_rows(tables.feedback, [*said, (-ROWS, 1, "s", "", "rare", 1, "", 1, now)])
    resolve(tx, *(f"s{n}" for n in range(ROWS)))


def search(tx, request):
    return searching.search(tx, Sight(1, request.unseal), request, Page.of(request))


def resolve(tx, *keys):
    return answering.for_sessions(tx, NAMED, [ResolveRequest(sticky_key=key) for key in keys])


def rate(tx):
    targets = {"sticky_key": "s3"}, {"trace_id": OLD_ID}
    return feedback.send(
        tx, NAMED, [SendFeedbackRequest(target=t, name="resolved") for t in targets]
    )


def judge(tx):
    tx.execute(
        text("UPDATE trial_sessions SET assigned_at = 0 WHERE trial_id = 1 AND position < 5")
    )
    tx.execute(tables.trials.update().values(judged=0, tally_json='{"share":0.5,"alpha":0.05}'))
    trial = tx.one(tables.trials.select())
    return range(lifecycle.judge(tx, trial, subjects.find(tx, *NAMED), 0).sessions)


def queries():
    """Each with its name and the length of its answer."""
    for filters, length in SEARCHES:
        request = ListTracesRequest(page_size=5, **filters)
        yield filters, length, functools.partial(search, request=request)
    for filters, length in LISTS:
        request = ListFeedbackRequest(subject=SUBJECT, page_size=5, **filters)
        yield filters, length, lambda tx, r=request: feedback.list_feedback(tx, 1, r).feedback
    numbers = itertools.count()
    yield "resolve", 2, lambda tx: resolve(tx, "s3", f"new{next(numbers)}")
    yield "feedback", 2, rate
    yield "judge", 5, judge


@contextlib.contextmanager
def rows_read(tx):
    """Yield a list that ends up with their number. SQLite counts steps, about ten to a row."""
    read = []
    if tx.connection.dialect.name == "sqlite":
        driver, steps = tx.connection.connection.driver_connection, []
        driver.set_progress_handler(lambda: steps.append(1), 10)
        yield read
        driver.set_progress_handler(None, 0)
        read.append(len(steps))
    else:
        so_far = text(
            "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class "
            "WHERE relnamespace = 'public'::regnamespace"
        )
        before = tx.scalar(so_far)
        yield read
        read.append(tx.scalar(so_far) - before)


def too_much_read(tx):
    found = {}
    for name, length, query in queries():
        with rows_read(tx) as read:
            assert len(query(tx)) == length, name
        if read[0] > MOST_READ:
            found[str(name)] = read[0]
    return found


def test_searches_sessions_and_feedback_read_only_what_they_need(api, backstage, database_url):
    api.Resolve(subject=SUBJECT, bootstrap_json="{}")
    api.SetPolicy(toml='evidence = ["trial"]\ntrial = { outcome = "resolved", sessions = 99999 }')
    api.SubmitProposal(subject=SUBJECT, changes_json='{"a":1}', title="t")

    def under_each_planner(tx):
        if database_url:
            tx.execute(text("SET LOCAL plan_cache_mode = force_generic_plan"))
        for *_, query in queries():
            query(tx)
        fill(tx)
        found = {"planned for empty tables": too_much_read(tx)}
        if database_url:
            tx.execute(text("DISCARD PLANS"))
            found["no statistics"] = too_much_read(tx)
            tx.execute(text("ANALYZE"))
            found["any values"] = too_much_read(tx)
            tx.execute(text("SET LOCAL plan_cache_mode = force_custom_plan"))
            found["these values"] = too_much_read(tx)
        return {planner: steep for planner, steep in found.items() if steep}

    assert backstage.write(under_each_planner) == {}


def test_runs_that_lie_far_apart_are_read_without_those_between(api, backstage):
    experiment, worker = api.experiment(ROWS), api.worker()
    while given := worker.claim_now(1000):
        worker.complete(*map(result, given))
    request = ListRunsRequest(id=experiment.id, numbers=[3, ROWS // 2, ROWS - 1])

    def listed(tx):
        with rows_read(tx) as read:
            found = runs.list_runs(tx, Sight(1, False), request).runs
        return [run.number for run in found], read[0]

    numbers, read = backstage.write(listed)
    assert numbers == request.numbers
    assert read < MOST_READ
