"""A data directory with its database, as an operator meets it: through commands and servers."""

import asyncio
import contextlib
import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from sqlalchemy import select

from evalplane.data_dir import DataDir
from evalplane_server.db import metadata, open_database
from evalplane_server.serving import ServerSettings, embedded
from tests.support.raw import Api


class Site:
    def __init__(self, path, url=None):
        self.home, self.url = DataDir(path), url
        self.options = ["--data-dir", str(path), *(["--database", url] if url else [])]

    @contextlib.contextmanager
    def served(self, admin_key=None):
        if admin_key:
            self.home.path.mkdir(exist_ok=True)
            self.home.admin_key_file.write_text(admin_key)
        with (
            embedded(ServerSettings(self.home.path, database_url=self.url)) as endpoint,
            contextlib.closing(Api(endpoint)) as api,
        ):
            yield api

    def write(self, query):
        async def run():
            async with open_database(self.url, self.home.database_file) as db:
                return await db.write(query)

        self.home.path.mkdir(exist_ok=True)
        return asyncio.run(run())

    def dump(self):
        """Every row of every table that the code declares. As text, so that 1 is not 1.0."""
        return self.write(
            lambda tx: {
                name: sorted(repr(tuple(row)) for row in tx.all(select(table)))
                for name, table in metadata.tables.items()
            }
        )


class _Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.send_response(self.server.status)
        self.end_headers()
        self.server.posts.put((body, dict(self.headers)))

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def webhook_receiver(status):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Hook) as server:
        server.status, server.posts = status, queue.SimpleQueue()
        server.url = f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
