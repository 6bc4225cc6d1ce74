"""The SDK's worker, with its frames recorded.

python -m tests.robustness.python_worker FRAMES_FILE CONCURRENCY SUBJECT...
"""

import asyncio
import random
import sys
import time
from pathlib import Path

import evalplane
from evalplane.errors import Unavailable
from evalplane.worker.exchange import Exchange
from tests.robustness import history

frames_file, concurrency, subjects = Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]
name = frames_file.stem


async def answer(run):
    # Later attempts are slow, so that a late result often finds its run still open.
    await asyncio.sleep(random.uniform(0, 0.15 if run.attempt == 1 else 1.5))
    luck = random.random()
    if luck < 0.005:
        raise RuntimeError(history.PLANNED_FAILURE)
    if luck < 0.01:
        raise evalplane.InfrastructureError("the model is away")
    is_correct = run.item.input % 10 / 10 < 0.1 + sum(run.version.content.values())
    output = f"{name}, attempt {run.attempt}: {luck}"
    return evalplane.Result(output=output, scores={"correct": is_correct})


def recorded_next_frame(exchange, stream, next_frame=Exchange.next_frame):
    if (frame := next_frame(exchange, stream)) is not None:
        history.record(frames_file, frame)
    return frame


def recorded_receive(exchange, stream, frame, receive=Exchange.receive):
    history.record(frames_file, frame)
    receive(exchange, stream, frame)


Exchange.next_frame, Exchange.receive = recorded_next_frame, recorded_receive
worker = evalplane.Client().eval_worker(
    subjects=subjects, run=answer, concurrency=concurrency, worker_id=name, code_revision=""
)
while True:
    try:
        worker.start()
        break
    except Unavailable:
        time.sleep(0.1)
print("started", flush=True)
worker.wait()
