"""Several server processes on one PostgreSQL."""

import contextlib
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import evalplane
from evalplane.errors import Unavailable
from evalplane.v1 import experiments_pb2, proposals_pb2
from evalplane_server.serving import ServerSettings, embedded
from tests.support import pgbouncer
from tests.support.processes import ServerProcess
from tests.support.raw import SUBJECT, Api, item, result


@contextlib.contextmanager
def replicas(folder, url, count, *options):
    """Started at the same moment, so that they race to migrate."""
    servers = [ServerProcess(folder, url, *options) for _ in range(count)]
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(count) as pool:
        list(pool.map(stack.enter_context, servers))
        yield servers, [stack.enter_context(contextlib.closing(Api(s.endpoint))) for s in servers]


def client_of(servers):
    addresses = ",".join(server.endpoint.address for server in servers)
    return evalplane.Client(addresses, servers[0].endpoint.api_key)


@pytest.fixture(params=["direct", "pgbouncer, polling", "pgbouncer, notified"])
def database(request, postgres):
    """A URL, and the options that go with it."""
    url = postgres.new_database()
    if request.param == "direct":
        yield [url]
        return
    if not (pgbouncer.PROGRAM or os.environ.get("EVALPLANE_TEST_REQUIRE_POSTGRES")):
        pytest.skip("PgBouncer is not installed")
    with pgbouncer.in_front_of(postgres) as port:
        direct = ["--notify-database", url] if "notified" in request.param else []
        yield [url.replace(str(postgres.port), str(port)), "--pgbouncer", *direct]


def test_replicas_share_work_pass_on_aborts_and_decide_once(tmp_path, database):
    url, *options = database
    with replicas(tmp_path, url, 3, *options) as (_, (a, b, c)):
        assert len(a.ListKeys().keys) == 1
        a.CreateVersion(subject=SUBJECT, content_json="{}", live=True)
        on_b, on_c = b.worker("on b"), c.worker("on c")
        on_b.send(claim={"credit": 2})
        live = c.WatchLive(subjects=[SUBJECT])
        next(live)

        experiment = a.experiment(4)
        assert [run.claim.run for run in on_b.next_runs() + on_c.claim_now()] == [0, 1, 2, 3]
        a.CancelExperiment(id=experiment.id)
        assert len(on_b.next("aborts")) == len(on_c.next("aborts")) == 2

        a.import_items([item(n) for n in range(100, 300)], holdout_fraction=1)
        proposal = a.SubmitProposal(subject=SUBJECT, changes_json='{"a":1}', title="t").proposal
        with ThreadPoolExecutor(2) as pool:
            wins = [lambda run: result(run, "@1" not in run.version_id)] * 2
            given = sum(map(len, pool.map(type(on_b).finish, [on_b, on_c], wins)))

        decided = b.verdict(proposal)
        assert (decided.state, given) == (proposals_pb2.PROPOSAL_STATE_PROMOTED, 40)
        assert [event.action for event in c.ListAuditEvents().events].count("proposal.promote") == 1
        assert next(live).version.id == decided.candidate_version_id
        live.cancel()


@pytest.mark.parametrize("database", ["pgbouncer, polling"], indirect=True)
def test_pgbouncer_without_its_option_is_refused_with_the_cure(tmp_path, database):
    settings = ServerSettings(tmp_path, database_url=database[0])
    with pytest.raises(Unavailable, match="pass --pgbouncer"), embedded(settings):
        pass


def test_rolling_restart_loses_and_repeats_nothing(tmp_path, postgres):
    executed = []

    def answer(run):
        executed.append(run.item.input)
        run.signal.wait(0.01)

    with (
        replicas(tmp_path, postgres.new_database(), 2) as (servers, (api, _)),
        client_of(servers) as plane,
    ):
        experiment = api.experiment(600)
        with plane.eval_worker(subjects=[SUBJECT], run=answer):
            for server in servers:
                assert server.stop() == 0
                before = plane.get_experiment(experiment.id).finished_runs
                assert any(
                    now.finished_runs > before or now.ended_at.seconds
                    for now in plane.watch_experiment(experiment.id)
                )
                server.start()
            plane.wait_for_experiment(experiment.id)

        assert sorted(executed) == sorted(run.number for run in plane.export_runs(experiment.id))
        assert len(executed) == 600


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_tls_from_end_to_end_with_several_addresses(tmp_path, postgres, monkeypatch):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    making = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test"
    making += " -addext subjectAltName=DNS:localhost"
    subprocess.run([*making.split(), "-out", cert, "-keyout", key], check=True, capture_output=True)
    monkeypatch.setenv("EVALPLANE_CA_FILE", str(cert))
    options = ("--tls-cert", cert, "--tls-key", key)
    with replicas(tmp_path, postgres.new_database(), 2, *options) as (servers, _):
        servers[0].kill()
        ports = [server.endpoint.address.rpartition(":")[2] for server in servers]
        address = f"grpcs://localhost:{ports[0]}, localhost:{ports[1]}"
        with evalplane.Client(address, servers[0].endpoint.api_key) as plane:
            plane.resolve(SUBJECT, bootstrap={})
            plane.import_items("cases", [{"input": 1}], subject=SUBJECT)
            experiment = plane.create_experiment(SUBJECT, dataset="cases", candidate="live")
            with plane.eval_worker(subjects=[SUBJECT], run=lambda run: run.item.input):
                done = plane.wait_for_experiment(experiment.id)

    assert done.state == experiments_pb2.EXPERIMENT_STATE_DONE
