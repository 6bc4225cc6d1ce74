import asyncio
import json

import pytest

from evalplane.transcripts.tree import depth_first
from evalplane.workflows import Event, EventKind, LocalWorld, RunFailedError, Workflow, record_run
from tests.support.chat_server import ChatServer, says

ASK = {"steps": [{"id": "ask", "agent": "desk", "retries": 1, "backoff": 0}]}


def trees(plane):
    assert plane.flush()
    return [depth_first(plane.get_trace(trace.id).spans) for trace in plane.list_traces()]


def outline(tree):
    return [(depth, span.name, span.failed) for depth, span in tree]


def test_each_attempt_is_a_span_with_its_agent_below_it(plane):
    errors = [OSError("down")]

    def desk(text):
        if errors:
            raise errors.pop()
        with plane.harness_tracer("desk"):
            return text

    local = LocalWorld()
    world = plane.tracing_world(local, workflow="triage", session="s1")
    Workflow(ASK, agents={"desk": desk}).run("hello", world=world)

    (tree,) = trees(plane)
    assert outline(tree) == [
        (0, "workflow triage", False),
        (1, "step ask", True),
        (1, "step ask", False),
        (2, "episode", False),
    ]
    assert tree[1].span.status_message == "OSError: down"
    (trace,) = plane.list_traces(subject="harness:desk")
    assert (trace.subject, trace.session, trace.failed) == ("workflow:triage", "s1", False)
    assert len(world.events(*local.run_ids())) == 6


def test_managed_harness_nests_under_its_step(plane):
    with ChatServer() as chat:
        chat.script(says("Hello."))
        desk = plane.harness("desk", bootstrap={"model": "small"}, client=chat.client())
        workflow = Workflow(ASK, agents={"desk": lambda text: desk.turn(text).text})
        world = plane.tracing_world(LocalWorld(), workflow="triage")
        assert workflow.run("Hi", world=world) == "Hello."

    (tree,) = trees(plane)
    assert [depth for depth, _ in tree] == list(range(len(tree)))
    assert tree[-1].span.model == "small"


async def test_concurrent_runs_on_one_world_stay_apart(plane):
    all_inside = asyncio.Barrier(20)

    async def desk(number):
        await all_inside.wait()
        with plane.harness_tracer("desk", input=number):
            return number

    world = plane.tracing_world(LocalWorld(), workflow="triage")
    workflow = Workflow(ASK, agents={"desk": desk})
    await asyncio.gather(*(workflow.run_async(number, world=world) for number in range(20)))

    inputs = [
        [(depth, int(json.loads(span.attributes_json)["evalplane.input"])) for depth, span in tree]
        for tree in trees(plane)
    ]
    assert sorted(inputs) == [[(0, n), (1, n), (2, n)] for n in range(20)]


def test_tracing_fault_never_reaches_the_run(plane, monkeypatch):
    monkeypatch.setattr(plane.tracer, "start_span", None)
    local = LocalWorld()
    world = plane.tracing_world(local, workflow="triage")

    assert Workflow(ASK, agents={"desk": str.upper}).run("hi", world=world) == "HI"
    assert len(local.events(*local.run_ids())) == 4


def test_world_that_fails_fails_the_run_and_is_traced(plane):
    class Full(LocalWorld):
        def append(self, event):
            if event.step:
                raise OSError("disk full")

    world = plane.tracing_world(Full(), workflow="triage")
    with pytest.raises(RunFailedError, match="disk full"), record_run(world) as run, run.step("a"):
        pass

    assert list(map(outline, trees(plane))) == [[(0, "workflow triage", True)]]


def test_engine_may_append_events_itself_and_leave_a_step_open(plane):
    world = plane.tracing_world(LocalWorld(), workflow="triage")
    world.append(Event(EventKind.COMPLETED, "a run that never started"))
    world.append(Event(EventKind.STARTED, "r"))
    world.append(Event(EventKind.STARTED, "r", "hangs"))
    world.append(Event(EventKind.COMPLETED, "r"))

    (tree,) = trees(plane)
    assert outline(tree) == [(0, "workflow triage", False), (1, "step hangs", True)]
