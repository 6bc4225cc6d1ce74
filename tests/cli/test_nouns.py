import io
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.processes import EVALPLANE


def test_import_reports_its_changes_and_notes_left_out_columns(cli, plane):
    Path("faq.csv").write_text("question,answer,author\nWhy?,Because,Ann\nHow?,So,Bob\n")
    line = "dataset import faq.csv --name faq --subject harness:faq --input question"

    first, again = cli(line, "--expected", "answer"), cli(line, "--expected", "answer", "--json")

    assert first.out.startswith("2 added, 0 replaced, 0 unchanged.\n")
    assert "author" in first.err
    assert again.json["changes"]["unchanged"] == 2


def test_malformed_row_is_one_line_and_imports_nothing(cli, plane):
    Path("faq.jsonl").write_text('{"input": 1}\n{"input": oops}\n')

    assert (
        "faq.jsonl line 2" in cli("dataset import faq.jsonl --name faq --subject harness:f").error
    )
    assert cli("dataset list --json").json == []


def test_single_items_are_added_required_and_archived(cli, plane):
    cli("dataset create faq --subject harness:faq")
    cli("dataset add faq --input 7 --expected-json 7 --tag easy --id seven")
    (item,) = cli("dataset items faq --json").json
    assert (item["input"], item["expected"], item["tags"]) == ("7", 7, ["easy"])

    cli("dataset require-items faq", item["number"])
    (item,) = cli("dataset items faq --json").json
    assert item["required"] is True
    assert cli("dataset archive-items faq --json", item["number"]).json["dev_items"] == 0

    cli("dataset archive faq")
    assert cli("dataset list --json").json == []
    assert re.search(r"archived +yes", cli("dataset show faq").out)


def test_export_says_that_it_left_the_holdout_out(cli, plane):
    items = [{"input": "open", "split": "dev"}, {"input": "secret", "split": "holdout"}]
    plane.import_items("faq", items, subject="harness:faq")

    sealed = cli("dataset export faq")

    assert "secret" not in sealed.out
    assert "left out 1 holdout item" in sealed.err
    assert "secret" in cli("dataset export faq --unseal").out
    assert "holdout.unseal" in cli("audit list").out


def test_users_text_cannot_steer_the_terminal_or_cut_an_id(cli, plane):
    long_id = "id-" + "x" * 90
    items = [{"input": "\x1b[31m \x9b [bold]b[/] \ud83d é " + "word " * 200, "id": long_id}]
    plane.import_items("odd", items, subject="harness:odd")

    table = cli("dataset items odd").out

    assert table.replace("\n", "").isprintable()
    assert all(text in table for text in ("[bold]b[/]", "\\ud83d", "é", long_id))


def test_long_list_says_that_it_was_cut_and_json_has_all(cli, plane):
    plane.import_items("many", ({"input": n} for n in range(120)), subject="harness:many")

    table = cli("dataset items many")

    assert len(table.out.splitlines()) == 51
    assert "first 50" in table.err
    assert len(cli("dataset items many --json").json) == 120
    assert len(cli("dataset items many --json --limit 3").json) == 3


def test_closed_pipe_is_quiet(plane):
    plane.import_items("big", ({"input": f"{n:999}"} for n in range(999)), subject="harness:big")
    with subprocess.Popen(
        [*EVALPLANE, "dataset", "export", "big"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        assert process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""


def test_version_create_prints_the_number_alone(cli, plane, monkeypatch):
    Path("v1.json").write_text('{"b": 1, "a": 9007199254740993}', encoding="utf-8-sig")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b'{"b": 2}')))

    assert cli("version create harness:desk v1.json --live").out == "1\n"
    assert cli("version create harness:desk -").out == "2\n"
    assert '"b": 1,\n  "a": 9007199254740993' in cli("version show harness:desk").out
    cli("version set-live harness:desk 2")
    assert [v["live"] for v in cli("version list harness:desk --json").json] == [True, False]
    assert re.search(r"harness:desk +2 +v2", cli("subject list").out)


@pytest.mark.parametrize("content", [b'{\n"a": oops}', b'{\n"a": "caf\xe9"}'])
def test_bad_version_file_is_named_with_its_line(cli, content):
    Path("v.json").write_bytes(content)

    assert re.search(r"v\.json.*line 2", cli("version create harness:desk v.json").error)


def test_key_is_printed_alone_and_works_until_revoked(cli, plane, monkeypatch):
    (secret,) = cli("key create --role worker --role proposer --name ci").out.splitlines()
    assert secret not in cli("key list").out

    monkeypatch.setenv("EVALPLANE_API_KEY", secret)
    key = cli("project show --json").json["key"]
    assert (key["roles"], key["revoked_at"]) == (["worker", "proposer"], None)
    plane.revoke_key(key["id"])
    assert "key" in cli("project show").error


def test_new_project_has_its_own_key(cli, plane, monkeypatch):
    monkeypatch.setenv("EVALPLANE_API_KEY", cli("project create shop").out)

    assert re.search(r"project +shop", cli("project show").out)
