"""The cookbook's commands run as they stand, with the real grpcurl."""

import os
import shutil
import subprocess

import pytest

from evalplane import Client
from evalplane.v1.proposals_pb2 import PROPOSAL_STATE_WITHDRAWN
from tests.support.processes import environment_for
from tests.test_docs import ROOT, blocks

PATH = f"{os.environ['PATH']}{os.pathsep}{ROOT / '.tools' / 'bin'}"


@pytest.mark.skipif(
    not shutil.which("grpcurl", path=PATH) and not os.environ.get("EVALPLANE_TEST_REQUIRE_GRPCURL"),
    reason="NO GRPCURL, so the cookbook's test was SKIPPED",
)
def test_cookbook_takes_a_proposal_and_a_run_through_the_server(sqlite_endpoint, tmp_path):
    script = "".join(blocks("docs/protocol.md", "sh", "By hand with grpcurl"))
    # A file, since a pipe would stay open for the watch if an earlier command failed.
    with (tmp_path / "printed").open("w") as file:
        environment = environment_for(sqlite_endpoint) | {"PATH": PATH}
        done = subprocess.run(["sh", "-ec", script], env=environment, stdout=file, cwd=tmp_path)
    printed = (tmp_path / "printed").read_text()

    assert done.returncode == 0, printed
    for shown in ("evalplane.v1.LeaseService\n", '"SERVING"', '"assign"', '"stored"'):
        assert shown in printed
    assert printed.count("PROPOSAL_STATE_WITHDRAWN") == 2, "by the call and by the watch"
    with Client(sqlite_endpoint.address, sqlite_endpoint.api_key) as plane:
        assert plane.get_dataset("tickets").dev_items == 2
        assert plane.get_proposal(1).state == PROPOSAL_STATE_WITHDRAWN
        assert [run.output_json for run in plane.list_runs(1) if run.scores] == ['"refunds"']
