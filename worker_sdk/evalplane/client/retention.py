"""Deleting a project's old records."""

from collections.abc import Callable, Iterable
from datetime import timedelta

from evalplane.client.transport import Transport
from evalplane.errors import InvalidInput
from evalplane.free_text import quoted
from evalplane.v1 import retention_pb2 as pb
from evalplane.v1.retention_pb2_grpc import RetentionServiceStub

_KINDS = {
    "feedback": pb.PRUNABLE_FEEDBACK,
    "traces": pb.PRUNABLE_TRACES,
    "experiments": pb.PRUNABLE_EXPERIMENTS,
}


class RetentionCalls(Transport):
    def prune(
        self,
        *,
        older_than: float,
        only: Iterable[str] = (),
        dry_run: bool = False,
        on_progress: Callable[[pb.PruneResponse], object] = lambda _: None,
    ) -> pb.PruneResponse:
        """Delete what is over `older_than` seconds old, except a decision's evidence. Audited."""
        request = pb.PruneRequest(dry_run=dry_run)
        request.older_than.FromTimedelta(timedelta(seconds=older_than))
        for kind in only:
            if kind not in _KINDS:
                raise InvalidInput(f"{quoted(kind)} cannot be pruned; choose {', '.join(_KINDS)}")
            request.only.append(_KINDS[kind])
        totals = pb.PruneResponse()
        for totals in self._download(RetentionServiceStub(self._channel).Prune, request):
            on_progress(totals)
        return totals
