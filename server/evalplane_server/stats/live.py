"""Tests for a live trial, which stay valid however often they are looked at."""

import math
from dataclasses import dataclass

import numpy as np

from evalplane_server.stats.numerics import Flags, Floats

# Seven bettors stake these shares of their wealth. Their mean wealth is the evidence.
_STAKES = 0.8 / 2 ** np.arange(7)
_SPLIT_PRIOR = 100


@dataclass(frozen=True)
class Bets:
    """The evidence so far that the candidate's outcome is higher. It is 1 before any session."""

    sessions: int = 0
    total: float = 0
    log_wealth: tuple[float, ...] = (0.0,) * len(_STAKES)

    @property
    def log_evidence(self) -> float:
        return float(_log_mean(np.array(self.log_wealth)))

    @property
    def evidence(self) -> float:
        return math.exp(min(self.log_evidence, 700))

    def path(
        self, outcomes: Floats, on_candidate: Flags, share: float, gain: float = 0
    ) -> "BetPath":
        """Follow further sessions, in the order of their assignment. Outcomes lie in [0, 1]."""
        totals = self.total + np.cumsum(outcomes)
        centre = (0.5 + totals - outcomes) / (self.sessions + np.arange(len(outcomes)) + 1)
        effect = (outcomes - centre) / np.where(on_candidate, share, share - 1)
        reach = np.maximum(centre / share, (1 - centre) / (1 - share)) + gain
        steps = np.log1p(((effect - gain) / reach)[:, None] * _STAKES)
        return BetPath(self.sessions, totals, self.log_wealth + np.cumsum(steps, axis=0))


@dataclass(frozen=True, eq=False)
class BetPath:
    earlier_sessions: int
    totals: Floats
    log_wealth: Floats

    def reaches(self, alpha: float) -> Flags:
        """After each session, whether the evidence is 1/alpha or more."""
        return _log_mean(self.log_wealth) >= -math.log(alpha)

    def after(self, sessions: int) -> Bets:
        wealth = tuple(self.log_wealth[sessions - 1].tolist())
        return Bets(self.earlier_sessions + sessions, float(self.totals[sessions - 1]), wealth)


def split_log_evidence(on_candidate: int, sessions: int, share: float) -> float:
    """The evidence that the candidate's share of sessions is not the one that was set."""
    a, b, others = _SPLIT_PRIOR * share, _SPLIT_PRIOR * (1 - share), sessions - on_candidate
    as_set = on_candidate * math.log(share) + others * math.log1p(-share)
    return _log_beta(a + on_candidate, b + others) - _log_beta(a, b) - as_set


def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)


def _log_mean(logs: Floats) -> Floats:
    means: Floats = np.logaddexp.reduce(logs, axis=-1) - math.log(logs.shape[-1])
    return means
