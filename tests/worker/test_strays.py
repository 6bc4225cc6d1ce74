"""Code that works for a run on another thread, or after the run's end."""

import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

import evalplane
from evalplane.cli.user_code import running_user_code
from evalplane.testing import RunFailed, call_run, call_run_async
from evalplane.v1.runs_pb2 import ERROR_KIND_INFRASTRUCTURE
from evalplane.workflows import LocalWorld, record_run

SUBJECT = "harness:desk"
CANDIDATE = {"subject": SUBJECT, "content": "candidate"}


@pytest.fixture
def app(sqlite_endpoint):
    with evalplane.Client(sqlite_endpoint.address, sqlite_endpoint.api_key) as client:
        client.create_version(SUBJECT, "live", live=True)
        yield client


def on_bare_thread(function, *args, **kwargs):
    with ThreadPoolExecutor() as pool:
        return pool.submit(function, *args, **kwargs).result()


def production(app):
    assert app.flush()
    return [app.get_trace(one.id) for one in app.list_traces(source="production")]


def test_bound_function_and_the_default_executor_keep_the_run(app):
    def look():
        return app.resolve(SUBJECT).content

    async def look_async():
        return look()

    async def run(run):
        return [
            await asyncio.get_running_loop().run_in_executor(None, look),
            on_bare_thread(run.bind(look)),
            on_bare_thread(asyncio.run, run.bind(look_async)()),
        ]

    assert call_run(run, **CANDIDATE).output == ["candidate"] * 3


@pytest.mark.parametrize("opened", ["tracer", "world"])
def test_run_is_current_inside_what_was_given_its_trace(app, opened):
    def answer(**trace):
        world = app.tracing_world(LocalWorld(), workflow="flow", **trace)
        with app.harness_tracer("desk", **trace) if opened == "tracer" else record_run(world):
            content = app.resolve(SUBJECT).content
        return [content, evalplane.current_run() is None]

    outcome = call_run(lambda run: on_bare_thread(answer, **run.trace), **CANDIDATE)

    assert outcome.output == ["candidate", True]


@pytest.mark.parametrize("use", ["resolve", "trace"])
def test_lost_run_is_invalid_even_if_its_code_swallows_the_error(app, use):
    def answer():
        app.tracer.start_span("secret").end()
        with contextlib.suppress(Exception):
            if use == "resolve":
                return app.resolve(SUBJECT).content
            with app.harness_tracer("desk", input="secret"):
                return "traced"

    with pytest.raises(RunFailed, match=r"run\.bind") as failed:
        call_run(lambda run: on_bare_thread(answer), **CANDIDATE)

    assert (failed.value.kind, production(app)) == ("infrastructure", [])
    assert app.resolve(SUBJECT).content == "live"


def test_commands_worker_refuses_a_lost_run(app):
    app.import_items("cases", [{"input": 1}], subject=SUBJECT)
    experiment = app.create_experiment(SUBJECT, dataset="cases", candidate=1)
    worker = app.eval_worker(
        subjects=[SUBJECT], run=lambda run: on_bare_thread(app.resolve, SUBJECT).content
    )

    with running_user_code():
        while worker.run_once().claimed:
            pass

    (run,) = app.list_runs(experiment.id)
    assert {one.error.kind for one in run.failed_attempts} == {ERROR_KIND_INFRASTRUCTURE}


def test_app_that_also_serves_keeps_answering_and_sends_no_holdout_content(app, caplog):
    items = [{"input": f"secret {n}", "split": "holdout"} for n in range(10)]
    app.import_items("cases", items, subject=SUBJECT)
    app.create_experiment(SUBJECT, dataset="cases", candidate=1, split="holdout")

    def answer(harness, text):
        with (
            contextlib.suppress(ValueError),
            app.harness_tracer(harness, input=text) as tracer,
            tracer.model_call("m", [text]) as call,
        ):
            call.set_usage(3, 1)
            raise ValueError(text)

    def run(run):
        on_bare_thread(answer, "desk", run.item.input)
        on_bare_thread(answer, "other", "genuine")

    worker = app.eval_worker(subjects=[SUBJECT], run=run, concurrency=10)
    assert worker.run_once().completed == 10

    traces = production(app)
    assert [one.trace.usage.input_tokens for one in traces] == [3] * 20
    assert "secret" not in str(traces)
    assert sum("genuine" in str(one) for one in traces) == 10
    assert caplog.text.count("run.bind") == 1


async def test_task_that_outlives_its_run_lends_its_version_to_nobody(app):
    asked, tasks = asyncio.Queue(), []

    async def serve():
        while reply := await asked.get():
            try:
                reply.set_result(app.resolve(SUBJECT).content)
            except Exception as error:
                reply.set_result(str(error))

    async def ask(run=None):
        tasks[:] = tasks or [asyncio.create_task(serve())]
        asked.put_nowait(reply := asyncio.get_running_loop().create_future())
        return await reply

    assert (await call_run_async(ask, **CANDIDATE)).output == "candidate"
    with pytest.raises(RunFailed, match="outlived") as failed:
        await call_run_async(ask, subject=SUBJECT, content="baseline")
    assert failed.value.kind == "infrastructure"
    assert "outlived" in await ask()
    tasks[0].cancel()
