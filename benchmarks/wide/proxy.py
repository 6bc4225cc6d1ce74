"""A long wire on loopback: bytes arrive late, but those in flight do not hold up the next."""

import asyncio
import contextlib
import selectors
import subprocess
import sys


@contextlib.contextmanager
def delayed(port, round_trip):
    """Yield a port that leads to `port`, through a process of its own."""
    command = [sys.executable, "-P", __file__, str(port), str(round_trip / 2)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            yield int(process.stdout.readline())
        finally:
            process.terminate()


async def pump(reader, writer, delay):
    later = asyncio.get_running_loop().call_later
    with contextlib.suppress(OSError):
        while data := await reader.read(1 << 20):
            later(delay, writer.write, data)
    later(delay, writer.close)


async def serve(port, delay):
    async def relay(from_client, to_client):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(
            pump(from_client, to_server, delay), pump(from_server, to_client, delay)
        )

    listener = await asyncio.start_server(relay, "127.0.0.1", 0)
    print(listener.sockets[0].getsockname()[1], flush=True)
    await listener.serve_forever()


if __name__ == "__main__":
    # select() wakes to the microsecond, where epoll rounds a delay up to whole milliseconds.
    loop = asyncio.SelectorEventLoop(selectors.SelectSelector())
    loop.run_until_complete(serve(int(sys.argv[1]), float(sys.argv[2])))
