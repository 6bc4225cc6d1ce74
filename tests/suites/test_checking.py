import errno
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from evalplane import AbortReason, InfrastructureError, RunAborted
from evalplane.suites.app.folders import COPY_BYTES
from evalplane.suites.checking import run_checks
from evalplane.suites.sandbox import Sandbox
from evalplane.suites.tasks import Task, check
from evalplane.worker.abort import AbortSignal

APP = """
import itertools, os, pathlib, signal

class App:
    def __init__(self, storage):
        self.storage = storage

    def visit(self):
        marks = [self.storage / "mark", pathlib.Path("mark")]
        seen = any(mark.exists() for mark in marks)
        for mark in marks:
            mark.touch()
        return seen

    def evaluate(self, code):
        return eval(code)
"""
REPLY_PIPE = 4


@pytest.fixture(autouse=True)
def app_file(workspace):
    (workspace / "app.py").write_text(APP)


@check
def fresh(app):
    assert app.call("visit") is False


def evaluating(code, **options):
    def evaluates(app):
        app.call("evaluate", code=code)

    return check(**options)(evaluates) if options else check(evaluates)


def results_of(checks, workspace, sandbox, **options):
    return run_checks(Task("task", ["prompt"], checks), workspace, sandbox, **options)


def test_each_check_gets_a_fresh_app_also_from_several_threads(workspace, sandbox):
    @check
    def fresh_again(app):
        assert [app.call("visit"), app.call("visit")] == [False, True]

    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(results_of, [fresh, fresh_again], workspace, sandbox) for _ in range(3)]

    assert [result.passed for run in runs for result in run.result()] == [True] * 6
    assert list(workspace.iterdir()) == [workspace / "app.py"]


def test_check_that_throws_fails_alone_with_its_evidence(workspace, sandbox):
    @check
    def wrong(app):
        assert app.call("evaluate", code="print('\\x1b[2Jthinking') or 41") == 42

    @check
    def exits(app):
        raise SystemExit(0)

    @check
    def false(app):
        return app.call("visit")

    results = results_of([wrong, exits, false, fresh], workspace, sandbox)

    assert [result.passed for result in results] == [False, False, False, True]
    headline, *rest = results[0].evidence.splitlines()
    assert headline.startswith("AssertionError")
    assert "-> 41" in rest[-3]
    assert rest[-1] == "?[2Jthinking"


def test_hanging_app_or_check_fails_alone(workspace, sandbox):
    release = threading.Event()

    @check(timeout=0.2)
    def hangs(app):
        release.wait()

    stuck = evaluating("any(print('x' * 999) for _ in itertools.count())", timeout=5)
    results = results_of([stuck, hangs, fresh], workspace, sandbox)
    release.set()

    assert [result.passed for result in results] == [False, False, True]
    assert results[0].evidence.startswith("timed out after 5 s")
    assert len(results[0].evidence) < 3_000
    assert results[1].evidence == "timed out after 0.2 s"


@pytest.mark.parametrize(
    ("source", "evidence"),
    [
        (None, "no app.py"),
        ("def (", "SyntaxError"),
        ("", "no attribute 'App'"),
        ("raise ConnectionError('the sandbox is down')", "ConnectionError"),
        ("import os; os._exit(0)", "the app's process ended"),
    ],
)
def test_missing_or_unimportable_app_fails_every_check(workspace, sandbox, source, evidence):
    @check
    def refuses(app):
        assert app.refuses("anything")

    file = workspace / "app.py"
    file.unlink() if source is None else file.write_text(source)

    results = results_of([fresh, refuses], workspace, sandbox)

    assert [(each.passed, evidence in each.evidence) for each in results] == [(False, True)] * 2


@pytest.mark.parametrize(
    "chunks",
    [
        "[b'nonsense\\n']",
        "[b'[99, \"returned\", 1]\\n']",
        "[b'[0, \"returned\", NaN]\\n']",
        "[b'[' * 50_000 + b'\\n']",
        "itertools.repeat(b'x' * 65_536)",
    ],
)
def test_forged_or_endless_reply_fails_the_check(workspace, sandbox, chunks):
    forging = evaluating(f"all(os.write({REPLY_PIPE}, chunk) for chunk in {chunks})")

    (result,) = results_of([forging], workspace, sandbox)

    assert "malformed or over" in result.evidence


def test_links_pipes_and_huge_files_are_left_behind(workspace, sandbox, tmp_path):
    (tmp_path / "secret").write_text("key")
    (workspace / "file_link").symlink_to(tmp_path / "secret")
    (workspace / "folder_link").symlink_to(tmp_path)
    os.mkfifo(workspace / "pipe")
    with (workspace / "huge").open("w") as huge:
        huge.truncate(COPY_BYTES + 1)
    for folder in (".storage", "package"):
        (workspace / folder).mkdir()
        (workspace / folder / "mark").touch()

    @check
    def sees_plain_files(app):
        files = app.call("evaluate", code="sorted(map(str, pathlib.Path().rglob('*')))")
        assert files == [".storage", "app.py", "package", "package/mark"]

    assert results_of([sees_plain_files], workspace, sandbox)[0].evidence == ""


def test_link_to_a_correct_app_is_not_an_app(workspace, sandbox, tmp_path):
    (workspace / "app.py").rename(tmp_path / "reference.py")
    (workspace / "app.py").symlink_to(tmp_path / "reference.py")

    assert "no app.py" in results_of([fresh], workspace, sandbox)[0].evidence


@pytest.mark.parametrize("breakage", ["fails", "vanishes"])
def test_sandbox_that_breaks_is_an_infrastructure_error(workspace, tmp_path, breakage):
    wrapper = tmp_path / "wrapper"
    wrapper.write_text('#!/bin/sh\nexec "$@"')
    wrapper.chmod(0o755)
    sandbox = Sandbox([str(wrapper)])
    assert results_of([fresh], workspace, sandbox)[0].passed

    wrapper.write_text("#!/bin/sh\nexit 1") if breakage == "fails" else wrapper.unlink()

    with pytest.raises(InfrastructureError, match="did not start the app"):
        results_of([fresh], workspace, sandbox)


def test_sandbox_that_stalls_is_an_infrastructure_error(workspace, tmp_path):
    stall = tmp_path / "stall"
    sandbox = Sandbox(["sh", "-c", 'if [ -e "$0" ]; then sleep 600; fi; exec "$@"', str(stall)])
    sandbox.require()
    stall.touch()

    with pytest.raises(InfrastructureError, match="still starting"):
        results_of([evaluating("1", timeout=1)], workspace, sandbox)


def test_full_disk_fails_no_check(workspace, sandbox, monkeypatch):
    written = []

    def fill(path, _):
        written.append(path)
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill)

    with pytest.raises(OSError, match="No space"):
        results_of([fresh], workspace, sandbox)
    assert not written[0].parent.exists()


def test_workspace_that_the_agent_locked_has_no_app(workspace, sandbox):
    workspace.chmod(0)
    (result,) = results_of([fresh], workspace, sandbox)
    workspace.chmod(0o700)

    assert "no app.py" in result.evidence or os.geteuid() == 0  # no mode keeps root out


def test_app_cannot_pass_off_its_own_failure_as_the_sandboxs(workspace, sandbox):
    @check
    def restarts(app):
        app.call("evaluate", code="os.chmod('.', 0)")
        app.restart()
        app.call("visit")

    assert not results_of([restarts], workspace, sandbox)[0].passed


def test_abort_ends_the_checking(workspace, sandbox):
    signal = AbortSignal()

    @check(timeout=600)
    def aborted(app):
        (reply,) = app.send("evaluate", [{"code": "signal.pause()"}])
        signal.abort(AbortReason.CANCELLED)
        reply.result()

    with pytest.raises(RunAborted):
        results_of([aborted], workspace, sandbox, signal=signal)
