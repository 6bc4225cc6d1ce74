"""Slows a stream whose runs meet rate limits, and lets it recover."""

import math

from evalplane.v1.runs_pb2 import RunError
from evalplane_server.leases import rules


class Pace:
    def __init__(self) -> None:
        self.paused_until = 0.0
        self.window = math.inf  # how many runs the stream may hold
        self._limits_in_a_row = 0

    def rate_limited(self, error: RunError, in_flight: int, now: float) -> None:
        # Runs that were started together meet the same limit, which counts once.
        if now >= self.paused_until:
            self.window = max(1, min(self.window, in_flight) / 2)
            self.paused_until = now + rules.rate_limit_delay(error, self._limits_in_a_row)
            self._limits_in_a_row += 1

    def completed(self, runs: int) -> None:
        self._limits_in_a_row = 0
        self.window += runs / 4
