"""The workload through Inspect AI, in its own environment. No model is called.

python -m benchmarks.inspect_peer rate RUNS     prints runs per second, with live logging off
python -m benchmarks.inspect_peer stored LOG    prints the scored samples in a log
inspect eval benchmarks/inspect_peer.py -T runs=RUNS --model mockllm/model
"""

import json
import sys
import tempfile
import time

from inspect_ai import Task, eval, task
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log
from inspect_ai.model import ModelOutput
from inspect_ai.scorer import Score, mean, scorer
from inspect_ai.solver import solver

from benchmarks import workload


@solver
def answer():
    async def solve(state, generate):
        output = workload.answer(json.loads(state.input_text))
        state.output = ModelOutput.from_content("mockllm", json.dumps(output))
        return state

    return solve


@scorer(metrics=[mean()])
def parity():
    async def score(state, target):
        return Score(value=workload.score(json.loads(state.output.completion)))

    return score


@task
def no_op(runs):
    samples = [Sample(id=n + 1, input=json.dumps(workload.make_input(n))) for n in range(runs)]
    return Task(dataset=samples, solver=answer(), scorer=parity())


def stored(log):
    samples = read_eval_log(log).samples
    return sum(bool(sample.output.completion) and "parity" in sample.scores for sample in samples)


def rate(runs):
    prepared = no_op(runs)
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        (log,) = eval(
            prepared,
            model="mockllm/model",
            display="none",
            max_samples=workload.CONCURRENCY,
            log_dir=folder,
            log_header_only=True,
            log_realtime=False,
            score_display=False,
            ctl_server=False,
        )
        seconds = time.perf_counter() - started
        assert stored(log.location) == runs
    return runs / seconds


if __name__ == "__main__":
    print(rate(int(sys.argv[2])) if sys.argv[1] == "rate" else stored(sys.argv[2]))
