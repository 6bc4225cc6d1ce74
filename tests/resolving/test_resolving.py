"""Resolving while the server is well."""

import asyncio
import gc
import subprocess
import sys
import threading

import grpc
import pytest

import evalplane
from evalplane import errors
from evalplane.connection import Endpoint
from tests.resolving.waiting import PATIENCE, SUBJECT, resolved
from tests.support.processes import environment_for


def python(code, endpoint):
    command = [sys.executable, "-c", code]
    return subprocess.Popen(
        command, env=environment_for(endpoint), stdout=subprocess.PIPE, text=True
    )


def printed(process):
    try:
        output, _ = process.communicate(timeout=2 * PATIENCE)
    finally:
        process.kill()
    assert process.returncode == 0
    return output.split()


@pytest.mark.parametrize("content", [None, 0, {"z": 2**70, "a": [1.0, "\ud800\0"]}], ids=ascii)
def test_bootstrap_becomes_version_1_unchanged(plane, content):
    plane.resolve(SUBJECT, bootstrap=content)

    assert repr(resolved(plane, source="server").content) == repr(content)
    assert plane.get_version(SUBJECT).id == plane.resolve(SUBJECT).version_id == f"{SUBJECT}@1"


def test_racing_processes_bootstrap_once(plane):
    code = f"""
import evalplane
from tests.resolving.waiting import resolved
plane = evalplane.Client()
plane.resolve({SUBJECT!r}, bootstrap={{"tone": "kind"}})
print(resolved(plane, source="server").version_id)
"""
    racers = [python(code, plane.endpoint) for _ in range(4)]

    assert [printed(racer) for racer in racers] == [[f"{SUBJECT}@1"]] * 4
    assert len(list(plane.list_versions(SUBJECT))) == 1


def test_promotion_and_rollback_are_pushed_to_every_subject(plane):
    subjects = [SUBJECT, "workflow:triage"]
    for subject in subjects:
        plane.create_version(subject, {"tone": "curt"}, live=True)
        plane.resolve(subject)

    for subject in subjects:
        proposal = plane.propose(subject, changes={"tone": "kind"}, title="Be kind")
        plane.wait_for_proposal(proposal.id, timeout=PATIENCE)
        plane.approve_proposal(proposal.id, reason="it reads well")
        assert resolved(plane, subject, version_id=f"{subject}@2").content == {"tone": "kind"}
        plane.roll_back_proposal(proposal.id)
        assert resolved(plane, subject, version_id=f"{subject}@1").content == {"tone": "curt"}


def test_repeated_resolve_makes_no_request(plane, monkeypatch):
    requests = []

    class Counting(grpc.UnaryUnaryClientInterceptor):
        def intercept_unary_unary(self, proceed, details, request):
            requests.append(details.method)
            return proceed(details, request)

    plane.create_version(SUBJECT, {}, live=True)
    plane.close()
    open_channel = Endpoint.open_channel
    monkeypatch.setattr(
        Endpoint, "open_channel", lambda own: grpc.intercept_channel(open_channel(own), Counting())
    )
    for _ in range(100):
        assert plane.resolve(SUBJECT, bootstrap={"tools": ("refund",)}).source == "server"

    assert requests == ["/evalplane.v1.ResolveService/Resolve"]


def test_changed_bootstrap_is_proposed_and_the_live_version_stays(plane):
    bootstrap = {"tone": "curt"}
    plane.resolve(SUBJECT, bootstrap=bootstrap)
    resolved(plane, source="server")
    bootstrap["tone"] = "kind"

    assert plane.resolve(SUBJECT, bootstrap=bootstrap).content == {"tone": "curt"}
    assert len(list(plane.list_proposals())) == 1


def test_mutating_a_resolution_changes_no_other(plane):
    plane.create_version(SUBJECT, {"tools": ["refund"]}, live=True)
    plane.resolve(SUBJECT).content["tools"].clear()

    assert plane.resolve(SUBJECT).content == {"tools": ["refund"]}


def test_unknown_subject_raises_until_it_exists(plane):
    with pytest.raises(errors.NotFound, match=SUBJECT):
        plane.resolve(SUBJECT)
    plane.create_version(SUBJECT, 1, live=True)

    assert plane.resolve(SUBJECT).content == 1


def test_malformed_subject_does_not_stop_the_others_pushes(plane):
    with pytest.raises(errors.InvalidInput):
        plane.resolve("desk\ud800")
    plane.create_version(SUBJECT, 1, live=True)
    plane.resolve(SUBJECT)

    plane.create_version(SUBJECT, 2, live=True)
    resolved(plane, content=2)
    assert plane._resolver._follower._watched == [SUBJECT]


def test_bootstrap_that_is_not_json_raises_only_without_a_live_version(plane):
    with pytest.raises(errors.InvalidInput, match="not JSON"):
        plane.resolve(SUBJECT, bootstrap={"tool": print})
    plane.create_version(SUBJECT, 1, live=True)

    assert plane.resolve(SUBJECT, bootstrap={"tool": print}).content == 1


async def test_async_resolve_answers_from_the_cache_without_a_thread(plane, monkeypatch):
    plane.create_version(SUBJECT, 1, live=True)
    async with evalplane.AsyncClient(plane.endpoint.address, plane.endpoint.api_key) as client:
        assert (await client.resolve(SUBJECT)).content == 1
        with monkeypatch.context() as patch:
            patch.delattr(asyncio, "to_thread")
            assert (await client.resolve(SUBJECT)).content == 1


def test_dropped_client_takes_its_threads_along(plane):
    plane.create_version(SUBJECT, 1, live=True)
    before = set(threading.enumerate())
    dropped = evalplane.Client(plane.endpoint.address, plane.endpoint.api_key)
    dropped.resolve(SUBJECT)
    own = [one for one in set(threading.enumerate()) - before if one.name == "evalplane-resolve"]
    del dropped
    gc.collect()

    own[0].join(PATIENCE)
    assert not own[0].is_alive()


def test_parent_and_forked_child_both_get_pushes(plane):
    code = f"""
import os, evalplane
from tests.resolving.waiting import resolved
plane = evalplane.Client()
resolved(plane, content=1)
plane.create_version({SUBJECT!r}, 2, live=True)
resolved(plane, content=2)
if not os.fork():
    resolved(plane, content=2, source="server")
    plane.create_version({SUBJECT!r}, 3, live=True)
    print(resolved(plane, content=3).source, flush=True)
    os._exit(0)
os.wait()
print(resolved(plane, content=3, source="server").source)
"""
    plane.create_version(SUBJECT, 1, live=True)

    assert printed(python(code, plane.endpoint)) == ["server", "server"]


def test_resolving_and_working_load_no_heavy_library(plane):
    code = f"""
import sys, evalplane
plane = evalplane.Client()
plane.resolve({SUBJECT!r})
worker = plane.eval_worker(subjects=[{SUBJECT!r}], run=lambda run: len(run.trace))
assert worker.run_once().completed == 1
plane.close()
print(*{{name.partition(".")[0] for name in sys.modules}})
"""
    plane.create_version(SUBJECT, 1, live=True)
    plane.import_items("cases", [{"input": 1}], subject=SUBJECT)
    plane.create_experiment(SUBJECT, dataset="cases", candidate=1)
    heavy = {"opentelemetry", "evalplane_server", "sqlalchemy", "numpy", "openai", "typer", "rich"}

    assert heavy.isdisjoint(printed(python(code, plane.endpoint)))
