"""Gathering a proposal's evidence: starting its experiment, and acting on each look."""

from collections.abc import Collection

from evalplane.v1 import proposals_pb2 as pb
from evalplane.v1.datasets_pb2 import SPLIT_DEV, SPLIT_HOLDOUT
from evalplane_server import stats
from evalplane_server.access.seal import FEWEST_ITEMS_SHOWN
from evalplane_server.db import Row
from evalplane_server.experiments import lifecycle, looks
from evalplane_server.experiments.plan import Layout
from evalplane_server.experiments.spending import Spending
from evalplane_server.fields import counted
from evalplane_server.proposals import calling_workflows, designs, standing_gates, verdicts, wear
from evalplane_server.proposals.dossier import Dossier
from evalplane_server.proposals.schedule import Schedule
from evalplane_server.proposals.verdicts import IMPROVEMENT, Verdict


def gather(dossier: Dossier) -> None:
    """Start afresh on the proposal's base, which is live."""
    row, policy = dossier.row, dossier.policy
    dossier.findings.Clear()
    dossier.change(experiment_id=None, active_experiment_id=None, has_looked=False)
    if row.is_draft:
        reason = "it spends nothing until a person starts it, with `evalplane proposal resume`"
        conclude(dossier, [standing_gates.waits("start", reason)])
        return
    standing = standing_gates.on_the_change(
        dossier.subject.name,
        policy,
        dossier.content(row.base),
        dossier.content(row.candidate),
        row.has_failed_trial,
    )
    if "experiment" not in policy.evidence:
        conclude(dossier, standing)
        return
    dataset, lack = designs.dataset_for(dossier.tx, dossier.subject, policy)
    if dataset is None:
        conclude(dossier, [standing_gates.waits("dataset", f"{lack}; then resume"), *standing])
        return

    experiment = lifecycle.start(
        dossier.tx, row.created_by, designs.design(dossier, dataset, policy)
    )
    dossier.change(experiment_id=experiment.id, active_experiment_id=experiment.id)
    dossier.findings.evidence.score = policy.experiment.score or ""
    dossier.findings.evidence.margin = verdicts.margin_for(policy, row.aim)
    take_level(dossier, experiment)
    undecided = pb.Gate(name=IMPROVEMENT, outcome=pb.GATE_OUTCOME_UNDECIDED, sentence="no look yet")
    sealed = standing_gates.sealed_evidence(policy, dataset.name, experiment)
    dossier.set_gates([undecided, sealed, *standing, *calling_workflows.gates_to_come(dossier)])
    _go_on(
        dossier,
        experiment,
        0 if experiment.required_items else schedule(dossier, experiment).after(0),
    )


def take_level(dossier: Dossier, experiment: Row) -> None:
    """Count the holdout's wear, and say what the experiment can show at the level that is left."""
    policy, evidence = dossier.policy, dossier.findings.evidence
    evidence.alpha = policy.experiment.alpha
    if experiment.split == SPLIT_HOLDOUT:
        evidence.holdout_use = wear.take(dossier.tx, experiment)
        if not policy.experiment.flat_alpha:
            trial_follows = "trial" in policy.evidence
            evidence.alpha = stats.worn_alpha(evidence.alpha, evidence.holdout_use, trial_follows)
    items, width = experiment.item_count, policy.experiment.scale.width
    gain = stats.detectable_gain(items, evidence.alpha, width, evidence.margin) if items else None
    reach = "cannot pass, even if the candidate wins on every one"
    if gain is not None:
        reach = f"will likely pass a true gain of {gain:+.2g} or more"
    evidence.forecast = (
        f"at most {counted(Layout.of(experiment).runs_through(items), 'run')} are planned; "
        f"{counted(items, 'item')} {reach}"
    )


def schedule(dossier: Dossier, experiment: Row) -> Schedule:
    return Schedule(experiment.item_count, dossier.findings.evidence.alpha)


def act_on(dossier: Dossier, experiment: Row, size: int, verdict: Verdict) -> None:
    """`size` is the look's, or 0 for a verdict that came before any look."""
    evidence = dossier.findings.evidence
    if size:
        dossier.change(has_looked=True)
        looks.change(dossier.tx, experiment, looked_at_items=size)
    if verdict.score:
        evidence.score = verdict.score
        policy = dossier.policy.with_primary(verdict.score)
        looks.change(dossier.tx, experiment, policy_json=policy.to_json())
    if verdict.figures:
        # A resumed proposal takes its last look again.
        if evidence.looks and evidence.looks[-1].items == size:
            del evidence.looks[-1]
        evidence.looks.append(verdict.figures)
    if verdict.goes_on:
        dossier.set_gates(verdict.gates)
        _go_on(dossier, experiment, schedule(dossier, experiment).after(size))
    else:
        _finish_experiment(dossier, verdict.gates)


def act_on_calling_workflow(dossier: Dossier, experiment: Row, gate: pb.Gate) -> None:
    looks.change(dossier.tx, experiment, looked_at_items=experiment.item_count)
    _finish_experiment(dossier, [gate])


def _finish_experiment(dossier: Dossier, its_gates: list[pb.Gate]) -> None:
    """After a pass, go on to the next calling workflow. Otherwise, or after the last, conclude."""
    dossier.stop_experiment()
    dossier.set_gates(its_gates)
    has_passed = all(gate.outcome == pb.GATE_OUTCOME_PASSED for gate in its_gates)
    if has_passed and (experiment := calling_workflows.start_next(dossier)):
        dossier.change(active_experiment_id=experiment.id)
        _go_on(dossier, experiment, experiment.item_count)
    else:
        conclude(dossier, its_gates)


def wait_out_outage(dossier: Dossier, experiment: Row) -> None:
    reason = (
        f"experiment {experiment.id} is paused: {experiment.state_reason}; mend that, then resume"
    )
    dossier.move(dossier.gates, pb.PROPOSAL_STATE_WAITING, "wait", reason)


def out_of_budget(dossier: Dossier, needed: str = "") -> None:
    dossier.stop_experiment()
    sentence = f"the budget is used up: {_spent_of_budget(dossier)}{needed}"
    conclude(dossier, [standing_gates.waits("budget", sentence)])


def conclude(dossier: Dossier, last_gates: list[pb.Gate]) -> None:
    """Promote, go on trial, hold, reject or wait, as the gates say."""
    dossier.stop_experiment()
    if dossier.policy.budget.runs or dossier.policy.budget.cost:
        dossier.set_gates([_budget_gate(dossier)])
    dossier.set_gates(last_gates)

    def having(outcome: int) -> str:
        # The gates that ended the experiment are named first.
        gates = {gate.name: gate for gate in [*last_gates, *dossier.findings.gates]}
        if dossier.awaits_trial:
            del gates[standing_gates.LIVE_TRIAL]
        return ". ".join(f"{g.name}: {g.sentence}" for g in gates.values() if g.outcome == outcome)

    by = dossier.gates
    if harm := having(pb.GATE_OUTCOME_REJECTED):
        dossier.move(by, pb.PROPOSAL_STATE_REJECTED, "reject", harm)
    elif doubt := having(pb.GATE_OUTCOME_WAITS) or having(pb.GATE_OUTCOME_UNDECIDED):
        dossier.move(by, pb.PROPOSAL_STATE_WAITING, "wait", doubt)
    elif dossier.awaits_trial and dossier.row.hold:
        # Real users do not meet a change that is not merged yet.
        reason = "every gate so far passed, and its live trial begins when it is promoted"
        dossier.move(by, pb.PROPOSAL_STATE_HELD, "hold", reason)
    elif dossier.awaits_trial:
        dossier.go_on_trial(by)
    elif dossier.policy.autonomy == "review":
        reason = "every gate passed, and the policy has a person review each proposal"
        dossier.move(by, pb.PROPOSAL_STATE_WAITING, "wait", reason)
    elif dossier.row.hold:
        dossier.move(by, pb.PROPOSAL_STATE_HELD, "hold", "every gate passed")
    else:
        dossier.promote(by, "promote", "every gate passed")


def spent(rows: Collection[Row]) -> tuple[int, float | None]:
    """The runs and the cost of a proposal's experiments, as far as the seal shows the cost."""
    costs = [
        row.cost_usd
        for row in rows
        if row.costed_claims
        and (
            row.split == SPLIT_DEV
            or (row.ended_at and row.costed_claims >= FEWEST_ITEMS_SHOWN * 2 * row.trials)
        )
    ]
    return sum(row.claims for row in rows), sum(costs) if costs else None


def _go_on(dossier: Dossier, experiment: Row, size: int | None) -> None:
    if size is None:
        nothing = "every item is a required one, so none is left to compare the versions on"
        conclude(dossier, [standing_gates.waits(IMPROVEMENT, nothing)])
        return
    needed = Layout.of(experiment).runs_through(size) - experiment.cursor
    if needed > Spending.of(experiment).runs_left:
        # Runs that cannot complete a look would buy nothing.
        out_of_budget(dossier, f", and the next look takes {counted(needed, 'more run')}")
    else:
        looks.aim_at(dossier.tx, experiment, size)


def _budget_gate(dossier: Dossier) -> pb.Gate:
    """Runs that were under way can take the cost past its budget."""
    most, rows = dossier.policy.budget.cost, designs.experiments_of(dossier.tx, dossier.row.id)
    if most and sum(Spending.of(row).likely_cost for row in rows) > most * (1 + 1e-9):
        return standing_gates.waits("budget", f"the budget is used up: {_spent_of_budget(dossier)}")
    return standing_gates.passed("budget", _spent_of_budget(dossier))


def _spent_of_budget(dossier: Dossier) -> str:
    budget = dossier.policy.budget
    runs, cost = spent(designs.experiments_of(dossier.tx, dossier.row.id))
    limits = [counted(budget.runs, "run")] if budget.runs else []
    limits += [f"{budget.cost:g} USD"] if budget.cost else []
    spending = counted(runs, "run") + ("" if cost is None else f" and {cost:.4g} USD")
    return f"{spending} spent, of {' and '.join(limits)}"
