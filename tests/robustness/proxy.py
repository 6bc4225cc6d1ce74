"""A TCP proxy on loopback, whose connections can be cut, stalled and delayed."""

import asyncio
import contextlib
import random

REQUESTS, REPLIES = "requests", "replies"


class Proxy:
    """Each connection goes to any of `ports`, as through a load balancer."""

    def __init__(self, ports):
        self.delay = 0
        self._ports = ports
        self._writers = set()
        self._flowing = {REQUESTS: asyncio.Event(), REPLIES: asyncio.Event()}
        self.flow()

    async def open(self):
        self._listener = await asyncio.start_server(self._relay, "127.0.0.1", 0)
        self.port = self._listener.sockets[0].getsockname()[1]

    def close(self):
        self._listener.close()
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

    async def _relay(self, from_client, to_client):
        with contextlib.closing(to_client), contextlib.suppress(OSError):
            port = random.choice(self._ports)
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
