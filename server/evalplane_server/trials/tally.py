"""A trial's evidence so far, and what it shows. No I/O."""

import enum
import math
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from evalplane_server import stats

BROKEN_SPLIT_EVIDENCE = 1000


class Finding(enum.Enum):
    NOTHING_YET = enum.auto()
    GAIN = enum.auto()
    LOSS = enum.auto()
    MORE_ERRORS = enum.auto()
    BROKEN_SPLIT = enum.auto()


@dataclass(frozen=True)
class Arm:
    sessions: int = 0
    outcomes: float = 0
    errors: int = 0

    def plus(self, outcomes: NDArray[np.float64], errors: NDArray[np.bool_]) -> "Arm":
        return Arm(
            self.sessions + len(outcomes),
            self.outcomes + float(outcomes.sum()),
            self.errors + int(errors.sum()),
        )


@dataclass(frozen=True)
class Tally:
    """All that later sessions need of the earlier ones, which are never read again."""

    share: float
    alpha: float
    required_gain: float = 0
    seeks_gain: bool = True  # a watch looks for harm alone
    candidate: Arm = field(default_factory=Arm)
    baseline: Arm = field(default_factory=Arm)
    gain: stats.Bets = field(default_factory=stats.Bets)
    loss: stats.Bets = field(default_factory=stats.Bets)
    errors: stats.Bets = field(default_factory=stats.Bets)

    @property
    def sessions(self) -> int:
        return self.candidate.sessions + self.baseline.sessions

    @property
    def finding(self) -> Finding:
        threshold = -math.log(self.alpha)
        split = stats.split_log_evidence(self.candidate.sessions, self.sessions, self.share)
        if split >= math.log(BROKEN_SPLIT_EVIDENCE):
            return Finding.BROKEN_SPLIT
        if self.errors.log_evidence >= threshold:
            return Finding.MORE_ERRORS
        if self.loss.log_evidence >= threshold:
            return Finding.LOSS
        if self.seeks_gain and self.gain.log_evidence >= threshold:
            return Finding.GAIN
        return Finding.NOTHING_YET

    def plus(
        self,
        on_candidate: NDArray[np.bool_],
        outcomes: NDArray[np.float64],
        errors: NDArray[np.bool_],
    ) -> "Tally":
        """Take further sessions in their order, up to the first at which something is shown."""
        gain = self.gain.path(outcomes, on_candidate, self.share, self.required_gain)
        loss = self.loss.path(1 - outcomes, on_candidate, self.share)
        failing = self.errors.path(errors.astype(float), on_candidate, self.share)
        shown = loss.reaches(self.alpha) | failing.reaches(self.alpha)
        shown |= self.seeks_gain & gain.reaches(self.alpha)
        taken = int(shown.argmax()) + 1 if shown.any() else len(outcomes)
        on_candidate, outcomes, errors = on_candidate[:taken], outcomes[:taken], errors[:taken]
        return replace(
            self,
            candidate=self.candidate.plus(outcomes[on_candidate], errors[on_candidate]),
            baseline=self.baseline.plus(outcomes[~on_candidate], errors[~on_candidate]),
            gain=gain.after(taken),
            loss=loss.after(taken),
            errors=failing.after(taken),
        )
