import itertools
import json
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

import evalplane
from evalplane import cli, embedding
from evalplane.errors import WrongState
from evalplane_server.access import sign_ins
from evalplane_server.console.routes import SIGNED_IN
from evalplane_server.serving import ServerSettings, port
from tests.console.reader import Reader, fields_of, serving
from tests.support.processes import EVALPLANE
from tests.support.raw import refused


def new_link(api):
    return api.CreateSignInLink().path.partition("=")[2]


def is_signed_in(reader):
    return reader.get("/").status_code == 200


def test_cookie_is_strict_and_is_not_the_key(console, api, tmp_path):
    reader, key = console.stranger(), api.endpoint.api_key
    cookie = reader.sign_in(key=key).headers["set-cookie"]

    assert {"httponly", "samesite=strict"} <= set(cookie.lower().split("; "))
    assert key[3:] not in cookie + reader.read("/")
    stored = b"".join(file.read_bytes() for file in (tmp_path / "server").glob("evalplane.db*"))
    assert reader.session.encode() not in stored
    with refused("UNAUTHENTICATED"):
        api.with_key(reader.session).GetProject()


def test_cookie_behind_a_tls_proxy_is_secure_and_for_this_host_alone(console, api):
    reader = console.stranger()
    headers = reader.origin | {"x-forwarded-proto": "https"}
    answer = reader.post("/sign-in", data={"key": api.endpoint.api_key}, headers=headers)
    assert answer.headers["set-cookie"].startswith("__Host-")
    assert "Secure" in answer.headers["set-cookie"]


def test_wrong_key_and_an_apps_key_are_told_why(console, api):
    reader = console.stranger()
    assert "does not know this key" in reader.sign_in(key="ep_\0é").text
    assert "needs the role proposer" in reader.sign_in(key=api.as_role("app").endpoint.api_key).text
    assert not reader.cookies


def test_link_survives_a_preview_and_then_works_once(tmp_path, database_url):
    with serving(tmp_path, database_url) as console:
        path = console.api.CreateSignInLink().path
        link = fields_of(console.stranger().read(path))["link"]
        readers = [console.stranger() for _ in range(4)]

        with ThreadPoolExecutor() as threads:
            list(threads.map(lambda reader: reader.sign_in(link=link), readers))

        assert sorted(map(is_signed_in, readers)) == [False, False, False, True]


def test_link_is_no_session_and_a_session_no_link(console, api, admin):
    reader = console.stranger()
    reader.cookies.set(next(iter(admin.cookies)), new_link(api))
    assert not is_signed_in(reader)
    assert console.stranger().sign_in(link=admin.session).status_code == 401


def test_links_and_sessions_expire(console, api, monkeypatch):
    monkeypatch.setattr(sign_ins, "LINK_SECONDS", -1)
    monkeypatch.setattr(sign_ins, "SESSION_SECONDS", -1)
    reader = console.stranger()
    assert "expired" in reader.sign_in(link=new_link(api)).text
    reader.post("/sign-in", data={"key": api.endpoint.api_key}, headers=reader.origin)
    assert reader.session
    assert not is_signed_in(reader)


def test_revoking_a_key_ends_its_sessions_and_links(console, api):
    created = api.CreateKey(roles=["ROLE_APPROVER"])
    approver = api.with_key(created.secret)
    reader, link = console.reader(approver), new_link(approver)

    api.RevokeKey(id=created.key.id)

    assert not is_signed_in(reader)
    assert "revoked" in console.stranger().sign_in(link=link).text


def test_signing_out_ends_the_session_on_the_server(admin):
    kept = dict(admin.cookies)
    admin.send_form("/sign-out")
    assert not admin.cookies
    admin.cookies.update(kept)
    assert not is_signed_in(admin)


def test_link_session_and_form_work_on_another_replica(tmp_path, postgres):
    url = postgres.new_database()
    with serving(tmp_path / "a", url) as one:
        (tmp_path / "b").mkdir()
        (tmp_path / "b" / "admin.key").write_text(one.api.endpoint.api_key)
        with serving(tmp_path / "b", url) as other:
            reader = other.stranger()
            reader.sign_in(link=new_link(one.api))
            reader.headers["host"] = other.url.removeprefix("http://")  # as a balancer passes it

            assert reader.get(f"{one.url}/").status_code == 200
            assert reader.send_form(f"{one.url}/sign-out").status_code == 303


def test_no_form_is_taken_from_another_site(api, admin):
    senders = [
        {},
        {"origin": "null"},
        {"origin": "http://127.0.0.1:1"},
        {"sec-fetch-site": "same-site"},
        {"sec-fetch-site": "cross-site"},
    ]
    paths = [address.split()[1] for address in SIGNED_IN if address.startswith("POST")]
    form = {"token": admin.token, "key": api.endpoint.api_key}
    for path, headers in itertools.product([*paths, "/sign-in", "/sign-out"], senders):
        path = "/".join("1" if "{" in part else part for part in path.split("/"))
        answer = admin.post(path, data=form, headers=headers)
        assert "did not come from the console" in answer.text, (path, headers)


def test_form_needs_its_own_sessions_token(console, admin):
    for token in ("", "é", console.reader().token):
        assert admin.send_form("/sign-out", token=token).status_code == 403
    assert is_signed_in(admin)


def test_huge_form_is_refused(console):
    assert console.stranger().sign_in(key="k" * 300_000).status_code == 413


def test_sign_in_leads_back_to_the_page_but_never_to_another_site(console, api):
    reader, key = console.stranger(), api.endpoint.api_key
    form = reader.read(reader.get("/experiments?subject=harness:a").headers["location"])
    assert fields_of(form)["next"] == "/experiments?subject=harness%3Aa"
    assert reader.sign_in(key=key, next="/workers").headers["location"] == "/workers"
    for away in ("//a.invalid", "https://a.invalid", "/\\a.invalid", "/\t/a.invalid", "/\r\nx: y"):
        assert reader.sign_in(key=key, next=away).headers["location"] == "/"


def test_every_answer_forbids_inline_and_foreign_content(console, admin):
    for answer in (admin.get("/"), admin.get("/nothing"), console.stranger().get("/sign-in")):
        policy = answer.headers["content-security-policy"]
        assert "default-src 'none'" in policy
        assert "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
        assert answer.headers["cache-control"] == "no-store"


def test_serve_prints_a_link_and_the_console_command_another(tmp_path):
    addresses = ["--listen", "127.0.0.1:0", "--http-listen", "127.0.0.1:0"]
    command = [*EVALPLANE, "serve", "--json", *addresses]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        try:
            told = json.loads(server.stdout.readline())
            printed = subprocess.check_output([*EVALPLANE, "console"], cwd=tmp_path, text=True)
            for link in (told["sign_in_link"], printed.strip()):
                with Reader(told["http_url"]) as reader:
                    reader.sign_in(link=fields_of(reader.read(link))["link"])
                    assert is_signed_in(reader)
        finally:
            server.terminate()


@pytest.mark.parametrize(
    ("options", "http_listen", "prints_link"),
    [
        ([], "127.0.0.1:7421", True),
        (["--listen", "127.0.0.1:1"], None, False),
        (["--http-listen", "0.0.0.0:1", "--insecure"], "0.0.0.0:1", False),
    ],
)
def test_console_is_on_by_default_and_a_remote_link_stays_out_of_logs(
    monkeypatch, capsys, options, http_listen, prints_link
):
    def serve(settings, announce):
        assert settings.http_listen == http_listen
        assert settings.any_http_port == ("--http-listen" not in options)
        announce(Mock(sign_in_link=http_listen and "the-link"))

    monkeypatch.setattr(embedding, "serve", serve)  # no test may take the default ports

    assert cli.run(["serve", *options]) == 0
    assert ("the-link" in capsys.readouterr().out) == prints_link


def test_busy_default_port_gives_way_and_a_chosen_one_does_not(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        bound, url = port.bind_http(address, ServerSettings(tmp_path, any_http_port=True))
        bound.close()
        assert url.startswith("http://127.0.0.1:")
        assert url != f"http://{address}"
        with pytest.raises(WrongState, match="--http-listen"):
            port.bind_http(address, ServerSettings(tmp_path))


def test_server_without_an_http_port_says_that_it_has_no_console(sqlite_endpoint):
    with evalplane.Client(sqlite_endpoint.address, sqlite_endpoint.api_key) as plane:
        with pytest.raises(WrongState, match="--http-listen"):
            plane.create_sign_in_link()
        link = plane.create_sign_in_link("https://evals.invalid/")
        assert link.startswith("https://evals.invalid/sign-in?link=")
