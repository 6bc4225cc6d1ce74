"""Judges a history and a final state. No I/O. Each check yields a sentence for each breach."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from evalplane.v1.experiments_pb2 import (
    EXPERIMENT_STATE_DONE,
    EXPERIMENT_STATE_STOPPED,
    RUN_STATUS_COMPLETED,
    RUN_STATUS_FAILED,
)
from evalplane.v1.proposals_pb2 import PROPOSAL_STATE_GATHERING, PROPOSAL_STATE_PROMOTED
from tests.robustness.history import PLANNED_FAILURE, Claim


@dataclass
class Orders:
    """What the client asked for, and was told that it had got."""

    concurrency: int
    planned_runs: dict[int, int] = field(default_factory=dict)  # by experiment
    run_budgets: dict[int, int] = field(default_factory=dict)  # by proposal
    made_live: dict[str, list[int]] = field(default_factory=dict)  # by subject, oldest first


def check(history, state, orders):
    """The breaches, by the name of the check that found them."""
    found = {check.__name__: list(check(history, state, orders)) for check in CHECKS}
    return {name: breaches for name, breaches in found.items() if breaches}


def one_result_per_run(history, state, orders):
    outputs = Counter(a.claim.run for a in history.attempts if a.stored and a.error is None)
    for run, count in outputs.items():
        if count > 1:
            yield f"run {run} had {count} outputs acknowledged"
    for run in state.results.keys() & state.open_attempts.keys():
        yield f"run {run} has a result and is still open"
    numbers = defaultdict(set)
    for experiment_id, number in state.results:
        numbers[experiment_id].add(number)
    for experiment_id, experiment in state.experiments.items():
        planned = orders.planned_runs.get(experiment_id, experiment.run_limit)
        odd = numbers[experiment_id] ^ set(range(planned))
        if odd and experiment.state == EXPERIMENT_STATE_DONE:
            yield f"experiment {experiment_id} is done, with missing or stray runs {sorted(odd)}"


def acknowledged_results_are_present(history, state, orders):
    for attempt in history.attempts:
        if attempt.stored and not _is_present(attempt, state):
            yield f"{attempt} was acknowledged, and is not in the database"


def stored_results_were_sent(history, state, orders):
    sent = {a.claim for a in history.attempts if not a.refused and _is_present(a, state)}
    for run, result in state.results.items():
        if result.status == RUN_STATUS_COMPLETED and Claim(*run, result.attempt) not in sent:
            yield f"run {run} holds {result}, which that claim did not send, or was refused"


def superseded_claims_are_refused(history, state, orders):
    """An output ends its run, so no claim may follow it. An error must precede the next claim."""
    by_run = defaultdict(list)
    for attempt in history.attempts:
        by_run[attempt.claim.run].append(attempt)
    for attempt in history.attempts:
        for later in by_run[attempt.claim.run]:
            if (
                later.claim.attempt > attempt.claim.attempt
                and (attempt.stored or _is_present(attempt, state))
                and (attempt.error is None or later.assigned_at < attempt.sent_at)
            ):
                yield f"{attempt} was accepted, though {later} superseded it"


def no_attempt_is_given_twice(history, state, orders):
    for claim, count in Counter(attempt.claim for attempt in history.attempts).items():
        if count > 1:
            yield f"{claim} was assigned {count} times"


def workers_keep_to_their_concurrency(history, state, orders):
    for worker, held in history.most_held.items():
        if held > orders.concurrency:
            yield f"{worker} held {held} runs, with a concurrency of {orders.concurrency}"


def budgets_are_respected(history, state, orders):
    for proposal_id, spent in runs_spent(history, state).items():
        if spent > orders.run_budgets.get(proposal_id, spent):
            yield f"proposal {proposal_id} spent {spent} runs of {orders.run_budgets[proposal_id]}"


def nothing_is_stuck(history, state, orders):
    for experiment_id in orders.planned_runs.keys() - state.experiments.keys():
        yield f"experiment {experiment_id} was created, and is gone"
    for proposal_id in orders.run_budgets.keys() - state.proposals.keys():
        yield f"proposal {proposal_id} was submitted, and is gone"
    for experiment_id, experiment in state.experiments.items():
        if experiment.state not in (EXPERIMENT_STATE_DONE, EXPERIMENT_STATE_STOPPED):
            yield f"experiment {experiment_id} has not finished: {experiment}"
    for proposal_id, proposal in state.proposals.items():
        if proposal.state == PROPOSAL_STATE_GATHERING:
            yield f"proposal {proposal_id} is still gathering"


def one_live_version_per_subject(history, state, orders):
    """Promotions form a chain from each version made live by hand. The last chain ends live."""
    for subject, made_live in orders.made_live.items():
        promoted = {}
        for proposal in state.proposals.values():
            if (proposal.subject, proposal.state) == (subject, PROPOSAL_STATE_PROMOTED):
                if proposal.base in promoted:
                    yield f"{subject} had two promotions on version {proposal.base}"
                promoted[proposal.base] = proposal.candidate
        for live in made_live:
            while live in promoted:
                live = promoted.pop(live)
        for base in promoted:
            yield f"{subject} had a promotion on version {base}, which was never live"
        if state.live_versions[subject] != live:
            yield f"{subject} has version {state.live_versions[subject]} live, and not {live}"


def agents_are_blamed_only_for_their_failures(history, state, orders):
    failed = {a.claim.run for a in history.attempts if PLANNED_FAILURE in (a.error or "")}
    for run, result in state.results.items():
        if (result.agent_failed or result.status == RUN_STATUS_FAILED) and run not in failed:
            yield f"run {run} counts as the agent's failure, and the agent never failed on it"


def runs_spent(history, state):
    """By proposal. Attempts count from 1, so a run's highest is its number of claims."""
    claims = Counter({run: result.attempt for run, result in state.results.items()})
    claims |= Counter(state.open_attempts)
    for attempt in history.attempts:
        claims[attempt.claim.run] = max(claims[attempt.claim.run], attempt.claim.attempt)
    spent = Counter()
    for (experiment_id, _), count in claims.items():
        if experiment := state.experiments.get(experiment_id):
            spent[experiment.proposal_id] += count
    return spent


def _is_present(attempt, state):
    if attempt.error is not None:
        return state.errors.get(attempt.claim) == attempt.error
    result = state.results.get(attempt.claim.run)
    sent = (attempt.claim.attempt, attempt.worker, RUN_STATUS_COMPLETED, attempt.output)
    return bool(result) and (result.attempt, result.worker, result.status, result.output) == sent


CHECKS = (
    one_result_per_run,
    acknowledged_results_are_present,
    stored_results_were_sent,
    superseded_claims_are_refused,
    no_attempt_is_given_twice,
    workers_keep_to_their_concurrency,
    budgets_are_respected,
    nothing_is_stuck,
    one_live_version_per_subject,
    agents_are_blamed_only_for_their_failures,
)
