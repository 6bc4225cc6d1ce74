"""Run functions, for workers in this process and for `evalplane worker`."""

import asyncio

import evalplane
from benchmarks import workload

SLEEP_SECONDS = 0.1
SPANS = 10


def sync_run(run):
    output = workload.answer(run.item.input)
    return evalplane.Result(output=output, scores={"score": workload.score(output)})


async def async_run(run):
    return sync_run(run)


async def sleeping_run(run):
    await asyncio.sleep(SLEEP_SECONDS)
    return sync_run(run)


def traced(tracer):
    async def traced_run(run):
        with tracer.start_as_current_span("episode"):
            for step in range(SPANS - 1):
                tracer.start_span("step", attributes={"step": step}).end()
            return sync_run(run)

    return traced_run


def sync_echo(run):
    """Returns the input, with as much padding and as many scores as the version says."""
    shape = run.version.content
    return evalplane.Result(
        output={"input": run.item.input, "padding": shape["padding"]},
        scores={f"score{number}": number % 2 for number in range(shape["scores"])},
    )


async def async_echo(run):
    return sync_echo(run)
