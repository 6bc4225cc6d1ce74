"""Sends recorded tau-bench conversations to the server as traces. No model is called.

The recordings have no token counts or times, so the traces have no usage, and the replay's times.
"""

import argparse
import json
import sys
from pathlib import Path

import evalplane


def replay(plane, row):
    messages = row.get("messages") or row["traj"]
    session = f"task-{row['task_id']}-trial-{row['trial']}"
    opening = next(message["content"] for message in messages if message["role"] == "user")
    arguments = {}
    with plane.harness_tracer("airline", session=session, input=opening) as tracer:
        for position, message in enumerate(messages):
            if message["role"] == "assistant":
                with tracer.model_call("gpt-4o", messages[:position], provider="openai") as call:
                    call.set_output(message)
                for asked in message.get("tool_calls") or ():
                    arguments[asked["id"]] = json.loads(asked["function"]["arguments"])
            elif message["role"] == "tool":
                call_id = message["tool_call_id"]
                with tracer.tool_call(message["name"], arguments[call_id], id=call_id) as call:
                    call.set_output(message["content"])
        if messages[-1]["role"] == "user":
            # No model answered the user's last words, so no call carries them.
            with tracer.turn(messages[-1]["content"]):
                pass


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("recordings", type=Path, help="a JSON array, or JSON Lines")
parser.add_argument("--limit", type=int, help="replay only the first N")
given = parser.parse_args()

text = given.recordings.read_text(encoding="utf-8").strip()
rows = json.loads(text) if text.startswith("[") else list(map(json.loads, text.split("\n")))
rows = rows[: given.limit]
with evalplane.Client() as plane:
    for row in rows:
        replay(plane, row)
        if not plane.flush(timeout=30):
            sys.exit("The server did not take the spans. Is `evalplane serve` running?")
print(f"Sent {len(rows)} traces. See: evalplane trace list --subject harness:airline")
