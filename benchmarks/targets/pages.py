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

    Its few failed, invalid and traced runs come last, where a scan would find them latest,
    and its ten worst regressions lie far apart.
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
        is_worst = position % (self._runs // 20) == 0
        score = 1 if not is_wrong else 0 if is_worst else 0.01
        return result(run, score, output_json=output, spans_otlp=SPANS * (from_end <= 20))


def work(worker, agent, most=math.inf):
    while most > 0 and (runs := worker.claim_now(min(BATCH, most))):
        worker.complete(*map(agent, runs))
        most -= len(runs)


def pages(client, api, runs):
    """Each page's name, its path and what happens between its views, as soon as it can be seen."""
    plane.upload(client, runs // 2)
    for content in ({"tone": "old"}, {"tone": "new"}):
        client.create_version(plane.SUBJECT, content, live=content["tone"] == "old")
    worker, agent = api.worker(subjects=[plane.SUBJECT]), Agent(runs)
    experiment = plane.start(client, baseline=1)
    path = f"/experiments/{experiment.id}"

    work(worker, agent, runs * 8 // 10)
    yield "experiment, running", path, lambda: work(worker, agent, 10)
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
        yield name, page, None

    proposal = client.propose(plane.SUBJECT, changes={"tone": "newer"}, title="A newer tone")
    while proposal.state == PROPOSAL_STATE_GATHERING:
        work(worker, agent)
        proposal = client.get_proposal(proposal.id)
    assert proposal.evidence.finished_runs == runs, proposal
    yield "proposal", f"/proposals/{proposal.id}", None
    yield "subject", f"/subjects/{plane.SUBJECT}", None
    yield "proposal's experiment", f"/experiments/{proposal.evidence.experiment_id}", None
    yield "inbox", "/", None


def tour(stack, database_url, runs):
    """A reader on a new server, and its pages. A first project has had the templates compiled."""
    address = f"127.0.0.1:{free_port()}"
    options = ["--http-listen", address, "--lease", "1h"]  # the worker sends no heartbeats
    admin, _ = stack.enter_context(plane.fresh_server(database_url, *options))

    def project(name, size):
        key = admin.create_project(name).secret
        client = stack.enter_context(evalplane.Client(admin.endpoint.address, key))
        reader = stack.enter_context(Reader(f"http://{address}"))
        reader.sign_in(key=key)
        api = stack.enter_context(contextlib.closing(Api(client.endpoint)))
        return ((reader, *page) for page in pages(client, api, size))

    for reader, _, path, _ in project("warm-up", SMALL_RUNS // 2):
        reader.read(path)
    return project("measured", runs)


def milliseconds(setting, large_runs):
    """By page and view, at both sizes. The sizes take turns, so that noise meets both."""
    found = {}
    with contextlib.ExitStack() as stack:
        tours = [tour(stack, setting.postgres.new_database(), n) for n in (SMALL_RUNS, large_runs)]
        for small, large in zip(*tours, strict=True):
            views = [[view(*large), view(*small)] for _ in range(1 + LATER_VIEWS)]
            found[f"{large[1]}, first view"] = views[0]
            found[f"{large[1]}, later views"] = medians(views[1:])
    return found


def view(reader, _, path, afterwards):
    seconds, _ = plane.timed(reader.read, path)
    if afterwards:
        afterwards()
    return 1000 * seconds


def medians(pairs):
    return [statistics.median(times) for times in zip(*pairs, strict=True)]


def rows(setting):
    large_runs = setting.sized(200_000, least=SMALL_RUNS)
    rounds = [milliseconds(setting, large_runs) for _ in range(setting.rounds)]
    for page in rounds[0]:
        large, small = medians(found[page] for found in rounds)
        what = f"Page at {large_runs:,} runs: {page}"
        yield Row(what, "ms", large, f"{SMALL_RUNS:,} runs", small, FLAT)
