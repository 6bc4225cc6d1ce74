"""Everything that a report says about one score."""

from dataclasses import dataclass

from evalplane_server.stats.comparison import Comparison, compare
from evalplane_server.stats.pairs import gains
from evalplane_server.stats.scale import Scale
from evalplane_server.stats.summary import Summary, summarize
from evalplane_server.stats.trials import Trials, widen


@dataclass(frozen=True)
class Assessment:
    candidate: Summary
    baseline: Summary | None
    comparison: Comparison | None


def assess(candidate: Trials, baseline: Trials | None, scale: Scale) -> Assessment:
    """The figures over the runs that have finished.

    A score that leaves its bounds in either arm is out of bounds in both, and their failed runs
    count as the same worst value.
    """
    if baseline is None:
        return Assessment(summarize(candidate, scale), None, None)
    widened = widen(scale, candidate, baseline)
    paired = gains(candidate, baseline, widened, so_far=True)
    return Assessment(
        summarize(candidate, scale, widened=widened),
        summarize(baseline, scale, widened=widened),
        compare(paired, scale, out_of_bounds=widened != scale),
    )
