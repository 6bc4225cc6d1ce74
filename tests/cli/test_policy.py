import io
import tomllib
from pathlib import Path

import pytest


def test_subject_overrides_project_and_show_prints_what_is_in_force(cli, sums, monkeypatch):
    Path("project.toml").write_text('autonomy = "review"\nprotected = ["a"]', encoding="utf-8-sig")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b'protected = ["b"] # ours\n')))

    assert cli("policy set --project project.toml").out == "Set the policy of the project.\n"
    assert cli("policy set harness:sums - --json").json["subject"] == "harness:sums"

    in_force = tomllib.loads(cli("policy show harness:sums").out)
    assert (in_force["autonomy"], in_force["protected"]) == ("review", ["b"])
    assert tomllib.loads(cli("policy show").out)["protected"] == ["a"]
    assert cli("policy show harness:sums --as-set").out == 'protected = ["b"] # ours\n'


@pytest.mark.parametrize(
    ("content", "fault"),
    [(b"autonomi = 1", "autonomi"), (b"\n[experiment", "TOML"), (b"\n# caf\xe9", "line 2")],
)
def test_bad_policy_is_refused_by_its_file_name(cli, sums, content, fault):
    Path("bad.toml").write_bytes(content)

    error = cli("policy set harness:sums bad.toml").error

    assert "bad.toml" in error
    assert fault in error


@pytest.mark.parametrize("arguments", ["", "p.toml", "'' p.toml", "harness:a --project p.toml"])
def test_project_policy_is_never_set_by_a_slip(cli, arguments):
    assert cli(f"policy set {arguments}").code == 2
