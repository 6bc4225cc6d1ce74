"""What transactions announce about experiments."""

# Some experiment has gained runs to hand out.
WORK = "work"


def state_of(experiment_id: int) -> str:
    return f"experiment {experiment_id}"


def claims_of(stream_id: int) -> str:
    """The stream has lost a claim."""
    return f"stream {stream_id}"
