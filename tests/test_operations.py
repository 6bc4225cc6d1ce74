"""The examples of docs/operations.md run, and the image's commands work outside a container."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import closing

import pytest

from tests.support.postgres import free_port
from tests.support.processes import EVALPLANE, ServerProcess
from tests.support.raw import SUBJECT, Api
from tests.test_docs import ROOT, blocks, run

PAGE = "docs/operations.md"


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_examples_run_and_the_metrics_are_those_listed(tmp_path, postgres, monkeypatch):
    watch, backup, restore, move, prune, _docker = blocks(PAGE, "sh")
    monkeypatch.setenv("EVALPLANE_METRICS_TOKEN", "a-token-for-the-tests")
    environment = os.environ | {"NEW_DATABASE": postgres.new_database()}
    http = f"127.0.0.1:{free_port()}"
    with ServerProcess(tmp_path / ".evalplane", None, "--http-listen", http) as server:
        with closing(Api(server.endpoint)) as api:
            api.experiment(1)
            api.worker().finish()
        script = watch.replace("127.0.0.1:7421", http) + backup + prune
        printed = run(["sh", "-ec", script], tmp_path, environment)
        server.stop()

    listed = re.findall(r"`((?:evalplane|rpc)_\w+)`", (ROOT / PAGE).read_text())
    assert set(re.findall(r"^# TYPE (\w+)", printed, re.M)) == set(listed)
    assert SUBJECT in run(["sh", "-ec", restore + move], tmp_path, environment)
    after = subprocess.run(
        [*EVALPLANE, "key", "list"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "has moved to postgresql://" in after.stderr


def test_image_wants_tls_or_insecure_and_its_health_check_tells_up_from_down(tmp_path):
    dockerfile = (ROOT / "Dockerfile").read_text()
    for port in ("7420", "7421"):
        dockerfile = dockerfile.replace(port, str(free_port()))
    check, start = (json.loads(line) for line in re.findall(r"\[\".*\]$", dockerfile, re.M))
    check, start = [sys.executable, *check[1:]], [*EVALPLANE, *start[1:]]

    refusal = subprocess.run(start, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert "--insecure" in refusal.stderr
    assert subprocess.run(check, capture_output=True).returncode == 1

    on_loopback = [part.replace("0.0.0.0", "127.0.0.1") for part in start]
    with subprocess.Popen(on_loopback, cwd=tmp_path, stdout=subprocess.PIPE) as server:
        try:
            server.stdout.readline()
            assert subprocess.run(check).returncode == 0
        finally:
            server.terminate()
