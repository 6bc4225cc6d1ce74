"""The script that serves an app.py inside the sandbox. It needs only the standard library.

It prints an empty line before any of the app's code runs. Then each line that it reads is a list
of calls, [id, method, arguments], and each that it prints is one reply, [id, outcome, value].
"""

import asyncio
import importlib
import inspect
import json
import os
import sys
import threading
import traceback
from pathlib import Path
from typing import IO, Any


async def serve(requests: IO[bytes], replies: IO[bytes], storage: Path) -> None:
    app = importlib.import_module("app").App(storage)
    loop, running = asyncio.get_running_loop(), set()

    def begin(calls: list[Any]) -> None:
        for call in calls:
            task = loop.create_task(answer(app, replies, *call))
            running.add(task)
            task.add_done_callback(running.discard)

    def listen() -> None:
        for line in requests:
            loop.call_soon_threadsafe(begin, json.loads(line))
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    await loop.create_future()


async def answer(app: object, replies: IO[bytes], number: int, method: str, arguments: Any) -> None:
    returned = False
    try:
        if method.startswith("_"):
            raise AttributeError(f"{method} is not a public method")
        value = getattr(app, method)(**arguments)
        if inspect.isawaitable(value):
            value = await value
        returned = True
        reply = json.dumps([number, "returned", value], allow_nan=False)
    except (Exception, asyncio.CancelledError) as error:
        # Unreadable storage raises these kinds of ValueError, and is no refusal.
        accident = returned or isinstance(error, json.JSONDecodeError | UnicodeError)
        refused = isinstance(error, ValueError) and not accident
        reply = json.dumps([number, "refused" if refused else "raised", describe(error)])
    replies.write(reply.encode() + b"\n")
    replies.flush()


def describe(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if Path(frame.filename).name == "app.py"]
    return f"{type(error).__name__}: {error}" + (f" (app.py line {lines[-1]})" if lines else "")


def main() -> None:
    # The app's prints and reads must not touch the protocol.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    os.write(replies.fileno(), b"\n")
    sys.path.insert(0, str(Path.cwd()))
    storage = Path(sys.argv[1])
    try:
        storage.mkdir(exist_ok=True)
        asyncio.new_event_loop().run_until_complete(serve(requests, replies, storage))
    except BaseException as error:
        print(describe(error), file=sys.stderr)
    os._exit(1)


if __name__ == "__main__":
    main()
