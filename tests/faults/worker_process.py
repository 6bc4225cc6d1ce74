"""A worker process that prints a line at each step, and holds chosen runs until it is told.

python worker_process.py NAME CONCURRENCY HOLD_FROM
"""

import os
import sys
import threading

import evalplane

name, concurrency, hold_from = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
released, started = threading.Event(), iter(range(10**9))


def say(line):
    os.write(1, f"{line}\n".encode())


def answer(run):
    say(f"ran {run.item.input}")
    if next(started) >= hold_from and not released.is_set():
        run.signal.add_callback(lambda *_: say(f"aborted {run.signal.reason.name}"))
        say("holding")
        released.wait()
        say("finished")
    return evalplane.Result(output=name, scores={"correct": 1})


worker = evalplane.Client().eval_worker(
    subjects=["harness:desk"], run=answer, concurrency=concurrency, worker_id=name
)
worker.start()
for command in sys.stdin:
    if command.strip() == "release":
        released.set()
        say("released")
worker.stop()
say(f"summary {worker.summary.completed} {worker.summary.failed}")
