"""The blocking client's methods, each run on a thread."""

import asyncio
import contextlib
import functools
import itertools
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar

from evalplane.client.blocking import Client
from evalplane.client.transport import abandoned
from evalplane.client.workers import on_own_endpoint
from evalplane.client.workflows import AsyncWorkflowCalls
from evalplane.connection import Endpoint
from evalplane.resolving import Resolution
from evalplane.worker import AsyncEvalWorker
from evalplane.worker.threads import on_thread

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer

    from evalplane.tracing import PlaneTracerProvider

P = ParamSpec("P")
T = TypeVar("T")

CALLS_AT_ONCE = 64


@contextlib.contextmanager
def _threaded(
    turn: contextlib.AbstractAsyncContextManager[None],
) -> Iterator[Callable[[Callable[[], T]], Coroutine[Any, Any, T]]]:
    """Give a way to run steps on a thread. Leaving ends the streams that they wait on."""
    left: Future[None] = Future()

    def in_thread(step: Callable[[], T]) -> T:
        abandoned.set(left)
        return step()

    async def run(step: Callable[[], T]) -> T:
        # Not on the loop's executor, whose few threads are the app's.
        async with turn:
            return await on_thread(lambda: in_thread(step))

    try:
        yield run
    finally:
        left.set_result(None)


def _awaitable(
    method: Callable[Concatenate[Client, P], T], waits: bool = False
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    async def wrapper(client: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        with _threaded(client._turn(waits)) as run:
            return await run(lambda: method(client._blocking, *args, **kwargs))

    functools.update_wrapper(wrapper, method)
    return wrapper


def _iterable(
    method: Callable[Concatenate[Client, P], Iterator[T]], waits: bool = False
) -> Callable[Concatenate["AsyncClient", P], AsyncIterator[T]]:
    """A thread hop costs more than an element, so a list takes a page's worth at a time."""
    per_hop = 1 if waits else 100

    async def wrapper(
        client: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs
    ) -> AsyncIterator[T]:
        elements = method(client._blocking, *args, **kwargs)
        with _threaded(client._turn(waits)) as run:
            while some := await run(lambda: list(itertools.islice(elements, per_hop))):
                for element in some:
                    yield element

    functools.update_wrapper(wrapper, method)
    return wrapper


def _immediate(
    method: Callable[Concatenate[Client, P], T],
) -> Callable[Concatenate["AsyncClient", P], T]:
    """For a method that waits for nothing."""

    def wrapper(client: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return method(client._blocking, *args, **kwargs)

    functools.update_wrapper(wrapper, method)
    return wrapper


class AsyncClient(AsyncWorkflowCalls):
    """`Client` for asyncio: await its calls, and read its lists with `async for`."""

    def __init__(self, address: str | None = None, api_key: str | None = None) -> None:
        self._blocking = Client(address, api_key)
        self._turns: tuple[object, asyncio.Semaphore] = None, asyncio.Semaphore()

    def _turn(self, waits: bool) -> contextlib.AbstractAsyncContextManager[None]:
        """A call that waits for as long as others take needs none, so that it holds up no call."""
        loop, turns = self._turns
        if loop is not asyncio.get_running_loop():  # a semaphore serves one loop
            loop, turns = self._turns = asyncio.get_running_loop(), asyncio.Semaphore(CALLS_AT_ONCE)
        return contextlib.nullcontext() if waits else turns

    @property
    def endpoint(self) -> Endpoint:
        return self._blocking.endpoint

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    close = _awaitable(Client.close)

    create_project = _awaitable(Client.create_project)
    get_project = _awaitable(Client.get_project)
    create_key = _awaitable(Client.create_key)
    list_keys = _iterable(Client.list_keys)
    revoke_key = _awaitable(Client.revoke_key)
    create_sign_in_link = _awaitable(Client.create_sign_in_link)
    list_audit_events = _iterable(Client.list_audit_events)

    create_version = _awaitable(Client.create_version)
    get_version = _awaitable(Client.get_version)
    list_versions = _iterable(Client.list_versions)
    set_live_version = _awaitable(Client.set_live_version)
    list_subjects = _iterable(Client.list_subjects)

    create_dataset = _awaitable(Client.create_dataset)
    get_dataset = _awaitable(Client.get_dataset)
    list_datasets = _iterable(Client.list_datasets)
    archive_dataset = _awaitable(Client.archive_dataset)
    add_items = _awaitable(Client.add_items)
    import_items = _awaitable(Client.import_items)
    import_dataset = _awaitable(Client.import_dataset)
    list_items = _iterable(Client.list_items)
    export_items = _iterable(Client.export_items)
    archive_items = _awaitable(Client.archive_items)
    require_items = _awaitable(Client.require_items)

    create_experiment = _awaitable(Client.create_experiment)
    get_experiment = _awaitable(Client.get_experiment)
    list_experiments = _iterable(Client.list_experiments)
    watch_experiment = _iterable(Client.watch_experiment, waits=True)
    wait_for_experiment = _awaitable(Client.wait_for_experiment, waits=True)
    cancel_experiment = _awaitable(Client.cancel_experiment)
    resume_experiment = _awaitable(Client.resume_experiment)
    regrade_experiment = _awaitable(Client.regrade_experiment)
    get_report = _awaitable(Client.get_report)
    list_runs = _iterable(Client.list_runs)
    export_runs = _iterable(Client.export_runs)
    list_regressions = _iterable(Client.list_regressions)

    set_policy = _awaitable(Client.set_policy)
    get_policy = _awaitable(Client.get_policy)

    propose = _awaitable(Client.propose)
    submit_proposal = _awaitable(Client.submit_proposal)
    get_proposal = _awaitable(Client.get_proposal)
    list_proposals = _iterable(Client.list_proposals)
    watch_proposal = _iterable(Client.watch_proposal, waits=True)
    wait_for_proposal = _awaitable(Client.wait_for_proposal, waits=True)
    promote_proposal = _awaitable(Client.promote_proposal)
    approve_proposal = _awaitable(Client.approve_proposal)
    reject_proposal = _awaitable(Client.reject_proposal)
    withdraw_proposal = _awaitable(Client.withdraw_proposal)
    resume_proposal = _awaitable(Client.resume_proposal)
    roll_back_proposal = _awaitable(Client.roll_back_proposal)
    stop_trial = _awaitable(Client.stop_trial)

    feedback = _awaitable(Client.feedback)
    retract_feedback = _awaitable(Client.retract_feedback)
    list_feedback = _iterable(Client.list_feedback)

    create_webhook = _awaitable(Client.create_webhook)
    list_webhooks = _iterable(Client.list_webhooks)
    delete_webhook = _awaitable(Client.delete_webhook)

    eval_worker = on_own_endpoint(AsyncEvalWorker)
    list_workers = _iterable(Client.list_workers)

    async def resolve(
        self, subject: str, *, bootstrap: object = ..., sticky_key: object = None
    ) -> Resolution:
        return await self._blocking.resolve_async(
            subject, bootstrap=bootstrap, sticky_key=sticky_key
        )

    @property
    def tracer_provider(self) -> "PlaneTracerProvider":
        return self._blocking.tracer_provider

    @property
    def tracer(self) -> "Tracer":
        return self._blocking.tracer

    harness_tracer = _immediate(Client.harness_tracer)
    harness = _immediate(Client.harness)
    register_workflow = _awaitable(Client.register_workflow)
    list_agent_workflows = _iterable(Client.list_agent_workflows)
    flush = _awaitable(Client.flush)

    list_traces = _iterable(Client.list_traces)
    get_trace = _awaitable(Client.get_trace)
    add_trace_item = _awaitable(Client.add_trace_item)
    set_price = _awaitable(Client.set_price)
    remove_price = _awaitable(Client.remove_price)
    list_prices = _iterable(Client.list_prices)

    prune = _awaitable(Client.prune)
