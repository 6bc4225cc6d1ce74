"""What a sticky key costs, and what it survives."""

import asyncio
import json
import signal
import uuid
from concurrent.futures import Future
from types import SimpleNamespace

import grpc
import pytest

import evalplane
from evalplane.connection import Endpoint
from evalplane.resolving import resolver, sessions, wire_key
from evalplane.resolving.resolution import Answer
from evalplane_server.trials.sessions import IDLE_SECONDS, RENEW_SECONDS
from tests.resolving.trials import BASE, CANDIDATE, on_candidate, start_trial, version
from tests.resolving.waiting import PATIENCE, SUBJECT, resolved

pytestmark = pytest.mark.usefixtures("patient")


@pytest.fixture
def sent(monkeypatch):
    """Each Resolve request with its call, of the clients that connect from now on."""
    calls = []

    class Recording(grpc.UnaryUnaryClientInterceptor):
        def intercept_unary_unary(self, proceed, details, request):
            call = proceed(details, request)
            if details.method.endswith("/Resolve"):
                calls.append(SimpleNamespace(request=request, call=call))
            return call

    open_channel = Endpoint.open_channel
    monkeypatch.setattr(
        Endpoint, "open_channel", lambda own: grpc.intercept_channel(open_channel(own), Recording())
    )
    return calls


@pytest.fixture
def pass_time(monkeypatch):
    def passed(seconds):
        now = sessions.time.time() + seconds
        monkeypatch.setattr(sessions, "time", SimpleNamespace(time=lambda: now))

    return passed


def keys_in(sent):
    return [one.request.sticky_key for one in sent if one.request.sticky_key]


def test_key_is_asked_about_once_and_content_travels_once(sent, plane):
    start_trial(plane)
    keys = [f"u{number}" for number in range(60)]

    first = [plane.resolve(SUBJECT, sticky_key=key) for key in keys]

    assert [plane.resolve(SUBJECT, sticky_key=key) for key in keys] == first
    assert {one.version_id: one.content["tone"] for one in first} == {
        BASE: "curt",
        CANDIDATE: "kind",
    }
    assert keys_in(sent) == keys
    versions = [one.call.result().version for one in sent]
    assert [one.id for one in versions if one.content_json] == [BASE, CANDIDATE]


async def test_first_resolves_share_a_keys_request_and_wait_for_no_other_key(sent, server):
    async with evalplane.AsyncClient(server.endpoint.address, server.endpoint.api_key) as plane:
        await plane.resolve(SUBJECT, bootstrap=1)
        keys = [f"u{number}" for number in range(50)]
        server.process.send_signal(signal.SIGSTOP)
        impatient, *waiting = [
            asyncio.create_task(plane.resolve(SUBJECT, sticky_key=key)) for key in keys * 2
        ]
        await asyncio.sleep(0)
        impatient.cancel()
        asked = keys_in(sent)
        server.process.send_signal(signal.SIGCONT)

        answers = await asyncio.wait_for(asyncio.gather(*waiting), PATIENCE)
        assert {one.content for one in answers} == {1}
        assert asked == keys_in(sent) == keys


def test_session_is_renewed_without_waiting_and_is_asked_about_once_long_unrenewed(
    sent, server, connect, pass_time
):
    plane = connect(server.endpoint)
    plane.resolve(SUBJECT, bootstrap=1, sticky_key="renewed")
    plane.resolve(SUBJECT, sticky_key="idle")
    server.process.send_signal(signal.SIGSTOP)

    pass_time(RENEW_SECONDS + 1)
    assert [plane.resolve(SUBJECT, sticky_key="renewed").source for _ in "ab"] == ["server"] * 2
    assert keys_in(sent) == ["renewed", "idle", "renewed"]
    assert not sent[-1].call.done()

    pass_time(IDLE_SECONDS / 2)
    live = Answer.of("1", BASE, "server")
    assert isinstance(plane._resolver._sessions.answer((SUBJECT, "idle"), live, PATIENCE), Future)


def test_least_recently_used_session_is_forgotten(sent, plane, monkeypatch):
    monkeypatch.setattr(sessions, "MOST_SESSIONS", 2)
    for key in "abacab":
        plane.resolve(SUBJECT, bootstrap=1, sticky_key=key)

    assert keys_in(sent) == list("abcb")


def test_any_key_names_a_session_of_its_own(plane):
    keys = [0, 10**5000, uuid.uuid4(), "é" * 200, "x" * 201, "x" * 202, "a\nb", "\0", "\ud800"]
    proposal = start_trial(plane)

    for key in keys:
        assert plane.resolve(SUBJECT, sticky_key=key).source == "server"
        assert plane.feedback(SUBJECT, sticky_key=wire_key(wire_key(key)), name="seen", value=1)
    for no_key in (None, ""):
        assert version(plane, no_key) == BASE

    assert plane.get_proposal(proposal.id).trial.assigned_sessions == len(keys)


def test_key_that_is_not_an_apps_follows_the_live_version(sent, plane, connect):
    start_trial(plane)
    proposer = connect(Endpoint(plane.endpoint.address, plane.create_key("proposer").secret))

    assert [version(proposer, "u") for _ in range(3)] == [BASE] * 3
    assert keys_in(sent) == ["u"]


def test_key_first_seen_in_an_outage_stays_out_of_the_trial(server, connect, pass_time):
    plane = connect(server.endpoint)
    proposal = start_trial(plane)
    plane.resolve(SUBJECT)
    server.kill()
    keys = range(40)
    assert {version(plane, key) for key in keys} == {BASE}

    server.start()
    resolved(plane, source="server")
    for _ in range(3):
        assert {version(plane, key) for key in keys} == {BASE}
        pass_time(sessions.IDLE_SECONDS - 1)
    assert plane.get_proposal(proposal.id).trial.assigned_sessions == 0

    pass_time(2)
    version(plane, keys[0])
    assert plane.get_proposal(proposal.id).trial.assigned_sessions == 1


def test_frozen_server_is_waited_for_by_one_new_key_only(sent, server, connect, monkeypatch):
    plane = connect(server.endpoint)
    plane.resolve(SUBJECT, bootstrap=1)
    server.process.send_signal(signal.SIGSTOP)
    monkeypatch.setattr(resolver, "PATIENCE_SECONDS", 0.05)

    assert [version(plane, key) for key in "abc"] == [BASE] * 3
    assert keys_in(sent) == ["a"]


def test_known_session_keeps_its_version_through_a_long_outage_and_a_close(
    server, connect, pass_time
):
    plane = connect(server.endpoint)
    start_trial(plane)
    key = on_candidate(plane)
    server.kill()
    plane.close()
    pass_time(IDLE_SECONDS)

    kept = plane.resolve(SUBJECT, sticky_key=key)

    assert (kept.version_id, kept.source) == (CANDIDATE, "memory")


def test_revoked_version_is_not_served_in_an_outage(server, connect):
    plane = connect(server.endpoint)
    proposal = start_trial(plane)
    unused, watched = on_candidate(plane), on_candidate(plane)
    plane.reject_proposal(proposal.id, reason="it is rude")
    resolved(plane, sticky_key=watched, version_id=BASE)
    server.kill()

    assert version(plane, unused) == BASE


def test_run_sends_neither_sticky_key_nor_bootstrap(sent, plane):
    start_trial(plane)
    plane.create_version("harness:judged", {})
    plane.import_items("cases", [{"input": "canary"}], subject="harness:judged")
    experiment = plane.create_experiment("harness:judged", dataset="cases", candidate=1)

    def run(run):
        return [
            plane.resolve(subject, bootstrap=run.item.input, sticky_key="u").content
            for subject in (SUBJECT, "harness:new") * 2
        ]

    plane.eval_worker(subjects=["harness:judged"], run=run).run_once()

    output = next(plane.export_runs(experiment.id)).output_json
    assert json.loads(output) == [{"tone": "curt"}, "canary"] * 2
    with pytest.raises(evalplane.errors.NotFound):
        plane.resolve("harness:new")
    assert not any(one.request.sticky_key or one.request.bootstrap_json for one in sent)
