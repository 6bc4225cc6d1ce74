# ruff: noqa: PTH123, PTH208  (pathlib would slow every start)
"""A script that runs a command under limits, and leaves none of its processes behind.

    warden.py PARENT_PID MEMORY_BYTES FILE_BYTES COMMAND...

It kills them all when the command ends, on SIGTERM, and when the parent is gone. It watches the
parent's pid, since the kernel's own death signal would fire when the starting *thread* ends.
"""

import contextlib
import ctypes
import os
import resource
import signal
import sys

PR_SET_CHILD_SUBREAPER = 36
WATCH_SECONDS = 0.1
SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGALRM}


def main(parent: int, memory_bytes: int, file_bytes: int, command: list[str]) -> int:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    child = os.fork()
    if child == 0:
        become(command, memory_bytes, file_bytes)

    def watch(number: int, _: object) -> None:
        if number != signal.SIGALRM or os.getppid() != parent:
            kill(child)

    for number in SIGNALS:
        signal.signal(number, watch)
    signal.setitimer(signal.ITIMER_REAL, WATCH_SECONDS, WATCH_SECONDS)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    kill(-child)
    while orphans := adopted():
        for orphan in orphans:
            kill(orphan)
        for orphan in orphans:
            os.waitpid(orphan, 0)
    return code if code >= 0 else 128 - code


def become(command: list[str], memory_bytes: int, file_bytes: int) -> None:
    try:
        os.setsid()
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
        # Not the address space, of which JavaScript runtimes reserve far more than they use.
        lower(resource.RLIMIT_DATA, memory_bytes)
        lower(resource.RLIMIT_FSIZE, file_bytes)
        lower(resource.RLIMIT_CORE, 0)
        os.execvp(command[0], command)
    except (OSError, ValueError) as error:
        print(f"cannot run {command[0]}: {error}", file=sys.stderr, flush=True)
    finally:
        os._exit(127)


def lower(kind: int, limit: int) -> None:
    hard = resource.getrlimit(kind)[1]
    if hard == resource.RLIM_INFINITY or limit < hard:
        resource.setrlimit(kind, (limit, limit))


def kill(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(pid, signal.SIGKILL)


def adopted() -> list[int]:
    """The descendants whose parents have died, which Linux hands to this process."""
    children = []
    for pid in filter(str.isdigit, os.listdir("/proc") if sys.platform == "linux" else []):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/stat", "rb") as stat:
            if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                children.append(int(pid))
    return children


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), sys.argv[4:]))
