import contextlib
import json
import re
import subprocess
import sys
from pathlib import Path

from tests.support.chat_server import calls, chat, says  # noqa: F401
from tests.support.processes import environment_for
from tests.test_docs import blocks, run

EXAMPLE = Path(__file__).parents[2] / "examples" / "support_desk"


def obedient_model(request):
    """Refunds when asked to, and minds the date only if its prompt says so."""
    system, *messages = request.messages
    asked = " ".join(message["content"] for message in messages if message["role"] == "user")
    order, last = re.search(r"ORD-\d+", asked), messages[-1]
    if not (order and re.search("refund|money back", asked, re.I)):
        return says("How can I help?")
    if last["role"] == "user":
        return calls(("look_up_order", {"order_id": order[0]}))
    if not last["content"].startswith("{"):
        return says(last["content"])
    days = json.loads(last["content"]).get("days_since_delivery")
    if "30 days" in system["content"] and (days is None or days > 30):
        return says("I cannot refund that.")
    return calls(("refund", {"order_id": order[0]}))


@contextlib.contextmanager
def started(program, environment):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-B", program]
    with subprocess.Popen(command, cwd=EXAMPLE, env=environment, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def test_promotion_changes_the_running_apps_next_answer(chat, sqlite_endpoint):  # noqa: F811
    chat.answer = obedient_model
    environment = environment_for(sqlite_endpoint)
    (commands,) = blocks(EXAMPLE / "README.md", "sh")

    with started("desk.py", environment) as app, started("worker.py", environment):

        def ask_for_a_late_refund():
            print("I want a refund for ORD-1002.", file=app.stdin, flush=True)
            return app.stdout.readline()

        before = ask_for_a_late_refund()
        printed = run(["sh", "-ec", commands], EXAMPLE, environment)
        while (after := ask_for_a_late_refund()) == before:
            pass  # the push to the app races the command's exit

    assert before == "[harness:support-desk@1] Refunded $60 for ORD-1002.\n"
    assert "is promoted" in printed
    assert after == "[harness:support-desk@2] I cannot refund that.\n"
