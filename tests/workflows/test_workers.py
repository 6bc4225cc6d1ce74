import asyncio
import threading

import pytest

from evalplane import AsyncClient
from evalplane.errors import NotFound
from evalplane.v1 import experiments_pb2, runs_pb2
from evalplane.workflows import LocalWorld, Workflow

CALL = {"steps": [{"id": "call", "tool": "tool", "input": {"n": "{{input}}"}}]}


def with_tool(tool):
    return lambda run: Workflow(run.content, tools={"tool": tool}).run(run.input, world=run.world)


def grade(output, expected):
    return {"correct": output == expected}


def start_experiment(plane, subject="workflow:double"):
    dataset = subject.replace(":", "-").replace("/", "-")
    plane.import_items(dataset, [{"input": 2, "expected": 4}], subject=subject)
    version = plane.create_version(subject, CALL)
    return plane.create_experiment(subject, dataset=dataset, candidate=version.number).id


def drain(worker):
    while worker.run_once().claimed:
        pass


def test_run_is_graded_and_its_steps_are_in_its_trace(plane):
    experiment = start_experiment(plane)
    drain(plane.workflow_eval_worker("double", LocalWorld, with_tool(lambda n: 2 * n), grade))

    (trace,) = plane.list_traces()
    assert (trace.run.experiment_id, trace.spans) == (experiment, 2)
    assert trace.version_id == plane.get_version("workflow:double", 1).id
    assert [(score.score.name, score.score.value) for score in trace.scores] == [("correct", 1)]


def test_failed_workflow_is_retried_and_never_graded(plane):
    experiment, graded = start_experiment(plane), []
    run = with_tool(lambda n: n / 0)
    drain(plane.workflow_eval_worker("double", LocalWorld, run, lambda *both: graded.append(both)))

    (result,) = plane.list_runs(experiment)
    assert (result.status, result.attempts, graded) == (experiments_pb2.RUN_STATUS_FAILED, 3, [])
    assert result.failed_attempts[-1].error.message.startswith('RunFailedError: step "call" failed')


def test_grader_that_throws_is_a_grader_error(plane):
    experiment = start_experiment(plane)
    drain(plane.workflow_eval_worker("double", LocalWorld, with_tool(dict), lambda *_: 1 / 0))

    (result,) = plane.list_runs(experiment)
    assert result.failed_attempts[-1].error.kind == runs_pb2.ERROR_KIND_GRADER


def test_cancelled_experiment_stops_the_workflow_before_its_next_step(plane):
    experiment, called, ended = start_experiment(plane), [], threading.Event()

    def run(run):
        def cancel():
            plane.cancel_experiment(experiment)
            run.signal.wait()

        steps = [{"id": name, "tool": name} for name in ("cancel", "next")]
        tools = {"cancel": cancel, "next": lambda: called.append("next")}
        try:
            Workflow({"steps": steps}, tools=tools).run(None, world=run.world)
        finally:
            ended.set()

    with plane.workflow_eval_worker("double", LocalWorld, run):
        ended.wait()
    assert called == []


async def test_async_client_runs_workflows_on_the_callers_loop(plane):
    experiment, loop = start_experiment(plane), asyncio.get_running_loop()

    async def double(n):
        return 2 * n if asyncio.get_running_loop() is loop else None

    async def run(run):
        workflow = Workflow(run.content, tools={"tool": double})
        return await workflow.run_async(run.input, world=run.world)

    async with (
        AsyncClient(plane.endpoint.address, plane.endpoint.api_key) as client,
        client.workflow_eval_worker("double", LocalWorld, run, grade),
    ):
        await client.wait_for_experiment(experiment)

    (trace,) = plane.list_traces(experiment_id=experiment)
    assert (trace.spans, trace.scores[0].score.value) == (2, 1)


@pytest.mark.parametrize(("handles", "served"), [(None, {"a", "b"}), (["b"], {"b"})])
def test_agent_worker_serves_its_handles_or_all_that_exist_at_its_start(plane, handles, served):
    seen = {}

    def run(run):
        seen[run.version.subject.removeprefix("workflow:desk/")] = run.definition

    worker = plane.agent_workflow_eval_worker("desk", LocalWorld, run, handles=handles)
    for harness, handle in (("desk", "a"), ("desk", "b"), ("desk-2", "c")):
        plane.create_version(f"harness:{harness}", {})
        assert plane.register_workflow(harness, handle, CALL).source == "server"
        start_experiment(plane, f"workflow:{harness}/{handle}")
    drain(worker)

    assert seen == dict.fromkeys(served, CALL)


def test_agent_worker_with_nothing_to_serve_says_so(plane):
    plane.create_version("harness:desk", {})
    with pytest.raises(NotFound, match="desk has no workflow"):
        plane.agent_workflow_eval_worker("desk", LocalWorld, print).start()


def test_workflow_that_an_agent_makes_inside_a_run_is_not_stored(plane):
    experiment = start_experiment(plane, "harness:desk")

    def run(run):
        return plane.register_workflow("desk", "made", {"for": run.item.input}).content

    drain(plane.eval_worker(subjects=["harness:desk"], run=run))

    assert [result.output_json for result in plane.list_runs(experiment)] == ['{"for":2}']
    assert list(plane.list_agent_workflows("desk")) == []
