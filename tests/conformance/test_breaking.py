import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def git(*arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)


def make_breaking():
    programs = f"BIN={Path(sys.executable).parent}"
    command = ["make", "breaking", programs, "--old-file=.venv/installed"]
    return subprocess.run(command, capture_output=True, text=True)


def commit_edit(old, new):
    leases = Path("protos/evalplane/v1/leases.proto")
    assert old in leases.read_text()
    leases.write_text(leases.read_text().replace(old, new))
    git("commit", "--all", "--message", "Edit")


@pytest.fixture(autouse=True)
def repository(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    shutil.copytree(ROOT / "protos", "protos")
    for name in ("Makefile", "buf.yaml"):
        shutil.copy(ROOT / name, name)
    git("init")
    git("add", ".")
    git("commit", "--message", "Start")


def test_without_a_release_the_check_says_that_it_compared_nothing():
    done = make_breaking()
    assert done.returncode == 0
    assert "Nothing is released" in done.stdout


def test_a_field_may_be_added_but_not_changed_once_it_is_released():
    git("tag", "v0.9.0")
    commit_edit("message Drain {}", "message Drain { string reason = 1; }")
    assert make_breaking().returncode == 0

    git("tag", "v0.10.0")
    commit_edit("message Drain { string reason", "message Drain { int32 reason")
    done = make_breaking()
    assert done.returncode != 0
    assert 'name "reason" on message "Drain" changed type' in done.stdout
