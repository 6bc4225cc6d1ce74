import subprocess
import sys
from pathlib import Path

from tests.support.chat_server import says
from tests.test_docs import examples_for_pytest


def run_pytest(folder: Path, source: str):
    (folder / "test_app.py").write_text(source)
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-W",
        "error::pytest.PytestAssertRewriteWarning",
    ]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_manuals_tests_pass(tmp_path, chat):
    chat.script(says('{"verdict": "pass"}'))

    run_pytest(tmp_path, "\n".join(examples_for_pytest()))


def test_each_test_has_an_empty_server_that_the_apps_own_client_finds(tmp_path):
    source = """
import sys, pytest, evalplane
pytest_plugins = ["evalplane.testing"]

def test_no_server_is_loaded_until_one_is_asked_for():
    assert "evalplane_server" not in sys.modules

@pytest.mark.parametrize("tone", ["curt", "kind"])
def test_server(evalplane_client, tone):
    with evalplane.Client() as own:
        assert own.resolve("harness:desk", bootstrap=tone).content == tone
    assert evalplane_client.get_version("harness:desk").number == 1
"""
    run_pytest(tmp_path, source)
