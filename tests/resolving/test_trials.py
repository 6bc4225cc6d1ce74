"""Simulated users in a live trial, through the SDK and a server process."""

import subprocess
import sys

import pytest

from evalplane.v1 import proposals_pb2 as pb
from tests.resolving.trials import BASE, CANDIDATE, start_trial, version
from tests.resolving.waiting import PATIENCE, SUBJECT, resolved
from tests.support.processes import environment_for

pytestmark = pytest.mark.usefixtures("patient")


def serve_users(plane, proposal, liked):
    """Return the verdict, and each session's version. Only the users of `liked` are happy."""
    versions = {}
    while proposal.state == pb.PROPOSAL_STATE_GATHERING:
        for key in range(len(versions), len(versions) + 50):
            versions[key] = version(plane, key)
            happy = versions[key] == liked
            plane.feedback(SUBJECT, sticky_key=str(key), name="resolved", value=happy)
        proposal = next(
            update
            for update in plane.watch_proposal(proposal.id)
            if update.state != pb.PROPOSAL_STATE_GATHERING
            or update.trial.candidate.sessions + update.trial.baseline.sessions == len(versions)
        )
    assert set(versions.values()) == {BASE, CANDIDATE}
    return proposal, versions


def versions_in_another_process(endpoint, count):
    code = f"""
import evalplane
from tests.resolving.trials import version
from evalplane.resolving import resolver
resolver.PATIENCE_SECONDS = {PATIENCE}
plane = evalplane.Client()
print(*(version(plane, key) for key in range({count})))
"""
    printed = subprocess.check_output(
        [sys.executable, "-c", code], env=environment_for(endpoint), text=True, timeout=PATIENCE
    )
    return dict(enumerate(printed.split()))


def test_better_candidate_is_promoted_and_no_session_changes_version(server, connect):
    plane = connect(server.endpoint)

    verdict, versions = serve_users(plane, start_trial(plane, window="1s"), liked=CANDIDATE)

    assert verdict.state == pb.PROPOSAL_STATE_PROMOTED
    resolved(plane, version_id=CANDIDATE)
    assert version(plane, "newcomer") == CANDIDATE
    assert {key: version(plane, key) for key in versions} == versions
    assert versions_in_another_process(server.endpoint, len(versions)) == versions


def test_harmful_candidate_is_rejected_and_its_sessions_move_back(server, connect):
    plane = connect(server.endpoint)

    verdict, versions = serve_users(plane, start_trial(plane, window="1s"), liked=BASE)

    assert verdict.state == pb.PROPOSAL_STATE_REJECTED
    harmed = next(key for key in versions if versions[key] == CANDIDATE)
    resolved(plane, sticky_key=harmed, version_id=BASE)
    assert {version(plane, key) for key in versions} == {BASE}


def test_sessions_keep_their_versions_across_processes_and_a_restart(server, connect):
    plane = connect(server.endpoint)
    proposal = start_trial(plane)
    versions = {key: version(plane, key) for key in range(40)}
    assert set(versions.values()) == {BASE, CANDIDATE}

    server.kill()
    resolved(plane, source="memory")
    assert {key: version(plane, key) for key in versions} == versions
    server.start()
    resolved(plane, source="server")

    assert {key: version(plane, key) for key in versions} == versions
    assert versions_in_another_process(server.endpoint, len(versions)) == versions
    assert plane.get_proposal(proposal.id).trial.assigned_sessions == len(versions)
