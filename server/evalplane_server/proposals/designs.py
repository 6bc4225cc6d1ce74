"""What a proposal's experiments run on, and how much they may spend."""

from collections.abc import Sequence

from sqlalchemy import select

from evalplane import durations
from evalplane.v1.datasets_pb2 import SPLIT_DEV, SPLIT_HOLDOUT
from evalplane_server.datasets import catalog as datasets
from evalplane_server.db import Row, Transaction
from evalplane_server.experiments import lifecycle
from evalplane_server.experiments.spending import Spending
from evalplane_server.experiments.tables import experiments
from evalplane_server.policies.policy import Policy
from evalplane_server.proposals.dossier import Dossier

FEW_ITEMS = 100
TRIALS_FOR_FEW_ITEMS = 3


def experiments_of(tx: Transaction, proposal_id: int) -> Sequence[Row]:
    return tx.all(select(experiments).where(experiments.c.proposal_id == proposal_id))


def dataset_for(tx: Transaction, subject: Row, policy: Policy) -> tuple[Row | None, str]:
    """The dataset to use, or else what is missing."""
    name = policy.experiment.dataset
    if name:
        dataset = datasets.look_up(tx, subject.project_id, name)
        if dataset is None or dataset.subject_id != subject.id or dataset.archived:
            return (
                None,
                f'the policy names the dataset "{name}"; import or restore it for {subject.name}',
            )
    elif (dataset := datasets.most_recent(tx, subject.id)) is None:
        return None, f"{subject.name} has no dataset; import one"
    if not dataset.dev_items + dataset.holdout_items:
        return None, f'the dataset "{dataset.name}" has no items; add some'
    return dataset, ""


def design(dossier: Dossier, dataset: Row, policy: Policy) -> lifecycle.Design:
    """`policy` is that of the dataset's subject. The budget is always the proposal's."""
    row = dossier.row
    earlier = [Spending.of(experiment) for experiment in experiments_of(dossier.tx, row.id)]
    budget = dossier.policy.budget
    has_few_items = (dataset.holdout_items or dataset.dev_items) < FEW_ITEMS
    return lifecycle.Design(
        dataset=dataset,
        split=SPLIT_HOLDOUT if dataset.holdout_items else SPLIT_DEV,
        candidate=row.candidate,
        baseline=row.base,
        trials=policy.experiment.trials or (TRIALS_FOR_FEW_ITEMS if has_few_items else 1),
        pool=row.pool,
        timeout=durations.seconds(policy.experiment.timeout),
        policy=policy,
        proposal_id=row.id,
        run_budget=budget.runs and budget.runs - sum(each.claims for each in earlier),
        cost_budget=budget.cost and budget.cost - sum(each.likely_cost for each in earlier),
    )
