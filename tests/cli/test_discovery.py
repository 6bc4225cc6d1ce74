import subprocess
import sys
from pathlib import Path

from evalplane.connection import Endpoint
from tests.support.postgres import free_port
from tests.support.processes import ServerProcess

OPENED = "opened .evalplane itself"


def test_serve_is_used_while_it_lives_and_its_directory_once_it_is_killed(cli):
    with ServerProcess(Path(".evalplane"), None) as server:
        assert cli("dataset create faq --subject harness:faq").err == ""
        server.kill()
    assert Path(".evalplane/address").exists()

    alone = cli("dataset list --json")

    assert [dataset["name"] for dataset in alone.json] == ["faq"]
    assert OPENED in alone.err


def test_waiting_for_outside_workers_is_refused_when_none_can_connect(cli):
    refused = cli("experiment run harness:faq --dataset faq --candidate 1")

    assert refused.code == 1
    assert "--worker MODULE:FUNCTION, or start `evalplane serve`" in refused.err


def test_worker_never_opens_the_directory(cli):
    assert "evalplane serve" in cli("worker json:dumps --subject harness:faq").error
    assert not Path(".evalplane").exists()


def test_unreachable_server_is_one_line_and_no_reason_to_open_the_directory(cli, use_server):
    use_server(Endpoint(f"127.0.0.1:{free_port()}", "some-key"))

    assert "cannot reach the server" in cli("dataset list --json").error
    assert not Path(".evalplane").exists()


def test_missing_server_extra_is_one_line(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "evalplane_server.serving", None)

    assert "pip install 'evalplane[server]'" in cli("dataset list").error


def test_help_loads_nothing_slow():
    program = "import sys, evalplane.cli as cli; cli.run(['--help']); print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)

    assert "Compare two versions" in printed
    assert not {"grpc", "google.protobuf", "rich", "evalplane_server"} & set(printed.split())
