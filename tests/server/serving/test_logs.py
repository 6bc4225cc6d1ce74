import asyncio
import contextlib
import json
import logging
import subprocess

import pytest
from sqlalchemy import insert, literal, select, text

from evalplane.connection import Endpoint
from evalplane_server.background import log
from evalplane_server.datasets.tables import items
from evalplane_server.serving import logs
from tests.support.processes import EVALPLANE
from tests.support.raw import Api, item, refused

CANARY = "c4nary"


def lines(capsys):
    printed = capsys.readouterr().err
    assert CANARY not in printed
    return [json.loads(line) for line in printed.splitlines()]


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
def test_server_logs_json_with_no_key_password_or_item(tmp_path, database_url, backstage):
    backstage.execute(text("ALTER TABLE uploaded_items ADD CONSTRAINT narrow CHECK (size < 0)"))
    url = database_url.replace("evalplane@", f"evalplane:{CANARY}@")
    command = [*EVALPLANE, "serve", "--json", "--listen", "127.0.0.1:0", "--database", url]
    command += ["--data-dir", tmp_path / "server", "--log-format", "json", "--log-level", "debug"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as server:
        try:
            address = json.loads(server.stdout.readline())["address"]
            key = (tmp_path / "server" / "admin.key").read_text().strip()
            with contextlib.closing(Api(Endpoint(address, key))) as api, refused("INTERNAL"):
                api.import_items([item(CANARY, split="SPLIT_HOLDOUT")])
        finally:
            server.terminate()
        printed = server.stderr.read()

    assert CANARY not in printed
    assert key not in printed
    events = {event["message"]: event for event in map(json.loads, printed.splitlines())}
    assert list(events) == ["serving", "call", "ImportItems failed", "stopping"]
    assert (events["serving"]["address"], events["call"]["status"]) == (address, "INTERNAL")
    errors = events["ImportItems failed"]["errors"]
    assert any("importing.py" in place for place in errors[0]["stack"])
    assert (errors[-1]["sqlstate"], errors[-1]["constraint_name"]) == ("23514", "narrow")


def test_failed_statement_is_logged_without_its_values(backstage, capsys):
    statements = [insert(items).values(input_json=CANARY), select(text(CANARY), literal(1))]
    with logs.to_stderr("json", "debug"):
        for statement in statements:
            try:
                backstage.execute(statement)
            except Exception:
                log.exception("it failed")

    kinds = [line["errors"][0]["type"] for line in lines(capsys)]
    assert [kind.rpartition(".")[0] for kind in kinds] == ["sqlalchemy.exc"] * 2


def test_other_libraries_are_logged_without_their_values(capsys):
    def callback(value):
        raise ExceptionGroup(value, [KeyError(value)])

    async def fail_in_the_loop():
        asyncio.get_running_loop().call_soon(callback, CANARY)
        await asyncio.sleep(0)

    with logs.to_stderr("json", "debug"):
        asyncio.run(fail_in_the_loop())
        logging.getLogger("driver").warning("lost %s", CANARY, extra={"row": CANARY})

    in_loop, from_driver = lines(capsys)
    assert [error["type"] for error in in_loop["errors"]] == ["ExceptionGroup", "KeyError"]
    assert (from_driver["logger"], from_driver["message"]) == ("driver", "lost %s")


def test_text_has_a_line_per_event_at_or_above_the_level_and_hides_secrets(capsys):
    with logs.to_stderr("text", "warning"):
        log.info("unheard")
        log.warning(
            "ep_%s\n\x1b[2J",
            "0" * 48,
            extra={"at": "postgres://u:p@db", "as": "password=p", "n": 1},
        )

    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith(r' WARNING ep_***\n\u001b[2J at="postgres://***@db" as="password=***" n=1')
