"""What a sandboxed program may reach and use."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

MIB = 1024 * 1024


@dataclass(frozen=True)
class Profile:
    network: bool = False
    environment: Sequence[str] = ()
    """The names of the worker's variables to pass on."""
    paths: Sequence[str | Path] = ()
    """Readable, besides the system's programs and Python."""
    writable: Sequence[str | Path] = ()
    """Writable, besides the workspace."""
    hidden: Sequence[str | Path] = ()
    """Out of sight, even inside one of the paths above."""
    memory_bytes: int = 8192 * MIB
    file_bytes: int = 1024 * MIB
    output_bytes: int = 16 * MIB


STRICT = Profile(memory_bytes=1024 * MIB, file_bytes=64 * MIB, output_bytes=MIB)


def absolute(paths: Sequence[str | Path]) -> list[Path]:
    return [Path(path).expanduser().absolute() for path in paths]
