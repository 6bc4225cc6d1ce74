"""Copying and removing folders that an agent's code has had its hands on."""

import contextlib
import errno
import os
import subprocess
from collections import deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

COPY_BYTES = 32 * 1024 * 1024
COPY_ENTRIES = 2_000
_MACHINE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE, errno.EIO)


def copy_plain_files(source: Path, target: Path) -> None:
    """Copy what fits the limits, shallowest first. Links, pipes and dot files stay behind."""
    bytes_left, entries_left = COPY_BYTES, COPY_ENTRIES
    folders = deque([Path()])
    while folders:
        folder = folders.popleft()
        entries = []
        with _skipping_bad_entries(), os.scandir(source / folder) as listing:
            entries = list(islice(listing, entries_left))
        entries_left -= len(entries)
        # Code first, so that no data file crowds it out.
        for entry in sorted(entries, key=lambda each: (not each.name.endswith(".py"), each.name)):
            if entry.name.startswith(".") or entry.name == "__pycache__":
                continue
            with _skipping_bad_entries():
                if entry.is_dir(follow_symlinks=False):
                    (target / folder / entry.name).mkdir()
                    folders.append(folder / entry.name)
                elif entry.is_file(follow_symlinks=False) and entry.stat().st_size <= bytes_left:
                    bytes_left -= (target / folder / entry.name).write_bytes(
                        Path(entry).read_bytes()
                    )


@contextlib.contextmanager
def _skipping_bad_entries() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in _MACHINE_ERRNOS:
            raise


def remove_tree(folder: Path) -> None:
    """Unlike shutil.rmtree, this copes with any depth and with folders made unreadable."""
    script = 'chmod -R u+rwX "$0"; rm -rf "$0"'
    subprocess.run(
        ["/bin/sh", "-c", script, folder.absolute()],
        env={"PATH": os.defpath},
        stderr=subprocess.DEVNULL,
    )
