"""What the worker hands to the user's functions, and what it makes of their outcomes."""

import asyncio
import functools
import json
import math
import sys
import threading
from decimal import Decimal

import numpy
import pytest

from evalplane import limits
from evalplane.errors import InvalidInput
from evalplane.v1 import runs_pb2 as kinds
from evalplane.worker import InfrastructureError, RateLimited, Result, Score, Usage, current_run
from tests.worker.scripted_server import PATIENCE, assigned


def scores_of(result):
    return {s.name: s.value if s.HasField("value") else None for s in result.scores}


def test_run_carries_its_version_item_and_claim(server):
    def describe(run):
        version, item = run.version, run.item
        return [
            [version.id, version.subject, version.number, version.content],
            [item.id, item.input, item.expected, item.has_expected, item.tags, item.split],
            [run.experiment_id, run.trial, run.attempt],
        ]

    one = assigned(0, 2**53 + 1, attempt=3, id="a", expected_json="null", tags=["hard"])
    one.trial = 4
    assert json.loads(server.result_of(describe, one).output_json) == [
        ["harness:desk@2", "harness:desk", 2, {"tools": ["refund"]}],
        ["a", 2**53 + 1, None, True, ["hard"], "dev"],
        [7, 4, 3],
    ]


def test_absent_expected_differs_from_null(server):
    result = server.result_of(lambda run: [run.item.expected, run.item.has_expected])
    assert result.output_json == "[null,false]"


def test_one_runs_mutation_of_the_content_reaches_no_other(server):
    def mutate(run):
        run.version.content["tools"].append("mine")
        return run.version.content["tools"]

    _, stream = server.start(mutate)
    stream.assign(assigned(0), assigned(1))
    assert [result.output_json for result in stream.results(2)] == ['["refund","mine"]'] * 2


def plain(*_):
    return current_run().item.input


async def coroutine(*_):
    await asyncio.sleep(0)
    return current_run().item.input


class AsyncCallable:
    async def __call__(self, *_):
        return await asyncio.to_thread(plain)


SHAPES = {
    "def": plain,
    "async def": coroutine,
    "partial": functools.partial(coroutine, "bound"),
    "async object": AsyncCallable(),
    "lambda with an awaitable": lambda *_: coroutine(),
}


@pytest.mark.parametrize("grade", SHAPES)
@pytest.mark.parametrize("run", SHAPES)
def test_every_shape_of_function_works_and_sees_its_own_run(server, run, grade):
    _, stream = server.start(SHAPES[run], grade=SHAPES[grade])
    stream.assign(*(assigned(number, number) for number in range(4)))
    outcomes = {r.claim.run: (r.output_json, scores_of(r)) for r in stream.results(4)}
    assert outcomes == {number: (str(number), {"score": number}) for number in range(4)}
    assert current_run() is None


def test_sync_functions_run_at_the_same_time(server):
    together = threading.Barrier(40, timeout=PATIENCE)
    _, stream = server.start(lambda run: together.wait(), concurrency=40)
    stream.assign(*map(assigned, range(40)))
    assert {result.output_json for result in stream.results(40)} == set(map(str, range(40)))


def test_scores_may_be_any_kind_of_number_or_unscored(server):
    scores = {
        "bool": False,
        "numpy bool": numpy.bool_(True),
        "numpy float": numpy.float32(0.5),
        "decimal": Decimal("0.25"),
        "unscored": None,
        "commented": Score(1, "half a surrogate: \ud800"),
    }
    result = server.result_of(lambda run: Result("x", scores), grade=lambda *_: {"graded": 3})
    assert list(scores_of(result).values()) == [0, 1, 0.5, 0.25, None, 1, 3]
    assert result.scores[5].comment == "half a surrogate: \\ud800"


@pytest.mark.parametrize("usage", [Usage(0, None, Decimal(2)), {"input_tokens": 0, "cost_usd": 2}])
def test_usage_keeps_zero_apart_from_unmeasured(server, usage):
    result = server.result_of(lambda run: Result("x", usage=usage))
    assert result.usage == kinds.Usage(input_tokens=0, cost_usd=2)


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (lambda: {1, 2}, "the output is not JSON: Object of type set"),
        (lambda: math.nan, "the output is not JSON"),
        (lambda: "x" * limits.PAYLOAD_BYTES, "the limit is 16 MiB"),
    ],
)
def test_unusable_output_is_a_final_agent_error_that_keeps_the_usage(server, output, message):
    result = server.result_of(lambda run: Result(output(), usage=Usage(5)))
    assert (result.error.kind, result.error.final) == (kinds.ERROR_KIND_AGENT, True)
    assert message in result.error.message
    assert (result.HasField("output_json"), result.usage.input_tokens) == (False, 5)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"scores": {"a": math.nan}}, 'the score "a" is NaN'),
        ({"scores": {"a": "0.5"}}, 'the score "a" must be a bool, a number or None, not str'),
        ({"scores": {"a": 10**400}}, 'the score "a" is not a usable number'),
        ({"scores": [1]}, "not list"),
        ({"scores": {1: 1}}, "name must be a string"),
        ({"scores": {"\ud800": 1}}, "printable"),
        ({"scores": dict.fromkeys(map(str, range(257)), 1)}, "257 scores"),
        ({"usage": {"tokens": 1}}, 'the usage has no field "tokens"'),
        ({"usage": Usage(1.5)}, "input_tokens is 1.5"),
        ({"usage": Usage(2**70)}, "must be a count"),
        ({"usage": Usage(cost_usd=-1)}, "cost_usd is -1"),
        ({"usage": 3}, "must be a Usage or a dict"),
    ],
)
def test_unusable_score_or_usage_is_a_final_grader_error_with_the_output(server, parts, message):
    result = server.result_of(lambda run: Result("paid for", **parts))
    assert (result.error.kind, result.error.final) == (kinds.ERROR_KIND_GRADER, True)
    assert message in result.error.message
    assert (result.output_json, list(result.scores)) == ('"paid for"', [])


class Unprintable(Exception):
    def __str__(self):
        raise SystemExit


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    "kind", [SystemExit, KeyboardInterrupt, asyncio.CancelledError, GeneratorExit, Unprintable]
)
def test_nothing_that_a_run_raises_takes_down_the_worker(server, kind, is_async):
    def run(run):
        if run.item.input:
            raise kind
        return "fine"

    async def run_async(one):
        return run(one)

    _, stream = server.start(run_async if is_async else run, concurrency=1)
    stream.assign(assigned(0, True))
    error = stream.result().error
    assert (error.kind, error.final) == (kinds.ERROR_KIND_AGENT, False)
    assert error.message.startswith(kind.__name__)
    stream.assign(assigned(1, False))
    assert stream.result().output_json == '"fine"'


def test_exit_in_a_task_that_a_run_spawned_leaves_the_loop_running(server):
    async def leave():
        sys.exit(3)

    async def run(run):
        await asyncio.create_task(leave())

    assert server.result_of(run).error.message.startswith("SystemExit: 3\n")


@pytest.mark.parametrize("error", [KeyError("x"), InfrastructureError(), RateLimited()])
def test_failed_grader_is_tried_again_on_fresh_values_without_the_agent(server, error):
    agent_calls, errors = [], [error]

    def run(run):
        agent_calls.append(run.item.expected.pop())
        return [1]

    def grade(output, expected):
        correct = output.pop() == expected.pop()
        if errors:
            raise errors.pop()
        return correct

    result = server.result_of(run, assigned(0, expected_json="[1]"), grade=grade)
    assert (scores_of(result), agent_calls) == ({"score": 1}, [1])


@pytest.mark.parametrize(
    ("error", "tries", "kind", "final"),
    [
        (KeyError("x"), 3, kinds.ERROR_KIND_GRADER, True),
        (ConnectionResetError(), 3, kinds.ERROR_KIND_INFRASTRUCTURE, False),
        (RateLimited("past the timeout", 900), 1, kinds.ERROR_KIND_RATE_LIMITED, False),
    ],
)
def test_grader_that_keeps_failing_is_never_the_agents_fault(server, error, tries, kind, final):
    calls = []

    async def grade(output, expected):
        calls.append(output)
        raise error

    result = server.result_of(lambda run: "paid for", grade=grade)
    assert (len(calls), result.error.kind, result.error.final) == (tries, kind, final)
    assert result.output_json == '"paid for"'


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"subjects": []}, "at least one subject"),
        ({"concurrency": 0}, "concurrency is 0"),
        ({"concurrency": limits.CREDIT + 1}, "from 1 to 10,000"),
        ({"grade": "exact"}, "grade must be a function"),
        ({"worker_id": "a\nb"}, "printable"),
    ],
)
def test_unusable_option_is_refused_by_name(server, options, message):
    with pytest.raises(InvalidInput, match=message):
        server.worker(plain, **options)
