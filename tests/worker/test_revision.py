import subprocess

import pytest

from evalplane.worker.revision import find_code_revision


@pytest.fixture(autouse=True)
def in_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    monkeypatch.delenv("EVALPLANE_CODE_REVISION", raising=False)


def git(*arguments):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", *identity, *arguments], text=True)


def test_revision_is_empty_outside_git_unless_the_environment_names_it(monkeypatch):
    assert find_code_revision() == ""
    monkeypatch.setenv("EVALPLANE_CODE_REVISION", "release-4")
    assert find_code_revision() == "release-4"


def test_revision_differs_by_uncommitted_code_but_not_by_stray_results(tmp_path):
    git("init", "-q")
    (tmp_path / "agent.py").write_text("a")
    git("add", "agent.py")
    git("commit", "-qm", "Add the agent")
    commit = git("rev-parse", "HEAD")[:12]
    (tmp_path / "runs.jsonl").write_text("{}")
    assert find_code_revision() == commit

    revisions = set()
    for name, text in [("agent.py", "b"), ("agent.py", "c"), ("new.py", "a"), ("new.py", "b")]:
        (tmp_path / name).write_text(text)
        revisions.add(find_code_revision())
    assert [revision.partition("+")[0] for revision in revisions] == [commit] * 4
