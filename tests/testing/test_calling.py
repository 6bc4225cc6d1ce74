import asyncio
import threading

import pytest

import evalplane
from evalplane.testing import RunFailed, RunOutcome, call_run, call_run_async


def double(run):
    assert evalplane.current_run() is run
    output = (run.item.input * run.version.content["factor"],)
    return evalplane.Result(output, {"short": True}, {"input_tokens": 3})


async def double_async(run):
    return double(run)


def grade(output, expected):
    return {"correct": evalplane.Score(output == expected, "as JSON"), "style": None}


@pytest.mark.parametrize("run", [double, double_async])
def test_outcome_is_what_a_server_would_be_sent(run):
    outcome = call_run(run, grade=grade, content={"factor": 2}, input=4, expected=[8])

    assert outcome == RunOutcome(
        output=[8],
        scores={"short": 1, "correct": 1, "style": None},
        comments={"correct": "as JSON"},
        usage=evalplane.Usage(input_tokens=3),
    )
    assert evalplane.current_run() is None


def test_absent_expected_differs_from_null():
    assert call_run(lambda run: run.item.has_expected).output is False
    assert call_run(lambda run: run.item.has_expected, expected=None).output is True


def test_subject_and_pins_resolve_without_a_server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plane = evalplane.Client()

    def run(run):
        return [plane.resolve(name, bootstrap=0).content for name in ("workflow:w", "harness:h")]

    outcome = call_run(run, subject="workflow:w", content=1, pins={"harness:h": 2})

    assert outcome.output == [1, 2]


async def test_async_function_runs_on_the_callers_loop():
    loop = asyncio.get_running_loop()

    async def run(run):
        return asyncio.get_running_loop() is loop

    assert (await call_run_async(run)).output is True


@pytest.mark.parametrize(
    ("run", "kind", "words"),
    [
        (lambda run: {1, 2}, "agent", "the output is not JSON"),
        (lambda run: 1 / 0, "agent", "ZeroDivisionError"),
        (lambda run: evalplane.Result(1, float("nan")), "grader", "must be a finite number"),
    ],
)
def test_what_a_worker_would_report_as_an_error_is_raised(run, kind, words):
    with pytest.raises(RunFailed, match=words) as failed:
        call_run(run)

    assert failed.value.kind == kind


def test_run_past_its_timeout_is_aborted():
    aborted = threading.Event()

    def run(run):
        run.signal.wait()
        aborted.set()

    with pytest.raises(RunFailed, match="timed out"):
        call_run(run, timeout=0.3)

    assert aborted.wait(60)
