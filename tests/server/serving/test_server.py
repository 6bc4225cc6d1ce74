import contextlib
import shutil
import socket
import stat
import subprocess

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from sqlalchemy import select

from evalplane.connection import Endpoint
from evalplane.errors import InvalidInput, Unauthenticated, WrongState
from evalplane_server.db import NOW
from evalplane_server.leases.tables import streams
from evalplane_server.serving import ServerSettings, embedded, serve
from tests.support.processes import ServerProcess
from tests.support.raw import Api, refused, result


def test_health_needs_no_key(sqlite_endpoint):
    with sqlite_endpoint.open_channel() as channel:
        reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert reply.status == health_pb2.HealthCheckResponse.SERVING


def test_first_start_writes_a_private_admin_key_that_git_ignores(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    with embedded(ServerSettings(tmp_path / "data")) as first:
        untracked = subprocess.check_output(["git", "status", "--porcelain"], cwd=tmp_path)
    with embedded(ServerSettings(tmp_path / "data")) as second:
        assert second.api_key == first.api_key

    assert not untracked
    assert stat.S_IMODE((tmp_path / "data" / "admin.key").stat().st_mode) == 0o600


def test_lost_admin_key_can_be_replaced(tmp_path):
    with embedded(ServerSettings(tmp_path)):
        (tmp_path / "admin.key").unlink()
    with (
        pytest.raises(Unauthenticated, match="--new-admin-key"),
        embedded(ServerSettings(tmp_path)),
    ):
        pass
    with embedded(ServerSettings(tmp_path, new_admin_key=True)) as endpoint:
        assert len(Api(endpoint).ListKeys().keys) == 2


def test_first_start_on_postgres_keeps_the_key_to_the_sqlite_database(tmp_path, postgres):
    for url in (None, postgres.new_database(), None):
        with embedded(ServerSettings(tmp_path, database_url=url)) as endpoint:
            assert Api(endpoint).GetProject().project.name == "default"


def test_address_beyond_loopback_needs_tls_or_insecure(tmp_path):
    with pytest.raises(InvalidInput, match="--insecure"):
        ServerSettings(tmp_path, listen="0.0.0.0:7420")


def test_port_that_is_taken_is_refused(tmp_path):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        settings = ServerSettings(tmp_path, listen=f"127.0.0.1:{taken.getsockname()[1]}")
        with pytest.raises(WrongState, match="already in use"):
            serve(settings, on_ready=pytest.fail)


def test_second_server_on_one_sqlite_database_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("evalplane_server.serving.home._LOCK_PATIENCE_SECONDS", 0)
    with ServerProcess(tmp_path, None), pytest.raises(WrongState, match="another evalplane"):
        serve(ServerSettings(tmp_path, listen="127.0.0.1:0"), on_ready=pytest.fail)


def test_damaged_message_is_refused_with_a_reason(sqlite_endpoint):
    with sqlite_endpoint.open_channel() as channel, refused("INVALID_ARGUMENT", "damaged"):
        call = channel.unary_unary("/evalplane.v1.VersionService/GetVersion")
        call(b"\x0a\x02\xff\xfe", metadata=sqlite_endpoint.metadata)


def test_sigterm_drains_streams_and_leaves_their_leases_whole(tmp_path, database_url, backstage):
    server = ServerProcess(tmp_path / "server", database_url)
    with server, contextlib.closing(Api(server.endpoint)) as api:
        experiment, worker = api.experiment(1), api.worker()
        (run,) = worker.claim_now()
        watch = api.WatchExperiment(id=experiment.id)
        next(watch)

        assert server.stop() == 0

        worker.next("drain")
        with refused("UNAVAILABLE"):
            list(watch)
        assert backstage.rows(select(streams.c.expires_at - NOW))[0][0] > 5
    with server, contextlib.closing(Api(server.endpoint)) as api:
        assert api.worker(claims=[run.claim]).complete(result(run)).stored


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_tls_serves_only_clients_that_trust_its_certificate(tmp_path, monkeypatch):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    making = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test"
    making += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*making.split(), "-out", cert, "-keyout", key], check=True, capture_output=True)
    with embedded(ServerSettings(tmp_path, tls_cert=cert, tls_key=key)) as endpoint:
        plain = Endpoint(endpoint.address.replace("grpcs", "grpc"), endpoint.api_key)
        for stranger in (endpoint, plain):
            with pytest.raises(grpc.RpcError):
                Api(stranger).GetProject()
        monkeypatch.setenv("EVALPLANE_CA_FILE", str(cert))
        assert Api(endpoint).GetProject().project.name == "default"
