"""Workers: making one, and seeing those that are connected."""

from collections.abc import Callable, Iterator
from typing import Concatenate, ParamSpec, Protocol, TypeVar

from evalplane.client.transport import Transport
from evalplane.connection import Endpoint
from evalplane.v1 import leases_pb2 as pb
from evalplane.v1.leases_pb2_grpc import LeaseServiceStub
from evalplane.worker import EvalWorker

P = ParamSpec("P")
Worker = TypeVar("Worker")


class _Connected(Protocol):
    @property
    def endpoint(self) -> Endpoint: ...


def on_own_endpoint(
    kind: Callable[Concatenate[Endpoint, P], Worker],
) -> Callable[Concatenate[_Connected, P], Worker]:
    """Make a worker's constructor a client's method, with the same arguments."""

    def method(client: _Connected, /, *args: P.args, **kwargs: P.kwargs) -> Worker:
        return kind(client.endpoint, *args, **kwargs)

    method.__doc__ = kind.__doc__
    return method


class WorkerCalls(Transport):
    eval_worker = on_own_endpoint(EvalWorker)

    def list_workers(self) -> Iterator[pb.Worker]:
        """The workers whose leases are running."""
        method = LeaseServiceStub(self._channel).ListWorkers
        return self._list(method, pb.ListWorkersRequest(), lambda page: page.workers)
