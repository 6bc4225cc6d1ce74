"""The gates that runs decide. Each is a pure function from a look to a reading."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from evalplane.free_text import quoted
from evalplane.v1 import proposals_pb2 as pb
from evalplane.v1.experiments_pb2 import RUN_STATUS_INVALID, Interval
from evalplane_server import stats
from evalplane_server.experiments.figures import items_with
from evalplane_server.experiments.results import Results
from evalplane_server.fields import counted
from evalplane_server.proposals.schedule import Schedule

HARM_Z = 1.645
MOST_MISSING = 0.05

_ERROR_SCALE = stats.Scale(lower_is_better=True)
_SEALED = "the seal withholds figures over so few items"


@dataclass(frozen=True)
class Look:
    """A complete prefix of the shuffle."""

    results: Results
    schedule: Schedule
    # No sentence has a figure that rests on fewer items.
    fewest_items: int = 0

    @property
    def size(self) -> int:
        return len(self.results.positions)

    @property
    def boundary(self) -> float:
        return self.schedule.boundary(self.size)


@dataclass(frozen=True)
class Reading:
    name: str
    sentence: str
    passes: bool = False
    may_pass_later: bool = False
    shows_harm: bool = False
    figures: pb.Look | None = None
    z: float | None = None


def score(name: str, look: Look, score_name: str, scale: stats.Scale, margin: float) -> Reading:
    """The candidate is better on a score or, with a margin, no more than that much worse."""
    values = look.results.values(score_name)
    scored_items = items_with(~np.isnan(values))
    label = quoted(score_name) if scored_items >= look.fewest_items else "the score"
    if not scored_items:
        return Reading(name, f"no run has the score {quoted(score_name)}")
    if not (scale.holds(float(np.nanmin(values))) and scale.holds(float(np.nanmax(values)))):
        return Reading(
            name,
            f"{label} leaves its bounds, [{scale.low:g}, {scale.high:g}], and cannot gate until "
            "the policy declares them",
        )
    candidate, baseline = look.results.as_arms(values)
    gains = stats.gains(candidate, baseline, scale)
    too_few = _too_many_missing(name, look, gains.missing_pairs)
    if too_few and (
        gains.missing_pairs > MOST_MISSING * look.schedule.items or not gains.observed.size
    ):
        return too_few

    observed = stats.z_statistic(gains.observed, -margin, -scale.width, scale.width)
    z = min(observed, stats.z_statistic(gains.pessimistic, -margin, -scale.width, scale.width))
    passes, shows_harm = z >= look.boundary, observed <= -HARM_Z
    if passes:
        finding = f"is no more than {margin:g} worse" if margin else "is better"
    elif shows_harm:
        finding = f"is more than {margin:g} worse" if margin else "is worse"
    else:
        finding = f"is not shown to be within {margin:g}" if margin else "is not shown to be better"
    figures, detail = None, _SEALED
    if min(scored_items, gains.observed.size) >= look.fewest_items:
        figures = _figures(look, candidate, baseline, scale, gains, z)
        detail = (
            f"{_told(figures)}; Z is {observed:.2f}"
            + (f", or {z:.2f} with missing runs at their worst" if z < observed else "")
            + f", and passes at {look.boundary:.2f}"
        )
    may_pass_later = look.schedule.can_reach(observed, look.size)
    if too_few and (may_pass_later or not shows_harm):
        return replace(too_few, may_pass_later=too_few.may_pass_later and may_pass_later)
    return Reading(
        name, f"{label} {finding}: {detail}", passes, may_pass_later, shows_harm, figures, z
    )


def no_harm(look: Look, score_name: str, scale: stats.Scale) -> Reading:
    """The candidate is not shown to be worse, even with its missing runs at their worst."""
    reading = score("", look, score_name, scale, margin=0)
    if reading.z is None:
        return reading
    passes = reading.z > -HARM_Z
    finding = (
        "shows no harm"
        if passes
        else "is worse"
        if reading.shows_harm
        else "may be worse, as runs are missing"
    )
    if reading.figures is None:
        return Reading("", f"a score {finding}: {_SEALED}", passes)
    return Reading("", f"{quoted(score_name)} {finding}: {_told(reading.figures)}", passes)


def errors(look: Look, margin: float) -> Reading:
    """The agent's error rate rose by at most the margin, or no rise is shown."""
    results = look.results
    candidate, baseline = results.as_arms(np.where(results.status == RUN_STATUS_INVALID, np.nan, 0))
    gains = stats.gains(candidate, baseline, _ERROR_SCALE)
    if too_few := _too_many_missing("errors", look, gains.missing_pairs):
        return too_few

    def is_acceptable(sample: NDArray[np.float64]) -> bool:
        is_small = sample.mean() >= -margin - _ERROR_SCALE.rounding
        return bool(is_small) or stats.z_statistic(sample, 0, -1, 1) > -HARM_Z

    passes = is_acceptable(gains.observed) and is_acceptable(gains.pessimistic)
    may_pass_later = any(
        look.schedule.can_reach(stats.z_statistic(gains.observed, mu, -1, 1), look.size, target)
        for mu, target in ((0.0, -HARM_Z), (-margin, 0.0))
    )
    if passes:
        finding = "the agent's errors are not shown to have risen past the margin"
    elif is_acceptable(gains.observed):
        finding = "the invalid runs could hide a rise in the agent's errors"
    else:
        finding = "the agent's errors rose"
    detail = _SEALED
    if gains.observed.size >= look.fewest_items:
        rates = _paired_means(candidate, baseline, _ERROR_SCALE)
        detail = f"{rates[0]:.1%} of runs against {rates[1]:.1%}, with a margin of {margin:.1%}"
    return Reading("errors", f"{finding}: {detail}", passes, may_pass_later)


def ratio(name: str, look: Look, per_run: NDArray[np.float64], unit: str, most: float) -> Reading:
    """Cost or time is shown to be below `most` times the baseline's."""
    candidate, baseline = (stats.mean_per_item(per_run[:, arm]) for arm in range(2))
    is_measured = ~(np.isnan(candidate) | np.isnan(baseline))
    if not is_measured.any():
        return Reading(name, f"the runs do not report their {name}")
    if too_few := _too_many_missing(name, look, int((~is_measured).sum())):
        return too_few
    candidate, baseline = candidate[is_measured], baseline[is_measured]
    excess = candidate - most * baseline
    bound = stats.t_upper_bound(excess, look.boundary)
    passes = bound is not None and bound < 0
    spread = float(excess.std()) / math.sqrt(excess.size)
    z = -float(excess.mean()) / spread if spread else -math.inf
    finding = f"{name} is {'' if passes else 'not shown to be '}below {most:g} times the baseline's"
    detail = _SEALED
    if excess.size >= look.fewest_items:
        detail = f"{candidate.mean():.4g} against {baseline.mean():.4g} {unit} per run"
    return Reading(name, f"{finding}: {detail}", passes, look.schedule.can_reach(z, look.size))


def required_items(results: Results, score_name: str, scale: stats.Scale, sealed: bool) -> Reading:
    """Each has a valid trial, and the top score on every valid one."""
    runs = results.arms(score_name)[0].counted(scale.worst)
    is_valid = ~np.isnan(runs)
    short = items_with(is_valid & (scale.sign * (scale.best - runs) > scale.rounding))
    total = counted(len(runs), "required item")

    def some(count: int) -> str:
        return f"{'some' if sealed else f'{count:,}'} of {total}"

    if short:
        return Reading(
            "required items", f"{some(short)} fell short of the top score", shows_harm=True
        )
    if missing := len(runs) - items_with(is_valid):
        return Reading("required items", f"{some(missing)} had no valid, scored trial")
    return Reading("required items", f"{total} got the top score on every valid trial", passes=True)


def _told(figures: pb.Look) -> str:
    return (
        f"{figures.candidate:.4g} against {figures.baseline:.4g} over "
        f"{counted(figures.items, 'item')}, {figures.difference:+.4f} "
        f"[{figures.interval.low:.4f}, {figures.interval.high:.4f}]"
    )


def _too_many_missing(name: str, look: Look, missing: int) -> Reading | None:
    if missing <= MOST_MISSING * look.size:
        return None
    is_missing = (np.arange(look.size) < missing).astype(float)
    how_many = f"{missing:,} of {look.size:,}" if look.size >= look.fewest_items else "some"
    return Reading(
        name,
        f"{how_many} items lack a valid run of one version, which is over {MOST_MISSING:.0%}",
        may_pass_later=missing < look.size
        and missing <= MOST_MISSING * look.schedule.items
        and look.schedule.can_reach(
            -stats.z_statistic(is_missing, MOST_MISSING, 0, 1), look.size, 0
        ),
    )


def _paired_means(
    candidate: stats.Trials, baseline: stats.Trials, scale: stats.Scale
) -> list[float]:
    means = stats.item_means(candidate, baseline, scale)
    is_paired = ~np.isnan(means[0] + means[1])
    return [float(arm[is_paired].mean()) for arm in means]


def _figures(
    look: Look,
    candidate: stats.Trials,
    baseline: stats.Trials,
    scale: stats.Scale,
    gains: stats.Gains,
    z: float,
) -> pb.Look:
    comparison = stats.compare(gains, scale, out_of_bounds=False)
    assert comparison.interval is not None
    assert comparison.difference is not None
    means = _paired_means(candidate, baseline, scale)
    return pb.Look(
        items=look.size,
        candidate=means[0],
        baseline=means[1],
        difference=comparison.difference,
        interval=Interval(low=comparison.interval.low, high=comparison.interval.high),
        wins=comparison.wins,
        losses=comparison.losses,
        z=z,
        boundary=look.boundary,
    )
