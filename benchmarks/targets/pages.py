"""The console's pages for an experiment of 200,000 runs, beside those for one of 2,000."""

import contextlib
import json
import math
import statistics

import evalplane
from benchmarks import plane
from benchmarks.targets.row import Row
from evalplane.v1.proposals_pb2 import PROPOSAL_STATE_GATHERING
from tests.console.reader import Reader
from tests.support.postgres import free_port
from tests.support.raw import Api, failure, result
from tests.support.spans import export, span

SMALL_RUNS, LATER_VIEWS, BATCH = 2_000, 9, 500
FLAT = ("≤", 3)
SPANS = export(span(1, name="turn"), span(2, name="model", parent=1)).SerializeToString()


class Agent:
    """A little better as the candidate: enough to keep a proposal looking to its last item.

    Its few failed, invalid and traced runs come last, where a scan would find them latest.
    """

    def __init__(self, runs):
        self._runs = runs
        self._gain = 1.9 * math.sqrt(0.2 / (runs / 2))

    def __call__(self, run):
        number, is_candidate = run.claim.run, not run.version_id.endswith("@1")
        position, from_end = number // 2, self._runs - number
        if 20 < from_end <= 40:
            return failure(run, "AGENT" if position % 2 else "GRADER", final=True)
        tenth, kind = divmod(position, 10)
        is_extra_win = kind == 2 and int((tenth + 1) * 10 * self._gain) > int(
            tenth * 10 * self._gain
        )
        is_wrong = kind == 0 if is_candidate else kind == 1 or is_extra_win
        output = json.dumps(f"The answer to item {position} is {'not ' * is_wrong}known.")
        return result(run, not is_wrong, output_json=output, spans_otlp=SPANS * (from_end <= 20))


def work(worker, agent, most=math.inf):
    while most > 0 and (runs := worker.claim_now(min(BATCH, most))):
        worker.complete(*map(agent, runs))
        worker.heartbeat()
        most -= len(runs)


def first_and_later(reader, path, between=lambda: None):
    """In milliseconds: one view, and the median of those after it."""
    times = []
    for _ in range(1 + LATER_VIEWS):
        times.append(1000 * plane.timed(reader.read, path)[0])
        between()
    return times[0], statistics.median(times[1:])


def views(client, api, reader, runs):
    """Each page's times, as soon as there is something on it to see."""
    plane.upload(client, runs // 2)
    for content in ({"tone": "old"}, {"tone": "new"}):
        client.create_version(plane.SUBJECT, content, live=content["tone"] == "old")
    worker, agent = api.worker(subjects=[plane.SUBJECT]), Agent(runs)
    experiment = plane.start(client, baseline=1)
    path = f"/experiments/{experiment.id}"

    work(worker, agent, runs * 8 // 10)
    times = {"experiment, running": first_and_later(reader, path, lambda: work(worker, agent, 10))}
    work(worker, agent)
    assert client.get_experiment(experiment.id).finished_runs == runs
    trace = next(client.list_traces(experiment_id=experiment.id))
    for name, page in {
        "experiment": path,
        "items": f"{path}?show=items",
        "runs": f"{path}?show=runs",
        "last runs": f"{path}?show=runs&page={runs - 51}",
        "failed runs": f"{path}?show=failed",
        "invalid runs": f"{path}?show=invalid",
        "run": f"{path}/runs/{runs - 1}",
        "trace": f"/traces/{trace.id}",
        "experiments": "/experiments",
        "dataset": "/datasets/bench",
    }.items():
        times[name] = first_and_later(reader, page)

    proposal = client.propose(plane.SUBJECT, changes={"tone": "newer"}, title="A newer tone")
    while proposal.state == PROPOSAL_STATE_GATHERING:
        work(worker, agent)
        proposal = client.get_proposal(proposal.id)
    assert proposal.evidence.finished_runs == runs, proposal
    for name, page in {
        "proposal": f"/proposals/{proposal.id}",
        "subject": f"/subjects/{plane.SUBJECT}",
        "proposal's experiment": f"/experiments/{proposal.evidence.experiment_id}",
        "inbox": "/",
    }.items():
        times[name] = first_and_later(reader, page)
    return times


def measured(database_url, runs):
    address = f"127.0.0.1:{free_port()}"
    with plane.fresh_server(database_url, "--http-listen", address) as (admin, _):
        # The first project only warms the server up, so that no view pays for compiling templates.
        for project, size in (("warm-up", SMALL_RUNS // 2), ("measured", runs)):
            key = admin.create_project(project).secret
            with (
                evalplane.Client(admin.endpoint.address, key) as client,
                contextlib.closing(Api(client.endpoint)) as api,
                Reader(f"http://{address}") as reader,
            ):
                reader.sign_in(key=key)
                times = views(client, api, reader, size)
    return times


def rows(setting):
    large_runs = setting.sized(200_000, least=SMALL_RUNS)
    small, large = (
        [measured(setting.postgres.new_database(), runs) for _ in range(setting.rounds)]
        for runs in (SMALL_RUNS, large_runs)
    )
    for page in large[0]:
        for which, view in enumerate(("first view", "later views")):
            ours, reference = (
                statistics.median(times[page][which] for times in rounds)
                for rounds in (large, small)
            )
            what = f"Page of {large_runs:,} runs: {page}, {view}"
            yield Row(what, "ms", ours, f"{SMALL_RUNS:,} runs", reference, FLAT)
