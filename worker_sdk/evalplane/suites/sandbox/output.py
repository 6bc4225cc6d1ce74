"""What a program prints, in bounded memory."""

import os
import threading
from typing import IO

# Only a process that escaped a user's own sandbox command can hold a pipe open for this long.
_DRAIN_SECONDS = 5


class Output:
    """Drains a pipe on a thread of its own, and keeps the start and the end."""

    def __init__(self, pipe: IO[bytes], limit: int) -> None:
        self._kept = bytearray()
        self._half = limit // 2
        self._dropped = 0
        self._thread = threading.Thread(target=self._drain, args=(pipe,), daemon=True)
        self._thread.start()

    def _drain(self, pipe: IO[bytes]) -> None:
        with pipe:
            while chunk := os.read(pipe.fileno(), 65_536):
                self._kept += chunk
                if len(self._kept) > 4 * self._half:
                    self._drop_middle()
        self._drop_middle()

    def _drop_middle(self) -> None:
        self._dropped += max(0, len(self._kept) - 2 * self._half)
        del self._kept[self._half : -self._half]

    def text(self) -> str:
        """For when the program has ended."""
        self._thread.join(_DRAIN_SECONDS)
        gap = f"\n[{self._dropped:,} bytes left out]\n".encode() if self._dropped else b""
        return (self._kept[: self._half] + gap + self._kept[self._half :]).decode(errors="replace")
