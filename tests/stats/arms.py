"""Short ways to write an arm's runs."""

import math
from dataclasses import dataclass

import numpy as np

from evalplane_server.stats import Trials


@dataclass(frozen=True)
class Threw:
    """The agent threw. A retry may then have scored."""

    retry: float = math.nan


INVALID = math.nan
UNFINISHED = None


def arm(items):
    """Each item is a run, or a list with a run per trial."""
    rows = [item if isinstance(item, list) else [item] for item in items]

    def grid(of_run, dtype):
        return np.array([[of_run(run) for run in row] for row in rows], dtype=dtype)

    return Trials(
        values=grid(lambda run: run.retry if isinstance(run, Threw) else run, float),
        agent_failed=grid(lambda run: isinstance(run, Threw), bool),
        finished=grid(lambda run: run is not UNFINISHED, bool),
    )


def differences(wins, losses, pairs):
    return [1] * wins + [-1] * losses + [0] * (pairs - wins - losses)


def ends(interval):
    return interval.low, interval.high
