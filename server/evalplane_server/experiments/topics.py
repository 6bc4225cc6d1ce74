"""What transactions announce about experiments."""

# Some experiment has more runs to hand out than before, or will have none.
WORK = "work"

# Some proposal's experiment may need a decision.
LOOKS = "looks"


def state_of(experiment_id: int) -> str:
    return f"experiment {experiment_id}"


def claims_of(stream_id: int) -> str:
    """The stream has lost a claim."""
    return f"stream {stream_id}"
