"""Turns runs into figures and findings. Pure: arrays in, values out."""

from evalplane_server.stats.assessment import Assessment, assess
from evalplane_server.stats.bounded import bounded_interval, z_statistic
from evalplane_server.stats.comparison import Comparison, Finding, compare
from evalplane_server.stats.interval import Interval
from evalplane_server.stats.live import Bets, split_log_evidence
from evalplane_server.stats.measures import Measure, measure
from evalplane_server.stats.pairs import Gains, gains, item_means, regressions
from evalplane_server.stats.scale import Scale
from evalplane_server.stats.sequential import (
    boundaries,
    conditional_power,
    detectable_gain,
    look_sizes,
    t_upper_bound,
    worn_alpha,
)
from evalplane_server.stats.student import t_interval
from evalplane_server.stats.summary import Summary, summarize
from evalplane_server.stats.trials import Trials, count_per_item, mean_per_item

__all__ = [
    "Assessment",
    "Bets",
    "Comparison",
    "Finding",
    "Gains",
    "Interval",
    "Measure",
    "Scale",
    "Summary",
    "Trials",
    "assess",
    "boundaries",
    "bounded_interval",
    "compare",
    "conditional_power",
    "count_per_item",
    "detectable_gain",
    "gains",
    "item_means",
    "look_sizes",
    "mean_per_item",
    "measure",
    "regressions",
    "split_log_evidence",
    "summarize",
    "t_interval",
    "t_upper_bound",
    "worn_alpha",
    "z_statistic",
]
