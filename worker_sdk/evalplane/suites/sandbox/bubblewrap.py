"""A profile, as bubblewrap's command line."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from evalplane.suites.sandbox.profile import Profile, absolute

_SYSTEM_FILES = ("/usr/share", "/etc/alternatives", "/etc/ld.so.cache")
_NETWORK_FILES = (
    *("/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf", "/etc/passwd"),
    *("/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/pki/tls/certs", "/etc/pki/ca-trust"),
)


def command(workspace: Path, profile: Profile) -> list[str]:
    readable, writable = absolute(profile.paths), absolute(profile.writable)
    system = [*_programs(), *absolute(_SYSTEM_FILES + (_NETWORK_FILES if profile.network else ()))]
    system = [path for path in system if path.exists()]

    words = ["bwrap", "--unshare-all", "--die-with-parent", "--cap-drop", "ALL"]
    if profile.network:
        words.append("--share-net")
    # Root needs no capability to write the kernel's settings.
    words += ["--proc", "/proc", "--ro-bind", "/proc/sys", "/proc/sys", "--dev", "/dev"]
    for scratch in ("/tmp", "/dev/shm"):
        words += ["--size", str(profile.file_bytes), "--tmpfs", scratch]
    mounts = sorted({*system, *readable, *writable})
    for path in mounts:
        words += ["--bind" if path in writable else "--ro-bind", str(path), str(path)]
    for link in _links_to_python():
        if not any(link.is_relative_to(mount) for mount in mounts):
            words += ["--symlink", str(link.resolve()), str(link)]
    for path in _sightings(absolute(profile.hidden), mounts, needed=system):
        words += ["--tmpfs", str(path)] if path.is_dir() else ["--ro-bind", os.devnull, str(path)]
    words += ["--bind", str(workspace), str(workspace), "--chdir", str(workspace)]
    return [*words, "--remount-ro", "/dev", "--remount-ro", "/", "--"]


def _programs() -> Iterator[Path]:
    # Never a whole prefix: a project may lie in /usr/src, or be its own virtual environment.
    for prefix in ("/", "/usr", "/usr/local", sys.base_prefix, sys.prefix):
        for part in ("bin", "sbin", "lib", "lib64", "libexec", "pyvenv.cfg"):
            yield Path(prefix, part)


def _links_to_python() -> Iterator[Path]:
    path = Path(sys.executable)
    while path.is_symlink():
        yield path
        path = Path(os.path.normpath(path.parent / path.readlink()))


def _sightings(hidden: list[Path], mounts: list[Path], needed: list[Path]) -> list[Path]:
    """Every place where a mount would show something hidden, under whatever name."""
    places = set()
    for secret in (path.resolve() for path in hidden if path.exists()):
        for mount in mounts:
            source = mount.resolve()
            if secret.is_relative_to(source):
                places.add(mount / secret.relative_to(source))
            elif source.is_relative_to(secret) and mount not in needed:
                places.add(mount)
    return sorted(places, reverse=True)
