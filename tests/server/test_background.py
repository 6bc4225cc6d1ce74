import asyncio
import contextlib

from evalplane_server.background import every


async def test_loop_ends_though_its_pass_swallows_the_cancellation():
    begun = asyncio.Event()

    async def deaf_the_first_time():
        if not begun.is_set():
            begun.set()
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.Event().wait()

    loop = asyncio.create_task(every(60, deaf_the_first_time))
    await begun.wait()
    loop.cancel()

    await asyncio.wait([loop], timeout=10)
    assert loop.cancelled()
