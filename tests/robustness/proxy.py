"""A TCP proxy on loopback, whose connections can be cut, stalled and delayed."""

import asyncio
import contextlib
import functools

REQUESTS, REPLIES = "requests", "replies"


class Proxy:
    """One party's network: a fault meets its connections to every port."""

    def __init__(self):
        self.delay = 0
        self._listeners = []
        self._writers = set()
        self._flowing = {REQUESTS: asyncio.Event(), REPLIES: asyncio.Event()}
        self.flow()

    async def address_for(self, port):
        listener = await asyncio.start_server(functools.partial(self._relay, port), "127.0.0.1", 0)
        self._listeners.append(listener)
        return f"127.0.0.1:{listener.sockets[0].getsockname()[1]}"

    def close(self):
        for listener in self._listeners:
            listener.close()
        self.cut()
        self.flow()

    @property
    def is_in_use(self):
        return bool(self._writers)

    def cut(self):
        for writer in self._writers:
            writer.transport.abort()

    def stall(self, directions):
        for direction in directions:
            self._flowing[direction].clear()

    def flow(self):
        for flowing in self._flowing.values():
            flowing.set()

    async def _relay(self, port, from_client, to_client):
        # Python 3.11 logs a traceback for each handler that is cancelled with its loop.
        with contextlib.closing(to_client), contextlib.suppress(OSError, asyncio.CancelledError):
            from_server, to_server = await asyncio.open_connection("127.0.0.1", port)
            self._writers |= {to_client, to_server}
            await asyncio.gather(
                self._pump(from_client, to_server, self._flowing[REQUESTS]),
                self._pump(from_server, to_client, self._flowing[REPLIES]),
            )
            self._writers -= {to_client, to_server}

    async def _pump(self, reader, writer, flowing):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(1 << 16):
                if self.delay:
                    await asyncio.sleep(self.delay)
                await flowing.wait()
                if writer.is_closing():
                    return
                writer.write(data)
                await writer.drain()
