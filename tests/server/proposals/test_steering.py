"""Submitting, racing, and what people can do."""

import contextlib
import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from google.protobuf import json_format

from evalplane.v1 import proposals_pb2 as pb
from evalplane_server.proposals import verdicts
from tests.support.processes import ServerProcess
from tests.support.raw import RPCS, SUBJECT, Api, item, refused, result

GOOD, BAD = {"skill": 90}, {"skill": 5}


@pytest.mark.parametrize(
    ("status", "saying", "fields"),
    [
        ("NOT_FOUND", "no version 7", {"base_version_id": "7"}),
        (
            "INVALID_ARGUMENT",
            '"harness:other@1" is not one of',
            {"base_version_id": "harness:other@1"},
        ),
        ("INVALID_ARGUMENT", "the change is empty", {"changes_json": "{}"}),
        ("INVALID_ARGUMENT", "the change is empty", {"changes_json": '{"skill": 40, "x": null}'}),
        ("INVALID_ARGUMENT", "must be a JSON object", {"changes_json": "[1]"}),
        ("INVALID_ARGUMENT", "is not JSON", {"changes_json": '{"a": 1e999}'}),
        ("INVALID_ARGUMENT", "has no change", {"changes_json": None}),
        ("INVALID_ARGUMENT", "the title", {"title": ""}),
    ],
)
def test_bad_proposal_is_refused_by_name(api, desk, status, saying, fields):
    with refused(status, saying):
        desk.submit(GOOD, **fields)
    assert len(api.ListVersions(subject=SUBJECT).versions) == 1


def test_same_change_makes_one_proposal_however_it_is_sent(api, desk):
    desk.dataset()
    with ThreadPoolExecutor(6) as pool:
        ids = set(pool.map(lambda n: desk.submit(GOOD, request_id=f"r{n % 2}").id, range(6)))
    whole = api.SubmitProposal(
        subject=SUBJECT, title="t", candidate_json='{"tools":["a"],"skill":90}'
    )
    typed = {"struct_value": {"skill": 90}}

    assert (ids, whole.existed) == ({whole.proposal.id}, True)
    assert api.SubmitProposal(subject=SUBJECT, title="t", changes=typed).existed
    assert len(api.ListProposals().proposals) == len(api.ListExperiments().experiments) == 1
    api.WithdrawProposal(id=whole.proposal.id)
    assert desk.submit(GOOD).id != whole.proposal.id


def test_change_that_was_undone_by_hand_is_proposed_anew(api, desk):
    desk.dataset()
    promoted = desk.decide(GOOD)
    assert desk.submit(GOOD, base_version_id="1").id == promoted.id
    api.SetLiveVersion(subject=SUBJECT, version="1")
    assert desk.state(desk.submit(GOOD)) == "GATHERING"


def test_dry_run_stores_nothing(api, desk):
    desk.dataset()
    rehearsed = desk.submit(GOOD, dry_run=True)
    assert (rehearsed.id, rehearsed.evidence.planned_runs) == (0, 400)
    assert not api.ListProposals().proposals
    assert not desk.worker.claim_now()


def test_two_racing_proposals_cannot_both_win_on_one_base(api, desk):
    desk.dataset()
    racers = [desk.submit({"a": 1}), desk.submit({"b": 1})]

    def better_with_each_field(run):
        return result(run, (len(desk.content(run)) - 2) / 2)

    desk.worker.complete(*map(better_with_each_field, desk.worker.claim_now()))
    while any(desk.state(api.GetProposal(id=p.id).proposal) == "GATHERING" for p in racers):
        desk.worker.finish(better_with_each_field)

    first, second = sorted(map(api.verdict, racers), key=lambda p: p.base_version_id)
    assert (desk.state(first), desk.state(second)) == ("PROMOTED", "PROMOTED")
    assert second.base_version_id == first.candidate_version_id
    assert desk.live() == {"skill": 40, "tools": ["a"], "a": 1, "b": 1}
    experiment = api.GetExperiment(id=second.evidence.experiment_id).experiment
    assert f"{SUBJECT}@{experiment.baseline}" == first.candidate_version_id
    assert second.spent_runs > second.evidence.finished_runs


def test_conflict_waits_for_a_person_and_cannot_be_approved_over_the_new_base(api, desk):
    desk.dataset()
    proposal = desk.submit(GOOD)
    desk.worker.claim_now(1)

    api.CreateVersion(subject=SUBJECT, content_json='{"skill":60,"tools":["a"]}', live=True)

    assert (
        "conflict: version 3 went live, and it also changes skill" in api.verdict(proposal).reason
    )
    assert desk.worker.next("aborts")
    with refused("FAILED_PRECONDITION", "version 3 is live now"):
        api.ApproveProposal(id=proposal.id, reason="sure")
    assert desk.live()["skill"] == 60


def test_proposal_on_an_old_base_is_merged_at_once_or_found_to_be_live(api, desk):
    desk.dataset()
    api.CreateVersion(subject=SUBJECT, content_json='{"skill":40,"tools":["b"]}', live=True)

    merged = desk.submit(GOOD, base_version_id="1")

    assert merged.base_version_id == f"{SUBJECT}@2"
    candidate = api.GetVersion(subject=SUBJECT, version=merged.candidate_version_id).version
    assert json.loads(candidate.content_json) == {"skill": 90, "tools": ["b"]}
    assert desk.state(desk.submit({"tools": ["b"]}, base_version_id="1")) == "ALREADY_LIVE"


def test_held_proposal_goes_live_when_its_submitter_promotes_it(api, desk):
    desk.dataset()
    ci = api.as_role("proposer")
    held = desk.decide(GOOD, hold=True, by=ci)
    assert (desk.state(held), desk.live()["skill"]) == ("HELD", 40)
    with refused("PERMISSION_DENIED", "another key"):
        api.as_role("proposer").PromoteProposal(id=held.id)

    for _ in range(2):
        assert desk.state(ci.PromoteProposal(id=held.id).proposal) == "PROMOTED"

    assert desk.live()["skill"] == 90


def test_held_proposal_needs_fresh_evidence_once_its_base_has_moved(api, desk):
    desk.dataset()
    held = desk.decide(GOOD, hold=True)
    api.CreateVersion(subject=SUBJECT, content_json='{"skill":40,"tools":["b"]}', live=True)

    assert desk.state(api.PromoteProposal(id=held.id).proposal) == "GATHERING"
    desk.worker.finish(desk.answer)

    assert desk.state(api.verdict(held)) == "PROMOTED"
    assert desk.live() == {"skill": 90, "tools": ["b"]}


def test_promote_does_not_get_a_proposal_past_its_gates(api, desk):
    desk.dataset(split="SPLIT_DEV")
    waiting, rejected = desk.decide(GOOD, hold=True), desk.decide(BAD, hold=True)
    assert desk.state(api.PromoteProposal(id=waiting.id).proposal) == "WAITING"
    with refused("FAILED_PRECONDITION", "is rejected"):
        api.PromoteProposal(id=rejected.id)
    assert desk.live()["skill"] == 40


def test_person_approves_a_rejection_with_a_reason_and_rolls_back(api, desk):
    desk.dataset()
    rejected, approver = desk.decide(BAD), api.as_role("approver")
    with refused("INVALID_ARGUMENT", "has not passed improvement; give a reason"):
        approver.ApproveProposal(id=rejected.id, reason=" ")

    approved = approver.ApproveProposal(id=rejected.id, reason="legal asked").proposal
    assert (approved.reason, desk.live()["skill"]) == ("approved against the gates: legal asked", 5)
    approver.RollBackProposal(id=rejected.id, reason="it hurt")

    assert desk.live()["skill"] == 40
    assert desk.state(desk.submit(BAD)) == "ROLLED_BACK"
    events = [e for e in approver.ListAuditEvents().events if e.target == f"proposal {rejected.id}"]
    assert [(e.action.removeprefix("proposal."), e.actor.split()[0]) for e in reversed(events)] == [
        ("submit", "admin"),
        ("reject", "the"),
        ("approve", "approver"),
        ("roll_back", "approver"),
    ]


def merge_onto_another_version(api, desk, proposal):
    api.CreateVersion(subject=SUBJECT, content_json='{"skill":40,"tools":["b"]}', live=True)
    api.ResumeProposal(id=proposal.id)


def lift_the_hold(api, desk, proposal):
    api.PromoteProposal(id=proposal.id)


def gather_evidence(api, desk, proposal):
    desk.dataset()
    api.ResumeProposal(id=proposal.id)


@pytest.mark.parametrize("change", [merge_onto_another_version, lift_the_hold, gather_evidence])
@pytest.mark.parametrize(("verb", "fields"), [("Approve", {"reason": "ok"}), ("Promote", {})])
def test_consent_to_an_earlier_revision_is_refused(api, desk, change, verb, fields):
    read = desk.submit(GOOD, hold=True)
    change(api, desk, read)
    decide = getattr(api, f"{verb}Proposal")

    with refused("FAILED_PRECONDITION", "has changed since you read it"):
        decide(id=read.id, revision=read.revision, **fields)

    assert desk.live()["skill"] == 40
    decide(id=read.id, revision=api.GetProposal(id=read.id).proposal.revision, **fields)


def test_approval_that_is_sent_twice_succeeds_twice(api, desk):
    read = desk.submit(GOOD)
    for _ in range(2):
        approved = api.ApproveProposal(id=read.id, reason="ok", revision=read.revision).proposal
        assert desk.state(approved) == "PROMOTED"


def test_approval_keeps_a_hold(api, desk):
    proposal = desk.submit(GOOD, hold=True)
    for _ in range(2):
        assert desk.state(api.ApproveProposal(id=proposal.id, reason="ok").proposal) == "HELD"
    assert desk.state(api.PromoteProposal(id=proposal.id).proposal) == "PROMOTED"


def test_repeat_puts_an_open_proposal_on_hold_and_takes_over_a_draft(api, desk):
    desk.dataset()
    for bootstrap in ('{"skill":40}', '{"skill":90}'):
        api.Resolve(subject=SUBJECT, bootstrap_json=bootstrap)
    ci = api.as_role("proposer")

    held = desk.decide(GOOD, by=ci, hold=True)

    assert (desk.state(held), len(api.ListProposals().proposals)) == ("HELD", 1)
    assert desk.submit(GOOD).hold
    assert desk.state(ci.PromoteProposal(id=held.id).proposal) == "PROMOTED"


def test_rejected_change_can_be_withdrawn_and_tried_again_unless_a_person_rejected_it(api, desk):
    desk.dataset()
    ci = api.as_role("proposer")
    ci.WithdrawProposal(id=desk.decide(BAD, by=ci).id)

    again = desk.submit(BAD, by=ci)

    assert again.evidence.holdout_use == 2
    api.RejectProposal(id=again.id)
    with refused("PERMISSION_DENIED", "approver"):
        ci.WithdrawProposal(id=again.id)


def test_verdict_counts_for_nothing_if_the_base_moved_while_it_was_worked_out(
    api, desk, monkeypatch, caplog
):
    desk.dataset()
    judge = verdicts.at_look

    def while_the_base_moves(*arguments):
        monkeypatch.setattr(verdicts, "at_look", judge)
        api.CreateVersion(subject=SUBJECT, content_json='{"skill":60}', live=True)
        return judge(*arguments)

    monkeypatch.setattr(verdicts, "at_look", while_the_base_moves)
    proposal = desk.decide(GOOD, lambda run: result(run, desk.is_candidate(run)))

    assert (proposal.reason[:8], desk.live()) == ("conflict", {"skill": 60})
    assert not proposal.evidence.looks
    assert "deciding on proposal" not in caplog.text


def test_huge_diff_is_shown_as_one_change(desk):
    (change,) = desk.submit({f"k{n}": n for n in range(1001)}).diff
    assert not change.path


def test_grpcurl_example_of_the_manual_is_a_valid_request(api, desk):
    page = (Path(__file__).parents[3] / "docs" / "verdicts.md").read_text()
    typed = json_format.Parse(re.search(r"-d '(.*?)'", page, re.S)[1], pb.SubmitProposalRequest())
    typed.subject = SUBJECT
    assert api.call(RPCS["SubmitProposal"], typed).proposal.diff[0].path == ["system"]


def test_rollback_holds_only_while_the_candidate_is_live(api, desk):
    desk.dataset()
    promoted = desk.decide(GOOD)
    api.CreateVersion(subject=SUBJECT, content_json='{"skill":1}', live=True)
    with refused("FAILED_PRECONDITION", "version 3 is live now"):
        api.RollBackProposal(id=promoted.id)


def test_rejecting_a_proposal_stops_its_runs(api, desk):
    desk.dataset()
    proposal = desk.submit(GOOD)
    desk.worker.claim_now(1)
    api.RejectProposal(id=proposal.id, reason="not now")
    assert desk.worker.next("aborts")
    assert not desk.worker.claim_now()
    assert api.ListProposals(state=pb.PROPOSAL_STATE_REJECTED).proposals[0].id == proposal.id


def test_proposer_cannot_choose_the_workers_that_judge_it(api, desk):
    desk.dataset()
    with refused("PERMISSION_DENIED", "role worker"):
        desk.submit(GOOD, by=api.as_role("proposer"), pool="laptop")
    desk.submit(GOOD, pool="laptop")
    assert "--pool laptop" in desk.submit(GOOD).warnings[0]
    desk.policy('experiment.pool = "team"')
    with refused("PERMISSION_DENIED", 'pool "team"'):
        desk.submit(BAD, pool="laptop")


def test_proposal_of_another_project_is_not_found(api, desk):
    proposal = desk.submit(GOOD)
    other = api.with_key(api.CreateProject(name="other").secret)
    for verb in ("Get", "Promote", "Approve", "Reject", "Withdraw", "Resume", "RollBack"):
        with refused("NOT_FOUND"):
            getattr(other, f"{verb}Proposal")(id=proposal.id)


def test_proposal_goes_on_after_a_kill_at_each_look(tmp_path, database_url):
    server = ServerProcess(tmp_path, database_url)
    with server, contextlib.closing(Api(server.endpoint)) as api:
        api.CreateVersion(subject=SUBJECT, content_json="{}", live=True)
        api.import_items([item(n) for n in range(200)], holdout_fraction=1)
        proposal = api.SubmitProposal(subject=SUBJECT, changes_json='{"a":1}', title="t").proposal
    given = []
    for _ in range(2):
        with server, contextlib.closing(Api(server.endpoint)) as api:
            worker = api.worker()
            runs = worker.claim_now()
            # Ties up to the first look, and wins from there to the second.
            worker.complete(*(result(run, given != [] and "@2" in run.version_id) for run in runs))
            given += runs
    with server, contextlib.closing(Api(server.endpoint)) as api:
        given += api.worker().finish(lambda run: result(run, "@2" in run.version_id))
        decided = api.verdict(proposal)

    assert decided.state == pb.PROPOSAL_STATE_PROMOTED
    assert [look.items for look in decided.evidence.looks][:2] == [20, 30]
    assert len(given) == decided.spent_runs == 2 * decided.evidence.looks[-1].items
