"""What a live trial's evidence means for its proposal. No I/O."""

from evalplane.free_text import quoted
from evalplane.v1 import proposals_pb2 as pb
from evalplane_server import stats
from evalplane_server.proposals.standing_gates import LIVE_TRIAL, passed, waits
from evalplane_server.trials.tally import Finding, Tally

ERRORS, SPLIT = "trial errors", "trial split"


def at_the_end(tally: Tally, outcome: str) -> list[pb.Gate]:
    """For a trial that has shown something, or has run out. The gate that ended it comes first."""
    finding, candidate, baseline = tally.finding, tally.candidate, tally.baseline
    split = f"{candidate.sessions:,} of {tally.sessions:,} sessions had the candidate"
    split += f", at a share of {tally.share:.0%}"
    if finding is Finding.BROKEN_SPLIT:
        return [
            waits(SPLIT, f"the split is broken: {split}"),
            waits(LIVE_TRIAL, "it cannot be trusted"),
        ]

    def figures(ours: float, theirs: float, bets: stats.Bets) -> str:
        rates = [
            f"{total / arm.sessions:.3f} over {arm.sessions:,}" if arm.sessions else "none"
            for total, arm in ((ours, candidate), (theirs, baseline))
        ]
        return (
            f"{rates[0]} against {rates[1]} sessions; "
            f"the evidence is {bets.evidence:.3g}, and counts at {1 / tally.alpha:g}"
        )

    name, outcomes = quoted(outcome), (candidate.outcomes, baseline.outcomes)
    error_figures = figures(candidate.errors, baseline.errors, tally.errors)
    errors = passed(ERRORS, f"no rise in errors is shown: {error_figures}")
    if finding is Finding.GAIN:
        result = passed(LIVE_TRIAL, f"{name} is better: {figures(*outcomes, tally.gain)}")
    elif finding is Finding.LOSS:
        result = _rejected(LIVE_TRIAL, f"{name} is worse: {figures(*outcomes, tally.loss)}")
    else:
        result = waits(
            LIVE_TRIAL,
            f"it ended with {name} not shown to be better: {figures(*outcomes, tally.gain)}",
        )
    if finding is Finding.MORE_ERRORS:
        return [_rejected(ERRORS, f"errors rose: {error_figures}"), result, passed(SPLIT, split)]
    return [result, errors, passed(SPLIT, split)]


def _rejected(name: str, sentence: str) -> pb.Gate:
    return pb.Gate(name=name, outcome=pb.GATE_OUTCOME_REJECTED, sentence=sentence)
