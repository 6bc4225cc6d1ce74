"""Loops around passes. Each pass is a plain function that a test can call."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from evalplane.errors import Unavailable

log = logging.getLogger("evalplane_server")


async def every(
    seconds: float, run: Callable[[], Awaitable[object]], wake: asyncio.Event | None = None
) -> None:
    """Call `run` for ever, and early when `wake` is set. A failed pass is logged and repeated."""
    wake = wake or asyncio.Event()
    in_outage = False
    while True:
        wake.clear()
        try:
            await run()
            in_outage = False
        except Unavailable as outage:
            if not in_outage:
                log.warning("a background pass waits", extra={"reason": str(outage)})
            in_outage = True
        except Exception:
            log.exception("a background pass failed")
        if (task := asyncio.current_task()) and task.cancelling():
            raise asyncio.CancelledError  # a library's own timeout can swallow it
        await wait_for(wake, seconds)


async def wait_for(event: asyncio.Event, seconds: float) -> None:
    """Return once the event is set or the time is up."""
    if event.is_set():
        return
    try:
        async with asyncio.timeout(seconds):
            await event.wait()
    except TimeoutError:
        pass
