"""The server's side of the data directory: its lock, its address and its admin key."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import filelock

from evalplane.data_dir import DataDir
from evalplane.errors import InvalidInput, Unauthenticated, WrongState
from evalplane_server.access import Role, audit, keys, projects
from evalplane_server.db import Transaction

# Long enough for a short command that has opened the directory, or a server that is stopping.
_LOCK_PATIENCE_SECONDS = 5


@contextlib.contextmanager
def occupied(home: DataDir, may_share: bool) -> Iterator[bool]:
    """Make the directory and lock it. Yield whether this process holds the lock."""
    lock = filelock.FileLock(home.lock_file)
    try:
        home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        _keep_out_of_git(home)
        lock.acquire(timeout=0 if may_share else _LOCK_PATIENCE_SECONDS)
    except filelock.Timeout:
        if not may_share:
            raise WrongState(
                f"another evalplane process has {home.path} open; stop it or wait for it. "
                "Commands can share the directory while one `evalplane serve` runs on it"
            ) from None
    except OSError as error:
        raise InvalidInput(f"cannot use {home.path} as the data directory: {error}") from None
    if not lock.is_locked:
        yield False
        return
    try:
        home.address_file.unlink(missing_ok=True)
        yield True
    finally:
        home.address_file.unlink(missing_ok=True)
        lock.release()


def admin_secret(tx: Transaction, home: DataDir, renew: bool) -> str | None:
    """Make the default project on the first start. Return the directory's admin key, if valid."""
    project_id, is_first_start = projects.ensure_default(tx)
    secret = home.admin_key_file.read_text().strip() if home.admin_key_file.exists() else ""
    if is_first_start or renew:
        # A key that is already there may be the only one to another database, so it is shared.
        if renew or not secret:
            secret = keys.new_secret()
            # Written before the commit: a crash between the two must not lock everyone out.
            write_private(home.admin_key_file, secret)
        keys.add(tx, project_id, "", [Role.ADMIN], secret)
        audit.record(tx, keys.authenticate(tx, secret), "key.create", "admin.key", "by the server")
    with contextlib.suppress(Unauthenticated):
        keys.authenticate(tx, secret)
        return secret
    return None


def write_private(path: Path, line: str) -> None:
    """Replace the file in one step, with mode 0600."""
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
        draft.write(f"{line}\n")
        draft.flush()
        os.fsync(draft.fileno())
    Path(draft.name).replace(path)


def _keep_out_of_git(home: DataDir) -> None:
    """Name the server's own files, because the directory may hold the user's too."""
    ignore = home.path / ".gitignore"
    lines = ignore.read_text().splitlines() if ignore.exists() else ["/.gitignore"]
    own = (home.admin_key_file, home.address_file, home.lock_file)
    wanted = [*(f"/{path.name}" for path in own), f"/{home.database_file.name}*"]
    if missing := [pattern for pattern in wanted if pattern not in lines]:
        ignore.write_text("\n".join([*lines, *missing, ""]))
