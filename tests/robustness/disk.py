"""A disk that can be full. It is never the machine's own."""

import contextlib
import errno
import os
import resource
import shutil
import subprocess

MEBIBYTE = 1 << 20


@contextlib.contextmanager
def tmpfs(folder, size):
    """Mount a tmpfs on the folder, where this user may. Yield whether it is mounted."""
    command = ["mount", "-t", "tmpfs", "-o", f"size={size},mode=755", "tmpfs", folder]
    is_mounted = subprocess.run(command, capture_output=True).returncode == 0
    try:
        yield is_mounted
    finally:
        if is_mounted:
            subprocess.run(["umount", "--lazy", folder], check=True)


@contextlib.contextmanager
def filled(mount_point):
    assert mount_point.is_mount()
    with (mount_point / "ballast").open("wb") as ballast:
        try:
            size = 0
            while free := shutil.disk_usage(mount_point).free:
                step = min(free, 16 * MEBIBYTE)
                try:
                    os.posix_fallocate(ballast.fileno(), size, step)
                    size += step
                except OSError as error:  # the database took some of it meanwhile
                    if error.errno != errno.ENOSPC:
                        raise
            yield
        finally:
            ballast.truncate(0)


@contextlib.contextmanager
def writes_refused(process):
    """Set a file size limit of 0 on one process."""
    before = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, before[1]))
    try:
        yield
    finally:
        if process.poll() is None:
            resource.prlimit(process.pid, resource.RLIMIT_FSIZE, before)
