"""The example against a real server."""

import json
import subprocess
from pathlib import Path

from evalplane import Client
from tests.support.postgres import free_port
from tests.support.processes import environment_for

SUBJECT = "harness:support-desk"
VERSION = Path(__file__).parents[2] / "examples" / "quickstart" / "v1.json"


def test_it_finds_the_live_address_serves_an_experiment_and_leaves(typescript, sqlite_endpoint):
    addresses = f"127.0.0.1:{free_port()}, {sqlite_endpoint.address}"
    environment = environment_for(sqlite_endpoint) | {"EVALPLANE_ADDRESS": addresses}
    items = [{"input": f"Refund order {n}", "expected": "refunds"} for n in range(30)]
    with Client(sqlite_endpoint.address, sqlite_endpoint.api_key) as plane:
        plane.import_items("tickets", items, subject=SUBJECT)
        plane.create_version(SUBJECT, json.loads(VERSION.read_text()))
        experiment = plane.create_experiment(SUBJECT, dataset="tickets", candidate=1)

        with subprocess.Popen(["node", typescript / "main.js", SUBJECT], env=environment) as worker:
            try:
                plane.wait_for_experiment(experiment.id)
            finally:
                worker.terminate()

        assert worker.returncode == 0
        assert [run.scores[0].value for run in plane.list_runs(experiment.id)] == [1] * 30
        assert list(plane.list_workers()) == []


def test_it_stops_at_an_unknown_subject_and_says_why(typescript, sqlite_endpoint):
    command = ["node", typescript / "main.js", "harness:nobody"]
    done = subprocess.run(command, env=environment_for(sqlite_endpoint), capture_output=True)
    assert done.returncode == 1
    assert b"harness:nobody" in done.stderr
