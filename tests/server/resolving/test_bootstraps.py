import json
from concurrent.futures import ThreadPoolExecutor

from evalplane.v1 import proposals_pb2
from tests.support.raw import SUBJECT, item, refused


def resolve(api, bootstrap, subject=SUBJECT):
    return api.Resolve(subject=subject, bootstrap_json=json.dumps(bootstrap)).version


def test_racing_bootstraps_make_one_version_and_then_one_proposal(api):
    app = api.as_role("app")
    with ThreadPoolExecutor(8) as pool:
        for content in ({"tone": "curt"}, {"tone": "kind"}):
            assert {v.number for v in pool.map(resolve, [app] * 8, [content] * 8)} == {1}

    assert len(api.ListVersions(subject=SUBJECT).versions) == 2
    assert len(api.ListProposals().proposals) == 1


def test_changed_bootstrap_proposes_its_difference_and_spends_nothing_until_started(api):
    app = api.as_role("app")
    resolve(app, {"system": "old", "model": "a"})
    api.import_items([item(n) for n in range(5)])
    api.CreateVersion(subject=SUBJECT, content_json='{"system":"promoted","model":"a"}', live=True)

    resolve(app, {"system": "old", "model": "b"})
    resolve(app, {"model": "a", "system": "old"})  # a process that has not been deployed yet

    (proposal,) = api.ListProposals().proposals
    assert [change.path for change in api.GetProposal(id=proposal.id).proposal.diff] == [["model"]]
    api.CreateVersion(subject=SUBJECT, content_json='{"system":"again","model":"a"}', live=True)
    api.PromoteProposal(id=proposal.id)
    worker = api.worker()
    assert not worker.claim_now()
    with refused("PERMISSION_DENIED", "approver"):
        api.as_role("proposer").ResumeProposal(id=proposal.id)
    resumed = api.as_role("approver").ResumeProposal(id=proposal.id).proposal
    assert resumed.state == proposals_pb2.PROPOSAL_STATE_GATHERING
    assert worker.claim_now()


def test_proposers_bootstrap_makes_nothing_live(api):
    with refused("NOT_FOUND"):
        resolve(api.as_role("proposer"), {})


def test_watch_pushes_each_change_of_the_live_version(api):
    watch = api.as_role("app").WatchLive(subjects=[SUBJECT, "harness:not-yet"])
    resolve(api, {"n": 1})
    assert next(watch).version.number == 1
    api.CreateVersion(subject=SUBJECT, content_json='{"n":2}', live=True)
    assert next(watch).version.content_json == '{"n":2}'
    api.SetLiveVersion(subject=SUBJECT, version="1")
    assert next(watch).version.number == 1
    watch.cancel()


def test_agents_workflow_is_registered_under_its_harness(api):
    app = api.as_role("app")
    with refused("NOT_FOUND", SUBJECT):
        resolve(app, {}, "workflow:desk/refund")
    for subject in (
        SUBJECT,
        "harness:Desk",
        "workflow:desk/refund",
        "workflow:Desk/other",
        "workflow:desk",
    ):
        resolve(app, {}, subject)

    assert [s.name for s in app.ListAgentWorkflows(harness=SUBJECT).subjects] == [
        "workflow:desk/refund"
    ]
