import contextlib
import queue
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from standardwebhooks import Webhook

from evalplane_server.webhooks import sending
from tests.support.processes import ServerProcess
from tests.support.raw import PATIENCE, SUBJECT, Api, item, refused, result


class Receiver(ThreadingHTTPServer):
    def __init__(self):
        self.requests, self.statuses = queue.SimpleQueue(), []
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hook"

    def next(self, secret):
        path, headers, body = self.requests.get(timeout=PATIENCE)
        assert path == "/hook"
        return headers["webhook-id"], Webhook(secret).verify(body, headers)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 204)
        self.send_header("location", "/elsewhere")
        self.end_headers()
        self.server.requests.put((self.path, dict(self.headers), body))

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


def propose(api, n=1):
    api.Resolve(subject=SUBJECT, bootstrap_json="{}")
    return api.SubmitProposal(
        subject=SUBJECT, changes_json=f'{{"n":{n}}}', title="Be kind"
    ).proposal


def test_each_decision_is_sent_signed_and_holds_nothing_sealed(api, receiver):
    secret = api.CreateWebhook(url=receiver.url).secret
    waiting = propose(api)
    events = [receiver.next(secret)[1]]
    for decide in (api.ApproveProposal, api.RollBackProposal):
        decide(id=waiting.id, reason="because")
        events.append(receiver.next(secret)[1])
    api.import_items([item(f"c4nary {n}") for n in range(40)], holdout_fraction=1)
    propose(api, 2)
    api.worker().finish(lambda run: result(run, "@1" in run.version_id, output_json='"c4nary"'))
    events.append(receiver.next(secret)[1])

    assert [event["type"].removeprefix("proposal.") for event in events] == [
        "waiting",
        "promoted",
        "rolled_back",
        "rejected",
    ]
    assert (events[0]["data"]["id"], events[0]["data"]["title"]) == (waiting.id, "Be kind")
    assert "c4nary" not in str(events)


def test_event_is_sent_again_until_it_is_taken_and_redirects_are_not_followed(
    api, receiver, monkeypatch
):
    monkeypatch.setattr(sending, "RETRY_SECONDS", (0, 0, 0))
    receiver.statuses = [500, 307]
    secret = api.CreateWebhook(url=receiver.url, events=["proposal.promoted"]).secret

    api.ApproveProposal(id=propose(api).id, reason="because")

    tries = [receiver.next(secret) for _ in range(3)]
    assert tries == [tries[0]] * 3
    assert tries[0][1]["type"] == "proposal.promoted"


def test_receiver_that_hangs_holds_up_no_other(api, receiver, monkeypatch):
    monkeypatch.setattr(sending, "TIMEOUT_SECONDS", 10 * PATIENCE)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        api.CreateWebhook(url=f"http://127.0.0.1:{silent.getsockname()[1]}/hook")
        secret = api.CreateWebhook(url=receiver.url).secret

        for n in (1, 2):
            assert propose(api, n).id == receiver.next(secret)[1]["data"]["id"]


def test_event_outlives_its_server(tmp_path, database_url, backstage, receiver):
    receiver.statuses = [503]
    server = ServerProcess(tmp_path / "server", database_url)
    with server, contextlib.closing(Api(server.endpoint)) as api:
        secret = api.CreateWebhook(url=receiver.url).secret
        propose(api)
        refused_once = receiver.next(secret)
    backstage.execute(sending.outbox.update().values(due_at=0))

    with server:
        assert receiver.next(secret) == refused_once


def test_webhooks_belong_to_their_project_and_bad_ones_are_refused(api):
    for saying, fields in [
        ("http or https URL", {"url": "file:///hook"}),
        ("http or https URL", {"url": "https://:x"}),
        ("plain text", {"url": "http://hooks.invalid/"}),
        ("no event", {"url": "https://hooks.invalid/", "events": ["proposal.eaten"]}),
    ]:
        with refused("INVALID_ARGUMENT", saying):
            api.CreateWebhook(**fields)
    created = api.CreateWebhook(url="https://hooks.invalid/").webhook
    with refused("NOT_FOUND"):
        api.with_key(api.CreateProject(name="other").secret).DeleteWebhook(id=created.id)
    assert api.ListWebhooks().webhooks == [created]
    api.DeleteWebhook(id=created.id)
    assert not api.ListWebhooks().webhooks


def test_link_local_addresses_are_off_limits():
    addresses = ["169.254.0.1", "::ffff:169.254.0.1", "fe80::1", "127.0.0.1"]
    assert list(map(sending.is_off_limits, addresses)) == [True, True, True, False]
