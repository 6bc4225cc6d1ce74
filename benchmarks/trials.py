"""Seeded, synthetic live trials through the server's own tally, checked after every session."""

import time

import numpy as np

from evalplane_server.policies.policy import TrialRules
from evalplane_server.trials.tally import Finding, Tally

RULES = TrialRules()
LIVE_OUTCOME = 0.6
ERROR_RATE = 0.02
BATCH = 1000


def further(tally, random, gain, sessions=BATCH):
    on_candidate = random.random(sessions) < RULES.share
    outcomes = random.random(sessions) < LIVE_OUTCOME + gain * on_candidate
    return tally.plus(on_candidate, outcomes.astype(float), random.random(sessions) < ERROR_RATE)


def trial(random, gain):
    tally = Tally(RULES.share, RULES.alpha)
    while tally.finding is Finding.NOTHING_YET and tally.sessions < RULES.sessions:
        tally = further(tally, random, gain)
    return tally


def simulate(gain, trials):
    """The shares promoted and rejected, and the median of the sessions taken."""
    random = np.random.default_rng(round(1000 + 100 * gain))
    ended = [trial(random, gain) for _ in range(trials)]
    promoted = np.mean([tally.finding is Finding.GAIN for tally in ended])
    rejected = np.mean([tally.finding in (Finding.LOSS, Finding.MORE_ERRORS) for tally in ended])
    return promoted, rejected, np.median([tally.sessions for tally in ended])


def measure(trials):
    print(
        f"\n| Gain, over {trials:,} trials | Promoted | Rejected | Median sessions |\n{'|---' * 4}|"
    )
    for points in (0, 5, 10, 15, -15):
        promoted, rejected, sessions = simulate(points / 100, trials)
        print(f"| {points} points | {promoted:.1%} | {rejected:.1%} | {sessions:,.0f} |")

    random, tally, seconds = np.random.default_rng(0), Tally(RULES.share, 1e-6), []
    for _ in range(1000):
        started = time.perf_counter()
        tally = further(tally, random, 0)
        seconds.append(time.perf_counter() - started)
    ratio = np.median(seconds[-50:]) / np.median(seconds[:50])
    print(f"\n{BATCH:,} sessions after {tally.sessions:,} take {ratio:.2f} times as long.")
