from concurrent.futures import ThreadPoolExecutor

import pytest

from evalplane_server.trials import sessions
from evalplane_server.trials.tables import sessions as session_table
from tests.support.raw import SUBJECT, refused
from tests.support.spans import of, send, span

SESSION = {"subject": SUBJECT, "sticky_key": "s"}


@pytest.fixture
def proposal(api):
    api.Resolve(subject=SUBJECT, bootstrap_json="{}")
    api.SetPolicy(toml='evidence = ["trial"]\ntrial = { outcome = "resolved", share = 0.5 }')
    return api.SubmitProposal(subject=SUBJECT, changes_json='{"a":1}', title="t").proposal


def test_processes_that_race_for_a_key_get_one_version_and_count_once(api, proposal):
    def resolve(n):
        return n % 10, api.Resolve(subject=SUBJECT, sticky_key=f"k{n % 10}").version.number

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(resolve, sorted(range(60), key=lambda n: n % 10)))) == 10
    assert api.GetProposal(id=proposal.id).proposal.trial.assigned_sessions == 10


def test_idle_session_gets_the_version_that_is_live_by_then(api, backstage):
    api.Resolve(bootstrap_json="{}", **SESSION)
    submitted = api.SubmitProposal(subject=SUBJECT, changes_json='{"a":1}', title="t").proposal
    api.ApproveProposal(id=submitted.id, reason="fine")

    def after(seconds):
        backstage.execute(session_table.update().values(seen_at=session_table.c.seen_at - seconds))
        return api.Resolve(**SESSION).version.number

    assert [after(sessions.IDLE_SECONDS + change) for change in (-60, -60, 1)] == [1, 1, 2]


def test_content_that_the_caller_has_is_left_out(api):
    first = api.Resolve(bootstrap_json="{}", **SESSION).version
    assert not api.Resolve(known_version_ids=[first.id], **SESSION).version.content_json


def test_bad_feedback_is_refused_by_name(api, proposal):
    api.Resolve(**SESSION)
    api.import_items([{"input_json": "1"}])
    api.CreateExperiment(subject=SUBJECT, dataset="cases", candidate="1")
    (run,) = api.worker().claim_now()
    send(api, span(1, run.trace_id, **of(SUBJECT)))
    for status, saying, target, value in [
        ("NOT_FOUND", 'no session "other"', {"sticky_key": "other"}, 1),
        ("NOT_FOUND", "no trace", {"trace_id": "ab" * 16}, 1),
        ("INVALID_ARGUMENT", "an experiment's", {"trace_id": run.trace_id.hex()}, 1),
        ("INVALID_ARGUMENT", '"resolved" is 5', {"sticky_key": "s"}, 5),
        ("INVALID_ARGUMENT", "is nan", {"sticky_key": "s"}, float("nan")),
        ("INVALID_ARGUMENT", "is missing", {"sticky_key": "s"}, None),
        ("INVALID_ARGUMENT", "needs a sticky key", {}, 1),
    ]:
        with refused(status, saying):
            api.SendFeedback(target={"subject": SUBJECT, **target}, name="resolved", value=value)
    assert not api.ListFeedback(subject=SUBJECT).feedback


def test_feedback_is_listed_with_its_version_and_comment(api):
    api.Resolve(bootstrap_json="{}", **SESSION)
    api.SendFeedback(target=SESSION, name="resolved", value=0, comment="no\0pe")
    api.SendFeedback(target=SESSION, name="polite", value=1)

    (bad,) = api.as_role("proposer").ListFeedback(subject=SUBJECT, at_most=0.5).feedback

    assert (bad.name, bad.comment, bad.version_id) == ("resolved", "no\\x00pe", f"{SUBJECT}@1")
