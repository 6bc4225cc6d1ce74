"""A run's trace id holds its number, its attempt and its experiment's random key.

So the server allocates one to every claim without storing any, and knows it again in any span.
"""

import secrets
import struct
from typing import NamedTuple

_ATTEMPT_BITS = 24
_LAYOUT = struct.Struct(">Qq")


class RunTrace(NamedTuple):
    trace_key: int
    run: int
    attempt: int

    @property
    def looks_like_a_runs(self) -> bool:
        """One random id in 2**35 does too."""
        return self.trace_key >= 0 and self.run < 2**24 and 0 < self.attempt < 64


def new_key() -> int:
    return secrets.randbits(63)


def of_run(trace_key: int, run: int, attempt: int) -> bytes:
    # The random half goes last, where samplers look.
    return _LAYOUT.pack(run << _ATTEMPT_BITS | attempt, trace_key)


def read(trace_id: bytes) -> RunTrace:
    """What the id would mean if it were a run's."""
    claim, trace_key = _LAYOUT.unpack(trace_id)
    return RunTrace(trace_key, *divmod(claim, 1 << _ATTEMPT_BITS))
