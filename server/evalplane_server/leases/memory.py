"""An experiment as this server last saw it, so that a commit need not read it first."""

import time
from dataclasses import dataclass, field

from evalplane_server.db import Row
from evalplane_server.experiments.spending import Spending
from evalplane_server.experiments.tables import OpenRun

# How far the database's clock may have run ahead of `now`, as after a suspend or a wait for a lock.
CLOCK_SLACK_SECONDS = 0.25


@dataclass(slots=True)
class Memory:
    """True for as long as the experiment's row has this stamp, which every commit tests."""

    experiment: Row  # its stamp, cursor and spending are the fields below
    stamp: int
    cursor: int
    spending: Spending
    clock_offset: float
    open_runs: dict[int, OpenRun] = field(default_factory=dict)  # some of them, by number

    @classmethod
    def of(cls, experiment: Row) -> "Memory":
        """From a row that has the time as `now`."""
        offset = experiment.now - time.monotonic()
        return cls(experiment, experiment.stamp, experiment.cursor, Spending.of(experiment), offset)

    @property
    def now(self) -> float:
        """On the database's clock."""
        return time.monotonic() + self.clock_offset
