"""What becomes of a run when its claim ends without a result. No I/O."""

import random

from evalplane.v1 import runs_pb2 as pb
from evalplane_server.experiments.tables import OpenRun

ATTEMPTS = 3
LOSSES = 5
RATE_LIMIT_PATIENCE_SECONDS = 15 * 60
LONGEST_BACKOFF_SECONDS = 30
LONGEST_RETRY_AFTER_SECONDS = 300

SUSPECT_LOSSES = 3
COMPANY_WAIT_SECONDS = 0.05


def may_join(losses: int, company: int | None, has_fresh_runs: bool) -> bool:
    """Whether a run may go to a worker whose other runs have at most `company` losses.

    A run that was lost often may be what kills its workers, so two such runs never share one. On
    its last chance a run waits until it can be alone, so that no other run's fault can end it.
    """
    if losses == LOSSES - 1:
        return company is None and not has_fresh_runs
    return company is None or (company < LOSSES - 1 and min(losses, company) < SUSPECT_LOSSES)


def effective_kind(run: OpenRun, error: pb.RunError, now: float) -> int:
    """A rate limit that never lifts, such as a spent quota, is an outage."""
    since = run.rate_limited_since
    out_of_patience = since is not None and now - since > RATE_LIMIT_PATIENCE_SECONDS
    if error.kind == pb.ERROR_KIND_RATE_LIMITED and out_of_patience:
        return pb.ERROR_KIND_INFRASTRUCTURE
    return error.kind


def after_error(run: OpenRun, error: pb.RunError, now: float) -> tuple[OpenRun, bool]:
    """Return the run as it waits for its next attempt, and whether it gets one."""
    kind = effective_kind(run, error, now)
    if kind == pb.ERROR_KIND_RATE_LIMITED:
        since = now if run.rate_limited_since is None else run.rate_limited_since
        run = run._replace(rate_limited_since=since)
        return waiting(run, now + rate_limit_delay(error, run.attempt - 1)), True
    run = run._replace(
        failures=run.failures + 1, agent_failed=run.agent_failed or kind == pb.ERROR_KIND_AGENT
    )
    # An outage takes longer to pass than a flaky answer.
    first_delay = 1 if kind == pb.ERROR_KIND_INFRASTRUCTURE else 0.2
    delay = first_delay * 4 ** (run.failures - 1) * random.uniform(0.5, 1)
    return waiting(run, now + delay), run.failures < ATTEMPTS and not error.final


def rate_limit_delay(error: pb.RunError, earlier_limits: int) -> float:
    if error.retry_after_seconds > 0:
        return min(error.retry_after_seconds, LONGEST_RETRY_AFTER_SECONDS)
    return float(min(0.1 * 2 ** min(earlier_limits, 10), LONGEST_BACKOFF_SECONDS))


def waiting(run: OpenRun, due_at: float) -> OpenRun:
    return run._replace(stream_id=None, worker=None, due_at=due_at)


def lapsed(run: OpenRun, now: float) -> OpenRun:
    """The jitter spreads a lost worker's runs over the others."""
    return run._replace(due_at=now + random.uniform(0, 0.5 * (1 + run.losses)))


def held(run: OpenRun, stream_id: int, worker: str, now: float) -> OpenRun:
    return run._replace(stream_id=stream_id, worker=worker, claimed_at=now, due_at=None)
