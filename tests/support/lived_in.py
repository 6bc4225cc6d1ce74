"""Gives a server a past in every feature, and leaves work in flight. All of the data is made up."""

import json
from dataclasses import dataclass

from google.protobuf.json_format import MessageToDict

from evalplane.v1 import experiments_pb2, leases_pb2, proposals_pb2
from evalplane.v1.runs_pb2 import Score
from tests.support.raw import failure, item, result
from tests.support.spans import export, of, send, span, usage

DESK, GREETER, TRIAGE = "harness:desk", "harness:greeter", "workflow:triage"
ODD_INPUTS = [2**63 + 1, {"b": 1.0, "a": [None]}, "\x00 and \udc00", "'; -- ñ 猫 🐈", ""]
TRIAL = 'evidence = ["trial"]\n[trial]\noutcome = "helped"\nshare = 0.5\n'


@dataclass
class Past:
    """What is needed to carry on. It is plain JSON."""

    keys: dict
    webhook_secret: str
    sessions: dict  # each sticky key's version of the greeter
    unfinished: int  # an experiment
    held: list  # of its runs: the number, the attempt and the trace id
    gathering: int  # a proposal in a live trial
    waiting: int  # a proposal that waits for a person


def answer(run):
    """Version 1 is right on one item in four, version 3 on none, and the others on all."""
    version = run.version_id.rpartition("@")[2]
    is_right = {"1": len(run.item.input_json) % 4 == 0, "3": False}.get(version, True)
    spans = export(span(1, run.trace_id, name="chat", **usage(20, 5, "house-model")))
    return result(
        run,
        output_json=run.item.input_json,
        scores=[Score(name="correct", value=is_right, comment="as expected" * is_right)],
        spans_otlp=spans.SerializeToString(),
    )


def live_in(api, webhook_url):
    keys = {"admin": api.endpoint.api_key, "app": api.as_role("app").endpoint.api_key}
    revoked = api.CreateKey(roles=["ROLE_WORKER"], name="old laptop", request_id="once")
    api.RevokeKey(id=revoked.key.id)
    keys |= {"revoked": revoked.secret, "other": api.CreateProject(name="other").secret}
    other = api.with_key(keys["other"])
    other.CreateVersion(subject=DESK, content_json='"theirs"', live=True)
    other.import_items([item("theirs")])
    api.CreateSignInLink()
    api.SetPrice(price={"model": "house-model", "input": 1.5, "output": 6})
    api.SetPolicy(toml='protected = ["tools"]')

    _fill_datasets(api)
    waiting = _decide_proposals(api)
    secret = api.CreateWebhook(url=webhook_url).secret
    api.DeleteWebhook(id=api.CreateWebhook(url=webhook_url).webhook.id)
    api.RejectProposal(id=_propose(api, DESK, tools=["shell"]).id, reason="too much")
    gathering, sessions = _start_trial(api)
    _send_traffic(api)
    unfinished, held = _run_experiments(api)
    return Past(keys, secret, sessions, unfinished, held, gathering, waiting)


def _fill_datasets(api):
    sealed = [item("?" * n, expected=n, id=f"q{n}", split="SPLIT_HOLDOUT") for n in range(1, 41)]
    api.Resolve(subject=DESK, bootstrap_json='{"tone": "curt", "tools": []}')
    api.import_items([*sealed, *(item(odd, tags=["odd"]) for odd in ODD_INPUTS)], request_id="i")
    api.import_items([item(ODD_INPUTS[0], expected="corrected")])
    api.CreateVersion(subject=GREETER, content_json='{"hello": "hi"}', live=True, note="first")
    api.import_items([item(n) for n in range(8)], "old", GREETER, holdout_fraction=0.5)
    api.ArchiveDataset(dataset="old")


def _propose(api, subject, **changes):
    request = {"subject": subject, "changes_json": json.dumps(changes), "title": "Try this"}
    return api.SubmitProposal(**request, body="It may help.").proposal


def _decide_proposals(api):
    worker, decided = api.worker("gatekeeper"), []
    for changes in ({"tone": "kind"}, {"tone": "rude"}):
        proposal = _propose(api, DESK, **changes)
        worker.finish(answer)
        decided.append(api.verdict(proposal).state)
    assert decided == [proposals_pb2.PROPOSAL_STATE_PROMOTED, proposals_pb2.PROPOSAL_STATE_REJECTED]
    api.RegradeExperiment(id=api.verdict(proposal).evidence.experiment_id)
    api.worker("grader", regrades=True).finish(result)
    api.CreateVersion(subject=TRIAGE, content_json='{"steps": 1}', live=True)
    undone = _propose(api, TRIAGE, steps=2)
    api.ApproveProposal(id=undone.id, reason="small")
    api.RollBackProposal(id=undone.id, reason="slow")
    return _propose(api, TRIAGE, steps=3).id


def _start_trial(api):
    api.SetPolicy(subject=GREETER, toml=TRIAL)
    api.Resolve(subject=GREETER, sticky_key="regular")
    proposal = _propose(api, GREETER, hello="welcome")
    keys = ["regular", *(f"visitor{n}" for n in range(16))]
    return proposal.id, {k: api.Resolve(subject=GREETER, sticky_key=k).version.number for k in keys}


def _send_traffic(api):
    for key in ("regular", "visitor0"):
        trace_id, named = key.encode().ljust(16), {"session.id": key, "evalplane.input": key}
        inner = span(2, trace_id, parent=1, failed=True, **of(GREETER), **usage(9, 3))
        send(api, span(1, trace_id, **of(TRIAGE, 1), **named), inner)
        for target in ({"sticky_key": key}, {"trace_id": trace_id.hex()}):
            api.SendFeedback(target={"subject": GREETER, **target}, name="helped", value=1)
    send(api, span(1, b"never rated".ljust(16), **of(GREETER), **{"session.id": "visitor1"}))
    api.AddTraceItem(trace_id=b"regular".ljust(16).hex(), dataset="cases")


def _run_experiments(api):
    draft = api.CreateVersion(subject=DESK, content_json='{"tone": "brisk"}').version.number
    design = {"subject": DESK, "dataset": "cases", "candidate": str(draft), "baseline": "1"}
    worker = api.worker("veteran")
    done = api.CreateExperiment(**design).experiment
    worker.finish(lambda run: answer(run) if run.claim.run else failure(run, final=True))
    api.GetReport(id=done.id)
    api.CancelExperiment(id=api.CreateExperiment(**design).experiment.id)
    unfinished = api.CreateExperiment(trials=2, **design).experiment
    runs = worker.claim_now(6)
    worker.complete(*map(answer, runs[:4]))
    worker.keep_alive()
    return unfinished.id, [[r.claim.run, r.claim.attempt, r.trace_id.hex()] for r in runs[4:]]


def read_all(api):
    """What an admin can read, by request."""
    read = {}

    def ask(name, **fields):
        reply = getattr(api, name)(**fields)
        messages = list(reply) if name.startswith("Export") else [reply]
        read[f"{name} {json.dumps(fields)}"] = [MessageToDict(each) for each in messages]
        return messages[0] if messages else None

    for name in ("GetProject", "ListKeys", "ListPrices", "GetPolicy"):
        ask(name)
    for subject in ask("ListSubjects").subjects:
        for name in ("ListVersions", "GetPolicy", "ListFeedback"):
            ask(name, subject=subject.name)
        for number in range(1, subject.versions + 1):
            ask("GetVersion", subject=subject.name, version=str(number))
    for dataset in ask("ListDatasets", include_archived=True).datasets:
        ask("ExportItems", dataset=dataset.name, unseal=True)
    for experiment in api.ListExperiments().experiments:
        ask("ExportRuns", id=experiment.id, unseal=True)
        if experiment.state != experiments_pb2.EXPERIMENT_STATE_RUNNING:
            ask("GetReport", id=experiment.id)
    for proposal in api.ListProposals().proposals:
        ask("GetProposal", id=proposal.id)
    for trace in ask("ListTraces").traces:
        ask("GetTrace", trace_id=trace.id)
    return read


def carry_on(api, past):
    """Check that all that was in flight goes on, and that new work can start."""
    app = api.with_key(past.keys["app"])
    given = {k: app.Resolve(subject=GREETER, sticky_key=k).version.number for k in past.sessions}
    assert given == past.sessions
    app.Resolve(subject=GREETER, sticky_key="newcomer")
    assert api.GetProposal(id=past.gathering).proposal.trial.assigned_sessions == len(given)
    assert (
        api.with_key(past.keys["other"]).GetVersion(subject=DESK).version.content_json == '"theirs"'
    )

    claims = [
        leases_pb2.ClaimId(experiment_id=past.unfinished, run=run, attempt=attempt)
        for run, attempt, _ in past.held
    ]
    worker = api.worker("veteran", claims=claims)
    late = span(7, bytes.fromhex(past.held[0][2]), name="late")
    assert not send(api, late).rejected_spans
    ack = worker.complete(*(result(leases_pb2.AssignedRun(claim=claim)) for claim in claims))
    assert list(ack.stored) == claims
    assert api.GetTrace(trace_id=past.held[0][2]).trace.run.experiment_id == past.unfinished
    repeated = {run.claim.run for run in worker.finish(answer)} & set(range(6))
    finished = api.GetExperiment(id=past.unfinished).experiment
    assert (repeated, finished.state) == (set(), experiments_pb2.EXPERIMENT_STATE_DONE)
    assert len(api.runs(finished)) == finished.planned_runs

    assert api.import_items([item("?")], "more").dataset.holdout_items == 1
    api.ArchiveDataset(dataset="more")
    api.ApproveProposal(id=past.waiting, reason="fine")
    proposal = _propose(api, DESK, tone="warm")
    assert proposal.id > max(past.waiting, past.gathering)
    worker.finish(answer)
    evidence = api.verdict(proposal).evidence
    assert evidence.experiment_id > past.unfinished
    assert evidence.holdout_use > 1
