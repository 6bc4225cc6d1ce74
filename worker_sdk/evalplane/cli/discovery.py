"""Which server a command talks to."""

import contextlib
import os
from collections.abc import Iterator

from evalplane import embedding
from evalplane.cli.terminal import tell
from evalplane.client import Client
from evalplane.data_dir import DataDir
from evalplane.errors import EvalplaneError


class SoleClient(Client):
    """The client of a server that lives inside this command, where nobody else can reach it."""


@contextlib.contextmanager
def connect() -> Iterator[Client]:
    """Use the server in the environment, else the one on `.evalplane`, else open that here."""
    local = DataDir()
    named = os.environ.get("EVALPLANE_ADDRESS") or os.environ.get("EVALPLANE_API_KEY")
    if named or _is_served(local):
        with Client() as plane:
            yield plane
        return
    database_url = os.environ.get("EVALPLANE_DATABASE") or None
    try:
        settings = embedding.ServerSettings(local.path, database_url=database_url)
    except EvalplaneError as missing:
        raise EvalplaneError(
            f"{missing}, or name a running server in EVALPLANE_ADDRESS and EVALPLANE_API_KEY"
        ) from None
    with embedding.embedded(settings) as endpoint:
        # Beside our lock, a killed server's address would pass for a live one's.
        local.address_file.unlink(missing_ok=True)
        opened = f"{local.path} and EVALPLANE_DATABASE" if database_url else local.path
        tell(f"No server is running, so this command opened {opened} itself.")
        with SoleClient(endpoint.address, endpoint.api_key) as plane:
            yield plane


def _is_served(directory: DataDir) -> bool:
    if not directory.address_file.exists():
        return False
    import filelock  # slow to import

    try:
        with filelock.FileLock(directory.lock_file, blocking=False):
            return False
    except filelock.Timeout:
        return True
