"""Experiments on the dev items, the only ones that the reviewer starts or reads."""

import contextlib
import json
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

from evalplane.client import Client
from evalplane.errors import EvalplaneError, NotFound, WrongState
from evalplane.json_text import canonical
from evalplane.review.budget import Budget, OverBudget, Spent, check_affordable
from evalplane.review.rules import Rules
from evalplane.v1 import experiments_pb2 as pb
from evalplane.v1.datasets_pb2 import SPLIT_DEV, Dataset
from evalplane.v1.versions_pb2 import Version

_MOST_SEARCHED = 100
_CHECK_SECONDS = 2.0


def choose_dataset(plane: Client, subject: str, name: str | None) -> Dataset:
    choices = [plane.get_dataset(name)] if name else plane.list_datasets(subject=subject)
    for dataset in choices:
        if dataset.subject == subject and dataset.dev_items:
            return dataset
    where = f' in the dataset "{name}"' if name else ""
    raise NotFound(f"{subject} has no dev items{where}; add some with `evalplane dataset import`")


@dataclass
class DevExperiments:
    plane: Client
    live: Version
    dataset: Dataset
    rules: Rules
    trials: int
    pool: str | None
    reuse_seconds: float
    patience: float
    budget: Budget
    spent: Spent
    on_note: Callable[[str], None]
    _cost_per_run: float | None = None

    @property
    def _runs_per_version(self) -> int:
        return self.dataset.dev_items * self.trials

    def of_live(self) -> pb.GetReportResponse:
        """An experiment that has the live version in either arm."""
        for experiment in self._recent():
            has_live = self.live.number in (experiment.candidate, experiment.baseline)
            if has_live and (answer := self._reused(experiment)):
                return answer
        # Its failures are of no use unless a change can then be tried.
        check_affordable(self.budget, self.spent, 3 * self._runs_per_version, None)
        return self._run(self.live.number, baseline=None)

    def check_comparison_affordable(self) -> None:
        check_affordable(self.budget, self.spent, 2 * self._runs_per_version, self._cost_per_run)

    def comparing(self, content: object, title: str) -> pb.GetReportResponse:
        """`content` against the live version."""
        for experiment in self._recent():
            if experiment.baseline == self.live.number and experiment.trials >= self.trials:
                tried = self.plane.get_version(self.live.subject, experiment.candidate)
                is_same = canonical(json.loads(tried.content_json)) == canonical(content)
                if is_same and (answer := self._reused(experiment)):
                    return answer
        draft = self.plane.create_version(self.live.subject, content, note=f"Reviewer: {title}")
        return self._run(draft.number, baseline=self.live.number)

    def _recent(self) -> Iterator[pb.Experiment]:
        since = time.time() - self.reuse_seconds
        listed = self.plane.list_experiments(subject=self.live.subject)
        for experiment in islice(listed, _MOST_SEARCHED if self.reuse_seconds else 0):
            if (
                experiment.split == SPLIT_DEV
                and experiment.dataset == self.dataset.name
                and experiment.items == self.dataset.dev_items
                and experiment.state == pb.EXPERIMENT_STATE_DONE
                and not experiment.HasField("proposal_id")
                and experiment.created_at.seconds >= since
            ):
                yield experiment

    def _reused(self, experiment: pb.Experiment) -> pb.GetReportResponse | None:
        """None if an arm has no valid run, as after a grader's fault that may be mended by now."""
        answer = self.plane.get_report(experiment.id)
        if any(0 < arm.runs == arm.invalid for arm in _arms(answer.report)):
            return None
        self.on_note(f"reading the runs of experiment {experiment.id}")
        self._learn_cost(answer.report)
        return answer

    def _run(self, candidate: int, baseline: int | None) -> pb.GetReportResponse:
        experiment = self.plane.create_experiment(
            self.live.subject,
            dataset=self.dataset.name,
            candidate=candidate,
            baseline=baseline,
            split="dev",
            trials=self.trials,
            pool=self.pool,
            timeout=self.rules.timeout,
        )
        try:
            self.on_note(
                f"experiment {experiment.id} runs version {candidate} on the dev items "
                f"({experiment.planned_runs:,} runs)"
            )
            self._wait(experiment)
        except BaseException:
            # Left open, it would spend for nobody as soon as a worker came.
            with contextlib.suppress(EvalplaneError):
                self.plane.cancel_experiment(experiment.id)
                self._count(experiment.id)
            raise
        return self._count(experiment.id)

    def _wait(self, experiment: pb.Experiment) -> None:
        finished, served_at = 0, time.monotonic()
        while True:
            # The watch's warning of a missing worker would be repeated at every check.
            updates = self.plane.watch_experiment(
                experiment.id, timeout=min(_CHECK_SECONDS, self.patience), on_note=lambda _: None
            )
            with contextlib.suppress(TimeoutError):
                list(updates)
            # Claims first: one that ends between the two reads then shows as a finished run.
            is_claimed = self._is_claimed(experiment)
            answer = self.plane.get_report(experiment.id)
            experiment = answer.experiment
            if experiment.state == pb.EXPERIMENT_STATE_DONE:
                return
            if experiment.state != pb.EXPERIMENT_STATE_RUNNING:
                why = experiment.state_reason or "it was cancelled"
                raise WrongState(f"experiment {experiment.id} did not finish: {why}")
            if (self.spent.cost_usd or 0) + (_cost(answer.report) or 0) > self.budget.cost_usd:
                raise OverBudget(
                    f"experiment {experiment.id} was cancelled, as its runs cost more than the "
                    f"budget's ${self.budget.cost_usd:,.2f}"
                )
            if experiment.finished_runs > finished or is_claimed:
                finished, served_at = experiment.finished_runs, time.monotonic()
            elif time.monotonic() - served_at >= self.patience:
                raise WrongState(
                    f'no worker in the pool "{experiment.pool}" has claimed a run of '
                    f"{experiment.subject} for {self.patience:g} s; start one, or use --worker"
                )

    def _is_claimed(self, experiment: pb.Experiment) -> bool:
        return any(
            worker.claims
            and worker.pool == experiment.pool
            and experiment.subject in worker.subjects
            for worker in self.plane.list_workers()
        )

    def _count(self, experiment_id: int) -> pb.GetReportResponse:
        answer = self.plane.get_report(experiment_id)
        self.spent.runs += answer.experiment.finished_runs
        if (cost := _cost(answer.report)) is not None:
            self.spent.cost_usd = (self.spent.cost_usd or 0) + cost
        self._learn_cost(answer.report)
        return answer

    def _learn_cost(self, report: pb.Report) -> None:
        if (cost := _cost(report)) is not None:
            self._cost_per_run = cost / sum(arm.runs for arm in _arms(report))


def _arms(report: pb.Report) -> tuple[pb.ArmReport, ...]:
    return report.candidate, report.baseline


def _cost(report: pb.Report) -> float | None:
    """A run that reported no cost counts at its arm's mean."""
    costs = [arm.cost_usd.mean * arm.runs for arm in _arms(report) if arm.cost_usd.measured]
    return sum(costs) if costs else None
