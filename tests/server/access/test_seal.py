"""Plants a canary in every part of a holdout item and its runs, and looks for it everywhere."""

import contextlib
import itertools
import logging

import grpc
import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from evalplane.v1 import experiments_pb2 as pb
from evalplane.v1.runs_pb2 import Score
from tests.support.raw import RPCS, SUBJECT, failure, item, refused, result
from tests.support.spans import export, of, send, span

CANARY = "c4nary"
PARTS = ("id", "tag", "input", "expected", "output", "comment", "error", "score", "span", "otlp")
HOLDOUT = "SPLIT_HOLDOUT"

# The least role that each RPC takes. An RPC that is missing here fails the test.
LEAST_ROLE = {
    "reader": "GetProject GetVersion Resolve WatchLive ListAgentWorkflows",
    "app": "Export SendFeedback RetractFeedback",
    "worker": "Work",
    "proposer": """CreateVersion ListVersions ListSubjects GetDataset ListDatasets AddItems
        ImportItems ListItems ExportItems CreateExperiment GetExperiment ListExperiments
        WatchExperiment CancelExperiment ResumeExperiment GetReport ListRuns ExportRuns
        RegradeExperiment
        ListRegressions ListWorkers GetPolicy SubmitProposal GetProposal ListProposals
        WatchProposal PromoteProposal WithdrawProposal ResumeProposal ListTraces GetTrace
        AddTraceItem ListPrices ListFeedback StopTrial CreateSignInLink""",
    "approver": "SetLiveVersion ListAuditEvents ApproveProposal RejectProposal RollBackProposal",
    "admin": """CreateProject CreateKey ListKeys RevokeKey CreateDataset ArchiveDataset
        UpdateItems SetPolicy Prune
        SetPrice CreateWebhook ListWebhooks DeleteWebhook""",
}
INCLUDES = {
    "app": ["reader", "app"],
    "worker": ["reader", "app", "worker"],
    "proposer": ["reader", "proposer"],
    "approver": ["reader", "proposer", "approver"],
    "admin": list(LEAST_ROLE),
}


_DRY_RUN = {"title": ["t"], "changes_json": ['{"n":0}', '{"n":99}'], "dry_run": [True]}


def reflected_rpcs(api):
    database = ProtoReflectionDescriptorDatabase(api.channel)
    pool = DescriptorPool(database)
    services = [name for name in database.get_services() if not name.startswith("grpc.")]
    return [RPCS[rpc.name] for name in services for rpc in pool.FindServiceByName(name).methods]


def planted(run):
    if run.claim.run % 7 == 0:
        return failure(run, "GRADER", f"{CANARY}-error", final=True)
    scores = [
        Score(name="correct", value=run.version_id.endswith("@1"), comment=f"{CANARY}-comment")
    ]
    if run.claim.run == 1:
        scores.append(Score(name=f"{CANARY}-score", value=1))
    spans = export(span(1, name=f"{CANARY}-span", **{"evalplane.input": CANARY}))
    return result(
        run, output_json=f'"{CANARY}-output"', scores=scores, spans_otlp=spans.SerializeToString()
    )


def plant(api):
    """Leave holdout experiments and proposals in several states, and return all their ids."""
    sealed = {"expected": f"{CANARY}-expected", "tags": [f"{CANARY}-tag"], "split": HOLDOUT}
    api.import_items(
        [item(f"{CANARY}-input {n}", id=f"{CANARY}-id{n}", **sealed) for n in range(30)]
    )
    api.CancelExperiment(id=api.experiment(1).id)
    api.SetLiveVersion(subject=SUBJECT, version="1")
    design = {"subject": SUBJECT, "dataset": "cases", "candidate": "2", "baseline": "1"}
    worker = api.worker()
    done = api.CreateExperiment(split=HOLDOUT, **design).experiment
    traced = worker.finish(planted)[1].trace_id
    marked = {"evalplane.run.trace_id": traced.hex()}
    late = export(span(2, traced, name=f"{CANARY}-otlp"), span(3, b"r" * 16, name=CANARY, **marked))
    assert not api.call(RPCS["Export"], late).partial_success.rejected_spans
    paused = api.CreateExperiment(split=HOLDOUT, **design).experiment
    worker.complete(
        *(failure(r, "INFRASTRUCTURE", f"{CANARY}-error") for r in worker.claim_now(20))
    )
    assert api.settled(paused).state == pb.EXPERIMENT_STATE_PAUSED

    outcomes = [
        planted,
        lambda run: result(run, scores=[Score(name=f"{CANARY}-score")]),
        lambda run: result(run, scores=[Score(name=f"{CANARY}-{run.item.number}", value=1)]),
        lambda run: result(run, 0, scores=[Score(name="correct", value=0, comment=CANARY)]),
        lambda run: failure(run, "AGENT", f"{CANARY}-error", final=True),
        lambda run: failure(run, "INFRASTRUCTURE", f"{CANARY}-error"),
    ]
    for n, outcome in enumerate(outcomes):
        proposal = api.SubmitProposal(
            subject=SUBJECT, changes_json=f'{{"n":{n}}}', title="t"
        ).proposal
        worker.finish(outcome)
        experiment_id = api.verdict(proposal).evidence.experiment_id
    ids = list(range(done.id - 1, experiment_id + 1))
    return {
        "id": ids,
        "experiment_id": [None, done.id],
        "trace_id": [traced.hex(), (b"r" * 16).hex()],
    }


def requests_for(rpc, ids, unseal):
    """Every mix of real values for the fields that the request has."""
    choices = {
        **ids,
        "dataset": ["cases"],
        "subject": [SUBJECT],
        "split": [0, 1, 2],
        "status": [0, 3],
        "tag": ["", f"{CANARY}-tag"],
        "score": ["", "correct", "typo"],
        "numbers": [[], [0, 1]],
        "candidate": ["2"],
        "reason": ["because"],
        "name": ["", f"{CANARY}-span"],
        "older_than": [{"seconds": 0}],
        "unseal": unseal,
    }
    names = [name for name in choices if name in rpc.input_type.fields_by_name]
    if rpc.name != "ListTraces" and "name" in names:
        names.remove("name")
    if rpc.name == "SubmitProposal":
        names, choices = ["subject", "title", "changes_json", "dry_run"], choices | _DRY_RUN
    for values in itertools.product(*(choices[name] for name in names)):
        with contextlib.suppress(TypeError):
            yield GetMessageClass(rpc.input_type)(**dict(zip(names, values, strict=True)))


def answer(api, rpc, request):
    try:
        reply = api.call(rpc, iter([request]) if rpc.client_streaming else request, timeout=30)
        return "OK", str(list(reply) if rpc.server_streaming else reply)
    except grpc.RpcError as refusal:
        return refusal.code().name, refusal.details()


def sweep(api, ids, unseal):
    """Each RPC's statuses, and all that the replies said."""
    statuses, said = {}, []
    # Reads go first, so that they meet the data as it was planted.
    rpcs = sorted(
        reflected_rpcs(api),
        key=lambda rpc: not rpc.name.startswith(("Get", "List", "Export", "Watch")),
    )
    for rpc in rpcs:
        answers = [answer(api, rpc, request) for request in requests_for(rpc, ids, unseal)]
        statuses[rpc.name] = {
            details for status, details in answers if status == "PERMISSION_DENIED"
        }
        assert answers
        assert "INTERNAL" not in dict(answers), rpc.name
        said += [details for _, details in answers]
    return statuses, "\n".join(said)


@pytest.mark.parametrize("role", INCLUDES)
def test_no_rpc_shows_the_holdout_or_admits_the_wrong_role(api, caplog, role):
    caplog.set_level(logging.DEBUG, "evalplane")
    ids, caller = plant(api), api.as_role(role)

    denials, said = sweep(caller, ids, unseal=[False] if role == "admin" else [False, True])

    assert CANARY not in said + caplog.text
    assert set(denials) == set(" ".join(LEAST_ROLE.values()).split())
    let_in = {name for name, details in denials.items() if f"call {name}," not in "".join(details)}
    assert let_in == {name for held in INCLUDES[role] for name in LEAST_ROLE[held].split()}
    assert "no access rule" not in said


def test_another_projects_admin_reaches_nothing_by_any_rpc(api):
    ids = plant(api)
    api.Resolve(subject=SUBJECT, sticky_key=CANARY)
    api.SendFeedback(target={"subject": SUBJECT, "sticky_key": CANARY}, name=CANARY, value=1)
    api.CreateVersion(subject=SUBJECT, content_json=f'"{CANARY}"', note=CANARY)
    api.CreateKey(roles=["ROLE_APP"], name=CANARY)
    api.CreateWebhook(url=f"https://{CANARY}.invalid", events=["proposal.rolled_back"])
    api.SetPrice(price={"model": CANARY})
    api.SetPolicy(subject=SUBJECT, toml=f"protected = ['{CANARY}']")
    api.worker(CANARY)
    send(api, span(1, name=CANARY, **of(SUBJECT)))
    # With the same names, so that a look-up that forgot the project would find ours.
    stranger = api.with_key(api.CreateProject(name="other").secret)
    stranger.Resolve(subject=SUBJECT, bootstrap_json="{}")
    stranger.import_items([item(1)])

    def ours():
        lists = (
            api.ListKeys,
            api.ListProposals,
            api.ListExperiments,
            api.ListDatasets,
            api.ListTraces,
        )
        return [
            str(call()) for call in (*lists, api.ListWebhooks, api.ListPrices, api.ListAuditEvents)
        ]

    before = ours()
    _, said = sweep(stranger, ids, unseal=[False, True])

    assert CANARY not in said
    assert ours() == before


def test_admin_who_unseals_sees_every_part_and_is_audited(api):
    _, said = sweep(api, plant(api), unseal=[True])

    assert [part for part in PARTS if f"{CANARY}-{part}" not in said] == []
    events = api.ListAuditEvents(page_size=1000).events
    assert {event.detail for event in events if event.action == "holdout.unseal"} >= {
        "listed items",
        "exported items",
        "listed runs",
        "exported runs",
        "listed regressions",
        "read the report",
        "listed traces",
        "read the trace",
    }


def test_holdout_figures_are_shown_only_at_the_end(api):
    experiment, worker = api.experiment(12, split=HOLDOUT), api.worker()
    proposer = api.as_role("proposer")
    worker.complete(*map(result, worker.claim_now(11)))

    report = proposer.GetReport(id=experiment.id).report
    assert [field.name for field, _ in report.ListFields()] == ["withheld"]

    worker.finish()
    assert proposer.GetReport(id=experiment.id).report.candidate.scores[0].mean == 1


def test_holdout_figures_need_ten_items(api):
    experiment = api.experiment(9, split=HOLDOUT)
    api.worker().finish()
    assert api.GetReport(id=experiment.id, unseal=True).report.candidate.scores
    assert "10 items" in api.GetReport(id=experiment.id).report.withheld


def test_figure_that_few_holdout_items_carry_is_left_out(api):
    experiment = api.experiment(12, split=HOLDOUT)
    api.worker().finish(
        lambda run: result(run, usage={"cost_usd": 1} if run.claim.run < 9 else None)
    )
    assert not api.GetReport(id=experiment.id).report.candidate.HasField("cost_usd")


def test_figures_of_a_score_are_left_out_where_few_items_carry_them(api):
    experiment = api.experiment(12, split=HOLDOUT, baseline="1", trials=2)

    def outcome(run):
        n, is_candidate = int(run.item.input_json), run.version_id.endswith("@2")
        if is_candidate and (n, run.trial, run.claim.attempt) == (0, 0, 1):
            return failure(run)
        is_scored = (n < 3 or run.trial == 0) if is_candidate else n < 3
        return result(run, 0.737) if is_scored else result(run, scores=[])

    api.worker().finish(outcome)

    report = api.GetReport(id=experiment.id).report
    (candidate,), (baseline,) = report.candidate.scores, report.baseline.scores
    assert (candidate.HasField("mean"), len(candidate.pass_k)) == (True, 1)
    assert not candidate.HasField("mean_after_retries")
    assert not baseline.HasField("mean")
    assert not report.comparisons


def test_only_an_admin_starts_or_steers_a_holdout_experiment(api):
    experiment, approver = api.experiment(1, split=HOLDOUT), api.as_role("approver")
    with refused("PERMISSION_DENIED", "holdout"):
        approver.CreateExperiment(subject=SUBJECT, dataset="cases", candidate="1", split=HOLDOUT)
    for steer in (approver.CancelExperiment, approver.ResumeExperiment):
        with refused("PERMISSION_DENIED", "holdout"):
            steer(id=experiment.id)
    assert len(api.ListExperiments().experiments) == 1
