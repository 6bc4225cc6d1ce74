"""The two ways to run the server: as the process, or on a thread inside another program."""

import asyncio
import contextlib
import dataclasses
import gc
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future

import uvloop

from evalplane.connection import Endpoint
from evalplane.data_dir import DataDir
from evalplane.errors import Unauthenticated
from evalplane_server.background import log
from evalplane_server.db import moved
from evalplane_server.serving import home, logs
from evalplane_server.serving.server import Listening, running
from evalplane_server.serving.settings import ServerSettings

LONGEST_STOP_SECONDS = 25


def serve(settings: ServerSettings, on_ready: Callable[[Listening], None]) -> None:
    """Serve until SIGTERM or SIGINT. Replicas on PostgreSQL may share a data directory."""
    data_dir = DataDir(settings.data_dir)

    async def until_signalled(holds_lock: bool) -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        async with running(settings, hurry=stop) as listening:
            if holds_lock:
                try:
                    home.write_private(data_dir.address_file, listening.address)
                    other = listening.database if settings.database_url else None
                    moved.note_server(data_dir.database_file, other)
                except OSError as error:
                    fields = {"file": str(data_dir.address_file), "reason": error.strerror}
                    log.warning("local commands will not find this server", extra=fields)
            _collect_seldom()
            where = {"address": listening.address, "http_url": listening.http_url}
            log.info("serving", extra=where | {"database": listening.database})
            on_ready(listening)
            await stop.wait()
            stop.clear()  # for a second signal, which ends the delay
            log.info("stopping")
            limit = settings.stop_delay_seconds + LONGEST_STOP_SECONDS
            asyncio.get_running_loop().call_later(limit, _give_up)

    with (
        logs.to_stderr(settings.log_format, settings.log_level),
        home.occupied(data_dir, may_share=bool(settings.database_url)) as holds_lock,
    ):
        uvloop.run(until_signalled(holds_lock))


def _give_up() -> None:
    """A frozen database would hold the stop up for minutes. Whatever was acknowledged is safe."""
    log.error("the stop takes too long, so the process ends now")
    os._exit(1)


def _collect_seldom() -> None:
    """The libraries' objects stay for ever, and a batch's thousands are gone without help."""
    gc.freeze()
    gc.set_threshold(10_000)


@contextlib.contextmanager
def embedded(settings: ServerSettings) -> Iterator[Endpoint]:
    """Serve on a thread and a port of its own, which no other process is told of."""
    settings = dataclasses.replace(settings, listen="127.0.0.1:0")
    data_dir = DataDir(settings.data_dir)
    ready: Future[Listening] = Future()
    stop: Future[None] = Future()

    async def until_stopped() -> None:
        try:
            async with running(settings) as listening:
                ready.set_result(listening)
                await asyncio.wrap_future(stop)
        except BaseException as failure:
            if ready.done():
                raise
            ready.set_exception(failure)

    thread = threading.Thread(
        target=lambda: uvloop.run(until_stopped()), name="evalplane-server", daemon=True
    )
    with home.occupied(data_dir, may_share=False):
        thread.start()
        try:
            listening = ready.result()
            if listening.admin_key is None:
                raise Unauthenticated(
                    f"{data_dir.admin_key_file} is missing or no longer valid; "
                    "make another with `evalplane serve --new-admin-key`"
                )
            yield Endpoint(listening.address, listening.admin_key)
        finally:
            stop.set_result(None)
            thread.join()
