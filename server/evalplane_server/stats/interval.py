from dataclasses import dataclass

# What a 95% interval leaves out on each side.
TAIL = 0.025


@dataclass(frozen=True)
class Interval:
    """A 95% interval."""

    low: float
    high: float
