"""A throwaway PgBouncer in transaction mode, with fewer connections than its clients have."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support.postgres import AS_NOBODY, free_port

PROGRAM = shutil.which("pgbouncer", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")


@contextlib.contextmanager
def in_front_of(postgres):
    """Yield its port."""
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        settings = Path(folder, "pgbouncer.ini")
        settings.write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=evalplane\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 3\n"
            "server_round_robin = 1\nlog_connections = 0\nlog_disconnections = 0\n"
        )
        with subprocess.Popen([*AS_NOBODY, PROGRAM, settings], stderr=subprocess.PIPE) as process:
            try:
                assert any(b"process up" in line for line in process.stderr)
                yield port
            finally:
                process.kill()
