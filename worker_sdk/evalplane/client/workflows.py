"""Workflows: tracing them, registering those that an agent made, and their workers."""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from evalplane.client.resolving import ResolveCalls
from evalplane.client.tracing import TracingCalls
from evalplane.errors import NotFound
from evalplane.resolving import Resolution
from evalplane.v1.resolving_pb2 import ListAgentWorkflowsRequest
from evalplane.v1.resolving_pb2_grpc import ResolveServiceStub
from evalplane.v1.versions_pb2 import Subject
from evalplane.worker import AsyncEvalWorker, EvalWorker, Run
from evalplane.worker.job import UserFunction

if TYPE_CHECKING:
    from evalplane.client.blocking import Client
    from evalplane.workflows import WorkflowRun, World
    from evalplane.workflows.tracing_world import TracingWorld

Worker = TypeVar("Worker", EvalWorker, AsyncEvalWorker)
Grade = Callable[[Any, Any], object]


class _CallsWithoutWaiting(Generic[Worker]):
    """These make no request, so both clients have them as they are."""

    _worker_kind: Callable[..., Worker]

    @property
    def _plane(self) -> "WorkflowCalls":
        raise NotImplementedError

    def tracing_world(
        self,
        world: "World",
        *,
        workflow: str,
        version_id: str | None = None,
        session: str | None = None,
        run: Run | None = None,
    ) -> "TracingWorld":
        """Wrap `world`, so that its runs are traced. `**run.trace` supplies `run`."""
        from evalplane.workflows.tracing_world import TracingWorld  # loads OpenTelemetry

        return TracingWorld(
            self._plane, world, _subject(workflow), version_id=version_id, session=session, run=run
        )

    def workflow_eval_worker(
        self,
        workflow: str,
        world: Callable[[], "World"],
        run: Callable[["WorkflowRun"], object],
        grade: Grade | None = None,
        **options: Any,
    ) -> Worker:
        """`eval_worker` for one workflow. Each run gets what `world()` returns, already tracing."""
        return self._worker(lambda: [_subject(workflow)], world, run, grade=grade, **options)

    def agent_workflow_eval_worker(
        self,
        harness: str,
        world: Callable[[], "World"],
        run: Callable[["WorkflowRun"], object],
        grade: Grade | None = None,
        handles: Iterable[str] | None = None,
        **options: Any,
    ) -> Worker:
        """The same for an agent's workflows: `handles`, or else all that exist at the start."""
        chosen = [handles] if isinstance(handles, str) else handles
        named = None if chosen is None else [_agent_subject(harness, handle) for handle in chosen]

        def subjects() -> list[str]:
            found = named
            if found is None:
                found = [subject.name for subject in self._plane.list_agent_workflows(harness)]
            if not found:
                raise NotFound(f"{harness} has no workflow to serve; `register_workflow` adds one")
            return found

        return self._worker(subjects, world, run, grade=grade, **options)

    def _worker(
        self,
        subjects: Callable[[], list[str]],
        world: Callable[[], "World"],
        run: Callable[["WorkflowRun"], object],
        **options: Any,
    ) -> Worker:
        from evalplane.workflows.workers import WorkflowRun
        from evalplane.workflows.world import blaming_the_world

        new_world = blaming_the_world()(UserFunction(world, "world").call)
        run_workflow = UserFunction(run, "run").call

        def in_world(claimed: Run) -> object:
            subject = claimed.version.subject
            traced = self.tracing_world(new_world(), workflow=subject, **claimed.trace)
            return run_workflow(WorkflowRun(claimed, traced))  # the worker awaits an awaitable

        return self._worker_kind(self._plane.endpoint, subjects, run=in_world, **options)


class WorkflowCalls(_CallsWithoutWaiting[EvalWorker], ResolveCalls, TracingCalls):
    _worker_kind = EvalWorker

    @property
    def _plane(self) -> "WorkflowCalls":
        return self

    def register_workflow(self, harness: str, handle: str, definition: object) -> Resolution:
        """Resolve a workflow that an agent made, with `definition` as its bootstrap.

        Inside a run nothing is stored, since the definition may quote a holdout item.
        """
        return self.resolve(_agent_subject(harness, handle), bootstrap=definition)

    def list_agent_workflows(self, harness: str) -> Iterator[Subject]:
        request = ListAgentWorkflowsRequest(harness=f"harness:{harness.removeprefix('harness:')}")
        method = ResolveServiceStub(self._channel).ListAgentWorkflows
        return self._list(method, request, lambda page: page.subjects)


class AsyncWorkflowCalls(_CallsWithoutWaiting[AsyncEvalWorker]):
    _worker_kind = AsyncEvalWorker
    _blocking: "Client"

    @property
    def _plane(self) -> WorkflowCalls:
        return self._blocking


def _subject(workflow: str) -> str:
    return f"workflow:{workflow.removeprefix('workflow:')}"


def _agent_subject(harness: str, handle: str) -> str:
    return f"workflow:{harness.removeprefix('harness:')}/{handle}"
