import asyncio
import functools
import threading

import pytest

from evalplane import AbortReason, InfrastructureError, RateLimited, RunAborted
from evalplane.errors import InvalidInput
from evalplane.testing import RunFailed, call_run
from evalplane.v1 import runs_pb2
from evalplane.worker import AbortSignal, failures
from evalplane.workflows import LocalWorld, RunFailedError, Workflow


@pytest.fixture(params=["run", "run_async"])
def run(request):
    if request.param == "run":
        return Workflow.run
    return lambda *args, **options: asyncio.run(Workflow.run_async(*args, **options))


def of_one_tool(tool, **fields):
    return Workflow({"steps": [{"id": "only", "tool": "t", **fields}]}, tools={"t": tool})


def raising(*errors):
    """A tool that raises each of the errors in turn, and then works."""
    left = list(errors)

    def tool():
        if left:
            raise left.pop(0)
        return "done"

    return tool


def log(world):
    (run_id,) = world.run_ids()
    return [(event.step, event.attempt, event.kind) for event in world.events(run_id)]


def test_steps_pass_values_on_and_branch(run):
    is_late = {"greater_than": ["{{steps.order.days.0}}", 7]}
    definition = {
        "steps": [
            {"id": "read", "model": "small", "input": "Read {{input.text}}", "parse_json": True},
            {"id": "order", "tool": "find", "input": {"number": "{{steps.read.number}}"}},
            {"id": "sorry", "agent": "desk", "input": "Late: {{steps.order}}", "when": is_late},
            {"id": "fine", "agent": "desk", "input": "On time", "when": {"not": is_late}},
        ],
        "output": {
            "reply": "{{steps.sorry ?? steps.fine}}",
            "skipped": "{{steps.sorry.x ?? input}}",
        },
    }
    workflow = Workflow(
        definition,
        tools={"find": lambda number: {"days": [number + 1]}},
        models={"small": lambda prompt: f'{{"number": {prompt.split()[-1]}}}'},
        agents={"desk": str.upper},
    )

    assert run(workflow, {"text": "9"})["reply"] == 'LATE: {"DAYS": [10]}'
    assert run(workflow, {"text": "2"}) == {"reply": "ON TIME", "skipped": {"text": "2"}}


@pytest.mark.parametrize(
    ("when", "runs"),
    [
        ("{{input.none}}", False),
        ({"equals": ["{{input.n}}", 3]}, True),
        ({"all": [{"less_than": ["{{input.n}}", 4]}, {"contains": ["abc", "d"]}]}, False),
        ({"any": [{"contains": [[1, 3], "{{input.n}}"]}, "{{input.absent}}"]}, True),
        ("{{input.like_a_condition}}", True),
    ],
)
def test_conditions(when, runs):
    input = {"none": None, "n": 3, "like_a_condition": {"not": True}}
    assert of_one_tool(lambda: "ran", when=when).run(input) == ("ran" if runs else None)


def test_references_reach_no_attribute_and_data_is_never_a_template():
    echo = of_one_tool(dict, input={"said": "<{{input.text}}>"})
    assert echo.run({"text": "{{input.secret}}", "secret": 1}) == {"said": "<{{input.secret}}>"}

    with pytest.raises(RunFailedError, match=r'step "only" failed: .* nothing at "__class__"'):
        of_one_tool(dict, input={"x": "{{input.__class__}}"}).run("text")


def test_value_that_multiplies_is_stopped_before_it_is_built():
    with pytest.raises(RunFailedError, match="references come to over"):
        of_one_tool(dict, input={"x": "{{input}}" * 20_000}).run("x" * 1_000_000)


def test_retry_gets_its_input_afresh(run):
    seen = []

    def spoil(values):
        seen.append(values.pop())
        raise ValueError

    with pytest.raises(RunFailedError):
        run(of_one_tool(spoil, input={"values": "{{input}}"}, retries=2, backoff=0), [1, 2, 3])
    assert seen == [3, 3, 3]


def test_every_attempt_is_logged(run):
    world = LocalWorld()
    assert run(of_one_tool(raising(OSError()), retries=3, backoff=0), None, world=world) == "done"
    assert log(world) == [
        (None, 1, "started"),
        ("only", 1, "started"),
        ("only", 1, "failed"),
        ("only", 2, "started"),
        ("only", 2, "completed"),
        (None, 1, "completed"),
    ]


@pytest.mark.parametrize(
    ("errors", "kind"),
    [
        ([KeyError(), InfrastructureError()], runs_pb2.ERROR_KIND_INFRASTRUCTURE),
        ([KeyError(), RateLimited()], runs_pb2.ERROR_KIND_RATE_LIMITED),
        ([RateLimited(), KeyError()], runs_pb2.ERROR_KIND_AGENT),
    ],
)
def test_failure_keeps_the_kind_of_its_last_cause(run, errors, kind):
    with pytest.raises(RunFailedError) as failure:
        run(of_one_tool(raising(*errors), retries=1, backoff=0), None)
    assert (failure.value.step, failure.value.__cause__) == ("only", errors[-1])
    assert failures.describe(failure.value, runs_pb2.ERROR_KIND_AGENT).kind == kind


def test_abort_ends_the_retries(run):
    signal, world = AbortSignal(), LocalWorld()

    def abort_and_fail():
        signal.abort(AbortReason.CANCELLED)
        raise OSError

    with pytest.raises(RunAborted):
        run(of_one_tool(abort_and_fail, retries=5, backoff=60), None, world=world, signal=signal)
    assert log(world)[-2:] == [("only", 1, "failed"), (None, 1, "failed")]


def test_async_function_is_awaited(run):
    async def later():
        await asyncio.sleep(0)
        return "done"

    assert run(of_one_tool(later), None) == "done"


async def test_blocking_steps_do_not_queue_for_threads():
    together = threading.Barrier(40)
    workflow = of_one_tool(lambda: together.wait(10))

    places = await asyncio.gather(*(workflow.run_async(None) for _ in range(40)))

    assert sorted(places) == list(range(40))


async def test_stop_iteration_fails_its_step():
    with pytest.raises(RunFailedError, match="StopIteration"):
        await asyncio.wait_for(of_one_tool(raising(StopIteration())).run_async(None), 10)


def test_definition_cannot_replace_a_keyword_that_the_app_has_bound():
    refund = functools.partial(dict, customer="alice")

    assert of_one_tool(refund, input={"order": 1}).run(None) == {"customer": "alice", "order": 1}
    with pytest.raises(InvalidInput, match='the app sets "customer"'):
        of_one_tool(refund, input={"customer": "bob"})


def test_worlds_own_error_is_an_infrastructure_error(run, tmp_path):
    world = LocalWorld(tmp_path / "gone")
    (tmp_path / "gone").rmdir()

    with pytest.raises(RunFailed, match="the World failed") as failed:
        call_run(lambda _: run(of_one_tool(dict), None, world=world))

    assert failed.value.kind == "infrastructure"


async def test_blocking_function_leaves_the_event_loop_free():
    assert await of_one_tool(threading.get_ident).run_async(None) != threading.get_ident()


def test_output_that_is_not_json_fails_its_step():
    with pytest.raises(RunFailedError, match=r'step "only" failed: .*its output is not JSON'):
        of_one_tool(object).run(None)
