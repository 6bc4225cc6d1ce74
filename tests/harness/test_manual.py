import sys

from tests.support.chat_server import says
from tests.support.processes import environment_for
from tests.test_docs import blocks, run


def test_manuals_examples_run(chat, sqlite_endpoint, tmp_path):
    chat.answer = lambda _: says("42")
    (tmp_path / "examples.py").write_text("\n".join(blocks("docs/harness.md", "python")))

    printed = run([sys.executable, "examples.py"], tmp_path, environment_for(sqlite_endpoint))

    assert (printed, len(chat.requests)) == ("harness:support-desk@1 42\n", 5)
