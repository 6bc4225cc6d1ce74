import pytest
from sqlalchemy import func, select, update

from evalplane.v1 import retention_pb2 as pb
from evalplane_server.db import Moment, metadata
from evalplane_server.experiments.tables import runs
from evalplane_server.retention import evidence, pruning, steps
from tests.cli.conftest import cli, use_server  # noqa: F401
from tests.support import lived_in
from tests.support.raw import SUBJECT, item, refused
from tests.support.sites import Site, webhook_receiver
from tests.support.spans import of, send, span

DAY = 86_400
# What a running server writes by itself.
RESTLESS = {"expiry_clock", "streams", "demand", "outbox", "webhooks"}


def prune(api, seconds=0, **fields):
    *_, gone = api.Prune(older_than={"seconds": seconds}, **fields)
    return {field.name: count for field, count in gone.ListFields()}


def rate(api, **target):
    api.SendFeedback(target={"subject": SUBJECT, **target}, name="liked", value=1)


def ended(api, items=3, **design):
    experiment = api.experiment(items, **design)
    api.worker().finish(lived_in.answer)
    return experiment


def experiment_ids(api):
    return [experiment.id for experiment in api.ListExperiments().experiments]


@pytest.fixture(autouse=True)
def small_steps(monkeypatch):
    monkeypatch.setattr(steps, "ROWS_AT_ONCE", 3)
    monkeypatch.setattr(steps, "SPANS_AT_ONCE", 2)


@pytest.fixture
def site(tmp_path, database_url):
    return Site(tmp_path / "server", database_url)


def settled_rows(site):
    return {name: rows for name, rows in site.dump().items() if name not in RESTLESS}


def test_pruning_everything_leaves_every_decision_its_evidence(api, site):
    with webhook_receiver(204) as receiver:
        past = lived_in.live_in(api, receiver.url)
        read, before = lived_in.read_all(api), settled_rows(site)

        forecast = prune(api, dry_run=True)
        assert settled_rows(site) == before
        gone = prune(api)

        assert gone == forecast == {"feedback": 2, "traces": 1, "experiments": 2, "runs": 12}
        after = settled_rows(site)
        lost = {name: len(set(before[name]) - set(after[name])) for name in before}
        assert {name: count for name, count in lost.items() if count} == {
            "feedback": 2,
            "experiments": 2,
            "planned_items": 12,
            "runs": 12,
            "failed_attempts": 1,
            "reports": 2,
            "traces": 1 + 11,
            "spans": 2 + 11,
            "trace_subjects": 2 + 11,
        }
        assert after["remains"] == []
        still = lived_in.read_all(api)
        changed = {request.split()[0] for request in still if still[request] != read[request]}
        assert changed == {"ListFeedback", "ListTraces"}
        left = api.ListFeedback(subject=lived_in.GREETER).feedback
        assert [each.sticky_key for each in left] == ["visitor0"] * 2
        assert api.GetTrace(trace_id=b"visitor0".ljust(16).hex()).spans
        finish, start = prunings(api)
        assert start.target == "feedback, traces, experiments older than 0:00:00"
        assert finish.detail == "feedback: 2, traces: 1, experiments: 2, runs: 12"
        lived_in.carry_on(api, past)


def prunings(api):
    return [event for event in api.ListAuditEvents().events if event.action.startswith("prune.")]


def test_only_what_is_old_enough_and_asked_for_goes(api, site):
    def pass_two_days(tx):
        for table in metadata.sorted_tables:
            if moments := {c: c - 2 * DAY for c in table.c if c.type is Moment}:
                tx.execute(update(table).values(moments))

    def send_traces(numbers):
        send(api, *(span(1, bytes([n]) * 16, **of(SUBJECT)) for n in numbers))

    ended(api)
    send_traces(range(1, 9))
    rate(api, trace_id="01" * 16)
    site.write(pass_two_days)
    recent = [ended(api).id for _ in range(2)]
    send_traces([9])
    rate(api, trace_id="02" * 16)

    assert prune(api, 3 * DAY) == {}
    assert prune(api, DAY, only=[pb.PRUNABLE_TRACES]) == {"traces": 6}
    assert prune(api, DAY) == {"feedback": 1, "traces": 1, "experiments": 1, "runs": 3}
    assert experiment_ids(api) == recent[::-1]
    production = api.ListTraces(source="TRACE_SOURCE_PRODUCTION").traces
    assert [trace.id for trace in production] == ["09" * 16, "02" * 16]


def test_pruned_trace_that_arrives_again_starts_afresh(api):
    send(api, span(1, **of(SUBJECT)), span(2))

    assert prune(api) == {"traces": 1}

    assert not api.ListTraces().traces
    send(api, span(1))
    assert len(api.GetTrace(trace_id=span(1).trace_id.hex()).spans) == 1


def test_traces_of_a_proposals_or_a_holdouts_runs_are_neither_pruned_nor_counted(api):
    api.experiment(3, split="SPLIT_HOLDOUT", subject="harness:sealed", dataset="sealed")
    api.CreateVersion(subject=SUBJECT, content_json="{}", live=True)
    api.import_items([item(1)])
    api.SubmitProposal(subject=SUBJECT, changes_json='{"a":1}', title="t")
    api.worker(subjects=[SUBJECT, "harness:sealed"]).finish(lived_in.answer)
    before = api.ListTraces(unseal=True).traces

    assert prune(api) == {}

    assert {trace.version_id.partition("@")[0] for trace in before} == {SUBJECT, "harness:sealed"}
    assert api.ListTraces(unseal=True).traces == before


def test_experiments_that_someone_may_need_stay(api):
    ended(api, split="SPLIT_HOLDOUT", subject="harness:desk", dataset="sealed")
    api.import_items([item(f"dev {n}") for n in range(3)])
    api.SetLiveVersion(subject=SUBJECT, version="1")
    proposal = api.SubmitProposal(subject=SUBJECT, changes_json='{"n":1}', title="t").proposal
    api.WithdrawProposal(id=proposal.id)

    def start(candidate, pool="default"):
        design = {"subject": SUBJECT, "dataset": "cases", "candidate": candidate, "pool": pool}
        return api.CreateExperiment(**design).experiment.id

    start(proposal.candidate_version_id)
    start("2", pool="nobody")
    spare = start("2")
    start("2")
    api.worker().finish()
    before = experiment_ids(api)

    prune(api)

    assert set(before) - set(experiment_ids(api)) == {spare}


def test_experiments_that_came_before_a_version_was_made_live_by_hand_stay(api):
    as_candidate = ended(api)
    api.CreateVersion(subject=SUBJECT, content_json="3")
    api.SetLiveVersion(subject=SUBJECT, version="2")
    as_baseline = api.CreateExperiment(
        subject=SUBJECT, dataset="cases", candidate="3", baseline="1"
    )
    api.worker("second").finish()
    api.SetLiveVersion(subject=SUBJECT, version="1")
    _, newest = ended(api), ended(api)

    assert prune(api)["experiments"] == 1

    assert experiment_ids(api) == [newest.id, as_baseline.experiment.id, as_candidate.id]


def test_experiment_stays_while_a_regrade_needs_its_outputs(api):
    source = ended(api)
    regrade = api.RegradeExperiment(id=source.id).experiment
    newest = ended(api)

    assert prune(api) == {}

    assert len(api.worker("grader", regrades=True).finish()) == 3
    assert api.settled(regrade).finished_runs == 3
    prune(api), prune(api)
    assert experiment_ids(api) == [newest.id]


def test_every_column_that_names_an_experiment_either_keeps_it_or_goes_with_it():
    known = {f"{table.name}.experiment_id" for table in evidence.parts_of_an_experiment()}
    known |= {str(column) for column in evidence.referrers()} | {"traces.experiment_id"}
    columns = (str(column) for table in metadata.tables.values() for column in table.c)

    assert {name for name in columns if "experiment" in name.partition(".")[2]} <= known
    assert "holdout_uses.experiment_id" in map(str, evidence.referrers())


def test_experiment_vanishes_whole_and_a_killed_prune_is_finished_later(api, site, monkeypatch):
    old, kept = ended(api, 10), ended(api, 10)

    async def killed(_):
        raise RuntimeError

    with monkeypatch.context() as patch, refused("INTERNAL"):
        patch.setattr(pruning, "clear_remains", killed)
        prune(api)

    with refused("NOT_FOUND"):
        api.GetReport(id=old.id)
    assert {trace.run.experiment_id for trace in api.ListTraces().traces} == {kept.id}
    assert [event.action for event in prunings(api)] == ["prune.stop", "prune.start"]
    count = select(func.count()).select_from(runs)
    assert site.write(lambda tx: tx.scalar(count)) == 20
    prune(api)
    assert site.write(lambda tx: tx.scalar(count)) == 10


def test_another_project_is_neither_pruned_nor_counted(api):
    other = api.with_key(api.CreateProject(name="other").secret)
    ended(api), ended(api)
    send(api, span(1, **of(SUBJECT)))
    rate(api, trace_id=span(1).trace_id.hex())

    assert prune(other) == {}
    assert prune(api, dry_run=True) == {"feedback": 1, "traces": 1, "experiments": 1, "runs": 3}


@pytest.mark.parametrize("database_url", [None])
def test_request_without_an_age_or_with_an_unknown_kind_is_refused(api):
    for fields in ({}, {"older_than": {"seconds": -1}}, {"older_than": {}, "only": [9]}):
        with refused("INVALID_ARGUMENT"):
            list(api.Prune(**fields))
    assert not prunings(api)


@pytest.mark.parametrize("database_url", [None])
def test_command_says_what_would_go_and_what_went(api, cli, use_server):  # noqa: F811
    use_server(api.endpoint)
    ended(api), ended(api)
    send(api, span(1))

    assert cli("prune --older-than 90").code == 2
    assert cli("prune --older-than 0s --dry-run").out == (
        "Would delete 0 ratings, 1 production trace and 1 experiment with 3 runs.\n"
    )
    gone = cli("prune --older-than 0s --only traces --json").json
    assert gone == {"feedback": 0, "traces": 1, "experiments": 0, "runs": 0}
