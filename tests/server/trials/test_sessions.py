import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from evalplane.v1.feedback_pb2 import SendFeedbackRequest
from evalplane.v1.resolving_pb2 import ResolveRequest
from evalplane_server.db.grouping import Grouping
from evalplane_server.resolving import answering
from evalplane_server.serving import admission
from evalplane_server.trials import feedback, sessions
from evalplane_server.trials.tables import sessions as session_table
from evalplane_server.trials.tables import trial_sessions, trials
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


def in_one_group(backstage, keys):
    requests = [ResolveRequest(subject=SUBJECT, sticky_key=key) for key in keys]
    responses = backstage.write(answering.for_sessions, (1, SUBJECT), requests)
    return [response.version.number for response in responses]


def joined(backstage):
    return backstage.rows(trial_sessions.select().order_by(trial_sessions.c.position))


def test_group_fills_a_trial_to_its_last_place_and_the_rest_stay_on_the_live_version(
    proposal, backstage
):
    backstage.execute(trials.update().values(most_sessions=30, salt=b"fixed"))
    keys = [f'k{number} "\\ é😀' for number in range(60)]
    given = dict(zip(keys, in_one_group(backstage, keys * 2), strict=False))

    places = joined(backstage)
    assert [place.position for place in places] == list(range(30))
    on_candidate = {place.sticky_key for place in places if place.on_candidate}
    assert on_candidate == {key for key in keys if given[key] == 2} != set()
    assert in_one_group(backstage, keys) == list(given.values())


def test_idle_key_keeps_its_arm_and_its_one_place(proposal, backstage):
    keys = [f"k{number}" for number in range(20)]
    given = in_one_group(backstage, keys)
    backstage.execute(session_table.update().values(seen_at=0))

    assert in_one_group(backstage, [*keys, "new"])[:20] == given
    assert [place.sticky_key for place in joined(backstage)] == [*sorted(keys), "new"]


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
def test_servers_that_race_for_keys_give_each_one_version_and_one_place(proposal, backstage):
    def server(number):
        keys = [f"k{n}" for n in range(100 * number, 100 * number + 200)]
        return set(zip(keys, in_one_group(backstage, keys), strict=True))

    with ThreadPoolExecutor(4) as pool:
        assert len(set().union(*pool.map(server, range(4)))) == 500
    assert [place.position for place in joined(backstage)] == list(range(500))


def test_group_of_feedback_stores_the_good_in_order_and_refuses_the_bad(api, proposal, backstage):
    in_one_group(backstage, ["s", "t"])
    send(api, span(1, b"t" * 16, **{"session.id": "t"}, **of(SUBJECT, 2)))
    requests = [
        SendFeedbackRequest(target={"subject": SUBJECT, **target}, name="resolved", value=value)
        for target, value in [
            ({"sticky_key": "s"}, 1),
            ({"sticky_key": "other"}, 1),
            ({"trace_id": "ab" * 16}, 1),
            ({"trace_id": (b"t" * 16).hex()}, 0.5),
            ({"sticky_key": "s"}, 0.1),
        ]
    ]

    _, no_session, no_trace, of_trace, last = backstage.write(feedback.send, (1, SUBJECT), requests)

    assert ("no session" in str(no_session), "no trace" in str(no_trace)) == (True, True)
    assert (of_trace.sticky_key, of_trace.version_id) == ("t", f"{SUBJECT}@2")
    assert list(api.ListFeedback(subject=SUBJECT).feedback) == [of_trace, last]
    assert [place.outcome for place in joined(backstage)] == [0.1, 0.5]


def test_more_sessions_than_a_key_has_turns_can_wait_for_one_commit(api, proposal, monkeypatch):
    sessions = 3 * admission.CALLS.at_once
    waiting, ask = [], Grouping.ask
    all_are_in = asyncio.Event()

    async def ask_together(grouping, lane, request):
        waiting.append(request)
        if len(waiting) == sessions:
            all_are_in.set()
        await asyncio.wait_for(all_are_in.wait(), 30)
        return await ask(grouping, lane, request)

    monkeypatch.setattr(Grouping, "ask", ask_together)
    with ThreadPoolExecutor(sessions) as pool:
        keys = [f"s{n}" for n in range(sessions)]
        list(pool.map(lambda key: api.Resolve(subject=SUBJECT, sticky_key=key), keys))

    assert api.GetProposal(id=proposal.id).proposal.trial.assigned_sessions == sessions
