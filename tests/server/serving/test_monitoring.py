import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import grpc
import pytest
import requests
from grpc_health.v1 import health_pb2, health_pb2_grpc
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import update

from evalplane.errors import InvalidInput
from evalplane_server.experiments.tables import experiments, open_runs, runs
from evalplane_server.serving import ServerSettings, embedded, gauges, health
from tests.support.postgres import free_port, throwaway_postgres
from tests.support.processes import ServerProcess
from tests.support.raw import PATIENCE, SUBJECT, Api, failure, result

TOKEN = "a-token-for-the-tests"
SERVING = health_pb2.HealthCheckResponse.SERVING


class Monitor:
    def __init__(self, api, address):
        self.api, self._address = api, address

    def get(self, path, secret=None):
        headers = {"authorization": f"Bearer {secret}"} if secret else {}
        return requests.get(f"http://{self._address}{path}", headers=headers, timeout=PATIENCE)

    def statuses(self):
        return self.get("/livez").status_code, self.get("/readyz").status_code

    def watch(self, service=""):
        """Whether it is serving: now, and after each change."""
        request = health_pb2.HealthCheckRequest(service=service)
        changes = health_pb2_grpc.HealthStub(self.api.channel).Watch(request, timeout=PATIENCE)
        return (change.status == SERVING for change in changes)

    def metrics(self):
        reply = self.get("/metrics", TOKEN)
        assert reply.status_code == 200
        return {
            " ".join(
                [sample.name.removeprefix("evalplane_"), *sample.labels.values()]
            ): sample.value
            for family in text_string_to_metric_families(reply.text)
            for sample in family.samples
        }


@contextlib.contextmanager
def monitored(data_dir, url):
    http = f"127.0.0.1:{free_port()}"
    settings = ServerSettings(data_dir, http_listen=http, database_url=url, metrics_token=TOKEN)
    with embedded(settings) as endpoint, contextlib.closing(Api(endpoint)) as api:
        yield Monitor(api, http)


@pytest.fixture
def monitor(tmp_path, database_url):
    with monitored(tmp_path / "server", database_url) as watching:
        yield watching


@pytest.fixture(autouse=True)
def quick_probes(monkeypatch):
    monkeypatch.setattr(health, "PROBE_SECONDS", 0.05)


def test_metrics_follow_the_queue(monitor, backstage):
    api = monitor.api
    assert monitor.metrics()["leases_lost_total"] == monitor.metrics()["queue_age_seconds"] == 0
    api.experiment(10)
    assert monitor.metrics()["queue_unserved"] == 10

    worker = api.worker()
    held = worker.claim_now(6)
    worker.complete(result(held[0]), failure(held[1], "RATE_LIMITED", retry_after_seconds=200))
    now = monitor.metrics()
    assert (now["queue_depth"], now["runs_held"], now["queue_unserved"]) == (5, 4, 0)
    assert (now["claims_total"], now["workers"], now["database_up"]) == (6, 1, 1)
    assert 0 < now["queue_age_seconds"] < 180
    assert now["commit_duration_seconds_count"] > 5
    assert now["commit_duration_seconds_sum"] > 0
    calls = "rpc_server_call_duration_seconds_count evalplane.v1.VersionService/CreateVersion OK"
    assert now[calls] == 2
    assert SUBJECT not in str(now)

    backstage.end_lease("w")
    while not monitor.metrics()["leases_lost_total"]:
        time.sleep(0.05)
    now = monitor.metrics()
    assert (now["leases_lost_total"], now["queue_depth"], now["runs_held"]) == (4, 9, 0)


def test_queue_age_is_a_wait_and_does_not_grow_with_an_experiment_that_moves(api, backstage):
    def minutes_after_an_hour(act=lambda: None):
        for column in (experiments.c.running_since, open_runs.c.claimed_at, runs.c.finished_at):
            backstage.execute(update(column.table).values({column: column - 3600}))
        act()
        return backstage.write(gauges.measure)["queue.age"] // 600 * 10

    api.experiment(10)
    worker, held = api.worker(), []

    assert minutes_after_an_hour() == 60
    assert minutes_after_an_hour(lambda: held.extend(worker.claim_now(2))) == 0
    assert minutes_after_an_hour() == 60
    assert minutes_after_an_hour(lambda: worker.complete(*map(result, held))) == 0
    assert minutes_after_an_hour() == 60


@pytest.mark.parametrize("database_url", [None])
def test_million_waiting_runs_cost_a_scrape_next_to_nothing(api, backstage):
    api.experiment(10_000, trials=100)
    instructions = []

    def measure(tx):
        sqlite = tx.connection.connection.driver_connection
        sqlite.set_progress_handler(lambda: instructions.append(1), 1)
        return gauges.measure(tx)

    assert backstage.write(measure)["queue.depth"] == 1_000_000
    assert 0 < len(instructions) < 1000


@pytest.mark.parametrize("database_url", [None])
def test_metrics_are_for_the_operator_alone(monitor):
    api = monitor.api
    secrets = {
        None: 401,
        TOKEN[:-1]: 401,
        "é": 401,
        api.as_role("approver").endpoint.api_key: 403,
        api.CreateProject(name="other").secret: 403,
        api.endpoint.api_key: 200,
        TOKEN: 200,
    }
    assert {secret: monitor.get("/metrics", secret).status_code for secret in secrets} == secrets
    with pytest.raises(grpc.RpcError):
        api.with_key(TOKEN).GetProject()
    with pytest.raises(InvalidInput, match="16"):
        ServerSettings(Path(), metrics_token="short")


@contextlib.contextmanager
def stopped(postgres):
    postgres.stop()
    try:
        yield
    finally:
        postgres.start()


@contextlib.contextmanager
def frozen(postgres):
    parent = int(Path(postgres._directory, "data", "postmaster.pid").read_text().split()[0])
    os.kill(parent, signal.SIGSTOP)
    children = subprocess.check_output(["ps", "-o", "pid=", "--ppid", str(parent)]).split()
    try:
        for child in children:
            os.kill(int(child), signal.SIGSTOP)
        yield
    finally:
        for process in (*children, parent):
            os.kill(int(process), signal.SIGCONT)


@pytest.mark.usefixtures("postgres")
def test_server_is_alive_but_unready_while_postgres_is_stopped_or_frozen(tmp_path, monkeypatch):
    with throwaway_postgres() as own, monitored(tmp_path, own.new_database()) as monitor:
        readiness = monitor.watch()
        assert next(readiness)
        for outage in (stopped, frozen):
            assert monitor.statuses() == (200, 200)
            with outage(own), monkeypatch.context() as patch:
                patch.setattr(health, "PATIENCE_SECONDS", 0.3)
                assert not next(readiness)
                assert not next(monitor.watch("evalplane.v1.LeaseService"))
                assert next(monitor.watch("liveness"))
                assert monitor.statuses() == (200, 503)
                during = monitor.metrics()
                assert (during["database_up"], "queue_depth" in during) == (0, False)
            assert next(readiness)
            assert monitor.metrics()["queue_depth"] == 0


def test_server_that_has_lost_a_background_loop_asks_to_be_restarted(tmp_path, monkeypatch):
    async def broken(_):
        raise RuntimeError

    monkeypatch.setattr("evalplane_server.webhooks.sending.run", broken)
    with monitored(tmp_path, None) as monitor:
        assert False in monitor.watch("liveness")
        assert monitor.statuses() == (503, 503)


def test_stopping_server_is_unready_and_serves_on_for_its_delay(tmp_path):
    http = f"127.0.0.1:{free_port()}"
    server = ServerProcess(tmp_path, None, "--http-listen", http, "--stop-delay", "10m")
    with server, contextlib.closing(Api(server.endpoint)) as api:
        monitor = Monitor(api, http)
        readiness = monitor.watch()
        assert next(readiness)

        server.process.terminate()

        assert not next(readiness)
        assert monitor.statuses() == (200, 503)
        assert api.CreateVersion(subject=SUBJECT, content_json="1").version.number == 1
        readiness.close()
        assert server.stop() == 0  # a second signal ends the delay


def test_server_stops_even_if_its_database_is_frozen(tmp_path, postgres):
    impatient = (
        "from evalplane_server.serving import health, lifetime; from evalplane.cli import main;"
        "lifetime.LONGEST_STOP_SECONDS = health.PATIENCE_SECONDS = 0.5; main()"
    )
    command = [sys.executable, "-c", impatient, "serve", "--listen", "127.0.0.1:0"]
    command += ["--database", postgres.new_database()]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert any("serving" in line for line in server.stderr)
            with frozen(postgres):
                assert any("does not answer" in line for line in server.stderr)
                server.terminate()
                assert server.wait(PATIENCE) == 1
        finally:
            server.kill()
