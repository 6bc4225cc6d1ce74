"""A proposal that stays undecided until its last look, timed as its worker sees it."""

import math
import time
from typing import NamedTuple

import evalplane
from benchmarks import plane, workload

Z = 1.8  # too low to pass at any look, and too high to give up


class Timing(NamedTuple):
    """In seconds. A look lasts from the last run before it to the next run, or to the verdict."""

    submit: float
    runs: float
    looks: list[float]


class CloseCall:
    """An agent whose candidate wins and loses in turn, so that its lead stays near `Z`."""

    def __init__(self):
        self.starts, self._lead, self._changed = [], 0, 0

    async def run(self, run):
        self.starts.append(time.perf_counter())
        output = workload.answer(run.item.input)
        score = workload.score(output)
        if run.version.content["candidate"]:
            wanted = float(self._lead < Z * math.sqrt(self._changed + 1))
            self._lead += wanted - score
            self._changed += wanted != score
            score = wanted
        return evalplane.Result(output=output, scores={"score": score})


def through_every_look(client, items):
    client.create_version(plane.SUBJECT, {"candidate": False}, live=True)
    plane.upload(client, items, split="holdout")
    agent = CloseCall()
    with plane.worker(client, agent.run):
        submit, proposal = plane.timed(
            client.propose, plane.SUBJECT, changes={"candidate": True}, title="Close"
        )
        evidence = client.wait_for_proposal(proposal.id).evidence
        times = [*agent.starts, time.perf_counter()]
    assert len(agent.starts) == evidence.finished_runs == evidence.planned_runs, evidence
    ends = [look.items * 2 * evidence.trials for look in evidence.looks]
    looks = [times[end] - times[end - 1] for end in ends]
    return Timing(submit, times[-1] - times[0] - sum(looks), looks)
