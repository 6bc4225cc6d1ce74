"""Experiments, their reports and their runs."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta

from evalplane.client.datasets import split_named
from evalplane.client.transport import Transport, new_request_id
from evalplane.client.watching import log_note, watch
from evalplane.client.words import value_for
from evalplane.v1 import experiments_pb2 as pb
from evalplane.v1.experiments_pb2_grpc import ExperimentServiceStub

_NUMBERS_PER_REQUEST = 1_000


class ExperimentCalls(Transport):
    @property
    def _experiments(self) -> ExperimentServiceStub:
        return ExperimentServiceStub(self._channel)

    def create_experiment(
        self,
        subject: str,
        *,
        dataset: str,
        candidate: int | str,
        baseline: int | str | None = None,
        split: str = "dev",
        trials: int = 1,
        pool: str | None = None,
        timeout: float | None = None,
    ) -> pb.Experiment:
        """Start an experiment. `timeout` is in seconds, for one attempt at one run."""
        request = pb.CreateExperimentRequest(
            subject=subject,
            dataset=dataset,
            candidate=str(candidate),
            baseline="" if baseline is None else str(baseline),
            split=split_named(split),
            trials=trials,
            pool=pool or "",
            request_id=new_request_id(),
        )
        if timeout is not None:
            request.timeout.FromTimedelta(timedelta(seconds=timeout))
        return self._call(self._experiments.CreateExperiment, request).experiment

    def get_experiment(self, experiment_id: int) -> pb.Experiment:
        request = pb.GetExperimentRequest(id=experiment_id)
        return self._call(self._experiments.GetExperiment, request).experiment

    def list_experiments(self, *, subject: str | None = None) -> Iterator[pb.Experiment]:
        """Newest first."""
        request = pb.ListExperimentsRequest(subject=subject or "")
        return self._list(self._experiments.ListExperiments, request, lambda page: page.experiments)

    def watch_experiment(
        self,
        experiment_id: int,
        *,
        timeout: float | None = None,
        on_note: Callable[[str], None] = log_note,
    ) -> Iterator[pb.Experiment]:
        """Yield the experiment now and whenever it changes, until it is no longer running.

        The watch outlives a server's restart. That, and each of the experiment's warnings, is
        told to `on_note` once. After `timeout` seconds it raises TimeoutError.
        """
        method = self._experiments.WatchExperiment
        request = pb.WatchExperimentRequest(id=experiment_id)
        return watch(
            lambda: self.get_experiment(experiment_id),
            lambda left: (update.experiment for update in self._download(method, request, left)),
            while_state=pb.EXPERIMENT_STATE_RUNNING,
            address=self.endpoint.address,
            timeout=timeout,
            on_note=on_note,
        )

    def wait_for_experiment(
        self, experiment_id: int, *, timeout: float | None = None
    ) -> pb.Experiment:
        """Return the experiment once it is no longer running, or raise TimeoutError."""
        return deque(self.watch_experiment(experiment_id, timeout=timeout), maxlen=1).pop()

    def cancel_experiment(self, experiment_id: int) -> pb.Experiment:
        """Abort the runs in flight and start no more. Results so far are kept."""
        request = pb.CancelExperimentRequest(id=experiment_id)
        return self._call(self._experiments.CancelExperiment, request).experiment

    def resume_experiment(self, experiment_id: int, *, pool: str | None = None) -> pb.Experiment:
        """Run only what is missing or invalid, in `pool` if one is named."""
        request = pb.ResumeExperimentRequest(id=experiment_id, pool=pool or "")
        return self._call(self._experiments.ResumeExperiment, request).experiment

    def regrade_experiment(self, experiment_id: int, *, pool: str | None = None) -> pb.Experiment:
        """Start an experiment that scores this one's outputs anew, on workers with `run=None`."""
        request = pb.RegradeExperimentRequest(
            id=experiment_id, pool=pool or "", request_id=new_request_id()
        )
        return self._call(self._experiments.RegradeExperiment, request).experiment

    def get_report(self, experiment_id: int, *, unseal: bool = False) -> pb.GetReportResponse:
        """The `experiment`, and its `report` over the runs that have finished."""
        request = pb.GetReportRequest(id=experiment_id, unseal=unseal)
        return self._call(self._experiments.GetReport, request, deadline=None)

    def list_runs(
        self,
        experiment_id: int,
        *,
        status: str | None = None,
        numbers: Iterable[int] | None = None,
        unseal: bool = False,
    ) -> Iterator[pb.Run]:
        """Finished runs, by number: all of them, or those with this status or these numbers."""
        for chosen in [[]] if numbers is None else _per_request(sorted(set(numbers))):
            request = pb.ListRunsRequest(
                id=experiment_id,
                status=value_for(pb.RunStatus.DESCRIPTOR, status, "status"),
                numbers=chosen,
                unseal=unseal,
            )
            yield from self._list(self._experiments.ListRuns, request, lambda page: page.runs)

    def export_runs(self, experiment_id: int, *, unseal: bool = False) -> Iterator[pb.Run]:
        """Every finished run, by number, in one stream."""
        request = pb.ExportRunsRequest(id=experiment_id, unseal=unseal)
        for batch in self._download(self._experiments.ExportRuns, request):
            yield from batch.runs

    def list_regressions(
        self, experiment_id: int, *, score: str | None = None, unseal: bool = False
    ) -> Iterator[pb.Regression]:
        """The items on which the candidate did worse than the baseline, worst first."""
        request = pb.ListRegressionsRequest(id=experiment_id, score=score or "", unseal=unseal)
        return self._list(self._experiments.ListRegressions, request, lambda page: page.regressions)


def _per_request(numbers: list[int]) -> Iterator[list[int]]:
    for start in range(0, len(numbers), _NUMBERS_PER_REQUEST):
        yield numbers[start : start + _NUMBERS_PER_REQUEST]
