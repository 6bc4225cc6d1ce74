"""Each escape has its control: the same code succeeds with no sandbox."""

import fcntl
import json
import os
import socket
import subprocess
import sys
import venv
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from evalplane import AbortReason, InfrastructureError, RunAborted
from evalplane.suites.sandbox import STRICT, Profile, Sandbox, SandboxUnavailable
from evalplane.worker.abort import AbortSignal

UNSAFE = Sandbox(unsafe=True)
SECRET = "canary-4f1c"

# Leaves a daemon that has a session of its own and holds a lock for as long as it lives.
DAEMON = """
import fcntl, os, signal, sys
fcntl.flock(lock := open("lock", "w"), fcntl.LOCK_EX)
ready, announce = os.pipe()
if os.fork() == 0:
    os.setsid()
    if os.fork() == 0:
        os.write(announce, b".")
        signal.alarm(170)
        signal.pause()
    os._exit(0)
os.read(ready, 1)
print("ready", flush=True)
sys.stdin.read()
"""


@pytest.fixture(params=["bubblewrap", "unsafe"])
def either(request):
    return UNSAFE if request.param == "unsafe" else request.getfixturevalue("sandbox")


@pytest.fixture
def outside(tmp_path):
    file = tmp_path / "home" / "suite" / "secret"
    file.parent.mkdir(parents=True)
    file.write_text(SECRET)
    return file


def run(sandbox, code, workspace, profile=STRICT, timeout=60, **options):
    argv = [sys.executable, "-c", code]
    return sandbox.run(argv, workspace, profile=profile, timeout=timeout, **options)


def run_from_worker(
    code, workspace, *, unsafe=False, python=sys.executable, hidden=(), **environment
):
    """As `run`, from a worker process whose pid the code gets as its argument."""
    worker = f"""
import os, pathlib, sys
sys.path[:0] = {sys.path!r}
from evalplane.suites.sandbox import Profile, Sandbox
argv, profile = [sys.executable, "-c", {code!r}, str(os.getpid())], Profile(hidden={hidden!r})
print(Sandbox(unsafe={unsafe}).run(argv, pathlib.Path.cwd(), profile=profile, timeout=60).output)
"""
    environment["PATH"] = os.environ["PATH"]
    return subprocess.check_output(
        [python, "-c", worker], cwd=workspace, env=environment, text=True
    )


def daemon_is_alive(workspace):
    with (workspace / "lock").open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def test_code_cannot_read_the_workers_environment(sandbox, workspace):
    code = "import os, sys; print(os.environ); print(open(f'/proc/{sys.argv[1]}/environ').read())"

    assert SECRET in run_from_worker(code, workspace, unsafe=True, MODEL_KEY=SECRET)
    seen = run_from_worker(code, workspace, MODEL_KEY=SECRET)
    assert "FileNotFoundError" in seen
    assert SECRET not in seen


def test_only_named_variables_are_passed_on(either, workspace, monkeypatch):
    monkeypatch.setenv("NAMED", "one")
    monkeypatch.setenv("UNNAMED", "two")
    code = "import os; print(*map(os.getenv, ['NAMED', 'UNNAMED', 'EXTRA']))"
    profile = Profile(environment=["NAMED", "UNSET"])

    assert run(either, code, workspace, profile, env={"EXTRA": "3"}).output == "one None 3\n"


def test_code_cannot_read_a_file_outside_its_workspace(sandbox, workspace, outside):
    (workspace / "link").symlink_to(outside)
    for path in (outside, "link", __file__):
        code = f"print(open({str(path)!r}).read())"
        assert SECRET in run(UNSAFE, code, workspace).output
        assert "FileNotFoundError" in run(sandbox, code, workspace).output


def test_project_that_is_its_own_virtual_environment_stays_out_of_sight(
    sandbox, workspace, outside
):
    venv.create(outside.parent, symlinks=True)
    python = outside.parent / "bin" / "python"
    code = f"print(open({str(outside)!r}).read())"

    assert SECRET in run_from_worker(code, workspace, python=python, unsafe=True)
    assert "FileNotFoundError" in run_from_worker(code, workspace, python=python)


def test_python_starts_from_inside_a_hidden_folder_and_through_links(sandbox, workspace, tmp_path):
    suite, link = tmp_path / "suite", tmp_path / "python"
    venv.create(suite / ".venv", symlinks=True)
    python = suite / ".venv" / "bin" / "python"
    link.symlink_to(python.resolve())
    python.unlink()
    python.symlink_to(link)

    assert run_from_worker("print(1)", workspace, python=python, hidden=[str(suite)]) == "1\n\n"


def test_code_cannot_reach_a_listener_on_loopback(sandbox, workspace):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        code = f"import socket; socket.create_connection({listener.getsockname()})"

        assert "ConnectionRefusedError" in run(sandbox, code, workspace).output
        assert run(UNSAFE, code, workspace).returncode == 0
        assert run(sandbox, code, workspace, Profile(network=True)).returncode == 0


def test_named_paths_are_read_only_unless_writable(sandbox, workspace, outside):
    code = f"print(open({str(outside)!r}).read()); open({str(outside)!r}, 'w').write('changed')"

    output = run(sandbox, code, workspace, Profile(paths=[outside.parent])).output
    assert SECRET in output
    assert "Read-only file system" in output
    run(sandbox, code, workspace, Profile(writable=[outside.parent]))
    assert outside.read_text() == "changed"


@pytest.mark.parametrize("named", ["home", "alias", "home/suite", "home/suite/secret"])
def test_hidden_folder_stays_hidden_whatever_is_named(sandbox, workspace, tmp_path, outside, named):
    (tmp_path / "alias").symlink_to(tmp_path / "home")
    path = tmp_path / named.partition("/")[0] / "suite" / "secret"
    code = f"print('ran'); print(open({str(path)!r}).read())"
    profile = Profile(paths=[tmp_path / named])

    assert SECRET in run(sandbox, code, workspace, profile).output
    output = run(sandbox, code, workspace, replace(profile, hidden=[outside.parent])).output
    assert "ran\n" in output
    assert SECRET not in output


def test_python_and_the_kernels_settings_are_not_writable(sandbox, workspace):
    paths = [os.__file__, str(Path(sys.executable).parent), "/", "/proc/sys/kernel/core_pattern"]
    code = f"import os; print([path for path in {[*paths, '.']} if os.access(path, os.W_OK)])"

    assert run(sandbox, code, workspace).output == "['.']\n"


def test_run_feeds_input_and_returns_both_streams_and_the_exit_code(either, workspace):
    code = "import sys; print(input(), flush=True); print('err', file=sys.stderr); sys.exit(7)"

    finished = run(either, code, workspace, stdin="héllo\n")

    assert (finished.returncode, finished.output, finished.timed_out) == (7, "héllo\nerr\n", False)


def test_memory_and_file_size_are_limited(either, workspace):
    small = replace(STRICT, memory_bytes=50_000_000, file_bytes=1_000)
    for code, error in [
        ("bytes(60_000_000)", "MemoryError"),
        ("open('big', 'w').write('x' * 100_000)", "File too large"),
    ]:
        assert run(either, code, workspace).returncode == 0
        assert error in run(either, code, workspace, small).output


def test_long_output_keeps_its_start_and_end(workspace):
    code = "print('start' + 'x' * 5_000_000 + 'end!')"

    output = run(UNSAFE, code, workspace, replace(STRICT, output_bytes=10)).output

    assert output == "start\n[5,000,000 bytes left out]\nend!\n"


def test_endless_program_is_killed_at_its_timeout(either, workspace):
    finished = run(either, "while True: print('more')", workspace, timeout=0.3)

    assert finished.timed_out
    assert finished.returncode != 0


def test_abort_ends_a_run(either, workspace):
    os.mkfifo(workspace / "started")
    code = "import signal; open('started', 'w').close(); signal.pause()"
    signal = AbortSignal()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run, either, code, workspace, timeout=150, signal=signal)
        (workspace / "started").read_text()
        signal.abort(AbortReason.CANCELLED)
        with pytest.raises(RunAborted):
            running.result(60)


@pytest.mark.parametrize("ending", ["exit", "kill"])
def test_no_process_outlives_the_program(either, workspace, ending):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with either.popen(
        [sys.executable, "-c", DAEMON], workspace, profile=STRICT, **pipes
    ) as process:
        assert process.stdout.readline() == b"ready\n"
        assert daemon_is_alive(workspace)
        process.kill() if ending == "kill" else process.stdin.close()
        process.wait()
        assert not daemon_is_alive(workspace)


def test_no_process_outlives_a_killed_worker(either, workspace):
    code = f"""
import pathlib, sys
from evalplane.suites.sandbox import STRICT, Sandbox
argv = [sys.executable, "-c", {DAEMON!r}]
Sandbox(unsafe={either.unsafe}).popen(argv, pathlib.Path.cwd(), profile=STRICT, stdin=0).wait()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], cwd=workspace, **pipes) as worker:
        assert worker.stdout.readline() == b"ready\n"
        assert daemon_is_alive(workspace)
        worker.kill()
        with ThreadPoolExecutor() as pool:
            # The output ends only when the last process that shares it is gone.
            pool.submit(worker.stdout.read).result(60)
        assert not daemon_is_alive(workspace)


def test_program_outlives_the_thread_that_started_it(sandbox, workspace):
    def start():
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = sandbox.popen(["sh", "-c", "echo; cat"], workspace, profile=STRICT, **pipes)
        process.stdout.readline()
        return process

    with ThreadPoolExecutor() as pool:
        process = pool.submit(start).result()

    assert process.communicate(b"alive")[0] == b"alive"


def test_named_command_wraps_the_program_and_is_told_the_profile(workspace, outside):
    code = "import os; print(os.environ['WHERE']); print(os.environ['EVALPLANE_SANDBOX'])"
    profile = Profile(network=True, hidden=[outside])

    output = run(Sandbox("env WHERE={workspace}"), code, workspace, profile).output

    where, told = output.splitlines()
    assert where == str(workspace)
    assert json.loads(told)["network"] is True
    assert json.loads(told)["hidden"] == [str(outside)]


def test_nothing_runs_without_a_sandbox_unless_unsafe(workspace, monkeypatch):
    monkeypatch.setenv("PATH", str(workspace))
    code = "open('ran', 'w')"

    with pytest.raises(SandboxUnavailable, match=r'"bubblewrap" .*not installed'):
        run(Sandbox(), code, workspace)
    assert not (workspace / "ran").exists()
    run(Sandbox(unsafe=True), code, workspace)
    assert (workspace / "ran").exists()


@pytest.mark.parametrize(
    ("command", "cause"),
    [("sh -c 'echo one; echo no namespaces; exit 1'", "no namespaces"), ("true", "exit code 0")],
)
def test_broken_sandbox_is_reported_in_one_line(command, cause):
    with pytest.raises(InfrastructureError, match=cause) as error:
        Sandbox(command).require()
    assert "\n" not in str(error.value)
